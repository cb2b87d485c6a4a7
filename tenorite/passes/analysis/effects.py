"""What a kernel does to its arrays, once its helpers are inlined."""

from dataclasses import dataclass

from xdsl.ir import BlockArgument, OpResult, SSAValue

from tenorite.dialects import mir
from tenorite.passes.analysis.flow import incoming


@dataclass(frozen=True)
class Effects:
    written: set[SSAValue]
    """Every array that a write may land in, parameters included."""
    shares_writes: bool
    """One thread may see another's plain writes: it has barriers or atomics."""
    acquires: bool
    """It may see the writes of another kernel or the host: it has fences or ordered atomics."""


def effects_of(kernel: mir.FuncOp) -> Effects:
    pending: list[SSAValue] = []
    shares_writes = acquires = False
    for op in kernel.operations():
        if isinstance(op, mir.WriteOp):
            pending.append(op.array)
        elif isinstance(op, mir.AtomicOp):
            pending += [op.array] * (op.action.data != "load")
            shares_writes = True
            acquires |= op.order.data != "relaxed"
        elif isinstance(op, mir.BarrierOp | mir.WarpSyncOp | mir.FenceOp):
            shares_writes = True
            acquires |= isinstance(op, mir.FenceOp)
    written: set[SSAValue] = set()
    while pending:
        if (array := pending.pop()) in written:
            continue
        written.add(array)
        if isinstance(array, BlockArgument):
            pending += (value for _, value in incoming(array))
        elif isinstance(array, OpResult):
            pending += (each for each in array.op.operands if isinstance(each.type, mir.Array))
    return Effects(written, shares_writes, acquires)
