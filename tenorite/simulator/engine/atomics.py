"""Atomics and fences: their values, and the order that they make."""

from typing import Any

from tenorite.lang.numbers import bitcast
from tenorite.lang.scalars import f32, f64, i32, u32, u64
from tenorite.simulator.engine.memory import held, note_read, offset_of, ones, put, region_of
from tenorite.simulator.engine.native import NULL, routine
from tenorite.simulator.engine.races import cell_at, on_atomic, signal_of
from tenorite.simulator.engine.state import GLOBAL, THREAD_BITS, Signal, Thread, sim
from tenorite.simulator.engine.vector_clocks import clock_at, clock_now, join, mark

LOAD, STORE, CAS, EXCHANGE, ADD, FLOAT_ADD, MIN, MAX, UMIN, UMAX, AND, OR, XOR = range(13)

# Flags.
ACQUIRES, RELEASES = 1, 2
DEVICE_WIDE = 4
"""The scope is wider than a block. The host runs nothing beside a kernel, so `sys` is the same."""
OBSERVES = 8
"""The kernel uses the old value."""

_LEAST_NORMAL = 2.0**-126


def _signed(bits: int, size: int) -> int:
    return int(i32(bits)) if size == 4 else bits


def _flushed(x: Any) -> Any:
    return x * 0 if abs(x) < _LEAST_NORMAL else x


def _float_sum(a: int, b: int, size: int, space: int) -> int:
    if size == 8:
        return int(bitcast(bitcast(a, f64) + bitcast(b, f64), u64))
    x, y = bitcast(u32(a), f32), bitcast(u32(b), f32)
    # As the GPU does, in global memory only.
    total = _flushed(_flushed(x) + _flushed(y)) if space == GLOBAL else x + y
    return int(bitcast(total, u32))


def _updated(action: int, old: int, value: int, size: int, space: int) -> int:
    if action == ADD:
        return old + value & ones(size)
    if action == FLOAT_ADD:
        return _float_sum(old, value, size, space)
    if action in (MIN, MAX):
        return value if (_signed(value, size) < _signed(old, size)) == (action == MIN) else old
    if action in (UMIN, UMAX):
        return value if (u64(value) < u64(old)) == (action == UMIN) else old
    if action == AND:
        return old & value
    if action == OR:
        return old | value
    return old ^ value if action == XOR else value


def _same_block(signal: Signal, thread: Thread) -> bool:
    return signal.publisher ^ thread.id < 1 << THREAD_BITS


def _receive(signal: Signal, thread: Thread, flags: int) -> None:
    """Two threads synchronise only if the scope of each includes the other."""
    near = signal.for_block if _same_block(signal, thread) else NULL
    far = signal.for_device if flags & DEVICE_WIDE else NULL
    if flags & ACQUIRES:
        thread.known = join(join(thread.known, far), near)
    else:
        thread.seen_in_block = join(thread.seen_in_block, near)
        thread.seen_in_device = join(thread.seen_in_device, far)


def _publish(signal: Signal, thread: Thread, flags: int, replaces: bool) -> None:
    # An update carries on what earlier writes released; another thread's store ends it.
    if replaces and signal.publisher != thread.id:
        signal.for_device = signal.for_block = NULL
    if not _same_block(signal, thread):
        signal.for_block = NULL
    signal.publisher = thread.id
    near = clock_now(thread) if flags & RELEASES else clock_at(thread.block_fence, thread)
    if flags & DEVICE_WIDE and thread.fenced_by_others:
        sim.published = True
        signal.for_device = join(signal.for_device, thread.fenced_by_others)
    if near:
        sim.published = True
        signal.for_block = join(signal.for_block, near)
        if flags & DEVICE_WIDE:
            far = near if flags & RELEASES else clock_at(thread.device_fence, thread)
            signal.for_device = join(signal.for_device, far)


@routine
def atomic(
    pointer: int, size: int, site: int, action: int, flags: int, value: int, expected: int
) -> int:
    if not (region := region_of(pointer, size, site)):
        return 0
    thread, offset = sim.current, offset_of(pointer)
    old = held(region, offset, size)
    writes = action != LOAD and (action != CAS or old == expected)
    if observes := bool(flags & OBSERVES):
        sim.futile += thread.last_polled == pointer and thread.last_seen == old
        thread.last_polled, thread.last_seen = pointer, old
    if region.watched:
        signal = signal_of(cell_at(region, offset))
        if action != STORE:
            _receive(signal, thread, flags)
        for part in range(offset, offset + size, 1 << region.granule):
            on_atomic(cell_at(region, part), pointer, site, writes, observes)
        if writes:
            _publish(signal, thread, flags, action == STORE)
    if observes or action not in (STORE, EXCHANGE):
        note_read(region, pointer, size, site)
    if writes:
        put(region, offset, size, _updated(action, old, value, size, region.space))
    return old


@routine
def fence(flags: int) -> None:
    """Acquire what relaxed atomics have seen, and leave a release for later ones to make."""
    thread = sim.current
    thread.known = join(thread.known, thread.seen_in_block)
    if flags & DEVICE_WIDE:
        thread.known = join(thread.known, thread.seen_in_device)
        mark(thread.device_fence, thread)
        sim.fenced, thread.fenced_accesses = True, thread.accesses
    mark(thread.block_fence, thread)
