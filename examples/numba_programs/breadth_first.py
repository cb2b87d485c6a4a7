"""The depth of each node of a graph, in one launch that waits for the whole grid at each level."""

import numpy as np
from numba import cuda

SMALL, LARGE = 200, 4_000_000
DEGREE, LEVELS = 4, 14


@cuda.jit
def search(neighbours, depth, queues, sizes):
    whole = cuda.cg.this_grid()
    for level in range(LEVELS):
        for k in range(cuda.grid(1), sizes[level], cuda.gridsize(1)):
            for other in neighbours[queues[level % 2, k]]:
                if cuda.atomic.cas(depth, other, -1, level + 1) == -1:
                    queues[(level + 1) % 2, cuda.atomic.add(sizes, level + 1, 1)] = other
        whole.sync()


def start(n):
    depth = np.full(n, -1, np.int32)
    depth[0] = 0
    return np.random.default_rng(0).integers(0, n, (n, DEGREE), np.int32), depth


def run(n):
    neighbours, depth = map(cuda.to_device, start(n))
    queues, sizes = np.zeros((2, n), np.int32), np.array([1] + [0] * LEVELS, np.int32)
    blocks = min(n // 100, cuda.get_current_device().MULTIPROCESSOR_COUNT * 4)
    search[blocks, 128](neighbours, depth, queues, sizes)
    return [depth.copy_to_host(), sizes]


def reference(n):
    neighbours, depth = start(n)
    for level in range(LEVELS):
        reached = neighbours[depth == level].ravel()
        depth[reached[depth[reached] < 0]] = level + 1
    return [depth, np.bincount(depth[depth >= 0], minlength=LEVELS + 1).astype(np.int32)]
