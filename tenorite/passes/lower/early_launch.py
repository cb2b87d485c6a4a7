"""Lowers `early_launch`: such a kernel first waits for the one before it in the stream."""

from xdsl.ir import Block

from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import named_block
from tenorite.passes.lower.llvm_builder import LlvmBuilder
from tenorite.passes.lower.target import target_sm


def launches_early(kernel: mir.FuncOp) -> bool:
    return kernel.options.early_launch and target_sm(kernel) >= nvvm.AwaitGridOp.spec.min_sm


def add_wait(out: LlvmBuilder) -> None:
    """Put the wait ahead of a lowered kernel's code, before the builder is finished.

    A load of read-only memory may move across any instruction, but not above a branch that could
    skip it. So the code runs only if the wait gives true, as it always does.
    """
    entry, code, never = out.blocks[0], named_block("start"), named_block("never")
    _move_ops(entry, code)
    out.blocks.insert(1, code)
    out.block = entry
    has_waited = out.gpu(nvvm.AwaitGridOp)
    _release(out)
    out.cond_branch(has_waited, code, never, likely=True)
    out.start_block(never)
    out.emit(llvm.ReturnOp)


def _release(out: LlvmBuilder) -> None:
    out.emit(nvvm.LaunchDependentsOp)


def _move_ops(source: Block, target: Block) -> None:
    for op in [*source.ops]:
        op.detach()
        target.add_op(op)
