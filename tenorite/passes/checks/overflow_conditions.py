"""Emits the conditions of overflow checks, as comparisons with constants wherever it can.

The range analysis can prove such comparisons, learn from them and hoist them, and they are several
times cheaper than the general test of a product.
"""

from functools import partial, reduce
from typing import TypeAlias

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.demanded_bits import WORD_BITS, DemandedBits
from tenorite.analysis.intervals import I64, U64, Interval
from tenorite.dialects import mir
from tenorite.passes.mir_builder import MirBuilder
from tenorite.types import core

Condition: TypeAlias = SSAValue | bool
"""A condition to compute at run time, or its value if that is already known."""

_ANY = I64.union(U64)


class ConditionBuilder(MirBuilder):
    """A builder of conditions, which folds those whose values are known."""

    def __init__(self, block: Block, location: LocationAttr, bits: DemandedBits) -> None:
        super().__init__(block, location)
        self._bits = bits

    def _as_value(self, condition: Condition) -> SSAValue:
        return self.constant(condition, mir.BOOL) if isinstance(condition, bool) else condition

    def check(self, condition: Condition, message: str, *values: SSAValue) -> None:
        """Emit a check that raises `OverflowError`. `values` fill the message's fields."""
        if condition is not True:
            operands = self._as_value(condition), *values
            self.emit(mir.AssertOp, operands, error="OverflowError", message=message)

    def store_flag(self, condition: Condition, slot: SSAValue) -> None:
        self.store(self._as_value(condition), slot)

    def all_of(self, *conditions: Condition) -> Condition:
        return self._combine(mir.AndOp, False, conditions)

    def any_of(self, *conditions: Condition) -> Condition:
        return self._combine(mir.OrOp, True, conditions)

    def _combine(
        self, op_type: type[Operation], absorbing: bool, conditions: tuple[Condition, ...]
    ) -> Condition:
        if any(condition is absorbing for condition in conditions):
            return absorbing
        values = [condition for condition in conditions if not isinstance(condition, bool)]
        return reduce(partial(self.binary, op_type), values) if values else not absorbing

    def choose(self, condition: SSAValue, if_true: Condition, if_false: Condition) -> Condition:
        if if_true is if_false:
            return if_true
        return self.select(condition, self._as_value(if_true), self._as_value(if_false))

    def within(self, value: SSAValue, allowed: Interval) -> Condition:
        low, high = self._bits.ranges.interval(value)
        if max(low, allowed.low) > min(high, allowed.high):
            return False
        return self.all_of(
            low >= allowed.low or self.compare("ge", value, allowed.low),
            high <= allowed.high or self.compare("le", value, allowed.high),
        )

    def top_bit_is_clear(self, value: SSAValue) -> Condition:
        return self.has_only_low_bits(value, WORD_BITS - 1)

    def has_only_low_bits(self, value: SSAValue, count: int) -> Condition:
        return count == WORD_BITS or self.within(value, Interval(0, (1 << count) - 1))

    def is_power_of_two(self, value: SSAValue, max_exponent: int) -> Condition:
        higher_bits = self.binary(mir.AndOp, value, self.binary(mir.SubOp, value, 1))
        in_range = self.within(value, Interval(1, 1 << max_exponent))
        return self.all_of(in_range, self.compare("eq", higher_bits, 0))

    def float_fits(self, value: SSAValue, signed: bool) -> Condition:
        """Emit whether a float's integer part fits 64 bits."""
        above = self.compare("ge", value, I64.low) if signed else self.compare("gt", value, -1)
        return self.all_of(above, self.compare("lt", value, 2.0 ** (WORD_BITS - signed)))

    def modulo_word(self, value: SSAValue) -> SSAValue:
        """Reduce a finite float modulo 2^64, so that its integer part fits `si64`."""
        ty = value.type
        scaled = self.binary(mir.MulOp, value, 2.0**-WORD_BITS)
        quotient = self.value(mir.MathOp, ty, scaled, function="rint")
        modulus = self.constant(-(2.0**WORD_BITS), ty)
        remainder = self.value(mir.MathOp, ty, quotient, modulus, value, function="fma")
        is_too_large = self.compare("eq", remainder, 2.0 ** (WORD_BITS - 1))
        return self.select(is_too_large, self.constant(I64.low, ty), remainder)

    def no_overflow(self, op: Operation, signed: bool) -> Condition:
        """Emit whether an op's exact result fits, with its operands read as signed or unsigned."""
        limits = I64 if signed else U64
        if isinstance(op, mir.NegOp | mir.MathOp):
            return self.within(op.operands[0], Interval(I64.low + 1, I64.high))
        if isinstance(op, mir.FloorDivOp):
            return self.any_of(self.compare("ne", op.lhs, I64.low), self.compare("ne", op.rhs, -1))
        is_shift = isinstance(op, mir.ShlOp)
        left, right = map(self._bits.exact_constant, op.operands)
        # Reinterpret the constants in the chosen signedness.
        if left is not None:
            left = (left - limits.low) % 2**WORD_BITS + limits.low
        if right is not None and not is_shift:
            right = (right - limits.low) % 2**WORD_BITS + limits.low
        ty = mir.encode(core.I64 if signed else core.U64)
        lhs = self.convert(op.operands[0], ty)
        rhs = op.operands[1] if is_shift else self.convert(op.operands[1], ty)
        if right is not None:
            return self.within(lhs, _safe_left_operands(op, right, limits))
        if left is not None:
            return self.within(rhs, _safe_right_operands(op, left, limits))
        return self.value(mir.FitsOp, mir.BOOL, lhs, rhs, operation=op.name.removeprefix("mir."))


def _safe_factors(factor: int, limits: Interval) -> Interval:
    """Return the numbers whose product with `factor` is within the limits."""
    if factor == 0:
        return _ANY
    low, high = limits if factor > 0 else limits[::-1]
    return Interval(-(-low // factor), high // factor)


def _safe_left_operands(op: Operation, right: int, limits: Interval) -> Interval:
    """Return the left operands for which the result is within the limits."""
    if isinstance(op, mir.ShlOp):  # a negative count shifts every bit out
        return _safe_factors(1 << min(right, WORD_BITS) if right >= 0 else 0, limits)
    if isinstance(op, mir.MulOp):
        return _safe_factors(right, limits)
    offset = right if isinstance(op, mir.AddOp) else -right
    return Interval(limits.low - offset, limits.high - offset)


def _safe_right_operands(op: Operation, left: int, limits: Interval) -> Interval:
    """Return the right operands for which the result is within the limits."""
    if isinstance(op, mir.ShlOp):
        counts = (n for n in range(WORD_BITS) if limits.low <= left << n <= limits.high)
        return Interval(_ANY.low, max(counts)) if left else _ANY
    if isinstance(op, mir.SubOp):
        return Interval(left - limits.high, left - limits.low)
    return _safe_left_operands(op, left, limits)
