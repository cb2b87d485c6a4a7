"""Step 3 of docs/gemm.md: a double-buffered GEMM without tensor cores, which CUTLASS calls SIMT.

Each thread keeps 16 x 8 accumulators in registers, and adds an outer product to them for each k.
Its rows and columns come in groups of four, for vector loads, spread evenly over the tile.
"""

import numpy as np

import tenorite as tn

TILE, TILE_K, THREADS = 128, 8, 128
THREAD_M, THREAD_N = 16, 8


@tn.kernel(block=THREADS)
def gemm(a, b, c):
    # The tiles of A and of B both have a row for each k. The padding spreads a transposing store
    # over the banks.
    xs, ys = tn.shared((2, TILE_K, TILE + 4), tn.f32), tn.shared((2, TILE_K, TILE + 4), tn.f32)
    warp, lane = divmod(tn.thread_idx.x, 32)
    down, across = warp // 2 * 16 + lane // 8 * 4, warp % 2 * 32 + lane % 8 * 4

    def load_tiles(k):
        return load_global(a_panel, k, True), load_global(b_panel, k, False)

    def store_tiles(stage, a_values, b_values):
        store_shared(xs[stage], a_values, True)
        store_shared(ys[stage], b_values, False)
        tn.barrier()

    def load_frags(stage, k):
        a_frag = load_shared(xs[stage, k], down, THREAD_M)
        return a_frag, load_shared(ys[stage, k], across, THREAD_N)

    with tn.unchecked():
        top, left = TILE * tn.block_idx.x, TILE * tn.block_idx.y
        a_panel, b_panel = a.T[:, top:], b[:, left:]
        acc = [tn.Vector(*[tn.f32(0)] * THREAD_N)] * THREAD_M
        store_tiles(0, *load_tiles(0))
        frags = load_frags(0, 0)
        # Each load is issued well before its use: the next tiles, and the next k's operands.
        for first in range(0, len(a_panel), TILE_K):
            stage, next_tiles = first // TILE_K % 2, load_tiles(first + TILE_K)
            for k in tn.unroll(range(1, TILE_K + 1)):
                if k == TILE_K:
                    store_tiles(1 - stage, *next_tiles)
                (a_frag, b_frag), frags = frags, load_frags(stage ^ k // TILE_K, k % TILE_K)
                acc = [tn.fma(x, b_frag, row) for x, row in zip(a_frag, acc, strict=True)]
        # Storing them with neighbours swapped keeps an accumulator out of its operand's register
        # bank.
        results = tn.local((THREAD_M, THREAD_N), tn.f32)
        for n, acc_row in enumerate(acc):
            tn.store(results, (n, 0), swap_pairs(acc_row))
    for n, four in enumerate(results.reshape(-1, 4)):
        i, j = divmod(4 * n, THREAD_N)
        row, column = top + down + offset(i, THREAD_M), left + across + offset(j, THREAD_N)
        if row < len(c):
            with tn.unchecked():
                four[:] = swap_pairs(tn.load(four, 0, 4))
            store_result(c, row, column, four)


def swap_pairs(vector):
    return tn.Vector(*[vector[n ^ 1] for n in range(len(vector))])


def offset(n, count: tn.Const[int]):
    """Return how far the `n`th of a thread's `count` rows, or columns, is from its first."""
    return n // 4 * (4 * TILE // count) + n % 4


def load_shared(line, first, count: tn.Const[int]):
    fours = [tn.load(line, first + offset(n, count), 4) for n in range(0, count, 4)]
    return tn.Vector(*[value for four in fours for value in four])


def copy_origins(k_major: tn.Const[bool]):
    """Return the start `(k, n)` of each four elements that this thread copies of a tile.

    The four are adjacent in global memory: along k if the operand is `k_major`, or else along n.
    """
    indices = [tn.thread_idx.x + first for first in range(0, TILE_K * TILE // 4, THREADS)]
    if k_major:
        return [(i // (2 * TILE) * 8 + i % 2 * 4, i // 2 % TILE) for i in indices]
    return [divmod(4 * i, TILE) for i in indices]


def load_global(panel, first, k_major: tn.Const[bool]):
    """Load this thread's share of the tile at row `first` of a panel, with zeros past the edges."""
    source = panel.T if k_major else panel
    origins = [(n, first + k) if k_major else (first + k, n) for k, n in copy_origins(k_major)]
    if first + TILE_K <= panel.shape[0] and TILE <= panel.shape[1]:
        return [tn.load(source, origin, 4).astype(tn.f32) for origin in origins]
    return [tn.Vector(*[load_or_zero(source, i, j + n) for n in range(4)]) for i, j in origins]


def load_or_zero(x, row, column):
    return tn.f32(x[row, column]) if row < x.shape[0] and column < x.shape[1] else tn.f32(0)


def store_shared(tile, fours, k_major: tn.Const[bool]):
    for (k, n), four in zip(copy_origins(k_major), fours, strict=True):
        if k_major:
            for i, value in enumerate(tuple(four)):
                tile[k + i, n] = value
        else:
            tn.store(tile, (k, n), four)


def store_result(c, row, column, four):
    """Write four adjacent results, but not past the last column."""
    count = min(c.shape[1] - column, 4)
    with tn.unchecked():
        if count == 4:
            tn.store(c, (row, column), tn.load(four, 0, 4))
        else:
            for n in range(count):
                c[row, column + n] = four[n]


def launch(rows, columns):
    """Return a launch whose grid covers a result of this size."""
    return gemm[(tn.cdiv(rows, TILE), tn.cdiv(columns, TILE)), THREADS]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((70, 20), (20, 138)))
    launch(70, 138)(a, b, c := np.zeros((70, 138), np.float32))
    assert np.allclose(c, a.astype(float) @ b.astype(float), atol=1e-3)
    print("register_tiled matches NumPy")
