"""numba's operators. Each converts its operands, and then most are our own."""

from tenorite.compat.numba.rules import library, numbers, promotion
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.typing_rules import BITWISE, SHIFTS
from tenorite.frontend.core.values import Aggregate, Value, as_tuple, is_constant
from tenorite.frontend.semantics import comparisons, complexes
from tenorite.frontend.semantics import operators as native
from tenorite.types.core import BOOL, F32, F64, INT, Scalar, Static

_MOST_MULTIPLIED = 0x10000
_LEAST = Static(-(2**63))


def unary(e: Emitter, symbol: str, value: Value) -> Value | None:
    (value,), found = numbers.types_of(e, [value])
    if not found or found[0].is_float or (found[0] is BOOL and symbol == "~"):
        return None
    # It wraps in the narrow type, and is widened afterwards.
    result = numbers.wrapped(native.unary(e, symbol, e.cast(value, found[0])))
    return e.cast(result, promotion.arithmetic(found[0], found[0]))


def binary(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    (a, b), found = numbers.types_of(e, (a, b))
    if not found:
        if not (complexes.is_complex(a) or complexes.is_complex(b)):
            return None
        pair = numbers.as_complex(e, (a, b))
        if pair and symbol == "**" and b == Static(2):
            pair[1] = b
        return native.binary(e, symbol, *pair) if pair else None
    left, right = found
    of = promotion.arithmetic(left, right)
    if symbol in (*BITWISE, *SHIFTS) and (
        of.is_float or (left is right is BOOL and symbol in BITWISE)
    ):
        return None
    if symbol in SHIFTS:
        of, count = promotion.arithmetic(left, left), numbers.rules_of(e).shift_count(e, b)
        # Under a sized type, a count that is out of range is no error.
        shifted = native.binary(e, symbol, e.cast(a, of.sized), numbers.sized(e, count))
        return e.cast(shifted, of)
    if symbol == "**":
        return _power(e, a, b, left, right)
    if symbol == "/" and not of.is_float:
        of = F64
    if symbol in ("//", "%"):
        return divide(e, symbol, a, b, of)
    a, b = numbers.casts(e, (a, b), of)
    if symbol == "/":
        numbers.rules_of(e).check_divisor(e, b)
    return numbers.wrapped(native.binary(e, symbol, a, b))


def divide(e: Emitter, symbol: str, a: Value, b: Value, of: Scalar) -> Value:
    a, b = numbers.casts(e, (a, b), promotion.floating(of, least=F32) if of.is_float else of)
    numbers.rules_of(e).check_divisor(e, b)
    if of.is_float:
        if is_constant(a) and is_constant(b):
            return native.binary(e, symbol, a, b)
        numbers.rules_of(e).check_remainder(e, a, b)
        fused = Static(numbers.rules_of(e).fuses)
        return e.call(library.modulo if symbol == "%" else library.floor_divide, a, b, fused)
    # By zero it gives 0; as does the least integer over -1.
    zero, one = (e.cast(Static(n), of) for n in (0, 1))
    fails = [comparisons.compare(e, "==", b, zero)]
    if of is INT and symbol == "//" and (b == Static(-1) or not isinstance(b, Static)):
        ends = ((a, _LEAST), (b, Static(-1)))
        fails.append(native.all_of(e, (comparisons.compare(e, "==", *each) for each in ends)))
    divisor = _choice(e, fails[0], one, b)
    result = numbers.wrapped(native.binary(e, symbol, a, divisor))
    return result if symbol == "%" else _choice(e, native.any_of(e, fails), zero, result)


def _choice(e: Emitter, condition: Value, if_true: Value, if_false: Value) -> Value:
    if isinstance(condition, Static):
        return if_true if condition.value else if_false
    return e.select(condition, if_true, if_false)


def _power(e: Emitter, a: Value, b: Value, left: Scalar, right: Scalar) -> Value:
    if right.is_float:
        return native.binary(
            e, "**", *numbers.casts(e, (a, b), promotion.floating(left, right, least=F32))
        )
    of = promotion.floating(left, least=F32) if left.is_float else promotion.arithmetic(left, right)
    (base,), one = numbers.casts(e, [a], of), e.cast(Static(1), of)
    if not (isinstance(b, Static) and abs(count := int(b.value)) <= _MOST_MULTIPLIED):
        exponent = e.cast(b, promotion.arithmetic(right, right))
        return e.call(
            library.power, e.materialise(base), e.materialise(exponent), e.materialise(one)
        )
    # In numba's order, which decides the rounding.
    result: Value | None = None
    for at, bit in enumerate(f"{abs(count):b}"[::-1]):
        base = numbers.wrapped(native.binary(e, "*", base, base)) if at else base
        if bit == "1":
            result = numbers.wrapped(native.binary(e, "*", result, base)) if result else base
    return e.call(library.inverse, e.materialise(result or one)) if count < 0 else result or one


def compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    if symbol.startswith("is"):
        return None
    if symbol.endswith("in"):
        if not (whole := as_tuple(b)):
            return None
        found = native.any_of(e, (_compare(e, "==", a, each) for each in whole.items))
        return found if symbol == "in" else native.negate(e, found)
    return _compare(e, symbol, a, b)


def _compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    left, right = numbers.type_of(a), numbers.type_of(b)
    if left and right:
        a, b = numbers.casts(e, (a, b), promotion.comparison(left, right))
    elif (complexes.is_complex(a) or complexes.is_complex(b)) and (
        pair := numbers.as_complex(e, (a, b))
    ):
        a, b = pair
    elif isinstance(a, Aggregate) or isinstance(b, Aggregate):
        a, b = numbers.sized(e, a), numbers.sized(e, b)
    return comparisons.compare(e, symbol, a, b)
