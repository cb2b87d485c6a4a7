"""The steps of numba's that are easier to read as Python. They are in our own language."""

import math
from typing import Any

import numpy as np

import tenorite as tn


def _remainder(a: Any, b: Any, fused: tn.Const[bool]) -> Any:
    """NVVM's, which is inexact: the error grows with the quotient."""
    times = np.floor(abs(a) / abs(b))
    rest = tn.fma(-times, abs(b), abs(a)) if fused else abs(a) - times * abs(b)
    return -rest if a < 0 else rest


def modulo(a: Any, b: Any, fused: tn.Const[bool]) -> Any:
    rest = _remainder(a, b, fused)
    if rest == 0:
        return type(rest)(-0.0 if b < 0 else 0.0)
    return rest + b if (b < 0) != (rest < 0) else rest


def floor_divide(a: Any, b: Any, fused: tn.Const[bool]) -> Any:
    if b == 0:
        return a / b
    rest = _remainder(a, b, fused)
    near = (a - rest) / b
    if rest != 0 and (b < 0) != (rest < 0):
        near -= 1
    if not (near < 0 or near > 0):
        return near * near * a / b
    whole = np.floor(near)
    return whole + 1 if near - whole > 0.5 else whole


def inverse(x: Any) -> Any:
    """An integer's is an integer."""
    if isinstance(x, np.floating):
        return 1 / x
    return x if x == 1 or x == -1 else type(x)(-(2**63) if x == 0 else 0)


def power(base: Any, exponent: Any, result: Any) -> Any:
    left = -exponent if exponent < 0 else exponent
    if left > 0x10000 and isinstance(base, np.floating):
        return type(base)(math.pow(tn.f64(base), tn.f64(exponent)))
    if exponent < 0 and not isinstance(base, np.floating):
        base = inverse(base)
        if base != 1 and base != -1:
            return base
    while left > 0:
        if left & 1:
            result *= base
        base *= base
        left >>= 1
    return 1 / result if isinstance(base, np.floating) and exponent < 0 else result


def rounded(x: Any, digits: Any) -> Any:
    if not math.isfinite(x):
        return x
    wide, one = tn.f64(x), tn.f64(1)
    if digits < 0:
        scale = power(tn.f64(10), -digits, one)
        return type(x)(np.rint(wide / scale) * scale)
    # In two steps, as 10^22 is the last that a float holds exactly.
    first, second = (
        power(tn.f64(10), digits - 22 * (digits > 22), one),
        1e22 if digits > 22 else 1.0,
    )
    scaled = wide * first * second
    return x if math.isinf(scaled) else type(x)(np.rint(scaled) / second / first)


def total(array: Any, start: Any) -> Any:
    for each in array:
        start = total(each, start) if array.ndim > 1 else type(start)(start + type(start)(each))
    return start


def mean(array: Any, start: Any) -> Any:
    return tn.f64(total(array, start)) / array.size


def fill(array: Any, value: Any) -> None:
    array[...] = value


def bytes_in(array: Any, itemsize: int) -> Any:
    return array.size * itemsize


def viewed(number: Any, dtype: Any) -> Any:
    return tn.bitcast(number, np.dtype(dtype).type)
