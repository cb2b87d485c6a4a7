"""Removes specks from an image: each thread sorts its window in a local array."""

import numpy as np
from numba import cuda

SMALL, LARGE = 14, 2048
SIDE, AREA = 5, 25


@cuda.jit(device=True)
def insertion_sort(values):
    for i in range(1, len(values)):
        key, j = values[i], i - 1
        while j >= 0 and values[j] > key:
            values[j + 1] = values[j]
            j -= 1
        values[j + 1] = key


@cuda.jit
def medians(image, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        window = cuda.local.array(AREA, dtype=np.float32)
        for k in range(AREA):
            window[k] = image[y + k // SIDE, x + k % SIDE]
        insertion_sort(window)
        out[y, x] = window[AREA // 2]


def start(n):
    return np.random.default_rng(0).random((n + SIDE - 1, n + SIDE - 1), np.float32)


def run(n):
    out, blocks = cuda.device_array((n, n), np.float32), -(-n // 16)
    medians[(blocks, blocks), (16, 16)](cuda.to_device(start(n)), out)
    return [out.copy_to_host()]


def reference(n):
    windows = np.lib.stride_tricks.sliding_window_view(start(n), (SIDE, SIDE))
    return [np.median(windows, axis=(2, 3))]
