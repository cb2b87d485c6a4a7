"""Runs the threads in turn.

One block or cluster runs at a time, which keeps memory small. When the running blocks wait for ones
that have not started, more start, up to as many as a GPU holds at once.
"""

from tenorite.simulator.engine.arena import empty
from tenorite.simulator.engine.blocks import admit, give_workspace, retire
from tenorite.simulator.engine.faults import note
from tenorite.simulator.engine.loops import is_spinning
from tenorite.simulator.engine.native import resume, routine, start
from tenorite.simulator.engine.queue import take, wake
from tenorite.simulator.engine.state import BLOCKED, DONE, RUNNING, SPINNING, Thread, sim

QUANTUM = 1 << 12
"""Trips round loops in one turn."""

# In turns for each live thread.
_IDLE_BEFORE_MORE = 2
_IDLE_BEFORE_DEADLOCK = 32
_AGE_BEFORE_MORE = 1 << 12
"""For blocks that wait in a way that `loops.py` cannot see."""


@routine
def advance(work: int) -> bool:
    """Run for about that many turns and trips. Whether there is more to do."""
    while work > 0 and not sim.failure.fault:
        if sim.first_ready:
            thread = take()
            _turn(thread)
            work -= 1 + QUANTUM - sim.quantum + (sim.chores >> 8)
            sim.chores &= 255
            waits = max(sim.idle, sim.futile) > _IDLE_BEFORE_MORE * sim.live
            if waits or sim.age > _AGE_BEFORE_MORE * sim.live:
                _unstick(thread)
        elif sim.live:
            note(sim.failure, BLOCKED, 0, 0, 0)
        elif sim.started < sim.block_count:
            admit()
        else:
            return False
    return not sim.failure.fault


def _turn(thread: Thread) -> None:
    sim.current, sim.quantum, thread.status = thread, QUANTUM, RUNNING
    if thread.frame:
        resume(thread.frame)
    else:
        give_workspace(thread)
        start(sim.entry, sim.parameters)
    sim.age += 1
    sim.idle = sim.idle + 1 if is_spinning(thread) else 0
    if thread.status == RUNNING:
        wake(thread)
    elif thread.status == DONE:
        retire(thread)


def _unstick(thread: Thread) -> None:
    room = min(sim.resident, sim.block_count - sim.started, sim.max_resident - sim.resident)
    while room > 0 and not sim.failure.fault:
        admit()
        room -= sim.cluster_size
    if sim.finds_deadlock and sim.idle > _IDLE_BEFORE_DEADLOCK * sim.live:
        note(sim.failure, SPINNING, thread.id, thread.spin_site, thread.spin_pointer)


@routine
def clean_up() -> None:
    empty(sim.heap)
    empty(sim.clock_heap)
