"""A histogram of floats: each block counts in shared memory, then adds its counts to the whole."""

import numpy as np
from numba import cuda, njit, uint32

SMALL, LARGE = 3000, 1 << 25
BINS, LOW, HIGH = 128, -3.0, 3.0


@njit
def bin_of(x, low, high):
    if x < low or x >= high:
        return None
    return int(BINS * (x - low) / (high - low))


@cuda.jit
def count(x, low, high, counts):
    own = cuda.shared.array(BINS, dtype=uint32)
    for b in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        own[b] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        b = bin_of(x[i], low, high)
        if b is not None:
            cuda.atomic.add(own, b, 1)
    cuda.syncthreads()
    for b in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        cuda.atomic.add(counts, b, own[b])


def start(n):
    return np.random.default_rng(0).standard_normal(n, np.float32)


def run(n):
    counts = cuda.to_device(np.zeros(BINS, np.uint32))
    count[min(1024, n // 1000), 256](cuda.to_device(start(n)), LOW, HIGH, counts)
    return [counts.copy_to_host()]


def reference(n):
    return [np.histogram(start(n).astype(float), BINS, (LOW, HIGH))[0].astype(np.uint32)]
