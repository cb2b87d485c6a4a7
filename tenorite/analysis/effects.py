"""Summarises the memory effects of a kernel whose helpers have been inlined."""

from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from tenorite.analysis.edges import incoming_values
from tenorite.dialects import mir


@dataclass(frozen=True)
class MemoryEffects:
    written: dict[SSAValue, Operation]
    """Every array that may be written, parameters included, with one op that may write it."""
    shares_writes: bool
    """Whether one thread may see another's plain writes, because of a barrier or an atomic."""
    acquires: bool
    """Whether a fence or ordered atomic may show it the writes of another kernel or the host."""


def memory_effects(kernel: mir.FuncOp) -> MemoryEffects:
    worklist: list[tuple[SSAValue, Operation]] = []
    shares_writes = acquires = False
    for op in kernel.operations():
        if isinstance(op, mir.WriteOp):
            worklist.append((op.array, op))
        elif isinstance(op, mir.AtomicOp):
            if op.action.data != "load":
                worklist.append((op.array, op))
            shares_writes = True
            acquires |= op.order.data != "relaxed"
        elif isinstance(op, mir.BarrierOp | mir.WarpSyncOp | mir.FenceOp):
            shares_writes = True
            acquires |= isinstance(op, mir.FenceOp)
        elif isinstance(op, mir.AsmOp | mir.CallExternalOp):
            arrays = _array_operands(op) if isinstance(op, mir.AsmOp) else op.written_arrays
            worklist += ((array, op) for array in arrays)
            shares_writes = acquires = True  # either may contain a barrier or a fence
        elif isinstance(op, mir.InstructionOp):
            if (index := op.op_class.spec.writes) is not None:
                worklist.append((op.operands[index], op))
            shares_writes = True
    written = {}
    while worklist:
        array, write = worklist.pop()
        if array not in written:
            written[array] = write
            worklist += ((source, write) for source in _underlying_arrays(array))
    return MemoryEffects(written, shares_writes, acquires)


def must_trap(kernel: mir.FuncOp) -> bool:
    """Whether a thread that fails a check must end the launch, as its block cannot continue."""
    instructions = (op for op in kernel.operations() if isinstance(op, mir.InstructionOp))
    return any(op.op_class.spec.trap_on_failure for op in instructions)


def _array_operands(op: Operation) -> list[SSAValue]:
    return [operand for operand in op.operands if isinstance(operand.type, mir.Array)]


def _underlying_arrays(array: SSAValue) -> list[SSAValue]:
    """Return the arrays that `array` may be a copy or a view of, one step back."""
    if isinstance(array, BlockArgument):
        return [value for _, value in incoming_values(array)]
    assert isinstance(array, OpResult)
    if isinstance(array.op, mir.RestoreOp):
        users = (use.operation for use in array.op.stack.uses)
        return [user.value for user in users if isinstance(user, mir.SaveOp)]
    return _array_operands(array.op)
