"""Finds a loop's induction variables: the header arguments that only ever move one way.

Each gets a range from its initial value, its step and the loop's exit test.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Block, BlockArgument, SSAValue

from tenorite.analysis import affine
from tenorite.analysis.affine import AffineExpr
from tenorite.analysis.conditions import is_integer_comparison
from tenorite.analysis.edges import incoming_edges
from tenorite.analysis.intervals import Interval, is_i64, type_range
from tenorite.dialects import mir

if TYPE_CHECKING:
    from tenorite.analysis.ranges import ValueRanges

MAX_TRIP_COUNT = 2**60
"""More iterations than any loop will run: at one a nanosecond, they take 36 years."""


class InductionVariable(NamedTuple):
    value: BlockArgument
    start: SSAValue
    direction: int
    """This is 1 if the value never decreases, and -1 if it never increases."""
    interval: Interval
    step: SSAValue | None = None
    """The value that each iteration adds, if the update is an addition."""

    def inequalities(
        self, ranges: "ValueRanges", siblings: Sequence["InductionVariable"]
    ) -> Iterator[AffineExpr]:
        """Yield expressions that are non-negative throughout the loop."""
        distance = self._distance(ranges)
        yield distance * self.direction
        # Variables with one unit step, as in `enumerate` and `zip`, move together. A longer step
        # could saturate.
        if self.step and ranges.interval(self.step).single_value in (1, -1):
            for sibling in siblings:
                if sibling is not self and sibling.step is self.step:
                    yield distance - sibling._distance(ranges)

    def _distance(self, ranges: "ValueRanges") -> AffineExpr:
        return affine.variable(self.value) - ranges.exact_expr(self.start)


class _LoopTest(NamedTuple):
    """States that `(stop - value) * direction >= gap` in each iteration that reaches a latch."""

    value: SSAValue
    stop: SSAValue
    direction: int
    gap: int


_DIRECTION_AND_GAP = {"lt": (1, 1), "le": (1, 0), "gt": (-1, 1), "ge": (-1, 0)}


def find_induction_variables(ranges: "ValueRanges", header: Block) -> list[InductionVariable]:
    """The walk of `ranges` must have just entered the header, and know nothing of its arguments."""
    entry_edges, back_edges = list[Sequence[SSAValue]](), list[Sequence[SSAValue]]()
    for source, operands in incoming_edges(ranges.cfg, header):
        (back_edges if ranges.cfg.dominates(header, source) else entry_edges).append(operands)
    if len(entry_edges) != 1 or not back_edges:
        return []
    tests, inductions = list(_loop_tests(ranges, header)), []
    for arg, start, *updates in zip(header.args, *entry_edges, *back_edges, strict=True):
        if len(set(updates)) == 1 and (induction := _match(ranges, arg, start, updates[0], tests)):
            inductions.append(induction)
    return inductions


def _loop_tests(ranges: "ValueRanges", header: Block) -> Iterator[_LoopTest]:
    branch, cfg = header.last_op, ranges.cfg
    if not isinstance(branch, mir.CondBrOp):
        return
    for body, taken in ((branch.if_true, True), (branch.if_false, False)):
        if cfg.predecessors[body] == [header] and cfg.is_in_every_iteration(body, header):
            for condition, holds in ranges.conditions.implied_by(branch.condition, taken):
                op = condition.owner
                if is_integer_comparison(op) and op.predicate_when(holds) in _DIRECTION_AND_GAP:
                    direction, gap = _DIRECTION_AND_GAP[op.predicate_when(holds)]
                    yield _LoopTest(op.lhs, op.rhs, direction, gap)
                    yield _LoopTest(op.rhs, op.lhs, -direction, gap)


def _match(
    ranges: "ValueRanges",
    arg: BlockArgument,
    start: SSAValue,
    update: SSAValue,
    tests: list[_LoopTest],
) -> InductionVariable | None:
    """Return `arg` as an induction variable, if its update moves it one way and cannot wrap."""
    if not (limits := type_range(arg)):
        return None
    first, op = ranges.interval(start), update.owner
    if (division := ranges.as_division(op)) and division.dividend is arg and first.low >= 0:
        return InductionVariable(arg, start, -1, Interval(0, first.high))
    if not isinstance(op, mir.AddOp | mir.AdvanceOp | mir.SubOp) or op.lhs is not arg:
        return None
    step, is_addition = ranges.interval(op.rhs), not isinstance(op, mir.SubOp)
    if step.low < 0 < step.high:
        return None
    direction = 1 if (step.low >= 0) == is_addition else -1
    # From here on, a decreasing variable is mirrored, so that it counts up.
    first, limits = _oriented(first, direction), _oriented(limits, direction)
    stops = (
        _oriented(ranges.interval(test.stop), direction).high - test.gap
        for test in tests
        if test.value is arg and test.direction == direction
    )
    last = min(stops, default=None)
    if last is None:
        last = first.high + MAX_TRIP_COUNT if step.magnitude <= 1 and is_i64(arg) else limits.high
    elif first.low == first.high and step.single_value and last >= first.low:
        last -= (last - first.low) % step.magnitude
    end = max(first.high, last + step.magnitude)
    if end > limits.high and not isinstance(op, mir.AdvanceOp):  # only `mir.advance` saturates
        return None
    interval = _oriented(Interval(first.low, min(end, limits.high)), direction)
    return InductionVariable(arg, start, direction, interval, op.rhs if is_addition else None)


def _oriented(interval: Interval, direction: int) -> Interval:
    return interval if direction > 0 else -interval
