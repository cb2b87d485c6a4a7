"""Floyd and Warshall's distances between all pairs of nodes."""

import numpy as np
from numba import cuda, int32, void

SMALL, LARGE = 18, 768


@cuda.jit(void(int32[:, :], int32))
def through(distance, k):
    j, i = cuda.grid(2)
    if i < distance.shape[0] and j < distance.shape[1]:
        other = distance[i, k] + distance[k, j]
        if other < distance[i, j]:
            distance[i, j] = other


def start(n):
    return np.random.default_rng(0).integers(1, 1000, (n, n), np.int32) * (1 - np.eye(n, dtype="i"))


def run(n):
    distance, blocks = cuda.to_device(start(n)), (n + 15) // 16
    for k in range(n):
        through[(blocks, blocks), (16, 16)](distance, k)
    return [distance.copy_to_host()]


def reference(n):
    distance = start(n)
    for k in range(n):
        distance = np.minimum(distance, distance[:, k, None] + distance[k])
    return [distance]
