"""A radix-2 transform: the bits of each index reversed, then a launch for each stage."""

import cmath
import math

import numpy as np
from numba import cuda, uint32

SMALL, LARGE = 8, 22


@cuda.jit
def scramble(x, out, bits):
    i = cuda.grid(1)
    out[cuda.brev(uint32(i)) >> (32 - bits)] = x[i]


@cuda.jit
def butterflies(x, half):
    t = cuda.grid(1)
    k = t % half
    i = (t // half) * 2 * half + k
    twisted = cmath.exp(-1j * math.pi * k / half) * x[i + half]
    x[i + half] = x[i] - twisted
    x[i] += twisted


def start(bits):
    return np.random.default_rng(0).standard_normal(2 << bits).view(complex)


def run(bits):
    x = cuda.device_array(1 << bits, np.complex128)
    scramble[x.size // 128, 128](cuda.to_device(start(bits)), x, bits)
    for stage in range(bits):
        butterflies[x.size // 256, 128](x, 1 << stage)
    return [x.copy_to_host()]


def reference(bits):
    return [np.fft.fft(start(bits))]
