"""Gives a part of a kernel two versions: one that a guard makes safe, and the original."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import Pure

from tenorite.analysis.ranges import Ranges, width_of
from tenorite.dialects import mir
from tenorite.ir.builder import UNIT, Builder, named_block
from tenorite.ir.traits import trait_of
from tenorite.ir.value_ops import constant_value
from tenorite.passes.edit import insert_after, insert_first

_ONE_COPY = (
    *(mir.BarrierOp, mir.WarpSyncOp, mir.ShuffleOp, mir.VoteOp, mir.AsmOp, mir.InstructionOp),
    *(mir.AllocOp, mir.AllocaOp, mir.StackOp, mir.CallOp, mir.CallExternalOp),
)  # fmt: skip
"""Threads that took different versions would not meet at these, or would not share their memory."""


def can_copy(op: Operation) -> bool:
    return not isinstance(op, _ONE_COPY)


def can_speculate(op: Operation) -> bool:
    """Whether it may run where it would not have."""
    if isinstance(op, mir.FloorDivOp | mir.ModOp):
        return bool(constant_value(op.rhs))
    # These take it that a check, or a loop's test, has passed.
    is_guarded = isinstance(op, mir.AdvanceOp | mir.AddressOp | mir.SliceOp | mir.ReshapeOp)
    return trait_of(op, Pure) is not None and not is_guarded


def is_fallback(op: Operation) -> bool:
    return mir.FALLBACK in op.attributes


class Bound(NamedTuple):
    """That `0 <= index` and `index + width <= size`."""

    index: SSAValue  # type: ignore[assignment]
    size: SSAValue
    width: int
    wrap: mir.WrapIndexOp | None
    """What has nothing to do if this holds."""

    def test(self, out: Builder, fetch: Callable[[SSAValue], SSAValue] = lambda v: v) -> SSAValue:
        index, size, width = fetch(self.index), fetch(self.size), self.width
        return out.value(mir.InBoundsOp, mir.BOOL, index, size, width=width if width > 1 else None)


def bound_of(check: mir.AssertOp, ranges: Ranges) -> Bound | None:
    """What makes a check of an index pass. A negative index is left to the original code."""
    if not isinstance(test := check.condition.owner, mir.InBoundsOp):
        return None
    wrap = test.index.owner
    if isinstance(wrap, mir.WrapIndexOp) and ranges.of(wrap.index).high > 0:
        return Bound(wrap.index, test.size, width_of(test), wrap)
    return Bound(test.index, test.size, width_of(test), None)


def all_of(out: Builder, conditions: Iterable[SSAValue]) -> SSAValue | None:
    result = None
    for each in conditions:
        result = each if result is None else out.value(mir.AndOp, mir.BOOL, result, each)
    return result


def guard(
    out: Builder, condition: SSAValue, fast: Block, slow: Block, passed: Sequence[SSAValue] = ()
) -> None:
    fork = mir.CondBrOp.on(condition, [fast, slow], out.location, passed, passed)
    fork.attributes[mir.LIKELY] = UNIT
    out.block.add_op(fork)


class Copies:
    """The originals that have been made of a kernel's regions, the outer ones first."""

    def __init__(self, kernel: mir.FuncOp) -> None:
        self.kernel = kernel
        self._values: dict[SSAValue, list[SSAValue]] = {}
        self._regions: dict[SSAValue, set[Block]] = {}
        self._latest: set[Block] = set()

    def make(self, blocks: Sequence[Block]) -> Block:
        """The copy of the first. Each block must come after its dominators."""
        copies = {each: named_block("original", each.arg_types) for each in blocks}
        values: dict[SSAValue, SSAValue] = {}
        for block, copy in copies.items():
            for old, new in zip(block.args, copy.args, strict=True):
                values[old], new.name_hint = new, old.name_hint
            for op in block.ops:
                copy.add_op(made := op.clone_without_regions(values, copies))
                made.location = op.location
                if isinstance(made, mir.AssertOp | mir.WrapIndexOp):
                    made.attributes[mir.FALLBACK] = UNIT
        self.kernel.body.insert_block_after([*copies.values()], blocks[-1])
        region = self._latest = set(blocks)
        for value, copied in values.items():
            self._regions[value] = region
            self._values.setdefault(value, []).append(copied)
        return copies[blocks[0]]

    def extend_region(self, block: Block, added: Block) -> None:
        """Note that `added` has been split from a block of the latest region."""
        assert block in self._latest
        self._latest.add(added)

    def join(self) -> bool:
        """Put what is used after its region in a slot. The result says if mem2reg must run."""
        out, joined = Builder(Block(), self.kernel.location), False
        for value, copies in self._values.items():
            inside = self._regions[value]
            if not (uses := [use for use in value.uses if use.operation.parent not in inside]):
                continue
            slot, joined = out.make(mir.AllocaOp, (), [mir.SlotType(value.type)]), True
            slot.slot.name_hint = value.name_hint
            insert_first(self.kernel.entry, slot)
            for each in (value, *copies):
                insert_after(each, out.make(mir.StoreOp, (each, slot.slot)))
            for use in uses:
                load, user = out.make(mir.LoadOp, (slot.slot,), [value.type]), use.operation
                assert user.parent is not None
                user.parent.insert_op_before(load, user)
                user.operands[use.index] = load.result
        return joined


def unwrap(wrap: mir.WrapIndexOp, block: Block) -> None:
    """Let a block use the index itself."""
    for use in [each for each in wrap.result.uses if each.operation.parent is block]:
        use.operation.operands[use.index] = wrap.index
