"""Keeps the registers that a running wgmma reads from being written.

To LLVM a factor is dead once its product has started. If it gives that PTX register a new value,
as it does for a loop's variable, ptxas lets the write through and the result is wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.cfg import Cfg, successors
from tenorite.dialects import mir, nvvm
from tenorite.ir.builder import Builder

_MOST_PENDING = 8


@dataclass(frozen=True)
class KeepWgmmaOperandsLive(ModulePass):
    """Use such registers again after the wait. Add a wait where a loop or a join comes first."""

    name = "keep-factors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.kernels(op):
            instructions = (
                each for each in kernel.operations() if isinstance(each, mir.InstructionOp)
            )
            if products := [
                each for each in instructions if each.modifiers.get("a") == "registers"
            ]:
                cfg = Cfg(kernel.body)
                for product in products:
                    for wait in _waits_for(product, cfg):
                        _insert(nvvm.KeepOp, product.operands[-5:-1], (), wait.next_op)


def _waits_for(product: Operation, cfg: Cfg) -> list[Operation]:
    """The first on each path."""
    home, found = product.parent, dict[Operation, None]()
    assert home is not None
    pending, seen = [(product.next_op, 0)], set[tuple[Block, int]]()
    while pending:
        op, groups = pending.pop()
        while op is not None and op.next_op is not None and not _covers(op, groups):
            op, groups = op.next_op, min(groups + _is(op, nvvm.WgmmaCommitOp), _MOST_PENDING)
        assert op is not None and op.parent is not None
        onward = successors(op.parent)
        if op.next_op is not None:
            found[op] = None
        elif any(each is home or not cfg.dominates(home, each) for each in onward):
            found[_insert(nvvm.WgmmaWaitOp, (), ("0",), op)] = None
        else:
            pending += ((each.first_op, groups) for each in onward if (each, groups) not in seen)
            seen.update((each, groups) for each in onward)
    return [*found]


def _is(op: Operation, kind: type[nvvm.NvvmOp]) -> bool:
    return isinstance(op, mir.InstructionOp) and op.kind is kind


def _covers(op: Operation, groups: int) -> bool:
    """`groups` have been committed since the product, its own included."""
    is_wait = isinstance(op, mir.InstructionOp) and op.kind is nvvm.WgmmaWaitOp
    return is_wait and int(op.modifiers["pending"]) < groups  # type: ignore[attr-defined]


def _insert(
    kind: type[nvvm.NvvmOp],
    operands: Sequence[SSAValue],
    words: tuple[str, ...],
    before: Operation | None,
) -> Operation:
    assert before is not None and before.parent is not None
    out = Builder(Block(), before.location)
    made = out.make(mir.InstructionOp, operands, which=kind.spec.name, words=words)
    before.parent.insert_op_before(made, before)
    return made
