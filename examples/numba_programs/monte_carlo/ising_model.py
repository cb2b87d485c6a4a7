"""Metropolis sweeps over a lattice of spins, one colour of the checkerboard at a time."""

import math

import numpy as np
import xoroshiro
from numba import cuda
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

SMALL, LARGE = 16, 1024
BETA, SWEEPS = 0.44, 8


@cuda.jit
def sweep(spins, states, beta, colour):
    j, i = cuda.grid(2)
    n = spins.shape[0]
    if i < n and j < n and (i + j) % 2 == colour:
        around = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
        cost = 2 * spins[i, j] * around
        if xoroshiro128p_uniform_float32(states, i * n + j) < math.exp(-beta * cost):
            spins[i, j] = -spins[i, j]


def start(n):
    return np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (n, n))


def run(n):
    spins, states = cuda.to_device(start(n)), create_xoroshiro128p_states(n * n, seed=2)
    for step in range(2 * SWEEPS):
        sweep[(n // 16, n // 16), (16, 16)](spins, states, BETA, step % 2)
    return [spins.copy_to_host()]


def reference(n):
    spins, streams = start(n), xoroshiro.Streams(n * n, seed=2)
    for _ in range(SWEEPS):
        draws = streams.uniform().astype(np.float32).reshape(n, n)
        for colour in (0, 1):
            around = sum(np.roll(spins, k, axis) for k in (-1, 1) for axis in (0, 1))
            is_turn = np.indices((n, n)).sum(0) % 2 == colour
            spins[is_turn & (draws < np.exp(-BETA * 2 * spins * around))] *= -1
    return [spins]
