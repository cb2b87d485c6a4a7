"""NumPy's functions, on scalars."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tenorite.errors import CompileError
from tenorite.frontend.emitter import Emitter, number_of
from tenorite.frontend.intrinsics.builtins import absolute
from tenorite.frontend.intrinsics.maths import ANGLES, HOST, apply, scaled
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.operators import all_of, binary, compare, extreme, unary
from tenorite.frontend.rules import scalar
from tenorite.frontend.values import Value
from tenorite.lang.types import F32, F64, Static

handles = Handlers()


def _ufunc(name: str, e: Emitter, /, *args: Value) -> Value:
    """NumPy's result is sized, even for Python's numbers."""

    def one(*operands: Value) -> Value:
        types = [number_of(each, f"{name}()") for each in operands]
        of = e.rules.promote(types[0], types[-1]).sized
        if name in _FLOAT_ONLY and not of.is_float:
            of = F32 if of.bits <= 16 and name != "divide" else F64
        return _UFUNCS[name](e, *(e.adapt(each, of) for each in operands))

    if len(args) != (count := getattr(np, name).nin):
        raise CompileError(f"{name}() takes {count} argument{'s' * (count > 1)}, not {len(args)}")
    return e.by_element(one, *args)


def _is_float(value: Value) -> bool:
    return scalar(number_of(value, "this function")).is_float


def _rounding(name: str, e: Emitter, x: Value) -> Value:
    return apply(name, e, x) if _is_float(x) else x


def _fmod(e: Emitter, a: Value, b: Value) -> Value:
    """The remainder with the dividend's sign."""
    if _is_float(a):
        return apply("fmod", e, a, b)
    floored = binary(e, "%", a, b)
    signs_differ = compare(e, "<", binary(e, "^", a, b), Static(0))
    return e.select(all_of(e, (floored, signs_differ)), binary(e, "-", floored, b), floored)


def _operator(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    return binary(e, symbol, a, b)


def _propagating(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    """NaN if either is."""
    best = extreme(e, symbol, a, b)
    return e.select(compare(e, "!=", b, b), b, best) if _is_float(b) else best


def _skipping(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    """NaN only if both are."""
    if _is_float(a):
        return apply("fmin" if symbol == "<" else "fmax", e, a, b)
    return extreme(e, symbol, a, b)


def _sign(e: Emitter, x: Value) -> Value:
    of = scalar(number_of(x, "sign()"))
    steps = binary(e, "-", compare(e, ">", x, Static(0)), compare(e, "<", x, Static(0)))
    return e.select(compare(e, "!=", x, x), x, e.convert(steps, of))


_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "floor_divide": "//",
    "remainder": "%",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "pow": "**",
}
_FLOAT_ONLY: dict[str, Callable[..., Value]] = {
    **{
        name: partial(apply, name)
        for name in HOST.keys()
        - {*_OPERATORS, "abs", "floor", "ceil", "trunc", "fmod", "fmin", "fmax"}
        if hasattr(np, name)
    },
    **{name: partial(scaled, factor) for name, factor in ANGLES.items()},
    "fabs": partial(apply, "abs"),
    "divide": partial(_operator, "/"),
}
_UFUNCS: dict[str, Callable[..., Value]] = {
    **_FLOAT_ONLY,
    **{name: partial(_rounding, name) for name in ("floor", "ceil", "trunc")},
    **{name: partial(_operator, symbol) for name, symbol in _OPERATORS.items()},
    "negative": lambda e, x: unary(e, "-", x),
    "sign": _sign,
    "abs": absolute,
    "square": lambda e, x: binary(e, "*", x, x),
    "fmod": _fmod,
    "minimum": partial(_propagating, "<"),
    "maximum": partial(_propagating, ">"),
    "fmin": partial(_skipping, "<"),
    "fmax": partial(_skipping, ">"),
}
for _name in _UFUNCS:
    handles(getattr(np, _name))(partial(_ufunc, _name))
for _name, _alias in (("degrees", np.rad2deg), ("radians", np.deg2rad)):
    handles(_alias)(partial(_ufunc, _name))
