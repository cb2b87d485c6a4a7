"""Bounds a loop's totals and counts: values that only ever have bounded amounts added to them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Block, BlockArgument, SSAValue

from tenorite.analysis.edges import edges, incoming
from tenorite.analysis.inductions import MAX_TRIPS, Induction
from tenorite.analysis.intervals import I64, Interval
from tenorite.dialects import mir

if TYPE_CHECKING:
    from tenorite.analysis.ranges import Ranges

_MAX_VALUES = 64
"""This keeps the time for one loop bounded."""


def bound_accumulator(
    ranges: "Ranges", total: BlockArgument, counters: Sequence[Induction]
) -> Interval | None:
    """`ranges` has just come to the loop's header, of which `total` is an argument."""
    if ranges.limits(total) != I64 or (derived := _derived_from(ranges, total)) is None:
        return None
    starts, steps, in_inner_loop = list[Interval](), list[Interval](), False
    pending, seen = list[SSAValue]([total]), set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        op = value.owner
        if value not in derived:
            starts.append(ranges.of(value))
        elif isinstance(value, BlockArgument):
            in_inner_loop |= value is not total and _is_header(ranges, value.block)
            pending += (passed for _, passed in incoming(value))
        elif isinstance(op, mir.SelectOp):
            pending += op.if_true, op.if_false
        else:
            assert isinstance(op, mir.AddOp | mir.SubOp)
            before, added = (op.lhs, op.rhs) if op.lhs in derived else (op.rhs, op.lhs)
            if added in derived:
                return None
            low, high = ranges.of(added)
            steps.append(
                Interval(low, high) if isinstance(op, mir.AddOp) else Interval(-high, -low)
            )
            pending.append(before)
    # Each addition happens at most once a trip, unless an inner loop repeats it.
    trips = MAX_TRIPS if in_inner_loop else _max_trips(ranges, counters)
    low = min(start.low for start in starts) + trips * sum(min(step.low, 0) for step in steps)
    high = max(start.high for start in starts) + trips * sum(max(step.high, 0) for step in steps)
    return Interval(low, high) if Interval(low, high).within(I64) else None


def _derived_from(ranges: "Ranges", total: BlockArgument) -> set[SSAValue] | None:
    """The values that may be the total with something added. None if there are too many."""
    found, pending = set[SSAValue](), list[SSAValue]([total])
    while pending:
        value = pending.pop()
        block = value.owner if isinstance(value.owner, Block) else value.owner.parent
        if value in found or block is None or block not in ranges.cfg:
            continue
        if not ranges.cfg.dominates(total.block, block):
            continue
        found.add(value)
        if len(found) > _MAX_VALUES:
            return None
        for use in value.uses:
            op = use.operation
            is_minuend = isinstance(op, mir.SubOp) and use.index == 0
            if is_minuend or isinstance(op, mir.AddOp | mir.SelectOp):
                pending += op.results
            for target, passed in edges(op):
                pending += (arg for arg, x in zip(target.args, passed, strict=True) if x is value)
    return found


def _is_header(ranges: "Ranges", block: Block) -> bool:
    return any(ranges.cfg.dominates(block, source) for source in ranges.cfg.predecessors[block])


def _max_trips(ranges: "Ranges", counters: Sequence[Induction]) -> int:
    trips = MAX_TRIPS
    for counter in counters:
        if counter.step and (shortest := min(map(abs, ranges.of(counter.step)))):
            trips = min(trips, (counter.interval.high - counter.interval.low) // shortest)
    return trips
