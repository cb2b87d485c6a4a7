"""Conjugate gradients on a banded matrix that is stored by diagonals."""

import numpy as np
from numba import cuda

SMALL, LARGE = 300, 4_000_000
OFFSETS, STEPS = (-17, -1, 0, 1, 17), 4


@cuda.jit
def multiply(bands, x, y):
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        total = 0.0
        for k, offset in enumerate(OFFSETS):
            if 0 <= i + offset < len(x):
                total += bands[k, i] * x[i + offset]
        y[i] = total


@cuda.jit
def combine(a, x, b, y, out):
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        out[i] = a * x[i] + b * y[i]


@cuda.jit
def products(x, y, out):
    i = cuda.grid(1)
    if i < len(x):
        out[i] = x[i] * y[i]


@cuda.reduce
def total(a, b):
    return a + b


def start(n):
    bands = np.full((len(OFFSETS), n), -1.0)
    bands[2] = 5 + np.random.default_rng(0).random(n)
    return bands, np.random.default_rng(1).random(n)


def run(n):
    bands, b = start(n)
    bands, x, r, p, q, scratch = map(cuda.to_device, (bands, 0 * b, b, b, b, b))
    shape = min(1024, n // 128), 256

    def dot(u, v):
        products.forall(n)(u, v, scratch)
        return total(scratch)

    size = dot(r, r)
    for _ in range(STEPS):
        multiply[shape](bands, p, q)
        alpha = size / dot(p, q)
        combine[shape](1.0, x, alpha, p, x)
        combine[shape](1.0, r, -alpha, q, r)
        size, before = dot(r, r), size
        combine[shape](1.0, r, size / before, p, p)
    return [x.copy_to_host()]


def reference(n):
    bands, r = start(n)
    matrix = sum(band[:, None] * np.eye(n, k=k) for band, k in zip(bands, OFFSETS, strict=True))
    x, p = 0 * r, r
    for _ in range(STEPS):
        size, q = r @ r, matrix @ p
        x, r = x + size / (p @ q) * p, r - size / (p @ q) * q
        p = r + r @ r / size * p
    return [x]
