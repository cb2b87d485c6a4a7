"""Sound in rock: a fourth-order stencil in three dimensions, in single precision."""

import math

import numpy as np
from numba import cuda

SMALL, LARGE = 12, 256
C0, C1, C2 = -5.0 / 2, 4.0 / 3, -1.0 / 12
STEPS = 4


@cuda.jit("void(float32[:, :, ::1], float32[:, :, ::1], float32[:, :, ::1], float32)")
def propagate(p, old, velocity, dt):
    z, y, x = cuda.grid(3)
    nx, ny, nz = p.shape
    if x < 2 or y < 2 or z < 2 or x >= nx - 2 or y >= ny - 2 or z >= nz - 2:
        return
    total = 3 * C0 * p[x, y, z]
    for k, c in ((1, C1), (2, C2)):
        total += c * (p[x + k, y, z] + p[x - k, y, z] + p[x, y + k, z] + p[x, y - k, z])
        total += c * (p[x, y, z + k] + p[x, y, z - k])
    old[x, y, z] = 2 * p[x, y, z] - old[x, y, z] + (velocity[x, y, z] * dt) ** 2 * total


def start(n):
    p, velocity = np.random.default_rng(0).random((2, n, n, n), np.float32)
    return p, p.copy(), velocity + 1


def run(n):
    p, old, velocity = map(cuda.to_device, start(n))
    threads = (32, 4, 2)
    blocks = tuple(math.ceil(n / t) for t in threads)
    for _ in range(STEPS):
        propagate[blocks, threads](p, old, velocity, 0.1)
        p, old = old, p
    return [p.copy_to_host()]


def reference(n):
    p, old, velocity = start(n)
    inside = np.s_[2:-2, 2:-2, 2:-2]
    for _ in range(STEPS):
        weights = {0: C0, 1: C1, -1: C1, 2: C2, -2: C2}
        total = sum(c * np.roll(p, k, axis) for k, c in weights.items() for axis in range(3))
        old[inside] = (2 * p - old + (velocity * 0.1) ** 2 * total)[inside]
        p, old = old, p
    return [p]
