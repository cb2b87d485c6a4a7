"""The intrinsics of `numba.cuda` that work on single numbers."""

import math
from typing import Any

import numpy as np

import tenorite as tn


def popc(x: Any) -> Any:
    return type(x)(tn.popcount(x))


def clz(x: Any) -> Any:
    return type(x)(tn.clz(x))


def ffs(x: Any) -> Any:
    return tn.u32(tn.popcount(x ^ (x - 1)) if x else 0)


def brev(x: Any) -> Any:
    """Reverse 32 bits, or 64 of a `uint64`. LLVM turns these steps into the one instruction."""
    word = x if type(x) is tn.u64 else tn.u32(x)
    for step in tn.unroll((1, 2, 4, 8, 16, 32)[: 5 + (type(x) is tn.u64)]):
        mask = ~type(word)(0) // type(word)(2**step + 1)
        word = (word >> step & mask) | (word & mask) << step
    return word


def _to_float(x: Any) -> Any:
    return tn.f32(x) if np.dtype(type(x)).itemsize <= 2 or type(x) is tn.f32 else tn.f64(x)


def fma(a: Any, b: Any, c: Any) -> Any:
    return tn.fma(_to_float(a), _to_float(b), _to_float(c))


def cbrt(a: Any) -> Any:
    return math.cbrt(_to_float(a))


def selp(test: Any, a: Any, b: Any) -> Any:
    return a if test else b
