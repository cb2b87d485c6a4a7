"""What operations give: CPython's and NumPy's answers, but for the listed differences."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from fuzz.oracle import require

SIGNED = (np.int8, np.int16, np.int32, np.int64)
UNSIGNED = (np.uint8, np.uint16, np.uint32, np.uint64)
HALVES = (np.float16, bfloat16)
FLOATS = (float, *HALVES, np.float32, np.float64)
INTEGERS = (int, *SIGNED, *UNSIGNED)
NAMES: dict[type, str] = {bool: "bool", int: "int", float: "float", bfloat16: "bf16"} | {
    kind: f"{np.dtype(kind).kind}{np.dtype(kind).itemsize * 8}"
    for kind in (*SIGNED, *UNSIGNED, np.float16, np.float32, np.float64)
}
KINDS = {name: kind for kind, name in NAMES.items()}
UNWRITTEN = object()


def spelling(kind: type) -> str:
    """How a kernel names a number type."""
    return NAMES[kind] if kind in (bool, int, float) else f"tn.{NAMES[kind]}"


def limits(kind: Any) -> tuple[int, int]:
    info = np.iinfo(kind)
    return info.min, info.max


def convert(value: Any, kind: Any) -> Any:
    """Integers wrap, and floats saturate. A tuple takes a tuple of kinds."""
    require(value is not UNWRITTEN, "an element that was never written")
    if value is None or kind is None:
        return value
    if isinstance(kind, tuple):
        return tuple(map(convert, value, kind))
    if kind is bool or kind in FLOATS:
        return kind(value)
    least, most = limits(kind)
    if type(value) in FLOATS:
        return kind(0 if math.isnan(value) else int(max(least, min(float(value), most))))
    return kind((int(value) - least) % (most - least + 1) + least)


def binary(name: str, kind: Any, a: Any, b: Any) -> Any:
    """The function `name` of `operator`, with both operands and the result a `kind`."""
    a, b = convert(a, kind), convert(b, kind)
    if kind in INTEGERS and name in ("floordiv", "mod") and b == 0:
        raise ZeroDivisionError
    if kind is float and b == 0:
        a = np.float64(a)  # which gives inf or NaN where Python raises
    return convert(getattr(operator, name)(a, b), kind)


def shift(name: str, kind: Any, a: Any, count: Any) -> Any:
    if count < 0 and kind is int and type(count) is int:
        raise ValueError
    # NumPy takes a negative count for an oversized one.
    return convert(getattr(operator, name)(int(a), int(count) if 0 <= count < 64 else 64), kind)


def power(kind: Any, a: Any, exponent: Any) -> Any:
    a = convert(a, kind)
    if kind in FLOATS:
        return math.prod([a] * (exponent - 1), start=a)
    if exponent < 0:
        raise ValueError
    return convert(pow(int(a), int(exponent), 2**64), kind)


def unary(name: str, kind: Any, a: Any) -> Any:
    if kind is bool:
        return not a
    return convert(getattr(operator, name)(convert(a, kind)), kind)


def whole(rounding: Callable[[Any], int], a: Any) -> Any:
    """`round`, `math.floor` and the like."""
    if type(a) in FLOATS and math.isfinite(a):
        a = float(rounding(float(a)))
    return convert(a, int)


def position(index: Any) -> int:
    """NumPy would raise another error for an index from 2^63 up."""
    return min(int(index), 2**62)


def contains(a: Any, among: tuple[Any, ...]) -> bool:
    """`in` itself would find a NaN by its identity."""
    return any(a == b for b in among)


def popcount(a: Any, bits: int) -> int:
    return (int(a) % (1 << bits)).bit_count()


def clz(a: Any, bits: int) -> int:
    return bits - (int(a) % (1 << bits)).bit_length()
