"""Infers the types of operators and built-in functions, and rewrites them as plain Python."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import FLOATS, INTEGERS, TYPE_NAMES, TYPES_BY_NAME
from fuzz.oracle.promotion import (
    arithmetic_type,
    binary_result_type,
    promote,
    select_among,
    widen_half,
)
from fuzz.oracle.terms import Term, cast_text, convert_text, fold, tuple_of

_ZERO = Term("0", int)
"""The start of a sum. As in a plain loop, it does not count as a constant."""
_COMPENSATED = "a long sum of `float`, whose rounding CPython corrects from 3.12 on"


def _fold_exactly(text: str, *operands: Term) -> Term:
    """Fold an operation on integer constants, which does not wrap."""
    term = fold(text, int, *operands)
    require(-(2**63) <= term.value < 2**64, "a constant wider than any type")
    return replace(term, text=f"({term.value})")


def binary(name: str, a: Term, b: Term) -> Term:
    ty = binary_result_type(name, a, b)
    operands = f"{TYPE_NAMES[ty]}, {a.text}, {b.text}"
    if name == "truediv" and ty is float and b.is_constant and b.ty in (int, bool):
        require(b.value != 0, "a constant divisor of zero")
    if name == "pow" and ty in FLOATS:
        require(b.is_int_constant and b.value in (2, 3) and not a.is_constant, "an inexact power")
    elif name == "pow":
        require(not b.is_constant or 0 <= b.value < 2**63, "an inexact power")
    if name in ("floordiv", "mod") and ty in INTEGERS:
        require(not b.is_constant or b.value != 0, "a constant divisor of zero")
    if ty is int and a.is_constant and b.is_constant:
        require(name not in ("pow", "lshift") or b.value <= 64, "a huge constant")
        return _fold_exactly(f"operator.{name}(int({a.text}), int({b.text}))", a, b)
    if name == "pow":
        return fold(f"power({operands})", ty, a, b)
    function = "shift" if name in ("lshift", "rshift") else "binary"
    return fold(f"{function}({name!r}, {operands})", ty, a, b)


def unary(name: str, a: Term) -> Term:
    if a.is_int_constant:
        return _fold_exactly(f"operator.{name}({a.text})", a)
    require(name != "invert" or a.ty not in FLOATS, "the bits of a float")
    ty = a.ty if name == "invert" else arithmetic_type(a.ty)
    return fold(f"unary({name!r}, {TYPE_NAMES[ty]}, {a.text})", ty, a)


def builtin(name: str, arguments: Sequence[Term]) -> Term:
    """Rewrite a call of a conversion, or of a built-in or `math` function, on numbers."""
    texts = ", ".join(argument.text for argument in arguments)
    match name, arguments:
        case _, [a] if ty := TYPES_BY_NAME.get(name.removeprefix("tn.")):
            if a.is_constant and ty is int:
                return _fold_exactly(f"int({a.text})", a)
            return fold(cast_text(a.text, ty), ty, a)
        case "abs", [a]:
            return unary("abs", a)
        case "min" | "max", [_, _, *_]:
            return select_among(f"{name}({texts})", arguments)
        case "divmod", [a, b]:
            return tuple_of([binary("floordiv", a, b), binary("mod", a, b)])
        case "round" | "math.floor" | "math.ceil" | "math.trunc", [a]:
            require(not a.is_constant or abs(float(a.value)) < 2**63, "it may stay exact")
            return fold(f"round_to_int({name}, {texts})", int, a)
        case "math.isnan" | "math.isinf" | "math.isfinite", [a]:
            return fold(f"{name}({texts})", bool, a)
        case ("math.sqrt" | "math.fabs", [_]) | ("math.fmod", [_, _]):
            floats = [widen_half(argument) for argument in arguments if argument.ty in FLOATS]
            require(floats, "no float to take the type of")
            ty = promote(*floats)
            texts = ", ".join(convert_text(argument.text, ty) for argument in arguments)
            text = convert_text(f"np{name.removeprefix('math')}({texts})", ty)
            return fold(text, ty, *arguments)
        case "math.isqrt", [a] if a.ty in INTEGERS:
            return fold(f"{name}({texts})", int, a)
        case "tn.popcount" | "tn.clz", [a] if a.ty in INTEGERS and not a.is_constant:
            bits = np.dtype(a.ty).itemsize * 8
            return Term(f"{name.removeprefix('tn.')}({texts}, {bits})", int)
    raise Unspecified(f"a call of {name}")


def reduce_unrolled(name: str, items: Sequence[Term]) -> Term:
    """Rewrite a function of an unrolled generator. `any` and `all` short-circuit."""
    require(len(items) > 1 and all(item.ty in TYPE_NAMES for item in items), "too few numbers")
    match name:
        case "tuple":
            return tuple_of(items)
        case "min" | "max":
            return builtin(name, items)
        case "any" | "all":
            word = " or " if name == "any" else " and "
            return Term(f"bool({word.join(item.text for item in items)})", bool)
        case "sum":
            require(len(items) < 3 or all(item.ty is not float for item in items), _COMPENSATED)
            return reduce(partial(binary, "add"), map(widen_half, items), _ZERO)
    raise Unspecified(f"a generator in {name}")


def reduce_in_loop(name: str, items: Term) -> Term:
    """Rewrite a function of a generator of any length. `items` has its text and its item type."""
    match name:
        case "min" | "max":
            return Term(f"{name}{items.text}", items.ty)
        case "any" | "all":
            return Term(f"{name}{items.text}", bool)
        case "sum":
            require(items.ty is not float, _COMPENSATED)
            ty = binary_result_type("add", _ZERO, widen_half(items))
            return Term(f"sum_as({TYPE_NAMES[ty]}, {items.text})", ty)
    raise Unspecified(f"a generator in {name}")
