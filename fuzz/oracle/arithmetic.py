"""The run-time library of a rewritten program, which has this module's names as its globals.

Results are CPython's and NumPy's, except for the differences that docs/language.md lists.
"""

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
TYPE_NAMES: dict[type, str] = {bool: "bool", int: "int", float: "float", bfloat16: "bf16"} | {
    ty: f"{np.dtype(ty).kind}{np.dtype(ty).itemsize * 8}"
    for ty in (*SIGNED, *UNSIGNED, np.float16, np.float32, np.float64)
}
TYPES_BY_NAME = {name: ty for ty, name in TYPE_NAMES.items()}
UNWRITTEN = object()
"""The value of an element of a local array that has not been assigned."""


class TooLarge(Exception):
    """An `int` has grown so large that computing it exactly would take too long."""


overflows: list[int] = []
"""The `int`s of the running thread that have left 64 bits. Once there is one, the thread may raise
`OverflowError`; if it does not, it must still give Python's answer."""


def note_overflow(value: int, ty: type = int) -> int:
    """Return `value`, and add it to `overflows` if it does not fit `ty`."""
    low, high = limits(ty)
    if value.bit_length() > 1000:
        raise TooLarge
    if not low <= value <= high:
        overflows.append(value)
    return value


def source_name(ty: type) -> str:
    """Return the name of a number type in a kernel's source."""
    return TYPE_NAMES[ty] if ty in (bool, int, float) else f"tn.{TYPE_NAMES[ty]}"


def limits(ty: Any) -> tuple[int, int]:
    info = np.iinfo(ty)
    return info.min, info.max


def convert(value: Any, ty: Any) -> Any:
    """Convert implicitly, as for an operand or where paths join. A tuple takes a tuple of types."""
    require(value is not UNWRITTEN, "an element that was never written")
    if value is None or ty is None:
        return value
    if isinstance(ty, tuple):
        return tuple(map(convert, value, ty))
    if type(value) is int and ty in INTEGERS:
        note_overflow(value, ty)
    return cast(value, ty)


def cast(value: Any, ty: Any) -> Any:
    """Return `ty(value)` as in a kernel. Sized integers wrap, floats saturate, `int` is exact."""
    if ty is int:
        return note_overflow(int(value))
    if ty in FLOATS and type(value) is int:
        fits = -(2**63) <= value < 2**64
        return ty(np.array(value).astype(ty) if fits else float(value))
    if ty is bool or ty in FLOATS:
        return ty(value)
    low, high = limits(ty)
    if type(value) in FLOATS:
        return ty(0 if math.isnan(value) else int(max(low, min(float(value), high))))
    return ty((int(value) - low) % (high - low + 1) + low)


def convert_for_store(value: Any, ty: Any) -> Any:
    """Convert `value` for a store to an array of `ty`, or raise `OverflowError`.

    An `int` or a float must fit an integer array. A sized integer must fit only if the array's
    elements are signed and narrower. Otherwise it wraps.
    """
    size = np.dtype(ty).itemsize
    is_narrowed = ty in INTEGERS and limits(ty)[0] < 0 and np.dtype(type(value)).itemsize > size
    if is_narrowed or (ty in INTEGERS and type(value) in (int, *FLOATS)):
        low, high = limits(ty)
        if not low <= int(value) <= high:
            raise OverflowError
    return cast(value, ty)


def binary(name: str, ty: Any, a: Any, b: Any) -> Any:
    """Apply the function `name` of `operator`, with both operands and the result of type `ty`."""
    if name == "truediv" and {type(a), type(b)} <= {int, bool}:
        return a / b
    a, b = convert(a, ty), convert(b, ty)
    if ty in INTEGERS and name in ("floordiv", "mod") and b == 0:
        raise ZeroDivisionError
    if ty is float and b == 0:
        a = np.float64(a)  # which gives inf or NaN where Python raises
    return convert(getattr(operator, name)(a, b), ty)


def shift(name: str, ty: Any, a: Any, count: Any) -> Any:
    if count < 0 and ty is int and type(count) is int:
        raise ValueError
    if count < 0 or ty is not int:  # NumPy takes a negative count for an oversized one
        shifted = getattr(operator, name)(int(a), int(count) if 0 <= count < 64 else 64)
        return cast(0 if count < 0 and name == "lshift" else shifted, ty)
    return note_overflow(getattr(operator, name)(int(a), min(int(count), 2000)))


def power(ty: Any, a: Any, exponent: Any) -> Any:
    a = convert(a, ty)
    if ty in FLOATS:
        return math.prod([a] * (exponent - 1), start=a)
    if exponent < 0:
        raise ValueError
    if ty is int:
        return note_overflow(a ** min(int(exponent), 2000 + int(exponent) % 2))
    return cast(pow(int(a), int(exponent), 2**64), ty)


def unary(name: str, ty: Any, a: Any) -> Any:
    if ty is bool:
        return not a
    return convert(getattr(operator, name)(convert(a, ty)), ty)


def round_to_int(rounding: Callable[[Any], int], a: Any) -> Any:
    """Apply `round`, `math.floor` or a similar function that returns an `int`."""
    return note_overflow(rounding(float(a)) if type(a) in FLOATS else int(a))


def sum_as(ty: Any, items: Iterable[Any]) -> Any:
    return reduce(partial(binary, "add", ty), items, ty(0))


def clamp_index(index: Any) -> int:
    """Clamp an index, since NumPy raises a different error for one from 2^63 up."""
    return min(int(index), 2**62)


def contains(a: Any, items: tuple[Any, ...]) -> bool:
    """Compare by value alone, since `in` would find a NaN by its identity."""
    return any(a == b for b in items)


def popcount(a: Any, bits: int) -> int:
    return (int(a) % (1 << bits)).bit_count()


def clz(a: Any, bits: int) -> int:
    return bits - (int(a) % (1 << bits)).bit_length()
