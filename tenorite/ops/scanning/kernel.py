"""A scan in one pass, by decoupled look-back (Merrill and Garland, 2016).

Each block announces its tile's total, and then looks back over those of earlier tiles until it
meets one that already knows its whole prefix. That relies on blocks starting in order.
"""

from functools import reduce
from typing import Any

import tenorite as tn
from tenorite.ops.accumulators import like
from tenorite.ops.axes import neighbours, put

THREADS, LOADS = 512, 8
_AHEAD, _LINE = 1 << 21, 128
"""How far ahead a tile prefetches, and a cache line, in bytes. At 8 MB the gain is gone."""
_WARPS = THREADS // 32
_NOTHING, _TOTAL, _PREFIX = range(3)


@tn.kernel(block=THREADS, max_registers=64)
def scan_tiles(
    op: Any,
    initial: Any,
    x: Any,
    out: Any,
    status: Any,
    exclusive: tn.Const[bool],
    width: tn.Const[int],
) -> None:
    def combine(a: Any, b: Any) -> Any:
        return like(initial, op(a, b))

    warp, lane = divmod(tn.thread_idx.x, 32)
    stretch = LOADS * 32 * width
    start = (tn.block_idx.x * _WARPS + warp) * stretch
    own_start, is_whole = start + lane * width, start + stretch <= len(x)
    steps, left = [32 * n * width for n in range(LOADS)], tn.i32(min(len(x) - own_start, stretch))

    def read(at: int) -> Any:
        with tn.unchecked():
            # Nobody reads the results past the end.
            return like(initial, x[own_start + at]) if at < left else initial

    # So memory stays busy while blocks wait for one another.
    size = x.dtype.itemsize
    for at in tn.unroll(range(0, stretch * size, 32 * _LINE)):
        tn.async_copy.prefetch(x, start + (_AHEAD + at) // size + lane * (_LINE // size))
    if is_whole:
        runs = [[like(initial, v) for v in neighbours(x, own_start + at, width)] for at in steps]
    else:
        runs = [[read(at + n) for n in range(width)] for at in steps]
    # For each load, the runs of this lane and those below it, combined.
    scanned = [tn.warp.scan(reduce(combine, run), combine) for run in runs]
    totals, prefixes = tn.shared(_WARPS, initial.dtype), tn.shared(_WARPS, initial.dtype)
    if lane == 31:
        totals[warp] = reduce(combine, scanned)
    tn.barrier()
    if warp == 0:
        own = tn.warp.scan(totals[lane % _WARPS], combine)
        before = _look_back(status, tn.warp.shuffle(own, _WARPS - 1), initial, combine)
        below = tn.warp.shuffle_up(own, 1)
        if lane < _WARPS:
            prefixes[lane] = combine(before, below) if lane else before
    tn.barrier()

    def finish(write: Any) -> None:
        carried = prefixes[warp]
        for at, run, inclusive in zip(steps, runs, scanned):
            below = tn.warp.shuffle_up(inclusive, 1)
            results = _running(combine(carried, below) if lane else carried, run, combine)
            if initial.dtype.kind in "iu":  # sized integers wrap, as in `np.cumsum`
                results = [out.dtype.type(each) for each in results]
            write(at, results[:-1] if exclusive else results[1:])
            carried = combine(carried, tn.warp.shuffle(inclusive, 31))

    def write_inside(at: int, results: Any) -> None:
        for n, each in enumerate(results):
            if at + n < left:
                put(out, own_start + at + n, (each,))

    if is_whole:
        finish(lambda at, results: put(out, own_start + at, results))
    else:
        finish(write_inside)


def _running(before: Any, values: Any, combine: Any) -> Any:
    """`before`, and then the result for each value."""
    return (
        (before, *_running(combine(before, values[0]), values[1:], combine))
        if values
        else (before,)
    )


def _look_back(status: Any, total: Any, initial: Any, combine: Any) -> Any:
    """All that comes before this tile."""
    tile, lane, before = tn.block_idx.x, tn.thread_idx.x, initial
    if tile > 0:
        _announce(status, _TOTAL, total)
        end, is_done = tile, False
        while not is_done:
            state, value = _state_of(status, max(end - 32 + lane, 0), initial)
            found, missing = tn.warp.ballot(state == _PREFIX), tn.warp.ballot(state == _NOTHING)
            # Only the tiles from the nearest prefix on count.
            first = max(31 - int(tn.clz(found)), 0)
            if missing >> first:
                continue
            window = _combined_from(first, value, combine)
            before, end = window if end == tile else combine(window, before), end - 32
            is_done = found != 0
    _announce(status, _PREFIX, combine(before, total))
    return before


def _combined_from(first: int, value: Any, combine: Any) -> Any:
    """The values of the lanes from `first` on."""
    for step in tn.unroll((1, 2, 4, 8, 16)):
        below = tn.warp.shuffle_up(value, step)
        if tn.thread_idx.x - step >= first:
            value = combine(below, value)
    return tn.warp.shuffle(value, 31)


# A tile's status is a word for each 32 bits of its value, with the state above those. So a state
# and its value arrive together, and need no fence.


def _announce(status: Any, state: int, value: Any) -> None:
    pieces = _pieces(value)
    if tn.thread_idx.x == 0:
        with tn.unchecked():
            for n, piece in enumerate(pieces):
                tn.atomic.store(
                    status, tn.block_idx.x * len(pieces) + n, tn.u64(state) << 32 | piece
                )


def _state_of(status: Any, tile: int, model: Any) -> Any:
    count = len(_pieces(model))
    with tn.unchecked():
        words = [tn.atomic.load(status, tile * count + n) for n in range(count)]
    state = words[0] >> 32
    agree = all([each >> 32 == state for each in words[1:]])
    return int(state) if agree else _NOTHING, _assembled([tn.u32(each) for each in words], model)


def _unsigned(dtype: Any) -> Any:
    return (tn.u8, tn.u16, tn.u32, tn.u64)[dtype.itemsize.bit_length() - 1]


def _pieces(value: Any) -> Any:
    if value.dtype.kind == "c":
        return *_pieces(value.real), *_pieces(value.imag)
    bits = tn.u8(value) if value.dtype.kind == "b" else tn.bitcast(value, _unsigned(value.dtype))
    return (tn.u32(bits), tn.u32(bits >> 32)) if value.dtype.itemsize == 8 else (tn.u32(bits),)


def _assembled(pieces: Any, model: Any) -> Any:
    if model.dtype.kind == "c":
        half = len(pieces) // 2
        parts = _assembled(pieces[:half], model.real), _assembled(pieces[half:], model.real)
        return model.dtype.type(*parts)
    if model.dtype.kind == "b":
        return pieces[0] != 0
    bits = tn.u64(pieces[1]) << 32 | pieces[0] if len(pieces) == 2 else pieces[0]
    return tn.bitcast(_unsigned(model.dtype)(bits), model.dtype)
