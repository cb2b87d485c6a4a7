"""The conversions that users write, and those that a store makes, with Python's errors."""

import math
from dataclasses import replace

from tenorite.dialects import mir
from tenorite.frontend.core.emitter import Emitter, number_of
from tenorite.frontend.core.typing_rules import scalar
from tenorite.frontend.core.values import Value, type_of, vector_type
from tenorite.types.core import BOOL, F32, INT, Scalar, Static, exact, number_type


def element_type(value: Value) -> Scalar | None:
    """The type of a real number, or of a vector's elements."""
    vector = vector_type(value)
    return vector.element if vector else number_type(type_of(value))


def widen_half(e: Emitter, value: Value) -> Value:
    """A 16-bit float, or a vector of them, as `f32`. Any other value is left as it is."""
    of = element_type(value)
    return e.cast(value, F32) if of and of.is_half else value


def cast(e: Emitter, value: Value, to: Scalar) -> Value:
    """What `tn.u8(value)`, `int(value)` and the like give. Only `int` raises."""
    source = element_type(value := e.decay(value))
    if to is INT:
        return e.map_elements(lambda element: _to_int(e, element), value)
    if source and source.is_python_int and to.is_integer and not isinstance(value, Static):
        if e.hooks.has_python_numbers:
            # Unlike the compiler's own conversions, this one needs no more than the bits it keeps.
            vector, sized = vector_type(value), source.sized
            value = e.op(mir.BitcastOp, replace(vector, element=sized) if vector else sized, value)
    return e.cast(value, to)


def _to_int(e: Emitter, value: Value) -> Value:
    of = scalar(number_of(value, "int()"))
    if isinstance(value, Static) and not of.is_float:
        return Static(int(value.value))
    if not of.is_float:
        return value if of.is_python_int else e.cast_exactly(value, INT)
    if not e.checks_overflow:
        return e.cast(value, INT)
    if isinstance(value, Static) and math.isfinite(value.value):
        return Static(int(value.value))
    value = e.materialise(e.cast(value, F32) if of.bits < 32 else value)
    _check_not_nan(e, value)
    size = e.op(mir.MathOp, value.type, value, function="abs")
    message = "cannot convert float infinity to integer"
    e.check(_compare(e, "lt", size, math.inf), OverflowError, message)
    return e.arithmetic(mir.ConvertOp, INT, value)


def for_store(e: Emitter, value: Value, to: Scalar) -> Value:
    """A number or a vector as an array's elements. It must fit an integer type, unless it is a
    sized integer and the elements are unsigned, as in NumPy, or keep all of its bits."""
    if own := e.hooks.stored(e, value, to):
        return own
    of = element_type(value := e.decay(value))
    if not (of and to.is_integer and e.checks_overflow) or of is BOOL:
        return e.cast(value, to)
    if of.is_integer and not of.weak and (to.kind == "u" or of.bits <= to.bits):
        return e.cast(value, to)
    if of.is_python_int and to.bits == 64 and not isinstance(value, Static):
        return e.cast_exactly(value, to)
    for element in e.elements(value) if vector_type(value) else [value]:
        check_range(e, element, *to.limits, f"{{}} is out of bounds for {to}")
    return e.cast(value, to)


def check_range(e: Emitter, value: Value, low: int, high: int, message: str) -> None:
    """Raise `OverflowError` unless a number's whole part is from `low` to `high`."""
    of = scalar(number_of(value, "this"))
    if isinstance(value, Static) and low - 1 < exact(value.value) < high + 1:
        return
    value = e.materialise(e.cast(value, F32) if of.is_float and of.bits < 32 else value)
    of = scalar(number_of(value, "this"))
    if of.is_float:
        _check_not_nan(e, value)
        is_held = float(of.dtype.type(low - 1)) == low - 1
        tests = [("gt", low - 1) if is_held else ("ge", low), ("lt", high + 1)]
    else:
        tests = [(name, end) for name, end in (("ge", low), ("le", high)) if of.holds(end)]
    first, *second = (_compare(e, predicate, value, end) for predicate, end in tests)
    fits = e.op(mir.AndOp, BOOL, first, *second) if second else first
    e.check(fits, OverflowError, message, value)


def _check_not_nan(e: Emitter, value: Value) -> None:
    is_number = e.op(mir.CmpOp, BOOL, value, value, predicate="eq")
    e.check(is_number, ValueError, "cannot convert float NaN to integer")


def _compare(e: Emitter, predicate: str, value: Value, bound: float) -> Value:
    other = e.cast(Static(bound), scalar(number_of(value, "this")))
    return e.op(mir.CmpOp, BOOL, value, other, predicate=predicate)
