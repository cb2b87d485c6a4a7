"""Python's arithmetic operators, on numbers, vectors, tuples, structs and constants."""

import typing
from collections.abc import Iterable
from enum import Flag
from functools import partial, reduce
from types import NoneType

from xdsl.ir import Operation

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions, folding
from tenorite.frontend.core.emitter import Emitter, common_width, number_of
from tenorite.frontend.core.special_methods import (
    how_to_define,
    overrides,
    refuse_hooks,
    user_class,
)
from tenorite.frontend.core.typing_rules import BITWISE, SHIFTS, Number, scalar
from tenorite.frontend.core.values import (
    MAX_TUPLE,
    Aggregate,
    Value,
    as_tuple,
    constant,
    is_constant,
    tuple_of,
    type_of,
    vector_type,
)
from tenorite.frontend.library import complex_math, numbers
from tenorite.frontend.semantics import complexes, flags
from tenorite.types.aggregates import LIST
from tenorite.types.core import (
    BOOL,
    F32,
    FLOAT,
    INT,
    U64,
    UINT,
    Scalar,
    Static,
    combined_vector,
    exact,
    number_type,
)

_OPS: dict[str, type[Operation]] = {
    "+": mir.AddOp,
    "-": mir.SubOp,
    "*": mir.MulOp,
    "/": mir.DivOp,
    "&": mir.AndOp,
    "|": mir.OrOp,
    "^": mir.XorOp,
}
"""The operators that take whole vectors."""

METHODS = {
    **{symbol: function.__name__.rstrip("_") for symbol, function in folding.OPERATORS.items()},
    "@": "matmul",
}
"""Each operator's special method, without its underscores."""
_UNARY_METHODS = {"+": "__pos__", "-": "__neg__", "~": "__invert__"}


def call_special_method(e: Emitter, name: str, a: Value, b: Value) -> Value | None:
    """`a.__name__(b)` or `b.__rname__(a)`, in Python's order, if a user's class defines one."""
    if getattr(user_class(b), "__array_ufunc__", None) and not user_class(a):
        refuse_hooks(user_class(b), ["__array_ufunc__"], e.guards)
    calls = [(f"__{name}__", a, b), (reflected := f"__r{name}__", b, a)]
    left, right = (getattr(user_class(each), reflected, None) for each in (a, b))
    if overrides(b, a) and left is not right:
        calls.reverse()
    elif user_class(a) is user_class(b) or _number_accepts(a, b):
        del calls[1]
    return next(filter(None, (e.call_special_method(*call) for call in calls)), None)


def _number_accepts(a: Value, b: Value) -> bool:
    """Whether `float`'s own method takes `b`, an integer enum's member, and leaves it no turn."""
    return number_type(type_of(a)) is FLOAT and number_type(type_of(b)) is INT


