"""A sparse matrix times a vector: with a thread for each row, and with a warp for each."""

import numpy as np
from numba import cuda

SMALL, LARGE = 40, 400_000
FULL_MASK = 0xFFFFFFFF


@cuda.jit
def by_threads(starts, columns, values, x, y):
    row = cuda.grid(1)
    if row < y.shape[0]:
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@cuda.jit
def by_warps(starts, columns, values, x, y):
    row = cuda.grid(1) // cuda.warpsize
    if row < y.shape[0]:
        total = 0.0
        for k in range(starts[row] + cuda.laneid, starts[row + 1], 32):
            total += values[k] * x[columns[k]]
        offset = 16
        while offset > 0:
            total += cuda.shfl_down_sync(FULL_MASK, total, offset)
            offset //= 2
        if cuda.laneid == 0:
            y[row] = total


def start(n):
    random = np.random.default_rng(0)
    starts = np.cumsum([0, *random.integers(1, 64, n)], dtype=np.int32)
    columns = random.integers(0, n, starts[-1], np.int32)
    return starts, columns, random.random(starts[-1]), random.random(n)


def run(n):
    inputs, y = [*map(cuda.to_device, start(n))], cuda.device_array((2, n))
    by_threads[(n + 127) // 128, 128](*inputs, y[0])
    by_warps[(n + 3) // 4, 128](*inputs, y[1])
    return [y.copy_to_host()]


def reference(n):
    starts, columns, values, x = start(n)
    return [np.tile(np.add.reduceat(values * x[columns], starts[:-1]), (2, 1))]
