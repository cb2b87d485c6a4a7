"""Tests a loop's indices once, before it, and runs a copy with no checks if they are in range."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis import intervals
from tenorite.analysis.affine import Affine
from tenorite.analysis.ranges import Ranges
from tenorite.dialects import mir
from tenorite.ir.builder import Builder, named_block
from tenorite.passes.checks import versioning
from tenorite.passes.checks.bounds import Bounds, Invariants, Unbounded, Writer
from tenorite.passes.checks.trip_guards import guard_trips
from tenorite.passes.edit import erase, erase_dead
from tenorite.passes.mem2reg import promote

_MOST_CONDITIONS = 40
_DEEPEST = 4
"""Guards in one nest of loops. Each copies what is inside it."""


@dataclass(frozen=True)
class HoistChecks(ModulePass):
    """Guard each loop with no barrier or warp operation. If the guard fails, the original runs."""

    name = "hoist-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.kernels(op):
            if loops := _plan(kernel):
                copies = versioning.Copies(kernel)
                for loop in loops:
                    _version(loop, copies)
                copies.join()
                for wrap in (each for loop in loops for each in loop.covered):
                    if isinstance(wrap, mir.WrapIndexOp):
                        wrap.result.replace_all_uses_with(wrap.index)
                promote(kernel.body)
                erase_dead(kernel)
            if guard_trips(kernel):
                promote(kernel.body)
                erase_dead(kernel)


@dataclass(eq=False)
class _Loop:
    header: Block
    body: set[Block]
    entry: Block
    latches: list[Block]
    invariants: Invariants
    depth: int
    blocks: list[Block] = field(default_factory=list)
    """The body, in order."""
    limits: dict[Hashable, Affine] = field(default_factory=dict)
    conditions: dict[Hashable, Affine] = field(default_factory=dict)
    truths: dict[SSAValue, None] = field(default_factory=dict)
    covered: list[Operation] = field(default_factory=list)
    """The checks and wraps that the guard stands for."""


def _loops_around(ranges: Ranges) -> dict[Block, list[_Loop]]:
    """For each block, those of its loops that can be copied, the outermost first."""
    cfg, around = ranges.cfg, dict[Block, list[_Loop]]()
    fixed = {
        block for block in cfg.reverse_postorder if not all(map(versioning.can_copy, block.ops))
    }
    for header, body in cfg.loops():
        entries = [each for each in cfg.predecessors[header] if each not in body]
        latches = [each for each in cfg.predecessors[header] if each in body]
        if (
            fixed.isdisjoint(body)
            and len(entries) == 1
            and isinstance(entries[0].last_op, mir.BrOp)
        ):
            invariants, depth = Invariants(ranges, header, body), len(around.get(header, ()))
            loop = _Loop(header, body, entries[0], latches, invariants, depth)
            for block in body:
                around.setdefault(block, []).append(loop)
    for block in cfg.reverse_postorder:
        for loop in around.get(block, ()):
            loop.blocks.append(block)
    return around


def _plan(kernel: mir.FuncOp) -> list[_Loop]:
    # One check must not bound another's index: the arrays may differ in size, and both be right.
    ranges = Ranges(kernel, trusts_checks=False)
    if not (around := _loops_around(ranges)):
        return []
    planned: dict[_Loop, None] = {}
    for op in ranges.walk():
        if isinstance(op, mir.AssertOp | mir.WrapIndexOp) and not versioning.is_fallback(op):
            loops = around.get(op.parent, [])[-_DEEPEST:]  # type: ignore[arg-type]
            if loop := next((each for each in loops if _cover(op, each, ranges)), None):
                planned[loop] = None
    return sorted(planned, key=lambda loop: loop.depth)


def _cover(op: mir.AssertOp | mir.WrapIndexOp, loop: _Loop, ranges: Ranges) -> bool:
    """Add what makes the op do nothing to a loop's guard, if that can be done."""
    try:
        if isinstance(op, mir.WrapIndexOp):
            if ranges.of(op.index).high <= 0:
                return False
            bounds = _bounds_for(op.size, loop, ranges)
            bounds.require_natural(op.index)
            bounds.require_unwrapped(op.index)
        elif bound := versioning.bound_of(op, ranges):
            bounds = _bounds_for(bound.size, loop, ranges)
            bounds.require_natural(bound.index)
            bounds.require_below(bound.index, bound.size, bound.width)
        elif op.error.data == "OverflowError" and not loop.invariants.has(op.condition):
            bounds = Bounds(ranges, loop.invariants, is_small=False)
            bounds.require_no_overflow(op.condition)
        else:
            return _cover_invariant(op, loop, ranges)
    except Unbounded:
        return False
    new = {each.shape for each in bounds.conditions} - loop.conditions.keys()
    if len(loop.conditions) + len(new) > _MOST_CONDITIONS:
        return False
    for known, forms in ((loop.limits, bounds.limits), (loop.conditions, bounds.conditions)):
        for form in forms:
            known[form.shape] = min(known.get(form.shape, form), form, key=lambda f: f.constant)
    loop.covered.append(op)
    return True


def _bounds_for(size: SSAValue, loop: _Loop, ranges: Ranges) -> Bounds:
    return Bounds(ranges, loop.invariants, ranges.of(size).within(intervals.SMALL_SIZE))


def _cover_invariant(check: mir.AssertOp, loop: _Loop, ranges: Ranges) -> bool:
    """One that only some trips make may well be false, and the guard would then always fail."""
    assert check.parent is not None
    inside = (each for each in loop.latches if not ranges.cfg.dominates(check.parent, each))
    if any(inside) or not loop.invariants.has(check.condition):
        return False
    loop.truths[check.condition] = None
    loop.covered.append(check)
    return True


def _version(loop: _Loop, copies: versioning.Copies) -> None:
    jump, before = loop.entry.last_op, named_block("guard")
    assert isinstance(jump, mir.BrOp)
    out = Builder(before, loop.covered[0].location)
    writer = Writer(out, loop.body)
    forms = *loop.limits.values(), *loop.conditions.values()
    tests = [*map(writer.is_natural, forms), *map(writer.value, loop.truths)]
    if condition := versioning.all_of(out, tests):
        original = copies.make(loop.blocks)
        copies.kernel.body.insert_block_before(before, loop.header)
        versioning.guard(out, condition, loop.header, original, [*jump.operands])
        Builder(loop.entry, jump.location).emit(mir.BrOp, successors=[before])
        erase(jump)
    for op in loop.covered:
        if isinstance(op, mir.AssertOp):
            erase(op)
