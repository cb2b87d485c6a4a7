"""An option on a mean price, by paths of geometric Brownian motion."""

import math

import numpy as np
import xoroshiro
from numba import cuda
from numba.cuda import random

SMALL, LARGE = 100, 250_000
SPOT, STRIKE, RATE, VOLATILITY, DAYS = 100.0, 95.0, 0.05, 0.3, 120


@cuda.jit
def payoffs(states, out):
    i = cuda.grid(1)
    if i < out.size:
        dt, price, total = 1 / DAYS, SPOT, 0.0
        for _ in range(DAYS):
            z = random.xoroshiro128p_normal_float32(states, i)
            price *= math.exp((RATE - 0.5 * VOLATILITY**2) * dt + VOLATILITY * math.sqrt(dt) * z)
            total += price
        out[i] = math.exp(-RATE) * max(total / DAYS - STRIKE, 0)


def run(n):
    out = cuda.device_array(n, np.float32)
    payoffs.forall(n)(random.create_xoroshiro128p_states(n, seed=7, subsequence_start=3), out)
    return [out.copy_to_host()]


def reference(n):
    streams = xoroshiro.Streams(n, seed=7, first=3)
    z = np.array([streams.normal() for _ in range(DAYS)])
    steps = (RATE - 0.5 * VOLATILITY**2) / DAYS + VOLATILITY * DAYS**-0.5 * z
    mean = SPOT * np.exp(steps.cumsum(0)).mean(0)
    return [(math.exp(-RATE) * np.maximum(mean - STRIKE, 0)).astype(np.float32)]
