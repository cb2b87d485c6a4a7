"""`cuda.random`: Blackman and Vigna's xoroshiro128+, as first published.

A seed gives the same sequences as in numba. Each thread's state is one jump of 2^64 steps after the
previous thread's. A jump is a linear map over GF(2), so the host computes all the states with
NumPy, by repeated squaring.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenorite as tn
from tenorite.compat.numba import types
from tenorite.compat.numba._cuda import memory
from tenorite.compat.numba.missing import module_getattr

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = types.from_dtype(xoroshiro128p_dtype)

_JUMP_POLYNOMIAL = 0xD86B048B86AA9922_BEAC0467EBA5FACB
"""The jump polynomial, which advances a state by 2^64 steps."""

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


def _normal(states: Any, index: Any, ty: Any) -> Any:
    """Draw by the Box-Muller transform. numba draws 32-bit floats even for a 64-bit result."""
    log_uniform = math.log(xoroshiro128p_uniform_float32(states, index))
    angle = ty(math.tau) * xoroshiro128p_uniform_float32(states, index)
    return math.sqrt(ty(-2) * log_uniform) * math.cos(angle)


def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    return _normal(states, index, tn.f32)


def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    return _normal(states, index, tn.f64)


def _apply_map(images: Words, states: Words) -> Words:
    """Apply a linear map to 128-bit states. `images` has the image of each of the 128 bits."""
    result, as_bytes = np.zeros_like(states), states.astype("<u8").view(np.uint8)
    for byte, byte_images in enumerate(images.reshape(16, 8, 2)):
        table = np.zeros((1, 2), np.uint64)
        for image in byte_images:
            table = np.concatenate([table, table ^ image])
        result ^= table[as_bytes[:, byte]]
    return result


@cache
def _jump_map(doublings: int) -> Words:
    """Return the linear map that jumps 2^doublings times."""
    if doublings:
        return _apply_map(_jump_map(doublings - 1), _jump_map(doublings - 1))
    bits = np.array([divmod(1 << n, 1 << 64)[::-1] for n in range(128)], np.uint64)
    total = np.zeros_like(bits)
    for n in range(128):
        if _JUMP_POLYNOMIAL >> n & 1:
            total ^= bits
        bits = np.stack(_step(*bits.T), axis=1)
    return total


def _initial_states(count: int, seed: int, first: int) -> Words:
    """Return `count` successive states, starting `first` jumps after that of the seed."""
    word = (int(seed) + 0x9E3779B97F4A7C15) % 2**64  # SplitMix64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    states, first = np.full((1, 2), word ^ word >> 31, np.uint64), int(first) % 2**64
    for n in range(first.bit_length()):
        states = _apply_map(_jump_map(n), states) if first >> n & 1 else states
    while len(states) < count:
        more = _apply_map(_jump_map(len(states).bit_length() - 1), states[: count - len(states)])
        states = np.concatenate([states, more])
    return states[:count]


def init_xoroshiro128p_states(
    states: Any, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> None:
    words = _initial_states(states.size, seed, subsequence_start)
    states.copy_to_device(words.view(xoroshiro128p_dtype).reshape(states.shape), stream)


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> Any:
    states = memory.device_array(n, xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states


__all__ = [name for name in dir() if "xoroshiro" in name]
__getattr__ = module_getattr("cuda.random", __all__)
