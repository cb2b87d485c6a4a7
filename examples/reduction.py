"""Sum an array: each thread, then each warp, then each block, then the grid."""

import numpy as np

import tenorite as tn

THREADS = 512
WIDTH = 4
LOADS = 8
TILE = THREADS * WIDTH * LOADS
"""The number of elements that one block sums."""


def warp_sum(value):
    for distance in (16, 8, 4, 2, 1):
        value += tn.warp.shuffle_xor(value, distance)
    return value


def block_sum(value):
    """Sum over the block. Only the first warp's result is valid."""
    partial = tn.shared(THREADS // 32, tn.f32)
    warp, lane = divmod(tn.thread_idx.x, 32)
    value = warp_sum(value)
    if lane == 0:
        partial[warp] = value
    tn.barrier()
    if warp == 0:
        value = warp_sum(partial[lane] if lane < len(partial) else 0.0)
    return value


@tn.kernel(block=THREADS)
def reduce_sum(x: tn.Array[tn.f32], total: tn.Array[tn.f32]):
    """Add the sum of `x` to `total[0]`."""
    start = tn.block_idx.x * TILE
    value = tn.f32(0)
    if start + TILE <= len(x):
        for step in tn.unroll(range(LOADS)):
            value += sum(tn.load(x, start + (step * THREADS + tn.thread_idx.x) * WIDTH, WIDTH))
    else:
        for i in range(start + tn.thread_idx.x, len(x), THREADS):
            value += x[i]
    value = block_sum(value)
    if tn.thread_idx.x == 0:
        tn.atomic.add(total, 0, value)


def main():
    x = np.random.default_rng(0).random(1_000_003, np.float32)
    total = np.zeros(1, np.float32)
    reduce_sum[tn.cdiv(len(x), TILE), THREADS](x, total)
    np.testing.assert_allclose(total[0], x.sum(dtype=np.float64), rtol=1e-6)
    print(f"reduction: the sum of {len(x)} values, {total[0]:.1f}, matches NumPy")


if __name__ == "__main__":
    main()
