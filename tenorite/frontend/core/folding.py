"""Arithmetic on constants. It gives what run time gives, except that an `int` stays exact."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenorite.errors import CompileError
from tenorite.types.core import BOOL, FLOAT, INT, Scalar, exact

MAX_BITS = 1 << 14
"""Of an integer constant. Past it, folding could take any amount of time and memory."""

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
    low = to.limits[0]
    return (number - low) % (1 << to.bits) + low


def convert(number: Any, to: Scalar) -> Any:
    value = exact(number)
    if to is BOOL:
        return bool(value)
    if to.is_float:
        return _to_float(value, to)
    if isinstance(value, float):
        low, high = to.limits
        value = 0 if math.isnan(value) else int(min(max(value, low), high))
    return int(value) if to is INT else to.dtype.type(wrap(value, to))


def _to_float(value: float, to: Scalar) -> Any:
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        # NumPy would round a Python integer twice on its way to f32.
        with np.errstate(over="ignore"):
            value = np.array(value).astype(to.dtype).item()
    try:
        with np.errstate(over="ignore"):
            return float(value) if to is FLOAT else to.dtype.type(value)
    except OverflowError:
        raise CompileError("this integer constant is too large for a float") from None


def divide(symbol: str, a: int, b: int) -> float | None:
    """`a / b`, or `a ** b` for a negative `b`. None means that it divides by zero, at run time."""
    try:
        return float(OPERATORS[symbol](a, b))
    except ZeroDivisionError:
        return None
    except OverflowError:
        raise CompileError("this integer constant is too large for a float") from None


def binary(symbol: str, a: Any, b: Any, of: Scalar) -> Any:
    """`a` and `b` have been converted. None means that the operation fails, at run time."""
    if of.is_float:
        with np.errstate(all="ignore"):
            return convert(OPERATORS[symbol](of.dtype.type(a), of.dtype.type(b)), of)
    a, b = int(a), int(b)
    if (symbol in ("//", "%") and b == 0) or (symbol in ("<<", ">>") and b < 0 and of is INT):
        return None
    if symbol in ("<<", ">>") and of is not INT and not 0 <= b < of.bits:
        b = of.bits
    if symbol == "**" and of is not INT:
        return convert(pow(a, b, 1 << of.bits), of)
    growth = {"**": (abs(a).bit_length() - 1) * b, "<<": b * bool(a), "*": b.bit_length()}
    if a.bit_length() + growth.get(symbol, 0) > MAX_BITS:
        raise CompileError(f"this integer constant has more than {MAX_BITS} bits")
    return convert(OPERATORS[symbol](a, b), of)
