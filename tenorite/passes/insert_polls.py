"""Keeps a failed check from hanging the GPU.

A thread that fails a check exits. Barriers and warp operations let the others go on, but a loop
that waits for its lock or its flag would spin for ever. Such loops get a `mir.poll`.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import Pure

from tenorite.analysis.cfg import Cfg, successors
from tenorite.analysis.edges import incoming
from tenorite.analysis.effects import must_trap
from tenorite.dialects import mir
from tenorite.ir.function_ops import functions
from tenorite.ir.traits import Synchronises, trait_of


@dataclass(frozen=True)
class InsertPolls(ModulePass):
    """In a kernel with checks, poll in each loop whose end may depend on another thread."""

    name = "insert-polls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op, mir.FuncOp):
            ops = list(function.operations())
            if any(isinstance(each, mir.AssertOp) for each in ops) and any(map(_listens, ops)):
                if must_trap(function):
                    continue
                for header, body in Cfg(function.body).loops():
                    first = header.first_op
                    if first and not isinstance(first, mir.PollOp) and _may_wait(header, body):
                        header.insert_op_before(mir.PollOp.create(location=first.location), first)


def _listens(op: Operation) -> bool:
    if isinstance(op, mir.AtomicOp):
        return any(result.uses for result in op.results)
    return trait_of(op, Synchronises) is not None


def _may_wait(header: Block, body: set[Block]) -> bool:
    if not any(_listens(op) for block in body for op in block.ops):
        return False
    exits = [block.last_op for block in body if not body.issuperset(successors(block))]
    tests = [op.condition for op in exits if isinstance(op, mir.CondBrOp)]
    return not tests or not _is_own_arithmetic(tests, header, body)


def _is_own_arithmetic(pending: list[SSAValue], header: Block, body: set[Block]) -> bool:
    """Whether the values follow from the loop's start alone, whatever it reads or branches on."""
    seen: set[SSAValue] = set()
    while pending:
        value = pending.pop()
        owner = value.owner
        if value in seen or (owner if isinstance(owner, Block) else owner.parent) not in body:
            continue
        seen.add(value)
        if isinstance(value, BlockArgument):
            carried = {each for source, each in incoming(value) if source in body}
            if owner is not header or len(carried) > 1:
                return False
            pending += carried
        elif isinstance(owner, Operation) and trait_of(owner, Pure):
            pending += owner.operands
        else:
            return False
    return True
