"""Jacobi's method for Poisson's equation, with a tile and its halo in shared memory."""

import numpy as np
from numba import cuda, float64

SMALL, LARGE = 32, 4096
TILE, HALOED, STEPS = 16, 18, 4


@cuda.jit
def relax(u, f, new, change):
    tile = cuda.shared.array(shape=(HALOED, HALOED), dtype=float64)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    j = cuda.blockIdx.x * cuda.blockDim.x + tx + 1
    i = cuda.blockIdx.y * cuda.blockDim.y + ty + 1
    tile[ty + 1, tx + 1] = u[i, j]
    if tx == 0:
        tile[ty + 1, 0] = u[i, j - 1]
        tile[ty + 1, TILE + 1] = u[i, j + TILE]
    if ty == 0:
        tile[0, tx + 1] = u[i - 1, j]
        tile[TILE + 1, tx + 1] = u[i + TILE, j]
    cuda.syncthreads()
    around = tile[ty, tx + 1] + tile[ty + 2, tx + 1] + tile[ty + 1, tx] + tile[ty + 1, tx + 2]
    value = 0.25 * (around - f[i, j])
    new[i, j] = value
    cuda.atomic.max(change, 0, abs(value - tile[ty + 1, tx + 1]))


def run(n):
    f = cuda.to_device(np.random.default_rng(0).random((n + 2, n + 2)))
    u, new = (cuda.to_device(np.zeros(f.shape)) for _ in range(2))
    change, changes = cuda.device_array(1), []
    for _ in range(STEPS):
        change[0] = 0
        relax[(n // TILE, n // TILE), (TILE, TILE)](u, f, new, change)
        changes.append(change[0])
        u, new = new, u
    return [u.copy_to_host(), np.array(changes)]


def reference(n):
    f, u, changes = np.random.default_rng(0).random((n + 2, n + 2)), np.zeros((n + 2, n + 2)), []
    for _ in range(STEPS):
        new = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - f[1:-1, 1:-1])
        changes.append(abs(new - u[1:-1, 1:-1]).max())
        u[1:-1, 1:-1] = new
    return [u, np.array(changes)]
