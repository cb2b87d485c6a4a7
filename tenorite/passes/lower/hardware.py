"""An instruction becomes its nvvm op; a tensor map, a parameter that the launch fills."""

from xdsl.dialects.builtin import i64
from xdsl.ir import BlockArgument

from tenorite import abi
from tenorite.dialects import mir
from tenorite.ir.locations import error_at
from tenorite.passes.lower.context import Lowering, Rules, type_of

lowers = Rules()


@lowers(mir.InstructionOp)
def _instruction(state: Lowering, op: mir.InstructionOp) -> None:
    operands = [state.flatten([each])[0] for each in op.operands]
    emitted = state.out.emit(op.kind, operands, [*map(type_of, op.results)], (), **op.modifiers)
    for old, new in zip(op.results, emitted.results, strict=True):
        if isinstance(old.type, mir.Array):
            state.views[old] = state.views[op.operands[0]]._replace(pointer=new)
        else:
            state.values[old] = new


def tensor_map_of(op: mir.TensorMapOp, kernel: mir.FuncOp, stores: bool) -> abi.TensorMap:
    array = op.array
    while isinstance(array.owner, mir.ForgetOp):
        array = array.owner.value
    if not (kernel.is_kernel and isinstance(array, BlockArgument) and array.owner is kernel.entry):
        raise error_at(
            op,
            "TMA needs one of the kernel's arguments, not a view or a choice of arrays",
            "pass the view as an argument, or give the index of each axis",
        )
    before = kernel.entry.args[: array.index]
    number = sum(isinstance(each.type, mir.Array) for each in before)
    return abi.TensorMap(
        number, op.rows.value.data, op.columns.value.data, bool(op.transposed), stores
    )


@lowers(mir.TensorMapOp)
def _tensor_map(state: Lowering, op: mir.TensorMapOp) -> None:
    state.bind(op.result, [state.tensor_maps[op], *[state.out.undefined(i64)] * 2])
