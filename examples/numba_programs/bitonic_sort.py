"""Batcher's sorting network, with a launch for each layer."""

import numpy as np
from numba import cuda

SMALL, LARGE = 256, 1 << 21


@cuda.jit
def exchange(keys, j, k):
    i = cuda.threadIdx.x + cuda.blockDim.x * cuda.blockIdx.x
    partner = i ^ j
    if partner > i and (keys[i] > keys[partner]) == (i & k == 0):
        keys[i], keys[partner] = keys[partner], keys[i]


def start(n):
    return np.random.default_rng(0).integers(0, 2**32, n, np.uint32)


def run(n):
    keys = cuda.to_device(start(n))
    for size in range(1, n.bit_length()):
        for distance in reversed(range(size)):
            exchange[n // 256, 256](keys, 1 << distance, 1 << size)
    return [keys.copy_to_host()]


def reference(n):
    return [np.sort(start(n))]
