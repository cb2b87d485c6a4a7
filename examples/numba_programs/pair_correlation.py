"""The angles between galaxies, counted in dynamic shared memory."""

import math

import numpy as np
from numba import cuda, int32

SMALL, LARGE = 100, 16384
BINS = 90


@cuda.jit
def count_pairs(ra, dec, counts):
    block_counts = cuda.shared.array(0, int32)
    tid = cuda.threadIdx.x
    if tid < BINS:
        block_counts[tid] = 0
    cuda.syncthreads()
    i = cuda.blockIdx.x
    for j in range(i + 1 + tid, len(ra), cuda.blockDim.x):
        cosine = math.sin(dec[i]) * math.sin(dec[j])
        cosine += math.cos(dec[i]) * math.cos(dec[j]) * math.cos(ra[i] - ra[j])
        angle = math.degrees(math.acos(min(1.0, max(-1.0, cosine))))
        cuda.atomic.add(block_counts, int(angle // 2), 1)
    cuda.syncthreads()
    if tid < BINS:
        cuda.atomic.add(counts, tid, block_counts[tid])


def start(n):
    return np.random.default_rng(0).uniform(-1.2, 1.2, (2, n))


def run(n):
    (ra, dec), counts = map(cuda.to_device, start(n)), np.zeros(BINS, np.int64)
    count_pairs[n, 128, 0, 4 * BINS](ra, dec, counts)
    return [counts]


def reference(n):
    (ra, dec), (i, j) = start(n), np.triu_indices(n, 1)
    cosine = np.sin(dec[i]) * np.sin(dec[j]) + np.cos(dec[i]) * np.cos(dec[j]) * np.cos(
        ra[i] - ra[j]
    )
    return [np.bincount((np.degrees(np.arccos(cosine)) // 2).astype(int), minlength=BINS)]
