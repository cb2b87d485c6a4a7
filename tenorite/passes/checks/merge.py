"""Puts neighbouring checks under one guard, so that the loads after them can issue together.

Each check is otherwise a branch, and no load can move above the branch that protects it.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.cfg import parent_block
from tenorite.analysis.intervals import is_i64
from tenorite.analysis.ranges import ValueRanges
from tenorite.dialects import mir
from tenorite.ir.builder import Builder, named_block
from tenorite.ir.effects import can_duplicate, can_speculate
from tenorite.passes import edit
from tenorite.passes.checks import versioning
from tenorite.passes.checks.branches import merge_across_branches
from tenorite.passes.checks.versioning import BoundsTest, FallbackCloner, is_versionable_check
from tenorite.passes.flat import require_flat
from tenorite.passes.gate import should_rewrite
from tenorite.passes.mem2reg import promote_slots
from tenorite.passes.mir_builder import MirBuilder

_MAX_OPS, _MAX_TESTS = 400, 16
"""The limits on the ops that one guard covers, and on the conditions that it tests."""


@dataclass(frozen=True)
class MergeChecks(ModulePass):
    """Replace a run of checks with one guard, and run the original checks only if it fails."""

    name = "merge-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_flat(ctx, op, self.name)
        for kernel in mir.optimised_kernels(op):
            for add_guards in (merge_across_branches, _merge_within_blocks):
                if add_guards(kernel):
                    promote_slots(kernel.body)
            edit.erase_dead_ops(kernel)


class _Extreme(NamedTuple):
    """The test of the lowest or the highest of some indices that differ by constants."""

    offset: int
    test: BoundsTest


class _Condition(NamedTuple):
    """The condition of a check. Of two with one key, that with less slack implies the other."""

    key: Hashable
    slack: int
    value: SSAValue

    @classmethod
    def from_value(cls, value: SSAValue) -> "_Condition":
        """Recognise a constant limit on an `int`, such as the overflow check of `i + 4`."""
        if isinstance(op := value.owner, mir.CmpOp) and all(map(is_i64, op.operands)):
            predicate, limit = op.predicate_when(True), op.rhs.owner
            if predicate in ("le", "ge") and isinstance(limit, mir.ConstantOp):
                sign = 1 if predicate == "le" else -1
                return cls((op.lhs, predicate), sign * int(limit.number), value)
        return cls(value, 0, value)


@dataclass
class _Group:
    """Checks of one block, all of which can be decided at the position of the first."""

    ops: list[Operation] = field(default_factory=list)
    """All the ops from the first check on."""
    unavailable: set[SSAValue] = field(default_factory=set)
    """The values that cannot be computed before the first check."""
    checks: list[mir.AssertOp] = field(default_factory=list)
    wraps: dict[mir.WrapIndexOp, None] = field(default_factory=dict)
    # Of indices that differ by constants, only the two ends are tested.
    lowest: dict[Hashable, _Extreme] = field(default_factory=dict)
    highest: dict[Hashable, _Extreme] = field(default_factory=dict)
    conditions: dict[Hashable, _Condition] = field(default_factory=dict)
    """The strictest conditions of the checks that are not bounds checks."""

    def add(self, check: mir.AssertOp, ranges: ValueRanges) -> None:
        self.checks.append(check)
        if (test := versioning.bounds_test(check, ranges)) is None:
            condition = _Condition.from_value(check.condition)
            if condition.slack < self.conditions.setdefault(condition.key, condition).slack:
                self.conditions[condition.key] = condition
            return
        # The indices may wrap. But no size is near 2^63, so if two that are this close are both in
        # bounds, then neither has wrapped past the other, and all between them are in bounds too.
        expr = ranges.modular_expr(test.index)
        base, low = expr.linear_part, expr.constant
        if abs(low) > 2**40:
            base, low = test.index, 0
        key, high = (base, test.size), low + test.width
        if key not in self.highest or high > self.highest[key].offset:
            self.highest[key] = _Extreme(high, test)
        is_lowest = key not in self.lowest or low < self.lowest[key].offset
        if is_lowest and not ranges.is_at_least(test.index, 0):
            self.lowest[key] = _Extreme(low, test)
        if test.wrap:
            self.wraps[test.wrap] = None

    @property
    def is_full(self) -> bool:
        return len(self.ops) > _MAX_OPS or len(self.highest) + len(self.conditions) >= _MAX_TESTS

    def _bounds_tests(self) -> Iterable[BoundsTest]:
        extremes = *self.lowest.values(), *self.highest.values()
        return {(test.index, test.size, test.width): test for _, test in extremes}.values()

    def emit_conditions(self, out: Builder) -> list[SSAValue]:
        """Emit and return the conditions of the guard."""
        others = (condition.value for condition in self.conditions.values())
        return [*others, *(test.emit(out) for test in self._bounds_tests())]

    def guard_inputs(self) -> set[SSAValue]:
        """Return the values that the guard's conditions are computed from."""
        inputs = {condition.value for condition in self.conditions.values()}
        for test in self._bounds_tests():
            inputs |= {test.index, test.size}
        for op in reversed(self.ops):
            if not inputs.isdisjoint(op.results):
                inputs.update(op.operands)
        return inputs

    def covered_ops(self) -> list[Operation]:
        """Return the ops up to the last check, or up to the last use of a wrap if that is later."""
        wrapped = {wrap.result for wrap in self.wraps}
        end = max(
            index
            for index, op in enumerate(self.ops)
            if op is self.checks[-1] or (op.next_op and not wrapped.isdisjoint(op.operands))
        )
        return self.ops[: end + 1]


