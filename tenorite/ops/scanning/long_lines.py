"""A single-pass scan by decoupled look-back (Merrill and Garland, 2016).

Each block publishes its tile's aggregate, and then looks back over those of earlier tiles until it
meets one that has published its inclusive prefix. That relies on blocks starting in order.
The lines of an array are scanned apart: no tile straddles two, and each one's first has its prefix.

A tile's status is a 64-bit word for each 32 bits of its value, with the state in the upper half. So
a state and its value arrive together, and need no fence.
"""

from functools import reduce
from typing import Any

import tenorite as tn
from tenorite.ops.accumulators import cast_like
from tenorite.ops.axes import load_run, store_run
from tenorite.ops.lines import line_of, locate_block
from tenorite.ops.type_aliases import Array, Array1, BinaryOp, Function

THREADS = 512
_WARPS = THREADS // 32
_PREFETCH_DISTANCE, _CACHE_LINE = 1 << 21, 128
"""Both are in bytes. At a distance of 8 MB, prefetching no longer helps."""
_NOT_READY, _AGGREGATE, _PREFIX = range(3)


@tn.kernel(block=THREADS, max_registers=64)
def scan_tiles(
    op: BinaryOp,
    initial: Any,
    x: Array,
    out: Array,
    status: Array1,
    exclusive: tn.Const[bool],
    width: tn.Const[int],
    loads: tn.Const[int],
) -> None:
    """Each block scans one tile."""
    line, tile = locate_block(x, THREADS * loads * width)
    source, target = line_of(x, line), line_of(out, line)
    # Prefetching a later tile keeps memory busy while blocks wait for one another.
    warp, lane = divmod(tile * THREADS + tn.thread_idx.x, 32)
    size, segment = x.dtype.itemsize, loads * 32 * width
    for byte in tn.unroll(range(0, segment * size, 32 * _CACHE_LINE)):
        ahead = warp * segment + (_PREFETCH_DISTANCE + byte) // size
        tn.async_copy.prefetch(source, ahead + lane * (_CACHE_LINE // size))

    def find_prefix(aggregate: Any, combine: BinaryOp) -> Any:
        return _look_back(status, tile == 0, aggregate, initial, combine)

    _scan_tile(op, initial, source, target, tile, find_prefix, exclusive, width, loads)


@tn.kernel(block=THREADS)
def scan_in_one_block(
    op: BinaryOp,
    initial: Any,
    x: Array,
    out: Array,
    exclusive: tn.Const[bool],
    width: tn.Const[int],
    loads: tn.Const[int],
) -> None:
    """Each block scans the tiles of one line in order, and so needs no statuses."""
    source, target = line_of(x, tn.block_idx.x), line_of(out, tn.block_idx.x)
    carries = tn.shared(32, initial.dtype)  # a copy for each lane of the first warp
    if tn.thread_idx.x < 32:
        carries[tn.thread_idx.x] = initial

    def find_prefix(aggregate: Any, combine: BinaryOp) -> Any:
        prefix = carries[tn.thread_idx.x]
        carries[tn.thread_idx.x] = combine(prefix, aggregate)
        return prefix

    for tile in range(tn.cdiv(len(source), THREADS * loads * width)):
        _scan_tile(op, initial, source, target, tile, find_prefix, exclusive, width, loads)


def _scan_tile(
    op: BinaryOp,
    initial: Any,
    x: Array1,
    out: Array1,
    tile: int,
    find_prefix: Function,
    exclusive: tn.Const[bool],
    width: tn.Const[int],
    loads: tn.Const[int],
) -> None:
    """Each warp scans a segment of a tile, of which a lane loads `loads` runs of `width`.

    The first warp calls `find_prefix` with the tile's aggregate, for that of all that precedes it.
    """

    def combine(a: Any, b: Any) -> Any:
        return cast_like(initial, op(a, b))

    warp, lane = divmod(tn.thread_idx.x, 32)
    segment = loads * 32 * width
    warp_start = (tile * _WARPS + warp) * segment
    start, is_full = warp_start + lane * width, warp_start + segment <= len(x)
    offsets, valid = [32 * n * width for n in range(loads)], tn.i32(min(len(x) - start, segment))

    def load_guarded(offset: int) -> Any:
        with tn.unchecked():
            # Any value will do past the end, since those results are not stored.
            return cast_like(initial, x[start + offset]) if offset < valid else initial

    if is_full:
        runs = [[cast_like(initial, v) for v in load_run(x, start + i, width)] for i in offsets]
    else:
        runs = [[load_guarded(i + n) for n in range(width)] for i in offsets]

    # Scan the runs' totals across each warp, and then the warps' totals across the block.
    warp_scans = [tn.warp.scan(reduce(combine, run), combine) for run in runs]
    totals, prefixes = tn.shared(_WARPS, initial.dtype), tn.shared(_WARPS, initial.dtype)
    if lane == 31:
        totals[warp] = reduce(combine, warp_scans)
    tn.barrier()
    if warp == 0:
        block_scan = tn.warp.scan(totals[lane % _WARPS], combine)
        tile_prefix = find_prefix(tn.warp.shuffle(block_scan, _WARPS - 1), combine)
        lower_warps = tn.warp.shuffle_up(block_scan, 1)
        if lane < _WARPS:
            prefixes[lane] = combine(tile_prefix, lower_warps) if lane else tile_prefix
    tn.barrier()

    def finish(store: Function) -> None:
        """Scan each run from its exclusive prefix, and store the results."""
        carry = prefixes[warp]
        for offset, run, inclusive in zip(offsets, runs, warp_scans):
            lower_lanes = tn.warp.shuffle_up(inclusive, 1)
            results = serial_scan(combine(carry, lower_lanes) if lane else carry, run, combine)
            store(offset, wrapped(results[:-1] if exclusive else results[1:], out))
            carry = combine(carry, tn.warp.shuffle(inclusive, 31))

    def store_guarded(offset: int, results: Any) -> None:
        for n, result in enumerate(results):
            if offset + n < valid:
                store_run(out, start + offset + n, (result,))

    if is_full:
        finish(lambda offset, results: store_run(out, start + offset, results))
    else:
        finish(store_guarded)


def wrapped(results: Any, out: Array) -> Any:
    """Convert integers to the type of `out`. They wrap, as in `np.cumsum`."""
    return [out.dtype.type(x) for x in results] if results[0].dtype.kind in "iu" else results


def serial_scan(prefix: Any, values: Any, combine: BinaryOp) -> Any:
    """Return `prefix`, followed by the inclusive result for each value."""
    if not values:
        return (prefix,)
    return prefix, *serial_scan(combine(prefix, values[0]), values[1:], combine)


def _look_back(
    status: Array1, is_first: bool, aggregate: Any, initial: Any, combine: BinaryOp
) -> Any:
    """Return this tile's exclusive prefix, and publish its inclusive one.

    The block's first warp calls it, and inspects a window of 32 earlier tiles at a time.
    """
    tile, lane, prefix = tn.block_idx.x, tn.thread_idx.x, initial
    if not is_first:
        _publish(status, _AGGREGATE, aggregate)
        end, is_done = tile, False
        while not is_done:
            state, value = _read_status(status, max(end - 32 + lane, 0), initial)
            has_prefix = tn.warp.ballot(state == _PREFIX)
            waiting = tn.warp.ballot(state == _NOT_READY)
            # Only the tiles from the nearest prefix on count.
            first = max(31 - int(tn.clz(has_prefix)), 0)
            if waiting >> first:
                continue
            window = _reduce_from_lane(first, value, combine)
            prefix, end = window if end == tile else combine(window, prefix), end - 32
            is_done = has_prefix != 0
    _publish(status, _PREFIX, combine(prefix, aggregate))
    return prefix


def _reduce_from_lane(first: int, value: Any, combine: BinaryOp) -> Any:
    """Combine the values of lanes `first` to 31, in order."""
    for distance in tn.unroll((1, 2, 4, 8, 16)):
        lower = tn.warp.shuffle_up(value, distance)
        if tn.thread_idx.x - distance >= first:
            value = combine(lower, value)
    return tn.warp.shuffle(value, 31)


def _publish(status: Array1, state: int, value: Any) -> None:
    words = _to_words(value)
    if tn.thread_idx.x == 0:
        with tn.unchecked():
            for n, word in enumerate(words):
                tn.atomic.store(status, tn.block_idx.x * len(words) + n, tn.u64(state) << 32 | word)


def _read_status(status: Array1, tile: int, model: Any) -> Any:
    """Return a tile's state, and its value in the type of `model`. A torn read is not ready."""
    count = len(_to_words(model))
    with tn.unchecked():
        words = [tn.atomic.load(status, tile * count + n) for n in range(count)]
    state = words[0] >> 32
    agree = all([word >> 32 == state for word in words[1:]])
    return int(state) if agree else _NOT_READY, _from_words([tn.u32(x) for x in words], model)


def _unsigned_type(dtype: Any) -> Any:
    return (tn.u8, tn.u16, tn.u32, tn.u64)[dtype.itemsize.bit_length() - 1]


def _to_words(value: Any) -> Any:
    """Split a number's bits into a tuple of `u32`s."""
    dtype = value.dtype
    if dtype.kind == "c":
        return *_to_words(value.real), *_to_words(value.imag)
    bits = tn.u8(value) if dtype.kind == "b" else tn.bitcast(value, _unsigned_type(dtype))
    return (tn.u32(bits), tn.u32(bits >> 32)) if dtype.itemsize == 8 else (tn.u32(bits),)


def _from_words(words: Any, model: Any) -> Any:
    """Undo `_to_words`, for a number of the type of `model`."""
    dtype, half = model.dtype, len(words) // 2
    if dtype.kind == "c":
        real, imag = _from_words(words[:half], model.real), _from_words(words[half:], model.real)
        return dtype.type(real, imag)
    if dtype.kind == "b":
        return words[0] != 0
    bits = tn.u64(words[1]) << 32 | words[0] if len(words) == 2 else words[0]
    return tn.bitcast(_unsigned_type(dtype)(bits), dtype)