def binary(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    a, b = e.unwrap_optional(a), e.unwrap_optional(b)
    if user_class(a) or user_class(b):
        if own := call_special_method(e, METHODS[symbol], a, b):
            return own
        if not (is_constant(a) and is_constant(b)) and (flag := flags.combine(e, symbol, a, b)):
            return flag
    a, b = e.decay(a), e.decay(b)
    if as_tuple(a) or as_tuple(b):
        return _tuple_arithmetic(symbol, a, b)
    if isinstance(a, Static) and isinstance(b, Static) and (host := _on_host(symbol, a, b)):
        return host
    if cls := next((user_class(each) for each in (a, b) if not number_type(type_of(each))), None):
        raise CompileError(
            f"{symbol} cannot combine {type_of(a)} and {type_of(b)}",
            how_to_define(cls, "r" * (cls is not user_class(a)) + METHODS[symbol]),
        )
    if symbol == "@":
        return _dot(e, a, b)
    if complexes.is_complex(a) or complexes.is_complex(b):
        return _complex_arithmetic(e, symbol, a, b)
    if width := common_width((a, b)):
        left, right = (
            vector.element if (vector := vector_type(each)) else number_of(each, symbol)
            for each in (a, b)
        )
        of = e.rules.binary(symbol, left, right)
        if (
            symbol not in _OPS
            or of.is_python_int
            or (of is FLOAT and _are_python_ints(left, right))
        ):
            return e.map_elements(partial(binary, e, symbol), a, b)
        whole = combined_vector(of, width, map(type_of, (a, b)))
        return e.op(_OPS[symbol], whole, e.coerce(a, whole), e.coerce(b, whole))
    left, right = number_of(a, symbol), number_of(b, symbol)
    of = e.rules.binary(symbol, left, right)
    if isinstance(a, Static) and isinstance(b, Static) and (folded := _fold(e, symbol, a, b, of)):
        return folded
    if symbol == "%" and of.is_python_int and b in (Static(2**63), Static(2**64)):
        return binary(e, "&", a, Static(constant(b, symbol) - 1))
    if symbol == "/" and _are_python_ints(left, right) and e.hooks.has_python_numbers:
        return _divide_ints(e, a, b)
    result = _compute(e, symbol, a, b, of)
    if of is UINT and e.rules.fits_signed(symbol, left, right):
        return e.cast_exactly(result, INT)
    return result


def _are_python_ints(*numbers: Number) -> bool:
    return all(of.is_python_int or of is BOOL for of in map(scalar, numbers))


def _compute(e: Emitter, symbol: str, a: Value, b: Value, of: Scalar) -> Value:
    if symbol in _OPS:
        fit = e.cast_exactly if of.is_python_int else e.implicit_cast
        emit = e.op if symbol in BITWISE else e.arithmetic
        return emit(_OPS[symbol], of, fit(a, of), fit(b, of))
    if symbol in SHIFTS:
        return _shift(e, symbol, a, b, of)
    if symbol == "**":
        if of is FLOAT and _are_python_ints(number_of(a, symbol), number_of(b, symbol)):
            if e.checks_overflow:
                e.check(e.truth(a), ZeroDivisionError, "zero cannot be raised to a negative power")
        return _power(e, e.coerce(a, of), b, of)
    a, b = e.implicit_cast(a, of), e.implicit_cast(b, of)
    if of.is_integer and e.checks:
        what = "division" if symbol == "//" else "modulo"
        e.check(e.truth(b), ZeroDivisionError, f"integer {what} by zero")
    if symbol == "//" and of is INT:  # the least `int` over -1 overflows
        return e.arithmetic(mir.FloorDivOp, of, a, b)
    return e.op(mir.FloorDivOp if symbol == "//" else mir.ModOp, of, a, b)


def _divide_ints(e: Emitter, a: Value, b: Value) -> Value:
    """Python's `/`, which rounds the exact quotient once."""
    if e.checked:
        e.check(e.truth(b), ZeroDivisionError, "division by zero")
    is_scaling = isinstance(b, Static) and int(b.value).bit_count() == 1
    if is_scaling or any(isinstance(x, Static) and not -(2**63) <= x.value < 2**64 for x in (a, b)):
        return e.op(mir.DivOp, FLOAT, e.cast(a, FLOAT), e.cast(b, FLOAT))
    return e.call(numbers.true_divide, a, b)


def _fold(e: Emitter, symbol: str, a: Static, b: Static, of: Scalar) -> Static | None:
    of = INT if of is UINT else of
    if of is INT and not scalar(b).weak and symbol in SHIFTS and b.value < 0:
        return Static(-1 if symbol == ">>" and a.value < 0 else 0)
    left, right = a.value, b.value
    if of is FLOAT and _are_python_ints(a, b) and e.hooks.has_python_numbers:
        quotient = folding.divide(symbol, int(left), int(right))
        return None if quotient is None else Static(quotient)
    if of is not INT:
        left = constant(e.implicit_cast(a, of), symbol)
        if symbol not in SHIFTS:
            right = constant(e.implicit_cast(b, of), symbol)
    folded = folding.binary(symbol, left, right, of)
    return None if folded is None else Static(folded)


def _not_negative(e: Emitter, number: Value) -> Value:
    if isinstance(number, Static):
        return Static(bool(number.value >= 0))
    of = scalar(number_of(number, "this"))
    return (
        Static(True)
        if of.kind != "i"
        else e.op(mir.CmpOp, BOOL, number, e.cast(Static(0), of), predicate="ge")
    )


def _shift(e: Emitter, symbol: str, value: Value, count: Value, of: Scalar) -> Value:
    counted_in = number_type(type_of(count))
    if of.is_python_int and counted_in is INT and e.checks:
        e.check(_not_negative(e, count), ValueError, "negative shift count")
    if isinstance(count, Static):
        count = Static(max(-1, min(int(count.value), 64)))
    elif counted_in is BOOL:
        count = e.cast(count, INT)
    if symbol == "<<":
        return e.arithmetic(mir.ShlOp, of, e.cast_exactly(value, of), count)
    return e.op(mir.ShrOp, of, e.implicit_cast(value, of), count)


def _power(e: Emitter, base: Value, exponent: Value, of: Scalar) -> Value:
    known = exact(exponent.value) if isinstance(exponent, Static) else None
    one = e.cast(Static(1), of)
    if of.is_float:
        if known == -1:
            return e.op(mir.DivOp, of, one, base)
        # Up to here, multiplying is as accurate as libdevice's pow, and many times faster.
        if known not in range(5):
            return e.op(mir.MathOp, of, base, e.cast(exponent, of), function="pow")
    elif known is None:
        if e.checks:
            message = "an integer cannot be raised to the negative power {}"
            e.check(_not_negative(e, exponent), ValueError, message, exponent)
        return e.call(numbers.integer_power, base, e.cast(exponent, U64), e.materialise(one))
    else:
        e.implicit_cast(exponent, of)
    if known == 0:
        return e.materialise(one)
    assert known is not None
    result = base
    for bit in f"{int(known):b}"[1:]:
        result = e.arithmetic(mir.MulOp, of, result, result)
        result = e.arithmetic(mir.MulOp, of, result, base) if bit == "1" else result
    return result


def _on_host(symbol: str, a: Static, b: Static) -> Static | None:
    """Joins strings, flags and annotations."""
    hosts = a.value, b.value
    if symbol == "+":
        fits = all(isinstance(each, str) for each in hosts)
    elif symbol == "*":
        fits = {type(each) for each in hosts} == {str, int} and all(
            (each if isinstance(each, int) else len(each)) <= MAX_TUPLE for each in hosts
        )
    elif any(isinstance(each, Flag) for each in hosts):
        alike = type(a.value) is type(b.value) or all(isinstance(each, int) for each in hosts)
        fits = alike and symbol in BITWISE
    else:
        fits = (
            symbol == "|"
            and all(isinstance(each, type | NoneType) or typing.get_origin(each) for each in hosts)
            and hosts != (None, None)
        )
    try:
        return Static(folding.OPERATORS[symbol](*hosts)) if fits else None
    except ValueError as error:  # a flag's class refuses the bits
        raise CompileError(str(error)) from None


def _dot(e: Emitter, a: Value, b: Value) -> Value:
    if not (vector_type(a) and vector_type(b)):
        raise CompileError(
            f"@ takes two vectors, not {type_of(a)} and {type_of(b)}", "write a for loop"
        )
    # As in NumPy, 16-bit floats are multiplied and added in f32, and rounded once.
    left, right = (scalar(conversions.element_type(each) or INT) for each in (a, b))
    of = e.rules.binary("*", left, right)
    if of.is_half:
        a, b = e.cast(a, F32), e.cast(b, F32)
    return e.cast(reduce(partial(binary, e, "+"), e.elements(binary(e, "*", a, b))), of)


def _complex_arithmetic(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    part, (w, x, y, z) = complexes.spread(e, symbol, a, b)
    if symbol in ("+", "-"):
        return complexes.make(e, part, (binary(e, symbol, w, y), binary(e, symbol, x, z)))
    if symbol == "**" and b == Static(2):
        return complexes.apply(e, complex_math.multiply, symbol, a, a)
    functions = {"*": complex_math.multiply, "/": complex_math.divide, "**": complex_math.power}
    if symbol not in functions:
        raise complexes.refuse(symbol)
    return complexes.apply(e, functions[symbol], symbol, a, b)


def _tuple_arithmetic(symbol: str, a: Value, b: Value) -> Value:
    left, right = as_tuple(a), as_tuple(b)
    count = b if left else a
    kinds = {each.kind is LIST for each in (left, right) if each}
    if symbol == "+" and left and right and len(kinds) == 1:
        items, times = left.items + right.items, 1
    elif (
        symbol == "*"
        and (whole := left or right)
        and number_type(type_of(count)) not in (None, FLOAT)
    ):
        items, times = whole.items, int(constant(count, "the number of repeats"))
    else:
        raise CompileError(
            f"{symbol} cannot combine {type_of(a)} and {type_of(b)}",
            "for arithmetic by element, use tn.Vector",
        )
    repeats = max(0, min(times, MAX_TUPLE // max(len(items), 1) + 2))
    return tuple_of(items * repeats, LIST if True in kinds else None)


def unary(e: Emitter, symbol: str, value: Value) -> Value:
    if own := e.call_special_method(_UNARY_METHODS[symbol], value := e.unwrap_optional(value)):
        return own
    if isinstance(value, Static) and isinstance(value.value, Flag) and symbol == "~":
        return Static(~value.value)
    if symbol == "~" and (cls := flags.class_of(value)):
        return flags.invert(e, cls, value)
    if isinstance(value, Aggregate) and complexes.is_complex(value) and symbol != "~":
        return value.map(partial(unary, e, symbol))
    if vector_type(value):
        return e.map_elements(partial(unary, e, symbol), value)
    of = e.rules.unary(symbol, number_of(value, f"unary {symbol}"))
    value = e.cast(value, of) if isinstance(value, Static) else e.cast_exactly(value, of)
    if symbol == "+":
        return value
    if isinstance(value, Static):
        host = exact(value.value)
        result = -host if symbol == "-" else not host if of is BOOL else ~host
        return Static(folding.convert(result, of))
    return e.arithmetic(mir.NegOp, of, value) if symbol == "-" else e.op(mir.NotOp, of, value)


def negate(e: Emitter, value: Value) -> Value:
    return unary(e, "~", e.truth(value))


def any_of(e: Emitter, values: Iterable[Value]) -> Value:
    truths: list[Value] = [*map(e.truth, values)] or [Static(False)]
    return reduce(partial(binary, e, "|"), truths)


def all_of(e: Emitter, values: Iterable[Value]) -> Value:
    truths: list[Value] = [*map(e.truth, values)] or [Static(True)]
    return reduce(partial(binary, e, "&"), truths)
