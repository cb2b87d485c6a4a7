"""Online softmax: one pass finds a row's maximum and its sum together, and a second writes it."""

import math

import numpy as np

import tenorite as tn

THREADS = 256
WARPS = THREADS // 32
EMPTY = (-math.inf, 0.0)


def combine(a, b):
    """Merge two pairs of (maximum, sum of exp(x - maximum))."""
    maximum = max(a[0], b[0])
    if maximum == -math.inf:
        return maximum, a[1] + b[1]
    return maximum, a[1] * math.exp(a[0] - maximum) + b[1] * math.exp(b[0] - maximum)


def warp_combine(state):
    for distance in (16, 8, 4, 2, 1):
        state = combine(state, tn.warp.shuffle_xor(state, distance))
    return state


def block_combine(state):
    partial = tn.shared((WARPS, 2), tn.f32)
    warp, lane = divmod(tn.thread_idx.x, 32)
    state = warp_combine(state)
    if lane == 0:
        partial[warp, 0], partial[warp, 1] = state
    tn.barrier()
    return warp_combine((partial[lane, 0], partial[lane, 1]) if lane < WARPS else EMPTY)


@tn.kernel(block=THREADS)
def softmax(x: tn.Array2[tn.f32], out: tn.Array2[tn.f32]):
    """Each block takes one row."""
    row, result = x[tn.block_idx.x], out[tn.block_idx.x]
    state = EMPTY
    for i in range(tn.thread_idx.x, len(row), THREADS):
        state = combine(state, (row[i], 1.0))
    maximum, total = block_combine(state)
    for i in range(tn.thread_idx.x, len(row), THREADS):
        result[i] = math.exp(row[i] - maximum) / total


def main():
    x = 10 * np.random.default_rng(0).standard_normal((37, 1000), np.float32)
    x[0] += 1000  # exp would overflow without the maximum
    x[1, :600] = -np.inf
    out = np.full_like(x, np.nan)
    softmax[len(x), THREADS](x, out)
    weights = np.exp(x - x.max(axis=1, keepdims=True), dtype=np.float64)
    np.testing.assert_allclose(out, weights / weights.sum(axis=1, keepdims=True), 1e-5, 1e-30)
    print(f"softmax: {len(x)} rows match NumPy")


if __name__ == "__main__":
    main()
