"""Preempts threads at the back edges of loops, and detects the threads that spin.

A thread spins if it reaches a back edge in a state that it has had before, and no memory has
changed since. The state is a hash of the values that `simulator/spin_state.py` picks. Brent's cycle
detection algorithm finds the repeat, with only one saved hash for each loop.
"""

from typing import Any

from tenorite.simulator.engine.native import NULL, nth, routine
from tenorite.simulator.engine.state import LoopState, Thread, sim


def _loop_state(number: int) -> Any:
    return nth(sim.current.workspace, number, LoopState.SIZE)


def _save_checkpoint(loop: LoopState, state_hash: int, period: int) -> None:
    loop.saved_hash, loop.saved_version = state_hash, sim.memory_version
    loop.since_saved, loop.period = 0, period
    loop.saved_reads, loop.saved_back_edges = sim.current.read_count, sim.current.back_edges
    if sim.current.spin_loop == loop:
        sim.current.spin_loop = NULL


@routine
def on_back_edge(number: int, state_hash: int, site: int) -> bool:
    """Return whether the thread should suspend, because it spins or has used up its quantum."""
    thread, loop = sim.current, _loop_state(number)
    sim.quantum -= 1
    loop.since_saved += 1
    loop.iterations += 1
    thread.back_edges += 1
    if loop.saved_version != sim.memory_version:
        _save_checkpoint(loop, state_hash, 1)
    elif loop.saved_hash == state_hash:
        loop.since_saved, loop.period = 0, loop.since_saved
        thread.spin_loop, thread.spin_version, thread.spin_site = loop, sim.memory_version, site
        thread.spin_pointer = thread.last_read * (thread.read_count > loop.saved_reads)
        thread.spin_until = 2 * thread.back_edges - loop.saved_back_edges
        loop.saved_back_edges = thread.back_edges
        return True
    elif loop.since_saved >= loop.period:
        _save_checkpoint(loop, state_hash, 2 * loop.period)
    return sim.quantum <= 0


@routine
def on_loop_exit(number: int) -> None:
    loop = _loop_state(number)
    loop.saved_version = loop.iterations = 0
    if sim.current.spin_loop == loop:
        sim.current.spin_loop = NULL


@routine
def iteration_count(number: int) -> Any:
    return _loop_state(number).iterations


@routine
def on_stack_write() -> None:
    """Count a write to a recursion's stack as progress, since no loop's hash includes the stack."""
    sim.memory_version += 1


def is_spinning(thread: Thread) -> bool:
    has_repeated = thread.spin_loop and thread.spin_version == sim.memory_version
    return bool(has_repeated and thread.back_edges <= thread.spin_until)
