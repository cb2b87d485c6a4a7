"""`activemask`: which lanes of a warp run an instruction together.

Lanes part at a branch, and run together again as soon as their paths join. A lane that asks for
the mask waits until the other lanes have gone as far as they can. Then the lanes that are least far
through the kernel get their mask and go on, which lets them catch up with the rest.

A lane's position is a list of words, compared in order: for each loop round it, the loop's place in
the kernel and the trips made, and then the instruction's own place.
"""

from tenorite.simulator.engine.loops import is_spinning
from tenorite.simulator.engine.native import NULL, WORD, nth, peek, routine
from tenorite.simulator.engine.state import READY, Thread, Warp, sim

END = -1
"""The last word of a position."""
_PATIENCE = 1 << 14
"""Turns to wait for a lane that stays busy, as it may be waiting for the caller."""


def _lane(warp: Warp, lane: int) -> Thread:
    thread: Thread = nth(warp.lanes, lane, Thread.SIZE)
    return thread


def _compare(first: int, second: int) -> int:
    """Negative, zero or positive, as the first position is before, at or after the second."""
    while peek(first, WORD) == peek(second, WORD) != END:
        first, second = first + WORD, second + WORD
    return peek(first, WORD) - peek(second, WORD)


@routine
def ask_for_mask(position: int) -> None:
    """The thread then pauses until `active_mask` gives a mask."""
    thread = sim.current
    thread.position, thread.turns_waited, thread.received = position, 0, 0


@routine
def active_mask() -> int:
    """The running thread's mask, or 0 if it must wait longer."""
    thread = sim.current
    if not thread.position:
        return thread.received
    warp, together = thread.warp, 0
    thread.turns_waited += 1
    for lane in range(32):
        other = _lane(warp, lane)
        if not warp.alive >> lane & 1:
            continue
        if other.position:
            order = _compare(other.position, thread.position)
            together |= (order == 0) << lane
            is_behind = order < 0
        else:
            is_behind = other.status == READY and not is_spinning(other)
        if is_behind and thread.turns_waited < _PATIENCE:
            return 0
    for lane in range(32):
        if together >> lane & 1:
            other = _lane(warp, lane)
            other.position, other.received = NULL, together
    return together
