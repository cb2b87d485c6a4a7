"""numba's random streams, step by step in NumPy, for the references of the programs here."""

import numpy as np

JUMP = 0xBEAC0467EBA5FACB | 0xD86B048B86AA9922 << 64


def step(a, b):
    b = a ^ b
    mask = 2**64 - 1
    return ((a << 55 | a >> 9) ^ b ^ b << 14) & mask, (b << 36 | b >> 28) & mask


def jump(state):
    total = 0, 0
    for bit in range(128):
        if JUMP >> bit & 1:
            total = total[0] ^ state[0], total[1] ^ state[1]
        state = step(*state)
    return total


class Streams:
    def __init__(self, count, seed, first=0):
        z = seed + 0x9E3779B97F4A7C15
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            z = (z ^ z >> shift) * factor % 2**64
        states = [(z ^ z >> 31, z ^ z >> 31)]
        while len(states) < first + count:
            states.append(jump(states[-1]))
        self.a, self.b = np.array(states[first:], np.uint64).T

    def uniform(self):
        word = self.a + self.b
        self.a, self.b = step(self.a, self.b)
        return (word >> 11) / 2**53

    def normal(self):
        size, turn = (self.uniform().astype(np.float32).astype(float) for _ in range(2))
        return np.sqrt(-2 * np.log(size)) * np.cos(2 * np.pi * turn)
