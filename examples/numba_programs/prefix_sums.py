"""Blelloch's scan: up and down a tree in each block, then the same over the blocks' totals."""

import numpy as np
from numba import cuda, int64

SMALL, LARGE = 1300, 1 << 24
THREADS, SPAN = 256, 512


@cuda.jit
def scan_blocks(values, totals):
    tree = cuda.shared.array(SPAN, int64)
    t, first = cuda.threadIdx.x, cuda.blockIdx.x * SPAN
    for k in range(t, SPAN, THREADS):
        tree[k] = values[first + k] if first + k < values.size else 0
    gap, active = 1, THREADS
    while active > 0:
        cuda.syncthreads()
        if t < active:
            tree[gap * (2 * t + 2) - 1] += tree[gap * (2 * t + 1) - 1]
        gap <<= 1
        active >>= 1
    if t == 0:
        totals[cuda.blockIdx.x], tree[-1] = tree[-1], 0
    active = 1
    while active < SPAN:
        gap >>= 1
        cuda.syncthreads()
        if t < active:
            a, b = gap * (2 * t + 1) - 1, gap * (2 * t + 2) - 1
            tree[a], tree[b] = tree[b], tree[a] + tree[b]
        active *= 2
    cuda.syncthreads()
    for k in range(t, SPAN, THREADS):
        if first + k < values.size:
            values[first + k] = tree[k]


@cuda.jit
def add_totals(values, totals):
    i = cuda.grid(1)
    if i < values.size:
        values[i] += totals[i // SPAN]


def scan(values):
    totals = cuda.device_array(-(-values.size // SPAN), np.int64)
    scan_blocks[totals.size, THREADS](values, totals)
    if totals.size > 1:
        add_totals[2 * totals.size, THREADS](values, scan(totals))
    return values


def start(n):
    return np.random.default_rng(0).integers(-1000, 1000, n)


def run(n):
    return [scan(cuda.to_device(start(n))).copy_to_host()]


def reference(n):
    return [start(n).cumsum() - start(n)]
