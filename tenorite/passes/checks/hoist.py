"""Loop versioning: tests a loop's indices once, before it, and runs it with no checks if they pass.

The purpose is that of LLVM's InductiveRangeCheckElimination and LoopPredication. `bounds.py` finds
the conditions of the guard, and `trip_guards.py` handles the overflow checks that remain.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis import intervals
from tenorite.analysis.affine import AffineExpr
from tenorite.analysis.cfg import Cfg, parent_block, terminator
from tenorite.analysis.ranges import ValueRanges
from tenorite.dialects import mir
from tenorite.ir.builder import named_block
from tenorite.ir.effects import can_duplicate
from tenorite.passes import edit
from tenorite.passes.checks import versioning
from tenorite.passes.checks.bounds import LoopBounds, Unbounded
from tenorite.passes.checks.expander import AffineExpander
from tenorite.passes.checks.invariants import Invariants
from tenorite.passes.checks.trip_guards import guard_iterations
from tenorite.passes.checks.versioning import FallbackCloner
from tenorite.passes.flat import require_flat
from tenorite.passes.gate import should_rewrite
from tenorite.passes.mem2reg import promote_slots
from tenorite.passes.mir_builder import MirBuilder

_MAX_CONDITIONS = 40
_MAX_NESTED_GUARDS = 4
"""The limit for one nest of loops, since each guard clones all that is inside it."""


@dataclass(frozen=True)
class HoistChecks(ModulePass):
    """Test a loop's checks once before it, and run a copy without them if the test passes."""

    name = "hoist-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_flat(ctx, op, self.name)
        for kernel in mir.optimised_kernels(op):
            for add_guards in (_guard_loops, guard_iterations):
                if add_guards(kernel):
                    promote_slots(kernel.body)
                    edit.erase_dead_ops(kernel)


@dataclass(eq=False)
class _Loop:
    """A loop that can be versioned, and the guard that is planned for it."""

    header: Block
    preheader: Block
    invariants: Invariants
    depth: int
    blocks: list[Block] = field(default_factory=list)
    """The body, in reverse postorder."""
    # These are as in `LoopBounds`. Of those that differ by a constant, only the strictest is kept.
    limits: dict[Hashable, AffineExpr] = field(default_factory=dict)
    conditions: dict[Hashable, AffineExpr] = field(default_factory=dict)
    invariant_conditions: dict[SSAValue, None] = field(default_factory=dict)
    """The conditions of checks that the guard tests as they are."""
    covered: list[Operation] = field(default_factory=list)
    """The checks and wraps that the guard replaces."""


def _guard_loops(kernel: mir.FuncOp) -> bool:
    """Return whether anything changed, so that mem2reg must run."""
    loops, cloner = _plan_guards(kernel), FallbackCloner(kernel)
    for loop in loops:
        _version(loop, cloner)
    cloner.demote_live_outs()
    for loop in loops:
        for op in loop.covered:
            if isinstance(op, mir.WrapIndexOp):
                op.result.replace_all_uses_with(op.index)
    return bool(loops)


def _enclosing_loops(cfg: Cfg) -> dict[Block, list[_Loop]]:
    """Return, for each block, the loops around it that can be versioned, outermost first."""
    enclosing: dict[Block, list[_Loop]] = {}
    can_copy = cache(lambda block: all(map(can_duplicate, block.ops)))
    for header, body in cfg.loops():
        if versioning.is_unrolled(cfg, header):
            continue
        preheader, *others = (pred for pred in cfg.predecessors[header] if pred not in body)
        if not others and isinstance(preheader.last_op, mir.BrOp) and all(map(can_copy, body)):
            depth = len(enclosing.get(header, ()))
            loop = _Loop(header, preheader, Invariants(cfg, header, body), depth)
            for block in body:
                enclosing.setdefault(block, []).append(loop)
    for block in cfg.reverse_postorder:
        for loop in enclosing.get(block, ()):
            loop.blocks.append(block)
    return enclosing


