"""Dynamic time warping of many pairs of series: a block for each, and a barrier for each wave."""

import math

import numpy as np
from numba import cuda

SMALL, LARGE = 2, 2048
LENGTH = 96


@cuda.jit
def warp_costs(x, y, costs):
    pair, row = cuda.blockIdx.x, cuda.threadIdx.x
    for wave in range(2 * LENGTH - 1):
        column = wave - row
        if 0 <= column < LENGTH:
            i, j = row + 1, column + 1
            before = min(costs[pair, i - 1, j], costs[pair, i, j - 1])
            before = min(before, costs[pair, i - 1, j - 1])
            costs[pair, i, j] = math.fabs(x[pair, row] - y[pair, column]) + before
        cuda.syncthreads()


def start(n):
    costs = np.full((n, LENGTH + 1, LENGTH + 1), np.inf, np.float32)
    costs[:, 0, 0] = 0
    return *np.random.default_rng(0).random((2, n, LENGTH), np.float32), costs


def run(n):
    x, y, costs = map(cuda.to_device, start(n))
    warp_costs[n, LENGTH](x, y, costs)
    return [costs.copy_to_host()[:, 1:, 1:]]


def reference(n):
    x, y, costs = start(n)
    for i, j in np.ndindex(LENGTH, LENGTH):
        before = np.min([costs[:, i, j + 1], costs[:, i + 1, j], costs[:, i, j]], axis=0)
        costs[:, i + 1, j + 1] = abs(x[:, i] - y[:, j]) + before
    return [costs[:, 1:, 1:]]
