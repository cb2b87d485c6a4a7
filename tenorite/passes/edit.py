"""Changes to a function's blocks that several passes make."""

from collections.abc import Collection

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import Pure

from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.ir.function_ops import Function
from tenorite.ir.traits import trait_of


def erase(op: Operation) -> None:
    """Remove an op whose results are unused. It skips xDSL's checks, which cost more than it."""
    assert op.parent is not None
    op.parent.detach_op(op)
    op.drop_all_references()


def erase_dead(function: Function) -> None:
    """Remove the pure ops whose results nothing uses."""
    for block in reversed(blocks_in_reverse_postorder(function.entry)):
        for op in reversed(block.ops):
            if (
                len(results := op.results) == 1
                and results[0].first_use is None
                and trait_of(op, Pure)
            ):
                erase(op)


def move_from(op: Operation | None, target: Block) -> None:
    """Move an op, and what follows it in its block, to the end of another."""
    while op is not None:
        assert op.parent is not None
        following = op.next_op
        target.add_op(op.parent.detach_op(op))
        op = following


def insert_first(block: Block, op: Operation) -> None:
    assert block.first_op is not None
    block.insert_op_before(op, block.first_op)


def insert_after(value: SSAValue, op: Operation) -> None:
    if isinstance(owner := value.owner, Block):
        insert_first(owner, op)
    else:
        assert owner.parent is not None
        owner.parent.insert_op_after(op, owner)


def erase_blocks(blocks: Collection[Block]) -> None:
    for block in blocks:
        if block.parent:
            block.parent.detach_block(block)
        block.drop_all_references()


def erase_unreachable(region: Region) -> None:
    if region.first_block:
        reachable = set(blocks_in_reverse_postorder(region.first_block))
        erase_blocks([block for block in region.blocks if block not in reachable])
