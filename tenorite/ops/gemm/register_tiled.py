"""A product on the ordinary cores. Each thread keeps 16 x 8 sums in registers."""

from typing import Any

import tenorite as tn
from tenorite.ops.gemm.tiling import locate, matrix

TILE, DEPTH, THREADS = 128, 8, 128
_ROWS, _COLUMNS = TILE * TILE // THREADS // 8, 8
"""Of a thread's sums. They come in fours, which are spread evenly over the tile."""


@tn.kernel(block=THREADS)
def gemm(
    a: Any, b: Any, c: Any, epilogue: Any, a_turned: tn.Const[bool], b_turned: tn.Const[bool]
) -> None:
    # Both are held with a row for each k. The padding spreads a transposing write over the banks.
    xs, ys = tn.shared((2, DEPTH, TILE + 4), tn.f32), tn.shared((2, DEPTH, TILE + 4), tn.f32)
    warp, lane = divmod(tn.thread_idx.x, 32)
    down, across = warp // 2 * 16 + lane // 8 * 4, warp % 2 * 32 + lane % 8 * 4

    def fetch(first: int) -> Any:
        return _fetch(x, first, not a_turned), _fetch(y, first, b_turned)

    def stash(stage: int, fetched: Any) -> None:
        _stash(xs[stage], fetched[0], not a_turned)
        _stash(ys[stage], fetched[1], b_turned)
        tn.barrier()

    def read(stage: int, k: int) -> Any:
        return _own(xs[stage, k], down, _ROWS), _own(ys[stage, k], across, _COLUMNS)

    with tn.unchecked():
        batch, top, left = locate(tn.block_idx.x, c.shape, TILE, TILE)
        x, y, z = matrix(a, batch).T[:, top:], matrix(b, batch)[:, left:], matrix(c, batch)
        sums = [tn.Vector(*[tn.f32(0)] * _COLUMNS)] * _ROWS
        stash(0, fetch(0))
        factors = read(0, 0)
        # Each load is asked for well before its use: the next slab, and the next k's factors.
        for first in range(0, len(x), DEPTH):
            stage, fetched = first // DEPTH % 2, fetch(first + DEPTH)
            for k in tn.unroll(range(1, DEPTH + 1)):
                if k == DEPTH:
                    stash(1 - stage, fetched)
                (firsts, seconds), factors = factors, read(stage ^ k // DEPTH, k % DEPTH)
                sums = [tn.fma(each, seconds, total) for each, total in zip(firsts, sums)]
        # Stored with neighbours exchanged, a sum is not in the register bank of its factor.
        held = tn.local((_ROWS, _COLUMNS), tn.f32)
        for n, total in enumerate(sums):
            tn.store(held, (n, 0), _exchanged(total))
    for n, four in enumerate(held.reshape(-1, 4)):
        i, j = divmod(4 * n, _COLUMNS)
        row, column = top + down + _spread(i, _ROWS), left + across + _spread(j, _COLUMNS)
        if row < len(z):
            with tn.unchecked():
                four[:] = _exchanged(tn.load(four, 0, 4))
            _write(z, row, column, four, epilogue)


def _exchanged(vector: Any) -> Any:
    return tn.Vector(*[vector[n ^ 1] for n in range(len(vector))])


def _spread(n: Any, count: tn.Const[int]) -> Any:
    """How far a thread's row or column is from its first."""
    return n // 4 * (4 * TILE // count) + n % 4


def _own(line: Any, first: int, count: tn.Const[int]) -> Any:
    fours = [tn.load(line, first + _spread(n, count), 4) for n in range(0, count, 4)]
    return tn.Vector(*[each for four in fours for each in four])


def _shares(along_k: tn.Const[bool]) -> Any:
    """Where in a DEPTH x TILE slab the fours start that this thread moves."""
    numbers = [tn.thread_idx.x + first for first in range(0, DEPTH * TILE // 4, THREADS)]
    if along_k:
        return [(n // (2 * TILE) * 8 + n % 2 * 4, n // 2 % TILE) for n in numbers]
    return [divmod(4 * n, TILE) for n in numbers]


def _fetch(x: Any, first: int, along_k: tn.Const[bool]) -> Any:
    source = x.T if along_k else x
    places = [(n, first + k) if along_k else (first + k, n) for k, n in _shares(along_k)]
    if first + DEPTH <= x.shape[0] and TILE <= x.shape[1]:
        return [tn.load(source, place, 4).astype(tn.f32) for place in places]
    return [tn.Vector(*[_or_zero(source, i, j + n) for n in range(4)]) for i, j in places]


def _or_zero(x: Any, row: int, column: int) -> Any:
    return tn.f32(x[row, column]) if row < x.shape[0] and column < x.shape[1] else tn.f32(0)


def _stash(slab: Any, fetched: Any, along_k: tn.Const[bool]) -> None:
    for (k, n), four in zip(_shares(along_k), fetched):
        if along_k:
            for at, each in enumerate(tuple(four)):
                slab[k + at, n] = each
        else:
            tn.store(slab, (k, n), four)


def _write(z: Any, row: int, column: int, values: Any, epilogue: Any) -> None:
    count = min(z.shape[1] - column, 4)
    if epilogue is not None:
        for n in range(count):
            values[n] = epilogue(values[n], row, column + n)
    with tn.unchecked():
        if count == 4:
            tn.store(z, (row, column), tn.load(values, 0, 4))
        else:
            for n in range(count):
                z[row, column + n] = values[n]
