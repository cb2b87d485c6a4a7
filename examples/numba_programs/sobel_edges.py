"""Edges in a grey image. The differences of its bytes rely on numba's widening."""

import math

import numpy as np
from numba import cuda

SMALL, LARGE = 20, 6144


@cuda.jit
def sobel(image, edges):
    x, y = cuda.grid(2)
    if 0 < y < image.shape[0] - 1 and 0 < x < image.shape[1] - 1:
        p = image[y - 1 : y + 2, x - 1 : x + 2]
        gx = p[0, 2] + 2 * p[1, 2] + p[2, 2] - p[0, 0] - 2 * p[1, 0] - p[2, 0]
        gy = p[2, 0] + 2 * p[2, 1] + p[2, 2] - p[0, 0] - 2 * p[0, 1] - p[0, 2]
        edges[y, x] = min(255, int(math.sqrt(gx * gx + gy * gy)))


def start(n):
    return np.random.default_rng(0).integers(100, 200, (n, n), np.uint8)


def run(n):
    edges = cuda.to_device(np.zeros((n, n), np.uint8))
    sobel[(n // 32 + 1, n // 8 + 1), (32, 8)](cuda.to_device(start(n)), edges)
    return [edges.copy_to_host()]


def reference(n):
    p = np.lib.stride_tricks.sliding_window_view(start(n).astype(int), (3, 3))
    weights = np.outer([1, 2, 1], [-1, 0, 1])
    gx, gy = ((p * w).sum((2, 3)) for w in (weights, weights.T))
    return [np.pad(np.minimum(255, np.sqrt(gx**2 + gy**2)), 1).astype(np.uint8)]
