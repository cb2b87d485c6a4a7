"""Operators and built-in functions, on terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import FLOATS, INTEGERS, KINDS, NAMES
from fuzz.oracle.promotion import counted, one_of, promoted, result_of, widened
from fuzz.oracle.terms import Term, cast, computed, converted, tuple_of

_ZERO = Term("0", int)
"""The start of a sum, which is no constant, as in a plain loop."""
_COMPENSATED = "a long sum of `float`, whose rounding CPython corrects from 3.12 on"


def _exact(text: str, *operands: Term) -> Term:
    """Constant integers do not wrap."""
    term = computed(text, int, *operands)
    require(-(2**63) <= term.value < 2**64, "a constant wider than any type")
    return replace(term, text=f"({term.value})")


def binary(name: str, a: Term, b: Term) -> Term:
    kind = result_of(name, a, b)
    operands = f"{NAMES[kind]}, {a.text}, {b.text}"
    if name == "truediv" and kind is float and b.is_constant and b.kind in (int, bool):
        require(b.value != 0, "a constant divisor of zero")
    if name == "pow" and kind in FLOATS:
        require(b.adapts and b.value in (2, 3) and not a.is_constant, "an inexact power")
    elif name == "pow":
        require(not b.is_constant or 0 <= b.value < 2**63, "an inexact power")
    if name in ("floordiv", "mod") and kind in INTEGERS:
        require(not b.is_constant or b.value != 0, "a constant divisor of zero")
    if kind is int and a.is_constant and b.is_constant:
        require(name not in ("pow", "lshift") or b.value <= 64, "a huge constant")
        return _exact(f"operator.{name}(int({a.text}), int({b.text}))", a, b)
    if name == "pow":
        return computed(f"power({operands})", kind, a, b)
    function = "shift" if name in ("lshift", "rshift") else "binary"
    return computed(f"{function}({name!r}, {operands})", kind, a, b)


def unary(name: str, a: Term) -> Term:
    if a.adapts:
        return _exact(f"operator.{name}({a.text})", a)
    require(name != "invert" or a.kind not in FLOATS, "the bits of a float")
    kind = a.kind if name == "invert" else counted(a.kind)
    return computed(f"unary({name!r}, {NAMES[kind]}, {a.text})", kind, a)


def builtin(name: str, arguments: Sequence[Term]) -> Term:
    """A function of numbers."""
    texts = ", ".join(argument.text for argument in arguments)
    match name, arguments:
        case _, [a] if kind := KINDS.get(name.removeprefix("tn.")):
            if a.is_constant and kind is int:
                return _exact(f"int({a.text})", a)
            return computed(cast(a.text, kind), kind, a)
        case "abs", [a]:
            return unary("abs", a)
        case "min" | "max", [_, _, *_]:
            return one_of(f"{name}({texts})", arguments)
        case "divmod", [a, b]:
            return tuple_of([binary("floordiv", a, b), binary("mod", a, b)])
        case "round" | "math.floor" | "math.ceil" | "math.trunc", [a]:
            require(not a.is_constant or abs(float(a.value)) < 2**63, "it may stay exact")
            return computed(f"whole({name}, {texts})", int, a)
        case "math.isnan" | "math.isinf" | "math.isfinite", [a]:
            return computed(f"{name}({texts})", bool, a)
        case ("math.sqrt" | "math.fabs", [_]) | ("math.fmod", [_, _]):
            floats = [widened(argument) for argument in arguments if argument.kind in FLOATS]
            require(floats, "no float to take the type of")
            kind = promoted(*floats)
            texts = ", ".join(converted(argument.text, kind) for argument in arguments)
            text = converted(f"np{name.removeprefix('math')}({texts})", kind)
            return computed(text, kind, *arguments)
        case "math.isqrt", [a] if a.kind in INTEGERS:
            return computed(f"{name}({texts})", int, a)
        case "tn.popcount" | "tn.clz", [a] if a.kind in INTEGERS and not a.is_constant:
            bits = np.dtype(a.kind).itemsize * 8
            return Term(f"{name.removeprefix('tn.')}({texts}, {bits})", int)
    raise Unspecified(f"a call of {name}")


def reduction(name: str, items: Sequence[Term]) -> Term:
    """A function of a generator, given each item. `any` and `all` stop at one that decides."""
    require(len(items) > 1 and all(item.kind in NAMES for item in items), "too few numbers")
    match name:
        case "tuple":
            return tuple_of(items)
        case "min" | "max":
            return builtin(name, items)
        case "any" | "all":
            word = " or " if name == "any" else " and "
            return Term(f"bool({word.join(item.text for item in items)})", bool)
        case "sum":
            require(len(items) < 3 or all(item.kind is not float for item in items), _COMPENSATED)
            return reduce(partial(binary, "add"), map(widened, items), _ZERO)
    raise Unspecified(f"a generator in {name}")


def stream(name: str, items: Term) -> Term:
    """A function of a generator of any length. `items` has its text, and the type of each item."""
    match name:
        case "min" | "max":
            return Term(f"{name}{items.text}", items.kind)
        case "any" | "all":
            return Term(f"{name}{items.text}", bool)
        case "sum":
            require(items.kind is not float, _COMPENSATED)
            kind = result_of("add", _ZERO, widened(items))
            return Term(f"total({NAMES[kind]}, {items.text})", kind)
    raise Unspecified(f"a generator in {name}")
