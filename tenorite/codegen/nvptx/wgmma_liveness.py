"""Keeps the registers that a running wgmma reads from being overwritten.

To LLVM, an A operand in registers is dead once its wgmma has been issued. If LLVM gives that PTX
register a new value, as it does for a loop variable, ptxas lets the write through while the wgmma
is still reading, and the result is wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.cfg import Cfg, defining_block, parent_block, successors
from tenorite.dialects import mir, nvvm
from tenorite.ir.builder import Builder

_MAX_PENDING = 8


@dataclass(frozen=True)
class KeepWgmmaOperandsLive(ModulePass):
    """Keep a wgmma's register operands live until it is waited for, adding a wait where needed."""

    name = "keep-factors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.kernels(op):
            if wgmmas := [*filter(_reads_registers, kernel.operations())]:
                cfg = Cfg(kernel.body)
                for wgmma in wgmmas:
                    for wait in _waits_for(wgmma, cfg):
                        # The operands end with A's four registers and B's descriptor.
                        _insert(nvvm.KeepOp, wgmma.operands[-5:-1], (), wait.next_op)


def _reads_registers(op: Operation) -> bool:
    return isinstance(op, mir.InstructionOp) and op.modifiers.get("a") == "registers"


def _waits_for(wgmma: Operation, cfg: Cfg) -> list[Operation]:
    """Return the first wait that completes the wgmma on each path, adding any that is missing."""
    # The operands can be kept wherever all of their definitions have run.
    homes, waits = {*map(defining_block, wgmma.operands[-5:-1])}, dict[Operation, None]()
    start = homes.pop() if len(homes) == 1 else parent_block(wgmma)
    worklist, seen = [(wgmma.next_op, 0)], set[tuple[Block, int]]()
    while worklist:
        op, groups = worklist.pop()
        while op is not None and op.next_op is not None and not _completes(op, groups):
            groups = min(groups + _is_instruction(op, nvvm.WgmmaCommitOp), _MAX_PENDING)
            op = op.next_op
        assert op is not None and op.parent is not None
        next_blocks = successors(op.parent)
        if op.next_op is not None:
            waits[op] = None
        elif any(block is start or not cfg.dominates(start, block) for block in next_blocks):
            waits[_insert(nvvm.WgmmaWaitOp, (), ("0",), op)] = None
        else:
            worklist += (
                (block.first_op, groups) for block in next_blocks if (block, groups) not in seen
            )
            seen.update((block, groups) for block in next_blocks)
    return [*waits]


def _is_instruction(op: Operation, op_class: type[nvvm.NvvmOp]) -> TypeGuard[mir.InstructionOp]:
    return isinstance(op, mir.InstructionOp) and op.op_class is op_class


def _completes(op: Operation, groups: int) -> bool:
    """Whether `op` waits for a wgmma since which `groups` were committed, its own included."""
    return _is_instruction(op, nvvm.WgmmaWaitOp) and int(op.modifiers["pending"]) < groups


def _insert(
    op_class: type[nvvm.NvvmOp],
    operands: Sequence[SSAValue],
    modifiers: tuple[str, ...],
    before: Operation | None,
) -> Operation:
    assert before is not None and before.parent is not None
    out = Builder(Block(), before.location)
    op = out.make(mir.InstructionOp, operands, which=op_class.spec.name, words=modifiers)
    before.parent.insert_op_before(op, before)
    return op
