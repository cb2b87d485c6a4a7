"""Tomography: each pixel gathers from every projection, between the two nearest detectors."""

import math

import numpy as np
from numba import cuda

SMALL, LARGE = 16, 1024
ANGLES = 90


@cuda.jit
def back_project(sinogram, angles, image):
    col, row = cuda.grid(2)
    n, detectors = image.shape[0], sinogram.shape[1]
    if row < n and col < n:
        x, y, total = col - n / 2, row - n / 2, 0
        for a in range(angles.size):
            t = x * math.cos(angles[a]) + y * math.sin(angles[a]) + detectors / 2
            below = math.floor(t)
            weight, k = t - below, int(below)
            total += (1 - weight) * sinogram[a, k] + weight * sinogram[a, k + 1]
        image[row, col] = total * math.pi / angles.size


def start(n):
    sinogram = np.random.default_rng(0).random((ANGLES, 2 * n), np.float32)
    return sinogram, np.linspace(0, np.pi, ANGLES, False)


def run(n):
    image = cuda.device_array((n, n), np.float32)
    back_project[(n // 16, n // 16), (16, 16)](*map(cuda.to_device, start(n)), image)
    return [image.copy_to_host()]


def reference(n):
    y, x = np.indices((n, n)) - n / 2
    rays = zip(*start(n), strict=True)
    total = sum(np.interp(x * np.cos(a) + y * np.sin(a) + n, range(2 * n), row) for row, a in rays)
    return [np.array(total * np.pi / ANGLES, np.float32)]
