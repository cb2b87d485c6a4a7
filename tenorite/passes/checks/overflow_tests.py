"""Emits the conditions of overflow checks, as comparisons with constants wherever it can.

The range analysis can prove those, learn from them and hoist them, and they are several times
cheaper than the general test of a product.
"""

from typing import TypeAlias

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.analysis.demanded_bits import WORD, DemandedBits
from tenorite.analysis.intervals import I64, U64, Interval
from tenorite.dialects import mir
from tenorite.ir.builder import Builder
from tenorite.ir.value_ops import number
from tenorite.types import core

Test: TypeAlias = SSAValue | bool
"""A condition, or its outcome if that is known."""

_UNSIGNED = mir.encode(core.U64)


class Tests(Builder):
    def __init__(self, block: Block, location: LocationAttr, bits: DemandedBits) -> None:
        super().__init__(block, location)
        self._bits = bits

    def constant(self, value: float, of: Attribute) -> SSAValue:
        return self.value(mir.ConstantOp, of, value=number(value, of))

    def _as_value(self, test: Test) -> SSAValue:
        return self.constant(test, mir.BOOL) if isinstance(test, bool) else test

    def check(self, test: Test, message: str, *values: SSAValue) -> None:
        if test is not True:
            operands = self._as_value(test), *values
            self.emit(mir.AssertOp, operands, error="OverflowError", message=message)

    def store(self, test: Test, slot: SSAValue) -> None:
        self.emit(mir.StoreOp, (self._as_value(test), slot))

    def both(self, *tests: Test) -> Test:
        return self._combine(mir.AndOp, False, tests)

    def either(self, *tests: Test) -> Test:
        return self._combine(mir.OrOp, True, tests)

    def _combine(self, kind: type[Operation], decisive: bool, tests: tuple[Test, ...]) -> Test:
        if any(test is decisive for test in tests):
            return decisive
        result: Test = not decisive
        for test in tests:
            if not isinstance(test, bool):
                is_first = isinstance(result, bool)
                result = test if is_first else self.value(kind, mir.BOOL, result, test)  # type: ignore[arg-type]
        return result

    def choice(self, condition: SSAValue, if_true: Test, if_false: Test) -> Test:
        if if_true is if_false:
            return if_true
        arms = map(self._as_value, (if_true, if_false))
        return self.value(mir.SelectOp, mir.BOOL, condition, *arms)

    def compare(self, predicate: str, value: SSAValue, bound: float) -> SSAValue:
        other = self.constant(bound, value.type)
        return self.value(mir.CmpOp, mir.BOOL, value, other, predicate=predicate)

    def within(self, value: SSAValue, allowed: Interval) -> Test:
        low, high = self._bits.ranges.of(value)
        if max(low, allowed.low) > min(high, allowed.high):
            return False
        return self.both(
            low >= allowed.low or self.compare("ge", value, allowed.low),
            high <= allowed.high or self.compare("le", value, allowed.high),
        )

    def top_bit_is_clear(self, value: SSAValue) -> Test:
        return self.has_only_low_bits(value, WORD - 1)

    def has_only_low_bits(self, value: SSAValue, count: int) -> Test:
        return count == WORD or self.within(value, Interval(0, (1 << count) - 1))

    def is_power_of_two(self, value: SSAValue, max_exponent: int) -> Test:
        below = self.value(mir.SubOp, value.type, value, self.constant(1, value.type))
        shared = self.value(mir.AndOp, value.type, value, below)
        in_range = self.within(value, Interval(1, 1 << max_exponent))
        return self.both(in_range, self.compare("eq", shared, 0))

    def float_fits(self, value: SSAValue, signed: bool) -> Test:
        """Whether a float's whole part fits 64 bits."""
        above = self.compare("ge", value, I64.low) if signed else self.compare("gt", value, -1)
        return self.both(above, self.compare("lt", value, 2.0 ** (WORD - signed)))

    def modulo_word(self, value: SSAValue) -> SSAValue:
        """A finite float with the same low 64 bits in its whole part, that fits `si64`."""
        of = value.type
        scaled = self.value(mir.MulOp, of, value, self.constant(2.0**-WORD, of))
        turns = self.value(mir.MathOp, of, scaled, function="rint")
        rest = self.value(
            mir.MathOp, of, turns, self.constant(-(2.0**WORD), of), value, function="fma"
        )
        is_last = self.compare("eq", rest, 2.0 ** (WORD - 1))
        return self.value(mir.SelectOp, of, is_last, self.constant(I64.low, of), rest)

    def no_overflow(self, op: Operation, signed: bool) -> Test:
        """Whether the op's exact result fits, with its operands read as signed or as unsigned."""
        limits = I64 if signed else U64
        if isinstance(op, mir.NegOp | mir.MathOp):
            return self.within(op.operands[0], Interval(I64.low + 1, I64.high))
        if isinstance(op, mir.FloorDivOp):
            return self.either(self.compare("ne", op.lhs, I64.low), self.compare("ne", op.rhs, -1))
        is_shift = isinstance(op, mir.ShlOp)
        left, right = map(self._bits.constant, op.operands)
        if left is not None:
            left = (left - limits.low) % 2**WORD + limits.low
        if right is not None and not is_shift:
            right = (right - limits.low) % 2**WORD + limits.low
        lhs = self._reinterpret(op.operands[0], signed)
        rhs = op.operands[1] if is_shift else self._reinterpret(op.operands[1], signed)
        if right is not None:
            return self.within(lhs, _left_operands(op, right, limits))
        if left is not None:
            return self.within(rhs, _right_operands(op, left, limits))
        return self.value(mir.FitsOp, mir.BOOL, lhs, rhs, operation=op.name.removeprefix("mir."))

    def _reinterpret(self, value: SSAValue, signed: bool) -> SSAValue:
        of = mir.INDEX if signed else _UNSIGNED
        return value if value.type == of else self.value(mir.ConvertOp, of, value)


_ANY = I64.hull(U64)


def _factors(known: int, limits: Interval) -> Interval:
    if known == 0:
        return _ANY
    low, high = limits if known > 0 else limits[::-1]
    return Interval(-(-low // known), high // known)


def _left_operands(op: Operation, right: int, limits: Interval) -> Interval:
    """The left operands for which the result is within the limits."""
    if isinstance(op, mir.ShlOp):  # a negative count shifts every bit out
        return _factors(1 << min(right, WORD) if right >= 0 else 0, limits)
    if isinstance(op, mir.MulOp):
        return _factors(right, limits)
    offset = right if isinstance(op, mir.AddOp) else -right
    return Interval(limits.low - offset, limits.high - offset)


def _right_operands(op: Operation, left: int, limits: Interval) -> Interval:
    """The right operands for which the result is within the limits."""
    if isinstance(op, mir.ShlOp):
        counts = (n for n in range(WORD) if limits.low <= left << n <= limits.high)
        return Interval(_ANY.low, max(counts)) if left else _ANY
    if isinstance(op, mir.SubOp):
        return Interval(left - limits.high, left - limits.low)
    return _left_operands(op, left, limits)
