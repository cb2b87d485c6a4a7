"""Reductions, scans and the grid's barrier. Operands keep their order, so `op` need not commute."""

from typing import Any

from tenorite.lang import atomic, warp
from tenorite.lang.control import unchecked, unroll
from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.tensor.primitives import check, instruction
from tenorite.lang.threads import barrier, block_dim, grid_dim, thread_idx

_STEPS = 1, 2, 4, 8, 16


@intrinsic
def shared_like(value: Any, count: int) -> Any:
    """Shared memory for `count` values of any type."""


@intrinsic
def put(memory: Any, index: int, value: Any) -> None: ...


@intrinsic
def get(memory: Any, index: int) -> Any: ...


def _thread() -> int:
    return (thread_idx.z * block_dim.y + thread_idx.y) * block_dim.x + thread_idx.x


def _threads() -> int:
    return block_dim.x * block_dim.y * block_dim.z


def _last_lane() -> int:
    return min(31, _threads() - 1 - (_thread() & -32))


def _reduce_lanes(value: Any, op: Any, last: int) -> Any:
    """Lane 0 gets the values of the lanes up to `last`, combined."""
    lane = warp.lane()
    for step in unroll(_STEPS):
        # No lane reads one that does not exist.
        other = warp.shuffle(value, min(lane + step, last))
        if lane + step <= last:
            value = op(value, other)
    return value


def warp_reduce(value: Any, op: Any) -> Any:
    return warp.shuffle(_reduce_lanes(value, op, _last_lane()), 0)


def warp_scan(value: Any, op: Any) -> Any:
    for step in unroll(_STEPS):
        other = warp.shuffle_up(value, step)
        if warp.lane() >= step:
            value = op(other, value)
    return value


def block_reduce(value: Any, op: Any) -> Any:
    thread, last_warp = _thread(), _threads() - 1 >> 5
    own = _reduce_lanes(value, op, _last_lane())
    totals = shared_like(own, 33)
    if warp.lane() == 0:
        put(totals, thread >> 5, own)
    barrier()
    if thread < 32:
        total = _reduce_lanes(get(totals, min(thread, last_warp)), op, last_warp)
        if thread == 0:
            put(totals, 32, total)
    barrier()
    return get(totals, 32)


def block_scan(value: Any, op: Any) -> Any:
    thread, last_warp = _thread(), _threads() - 1 >> 5
    own = warp_scan(value, op)
    # The prefixes have their own half, so that a next call may start while they are being read.
    totals = shared_like(own, 64)
    if warp.lane() == _last_lane():
        put(totals, thread >> 5, own)
    barrier()
    if thread < 32:
        prefix = get(totals, min(thread, last_warp))
        for step in unroll(_STEPS):
            other = warp.shuffle_up(prefix, step)
            if step <= thread <= last_warp:
                prefix = op(other, prefix)
        put(totals, 32 + thread, prefix)
    barrier()
    return own if thread < 32 else op(get(totals, 31 + (thread >> 5)), own)


def grid_barrier(counter: Any) -> None:
    """The counter only grows, by one for each block, so it never needs resetting."""
    barrier()
    if _thread() == 0:
        blocks = grid_dim.x * grid_dim.y * grid_dim.z
        with unchecked():
            goal = (atomic.add(counter, (), 1, "release") // blocks + 1) * blocks
        while atomic.load(counter, (), "acquire") < goal:
            pass
    barrier()


def named_barrier(action: str, number: int, threads: int) -> None:
    check(1 <= number <= 15, ValueError, "a barrier's number is from 1 to 15, not {}", number)
    whole = (threads % 32 == 0) & (0 < threads < _threads() + 32)
    check(whole, ValueError, "a barrier cannot wait for {} threads of {}", threads, _threads())
    instruction("bar", number, threads, action=action)
