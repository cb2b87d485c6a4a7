"""Changes to a function's blocks that several passes make."""

from collections.abc import Collection

from xdsl.ir import Block, Operation, Region

from tenorite.passes.analysis.cfg import reverse_post_order


def erase(op: Operation) -> None:
    """Remove an op whose results are unused. It skips xDSL's checks, which cost more than it."""
    assert op.parent is not None
    op.parent.detach_op(op)
    op.drop_all_references()


def move_rest(op: Operation, target: Block) -> None:
    """Move what follows an op in its block to the end of another."""
    assert op.parent is not None
    while (later := op.next_op) is not None:
        target.add_op(op.parent.detach_op(later))


def erase_blocks(blocks: Collection[Block]) -> None:
    for block in blocks:
        if block.parent:
            block.parent.detach_block(block)
        block.drop_all_references()


def erase_unreachable(region: Region) -> None:
    if region.first_block:
        reachable = set(reverse_post_order(region.first_block))
        erase_blocks([block for block in region.blocks if block not in reachable])
