"""A matrix product through tiles in shared memory, for sides that the tile need not divide."""

import math

import numpy as np
from numba import cuda, float32

SMALL, LARGE = 21, 2000
TILE = 16


@cuda.jit
def multiply(a, b, c):
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    col, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0.0)
    for step in range(math.ceil(a.shape[1] / TILE)):
        ka, kb = step * TILE + tx, step * TILE + ty
        left[ty, tx] = a[row, ka] if row < a.shape[0] and ka < a.shape[1] else 0
        right[ty, tx] = b[kb, col] if col < b.shape[1] and kb < b.shape[0] else 0
        cuda.syncthreads()
        for k in range(TILE):
            total += left[ty, k] * right[k, tx]
        cuda.syncthreads()
    if row < c.shape[0] and col < c.shape[1]:
        c[row, col] = total


def start(n):
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    return a, np.asfortranarray(b)


def run(n):
    c, blocks = cuda.device_array((n, n), np.float32), math.ceil(n / TILE)
    multiply[(blocks, blocks), (TILE, TILE)](*map(cuda.to_device, start(n)), c)
    return [c.copy_to_host()]


def reference(n):
    return [np.matmul(*start(n))]
