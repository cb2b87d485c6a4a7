"""Runge and Kutta's method on many copies of Lorenz's system, made by a factory of kernels."""

import numpy as np
from numba import cuda

SMALL, LARGE = 40, 1_000_000
DT, STEPS = 0.005, 100


def lorenz(u, rho):
    x, y, z = u
    return 10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z


def make_solver(system):
    slope = cuda.jit(device=True)(system)

    @cuda.jit(device=True)
    def moved(u, k, h):
        return u[0] + h * k[0], u[1] + h * k[1], u[2] + h * k[2]

    @cuda.jit
    def solve(states, rhos, steps: int):
        i = cuda.grid(1)
        if i < len(rhos):
            u = states[0, i], states[1, i], states[2, i]
            for _ in range(steps):
                k1 = slope(u, rhos[i])
                k2 = slope(moved(u, k1, DT / 2), rhos[i])
                k3 = slope(moved(u, k2, DT / 2), rhos[i])
                k4 = slope(moved(u, k3, DT), rhos[i])
                u = moved(moved(moved(moved(u, k1, DT / 6), k2, DT / 3), k3, DT / 3), k4, DT / 6)
            states[0, i], states[1, i], states[2, i] = u

    return solve


SOLVE = make_solver(lorenz)


def run(n):
    states = np.ones((3, n))
    SOLVE[(n + 127) // 128, 128](states, np.linspace(1, 40, n), STEPS)
    return [states]


def reference(n):
    u, rhos = np.ones((3, n)), np.linspace(1, 40, n)
    for _ in range(STEPS):
        k = [np.array(lorenz(u, rhos))]
        for h in (DT / 2, DT / 2, DT):
            k.append(np.array(lorenz(u + h * k[-1], rhos)))
        u = u + DT / 6 * (k[0] + 2 * k[1] + 2 * k[2] + k[3])
    return [u]
