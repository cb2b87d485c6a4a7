"""Finds a loop's counters: the values that only ever move one way."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Block, BlockArgument, SSAValue

from tenorite.analysis import affine
from tenorite.analysis.affine import Affine
from tenorite.analysis.edges import edges
from tenorite.analysis.intervals import I64, Interval
from tenorite.dialects import mir

if TYPE_CHECKING:
    from tenorite.analysis.ranges import Ranges

MAX_TRIPS = 2**60
"""More trips than any loop will make: at one a nanosecond, they take 36 years."""

_ORDERS = {"lt": (1, 1), "le": (1, 0), "gt": (-1, 1), "ge": (-1, 0)}
"""The way from the left operand to the right, and the least distance."""


class Induction(NamedTuple):
    counter: BlockArgument
    start: SSAValue
    direction: int
    interval: Interval
    step: SSAValue | None = None
    """What is added on each trip, if that is all that happens."""

    def facts(self, ranges: "Ranges", others: Sequence["Induction"]) -> Iterator[Affine]:
        moved = self._moved(ranges)
        yield moved.times(self.direction)
        # As in `enumerate` and `zip`. Steps of one cannot saturate.
        if self.step and ranges.of(self.step) in ((1, 1), (-1, -1)):
            for other in others:
                if other is not self and other.step is self.step:
                    yield moved - other._moved(ranges)

    def _moved(self, ranges: "Ranges") -> Affine:
        return affine.of(self.counter) - ranges.form(self.start)


def find_inductions(ranges: "Ranges", header: Block) -> list[Induction]:
    """`ranges` has just come to the header, and knows nothing of its arguments."""
    entries, backs = list[Sequence[SSAValue]](), list[Sequence[SSAValue]]()
    latches = []
    for source in dict.fromkeys(ranges.cfg.predecessors[header]):
        assert source.last_op is not None
        is_latch = ranges.cfg.dominates(header, source)
        latches += [source] * is_latch
        for target, arguments in edges(source.last_op):
            if target is header:
                (backs if is_latch else entries).append(arguments)
    if len(entries) != 1 or not backs:
        return []
    tests = _tests(ranges, header, latches)
    found = []
    for arg, start, *again in zip(header.args, entries[0], *backs, strict=True):
        if ranges.limits(arg) and len(set(again)) == 1:
            found.append(_induction(ranges, arg, start, again[0].owner, tests))
    return [each for each in found if each]


_Test = tuple[SSAValue, SSAValue, int, int]
"""Two values, the way from the first to the second, and the least distance."""


def _tests(ranges: "Ranges", header: Block, latches: Sequence[Block]) -> list[_Test]:
    """What holds on every trip that goes round again."""
    fork, cfg, tests = header.last_op, ranges.cfg, list[_Test]()
    if not isinstance(fork, mir.CondBrOp):
        return tests
    for body, taken in ((fork.if_true, True), (fork.if_false, False)):
        if cfg.predecessors[body] == [header] and all(cfg.dominates(body, b) for b in latches):
            for condition, holds in ranges.comparisons(fork.condition, taken):
                op = condition.owner
                if isinstance(op, mir.CmpOp) and ranges.limits(op.lhs) and ranges.limits(op.rhs):
                    if order := _ORDERS.get(op.outcome(holds)):
                        tests += (op.lhs, op.rhs, *order), (op.rhs, op.lhs, -order[0], order[1])
    return tests


def _induction(
    ranges: "Ranges", counter: BlockArgument, start: SSAValue, update: object, tests: list[_Test]
) -> Induction | None:
    first, whole = ranges.of(start), ranges.limits(counter)
    assert whole is not None
    if ranges.divisor_of(update) and update.operands[0] is counter and first.low >= 0:  # type: ignore[attr-defined]
        return Induction(counter, start, -1, Interval(0, first.high))
    if not isinstance(update, mir.AddOp | mir.AdvanceOp | mir.SubOp) or update.lhs is not counter:
        return None
    steps, is_added = ranges.of(update.rhs), not isinstance(update, mir.SubOp)
    if steps.low < 0 < steps.high:
        return None
    direction = 1 if (steps.low >= 0) == is_added else -1
    # As if it counted up.
    first, whole = _facing(first, direction), _facing(whole, direction)
    bounds = (
        _facing(ranges.of(stop), direction).high - gap
        for value, stop, way, gap in tests
        if value is counter and way == direction
    )
    last = min(bounds, default=None)
    if last is None:
        is_slow = steps.magnitude <= 1 and ranges.limits(counter) == I64
        last = first.high + MAX_TRIPS if is_slow else whole.high
    elif first.low == first.high and steps.low == steps.high != 0 and last >= first.low:
        last -= (last - first.low) % steps.magnitude
    end = max(first.high, last + steps.magnitude)
    if end > whole.high and not isinstance(update, mir.AdvanceOp):  # it may wrap
        return None
    interval = _facing(Interval(first.low, min(end, whole.high)), direction)
    return Induction(counter, start, direction, interval, update.rhs if is_added else None)


def _facing(interval: Interval, direction: int) -> Interval:
    return interval if direction > 0 else Interval(-interval.high, -interval.low)
