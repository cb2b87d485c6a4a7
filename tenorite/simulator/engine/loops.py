"""Takes turns between looping threads, and notices those that get nowhere.

A thread spins if it comes round a loop in a state that it has had before, with no memory changed
since. The state is a hash of the values that steer the loop. Cycles are found as Brent finds them.
"""

from typing import Any

from tenorite.simulator.engine.native import NULL, nth, routine
from tenorite.simulator.engine.state import Thread, Watch, sim


def _watch(loop: int) -> Any:
    return nth(sim.current.workspace, loop, Watch.SIZE)


def _restart(watch: Watch, state: int, period: int) -> None:
    watch.saved_state, watch.saved_version = state, sim.version
    watch.trips, watch.period = 0, period
    watch.saved_reads, watch.saved_laps = sim.current.read_count, sim.current.laps
    if sim.current.spin == watch:
        sim.current.spin = NULL


@routine
def go_round(loop: int, state: int, site: int) -> bool:
    """Whether the thread should pause."""
    thread, watch = sim.current, _watch(loop)
    sim.quantum -= 1
    watch.trips += 1
    watch.all_trips += 1
    thread.laps += 1
    if watch.saved_version != sim.version:
        _restart(watch, state, 1)
    elif watch.saved_state == state:
        watch.trips, watch.period = 0, watch.trips
        thread.spin, thread.spin_version, thread.spin_site = watch, sim.version, site
        thread.spin_pointer = thread.last_read * (thread.read_count > watch.saved_reads)
        thread.spin_until, watch.saved_laps = 2 * thread.laps - watch.saved_laps, thread.laps
        return True
    elif watch.trips >= watch.period:
        _restart(watch, state, 2 * watch.period)
    return sim.quantum <= 0


@routine
def trips_made(loop: int) -> int:
    return int(_watch(loop).all_trips)


@routine
def note_progress() -> None:
    """A recursion has changed its stack, which is no part of a loop's state."""
    sim.version += 1


def is_spinning(thread: Thread) -> bool:
    return bool(
        thread.spin and thread.spin_version == sim.version and thread.laps <= thread.spin_until
    )


@routine
def leave_loop(loop: int) -> None:
    watch = _watch(loop)
    watch.saved_version = watch.all_trips = 0
    if sim.current.spin == watch:
        sim.current.spin = NULL
