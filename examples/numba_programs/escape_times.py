"""The Mandelbrot set, in complex numbers, by a grid that strides over the image."""

import numpy as np
from numba import cuda, f8, uint8, uint32

SMALL, LARGE = 24, 3072
ITERATIONS = 40


@cuda.jit(uint8(f8, f8, uint32), device=True)
def escape(x, y, max_steps):
    c, z = complex(x, y), 0.0j
    for i in range(max_steps):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag >= 4:
            return i
    return 255


@cuda.jit
def render(left, right, bottom, top, image):
    height, width = image.shape
    x0, y0 = cuda.grid(2)
    across, down = cuda.gridsize(2)
    for y in range(y0, height, down):
        for x in range(x0, width, across):
            real, imag = left + x * (right - left) / width, bottom + y * (top - bottom) / height
            image[y, x] = escape(real, imag, ITERATIONS)


def run(n):
    image, blocks = np.zeros((n, n), np.uint8), max(1, n // 96)
    render[(blocks, 4 * blocks), (32, 8)](-2.01, 0.7, -1.21, 1.2, image)
    return [image]


def reference(n):
    c = np.linspace(-2.01, 0.7, n, False) + 1j * np.linspace(-1.21, 1.2, n, False)[:, None]
    z, image = 0 * c, np.full((n, n), 255, np.uint8)
    for i in range(ITERATIONS):
        z = np.where(image == 255, z * z + c, 0)
        image[abs(z) >= 2] = i
    return [image]