def _merge_within_blocks(kernel: mir.FuncOp) -> bool:
    """Return whether mem2reg must run."""
    changed = False
    # The last first, so that splitting a block moves each op only once.
    for group in reversed(_find_groups(kernel)):
        if should_rewrite(group.checks[0], "merged {} and the checks after it into one guard"):
            changed |= _version(kernel, group)
    return changed


def _find_groups(kernel: mir.FuncOp) -> list[_Group]:
    blocks = (b for b in kernel.body.blocks if sum(map(is_versionable_check, b.ops)) > 1)
    if not (ops := [op for block in blocks for op in block.ops]):
        return []
    ranges, groups, group = ValueRanges(kernel, assume_checks=False), list[_Group](), None
    for op in ranges.walk_to(ops):
        if group and (group.is_full or op.successors or not can_duplicate(op)):
            group = None
        if is_versionable_check(op):
            if group is None or (op.condition in group.unavailable and len(group.checks) < 2):
                groups.append(group := _Group())
            if op.condition not in group.unavailable:
                group.add(op, ranges)
        if group:
            group.ops.append(op)
            if not can_speculate(op) or not group.unavailable.isdisjoint(op.operands):
                group.unavailable.update(op.results)
        if op.next_op is None:
            group = None
    return [group for group in groups if len(group.checks) > 1]


def _version(kernel: mir.FuncOp, group: _Group) -> bool:
    """Return whether mem2reg must run."""
    first, ops = group.checks[0], group.covered_ops()
    head, fast, tail = parent_block(first), named_block("unchecked"), named_block("checked")
    edit.move_tail(ops[-1].next_op, tail)
    # What the guard needs stays before it. So does every other value that can, which keeps what is
    # known of it for later, unless it depends on a wrap.
    inputs, wrapped = group.guard_inputs(), set[SSAValue]()
    for op in ops:
        if op in group.wraps or not wrapped.isdisjoint(op.operands):
            wrapped.update(op.results)
        result = op.results[0] if op.results else None
        can_stay = result and result not in group.unavailable and result not in wrapped
        if not can_stay and result not in inputs:
            fast.add_op(head.detach_op(op))
    kernel.body.insert_block_after([fast, tail], head)
    out, cloner = MirBuilder(head, first.location), FallbackCloner(kernel)
    fallback = cloner.clone([fast])
    versioning.emit_guard(out, group.emit_conditions(out), fast, fallback)
    MirBuilder(fast, first.location).branch(tail)
    out.block, changed = fallback, False
    if group.wraps:
        out.branch(tail)
        changed = cloner.demote_live_outs()
    else:  # the guard fails only if a check does, so the fallback never reaches its end
        out.emit(mir.UnreachableOp)
        for op in reversed(list(fallback.ops)):
            if op.results and not op.results[0].uses and not isinstance(op, mir.AtomicOp):
                edit.erase(op)
    for check in group.checks:
        edit.erase(check)
    for wrap in group.wraps:
        versioning.bypass_wrap(wrap, fast)
    return changed
