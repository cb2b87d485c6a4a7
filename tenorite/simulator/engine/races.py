"""The history of each element, and the races in it."""

from typing import Any

from tenorite.simulator.engine.arena import allocate
from tenorite.simulator.engine.faults import fail_with
from tenorite.simulator.engine.native import NULL, WORD, clear, nth, peek, poke, routine
from tenorite.simulator.engine.state import (
    RACE,
    SHARED,
    THREAD_BITS,
    Access,
    Block,
    Cell,
    Region,
    Signal,
    sim,
)
from tenorite.simulator.engine.vector_clocks import precedes

PAGE_BITS = 10
"""Global memory gets its cells a page at a time, when it is first touched."""

EXACT = 16
"""How many unordered accesses of one kind an element remembers.

Past that it also keeps the latest, and the latest from another lane, another warp and another
block. Barriers and whole-warp syncs order those groups whole, so no race among them is lost.
"""
_FULL = EXACT + 3
_DEPTH_BITS = 8


def owner_of(region: Region) -> Block:
    """The block that a region of shared memory is in."""
    if not region.peer_rank:
        return sim.current.block
    block = sim.current.block.leader
    while block.rank < region.peer_rank - 1:
        block = block.next_peer
    return block


def cell_at(region: Region, offset: int) -> Any:
    index = offset >> region.granule
    if region.space == SHARED:
        return nth(owner_of(region).storage + region.cells, index, Cell.SIZE)
    entry = nth(region.cells, index >> PAGE_BITS, WORD)
    if not peek(entry, WORD):
        poke(entry, WORD, allocate(sim.heap, Cell.SIZE << PAGE_BITS))
    return nth(peek(entry, WORD), index & (1 << PAGE_BITS) - 1, Cell.SIZE)


def signal_of(cell: Cell) -> Signal:
    if not cell.signal:
        if reused := sim.free_signals:
            sim.free_signals = reused.next_signal
            clear(reused, Signal.SIZE)
        cell.signal = reused or allocate(sim.heap, Signal.SIZE)
    return cell.signal


def _depth(access: Access) -> int:
    return access.where & (1 << _DEPTH_BITS) - 1


def site_of(access: Access) -> int:
    return access.where >> _DEPTH_BITS


def _fill(access: Access, by: int, when: int, site: int, depth: int) -> None:
    access.by, access.when, access.where = by, when, site << _DEPTH_BITS | depth


def _push(head: Access) -> Access:
    """A longer list, whose new head copies the old."""
    new = sim.free_accesses or allocate(sim.heap, Access.SIZE)
    sim.free_accesses, new.earlier = new.earlier, head
    if head:
        _fill(new, head.by, head.when, site_of(head), _depth(head) + 1)
    else:
        new.where = 1
    return new


@routine
def remember(head: Access, site: int) -> Access:
    """Add the running thread's access to a list. It replaces one that it follows."""
    thread, by = sim.current, sim.current.id ^ sim.disguise
    if not head or not (head.by == by or precedes(head, thread)):
        if not head or _depth(head) < EXACT:
            head = _push(head)
        else:
            while _depth(head) <= _FULL:
                head = _push(head)
            apart, kept = head.by ^ by, head.earlier
            for _ in range((apart >= 32) + (apart >= 1 << THREAD_BITS)):
                kept = kept.earlier
            _fill(kept, head.by, head.when, site_of(head), _depth(kept))
    _fill(head, by, sim.now, site, _depth(head))
    return head


@routine
def forget(head: Access) -> Any:
    """Recycle a list; the result is the empty one."""
    while head:
        head.earlier, sim.free_accesses, head = sim.free_accesses, head, head.earlier
    return NULL


@routine
def forget_all(cell: Cell) -> None:
    cell.reads, cell.writes = forget(cell.reads), forget(cell.writes)
    if signal := cell.signal:
        forget(signal.atomic_reads)
        forget(signal.atomic_writes)
        forget(signal.observers)
        signal.next_signal, sim.free_signals, cell.signal = sim.free_signals, signal, NULL


@routine
def check_against(access: Access, pointer: int, site: int) -> None:
    """Fail unless everything in a list happens before the running thread's access."""
    while access:
        if not precedes(access, sim.current):
            fail_with(RACE, site, pointer, access.by, site_of(access))
            return
        access = access.earlier


@routine
def check_against_atomic_writes(signal: Signal, pointer: int, site: int) -> None:
    # An atomic write precedes whatever follows an atomic that saw it. So the thread that draws
    # the last ticket may reset the counter with a plain store.
    observer = signal.observers
    # A full list may have lost the observer that orders this thread, if any could.
    if observer and _depth(observer) > EXACT:
        thread = sim.current
        met = thread.known or thread.block.block_synced or thread.warp.warp_synced
        if met or thread.last_polled == pointer:
            return
    while observer:
        if precedes(observer, sim.current):
            return
        observer = observer.earlier
    check_against(signal.atomic_writes, pointer, site)


def on_read(cell: Cell, pointer: int, site: int) -> None:
    check_against(cell.writes, pointer, site)
    if cell.signal:
        check_against_atomic_writes(cell.signal, pointer, site)
    cell.reads = remember(cell.reads, site)


def on_write(cell: Cell, pointer: int, site: int, changes: bool) -> None:
    if cell.signal:
        check_against_atomic_writes(cell.signal, pointer, site)
        check_against(cell.signal.atomic_reads, pointer, site)
    check_against(cell.reads, pointer, site)
    if changes:  # threads may write one value to one place
        check_against(cell.writes, pointer, site)
        forget_all(cell)  # whatever races with those accesses now races with this one
    cell.writes = remember(cell.writes, site)


def on_atomic(cell: Cell, pointer: int, site: int, writes: bool, observes: bool) -> None:
    signal = signal_of(cell)
    check_against(cell.writes, pointer, site)
    if writes:
        check_against(cell.reads, pointer, site)
        signal.atomic_writes = remember(signal.atomic_writes, site)
        signal.observers = forget(signal.observers)
    else:
        signal.atomic_reads = remember(signal.atomic_reads, site)
    if observes:
        signal.observers = remember(signal.observers, site)
