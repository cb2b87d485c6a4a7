"""Shuffles, votes and `warp.sync`. Lanes meet if they have the same operation and mask."""

from typing import Any

from tenorite.lang.numbers import popcount
from tenorite.simulator.engine import sync_edges
from tenorite.simulator.engine.faults import fail, note
from tenorite.simulator.engine.native import NULL, nth, routine
from tenorite.simulator.engine.queue import wake
from tenorite.simulator.engine.state import (
    ABSENT_SOURCE,
    IN_WARP_OP,
    NOT_IN_MASK,
    Thread,
    Warp,
    sim,
)
from tenorite.simulator.engine.vector_clocks import clock_now, join, tick

INDEX, UP, DOWN, BUTTERFLY, ANY, ALL, BALLOT, MATCH, SYNC, MEET = range(10)
"""The operations from `MEET` up only bring the lanes together; there is one for each site."""


def _lowest(warp: Warp, lanes: int) -> Any:
    """The first thread in a set of lanes. `lanes &= lanes - 1` then drops it."""
    return nth(warp.lanes, popcount(~lanes & lanes - 1), Thread.SIZE)


def _source(operation: int, lane: int, amount: int, clamp: int) -> int:
    """The lane that a shuffle reads. `clamp` is PTX's: a segment mask, then a bound."""
    amount, segment = amount & 31, clamp >> 8 & 31
    bound = lane & segment | clamp & 31 & ~segment
    if operation == UP:
        return lane - amount if lane - amount >= bound else lane
    if operation == INDEX:
        source = lane & segment | amount & ~segment
    else:
        source = lane + amount if operation == DOWN else lane ^ amount
    return source if source <= bound else lane


@routine
def offer(
    operation: int, site: int, mask: int, named: int, value: int, amount: int, clamp: int
) -> None:
    """Join a warp operation. The thread pauses next, and asks for `result` when it wakes."""
    thread = sim.current
    lane = thread.id & 31
    if not mask >> lane & 1:
        if sim.finds_barriers:
            fail(NOT_IN_MASK, site, mask)
        thread.received = value
        return
    thread.status, thread.site = IN_WARP_OP, site
    thread.operation, thread.mask, thread.named, thread.offered = operation, mask, named, value
    thread.source = _source(operation, lane, amount, clamp)
    thread.warp.waiting |= 1 << lane
    complete(thread)


@routine
def result() -> int:
    return sim.current.received


def after_exit(warp: Warp) -> None:
    """The lane that has returned may be all that others were waiting for."""
    unchecked = warp.waiting
    while unchecked:
        complete(_lowest(warp, unchecked))
        unchecked &= unchecked - 1 & warp.waiting


@routine
def complete(caller: Thread) -> None:
    """Carry out a thread's operation, if every lane of it has come."""
    warp, operation = caller.warp, caller.operation
    members = caller.mask & warp.alive
    if members & ~warp.waiting:
        return
    votes, rest = 0, members
    while rest:
        thread = _lowest(warp, rest)
        if thread.operation != operation or not _agree(thread, caller, members):
            return
        votes |= bool(thread.offered) << (thread.id & 31)
        rest &= rest - 1
    warp.waiting &= ~members
    if operation == SYNC and sim.finds_races:
        _order(warp, members, members == (warp.existing if caller.named else warp.alive))
    rest = members
    while rest:
        thread = _lowest(warp, rest)
        thread.received = _outcome(thread, members, votes)
        wake(thread)
        rest &= rest - 1


def _agree(thread: Thread, caller: Thread, members: int) -> bool:
    if thread.named and sim.finds_barriers:
        return thread.mask == members
    return thread.mask & caller.warp.alive == members


def _outcome(thread: Thread, members: int, votes: int) -> Any:
    operation = thread.operation
    if operation <= BUTTERFLY:
        if members >> thread.source & 1:
            return nth(thread.warp.lanes, thread.source, Thread.SIZE).offered
        if sim.finds_barriers:
            note(sim.failure, ABSENT_SOURCE, thread.id, thread.site, thread.source)
        return thread.offered
    if operation == MATCH:
        equal = 0
        while members:
            other = _lowest(thread.warp, members)
            equal |= (other.offered == thread.offered) << (other.id & 31)
            members &= members - 1
        return equal
    return votes != 0 if operation == ANY else votes == members if operation == ALL else votes


def _order(warp: Warp, members: int, whole: bool) -> None:
    """Put each member's earlier accesses before every member's later ones."""
    sync_edges.begin()
    shared, rest = NULL, members
    while rest:
        thread = _lowest(warp, rest)
        shared = join(shared, thread.known if whole else clock_now(thread))
        if sim.fenced or sim.published:
            sync_edges.bring(thread, True)
        rest &= rest - 1
    if whole:
        warp.warp_synced = tick()
    while members:
        thread = _lowest(warp, members)
        thread.known = shared
        sync_edges.take(thread)
        members &= members - 1
