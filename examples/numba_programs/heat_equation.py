"""Heat flow on a plate, by explicit finite differences."""

import numpy as np
from numba import cuda

SMALL, LARGE = 24, 4096
ALPHA, STEPS = 0.2, 6


@cuda.jit
def step(u, new):
    j, i = cuda.grid(2)
    if 1 <= i < u.shape[0] - 1 and 1 <= j < u.shape[1] - 1:
        laplacian = u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j]
        new[i, j] = u[i, j] + ALPHA * laplacian


def start(n):
    return np.random.default_rng(0).random((n, n))


def run(n):
    u, new = cuda.to_device(start(n)), cuda.to_device(start(n))
    blocks = ((n + 31) // 32, (n + 7) // 8)
    for _ in range(STEPS):
        step[blocks, (32, 8)](u, new)
        u, new = new, u
    return [u.copy_to_host()]


def reference(n):
    u = start(n)
    for _ in range(STEPS):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += ALPHA * (around - 4 * u[1:-1, 1:-1])
    return [u]
