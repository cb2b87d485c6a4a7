"""What operations give: CPython's and NumPy's answers, but for the listed differences."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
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


class TooLarge(Exception):
    """An `int` has grown so large that computing it exactly would take too long."""


overflows: list[int] = []
"""The `int`s of the running thread that have left 64 bits. Once there is one, the thread may raise
`OverflowError`; if it does not, it must still give Python's answer."""


def noted(value: int, kind: type = int) -> int:
    least, most = limits(kind)
    if value.bit_length() > 1000:
        raise TooLarge
    if not least <= value <= most:
        overflows.append(value)
    return value


def spelling(kind: type) -> str:
    """How a kernel names a number type."""
    return NAMES[kind] if kind in (bool, int, float) else f"tn.{NAMES[kind]}"


def limits(kind: Any) -> tuple[int, int]:
    info = np.iinfo(kind)
    return info.min, info.max


def convert(value: Any, kind: Any) -> Any:
    """The conversion of an operand, or where paths join. A tuple takes a tuple of kinds."""
    require(value is not UNWRITTEN, "an element that was never written")
    if value is None or kind is None:
        return value
    if isinstance(kind, tuple):
        return tuple(map(convert, value, kind))
    if type(value) is int and kind in INTEGERS:
        noted(value, kind)
    return cast(value, kind)


def cast(value: Any, kind: Any) -> Any:
    """`kind(value)` in a kernel. A sized integer wraps, or saturates a float; `int` is exact."""
    if kind is int:
        return noted(int(value))
    if kind in FLOATS and type(value) is int:
        fits = -(2**63) <= value < 2**64
        return kind(np.array(value).astype(kind) if fits else float(value))
    if kind is bool or kind in FLOATS:
        return kind(value)
    least, most = limits(kind)
    if type(value) in FLOATS:
        return kind(0 if math.isnan(value) else int(max(least, min(float(value), most))))
    return kind((int(value) - least) % (most - least + 1) + least)


def stored(value: Any, kind: Any) -> Any:
    """A number must fit an array of integers. A sized one need only fit narrower, signed ones."""
    size = np.dtype(kind).itemsize
    is_cut = kind in INTEGERS and limits(kind)[0] < 0 and np.dtype(type(value)).itemsize > size
    if is_cut or (kind in INTEGERS and type(value) in (int, *FLOATS)):
        least, most = limits(kind)
        if not least <= int(value) <= most:
            raise OverflowError
    return cast(value, kind)


def binary(name: str, kind: Any, a: Any, b: Any) -> Any:
    """The function `name` of `operator`, with both operands and the result a `kind`."""
    if name == "truediv" and {type(a), type(b)} <= {int, bool}:
        return a / b
    a, b = convert(a, kind), convert(b, kind)
    if kind in INTEGERS and name in ("floordiv", "mod") and b == 0:
        raise ZeroDivisionError
    if kind is float and b == 0:
        a = np.float64(a)  # which gives inf or NaN where Python raises
    return convert(getattr(operator, name)(a, b), kind)


def shift(name: str, kind: Any, a: Any, count: Any) -> Any:
    if count < 0 and kind is int and type(count) is int:
        raise ValueError
    if count < 0 or kind is not int:  # NumPy takes a negative count for an oversized one
        shifted = getattr(operator, name)(int(a), int(count) if 0 <= count < 64 else 64)
        return cast(0 if count < 0 and name == "lshift" else shifted, kind)
    return noted(getattr(operator, name)(int(a), min(int(count), 2000)))


def power(kind: Any, a: Any, exponent: Any) -> Any:
    a = convert(a, kind)
    if kind in FLOATS:
        return math.prod([a] * (exponent - 1), start=a)
    if exponent < 0:
        raise ValueError
    if kind is int:
        return noted(a ** min(int(exponent), 2000 + int(exponent) % 2))
    return cast(pow(int(a), int(exponent), 2**64), kind)


def unary(name: str, kind: Any, a: Any) -> Any:
    if kind is bool:
        return not a
    return convert(getattr(operator, name)(convert(a, kind)), kind)


def whole(rounding: Callable[[Any], int], a: Any) -> Any:
    """`round`, `math.floor` and the like."""
    return noted(rounding(float(a)) if type(a) in FLOATS else int(a))


def total(kind: Any, items: Iterable[Any]) -> Any:
    return reduce(partial(binary, "add", kind), items, kind(0))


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
