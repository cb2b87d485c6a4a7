"""Reductions and scans over a warp or a block, and the grid-wide and named barriers.

Operands are combined in thread order, so `op` must be associative but need not be commutative.
"""

from typing import Any

from tenorite.lang import atomic, warp
from tenorite.lang.control import unchecked, unroll
from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.tensor.primitives import check, instruction
from tenorite.lang.threads import barrier, block_dim, grid_dim, thread_idx

_STEPS = 1, 2, 4, 8, 16


@intrinsic
def shared_like(value: Any, count: int) -> Any:
    """Allocate shared memory for `count` values of the same type as `value`."""


@intrinsic
def put(memory: Any, index: int, value: Any) -> None:
    """Store a value in memory from `shared_like`."""


@intrinsic
def get(memory: Any, index: int) -> Any:
    """Load a value from memory from `shared_like`."""


@intrinsic
def whole_warp_redux(value: Any, mode: str) -> Any:
    """Do as `warp.redux` does, in a warp of which no lane may have returned."""


def _thread_in_block() -> int:
    return (thread_idx.z * block_dim.y + thread_idx.y) * block_dim.x + thread_idx.x


def _block_size() -> int:
    return block_dim.x * block_dim.y * block_dim.z


def _last_lane() -> int:
    """Return the highest lane of this warp, which is below 31 in a block's last, partial warp."""
    return min(31, _block_size() - 1 - (_thread_in_block() & -32))


def _reduce_lanes(value: Any, op: Any, last: int) -> Any:
    """Combine the values of lanes 0 to `last` by a tree of shuffles. Lane 0 gets the result."""
    lane = warp.lane()
    for step in unroll(_STEPS):
        # No lane reads one that does not exist.
        other = warp.shuffle(value, min(lane + step, last))
        if lane + step <= last:
            value = op(value, other)
    return value


def warp_reduce(value: Any, op: Any) -> Any:
    return warp.shuffle(_reduce_lanes(value, op, _last_lane()), 0)


def warp_redux(value: Any, mode: str) -> Any:
    """Do as `warp_reduce` does. The simulator knows a collective by this file's name."""
    return whole_warp_redux(value, mode)


def warp_scan(value: Any, op: Any) -> Any:
    """Return the inclusive scan over the warp, by the Hillis-Steele algorithm."""
    for step in unroll(_STEPS):
        other = warp.shuffle_up(value, step)
        if warp.lane() >= step:
            value = op(other, value)
    return value


def block_reduce(value: Any, op: Any) -> Any:
    """Reduce each warp, then let the first warp reduce their totals, and broadcast the result."""
    thread, last_warp = _thread_in_block(), _block_size() - 1 >> 5
    warp_total = _reduce_lanes(value, op, _last_lane())
    totals = shared_like(warp_total, 33)
    if warp.lane() == 0:
        put(totals, thread >> 5, warp_total)
    barrier()
    if thread < 32:
        total = _reduce_lanes(get(totals, min(thread, last_warp)), op, last_warp)
        if thread == 0:
            put(totals, 32, total)
    barrier()
    return get(totals, 32)


def block_redux(value: Any, mode: str) -> Any:
    """Do as `block_reduce` does, for the integers and the modes that `warp.redux` takes."""
    thread, last_warp = _thread_in_block(), _block_size() - 1 >> 5
    warp_total = whole_warp_redux(value, mode)
    totals = shared_like(warp_total, 33)
    if warp.lane() == 0:
        put(totals, thread >> 5, warp_total)
    barrier()
    if thread < 32:
        # Spare lanes repeat the last total, which only a sum or an exclusive or would notice.
        total = get(totals, min(thread, last_warp))
        if mode in ("add", "xor"):
            total = total if thread <= last_warp else total ^ total
        total = whole_warp_redux(total, mode)
        if thread == 0:
            put(totals, 32, total)
    barrier()
    return get(totals, 32)


def block_scan(value: Any, op: Any) -> Any:
    """Scan each warp, let the first warp scan their totals, and apply those as prefixes."""
    thread, last_warp = _thread_in_block(), _block_size() - 1 >> 5
    in_warp = warp_scan(value, op)
    # The prefixes have their own half, so that the next call may start while they are being read.
    totals = shared_like(in_warp, 64)
    if warp.lane() == _last_lane():
        put(totals, thread >> 5, in_warp)
    barrier()
    if thread < 32:
        prefix = get(totals, min(thread, last_warp))
        for step in unroll(_STEPS):
            other = warp.shuffle_up(prefix, step)
            if step <= thread <= last_warp:
                prefix = op(other, prefix)
        put(totals, 32 + thread, prefix)
    barrier()
    return in_warp if thread < 32 else op(get(totals, 31 + (thread >> 5)), in_warp)


def grid_barrier(counter: Any) -> None:
    """Wait for every block. Each adds one to a counter that only grows, so it needs no reset."""
    barrier()
    if _thread_in_block() == 0:
        blocks = grid_dim.x * grid_dim.y * grid_dim.z
        with unchecked():
            goal = (atomic.add(counter, (), 1, "release") // blocks + 1) * blocks
        while atomic.load(counter, (), "acquire") < goal:
            pass
    barrier()


def named_barrier(action: str, number: int, threads: int) -> None:
    exists = (number >= 1) & (number <= 15)
    check(exists, ValueError, "a barrier's number is from 1 to 15, not {}", number)
    is_valid = (threads % 32 == 0) & (threads > 0) & (threads < _block_size() + 32)
    check(
        is_valid, ValueError, "a barrier cannot wait for {} threads of {}", threads, _block_size()
    )
    instruction("bar", number, threads, action=action)
