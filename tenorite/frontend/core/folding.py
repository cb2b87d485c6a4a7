"""Constant folding. It gives the same results as run time, except that an `int` stays exact."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenorite.errors import CompileError
from tenorite.types.core import BOOL, FLOAT, INT, Scalar, to_python_number

MAX_BITS = 1 << 14
"""The size limit of an integer constant. Past it, folding could take unbounded time and memory."""

_TOO_LARGE = "this integer constant is too large for a float"

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}


def wrap(number: int, to: Scalar) -> int:
    """Return the integer in the range of `to` that has the same low bits."""
    low = to.limits[0]
    return (number - low) % (1 << to.bits) + low


def convert(number: Any, to: Scalar) -> Any:
    """Cast a constant. An integer wraps, and a float saturates, with NaN as zero."""
    value = to_python_number(number)
    if to is BOOL:
        return bool(value)
    if to.is_float:
        return _to_float(value, to)
    if isinstance(value, float):
        low, high = to.limits
        value = 0 if math.isnan(value) else int(min(max(value, low), high))
    return int(value) if to is INT else to.dtype.type(wrap(value, to))


def _to_float(value: float, to: Scalar) -> Any:
    with np.errstate(over="ignore"):
        if isinstance(value, int) and -(2**63) <= value < 2**64:
            # NumPy would round a Python integer twice on its way to f32.
            value = np.array(value).astype(to.dtype).item()
        try:
            return float(value) if to is FLOAT else to.dtype.type(value)
        except OverflowError:
            raise CompileError(_TOO_LARGE) from None


def divide(symbol: str, a: int, b: int) -> float | None:
    """Fold `a / b`, or `a ** b` for a negative `b`. Return None for a division by zero, which is
    left to fail at run time."""
    try:
        return float(OPERATORS[symbol](a, b))
    except ZeroDivisionError:
        return None
    except OverflowError:
        raise CompileError(_TOO_LARGE) from None


def binary(symbol: str, a: Any, b: Any, ty: Scalar) -> Any:
    """Fold an operator whose operands already have the type `ty`. Return None if the operation must
    be left to fail at run time."""
    if ty.is_float:
        with np.errstate(all="ignore"):
            return convert(OPERATORS[symbol](ty.dtype.type(a), ty.dtype.type(b)), ty)
    a, b = int(a), int(b)
    if (symbol in ("//", "%") and b == 0) or (symbol in ("<<", ">>") and b < 0 and ty is INT):
        return None
    if symbol in ("<<", ">>") and ty is not INT and not 0 <= b < ty.bits:
        b = ty.bits
    if symbol == "**" and ty is not INT:
        return convert(pow(a, b, 1 << ty.bits), ty)
    growth = {"**": (abs(a).bit_length() - 1) * b, "<<": b * bool(a), "*": b.bit_length()}
    if a.bit_length() + growth.get(symbol, 0) > MAX_BITS:
        raise CompileError(f"this integer constant has more than {MAX_BITS} bits")
    return convert(OPERATORS[symbol](a, b), ty)
