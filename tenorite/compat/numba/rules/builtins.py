"""Python's functions, under numba's types. A handler gives None to leave a call to our own."""

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce

from tenorite.compat.numba.rules import library, numbers, operators, promotion
from tenorite.frontend import intrinsics
from tenorite.frontend.core import folding
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Value, array_type
from tenorite.frontend.intrinsics import maths
from tenorite.frontend.semantics import comparisons, complexes, indexing
from tenorite.frontend.semantics import operators as native
from tenorite.types.core import BOOL, F32, F64, I8, I32, INT, U64, Scalar, Static

Handler = Callable[..., Value | None]


def _ours(e: Emitter, function: object, *args: Value) -> Value | None:
    return intrinsics.call(e, Static(function), args, {})


def _of_one(rule: Callable[[Emitter, Value, Scalar], Value | None]) -> Handler:
    def handle(e: Emitter, *args: Value) -> Value | None:
        plain, found = numbers.types_of(e, args)
        return rule(e, plain[0], found[0]) if len(found) == 1 else None

    return handle


@_of_one
def _int(e: Emitter, x: Value, of: Scalar) -> Value:
    return numbers.casts(e, [x], of if of.is_integer else INT)[0]


@_of_one
def _float(e: Emitter, x: Value, of: Scalar) -> Value:
    return e.cast(x, of if of.is_float else F64)


@_of_one
def _abs(e: Emitter, x: Value, of: Scalar) -> Value | None:
    result = _ours(e, abs, e.cast(x, I8 if of is BOOL else of))
    return result and (numbers.wrapped(result) if of is INT else result)


def _round(e: Emitter, *args: Value) -> Value | None:
    plain, found = numbers.types_of(e, args)
    if not found or len(found) > 2:
        return None
    x = e.cast(plain[0], promotion.floating(found[0], least=F32))
    if len(found) == 2:
        return e.call(library.rounded, e.materialise(x), e.cast(plain[1], INT))
    return numbers.casts(e, [maths.apply("rint", e, x)], INT)[0]


def _extreme(symbol: str, e: Emitter, *args: Value) -> Value | None:
    """Two floats skip a NaN. Any other call keeps the first, unless a later one beats it."""
    items = indexing.items(e, args[0]) if len(args) == 1 else args
    plain, found = numbers.types_of(e, items or ())
    if not found:
        return None
    if len(args) == 2 and {*found} <= {F32, F64}:
        name = "fmin" if symbol == "<" else "fmax"
        return maths.apply(name, e, *numbers.casts(e, plain, promotion.unify(*found)))
    best, of = plain[0], found[0]
    for value, own in zip(plain[1:], found[1:], strict=True):
        of = promotion.unify(of, own)
        best = comparisons.extreme(e, symbol, *numbers.casts(e, (best, value), of))
    return best


def _divmod(e: Emitter, *args: Value) -> Value | None:
    plain, found = numbers.types_of(e, args)
    if len(found) != 2:
        return None
    of = promotion.arithmetic(*found)
    if BOOL in found and "u" in (found[0].kind, found[1].kind):
        of = U64
    elif U64 in found and of is INT:
        of = F64
    return Aggregate(
        tuple(operators.divide(e, symbol, plain[0], plain[1], of) for symbol in ("//", "%"))
    )


def _complex(e: Emitter, *args: Value) -> Value | None:
    plain, found = numbers.types_of(e, args)
    if not 1 <= len(found) <= 2:
        return plain[0] if len(plain) == 1 and complexes.is_complex(plain[0]) else None
    return complexes.make(e, F32 if {*found} == {F32} else F64, [*plain, Static(0)][:2])


def _sum(
    e: Emitter, values: Value | None = None, start: Value | None = None, *rest: Value
) -> Value | None:
    if values is None or rest:
        return None
    total = start or Static(0)
    if (array := array_type(values)) and isinstance(array.element, Scalar) and array.rank == 1:
        if own := numbers.type_of(total):
            return e.call(
                library.total,
                values,
                e.materialise(e.cast(total, promotion.arithmetic(own, array.element))),
            )
    items = indexing.items(e, values)
    return None if items is None else reduce(partial(_binary, "+", e), items, total)


def _range(e: Emitter, *args: Value) -> Value | None:
    plain, found = numbers.types_of(e, args)
    return _ours(e, range, *numbers.casts(e, plain, INT)) if found else None


def _binary(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    return operators.binary(e, symbol, a, b) or native.binary(e, symbol, a, b)


def _operator(apply: Handler, symbol: str, count: int, e: Emitter, *args: Value) -> Value | None:
    return apply(e, symbol, *args) if len(args) == count else None


def _math(function: Callable[..., object], e: Emitter, *args: Value) -> Value | None:
    plain, found = numbers.types_of(e, args)
    if not found:
        return None
    name = function.__name__
    if name in _AS_OPERATORS or any(each.is_float for each in found):
        of = promotion.floating(
            *found, least=F32 if len(found) > 1 else found[0] if found[0].is_float else F32
        )
    else:
        of = F64
    if name == "pow" and found[1].kind == "i" and found[1].bits <= 32:
        base = e.cast(plain[0], promotion.floating(found[0], least=F32))
        return operators.binary(e, "**", base, plain[1])
    if name == "ldexp" and len(found) == 2:
        x = e.cast(plain[0], promotion.floating(found[0], least=F32))
        return _ours(e, function, x, e.cast(plain[1], I32))
    given = numbers.casts(e, plain, of)
    if name in ("floor", "ceil", "trunc"):
        return maths.apply(name, e, *given)
    result = _ours(e, function, *given)
    if name == "frexp" and isinstance(result, Aggregate):
        return Aggregate((result.items[0], e.cast(result.items[1], I32)))
    return result


def _cmath(function: object, e: Emitter, *args: Value) -> Value | None:
    given = numbers.as_complex(e, [e.decay(each) for each in args])
    if function is cmath.rect:
        given = [numbers.sized(e, each) for each in args]
    return _ours(e, function, *given) if given else None


_AS_OPERATORS = "pow", "copysign", "fmod", "remainder", "nextafter", "frexp"
"""These take small integers for 32-bit floats."""
_REAL = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees erf erfc exp
    exp2 expm1 fabs floor fmod frexp gamma hypot ldexp lgamma log log10 log1p log2 modf nextafter
    pow radians remainder sin sinh sqrt tan tanh trunc""".split()
_HANDLERS: dict[object, Handler] = {
    int: _int,
    float: _float,
    complex: _complex,
    abs: _abs,
    round: _round,
    min: partial(_extreme, "<"),
    max: partial(_extreme, ">"),
    divmod: _divmod,
    sum: _sum,
    range: _range,
    pow: partial(_operator, operators.binary, "**", 2),
    **{getattr(math, name): partial(_math, getattr(math, name)) for name in _REAL},
    **{
        each: partial(_cmath, each)
        for each in vars(cmath).values()
        if type(each) is type(cmath.exp)
    },
    **{
        each: partial(_operator, operators.binary, key, 2)
        for key, each in folding.OPERATORS.items()
    },
    **{
        getattr(operator, name): partial(_operator, operators.compare, key, 2)
        for key, name in comparisons.PREDICATES.items()
    },
    **{
        each: partial(_operator, operators.unary, key, 1)
        for key, each in {"+": operator.pos, "-": operator.neg, "~": operator.invert}.items()
    },
}
HANDLERS = {id(function): handler for function, handler in _HANDLERS.items()}
