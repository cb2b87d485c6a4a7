"""A fluid on a D2Q9 lattice: streaming and collision in one kernel."""

import numpy as np
from numba import cuda, float64

SMALL, LARGE = 12, 1536
CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1], np.int32)
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1], np.int32)
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
STEPS = 3


@cuda.jit
def stream_and_collide(f, new, omega):
    cx, cy = cuda.const.array_like(CX), cuda.const.array_like(CY)
    w = cuda.const.array_like(WEIGHTS)
    x, y = cuda.grid(2)
    ny, nx = f.shape[1], f.shape[2]
    if x >= nx or y >= ny:
        return
    cell = cuda.local.array(9, float64)
    rho = ux = uy = 0.0
    for q in range(9):
        cell[q] = f[q, (y - cy[q] + ny) % ny, (x - cx[q] + nx) % nx]
        rho += cell[q]
        ux += cx[q] * cell[q]
        uy += cy[q] * cell[q]
    ux /= rho
    uy /= rho
    for q in range(9):
        cu = 3 * (cx[q] * ux + cy[q] * uy)
        equilibrium = rho * w[q] * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
        new[q, y, x] = cell[q] - omega * (cell[q] - equilibrium)


def start(n):
    return WEIGHTS[:, None, None] * (1 + 0.1 * np.random.default_rng(0).random((9, n, n)))


def run(n):
    f, new = cuda.to_device(start(n)), cuda.device_array((9, n, n))
    for _ in range(STEPS):
        stream_and_collide[(-(-n // 32), -(-n // 4)), (32, 4)](f, new, 1.2)
        f, new = new, f
    return [f.copy_to_host()]


def reference(n):
    f, cx, cy, w = start(n), *(table[:, None, None] for table in (CX, CY, WEIGHTS))
    for _ in range(STEPS):
        f = np.array([np.roll(f[q], (CY[q], CX[q]), (0, 1)) for q in range(9)])
        rho = f.sum(0)
        ux, uy = (cx * f).sum(0) / rho, (cy * f).sum(0) / rho
        cu = 3 * (cx * ux + cy * uy)
        f -= 1.2 * (f - rho * w * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2)))
    return [f]
