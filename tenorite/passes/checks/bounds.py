"""Bounds an index over all the iterations of a loop, by expressions that are invariant in it.

Each variable of the index that varies is replaced, innermost first, by its upper or lower bound.
All reasoning here assumes that the check runs. If it never does, any guard is right.
"""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from tenorite.analysis import affine, intervals
from tenorite.analysis.affine import AffineExpr, Variable
from tenorite.analysis.intervals import I64, Interval, is_i64, type_range
from tenorite.analysis.ranges import ValueRanges
from tenorite.dialects import mir
from tenorite.ir.value_ops import constant_value
from tenorite.passes.checks.invariants import Invariants

_MAX_FACTOR = 2**30
"""The limit on a factor of a product, so that a few products can be added without wrapping."""
_SIZE_RANGE = Interval(-(2**62), 2**62)
"""The limits on an array's size, which need not be tight, since nothing multiplies it."""
_MAX_SUBSTITUTIONS = 40

_LOWER, _UPPER = -1, 1


@dataclass(frozen=True)
class Symbolic:
    """A variable that stands for a product or a floor quotient, which the guard will compute.

    A divisor is positive if the check runs.
    """

    op_type: type[Operation]
    lhs: AffineExpr
    rhs: AffineExpr


class Unbounded(Exception):
    """No condition that can be tested before the loop makes the check pass."""


