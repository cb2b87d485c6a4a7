"""Replaces a loop's costly overflow checks with one cheap test of its variables on each trip.

A check in one arm of an `if` keeps the GPU from predicating the arms, and the check of a product
takes a wide multiplication. Neither can fail while the loop's variables are modest. So each trip
tests only that, and a thread whose values grow too large finishes in a copy of the original loop.
"""

from dataclasses import dataclass, field

from xdsl.ir import Block, SSAValue

from tenorite.analysis import intervals
from tenorite.analysis.cfg import successors
from tenorite.analysis.intervals import I64, Interval
from tenorite.analysis.ranges import Ranges
from tenorite.dialects import mir
from tenorite.ir.builder import UNIT, Builder, named_block
from tenorite.ir.value_ops import constant_value, number
from tenorite.passes.checks import versioning
from tenorite.passes.edit import erase, move_from
from tenorite.types import core

_WIDTHS = 61, 60, 58, 56, 52, 48, 40, 31, 30, 20
"""The sizes, in bits, to which a guard may limit a value, the most generous first."""

_MAX_DEPTH = 8

_Limits = dict[SSAValue, int]
"""For each value, a number of bits `n` such that it is at least -2^n and below 2^n."""


@dataclass(eq=False)
class _Loop:
    blocks: list[Block]
    """In order, from the header on."""
    latches: list[Block]
    first: Block
    """The block that the guard comes before. If it is not the header, that only tests."""
    limits: _Limits = field(default_factory=dict)
    covered: list[mir.AssertOp] = field(default_factory=list)
    is_worthwhile: bool = False


def guard_trips(kernel: mir.FuncOp) -> bool:
    """The result says whether anything changed, so that mem2reg must run."""
    if not any(map(_is_candidate, kernel.operations())):
        return False
    ranges = Ranges(kernel, trusts_checks=False)
    loop_of = {block: loop for loop in _innermost_loops(ranges) for block in loop.blocks}
    for op in ranges.walk() if loop_of else ():
        if isinstance(op, mir.AssertOp) and _is_candidate(op) and op.parent in loop_of:
            _cover(op, loop_of[op.parent], ranges)
    copies = versioning.Copies(kernel)
    loops = [loop for loop in dict.fromkeys(loop_of.values()) if loop.is_worthwhile]
    for loop in loops:
        _version(loop, copies)
    copies.join()
    return bool(loops)


def _is_candidate(op: object) -> bool:
    is_overflow = isinstance(op, mir.AssertOp) and op.error.data == "OverflowError"
    return is_overflow and not versioning.is_fallback(op)  # type: ignore[arg-type]


def _innermost_loops(ranges: Ranges) -> list[_Loop]:
    cfg, found = ranges.cfg, []
    loops, position = dict(cfg.loops()), {block: n for n, block in enumerate(cfg.reverse_postorder)}
    for header, body in loops.items():
        if len(loops.keys() & body) > 1:
            continue
        if not all(versioning.can_copy(op) for block in body for op in block.ops):
            continue
        inside = [block for block in successors(header) if block in body]
        only_tests = all(versioning.can_speculate(op) or op.successors for op in header.ops)
        is_plain = len(inside) == 1 and cfg.predecessors[inside[0]] == [header] and only_tests
        latches = [block for block in cfg.predecessors[header] if block in body]
        blocks = sorted(body, key=position.__getitem__)
        found.append(_Loop(blocks, latches, inside[0] if is_plain else header))
    return found


def _cover(check: mir.AssertOp, loop: _Loop, ranges: Ranges) -> None:
    block = check.parent
    assert block is not None
    for width in _WIDTHS:
        assumed = _Assumption(loop, ranges, width)
        if assumed.holds(check.condition) and assumed.limits:
            for value in assumed.limits:
                loop.limits[value] = min(loop.limits.get(value, width), width)
            loop.covered.append(check)
            is_conditional = not all(ranges.cfg.dominates(block, each) for each in loop.latches)
            loop.is_worthwhile |= is_conditional or assumed.has_product
            return


class _Assumption:
    """What follows if the values that a trip starts with have at most `width` bits."""

    def __init__(self, loop: _Loop, ranges: Ranges, width: int) -> None:
        self._loop, self._ranges, self._allowed = loop, ranges, Interval(-(2**width), 2**width - 1)
        self.limits: dict[SSAValue, None] = {}
        self.has_product = False

    def holds(self, condition: SSAValue) -> bool:
        match op := condition.owner:
            case mir.AndOp():
                return all(map(self.holds, op.operands))
            case mir.OrOp():
                return self.holds(op.lhs)
            case mir.FitsOp() if op.lhs.type == mir.INDEX:
                self.has_product |= op.operation.data == "mul"
                exact = intervals.exact_result(op, *map(self._interval, op.operands))
                return exact is not None and exact.within(I64)
            case mir.CmpOp(predicate=predicate) if op.lhs.type == mir.INDEX:
                if predicate.data in ("le", "ge") and (bound := constant_value(op.rhs)) is not None:
                    low, high = self._interval(op.lhs)
                    return high <= bound if predicate.data == "le" else low >= bound
        return False

    def _interval(self, value: SSAValue, depth: int = 0) -> Interval:
        known, op = self._ranges.of(value), value.owner
        if known.within(self._allowed) or known.low == known.high or value.type != mir.INDEX:
            return known
        block = op if isinstance(op, Block) else op.parent
        if op is self._loop.blocks[0] or block not in self._loop.blocks:
            self.limits[value] = None
            return known.meet(self._allowed)
        if isinstance(op, Block) or depth > _MAX_DEPTH or type(op) not in intervals.BINARY:
            return known
        operands = (self._interval(operand, depth + 1) for operand in op.operands)
        exact = intervals.BINARY[type(op)](*operands)
        return known.meet(exact) if exact and exact.within(I64) else known


def _version(loop: _Loop, copies: versioning.Copies) -> None:
    first, rest = loop.first, named_block("modest")
    original = copies.make(loop.blocks)
    move_from(first.first_op, rest)
    copies.kernel.body.insert_block_after(rest, first)
    copies.extend_region(first, rest)
    out = Builder(first, loop.covered[0].location)
    condition = versioning.all_of(out, (_is_modest(out, *limit) for limit in loop.limits.items()))
    assert condition is not None
    fork = mir.CondBrOp.on(condition, [rest, original], out.location, (), loop.blocks[0].args)
    fork.attributes[mir.LIKELY] = UNIT
    first.add_op(fork)
    for check in loop.covered:
        erase(check)


def _is_modest(out: Builder, value: SSAValue, width: int) -> SSAValue:
    def constant(host: int) -> SSAValue:
        return out.value(mir.ConstantOp, value.type, value=number(host, value.type))

    if width >= 32:  # the high word decides, and testing it alone takes half the instructions
        high = out.value(mir.ShrOp, mir.INDEX, value, constant(32))
        value, width = out.value(mir.ConvertOp, mir.encode(core.U32), high), width - 32
    else:
        value = out.value(mir.ConvertOp, mir.encode(core.U64), value)
    moved = out.value(mir.AddOp, value.type, value, constant(2**width))
    return out.value(mir.CmpOp, mir.BOOL, moved, constant(2 * 2**width), predicate="lt")
