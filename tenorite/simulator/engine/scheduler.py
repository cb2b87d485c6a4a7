"""A deterministic round-robin scheduler for the threads of a launch.

One block or cluster is resident at a time, which keeps memory small. When the resident blocks seem
to wait for ones that have not started, more start, up to as many as a GPU holds at once.
"""

from tenorite.simulator.engine import blocks
from tenorite.simulator.engine.arena import free_arena
from tenorite.simulator.engine.faults import DEADLOCK, LIVELOCK, record_fault
from tenorite.simulator.engine.loops import is_spinning
from tenorite.simulator.engine.native import resume_coroutine, routine, start_coroutine
from tenorite.simulator.engine.ready_queue import pop_ready, wake
from tenorite.simulator.engine.state import DONE, RUNNING, Thread, sim

_QUANTUM = 1 << 12
"""The number of back edges that a thread may take in one turn."""

# These thresholds are in turns for each live thread.
_SPINS_BEFORE_STALL = 2
_SPINS_BEFORE_LIVELOCK = 32
_TURNS_BEFORE_STALL = 1 << 12
"""This one is for blocks that wait in a way that `loops.py` cannot detect."""


@routine
def advance(work: int) -> bool:
    """Run for about `work` turns and back edges, and return whether there is more to do."""
    while work > 0 and not sim.fault.kind:
        if sim.first_ready:
            thread = pop_ready()
            _run_turn(thread)
            work -= 1 + _QUANTUM - sim.quantum + (sim.uncounted_bytes >> 8)
            sim.uncounted_bytes &= 255
            spins, live = max(sim.spinning_turns, sim.repeated_polls), sim.live_threads
            if spins > _SPINS_BEFORE_STALL * live or sim.turns > _TURNS_BEFORE_STALL * live:
                _handle_stall(thread)
        elif sim.live_threads:
            record_fault(sim.fault, DEADLOCK, 0, 0, 0)
        elif sim.started_blocks < sim.block_count:
            blocks.start_cluster()
        else:
            return False
    return not sim.fault.kind


def _run_turn(thread: Thread) -> None:
    sim.current, sim.quantum, thread.status = thread, _QUANTUM, RUNNING
    if thread.frame:
        resume_coroutine(thread.frame)
    else:
        blocks.allocate_workspace(thread)
        start_coroutine(sim.entry, sim.parameters)
    sim.turns += 1
    sim.spinning_turns = sim.spinning_turns + 1 if is_spinning(thread) else 0
    if thread.status == RUNNING:
        wake(thread)
    elif thread.status == DONE:
        blocks.retire_thread(thread)


def _handle_stall(thread: Thread) -> None:
    """Double the number of resident blocks. If none can start, and all threads spin, fail."""
    resident = sim.resident_blocks
    room = min(resident, sim.block_count - sim.started_blocks, sim.max_resident - resident)
    while room > 0 and not sim.fault.kind:
        blocks.start_cluster()
        room -= sim.cluster_size
    if sim.check_deadlock and sim.spinning_turns > _SPINS_BEFORE_LIVELOCK * sim.live_threads:
        record_fault(sim.fault, LIVELOCK, thread.id, thread.spin_site, thread.spin_pointer)


@routine
def clean_up() -> None:
    free_arena(sim.heap)
    free_arena(sim.clock_heap)
