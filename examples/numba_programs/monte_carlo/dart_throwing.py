"""Pi, from the share of random points that fall in a circle."""

import numpy as np
import xoroshiro
from numba import cuda
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float64

SMALL, LARGE = 128, 262144
THROWS = 500


@cuda.jit
def throw(states, throws, hits):
    thread = cuda.grid(1)
    inside = 0
    for _ in range(throws):
        x = xoroshiro128p_uniform_float64(states, thread)
        y = xoroshiro128p_uniform_float64(states, thread)
        if x**2 + y**2 <= 1.0:
            inside += 1
    hits[thread] = inside


def run(n):
    hits = np.zeros(n, np.int32)
    throw[n // 64, 64](create_xoroshiro128p_states(n, seed=1), THROWS, hits)
    return [hits]


def reference(n):
    draw = xoroshiro.Streams(n, seed=1).uniform
    return [np.array(sum(draw() ** 2 + draw() ** 2 <= 1 for _ in range(THROWS)), np.int32)]
