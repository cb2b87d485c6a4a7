"""`math`, and Tenorite's own arithmetic."""

import contextlib
import math
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

import numpy as np

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions, folding
from tenorite.frontend.core.emitter import Emitter, common_width, integer_of, number_of
from tenorite.frontend.core.typing_rules import scalar
from tenorite.frontend.core.values import NONE, Value, constant, is_constant, type_of, vector_type
from tenorite.frontend.intrinsics.memory import number_named_by
from tenorite.frontend.intrinsics.registry import Handler, Handlers
from tenorite.frontend.library import numbers as library
from tenorite.frontend.semantics.comparisons import compare
from tenorite.frontend.semantics.operators import binary
from tenorite.frontend.semantics.reductions import ZERO
from tenorite.lang import fast, numbers
from tenorite.types.core import FLOAT, INT, Scalar, Static, combined_vector

handles = Handlers()

_SAME_NAME = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
    asinh acosh atanh erf erfc lgamma pow atan2 hypot fmod remainder copysign nextafter"""
HOST: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _SAME_NAME.split()},
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "rint", "fmin", "fmax")},
    "log": math.log,
    "tgamma": math.gamma,
    "abs": math.fabs,
}
"""mir's float functions, and what computes each on the host."""


def _floating(e: Emitter, user: str, *args: Value) -> Scalar:
    return e.rules.floating([number_of(each, f"{user}()") for each in args])


def apply(name: str, e: Emitter, /, *args: Value) -> Value:
    """One of mir's float functions. It keeps its arguments' float type, and folds constants."""
    if len(args) != (arity := mir.MATH[name].arity):
        raise CompileError(f"{name}() takes {arity} argument{'s' * (arity > 1)}, not {len(args)}")

    if mir.MATH[name].vectors and (width := common_width(args)):
        elements = (
            of.element if (of := vector_type(each)) else number_of(each, name) for each in args
        )
        whole = combined_vector(e.rules.floating(list(elements)), width, map(type_of, args))
        return e.op(mir.MathOp, whole, *(e.coerce(each, whole) for each in args), function=name)

    def one(*operands: Value) -> Value:
        of = _floating(e, name, *operands)
        converted = [e.cast(each, of) for each in operands]
        if name == "nextafter" and of.bits == 16:
            return e.call(library.next_half, *map(e.materialise, converted))
        # The host's nextafter steps in f64.
        if (
            name in HOST
            and all(map(is_constant, converted))
            and (name != "nextafter" or of.bits == 64)
        ):
            if name in ("fmin", "fmax") and not any(constant(each, name) for each in converted):
                signs = (min if name == "fmin" else max)(
                    math.copysign(1, constant(each, name)) for each in converted
                )
                return e.cast(Static(0.0 * signs), of)  # the GPU puts -0.0 below 0.0
            # A domain error or an overflow is left to give NaN or inf at run time.
            with contextlib.suppress(ValueError, OverflowError):
                hosts = (float(constant(each, name)) for each in converted)
                return Static(folding.convert(HOST[name](*hosts), of))
        return e.op(mir.MathOp, of, *converted, function=name)

    return e.map_elements(one, *args)


def _in_math(handler: Handler) -> Handler:
    """The functions of `math` give a Python float, so they do not round it to a 16-bit one."""

    @wraps(handler)
    def widened(e: Emitter, /, *args: Value) -> Value:
        is_native = e.hooks.has_python_numbers
        return handler(e, *(conversions.widen_half(e, x) if is_native else x for x in args))

    return widened


for _name, _host in HOST.items():
    if not isinstance(_host, np.ufunc):
        handles(_host)(_in_math(partial(apply, _name)))
for _name in ("exp", "exp2", "log", "log2", "sin", "cos"):
    handles(getattr(fast, _name))(partial(apply, f"fast_{_name}"))
handles(numbers.rsqrt)(partial(apply, "rsqrt"))
handles(numbers.fma)(partial(apply, "fma"))
if hasattr(math, "fma"):
    handles(math.fma)(_in_math(partial(apply, "fma")))


@handles(math.log)
@_in_math
def _log(e: Emitter, x: Value, base: Value | None = None, /) -> Value:
    natural = apply("log", e, x)
    return natural if base is None else binary(e, "/", natural, apply("log", e, base))


@handles(math.hypot)
@_in_math
def _hypot(e: Emitter, first: Value, /, *rest: Value) -> Value:
    return reduce(partial(apply, "hypot", e), rest, first) if rest else apply("abs", e, first)