def _plan_guards(kernel: mir.FuncOp) -> list[_Loop]:
    """Give each check to the outermost loop that can cover it. Return those loops, outer first."""
    if not any(isinstance(op, mir.AssertOp | mir.WrapIndexOp) for op in kernel.operations()):
        return []
    # One check must not bound another's index: the arrays may differ in size, and both be right.
    ranges = ValueRanges(kernel, assume_checks=False)
    if not (enclosing := _enclosing_loops(ranges.cfg)):
        return []
    planned: dict[_Loop, None] = {}
    ops = (op for block, loops in enclosing.items() if loops for op in block.ops)
    for op in ranges.walk_to(op for op in ops if isinstance(op, (mir.AssertOp, mir.WrapIndexOp))):
        if not versioning.is_fallback(op):
            loops = enclosing.get(parent_block(op), [])[-_MAX_NESTED_GUARDS:]
            if not (loops and should_rewrite(op, "replaced {} with a guard before its loop")):
                continue
            for loop in loops:
                if _try_cover(op, loop, ranges):
                    loop.covered.append(op)
                    planned[loop] = None
                    break
    return sorted(planned, key=lambda loop: loop.depth)


def _try_cover(op: mir.AssertOp | mir.WrapIndexOp, loop: _Loop, ranges: ValueRanges) -> bool:
    """Add to a loop's guard the conditions under which an op does nothing, if there are any."""

    def bounds_for(size: SSAValue) -> LoopBounds:
        return LoopBounds(
            ranges, loop.invariants, ranges.interval(size).within(intervals.SMALL_SIZE)
        )

    try:
        if isinstance(op, mir.WrapIndexOp):
            if ranges.interval(op.index).high <= 0:
                return False
            bounds = bounds_for(op.size)
            bounds.require_non_negative(op.index)
            bounds.require_unwrapped(op.index)
        elif test := versioning.bounds_test(op, ranges):
            bounds = bounds_for(test.size)
            bounds.require_non_negative(test.index)
            bounds.require_below(test.index, test.size, test.width)
        elif op.error.data == "OverflowError" and op.condition not in loop.invariants:
            bounds = LoopBounds(ranges, loop.invariants, is_small=False)
            bounds.require_no_overflow(op.condition)
        else:
            return _try_cover_invariant(op, loop, ranges.cfg)
    except Unbounded:
        return False
    added = {expr.linear_part for expr in bounds.conditions}
    if len(loop.conditions.keys() | added) > _MAX_CONDITIONS:
        return False
    for strictest, exprs in ((loop.limits, bounds.limits), (loop.conditions, bounds.conditions)):
        for expr in exprs:
            if expr.constant < strictest.setdefault(expr.linear_part, expr).constant:
                strictest[expr.linear_part] = expr
    return True


def _try_cover_invariant(check: mir.AssertOp, loop: _Loop, cfg: Cfg) -> bool:
    # A check that only some iterations make may well be false, and the guard would always fail.
    runs_always = cfg.is_in_every_iteration(parent_block(check), loop.header)
    if not runs_always or check.condition not in loop.invariants:
        return False
    loop.invariant_conditions[check.condition] = None
    return True


def _version(loop: _Loop, cloner: FallbackCloner) -> None:
    branch, guard = terminator(loop.preheader), named_block("guard")
    out = MirBuilder(guard, loop.covered[0].location)
    expander = AffineExpander(out, loop.invariants)
    conditions = [
        *map(expander.is_non_negative, (*loop.limits.values(), *loop.conditions.values())),
        *(loop.invariants.hoist(guard, condition) for condition in loop.invariant_conditions),
    ]
    if conditions:
        fallback = cloner.clone(loop.blocks)
        cloner.kernel.body.insert_block_before(guard, loop.header)
        versioning.emit_guard(out, conditions, loop.header, fallback, branch.operands)
        MirBuilder(loop.preheader, branch.location).branch(guard)
        edit.erase(branch)
    for op in loop.covered:
        if isinstance(op, mir.AssertOp):
            edit.erase(op)
