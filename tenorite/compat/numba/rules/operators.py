"""numba's operators. Each converts its operands, and most then use the native operator."""

from tenorite.compat.numba.rules import library, numbers, promotion
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.typing_rules import BITWISE, SHIFTS
from tenorite.frontend.core.values import Aggregate, Value, as_tuple, is_constant
from tenorite.frontend.semantics import comparisons, complexes
from tenorite.frontend.semantics import operators as native
from tenorite.types.core import BOOL, F64, INT, Scalar, Static

_MAX_UNROLLED_EXPONENT = 0x10000
"""Up to this constant exponent, a power is unrolled into multiplications."""
_MIN_INT = Static(-(2**63))


def unary(e: Emitter, symbol: str, value: Value) -> Value | None:
    (value,), types = numbers.as_reals(e, [value])
    if not types or types[0].is_float or (types[0] is BOOL and symbol == "~"):
        return None
    # The result wraps in the narrow type, and is widened afterwards.
    result = numbers.wrap_constant(native.unary(e, symbol, e.cast(value, types[0])))
    return e.cast(result, promotion.arithmetic_type(*types))


def binary(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    (a, b), types = numbers.as_reals(e, (a, b))
    if not types:
        pair = _as_complex_pair(e, a, b)
        if pair and symbol == "**" and b == Static(2):
            pair[1] = b
        return native.binary(e, symbol, *pair) if pair else None
    left, right = types
    ty = promotion.arithmetic_type(left, right)
    if symbol in (*BITWISE, *SHIFTS) and (
        ty.is_float or (left is right is BOOL and symbol in BITWISE)
    ):
        return None
    if symbol in SHIFTS:
        ty, count = promotion.arithmetic_type(left), numbers.rules_of(e).shift_count(e, b)
        # With a sized type, the native rules accept a count that is out of range.
        shifted = native.binary(e, symbol, e.cast(a, ty.sized), numbers.to_sized(e, count))
        return e.cast(shifted, ty)
    if symbol == "**":
        return _power(e, a, b, left, right)
    if symbol == "/" and not ty.is_float:
        ty = F64
    if symbol in ("//", "%"):
        return divide(e, symbol, a, b, ty)
    a, b = numbers.cast_all(e, (a, b), ty)
    if symbol == "/":
        numbers.rules_of(e).check_divisor(e, b)
    return numbers.wrap_constant(native.binary(e, symbol, a, b))


def _as_complex_pair(e: Emitter, a: Value, b: Value) -> list[Value] | None:
    return numbers.as_complex(e, (a, b)) if any(map(complexes.is_complex, (a, b))) else None


def divide(e: Emitter, symbol: str, a: Value, b: Value, ty: Scalar) -> Value:
    """Emit `//` or `%` in the given type."""
    a, b = numbers.cast_all(e, (a, b), promotion.float_type(ty) if ty.is_float else ty)
    numbers.rules_of(e).check_divisor(e, b)
    if ty.is_float:
        if is_constant(a) and is_constant(b):
            return native.binary(e, symbol, a, b)
        numbers.rules_of(e).check_remainder(e, a, b)
        fused = Static(numbers.rules_of(e).uses_fma)
        return e.call(library.modulo if symbol == "%" else library.floor_divide, a, b, fused)
    # Division by zero gives 0, and so does the minimum integer divided by -1.
    zero, one = (e.cast(Static(n), ty) for n in (0, 1))
    special_cases = [comparisons.compare(e, "==", b, zero)]
    if ty is INT and symbol == "//" and (b == Static(-1) or not isinstance(b, Static)):
        overflow = ((a, _MIN_INT), (b, Static(-1)))
        special_cases.append(
            native.all_of(e, (comparisons.compare(e, "==", x, y) for x, y in overflow))
        )
    divisor = _select(e, special_cases[0], one, b)
    result = numbers.wrap_constant(native.binary(e, symbol, a, divisor))
    return result if symbol == "%" else _select(e, native.any_of(e, special_cases), zero, result)


def _select(e: Emitter, condition: Value, if_true: Value, if_false: Value) -> Value:
    if isinstance(condition, Static):
        return if_true if condition.value else if_false
    return e.select(condition, if_true, if_false)


def _power(e: Emitter, a: Value, b: Value, left: Scalar, right: Scalar) -> Value:
    if right.is_float:
        a, b = numbers.cast_all(e, (a, b), promotion.float_type(left, right))
        return native.binary(e, "**", a, b)
    ty = promotion.float_type(left) if left.is_float else promotion.arithmetic_type(left, right)
    base, one = numbers.cast(e, a, ty), e.cast(Static(1), ty)
    if not (isinstance(b, Static) and abs(count := int(b.value)) <= _MAX_UNROLLED_EXPONENT):
        exponent = e.cast(b, promotion.arithmetic_type(right))
        return e.call(library.power, *map(e.materialise, (base, exponent, one)))
    # Square and multiply in numba's order, which decides the rounding.
    result: Value | None = None
    for position, bit in enumerate(f"{abs(count):b}"[::-1]):
        base = numbers.wrap_constant(native.binary(e, "*", base, base)) if position else base
        if bit == "1":
            result = numbers.wrap_constant(native.binary(e, "*", result, base)) if result else base
    return e.call(library.reciprocal, e.materialise(result or one)) if count < 0 else result or one


def compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    if symbol.startswith("is"):
        return None
    if symbol.endswith("in"):
        if not (container := as_tuple(b)):
            return None
        is_member = native.any_of(e, (_compare(e, "==", a, item) for item in container.items))
        return is_member if symbol == "in" else native.negate(e, is_member)
    return _compare(e, symbol, a, b)


def _compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    left, right = numbers.real_type_of(a), numbers.real_type_of(b)
    if left and right:
        a, b = numbers.cast_all(e, (a, b), promotion.comparison_type(left, right))
    elif pair := _as_complex_pair(e, a, b):
        a, b = pair
    elif isinstance(a, Aggregate) or isinstance(b, Aggregate):
        a, b = numbers.to_sized(e, a), numbers.to_sized(e, b)
    return comparisons.compare(e, symbol, a, b)
