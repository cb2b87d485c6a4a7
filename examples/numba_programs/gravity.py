"""The pull on each of n bodies, through tiles in shared memory, kept in single precision."""

import math

import numpy as np
from numba import cuda, float32

SMALL, LARGE = 256, 65536
THREADS = 128
SOFTENING = np.float32(0.01)


@cuda.jit(device=True, inline=True)
def pull(x, y, z, other):
    dx, dy, dz = other[0] - x, other[1] - y, other[2] - z
    r2 = dx * dx + dy * dy + dz * dz + SOFTENING
    scale = other[3] / (r2 * math.sqrt(r2))
    return dx * scale, dy * scale, dz * scale


@cuda.jit(fastmath=True)
def accelerations(bodies, out):
    tile = cuda.shared.array((THREADS, 4), float32)
    i, tid = cuda.grid(1), cuda.threadIdx.x
    x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
    ax = ay = az = float32(0)
    for first in range(0, bodies.shape[0], THREADS):
        for k in range(4):
            tile[tid, k] = bodies[first + tid, k]
        cuda.syncthreads()
        for j in range(THREADS):
            fx, fy, fz = pull(x, y, z, tile[j])
            ax += fx
            ay += fy
            az += fz
        cuda.syncthreads()
    out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


def start(n):
    return np.random.default_rng(0).random((n, 4), np.float32)


def run(n):
    out = cuda.device_array((n, 3), np.float32)
    accelerations[n // THREADS, THREADS](cuda.to_device(start(n)), out)
    return [out.copy_to_host()]


def reference(n):
    bodies = start(n).astype(float)
    d = bodies[None, :, :3] - bodies[:, None, :3]
    scale = bodies[:, 3] / ((d**2).sum(-1) + SOFTENING) ** 1.5
    return [(d * scale[..., None]).sum(1).astype(np.float32)]
