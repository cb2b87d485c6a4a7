"""Lowers `mir.instruction` to its nvvm op, and a tensor map to a parameter of the kernel."""

from xdsl.dialects.builtin import i64
from xdsl.ir import BlockArgument

from tenorite import abi
from tenorite.dialects import mir
from tenorite.ir.locations import error_at
from tenorite.passes.lower.context import Lowering, lowered_type, lowers


@lowers(mir.InstructionOp)
def _instruction(state: Lowering, op: mir.InstructionOp) -> None:
    operands = [
        view.pointer if (view := state.arrays.get(operand)) else state.values[operand]
        for operand in op.operands
    ]
    emitted = state.out.emit(
        op.op_class, operands, [*map(lowered_type, op.results)], (), **op.modifiers
    )
    for old, new in zip(op.results, emitted.results, strict=True):
        if type(old.type) is mir.Array:
            state.arrays[old] = state.arrays[op.operands[0]]._replace(pointer=new)
        else:
            state.values[old] = new


def describe_tensor_map(op: mir.TensorMapOp, kernel: mir.FuncOp, is_written: bool) -> abi.TensorMap:
    array = op.array
    while isinstance(array.owner, mir.ForgetOp):
        array = array.owner.value
    if not (kernel.is_kernel and isinstance(array, BlockArgument) and array.owner is kernel.entry):
        raise error_at(
            op,
            "TMA needs one of the kernel's arguments, not a view or a choice of arrays",
            "pass the view as an argument, or give the index of each axis",
        )
    earlier = kernel.entry.args[: array.index]
    array_index = sum(isinstance(arg.type, mir.Array) for arg in earlier)
    rows, columns = op.rows.value.data, op.columns.value.data
    box = rows, columns, bool(op.transposed), is_written, op.inner_axes, op.window_numbers
    return abi.TensorMap(array_index, *box)


@lowers(mir.TensorMapOp)
def _tensor_map(state: Lowering, op: mir.TensorMapOp) -> None:
    state.bind(op.result, [state.tensor_maps[op], *[state.out.undefined(i64)] * 2])
