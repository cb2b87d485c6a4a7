"""Follows values along the edges of the CFG, where block arguments stand for phi nodes."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block, terminator
from tenorite.ir.nodes import successors_of
from tenorite.ir.traits import Branch, trait_of


def branch_trait(op: Operation) -> Branch:
    trait = trait_of(op, Branch)
    assert trait is not None
    return trait


def outgoing_edges(op: Operation) -> Iterator[tuple[Block, Sequence[SSAValue]]]:
    """Return each successor of an op, with the operands that are passed to its arguments."""
    if branch := trait_of(op, Branch):
        return zip(successors_of(op), branch.arguments(op), strict=True)
    return iter(())


def incoming_edges(cfg: Cfg, block: Block) -> Iterator[tuple[Block, Sequence[SSAValue]]]:
    """Yield the source and operands of each reachable edge into a block, in a fixed order."""
    for source in dict.fromkeys(cfg.predecessors[block]):
        for target, operands in outgoing_edges(terminator(source)):
            if target is block:
                yield source, operands


def incoming_values(arg: BlockArgument) -> Iterator[tuple[Block, SSAValue]]:
    """Yield each predecessor with the value that it passes to `arg`, in no particular order."""
    for use in arg.block.uses:
        op = use.operation
        yield parent_block(op), branch_trait(op).arguments(op)[use.index][arg.index]


def receiving_arguments(op: Operation, value: SSAValue) -> Iterator[BlockArgument]:
    """Yield the block arguments to which an op passes `value`. Only a branch has any."""
    for target, operands in outgoing_edges(op):
        yield from (arg for arg in target.args if operands[arg.index] is value)
