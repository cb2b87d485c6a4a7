"""Value range analysis: what is known of a kernel's integers at each of its ops.

One walk down the dominator tree gives each value an interval, and gathers the linear inequalities
that branches, passed checks and induction variables imply. There is no fixed-point iteration, as
loop-carried values are bounded on entering the header. Integers wrap, so a value is taken to equal
its affine expression only where that is known to fit 64 bits.

A pass asks its questions during the walk, and they are answered for the point before the op:

    ranges = ValueRanges(kernel)
    for op in ranges.walk():
        if isinstance(op, mir.AssertOp) and ranges.truth(op.condition):
            erase(op)
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar, cast

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis import affine, intervals
from tenorite.analysis.accumulators import bound_accumulator
from tenorite.analysis.affine import AffineExpr
from tenorite.analysis.cfg import Cfg
from tenorite.analysis.conditions import ImpliedConditions, is_integer_comparison
from tenorite.analysis.constraints import MAX_TERMS, ConstraintSystem, Scopes
from tenorite.analysis.edges import outgoing_edges
from tenorite.analysis.inductions import InductionVariable, find_induction_variables
from tenorite.analysis.intervals import I64, Interval, range_of_type, type_range
from tenorite.analysis.small_arrays import SmallArrays
from tenorite.dialects import mir
from tenorite.ir.nodes import operands_of, successors_of
from tenorite.ir.operation import FastOp

Op = TypeVar("Op", bound=Operation)

_MAX_DEPTH = 6
"""How far a question follows operands. It keeps the time for one op bounded."""


class Division(NamedTuple):
    """A floor division by a positive constant, which may be written as a right shift."""

    dividend: SSAValue
    divisor: int


def access_width(op: mir.InBoundsOp) -> int:
    """Return how many consecutive elements a bounds test covers."""
    return op.width.value.data if op.width else 1


class ValueRanges:
    """The ranges of one kernel's integers, at the point that `walk` has reached."""

    def __init__(self, kernel: mir.FuncOp, assume_checks: bool = True) -> None:
        """With `assume_checks`, the condition of each `mir.assert` is taken to hold after it."""
        self.cfg, self.small_arrays = Cfg(kernel.body), SmallArrays(kernel)
        self._scopes = Scopes()
        self.constraints = ConstraintSystem(self._scopes, partial(self._infer_interval, depth=1))
        self.conditions = ImpliedConditions(self.cfg, self.truth)
        self.inductions: dict[SSAValue, InductionVariable] = {}
        self.rank: dict[SSAValue, int] = {}
        """The order in which the walk has met the integers."""
        self.argument_intervals: dict[SSAValue, Interval] = {}
        """For each block argument met so far, a range that holds everywhere, not only here."""
        self._launch_limits = kernel.options.block, kernel.has_small_grid
        self._assume_checks = assume_checks
        self._exprs: dict[SSAValue, AffineExpr] = {}
        self._incoming: dict[SSAValue, Interval] = {}
        """For each block argument, the union of what the edges walked so far pass to it."""
        # These two, like the constraints, hold only in the current subtree of the dominator tree.
        self._truths: dict[SSAValue, bool] = {}
        self._no_overflow: dict[tuple[object, ...], bool] = {}
        """The ops, by name and operands, that are known not to overflow."""

    @classmethod
    def flow_insensitive(cls, kernel: mir.FuncOp) -> "ValueRanges":
        """Return ranges that hold everywhere, from each value's op alone. It needs no walk."""
        ranges = cls(kernel)
        for op in ranges.cfg.operations():
            for result in filter(type_range, op.results):
                ranges.constraints.intervals[result] = ranges._infer_interval(result)
        return ranges

    def walk(self) -> Iterator[Operation]:
        """Yield each reachable op, in dominator-tree order. The caller may erase it."""
        visited = set[Block]()
        for block, entering in self.cfg.walk_dominator_tree():
            if not entering:
                self._scopes.leave()
                continue
            self._scopes.enter()
            self._enter_block(block, visited.issuperset(self.cfg.predecessors[block]))
            visited.add(block)
            for op in list(block.ops):
                yield op
                if op.parent is not None:
                    self._visit(op)

    def walk_to(self, ops: Iterable[Op]) -> Iterator[Op]:
        """Yield only these ops, as `walk` would, and go no further than the last of them."""
        remaining: set[Operation] = {*ops}
        for op in self.walk() if remaining else ():
            if op in remaining:
                remaining.remove(op)
                yield cast(Op, op)
                if not remaining:
                    return

    # Queries

    def interval(self, value: SSAValue, depth: int = 0) -> Interval:
        if (interval := self.constraints.intervals.get(value)) is None:
            return self._infer_interval(value, depth + 1)
        refined = self.constraints.interval(expr) if (expr := self._exprs.get(value)) else None
        return interval.intersect(refined) if refined and refined.within(I64) else interval

    def modular_expr(self, value: SSAValue) -> AffineExpr:
        """Return an affine expression that equals the value modulo 2^64."""
        if isinstance(op := value.owner, mir.ConstantOp):
            return affine.constant(int(op.number))
        return self._exprs.get(value) or affine.variable(value)

    def exact_expr(self, value: SSAValue) -> AffineExpr:
        """Return an affine expression that equals the value: at worst, the value as a variable."""
        expr = self.modular_expr(value)
        return expr if value not in self._exprs or self.fits_i64(expr) else affine.variable(value)

    def fits_i64(self, expr: AffineExpr) -> bool:
        return self.constraints.interval(expr).within(I64)

    def is_below(self, a: SSAValue, b: SSAValue, gap: int = 1) -> bool:
        """Whether `a + gap <= b` is known."""
        if self.interval(a).high + gap <= self.interval(b).low:
            return True
        return self.constraints.proves_non_negative(self.exact_expr(b) - self.exact_expr(a) - gap)

    def is_at_least(self, value: SSAValue, minimum: int) -> bool:
        if self.interval(value).low >= minimum:
            return True
        return self.constraints.proves_non_negative(self.exact_expr(value) - minimum)

    def as_division(self, op: object) -> Division | None:
        if isinstance(op, mir.FloorDivOp | mir.ShrOp):
            dividend, rhs = op.operands
            number = self.interval(rhs).single_value
            if isinstance(op, mir.ShrOp) and number is not None:
                return Division(dividend, 1 << number) if 0 <= number < 40 else None
            return Division(dividend, number) if number and 0 < number < 2**40 else None
        return None

    def truth(self, condition: SSAValue, depth: int = 0) -> bool | None:
        """Return the value of a condition, or None if that is not known."""
        if (assumed := self._truths.get(condition)) is not None or depth > _MAX_DEPTH:
            return assumed
        match op := condition.owner:
            case mir.ConstantOp():
                return bool(op.number)
            case mir.InBoundsOp() if self.is_at_least(op.index, 0):
                return self.is_below(op.index, op.size, access_width(op)) or None
            case mir.FitsOp():
                return intervals.always_fits(op, *map(self.interval, op.operands)) or None
            case mir.CmpOp() if is_integer_comparison(op):
                if self._proves_comparison(op.predicate_when(True), *op.operands):
                    return True
                return (
                    False
                    if self._proves_comparison(op.predicate_when(False), *op.operands)
                    else None
                )
            case mir.ConvertOp() if type_range(op.value):
                return self.interval(op.value).high < 0 or self.is_at_least(op.value, 1) or None
            case mir.NotOp():
                return None if (inner := self.truth(op.value, depth + 1)) is None else not inner
            case mir.AndOp() | mir.OrOp():
                absorbing = isinstance(op, mir.OrOp)
                sides = {self.truth(operand, depth + 1) for operand in op.operands}
                return absorbing if absorbing in sides else None if None in sides else not absorbing
        return None

    def _proves_comparison(self, predicate: str, a: SSAValue, b: SSAValue) -> bool:
        if predicate == "eq":
            return self.is_below(a, b, 0) and self.is_below(b, a, 0)
        if predicate == "ne":
            return self.is_below(a, b) or self.is_below(b, a)
        if predicate in ("gt", "ge"):
            a, b = b, a
        return self.is_below(a, b, predicate in ("lt", "gt"))

    # Assumptions, which last until the walk leaves the current block's subtree

    def _assume(self, condition: SSAValue, outcome: bool) -> None:
        for implied, holds in self.conditions.implied_by(condition, outcome):
            self._scopes.assign(self._truths, implied, holds)
            op = implied.owner
            if isinstance(op, mir.InBoundsOp) and holds:
                self.constraints.restrict(op.index, low=0)
                self._assume_below(op.index, op.size, access_width(op))
                self.constraints.assume_non_negative(self.exact_expr(op.index))
            elif isinstance(op, mir.FitsOp) and holds:
                key = f"mir.{op.operation.data}", *op.operands
                self._scopes.assign(self._no_overflow, key, True)
            elif is_integer_comparison(op):
                self._assume_comparison(op.predicate_when(holds), *op.operands)
            elif isinstance(op, mir.ConvertOp) and holds and type_range(op.value):
                if self.interval(op.value).low == 0:  # a true integer is not zero
                    self.constraints.restrict(op.value, low=1)
                    self.constraints.assume_non_negative(self.exact_expr(op.value) - 1)

    def _assume_comparison(self, predicate: str, a: SSAValue, b: SSAValue) -> None:
        if predicate == "ne":
            for smaller, larger in ((a, b), (b, a)):
                if self.interval(smaller).high <= self.interval(larger).low:
                    self._assume_below(smaller, larger, 1)
        if predicate in ("lt", "le", "eq"):
            self._assume_below(a, b, predicate == "lt")
        if predicate in ("gt", "ge", "eq"):
            self._assume_below(b, a, predicate == "gt")

    def _assume_below(self, a: SSAValue, b: SSAValue, gap: int) -> None:
        """Assume that `a + gap <= b`."""
        low, high = self.interval(a).low, self.interval(b).high
        self.constraints.assume_non_negative(self.exact_expr(b) - self.exact_expr(a) - gap)
        self.constraints.restrict(a, high=high - gap)
        self.constraints.restrict(b, low=low + gap)

    # The walk

    def _enter_block(self, block: Block, follows_predecessors: bool) -> None:
        """The walk enters a block after all of its predecessors, unless one is a back edge."""

        def define(arg: SSAValue, interval: Interval) -> None:
            self.argument_intervals[arg] = self.constraints.intervals[arg] = interval

        for outcome in self.conditions.on_entry(block):
            self._assume(*outcome)
        args = [*filter(type_range, block.args)]
        for arg in args:
            self.rank[arg] = len(self.rank)
            incoming = self._incoming.get(arg) if follows_predecessors else None
            define(arg, incoming or self._infer_interval(arg))
        if follows_predecessors or not args:
            return
        inductions = find_induction_variables(self, block)
        for induction in inductions:
            define(induction.value, induction.interval)
        for induction in inductions:
            self.inductions[induction.value] = induction
            for inequality in induction.inequalities(self, inductions):
                self.constraints.assume_non_negative(inequality)
        for arg in args:
            if arg not in self.inductions and (total := bound_accumulator(self, arg, inductions)):
                define(arg, total)

    def _visit(self, op: Operation) -> None:
        if op.results:
            for result in op.results:
                if limits := range_of_type(result.type):
                    self._define_result(op, result, limits)
        elif isinstance(op, mir.AssertOp) and self._assume_checks:
            self._assume(op.condition, True)
        elif (targets := successors_of(op)) and any(target.args for target in targets):
            for target, operands in outgoing_edges(op):
                for arg in filter(type_range, target.args):
                    interval = self.interval(operands[arg.index])
                    self._incoming[arg] = interval.union(self._incoming.get(arg, interval))

    def _define_result(self, op: Operation, result: SSAValue, limits: Interval) -> None:
        self.rank[result] = len(self.rank)
        self.constraints.intervals[result] = self._infer_interval(result)
        if limits != I64 or type(op) is mir.ConstantOp:
            return
        if (expr := self._infer_expr(op)) and len(expr.terms) <= MAX_TERMS:
            self._exprs[result] = expr
        else:
            for inequality in self._infer_inequalities(op, affine.variable(result)):
                self.constraints.assume_non_negative(inequality)

    # Transfer functions

    def _infer_expr(self, op: Operation) -> AffineExpr | None:
        """Return an op's result, modulo 2^64, if it is an affine function of the operands."""
        expr_of = self.modular_expr
        match op:
            case mir.AddOp():
                return expr_of(op.lhs).add_scaled(expr_of(op.rhs), 1)
            case mir.SubOp():
                return expr_of(op.lhs) - expr_of(op.rhs)
            case mir.MulOp():
                a, b = map(expr_of, op.operands)
                if max(abs(a.constant), abs(b.constant)) < 2**40:
                    return _unless_huge(affine.product(a, b))
            case mir.ShlOp() if (count := self.interval(op.count)).low == count.high in range(40):
                return _unless_huge(expr_of(op.value) * 2**count.low)
            case mir.NegOp():
                return expr_of(op.value) * -1
            case mir.ConvertOp() if (source := type_range(op.value)) and source.within(I64):
                return expr_of(op.value)
            case mir.WrapIndexOp() if self.is_at_least(op.index, 0):
                return expr_of(op.index)
        return None

    def _infer_inequalities(self, op: Operation, result: AffineExpr) -> list[AffineExpr]:
        """Return inequalities that relate a result that is not affine to the op's operands."""
        if division := self.as_division(op):
            remainder = self.exact_expr(division.dividend) - result * division.divisor
            return [remainder, division.divisor - 1 - remainder]
        match op:
            case mir.ModOp() if self.interval(op.rhs).low >= 0:
                return [self.exact_expr(op.rhs) - result - 1]
            case mir.AndOp():
                masks = (operand for operand in op.operands if self.interval(operand).low >= 0)
                return [self.exact_expr(mask) - result for mask in masks]
            case mir.SelectOp() if sign := _min_max_sign(op):
                return [(result - self.exact_expr(arm)) * sign for arm in op.operands[1:]]
        return []

    def _infer_interval(self, value: SSAValue, depth: int = 0) -> Interval:
        """Return a value's range from its op, which in a loop the walk may not have reached yet."""
        if isinstance(op := value.owner, mir.ConstantOp):
            return Interval(number := int(op.number), number)
        limits = range_of_type(value.type)
        assert limits is not None
        if depth > _MAX_DEPTH or not isinstance(op, FastOp):  # all of mir's ops are
            return limits
        exact = self._unwrapped_interval(op, limits, depth)
        return exact if exact and exact.within(limits) else limits

    def _unwrapped_interval(self, op: Operation, limits: Interval, depth: int) -> Interval | None:
        """Return the range that an op's result would have if its type did not wrap."""
        if transfer := intervals.TRANSFER_FUNCTIONS.get(type(op)):
            lhs, rhs = operands_of(op)
            exact = transfer(self.interval(lhs, depth), self.interval(rhs, depth))
            fits = isinstance(op, mir.AdvanceOp) or (op.name, lhs, rhs) in self._no_overflow
            return exact.intersect(limits) if exact and fits else exact
        match op:
            case mir.CoordinateOp():
                return intervals.coordinate_range(op.which.data, *self._launch_limits)
            case mir.DimOp():
                return intervals.SMALL_SIZE if op.array in self.small_arrays else intervals.ANY_SIZE
            case mir.ConvertOp() if type_range(op.value):
                return self.interval(op.value, depth)
            case mir.ConvertOp() if op.value.type == mir.BOOL:
                return Interval(0, 1)
            case mir.NegOp():
                return -self.interval(op.value, depth)
            case mir.SelectOp():
                a, b = self.interval(op.if_true, depth), self.interval(op.if_false, depth)
                pick = {1: max, -1: min}.get(_min_max_sign(op))
                return Interval(pick(a.low, b.low), pick(a.high, b.high)) if pick else a.union(b)
            case mir.WrapIndexOp():
                index, size = self.interval(op.index, depth), self.interval(op.size, depth)
                wrapped = Interval(index.low + size.low, min(index.high, -1) + size.high)
                return index if index.low >= 0 else wrapped.union(Interval(0, max(index.high, 0)))
            case mir.MathOp() if op.function.data == "abs":
                return Interval(0, self.interval(op.arguments[0], depth).magnitude)
            case mir.MathOp():  # the other integer functions count bits
                return Interval(0, 64)
        return None


def _unless_huge(expr: AffineExpr | None) -> AffineExpr | None:
    """Drop an expression with a number beyond 64 bits. Those of a hash would grow without end."""
    return expr if expr and max(map(abs, (expr.constant, *expr.terms.values()))) < 2**64 else None


def _min_max_sign(op: mir.SelectOp) -> int:
    """Return 1 if a select computes `max`, -1 if it computes `min`, and otherwise 0."""
    test = op.condition.owner
    if not isinstance(test, mir.CmpOp) or test.predicate.data in ("eq", "ne"):
        return 0
    sign = 1 if test.predicate.data in ("gt", "ge") else -1
    arms = op.if_true, op.if_false
    return sign if (test.lhs, test.rhs) == arms else -sign if (test.rhs, test.lhs) == arms else 0
