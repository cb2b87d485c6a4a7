"""NumPy's functions, on scalars."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter, number_of
from tenorite.frontend.core.typing_rules import scalar
from tenorite.frontend.core.values import NONE, Aggregate, Value, constant, type_of, vector_type
from tenorite.frontend.intrinsics import complex_maths
from tenorite.frontend.intrinsics.builtins import absolute
from tenorite.frontend.intrinsics.maths import ANGLES, HOST, apply, scaled
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.library import numbers
from tenorite.frontend.semantics import complexes
from tenorite.frontend.semantics.comparisons import compare, extreme
from tenorite.frontend.semantics.operators import all_of, any_of, binary, negate, unary
from tenorite.types.core import (
    BOOL,
    F16,
    F32,
    F64,
    FLOAT,
    INT,
    SUPPORTED,
    U8,
    U64,
    UINT,
    Static,
    element_named_by,
    ml_dtypes,
    number_type,
)

handles = Handlers()

_FOR_COMPLEX = """add subtract multiply divide pow negative positive square reciprocal abs equal
    not_equal logical_and logical_or logical_xor logical_not""".split()


def _ufunc(name: str, e: Emitter, /, *args: Value) -> Value:
    """NumPy's result is sized, even for Python's numbers."""

    def one(*operands: Value) -> Value:
        if any(map(complexes.is_complex, operands)):
            return _of_complex(name, e, *operands)
        types = [number_of(each, f"{name}()") for each in operands]
        if name in _AS_GIVEN:
            return _AS_GIVEN[name](e, *operands)
        of = e.rules.promote(types[0], types[-1]).sized
        if name in _FLOAT_ONLY and not of.is_float:
            of = F64 if name == "divide" or of.bits > 16 else F32 if of.bits == 16 else F16
        return _UFUNCS[name](e, *(e.implicit_cast(each, of) for each in operands))

    if len(args) != (count := getattr(np, name).nin):
        raise CompileError(f"{name}() takes {count} argument{'s' * (count > 1)}, not {len(args)}")
    vectors = [vector_type(each) for each in args]
    if name in ("fmin", "fmax") and any(each and each.element.is_float for each in vectors):
        return apply(name, e, *args)  # whole, so that 16-bit floats go in pairs
    return e.map_elements(one, *args)


def _of_complex(name: str, e: Emitter, *operands: Value) -> Value:
    part, _ = complexes.spread(e, f"{name}()", *operands)
    sized = [complexes.make(e, part.sized, complexes.parts(each)) for each in operands]
    if name in complex_maths.FUNCTIONS:
        return complex_maths.apply(name, e, *sized)
    if name in ("isnan", "isinf", "isfinite"):
        return complex_maths.classify(name, e, *sized)
    if name not in _FOR_COMPLEX:
        raise complexes.refuse(f"np.{name}()")
    return (_AS_GIVEN.get(name) or _UFUNCS[name])(e, *sized)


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


def _shift(symbol: str, e: Emitter, x: Value, count: Value) -> Value:
    of, other = (scalar(number_of(each, symbol)) for each in (x, count))
    if not other.weak:
        of = e.rules.promote(number_of(x, symbol), other)
    return binary(e, symbol, e.implicit_cast(x, of.sized), count)


def _comparison(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    return compare(e, symbol, a, b)


def _calling(function: object, e: Emitter, *args: Value) -> Value:
    return e.call(function, *args)


def _in_own_type(function: object, e: Emitter, first: Value, *rest: Value) -> Value:
    """Call a function that may compute in a wider type. NumPy's result has the argument's."""
    of = scalar(number_of(first, "this function"))

    def narrowed(part: Value) -> Value:
        is_exponent = of.is_float and not _is_float(part)
        return part if is_exponent else conversions.cast(e, part, of)

    result = e.call(function, first, *rest)
    return result.map(narrowed) if isinstance(result, Aggregate) else narrowed(result)


def _reciprocal(e: Emitter, x: Value) -> Value:
    if not (complexes.is_complex(x) or _is_float(x)):
        raise CompileError("reciprocal() of an integer is nearly always 0", "write 1 / x")
    return binary(e, "/", Static(1), x)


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
    return e.select(compare(e, "!=", x, x), x, e.cast(steps, of))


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
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_AS_GIVEN: dict[str, Callable[..., Value]] = {
    **{name: partial(_comparison, symbol) for name, symbol in _COMPARISONS.items()},
    **{name: partial(_calling, getattr(math, name)) for name in ("isnan", "isinf", "isfinite")},
    "left_shift": lambda e, x, n: _shift("<<", e, x, n),
    "right_shift": lambda e, x, n: _shift(">>", e, x, n),
    "bitwise_count": lambda e, x: e.cast(e.call(int.bit_count, x), U8),
    "logical_and": lambda e, *both: all_of(e, both),
    "logical_or": lambda e, *both: any_of(e, both),
    "logical_xor": lambda e, a, b: binary(e, "^", e.truth(a), e.truth(b)),
    "logical_not": negate,
    "signbit": lambda e, x: compare(e, "<", apply("copysign", e, Static(1), x), Static(0)),
    "ldexp": lambda e, x, n: _in_own_type(math.ldexp, e, _ufunc("copysign", e, x, x), n),
}
"""Those whose arguments need no common type."""
_FLOAT_ONLY: dict[str, Callable[..., Value]] = {
    **{
        name: partial(apply, name)
        for name in HOST.keys()
        - {*_OPERATORS, "abs", "floor", "ceil", "trunc", "fmod", "fmin", "fmax"}
        if hasattr(np, name)
    },
    **{name: partial(scaled, factor) for name, factor in ANGLES.items()},
    "fabs": partial(apply, "abs"),
    "logaddexp": partial(_in_own_type, numbers.logaddexp),
    "heaviside": partial(_calling, numbers.heaviside),
    "frexp": partial(_in_own_type, math.frexp),
    "modf": partial(_in_own_type, math.modf),
    "divide": partial(_operator, "/"),
}
_UFUNCS: dict[str, Callable[..., Value]] = {
    **_FLOAT_ONLY,
    **{name: partial(_rounding, name) for name in ("floor", "ceil", "trunc")},
    **{name: partial(_operator, symbol) for name, symbol in _OPERATORS.items()},
    **{name: partial(_in_own_type, getattr(math, name)) for name in ("gcd", "lcm")},
    "divmod": partial(_calling, divmod),
    "float_power": lambda e, a, b: binary(e, "**", binary(e, "*", a, Static(np.float64(1))), b),
    "reciprocal": _reciprocal,
    "positive": lambda e, x: x,
    "invert": lambda e, x: unary(e, "~", x),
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
for _name in (*_UFUNCS, *_AS_GIVEN):
    handles(getattr(np, _name))(partial(_ufunc, _name))
for _name, _alias in (("degrees", np.rad2deg), ("radians", np.deg2rad)):
    handles(_alias)(partial(_ufunc, _name))


@handles(np.where)
def _where(e: Emitter, condition: Value, a: Value, b: Value, /) -> Value:
    def one(test: Value, x: Value, y: Value) -> Value:
        if all(number_type(type_of(arm)) for arm in (x, y)):  # a `float` yields, even to a half
            common = e.rules.promote(number_of(x, "where()"), number_of(y, "where()"))
            x, y = (e.cast(arm, common) if common.is_half else arm for arm in (x, y))
        chosen = e.select(e.truth(test), x, y)
        return e.cast(chosen, of.sized) if (of := number_type(type_of(chosen))) else chosen

    return e.map_elements(one, condition, a, b)


@handles(np.clip)
def _clip(
    e: Emitter,
    x: Value,
    a_min: Value = NONE,
    a_max: Value = NONE,
    *,
    min: Value = NONE,
    max: Value = NONE,
) -> Value:
    for name, bound in zip(("maximum", "minimum") * 2, (a_min, a_max, min, max), strict=True):
        x = x if bound == NONE else _ufunc(name, e, x, bound)
    return x


handles(np.fix)(partial(_ufunc, "trunc"))


@handles(np.sinc)
def _sinc(e: Emitter, x: Value, /) -> Value:
    return e.map_elements(
        lambda each: _in_own_type(numbers.sinc, e, _ufunc("divide", e, each, Static(1))), x
    )


@handles(np.isclose)
def _isclose(e: Emitter, a: Value, b: Value, /, *args: Value, **kwargs: Value) -> Value:
    return e.map_elements(
        lambda *both: e.caller(e, Static(numbers.numpy_isclose), [*both, *args], kwargs), a, b
    )


@handles(np.nan_to_num)
def _nan_to_num(e: Emitter, x: Value, /) -> Value:
    def one(number: Value) -> Value:
        if not (of := scalar(number_of(number, "nan_to_num()")).sized).is_float:
            return number
        greatest = ml_dtypes().finfo(of.dtype).max
        return e.call(numbers.nan_to_num, number, Static(greatest))

    return e.map_elements(one, x)


@handles(np.astype)
def _astype(e: Emitter, x: Value, dtype: Value, /) -> Value:
    spelling = constant(dtype, "the dtype")
    if (to := element_named_by(spelling)) is None:
        raise CompileError(
            f"{spelling!r} is not a supported number type", f"use one of {SUPPORTED}"
        )
    return e.call(to.dtype.type, x)


@handles(np.generic.item)
def _item(e: Emitter, x: Value, /) -> Value:
    if complexes.is_complex(x):
        return e.call(complex, x)
    of = scalar(number_of(x, "item()"))
    return e.cast(
        x, FLOAT if of.is_float else of if of is BOOL else UINT if of.sized is U64 else INT
    )
