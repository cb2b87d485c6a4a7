"""Simulates `activemask`, which tells which lanes of a warp run an instruction together.

Lanes diverge at a branch, and reconverge as soon as their paths join, as under minimum-PC
scheduling. A lane that asks for the mask waits until the other lanes have gone as far as they can.
Then the lanes that are furthest behind get their mask and go on, which lets them catch up.

A lane's position is a list of words that compare lexicographically. For each enclosing loop it has
the loop's place in the kernel and the iteration count, and then the place of the instruction.
"""

from tenorite.simulator.engine.loops import is_spinning
from tenorite.simulator.engine.native import NULL, get_word, nth, routine
from tenorite.simulator.engine.state import READY, Thread, sim

END_OF_POSITION = -1
_MAX_TURNS_WAITED = 1 << 14
"""The wait for a lane that stays busy has a limit, as that lane may be waiting for the caller."""


def _compare_positions(first: int, second: int) -> int:
    """Return a negative number, zero or a positive one, as `first` is before, at or after."""
    index = 0
    while get_word(first, index) == get_word(second, index) != END_OF_POSITION:
        index += 1
    return get_word(first, index) - get_word(second, index)


@routine
def request_active_mask(position: int) -> None:
    """Start an `activemask`. The thread must then suspend until `poll_active_mask` gives one."""
    thread = sim.current
    thread.position, thread.turns_waited, thread.result = position, 0, 0


@routine
def poll_active_mask() -> int:
    """Return the running thread's active mask, or 0 if it must wait longer."""
    thread = sim.current
    if not thread.position:
        return thread.result
    warp, converged = thread.warp, 0
    thread.turns_waited += 1
    for lane in range(32):
        other = nth(warp.lanes, lane, Thread.SIZE)
        if not warp.alive >> lane & 1:
            continue
        if other.position:
            order = _compare_positions(other.position, thread.position)
            converged |= (order == 0) << lane
            is_behind = order < 0
        else:
            is_behind = other.status == READY and not is_spinning(other)
        if is_behind and thread.turns_waited < _MAX_TURNS_WAITED:
            return 0
    for lane in range(32):
        if converged >> lane & 1:
            other = nth(warp.lanes, lane, Thread.SIZE)
            other.position, other.result = NULL, converged
    return converged
