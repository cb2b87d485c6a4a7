"""Python's operators, on numbers, vectors, tuples and constants."""

import operator
from collections.abc import Iterable, Sequence
from functools import partial, reduce

from xdsl.ir import Operation

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend import folding, prelude
from tenorite.frontend.emitter import Emitter, common_width, integer_of, number_of
from tenorite.frontend.rules import SHIFTS, scalar
from tenorite.frontend.values import (
    Tuple,
    Value,
    as_tuple,
    constant,
    is_constant,
    is_immutable,
    type_of,
    unsuited,
    vector_type,
)
from tenorite.lang.annotations import number_type
from tenorite.lang.types import BOOL, FLOAT, INT, U64, Scalar, Static, VectorType, exact

MAX_TUPLE = 1 << 12

_OPS: dict[str, type[Operation]] = {
    "+": mir.AddOp,
    "-": mir.SubOp,
    "*": mir.MulOp,
    "/": mir.DivOp,
    "&": mir.AndOp,
    "|": mir.OrOp,
    "^": mir.XorOp,
}
"""The operators that cannot fail. They take whole vectors, and commute with wrapping."""

PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def binary(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if as_tuple(a) or as_tuple(b):
        return _tuple_arithmetic(symbol, a, b)
    if width := common_width((a, b)):
        if symbol not in _OPS:
            return e.by_element(partial(binary, e, symbol), a, b)
        left, right = (
            vector.element if (vector := vector_type(each)) else number_of(each, symbol)
            for each in (a, b)
        )
        whole = VectorType(e.rules.binary(symbol, left, right), width)
        return e.op(_OPS[symbol], whole, e.coerce(a, whole), e.coerce(b, whole))
    of = e.rules.binary(symbol, number_of(a, symbol), number_of(b, symbol))
    if isinstance(a, Static) and isinstance(b, Static) and (folded := _fold(e, symbol, a, b, of)):
        return folded
    if symbol in _OPS:
        fit = e.convert if of is INT else e.adapt
        return e.op(_OPS[symbol], of, fit(a, of), fit(b, of))
    if symbol in SHIFTS:
        return _shift(e, symbol, a, b, of)
    if symbol == "**":
        return _power(e, e.coerce(a, of), b, of)
    a, b = e.adapt(a, of), e.adapt(b, of)
    if of.is_integer and e.checks:
        what = "division" if symbol == "//" else "modulo"
        e.check(e.truth(b), ZeroDivisionError, f"integer {what} by zero")
    return e.op(mir.FloorDivOp if symbol == "//" else mir.ModOp, of, a, b)


def _fold(e: Emitter, symbol: str, a: Static, b: Static, of: Scalar) -> Static | None:
    if of is INT and not scalar(b).weak and symbol in SHIFTS and b.value < 0:
        return Static(-1 if symbol == ">>" and a.value < 0 else 0)
    left, right = a.value, b.value
    if of is not INT:
        left = constant(e.adapt(a, of), symbol)
        if symbol not in SHIFTS:
            right = constant(e.adapt(b, of), symbol)
    folded = folding.binary(symbol, left, right, of)
    return None if folded is None else Static(folded)


def _shift(e: Emitter, symbol: str, value: Value, count: Value, of: Scalar) -> Value:
    counted_in = number_type(type_of(count))
    if of is INT and counted_in is INT and e.checks:
        e.check(compare(e, ">=", count, Static(0)), ValueError, "negative shift count")
    if isinstance(count, Static):
        count = Static(max(-1, min(int(count.value), 64)))
    elif counted_in is BOOL:
        count = e.convert(count, INT)
    if symbol == "<<":
        return e.op(mir.ShlOp, of, e.convert(value, of), count)
    return e.op(mir.ShrOp, of, e.adapt(value, of), count)


def _power(e: Emitter, base: Value, exponent: Value, of: Scalar) -> Value:
    known = exact(exponent.value) if isinstance(exponent, Static) else None
    one = e.convert(Static(1), of)
    if of.is_float:
        if known == -1:
            return e.op(mir.DivOp, of, one, base)
        # Up to here, multiplying is as accurate as libdevice's pow, and many times faster.
        if known not in range(5):
            return e.op(mir.MathOp, of, base, e.convert(exponent, of), function="pow")
    elif known is None:
        if e.checks:
            message = "an integer cannot be raised to the negative power {}"
            e.check(compare(e, ">=", exponent, Static(0)), ValueError, message, exponent)
        return e.call(prelude.integer_power, base, e.convert(exponent, U64), e.leaf(one))
    else:
        e.adapt(exponent, of)
    if known == 0:
        return e.leaf(one)
    assert known is not None
    result = base
    for bit in f"{int(known):b}"[1:]:
        result = e.op(mir.MulOp, of, result, result)
        result = e.op(mir.MulOp, of, result, base) if bit == "1" else result
    return result


def _tuple_arithmetic(symbol: str, a: Value, b: Value) -> Value:
    left, right = as_tuple(a), as_tuple(b)
    count = b if left else a
    if symbol == "+" and left and right:
        items, times = left.items + right.items, 1
    elif (
        symbol == "*"
        and (whole := left or right)
        and number_type(type_of(count)) not in (None, FLOAT)
    ):
        items, times = whole.items, int(constant(count, "the number of repeats"))
    else:
        raise CompileError(f"{symbol} cannot combine {type_of(a)} and {type_of(b)}")
    return tuple_of(items * max(0, min(times, MAX_TUPLE // max(len(items), 1) + 2)))


def tuple_of(items: Sequence[Value]) -> Tuple:
    pending, count = list(items), 0
    while pending and (count := count + 1) <= MAX_TUPLE:
        if isinstance(item := pending.pop(), Tuple):
            pending += item.items
    if pending:
        raise CompileError(f"a tuple has at most {MAX_TUPLE} items", "use tn.local")
    return Tuple(tuple(items))


def unary(e: Emitter, symbol: str, value: Value) -> Value:
    if vector_type(value):
        return e.by_element(partial(unary, e, symbol), value)
    of = e.rules.unary(symbol, number_of(value, f"unary {symbol}"))
    value = e.convert(value, of)
    if symbol == "+":
        return value
    if isinstance(value, Static):
        host = exact(value.value)
        result = -host if symbol == "-" else not host if of is BOOL else ~host
        return Static(folding.convert(result, of))
    return e.op(mir.NegOp if symbol == "-" else mir.NotOp, of, value)


def negate(e: Emitter, value: Value) -> Value:
    return unary(e, "~", e.truth(value))


def compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("is not", "not in"):
        return negate(e, compare(e, symbol.replace("not", "").strip(), a, b))
    if symbol == "is":
        return _identical(a, b)
    if symbol == "in":
        return _contains(e, b, a)
    if common_width((a, b)):
        return e.by_element(partial(compare, e, symbol), a, b)
    if number_type(type_of(a)) and number_type(type_of(b)):
        return _compare_numbers(e, symbol, a, b)
    if (left := as_tuple(a)) and (right := as_tuple(b)):
        return _compare_tuples(e, symbol, left, right)
    for each in (a, b):
        if isinstance(each, Static) and not is_immutable(each.value):
            raise unsuited(each, "a {} cannot be compared in a kernel")
    if is_constant(a) and is_constant(b):
        try:
            return Static(bool(_on_host(symbol, constant(a, symbol), constant(b, symbol))))
        except TypeError:
            pass
    raise CompileError(f"{symbol} cannot compare {type_of(a)} with {type_of(b)}")


def _on_host(symbol: str, a: object, b: object) -> object:
    return getattr(operator, PREDICATES[symbol])(a, b)


def _compare_numbers(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    left, right = e.rules.comparison(number_of(a, symbol), number_of(b, symbol))
    if isinstance(a, Static) and isinstance(b, Static):
        hosts = (
            exact(each.value if of.is_integer else folding.convert(each.value, of))
            for each, of in ((a, left), (b, right))
        )
        return Static(_on_host(symbol, *hosts))
    for each, of in ((a, left), (b, right)):
        if isinstance(each, Static) and of.is_integer and not of.holds(int(each.value)):
            # Every value of the type is on the same side of it, so zero will do for the other.
            hosts = (int(each.value) if side is each else 0 for side in (a, b))
            return e.leaf(Static(_on_host(symbol, *hosts)))
    return e.op(
        mir.CmpOp, BOOL, e.convert(a, left), e.convert(b, right), predicate=PREDICATES[symbol]
    )


def _compare_tuples(e: Emitter, symbol: str, a: Tuple, b: Tuple) -> Value:
    """The first pair that differs decides; failing that, the lengths."""
    result: Value = Static(_on_host(symbol, len(a.items), len(b.items)))
    for x, y in reversed(list(zip(a.items, b.items, strict=False))):
        equal = e.truth(compare(e, "==", x, y))
        verdict = Static(symbol == "!=") if symbol in ("==", "!=") else compare(e, symbol, x, y)
        result = e.select(equal, result, verdict)
    return result


def _identical(a: Value, b: Value) -> Static:
    if isinstance(a, Static) and isinstance(b, Static):
        return Static(a.value is b.value)
    if any(isinstance(each, Static) and not number_type(each) for each in (a, b)):
        return Static(False)
    raise CompileError("`is` compares only with None and other compile-time objects", "use ==")


def _contains(e: Emitter, container: Value, item: Value) -> Value:
    if isinstance(container, Static) and isinstance(span := container.value, range):
        integer_of(item, "`in` with a range")
        low, high = (span.start, span.stop - 1) if span.step > 0 else (span.stop + 1, span.start)
        rest = binary(
            e, "%", e.convert(item, U64 if type_of(item) is U64 else INT), Static(abs(span.step))
        )
        tests = (">=", item, low), ("<=", item, high), ("==", rest, span.start % abs(span.step))
        return all_of(
            e, (compare(e, symbol, value, Static(bound)) for symbol, value, bound in tests)
        )
    if (members := as_tuple(container)) is None:
        raise unsuited(container, "`in` needs a tuple or a constant range, not {}")
    return any_of(e, (compare(e, "==", item, member) for member in members.items))


def any_of(e: Emitter, values: Iterable[Value]) -> Value:
    truths: list[Value] = [*map(e.truth, values)] or [Static(False)]
    return reduce(partial(binary, e, "|"), truths)


def all_of(e: Emitter, values: Iterable[Value]) -> Value:
    truths: list[Value] = [*map(e.truth, values)] or [Static(True)]
    return reduce(partial(binary, e, "&"), truths)


def extreme(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    """Python's `min` (<) or `max` (>): the first operand, unless the second beats it."""
    return e.by_element(lambda x, y: e.select(compare(e, symbol, y, x), y, x), a, b)
