"""Follows values along the edges of the CFG."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.ir.traits import Branch, trait_of


def edges(terminator: Operation) -> Iterator[tuple[Block, Sequence[SSAValue]]]:
    """Each successor, with the operands that its arguments get."""
    if branch := trait_of(terminator, Branch):
        yield from zip(terminator.successors, branch.arguments(terminator), strict=True)


def incoming(argument: BlockArgument) -> Iterator[tuple[Block, SSAValue]]:
    """What a block argument may be, and the block that passes it. The order means nothing."""
    for use in argument.block.uses:
        branch = trait_of(use.operation, Branch)
        assert branch is not None and use.operation.parent is not None
        yield use.operation.parent, branch.arguments(use.operation)[use.index][argument.index]