def scaled(factor: float, e: Emitter, x: Value, /) -> Value:
    return binary(e, "*", x, Static(factor))


ANGLES = {"degrees": 180 / math.pi, "radians": math.pi / 180}
for _name, _factor in ANGLES.items():
    handles(getattr(math, _name))(_in_math(partial(scaled, _factor)))


def _to_integer(name: str, e: Emitter, x: Value, /) -> Value:
    def one(number: Value) -> Value:
        is_float = scalar(number_of(number, "round()" if name == "rint" else f"{name}()")).is_float
        return conversions.cast(e, apply(name, e, number) if is_float else number, INT)

    return e.map_elements(one, x)


for _name in ("floor", "ceil", "trunc"):
    handles(getattr(math, _name))(partial(_to_integer, _name))


@handles(round)
def _round(e: Emitter, number: Value, ndigits: Value = NONE) -> Value:
    if own := e.call_special_method(
        "__round__", number, *[ndigits] * (ndigits != NONE)
    ):  # given by keyword
        return own
    if ndigits == NONE:
        return _to_integer("rint", e, number)
    if (
        is_constant(number)
        and is_constant(ndigits)
        and number_of(number, "round()")
        and integer_of(ndigits, "round()")
    ):
        return Static(round(constant(number, ""), max(-400, int(constant(ndigits, "")))))
    if scalar(number_of(number, "round()")) is FLOAT:
        raise CompileError(
            "round() of a float to digits works in decimal, which a kernel cannot do",
            "np.round(x, digits) gives nearly the same",
        )
    return _round_to(e, number, ndigits)


@handles(np.round, np.around)
def _round_as_numpy(e: Emitter, a: Value, decimals: Value = ZERO) -> Value:
    def one(number: Value) -> Value:
        return _round_to(e, e.cast(number, scalar(number_of(number, "round()")).sized), decimals)

    return e.map_elements(one, a)


def _round_to(e: Emitter, number: Value, digits: Value) -> Value:
    integer_of(digits, "round()")
    count, of = int(constant(digits, "the number of digits")), scalar(number_of(number, "round()"))
    if not of.is_float:
        if count >= 0:
            return number
        if count < -19:  # half of the unit is past every 64-bit integer
            return e.materialise(e.cast(Static(0), of))
        rounded = e.call(library.round_to, number, Static(10**-count))
        return e.cast_exactly(rounded, of) if of.weak else conversions.cast(e, rounded, of)
    scale = Static(10.0 ** min(abs(count), 308))
    there, back = "*/" if count >= 0 else "/*"
    return binary(e, back, apply("rint", e, binary(e, there, number, scale)), scale)


@handles(math.isnan)
def _isnan(e: Emitter, x: Value, /) -> Value:
    return e.map_elements(lambda each: compare(e, "!=", *[_real(e, each, "isnan")] * 2), x)


@handles(math.isinf)
def _isinf(e: Emitter, x: Value, /) -> Value:
    return compare(e, "==", apply("abs", e, x), Static(math.inf))


@handles(math.isfinite)
def _isfinite(e: Emitter, x: Value, /) -> Value:
    return compare(e, "<", apply("abs", e, x), Static(math.inf))


def _real(e: Emitter, x: Value, user: str) -> Value:
    return e.cast(x, _floating(e, user, x))


@handles(math.ldexp)
@_in_math
def _ldexp(e: Emitter, x: Value, exponent: Value, /) -> Value:
    def one(value: Value, power: Value) -> Value:
        integer_of(power, "ldexp()")
        of = _floating(e, "ldexp", value)
        return e.op(mir.LdexpOp, of, e.cast(value, of), e.implicit_cast(power, INT))

    return e.map_elements(one, x, exponent)


@handles(math.modf)
@_in_math
def _modf(e: Emitter, x: Value, /) -> Value:
    return e.call(library.modf, _real(e, x, "modf"), apply("trunc", e, x))


@handles(math.frexp)
@_in_math
def _frexp(e: Emitter, x: Value, /) -> Value:
    return e.call(library.frexp, _real(e, x, "frexp"))


@handles(math.isclose)
def _isclose(
    e: Emitter, a: Value, b: Value, *, rel_tol: Value | None = None, abs_tol: Value | None = None
) -> Value:
    rel_tol, abs_tol = rel_tol or Static(1e-9), abs_tol or Static(0.0)
    _floating(e, "isclose", a, b, rel_tol, abs_tol)
    return e.call(library.isclose, a, b, rel_tol, abs_tol)


