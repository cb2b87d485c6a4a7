"""Lowers `early_launch`: such a kernel first waits for the one before it in the stream.

No kernel lets the next one start before its own blocks have exited. The GPU would crowd the next
one's blocks onto whichever multiprocessors had room, which costs more than the overlap gains.
"""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import parent_block
from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import named_block
from tenorite.ir.effects import has_no_effects
from tenorite.passes import edit
from tenorite.passes.lower.llvm_builder import LlvmBuilder
from tenorite.passes.lower.target import target_sm


def launches_early(kernel: mir.FuncOp) -> bool:
    return kernel.options.early_launch and target_sm(kernel) >= nvvm.AwaitGridOp.spec.min_sm


def add_wait(out: LlvmBuilder, tensor_maps: Sequence[SSAValue]) -> None:
    """Put the wait ahead of a lowered kernel's code, before the builder is finished.

    Only the prefetch of its tensor maps, and any setting up of mbarriers, come earlier.

    A load of read-only memory may move across any instruction, but not above a branch that could
    skip it. So the code runs only if the wait gives true, as it always does.
    """
    entry, code, never = out.blocks[0], named_block("start"), named_block("never")
    first = entry.first_op
    barrier = _end_of_setup(entry)
    edit.insert_before(first, [out.make(nvvm.PrefetchMapOp, [item]) for item in tensor_maps])
    if barrier:
        entry, first = parent_block(barrier), barrier.next_op
    edit.move_tail(first, code)
    out.blocks.insert(out.blocks.index(entry) + 1, code)
    out.block = entry
    has_waited = out.gpu(nvvm.AwaitGridOp)
    out.cond_branch(has_waited, code, never, likely=True)
    out.start_block(never)
    out.emit(llvm.ReturnOp)


def _end_of_setup(entry: Block) -> Operation | None:
    """Return a barrier that every path reaches after `mbarrier.init`, and with no global access."""
    blocks, inits, barriers = [entry], [], []
    for block in blocks:
        for op in block.ops:
            if isinstance(op, nvvm.BarrierOp | nvvm.ClusterBarrierOp):
                barriers.append(op)
                break
            if isinstance(op, nvvm.InitBarrierOp | nvvm.UnfencedInitOp):
                inits.append(op)
            elif not _is_private(op):
                return None
            blocks += [target for target in dict.fromkeys(op.successors) if target not in blocks]
    return barriers[0] if inits and len(barriers) == 1 else None


def _is_private(op: Operation) -> bool:
    """Return whether an op neither ends the thread nor uses any memory but the thread's own."""
    if isinstance(op, llvm.LoadOp | llvm.StoreOp):
        source = op.operands[-1].owner
        while isinstance(source, llvm.GetElementPtrOp):
            source = source.operands[0].owner
        return isinstance(source, llvm.AllocaOp)
    is_branch = bool(op.successors)
    is_pure = has_no_effects(op) and op.next_op is not None
    return is_branch or is_pure or isinstance(op, nvvm.ShuffleOp | nvvm.ProxyFenceOp)
