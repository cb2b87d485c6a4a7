"""A double-buffered GEMM without tensor cores, which CUTLASS calls SIMT.

Each thread keeps 16 x 8 accumulators in registers, and adds an outer product to them for each k.
Its rows and columns come in groups of four, for vector loads, spread evenly over the tile.
"""

from typing import Any

import tenorite as tn
from tenorite.ops.gemm.tiling import batch_matrix, locate_tile
from tenorite.ops.type_aliases import Array, Array1, Epilogue, Vector

TILE, TILE_K, THREADS = 128, 8, 128
_THREAD_M, _THREAD_N = 16, 8


@tn.kernel(block=THREADS)
def gemm(
    a: Array,
    b: Array,
    c: Array,
    epilogue: Epilogue,
    a_transposed: tn.Const[bool],
    b_transposed: tn.Const[bool],
) -> None:
    # The tiles of A and of B both have a row for each k. The padding spreads a transposing store
    # over the banks.
    xs, ys = tn.shared((2, TILE_K, TILE + 4), tn.f32), tn.shared((2, TILE_K, TILE + 4), tn.f32)
    warp, lane = divmod(tn.thread_idx.x, 32)
    down, across = warp // 2 * 16 + lane // 8 * 4, warp % 2 * 32 + lane % 8 * 4

    def load_tiles(k: int) -> Any:
        return _load_global(a_panel, k, not a_transposed), _load_global(b_panel, k, b_transposed)

    def store_tiles(stage: int, a_values: Any, b_values: Any) -> None:
        _store_shared(xs[stage], a_values, not a_transposed)
        _store_shared(ys[stage], b_values, b_transposed)
        tn.barrier()

    def load_frags(stage: int, k: int) -> Any:
        a_frag = _load_shared(xs[stage, k], down, _THREAD_M)
        return a_frag, _load_shared(ys[stage, k], across, _THREAD_N)

    with tn.unchecked():
        batch, top, left = locate_tile(tn.block_idx.x, c.shape, TILE, TILE)
        a_panel, b_panel = batch_matrix(a, batch).T[:, top:], batch_matrix(b, batch)[:, left:]
        c_matrix = batch_matrix(c, batch)
        acc = [tn.Vector(*[tn.f32(0)] * _THREAD_N)] * _THREAD_M
        store_tiles(0, *load_tiles(0))
        frags = load_frags(0, 0)
        # Each load is issued well before its use: the next tiles, and the next k's operands.
        for first in range(0, len(a_panel), TILE_K):
            stage, next_tiles = first // TILE_K % 2, load_tiles(first + TILE_K)
            for k in tn.unroll(range(1, TILE_K + 1)):
                if k == TILE_K:
                    store_tiles(1 - stage, *next_tiles)
                (a_frag, b_frag), frags = frags, load_frags(stage ^ k // TILE_K, k % TILE_K)
                acc = [tn.fma(x, b_frag, row) for x, row in zip(a_frag, acc)]
        # Storing them with neighbours swapped keeps an accumulator out of its operand's register
        # bank.
        results = tn.local((_THREAD_M, _THREAD_N), tn.f32)
        for n, acc_row in enumerate(acc):
            tn.store(results, (n, 0), _swap_pairs(acc_row))
    for n, four in enumerate(results.reshape(-1, 4)):
        i, j = divmod(4 * n, _THREAD_N)
        row, column = top + down + _offset(i, _THREAD_M), left + across + _offset(j, _THREAD_N)
        if row < len(c_matrix):
            with tn.unchecked():
                four[:] = _swap_pairs(tn.load(four, 0, 4))
            _store_result(c_matrix, row, column, four, epilogue)


def _swap_pairs(vector: Vector) -> Vector:
    return tn.Vector(*[vector[n ^ 1] for n in range(len(vector))])


def _offset(n: Any, count: tn.Const[int]) -> Any:
    """Return how far the `n`th of a thread's `count` rows, or columns, is from its first."""
    return n // 4 * (4 * TILE // count) + n % 4


def _load_shared(line: Array1, first: int, count: tn.Const[int]) -> Vector:
    fours = [tn.load(line, first + _offset(n, count), 4) for n in range(0, count, 4)]
    return tn.Vector(*[value for four in fours for value in four])


def _copy_origins(k_major: tn.Const[bool]) -> Any:
    """Return the start `(k, n)` of each four elements that this thread copies of a tile.

    The four are adjacent in global memory: along k if the operand is `k_major`, or else along n.
    """
    indices = [tn.thread_idx.x + first for first in range(0, TILE_K * TILE // 4, THREADS)]
    if k_major:
        return [(i // (2 * TILE) * 8 + i % 2 * 4, i // 2 % TILE) for i in indices]
    return [divmod(4 * i, TILE) for i in indices]


def _load_global(panel: Array, first: int, k_major: tn.Const[bool]) -> Any:
    """Load this thread's share of the tile at row `first` of a panel, with zeros past the edges."""
    source = panel.T if k_major else panel
    origins = [(n, first + k) if k_major else (first + k, n) for k, n in _copy_origins(k_major)]
    if first + TILE_K <= panel.shape[0] and TILE <= panel.shape[1]:
        return [tn.load(source, origin, 4).astype(tn.f32) for origin in origins]
    return [tn.Vector(*[_load_or_zero(source, i, j + n) for n in range(4)]) for i, j in origins]


def _load_or_zero(x: Array, row: int, column: int) -> tn.f32:
    return tn.f32(x[row, column]) if row < x.shape[0] and column < x.shape[1] else tn.f32(0)


def _store_shared(tile: Array, fours: Any, k_major: tn.Const[bool]) -> None:
    for (k, n), four in zip(_copy_origins(k_major), fours):
        if k_major:
            for i, value in enumerate(tuple(four)):
                tile[k + i, n] = value
        else:
            tn.store(tile, (k, n), four)


def _store_result(c: Array, row: int, column: int, four: Array1, epilogue: Epilogue) -> None:
    """Apply the epilogue to four adjacent results and write them, but not past the last column."""
    count = min(c.shape[1] - column, 4)
    if epilogue is not None:
        for n in range(count):
            four[n] = epilogue(four[n], row, column + n)
    with tn.unchecked():
        if count == 4:
            tn.store(c, (row, column), tn.load(four, 0, 4))
        else:
            for n in range(count):
                c[row, column + n] = four[n]
