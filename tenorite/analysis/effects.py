"""What a kernel does to its arrays, once its helpers are inlined."""

from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, SSAValue

from tenorite.analysis.edges import incoming
from tenorite.dialects import mir


@dataclass(frozen=True)
class Effects:
    written: dict[SSAValue, Operation]
    """Every array that a write may land in, parameters included, and one such write."""
    shares_writes: bool
    """One thread may see another's plain writes: it has barriers or atomics."""
    acquires: bool
    """It may see the writes of another kernel or the host: it has fences or ordered atomics."""


def effects_of(kernel: mir.FuncOp) -> Effects:
    pending: list[tuple[SSAValue, Operation]] = []
    shares_writes = acquires = False
    for op in kernel.operations():
        if isinstance(op, mir.WriteOp):
            pending.append((op.array, op))
        elif isinstance(op, mir.AtomicOp):
            pending += [(op.array, op)] * (op.action.data != "load")
            shares_writes = True
            acquires |= op.order.data != "relaxed"
        elif isinstance(op, mir.BarrierOp | mir.WarpSyncOp | mir.FenceOp):
            shares_writes = True
            acquires |= isinstance(op, mir.FenceOp)
        elif isinstance(op, mir.AsmOp):  # it may hold a barrier or a fence
            pending += ((each, op) for each in op.operands if isinstance(each.type, mir.Array))
            shares_writes = acquires = True
        elif isinstance(op, mir.CallExternalOp):  # as may this
            pending += ((each, op) for each in op.written)
            shares_writes = acquires = True
        elif isinstance(op, mir.InstructionOp):
            if (target := op.kind.spec.writes) is not None:
                pending.append((op.operands[target], op))
            shares_writes = True
    written: dict[SSAValue, Operation] = {}
    while pending:
        array, write = pending.pop()
        if array not in written:
            written[array] = write
            pending += ((each, write) for each in _sources(array))
    return Effects(written, shares_writes, acquires)


def must_trap(kernel: mir.FuncOp) -> bool:
    """Whether a thread that fails a check must end the launch, as its block cannot go on."""
    instructions = (op for op in kernel.operations() if isinstance(op, mir.InstructionOp))
    return any(op.kind.spec.trap_on_failure for op in instructions)


def _sources(array: SSAValue) -> list[SSAValue]:
    """The arrays that one may be, or be a view of."""
    if isinstance(array, BlockArgument):
        return [value for _, value in incoming(array)]
    op = array.owner
    assert isinstance(op, Operation)
    if isinstance(op, mir.RestoreOp):
        users = (use.operation for use in op.stack.uses)
        return [each.value for each in users if isinstance(each, mir.SaveOp)]
    return [each for each in op.operands if isinstance(each.type, mir.Array)]
