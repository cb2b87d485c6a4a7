"""Python's arithmetic and bitwise operators, on numbers, vectors, tuples, structs and constants.

`core/typing_rules.py` chooses the type of a result, and `core/folding.py` computes on constants.
"""

import typing
from collections.abc import Iterable
from enum import Flag
from functools import partial, reduce
from types import NoneType

import numpy as np
from xdsl.ir import Operation

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import (
    ONE,
    ZERO,
    common_width,
    element_or_number,
    host_of,
    is_small_int,
    number_type_of,
    plain_number,
    require_number,
    scalar_type,
)
from tenorite.frontend.core.special_methods import (
    is_right_operand_first,
    missing_operator_hint,
    reject_overrides,
    user_class,
)
from tenorite.frontend.core.typing_rules import BITWISE, SHIFTS, Number, scalar
from tenorite.frontend.core.values import (
    MAX_TUPLE,
    Aggregate,
    Value,
    as_tuple,
    is_constant,
    make_aggregate,
    require_constant,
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
    to_python_number,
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
"""The operators that are one mir op with no check of the operands, and so take whole vectors."""

_EXACT_ON_INTS = frozenset(("+", "-", "*", "//", "%", "&", "|", "^"))
"""The operators that give an `int` of bounded size for two `int`s."""

METHOD_NAMES = {
    **{symbol: function.__name__.rstrip("_") for symbol, function in folding.OPERATORS.items()},
    "@": "matmul",
}
"""Each operator's special method, without its underscores."""
_UNARY_METHODS = {"+": "__pos__", "-": "__neg__", "~": "__invert__"}


def call_special_method(e: Emitter, name: str, a: Value, b: Value) -> Value | None:
    """Call `a.__name__(b)` or `b.__rname__(a)`, in Python's order. None if neither applies."""
    if getattr(user_class(b), "__array_ufunc__", None) and not user_class(a):
        reject_overrides(user_class(b), ["__array_ufunc__"], e.guards)
    calls = [(f"__{name}__", a, b), (reflected := f"__r{name}__", b, a)]
    left, right = (getattr(user_class(side), reflected, None) for side in (a, b))
    # `float`'s own method takes an `IntEnum`, so the enum is never asked.
    float_takes_it = number_type_of(a) is FLOAT and number_type_of(b) is INT
    if is_right_operand_first(b, a) and left is not right:
        calls.reverse()
    elif user_class(a) is user_class(b) or float_takes_it:
        del calls[1]
    return next(filter(None, (e.call_special_method(*call) for call in calls)), None)


def binary(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Compile `a <symbol> b`, for any operator in `METHOD_NAMES`."""
    a, b = e.unwrap_optional(a), e.unwrap_optional(b)
    if e.tiles and (result := e.tiles.binary(e, symbol, a, b)):
        return result
    if is_small_int(a) and is_small_int(b) and symbol in _EXACT_ON_INTS:
        if b.value or symbol not in ("//", "%"):
            return Static(folding.OPERATORS[symbol](a.value, b.value))
    if symbol != "@" and plain_number(a) and plain_number(b):
        return _real_arithmetic(e, symbol, a, b)
    if user_class(a) or user_class(b):
        if result := call_special_method(e, METHOD_NAMES[symbol], a, b):
            return result
        if not (is_constant(a) and is_constant(b)) and (flag := flags.combine(e, symbol, a, b)):
            return flag
    a, b = e.decay(a), e.decay(b)
    if (as_tuple(a) or as_tuple(b)) and symbol != "@":
        return _tuple_arithmetic(symbol, a, b)
    if isinstance(a, Static) and isinstance(b, Static) and (host := _fold_objects(symbol, a, b)):
        return host
    if cls := next((user_class(side) for side in (a, b) if not number_type_of(side)), None):
        raise CompileError(
            f"{symbol} cannot combine {type_of(a)} and {type_of(b)}",
            missing_operator_hint(cls, "r" * (cls is not user_class(a)) + METHOD_NAMES[symbol]),
        )
    if symbol == "@":
        return _dot(e, a, b)
    if complexes.is_complex(a) or complexes.is_complex(b):
        return _complex_arithmetic(e, symbol, a, b)
    return _real_arithmetic(e, symbol, a, b)


def _real_arithmetic(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Apply an operator to real numbers, or to vectors of them."""
    width = common_width((a, b))
    left, right = element_or_number(a, symbol), element_or_number(b, symbol)
    ty = e.rules.binary(symbol, left, right)
    if width:
        # Python's integers need their checks, which are made one element at a time.
        is_checked = ty.is_python_int or (ty is FLOAT and _are_python_ints(left, right))
        if is_checked or symbol not in _OPS:
            return e.map_elements(partial(binary, e, symbol), a, b)
        vector = combined_vector(ty, width, map(type_of, (a, b)))
        return e.op(_OPS[symbol], vector, e.coerce(a, vector), e.coerce(b, vector))
    if isinstance(a, Static) and isinstance(b, Static) and (folded := _fold(e, symbol, a, b, ty)):
        return folded
    if symbol == "%" and ty.is_python_int and b in (Static(2**63), Static(2**64)):
        return binary(e, "&", a, Static(require_constant(b, symbol) - 1))
    if symbol == "/" and _are_python_ints(left, right) and e.hooks.has_python_numbers:
        return _divide_ints(e, a, b)
    result = _emit_binary(e, symbol, a, b, ty)
    if ty is UINT and e.rules.fits_signed(symbol, left, right):
        return e.cast_exactly(result, INT)
    return result


def _are_python_ints(*numbers: Number) -> bool:
    return all(ty.is_python_int or ty is BOOL for ty in map(scalar, numbers))


def _emit_binary(e: Emitter, symbol: str, a: Value, b: Value, ty: Scalar) -> Value:
    """Emit an operator on two numbers in the type `ty`, with the checks that Python would make."""
    if symbol in _OPS:
        convert = e.cast_exactly if ty.is_python_int else e.implicit_cast
        emit = e.op if symbol in BITWISE else e.arithmetic
        return emit(_OPS[symbol], ty, convert(a, ty), convert(b, ty))
    if symbol in SHIFTS:
        return _shift(e, symbol, a, b, ty)
    if symbol == "**":
        if ty is FLOAT and _are_python_ints(require_number(a, symbol), require_number(b, symbol)):
            if e.checks_overflow:
                e.check(e.truth(a), ZeroDivisionError, "zero cannot be raised to a negative power")
        return _power(e, e.coerce(a, ty), b, ty)
    a, b = e.implicit_cast(a, ty), e.implicit_cast(b, ty)
    if ty.is_integer and e.checks:
        what = "division" if symbol == "//" else "modulo"
        e.check(e.truth(b), ZeroDivisionError, f"integer {what} by zero")
    if symbol == "//" and ty is INT:  # the minimum `int` divided by -1 overflows
        return e.arithmetic(mir.FloorDivOp, ty, a, b)
    return e.op(mir.FloorDivOp if symbol == "//" else mir.ModOp, ty, a, b)


def _divide_ints(e: Emitter, a: Value, b: Value) -> Value:
    """Emit Python's `/` on two integers, which rounds the exact quotient once."""
    if e.checked:
        e.check(e.truth(b), ZeroDivisionError, "division by zero")
    is_power_of_two = isinstance(b, Static) and int(b.value).bit_count() == 1
    if is_power_of_two or any(
        isinstance(x, Static) and not -(2**63) <= x.value < 2**64 for x in (a, b)
    ):
        return e.op(mir.DivOp, FLOAT, e.cast(a, FLOAT), e.cast(b, FLOAT))
    return e.call(numbers.true_divide, a, b)


def _fold(e: Emitter, symbol: str, a: Static, b: Static, ty: Scalar) -> Static | None:
    """Compute an operator on two constants. None means that it must fail at run time instead."""
    ty = INT if ty is UINT else ty
    if ty is INT and not scalar(b).weak and symbol in SHIFTS and b.value < 0:
        return Static(-1 if symbol == ">>" and a.value < 0 else 0)
    left, right = a.value, b.value
    if ty is FLOAT and _are_python_ints(a, b) and e.hooks.has_python_numbers:
        quotient = folding.divide(symbol, int(left), int(right))
        return None if quotient is None else Static(quotient)
    if ty is not INT:
        left = require_constant(e.implicit_cast(a, ty), symbol)
        if symbol not in SHIFTS:
            right = require_constant(e.implicit_cast(b, ty), symbol)
    folded = folding.binary(symbol, left, right, ty)
    return None if folded is None else Static(folded)


def _is_not_negative(e: Emitter, number: Value) -> Value:
    if isinstance(number, Static):
        return Static(bool(number.value >= 0))
    if (ty := scalar_type(number)).kind != "i":
        return Static(True)
    return e.op(mir.CmpOp, BOOL, number, e.cast(ZERO, ty), predicate="ge")


def _shift(e: Emitter, symbol: str, value: Value, count: Value, ty: Scalar) -> Value:
    count_type = number_type_of(count)
    if ty.is_python_int and count_type is INT and e.checks:
        e.check(_is_not_negative(e, count), ValueError, "negative shift count")
    if isinstance(count, Static):
        count = Static(max(-1, min(int(count.value), 64)))
    elif count_type is BOOL:
        count = e.cast(count, INT)
    if symbol == "<<":
        return e.arithmetic(mir.ShlOp, ty, e.cast_exactly(value, ty), count)
    return e.op(mir.ShrOp, ty, e.implicit_cast(value, ty), count)


def _power(e: Emitter, base: Value, exponent: Value, ty: Scalar) -> Value:
    """Emit `**`. A constant exponent becomes a chain of multiplications, by repeated squaring."""
    power = to_python_number(exponent.value) if isinstance(exponent, Static) else None
    one = e.cast(ONE, ty)
    if ty.is_float:
        if power == -1:
            return e.op(mir.DivOp, ty, one, base)
        # Up to the fourth power, multiplying is as accurate as libdevice's pow, and far faster.
        if power not in range(5):
            return e.op(mir.MathOp, ty, base, e.cast(exponent, ty), function="pow")
    elif power is None:
        if e.checks:
            message = "an integer cannot be raised to the negative power {}"
            e.check(_is_not_negative(e, exponent), ValueError, message, exponent)
        return e.call(numbers.integer_power, base, e.cast(exponent, U64), e.materialise(one))
    else:
        e.implicit_cast(exponent, ty)  # raises an error if the exponent does not fit
    if power == 0:
        return e.materialise(one)
    assert power is not None
    result = base
    for bit in f"{int(power):b}"[1:]:
        result = e.arithmetic(mir.MulOp, ty, result, result)
        result = e.arithmetic(mir.MulOp, ty, result, base) if bit == "1" else result
    return result


def _fold_objects(symbol: str, a: Static, b: Static) -> Static | None:
    """Apply an operator to constant strings, flags or annotations. None for other constants."""
    hosts = a.value, b.value
    if symbol == "+":
        applies = all(isinstance(host, str) for host in hosts)
    elif symbol == "*":
        applies = {type(host) for host in hosts} == {str, int} and all(
            (host if isinstance(host, int) else len(host)) <= MAX_TUPLE for host in hosts
        )
    elif any(isinstance(host, Flag) for host in hosts):
        are_alike = type(a.value) is type(b.value) or all(isinstance(host, int) for host in hosts)
        applies = are_alike and symbol in BITWISE
    else:
        applies = (
            symbol == "|"
            and all(isinstance(host, type | NoneType) or typing.get_origin(host) for host in hosts)
            and hosts != (None, None)
        )
    try:
        return Static(folding.OPERATORS[symbol](*hosts)) if applies else None
    except ValueError as error:  # a flag's class refuses the bits
        raise CompileError(str(error)) from None


def _dot(e: Emitter, a: Value, b: Value) -> Value:
    """Emit `a @ b`, the dot product of two vectors or arrays."""
    if not (vector_type(a) and vector_type(b)):
        return e.call(np.matmul, a, b)
    # As in NumPy, 16-bit floats are multiplied and added in f32, and rounded once.
    ty = e.rules.binary("*", element_or_number(a, "@"), element_or_number(b, "@"))
    if ty.is_half:
        a, b = e.cast(a, F32), e.cast(b, F32)
    return e.cast(reduce(partial(binary, e, "+"), e.elements(binary(e, "*", a, b))), ty)


def _complex_arithmetic(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    part_type, (w, x, y, z) = complexes.promote_parts(e, symbol, a, b)
    if symbol in ("+", "-"):
        return complexes.make(e, part_type, (binary(e, symbol, w, y), binary(e, symbol, x, z)))
    if symbol == "**" and b == Static(2):
        return complexes.apply(e, complex_math.multiply, symbol, a, a)
    functions = {"*": complex_math.multiply, "/": complex_math.divide, "**": complex_math.power}
    if symbol not in functions:
        raise complexes.undefined_error(symbol)
    return complexes.apply(e, functions[symbol], symbol, a, b)


def _tuple_arithmetic(symbol: str, a: Value, b: Value) -> Value:
    """Concatenate or repeat tuples or lists."""
    left, right = as_tuple(a), as_tuple(b)
    count = b if left else a
    is_list = {side.kind is LIST for side in (left, right) if side}
    if symbol == "+" and left and right and len(is_list) == 1:
        items, times = left.items + right.items, 1
    elif (
        symbol == "*" and (sequence := left or right) and number_type_of(count) not in (None, FLOAT)
    ):
        items, times = sequence.items, int(require_constant(count, "the number of repeats"))
    else:
        raise CompileError(
            f"{symbol} cannot combine {type_of(a)} and {type_of(b)}",
            "for arithmetic by element, use tn.Vector",
        )
    # This is just enough to pass the limit, for which `tuple_of` raises the error.
    repeats = max(0, min(times, MAX_TUPLE // max(len(items), 1) + 2))
    return make_aggregate(items * repeats, LIST if True in is_list else None)


def unary(e: Emitter, symbol: str, value: Value) -> Value:
    """Compile `+value`, `-value` or `~value`."""
    if overloaded := e.call_special_method(
        _UNARY_METHODS[symbol], value := e.unwrap_optional(value)
    ):
        return overloaded
    if e.tiles and (tile := e.tiles.unary(e, symbol, value)):
        return tile
    if symbol == "~" and isinstance(flag := host_of(value), Flag):
        return Static(~flag)
    if symbol == "~" and (cls := flags.class_of(value)):
        return flags.invert(e, cls, value)
    if isinstance(value, Aggregate) and complexes.is_complex(value) and symbol != "~":
        return value.map(partial(unary, e, symbol))
    if vector_type(value):
        return e.map_elements(partial(unary, e, symbol), value)
    ty = e.rules.unary(symbol, require_number(value, f"unary {symbol}"))
    value = e.cast(value, ty) if isinstance(value, Static) else e.cast_exactly(value, ty)
    if symbol == "+":
        return value
    if isinstance(value, Static):
        host = to_python_number(value.value)
        result = -host if symbol == "-" else not host if ty is BOOL else ~host
        return Static(folding.convert(result, ty))
    return e.arithmetic(mir.NegOp, ty, value) if symbol == "-" else e.op(mir.NotOp, ty, value)


def negate(e: Emitter, value: Value) -> Value:
    """Compile `not value`."""
    return unary(e, "~", e.truth(value))


def any_of(e: Emitter, values: Iterable[Value]) -> Value:
    """Emit the `or` of the values' truths, with no short circuit."""
    truths: list[Value] = [*map(e.truth, values)] or [Static(False)]
    return reduce(partial(binary, e, "|"), truths)


def all_of(e: Emitter, values: Iterable[Value]) -> Value:
    """Emit the `and` of the values' truths, with no short circuit."""
    truths: list[Value] = [*map(e.truth, values)] or [Static(True)]
    return reduce(partial(binary, e, "&"), truths)
