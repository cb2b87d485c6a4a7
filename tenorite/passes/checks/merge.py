"""Puts neighbouring checks under one branch, so that the loads after them can issue together."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.intervals import I64
from tenorite.analysis.ranges import Ranges
from tenorite.dialects import mir
from tenorite.ir.builder import Builder, named_block
from tenorite.passes.checks import versioning
from tenorite.passes.checks.branches import merge_across_branches
from tenorite.passes.checks.versioning import Bound
from tenorite.passes.edit import erase, erase_dead, move_from
from tenorite.passes.mem2reg import promote

_LONGEST = 400
"""The ops that one guard covers."""
_MOST_TESTS = 16


@dataclass(frozen=True)
class MergeChecks(ModulePass):
    """Guard each run of checks that has no barrier or warp operation among them."""

    name = "merge-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.kernels(op):
            if merge_across_branches(kernel):
                promote(kernel.body)
            # The last first, so that splitting a block moves each op only once.
            if groups := _plan(kernel)[::-1]:
                if any([_version(kernel, each) for each in groups]):  # noqa: C419
                    promote(kernel.body)
            erase_dead(kernel)


@dataclass
class _Group:
    """Checks of one block, all of which can be decided where the first stands."""

    ops: list[Operation] = field(default_factory=list)
    """From the first check on."""
    late: set[SSAValue] = field(default_factory=set)
    """What cannot be had before the first."""
    checks: list[mir.AssertOp] = field(default_factory=list)
    wraps: dict[mir.WrapIndexOp, None] = field(default_factory=dict)
    least: dict[Hashable, tuple[int, Bound]] = field(default_factory=dict)
    most: dict[Hashable, tuple[int, Bound]] = field(default_factory=dict)
    """Of indices that differ by constants, only the ends are tested."""
    truths: dict[SSAValue, None] = field(default_factory=dict)

    def add(self, check: mir.AssertOp, ranges: Ranges) -> None:
        self.checks.append(check)
        if (bound := versioning.bound_of(check, ranges)) is None:
            self.truths[check.condition] = None
            return
        form = ranges.form(bound.index)
        key, low, high = (form.shape, bound.size), form.constant, form.constant + bound.width
        if not ranges.span(form).within(I64) or abs(low) > 2**40:
            key, low, high = (bound.index, bound.size), 0, bound.width
        if key not in self.most or high > self.most[key][0]:
            self.most[key] = high, bound
        if not ranges.is_natural(bound.index) and (
            key not in self.least or low < self.least[key][0]
        ):
            self.least[key] = low, bound
        if bound.wrap:
            self.wraps[bound.wrap] = None

    @property
    def is_full(self) -> bool:
        return len(self.ops) > _LONGEST or len(self.most) + len(self.truths) >= _MOST_TESTS

    def tests(self, out: Builder) -> Iterator[SSAValue]:
        yield from self.truths
        ends = (bound for _, bound in (*self.least.values(), *self.most.values()))
        yield from (each.test(out) for each in {each[:3]: each for each in ends}.values())


def _is_open(op: Operation) -> TypeGuard[mir.AssertOp]:
    return isinstance(op, mir.AssertOp) and not versioning.is_fallback(op)


def _plan(kernel: mir.FuncOp) -> list[_Group]:
    checks = (sum(map(_is_open, block.ops)) for block in kernel.body.blocks)
    if max(checks) < 2:
        return []
    ranges, groups, group = Ranges(kernel, trusts_checks=False), list[_Group](), None
    for op in ranges.walk():
        if group and (group.is_full or op.successors or not versioning.can_copy(op)):
            group = None
        if _is_open(op):
            if group is None or (op.condition in group.late and len(group.checks) < 2):
                groups.append(group := _Group())
            if op.condition not in group.late:
                group.add(op, ranges)
        if group:
            group.ops.append(op)
            if not versioning.can_speculate(op) or not group.late.isdisjoint(op.operands):
                group.late.update(op.results)
        if op.next_op is None:
            group = None
    return [each for each in groups if len(each.checks) > 1]


def _end(group: _Group) -> int:
    """After the last check, and after the last access that a wrap leads to."""
    wrapped = {each.result for each in group.wraps}
    last = group.checks[-1]
    return 1 + max(
        at
        for at, op in enumerate(group.ops)
        if op is last or (op.next_op is not None and not wrapped.isdisjoint(op.operands))
    )


def _version(kernel: mir.FuncOp, group: _Group) -> bool:
    """The result says whether mem2reg must run."""
    first, ops = group.checks[0], group.ops[: _end(group)]
    head, fast, after = first.parent, named_block("unchecked"), named_block("checked")
    assert head is not None
    move_from(ops[-1].next_op, after)
    # What the guard needs stays before it. So does every other integer, which keeps what is known
    # of it for later, unless it depends on a wrap.
    wrapped: set[SSAValue] = set()
    for op in ops:
        if op in group.wraps or not wrapped.isdisjoint(op.operands):
            wrapped.update(op.results)
    needed = _needed(group)
    for op in ops:
        results = op.results
        is_early = results and results[0] not in group.late and results[0] not in wrapped
        if not (is_early or (results and results[0] in needed)):
            fast.add_op(head.detach_op(op))
    kernel.body.insert_block_after([fast, after], head)
    out = Builder(head, first.location)
    condition = versioning.all_of(out, list(group.tests(out)))
    assert condition is not None
    original = (copies := versioning.Copies(kernel)).make([fast])
    versioning.guard(out, condition, fast, original)
    Builder(fast, first.location).emit(mir.BrOp, successors=[after])
    if not group.wraps:  # then the guard fails only if a check does
        Builder(original, first.location).emit(mir.UnreachableOp)
        for op in reversed(list(original.ops)):
            if op.results and not op.results[0].uses and not isinstance(op, mir.AtomicOp):
                erase(op)
        joined = False
    else:
        Builder(original, first.location).emit(mir.BrOp, successors=[after])
        joined = copies.join()
    for check in group.checks:
        erase(check)
    for wrap in group.wraps:
        versioning.unwrap(wrap, fast)
    return joined


def _needed(group: _Group) -> set[SSAValue]:
    """What the guard's tests are computed from."""
    ends = (bound for _, bound in (*group.least.values(), *group.most.values()))
    needed = {*group.truths, *(value for each in ends for value in (each.index, each.size))}
    for op in reversed(group.ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
    return needed
