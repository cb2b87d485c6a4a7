"""Explicit casts, and the conversions that a store makes. Both raise Python's errors."""

import math
from dataclasses import replace

from tenorite.dialects import mir
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import require_number
from tenorite.frontend.core.typing_rules import scalar
from tenorite.frontend.core.values import Dynamic, Value, type_of, vector_type
from tenorite.types.core import BOOL, F32, INT, Scalar, Static, number_type, to_python_number


def element_type(value: Value) -> Scalar | None:
    """Return the type of a real number or of a vector's elements, and None for other values."""
    vector = vector_type(value)
    return vector.element if vector else number_type(type_of(value))


def widen_half(e: Emitter, value: Value) -> Value:
    """Convert a 16-bit float, or a vector of them, to `f32`. Leave any other value as it is."""
    ty = element_type(value)
    return e.cast(value, F32) if ty and ty.is_half else value


def cast(e: Emitter, value: Value, to: Scalar) -> Value:
    """Compile `tn.u8(value)`, `int(value)` and the like. Only `int` can raise an error."""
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
    ty = scalar(require_number(value, "int()"))
    if isinstance(value, Static) and not ty.is_float:
        return Static(int(value.value))
    if not ty.is_float:
        return value if ty.is_python_int else e.cast_exactly(value, INT)
    if not e.checks_overflow:
        return e.cast(value, INT)
    if isinstance(value, Static) and math.isfinite(value.value):
        return Static(int(value.value))
    value = _checked_float(e, value)
    size = e.op(mir.MathOp, value.type, value, function="abs")
    message = "cannot convert float infinity to integer"
    e.check(_compare(e, "lt", size, math.inf), OverflowError, message)
    return e.arithmetic(mir.ConvertOp, INT, value)


def cast_for_store(e: Emitter, value: Value, to: Scalar) -> Value:
    """Convert a number or a vector to an array's element type.

    The value must fit an integer type. As in NumPy, a sized integer is not checked if the elements
    are unsigned, or keep all of its bits.
    """
    if converted := e.hooks.cast_for_store(e, value, to):
        return converted
    ty = element_type(value := e.decay(value))
    if not (ty and to.is_integer and e.checks_overflow) or ty is BOOL:
        return e.cast(value, to)
    if ty.is_integer and not ty.weak and (to.kind == "u" or ty.bits <= to.bits):
        return e.cast(value, to)
    if ty.is_python_int and to.bits == 64 and not isinstance(value, Static):
        return e.cast_exactly(value, to)
    for element in e.elements(value) if vector_type(value) else [value]:
        check_range(e, element, *to.limits, f"{{}} is out of bounds for {to}")
    return e.cast(value, to)


def check_range(e: Emitter, value: Value, low: int, high: int, message: str) -> None:
    """Emit a check that raises `OverflowError` unless a number's integer part is in the range."""
    ty = _scalar_type(value)
    if isinstance(value, Static) and low - 1 < to_python_number(value.value) < high + 1:
        return
    value = _checked_float(e, value) if ty.is_float else e.materialise(value)
    ty = _scalar_type(value)
    if ty.is_float:
        is_exact = float(ty.dtype.type(low - 1)) == low - 1
        tests = [("gt", low - 1) if is_exact else ("ge", low), ("lt", high + 1)]
    else:
        tests = [(name, end) for name, end in (("ge", low), ("le", high)) if ty.can_represent(end)]
    first, *second = (_compare(e, predicate, value, end) for predicate, end in tests)
    fits = e.op(mir.AndOp, BOOL, first, *second) if second else first
    e.check(fits, OverflowError, message, value)


def _scalar_type(value: Value) -> Scalar:
    return scalar(require_number(value, "this"))


def _checked_float(e: Emitter, value: Value) -> Dynamic:
    """Return a float with at least 32 bits, and emit a check that it is not NaN."""
    value = e.materialise(e.cast(value, F32) if _scalar_type(value).bits < 32 else value)
    is_number = e.op(mir.CmpOp, BOOL, value, value, predicate="eq")
    e.check(is_number, ValueError, "cannot convert float NaN to integer")
    return value


def _compare(e: Emitter, predicate: str, value: Value, bound: float) -> Value:
    other = e.cast(Static(bound), _scalar_type(value))
    return e.op(mir.CmpOp, BOOL, value, other, predicate=predicate)
