"""Finds the values that steer a loop, for telling a spin from slow progress."""

from xdsl.ir import Block, BlockArgument, OpResult, SSAValue
from xdsl.traits import Pure

from tenorite.analysis.edges import incoming
from tenorite.dialects import llvm
from tenorite.ir.traits import trait_of


def steering_arguments(header: Block, body: set[Block]) -> list[int]:
    """Which of the header's arguments can reach a branch, memory or another thread in the loop.

    A count of attempts that only the code after the loop reads is not among them.
    """
    pending: list[SSAValue] = []
    for block in body:
        for op in block.ops:
            if isinstance(op, llvm.CondBrOp):
                pending.append(op.condition)
            elif not isinstance(op, llvm.BrOp | llvm.CallOp | llvm.CallIntrinsicOp):
                pending += () if trait_of(op, Pure) else op.operands
    reached: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) in reached:
            continue
        reached.add(value)
        if isinstance(value, BlockArgument) and value.block in body:
            pending += (each for source, each in incoming(value) if source in body)
        elif isinstance(value, OpResult) and value.op.parent in body:
            pending += value.op.operands
    return [each.index for each in header.args if each in reached]
