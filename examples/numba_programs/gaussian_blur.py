"""A colour image under a Gaussian mask, with its edges repeated."""

import numpy as np
from numba import cuda

SMALL, LARGE = 14, 2048
RADIUS = 3
_LINE = np.exp(-(np.arange(-RADIUS, RADIUS + 1) ** 2) / 4.5)
MASK = np.outer(_LINE, _LINE) / _LINE.sum() ** 2


@cuda.jit
def blur(image, out):
    mask = cuda.const.array_like(MASK)
    x, y = cuda.grid(2)
    height, width, channels = image.shape
    if y >= height or x >= width:
        return
    for c in range(channels):
        total = 0.0
        for i in range(-RADIUS, RADIUS + 1):
            for j in range(-RADIUS, RADIUS + 1):
                row, column = min(max(y + i, 0), height - 1), min(max(x + j, 0), width - 1)
                total += mask[i + RADIUS, j + RADIUS] * image[row, column, c]
        out[y, x, c] = total + 0.5


def start(n):
    return np.random.default_rng(0).integers(0, 256, (n, n, 3), np.uint8)


def run(n):
    image = cuda.to_device(start(n))
    out, blocks = cuda.device_array_like(image), -(-n // 16)
    blur[(blocks, blocks), (16, 16)](image, out)
    return [out.copy_to_host()]


def reference(n):
    padded = np.pad(start(n), [(RADIUS, RADIUS)] * 2 + [(0, 0)], "edge")
    total = sum(w * padded[i : i + n, j : j + n] for (i, j), w in np.ndenumerate(MASK))
    return [np.array(total + 0.5, np.uint8)]
