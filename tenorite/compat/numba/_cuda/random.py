"""`cuda.random`: Blackman and Vigna's xoroshiro128+, as first published, in numba's streams."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenorite as tn
from tenorite.compat.numba import types
from tenorite.compat.numba._cuda import memory
from tenorite.compat.numba.missing import refusing

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = types.from_dtype(xoroshiro128p_dtype)

_JUMP = 0xD86B048B86AA9922_BEAC0467EBA5FACB
"""The polynomial that stands for 2^64 steps."""

Words = NDArray[np.uint64]


def _step(a: Any, b: Any) -> Any:
    b = a ^ b
    return (a << 55 | a >> 9) ^ b ^ b << 14, b << 36 | b >> 28


def xoroshiro128p_next(states: Any, index: Any) -> Any:
    state = states[int(index)]
    a, b = state["s0"], state["s1"]
    state["s0"], state["s1"] = _step(a, b)
    return a + b


def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    return tn.f64(xoroshiro128p_next(states, index) >> 11) * 2.0**-53


def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    return tn.f32(xoroshiro128p_uniform_float64(states, index))


def _normal(states: Any, index: Any, real: Any) -> Any:
    """By Box and Muller's method. numba draws 32-bit floats even for a 64-bit result."""
    size = math.log(xoroshiro128p_uniform_float32(states, index))
    angle = real(math.tau) * xoroshiro128p_uniform_float32(states, index)
    return math.sqrt(real(-2) * size) * math.cos(angle)


def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    return _normal(states, index, tn.f32)


def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    return _normal(states, index, tn.f64)


def _mapped(images: Words, states: Words) -> Words:
    """Apply a map that is linear over bits, and is given by what it makes of each of the 128."""
    result, as_bytes = np.zeros_like(states), states.astype("<u8").view(np.uint8)
    for at, eight in enumerate(images.reshape(16, 8, 2)):
        table = np.zeros((1, 2), np.uint64)
        for image in eight:
            table = np.concatenate([table, table ^ image])
        result ^= table[as_bytes[:, at]]
    return result


@cache
def _jumps(doublings: int) -> Words:
    """The map that jumps 2^doublings times."""
    if doublings:
        return _mapped(_jumps(doublings - 1), _jumps(doublings - 1))
    bits = np.array([divmod(1 << n, 1 << 64)[::-1] for n in range(128)], np.uint64)
    total = np.zeros_like(bits)
    for n in range(128):
        if _JUMP >> n & 1:
            total ^= bits
        bits = np.stack(_step(*bits.T), axis=1)
    return total


def _streams(count: int, seed: int, first: int) -> Words:
    """Each is one jump on from the last. Doubling makes a million quick with no compiler."""
    word = (int(seed) + 0x9E3779B97F4A7C15) % 2**64  # SplitMix64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    states, first = np.full((1, 2), word ^ word >> 31, np.uint64), int(first) % 2**64
    for n in range(first.bit_length()):
        states = _mapped(_jumps(n), states) if first >> n & 1 else states
    while len(states) < count:
        more = _mapped(_jumps(len(states).bit_length() - 1), states[: count - len(states)])
        states = np.concatenate([states, more])
    return states[:count]


def init_xoroshiro128p_states(
    states: Any, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> None:
    words = _streams(states.size, seed, subsequence_start)
    states.copy_to_device(words.view(xoroshiro128p_dtype).reshape(states.shape), stream)


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> Any:
    states = memory.device_array(n, xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states


__all__ = [name for name in dir() if "xoroshiro" in name]
__getattr__ = refusing("cuda.random", __all__)
