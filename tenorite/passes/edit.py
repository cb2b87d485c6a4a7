"""Edits of the IR that several passes make. For speed, they skip xDSL's safety checks."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.dialects.builtin import DenseArrayBase, LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue, Use

from tenorite.analysis.cfg import blocks_in_reverse_postorder, parent_block
from tenorite.dialects import mir
from tenorite.ir.builder import set_hint
from tenorite.ir.effects import has_no_effects
from tenorite.ir.function_ops import SEGMENTS, Function, segment_sizes


def detach(op: Operation) -> Operation:
    """Take an op out of its block, to be inserted elsewhere."""
    return parent_block(op).detach_op(op)


def erase(op: Operation) -> None:
    """Remove an op whose results are unused."""
    detach(op).drop_all_references()


def replace(op: Operation, *values: SSAValue) -> None:
    """Erase an op, and give its users `values` in place of its results."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def recreate(
    op: Operation,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    regions: Sequence[Region] = (),
) -> Operation:
    """Return an op like `op`, in no block, with other operands, result types and regions."""
    return op.create(
        operands=operands,
        result_types=types,
        properties=op.properties.copy(),
        attributes=op.attributes.copy(),
        successors=op.successors[:],
        regions=regions,
        location=op.location,
    )


def resize_last_segment(op: Operation, change: int) -> None:
    """Record that an op has gained trailing operands, if it keeps the sizes of their groups."""
    for table in op.properties, op.attributes:
        if isinstance(sizes := table.get(SEGMENTS), DenseArrayBase):
            *leading, last = sizes.get_values()
            table[SEGMENTS] = segment_sizes(*leading, last + change)


def erase_dead_ops(holder: Operation) -> None:
    """Eliminate dead code from a function or another op's regions: unused ops with no effects."""
    for region in holder.regions:
        blocks = blocks_in_reverse_postorder(region.first_block) if region.first_block else []
        for block in reversed(blocks):
            preceding = block.last_op
            while (op := preceding) is not None:
                preceding = op.prev_op
                if op.regions:
                    erase_dead_ops(op)
                for result in op.results:
                    if result.first_use is not None:
                        break
                else:
                    if op.results and has_no_effects(op):
                        erase(op)


def erase_blocks(blocks: Collection[Block]) -> None:
    for block in blocks:
        if block.parent:
            block.parent.detach_block(block)
        block.drop_all_references()


def erase_unreachable_blocks(region: Region) -> None:
    if region.first_block is not region.last_block:
        assert region.first_block is not None
        reachable = set(blocks_in_reverse_postorder(region.first_block))
        erase_blocks([block for block in region.blocks if block not in reachable])


def move_tail(op: Operation | None, target: Block) -> None:
    """Move an op, and all that follows it in its block, to the end of another block."""
    while op is not None:
        following = op.next_op
        target.add_op(detach(op))
        op = following


def insert_before(anchor: Operation | None, ops: Iterable[Operation]) -> None:
    assert anchor is not None
    for op in ops:
        parent_block(anchor).insert_op_before(op, anchor)


def splice_before(anchor: Operation | None, scratch: Block) -> None:
    """Move all the ops of a scratch block to before `anchor`."""
    insert_before(anchor, map(detach, list(scratch.ops)))


def insert_after_definition(value: SSAValue, op: Operation) -> None:
    owner = value.owner
    insert_before(owner.first_op if isinstance(owner, Block) else owner.next_op, [op])


def map_arguments(block: Block, clone: Block, mapping: dict[SSAValue, SSAValue]) -> None:
    """Record that the arguments of a clone stand for the block's, and give them their names."""
    for old, new in zip(block.args, clone.args, strict=True):
        mapping[old] = new
        set_hint(new, old.name_hint)


# These demote an SSA value to a slot, as LLVM's reg2mem does. A pass that changes the CFG uses
# them, and then leaves it to mem2reg to rebuild SSA form.


def add_slot(
    function: Function, ty: Attribute, name: str | None, location: LocationAttr
) -> SSAValue:
    alloca = mir.AllocaOp.create(result_types=[mir.SlotType(ty)], location=location)
    alloca.slot.name_hint = name
    insert_before(function.entry.first_op, [alloca])
    return alloca.slot


def store_after_definition(value: SSAValue, slot: SSAValue, location: LocationAttr) -> None:
    insert_after_definition(value, mir.StoreOp.create(operands=[value, slot], location=location))


def load_before_use(use: Use, slot: SSAValue) -> None:
    """Replace one operand with a load from a slot."""
    user = use.operation
    ty = user.operands[use.index].type
    load = mir.LoadOp.create(operands=[slot], result_types=[ty], location=user.location)
    insert_before(user, [load])
    user.operands[use.index] = load.result