def _number_theory(name: str, empty: int, e: Emitter, /, *args: Value) -> Value:
    for each in args:
        integer_of(each, f"{name}()")
    if all(map(is_constant, args)):
        return Static(getattr(math, name)(*(int(constant(each, name)) for each in args)))
    args = tuple(map(e.make_dynamic, args))  # refuses a constant that would wrap
    first, *rest = args if len(args) > 1 else (Static(empty), *args)
    result = reduce(partial(e.call, getattr(library, name)), rest, first)
    return e.cast_exactly(result, INT)


handles(math.gcd)(partial(_number_theory, "gcd", 0))
handles(math.lcm)(partial(_number_theory, "lcm", 1))


def _counting(name: str, e: Emitter, /, *args: Value) -> Value:
    for each in args:
        integer_of(each, f"{name}()")
    if len(args) not in {"factorial": (1,), "perm": (1, 2), "comb": (2,)}[name]:
        raise CompileError(f"{name}() cannot take {len(args)} arguments")
    if all(isinstance(each, Static) and each.value >= 0 for each in args):
        hosts = [int(constant(each, name)) for each in args]
        n, k = hosts[0], hosts[-1]
        factors = min(k, n - k) if name == "comb" else k * (k <= n)
        if (
            factors > folding.MAX_BITS
            or (result := getattr(math, name)(*hosts)).bit_length() > folding.MAX_BITS
        ):
            raise CompileError(f"this integer constant has more than {folding.MAX_BITS} bits")
        return Static(result)
    return e.call(library.comb if name == "comb" else library.perm, *args)


for _name in ("factorial", "perm", "comb"):
    handles(getattr(math, _name))(partial(_counting, _name))


@handles(int.bit_length)
def _bit_length(e: Emitter, n: Value, /) -> Value:
    integer_of(n, "bit_length()")
    return (
        Static(int(n.value).bit_length())
        if isinstance(n, Static)
        else e.call(library.bit_length, n)
    )


@handles(int.bit_count)
def _bit_count(e: Emitter, n: Value, /) -> Value:
    integer_of(n, "bit_count()")
    return (
        Static(int(n.value).bit_count())
        if isinstance(n, Static)
        else _count_bits("popcount", e, e.call(library.magnitude, n))
    )


@handles(float.is_integer)
def _is_integer(e: Emitter, x: Value, /) -> Value:
    return compare(
        e, "==", binary(e, "-", _real(e, x, "is_integer"), apply("trunc", e, x)), Static(0)
    )


@handles(math.isqrt)
def _isqrt(e: Emitter, n: Value, /) -> Value:
    integer_of(n, "isqrt()")
    if isinstance(n, Static) and n.value >= 0:
        return Static(math.isqrt(int(n.value)))
    e.check(compare(e, ">=", n, Static(0)), ValueError, "isqrt() of the negative number {}", n)
    return e.call(library.isqrt, e.materialise(n))


@handles(numbers.cdiv)
def _cdiv(e: Emitter, a: Value, b: Value) -> Value:
    for each in (a, b):
        integer_of(each, "cdiv()")
    quotient, rounds_up = binary(e, "//", a, b), e.truth(binary(e, "%", a, b))
    with e.unchecked():  # with a remainder, the quotient is far from the largest integer
        return binary(e, "+", quotient, rounds_up)


def _count_bits(name: str, e: Emitter, value: Value) -> Value:
    def one(number: Value) -> Value:
        of = e.rules.unary("+", integer_of(number, f"{name}()"))
        return e.cast(e.op(mir.MathOp, of, e.cast(number, of), function=name), INT)

    return e.map_elements(one, value)


handles(numbers.popcount)(partial(_count_bits, "popcount"))
handles(numbers.clz)(partial(_count_bits, "clz"))


@handles(numbers.bitcast)
def _bitcast(e: Emitter, value: Value, dtype: Value) -> Value:
    to = number_named_by(dtype)

    def one(number: Value) -> Value:
        if (source := scalar(number_of(number, "bitcast()"))).bits != to.bits:
            raise CompileError(
                f"bitcast() needs types of one size, not {source} and {to}",
                "convert to a type of the right size first",
            )
        return e.op(mir.BitcastOp, to, number)

    if (vector := vector_type(value)) and vector.element.bits * vector.width == to.bits > 8:
        if vector.element.bits >= 8 and vector.width > 1:
            return e.op(mir.BitcastOp, to, value)
    return e.map_elements(one, value)