class LoopBounds:
    """Collects loop-invariant conditions under which one check passes in every iteration.

    The walk of `ranges` must be at the check. The `require` methods raise `Unbounded`.
    """

    def __init__(self, ranges: ValueRanges, invariants: Invariants, is_small: bool) -> None:
        """`is_small` says that the array is small, so that variables may be limited to 32 bits."""
        self._ranges, self._invariants = ranges, invariants
        self._variable_range = intervals.I32 if is_small else Interval(-(2**48), 2**48)
        self._symbolic: dict[Variable, Interval] = {}
        self._substitutions_left = _MAX_SUBSTITUTIONS
        self.conditions: list[AffineExpr] = []
        """If none of these or of the limits is negative, all that was required holds."""
        self.limits: list[AffineExpr] = []
        """Conditions on single variables, which keep the guard's own arithmetic from wrapping."""

    def require_non_negative(self, index: SSAValue) -> None:
        self._require(self._bound_value(index, _LOWER))

    def require_below(self, index: SSAValue, size: SSAValue, gap: int) -> None:
        """Require `index + gap <= size`.

        Together with `require_non_negative`, it also shows that the index has not wrapped.
        """
        if size not in self._invariants:
            raise Unbounded
        upper, size_expr = self._bound_value(index, _UPPER), self._ranges.modular_expr(size)
        size_expr = affine.variable(size) if size_expr.terms else self._ranges.exact_expr(size)
        self._require(size_expr - upper - gap, size)

    def require_unwrapped(self, index: SSAValue) -> None:
        """Require that an index fits 64 bits. It is for one of which only the sign matters."""
        if not self._ranges.fits_i64(self._ranges.modular_expr(index)):
            self._limit(self._bound_value(index, _UPPER))

    def require_no_overflow(self, condition: SSAValue) -> None:
        """Require operands small enough for the condition of an overflow check to hold."""
        match op := condition.owner:
            case mir.AndOp():
                for operand in op.operands:
                    self.require_no_overflow(operand)
            case mir.OrOp():  # the right operand covers a rare case
                self.require_no_overflow(op.lhs)
            case mir.FitsOp() if op.operation.data != "shl":
                limit = 2**31 if op.operation.data == "mul" else 2**62 - 1
                for operand in op.operands:
                    self._require_within(operand, Interval(-limit, limit))
            case mir.CmpOp() if op.predicate.data in ("le", "ge"):
                if not isinstance(bound := constant_value(op.rhs), int):
                    raise Unbounded
                is_upper = op.predicate.data == "le"
                allowed = Interval(I64.low, bound) if is_upper else Interval(bound, I64.high)
                self._require_within(op.lhs, allowed)
            case _:
                raise Unbounded

    def _require_within(self, value: SSAValue, allowed: Interval) -> None:
        if not is_i64(value):
            raise Unbounded
        if self._ranges.interval(value).within(allowed):
            return
        lower, upper = self._bound_value(value, _LOWER), self._bound_value(value, _UPPER)
        if self._limit(lower).low < allowed.low:
            self._require(lower - allowed.low)
        if self._limit(upper).high > allowed.high:
            self._require(allowed.high - upper)

    def _require(self, expr: AffineExpr, size: SSAValue | None = None) -> None:
        """Add the condition `expr >= 0`, unless it is known to hold."""
        low, high = self._limit(expr, size)
        if high < 0:  # the guard would always choose the fallback
            raise Unbounded
        is_symbolic = any(var in self._symbolic for var in expr.terms)
        if low < 0 and (is_symbolic or not self._ranges.constraints.proves_non_negative(expr)):
            self.conditions.append(expr)

    def _limit(self, expr: AffineExpr, size: SSAValue | None = None) -> Interval:
        """Limit an expression's variables so that no partial sum wraps, and return its range."""
        total, magnitude = Interval(expr.constant, expr.constant), abs(expr.constant)
        for var, coefficient in expr.terms.items():
            allowed = _SIZE_RANGE if var is size else self._variable_range
            interval = self._symbolic.get(var) or self._limit_variable(var, allowed)
            term = intervals.multiply(interval, Interval(coefficient, coefficient))
            total, magnitude = intervals.add(total, term), magnitude + term.magnitude
        if magnitude >= 2**63 - 2**42 or abs(expr.constant) > 2**40:
            raise Unbounded
        return total

    def _limit_variable(self, var: SSAValue, allowed: Interval) -> Interval:
        if not (type_range(var) or I64).within(I64):
            raise Unbounded
        interval = self._ranges.interval(var)
        if interval.low < allowed.low:
            self.limits.append(affine.variable(var) - allowed.low)
        if interval.high > allowed.high:
            self.limits.append(allowed.high - affine.variable(var))
        return interval.intersect(allowed)

    def _varies(self, var: Variable) -> bool:
        return var not in self._symbolic and var not in self._invariants

    def _rank(self, var: Variable) -> int:
        return self._ranges.rank.get(var, 0) if self._varies(var) else -1

    def _bound_value(self, value: SSAValue, side: int) -> AffineExpr:
        return self._bound_expr(self._ranges.modular_expr(value), side)

    def _bound_expr(self, expr: AffineExpr, side: int) -> AffineExpr:
        """Return an invariant bound on an expression. `side` is `_LOWER` or `_UPPER`."""
        while varying := [*filter(self._varies, expr.terms)]:
            self._substitutions_left -= 1
            if self._substitutions_left < 0:
                raise Unbounded
            var = max(varying, key=self._rank)
            is_alone = len(varying) == 1 and expr.constant * side <= 0
            bound = self._bound_variable(var, side if expr.terms[var] > 0 else -side, is_alone)
            expr = expr.substitute(var, bound)
        return expr

    def _bound_variable(self, var: SSAValue, side: int, is_alone: bool) -> AffineExpr:
        """Return a bound on a variable, in terms of variables that are defined before it.

        `is_alone` says that nothing else in the index varies, or pushes it towards `side`.
        """
        ranges, op = self._ranges, var.owner
        for inequality in ranges.constraints.inequalities.get(var, ()):
            if inequality.terms[var] == -side and max(inequality.terms, key=self._rank) is var:
                bound = affine.variable(var).add_scaled(inequality, side)
                return self._last_value(var, bound, side, is_alone) or bound
        if division := ranges.as_division(op):
            dividend = self._bound_expr(ranges.exact_expr(division.dividend), side)
            return self._quotient(dividend, affine.constant(division.divisor))
        if isinstance(op, mir.MulOp) and is_i64(var):
            return self._bound_product(op, side)
        # A value from memory is bounded only by its type, and a guard on that would seldom pass.
        is_computed = var in ranges.inductions or isinstance(op, mir.BinaryOp | mir.SelectOp)
        end = ranges.interval(var)[side == _UPPER]
        if not is_computed or abs(end) > _MAX_FACTOR:
            raise Unbounded
        return affine.constant(end)

    def _last_value(
        self, var: SSAValue, bound: AffineExpr, side: int, is_alone: bool
    ) -> AffineExpr | None:
        """Return an induction variable's last value, which a long step leaves short of `bound`."""
        ranges, induction = self._ranges, self._ranges.inductions.get(var)
        if not (induction and induction.step and induction.direction == side):
            return None
        start, step = ranges.exact_expr(induction.start), ranges.modular_expr(induction.step) * side
        steps = ranges.constraints.interval(step)
        if any(map(self._varies, (*start.terms, *step.terms, *bound.terms))):
            return None
        # A division costs as much as many checks, and an index that is just `var` needs none.
        if not steps.within(Interval(1, 2**48)) or steps.high == 1 or (step.terms and is_alone):
            return None
        distance = (bound - start) * side
        trips = self._quotient(distance, step)
        if not step.terms:
            return start.add_scaled(trips, side * step.constant)
        interval = self._limit(distance).union(Interval(0, 0))
        return start.add_scaled(self._declare(Symbolic(mir.MulOp, trips, step), interval), side)

    def _quotient(self, a: AffineExpr, b: AffineExpr) -> AffineExpr:
        if not (a.terms or b.terms):
            return affine.constant(a.constant // b.constant)
        self._limit(b)
        min_divisor = self._ranges.constraints.interval(b).low
        low, high = self._limit(a)
        interval = Interval(min(low // min_divisor, 0), max(high // min_divisor, 0))
        return self._declare(Symbolic(mir.FloorDivOp, a, b), interval)

    def _bound_product(self, op: mir.MulOp, side: int) -> AffineExpr:
        """Require non-negative factors, so that the product of their bounds bounds the product."""
        factors, max_product = [], 1
        for operand in op.operands:
            lower, upper = self._bound_value(operand, _LOWER), self._bound_value(operand, _UPPER)
            self._require(lower)
            self._require(_MAX_FACTOR - upper)
            factors.append(upper if side == _UPPER else lower)
            max_product *= max(min(self._limit(upper).high, _MAX_FACTOR), 0)
        product = Symbolic(mir.MulOp, *factors)
        return affine.product(*factors) or self._declare(product, Interval(0, max_product))

    def _declare(self, var: Symbolic, interval: Interval) -> AffineExpr:
        self._symbolic[var] = interval
        return affine.variable(var)
