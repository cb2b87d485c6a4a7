"""Prices of European calls, in chunks on several streams, from pinned memory."""

import math

import numpy as np
from numba import cuda

SMALL, LARGE = 300, 12_000_000
RATE, VOLATILITY, STREAMS = 0.02, 0.3, 3


@cuda.jit(["float32(float32)", "float64(float64)"], device=True)
def normal_cdf(x):
    return 0.5 * (1 + math.erf(x / math.sqrt(2)))


@cuda.jit(cache=False)
def price(options, calls):
    i = cuda.grid(1)
    if i < len(calls):
        spot, strike, years = options[i]
        spread = VOLATILITY * math.sqrt(years)
        d1 = (math.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
        discounted = strike * math.exp(-RATE * years)
        calls[i] = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)


def start(n):
    return np.random.default_rng(0).uniform((5, 1, 0.25), (30, 100, 10), (n, 3))


def run(n):
    options, calls = cuda.pinned_array((n, 3)), cuda.pinned_array(n)
    options[:], size = start(n), n // STREAMS
    for first in range(0, n, size):
        stream, chunk = cuda.stream(), slice(first, first + size)
        inputs = cuda.to_device(options[chunk], stream=stream)
        result = cuda.device_array(size, stream=stream)
        price[(size + 255) // 256, 256, stream](inputs, result)
        result.copy_to_host(calls[chunk], stream=stream)
    cuda.synchronize()
    return [calls]


def reference(n):
    spot, strike, years = start(n).T
    spread, cdf = VOLATILITY * np.sqrt(years), np.vectorize(lambda x: math.erfc(-x / 2**0.5) / 2)
    d1 = (np.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
    return [spot * cdf(d1) - strike * np.exp(-RATE * years) * cdf(d1 - spread)]
