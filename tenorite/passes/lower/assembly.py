"""Lowers a user's inline PTX to LLVM's inline assembly, and calls of code that is linked in."""

import re

from xdsl.dialects.builtin import i16
from xdsl.ir import SSAValue

from tenorite.dialects import llvm, mir
from tenorite.passes.lower.context import Lowering, lowered_type, lowers


def _translate_placeholder(placeholder: re.Match[str]) -> str:
    """Translate `%0` to `$0`, and `%%` to `%`."""
    return f"${int(placeholder[1])}" if placeholder[1] else "%"


@lowers(mir.AsmOp)
def _asm(state: Lowering, op: mir.AsmOp) -> None:
    out = state.out

    def lower_operand(value: SSAValue) -> SSAValue:
        if view := state.arrays.get(value):
            return view.pointer
        return (
            state[value]
            if llvm.constraint_for(lowered_type(value))
            else out.as_integer(state[value])
        )

    # PTX keeps 16-bit floats in untyped registers.
    types = [ty if llvm.constraint_for(ty) else i16 for ty in map(lowered_type, op.results)]
    template = mir.PLACEHOLDER.sub(_translate_placeholder, op.template.data.replace("$", "$$"))
    emitted = out.emit(
        llvm.InlineAsmOp, [*map(lower_operand, op.operands)], types, template=template
    )
    for old, new in zip(op.results, emitted.results, strict=True):
        state.values[old] = out.bitcast(new, lowered_type(old))


@lowers(mir.CallExternalOp)
def _call_external(state: Lowering, op: mir.CallExternalOp) -> SSAValue | None:
    out, generic = state.out, llvm.pointer(llvm.GENERIC)

    def lower_argument(value: SSAValue) -> SSAValue:
        if (view := state.arrays.get(value)) is None:
            return state[value]
        if view.pointer.type == generic:
            return view.pointer
        return out.value(llvm.AddrSpaceCastOp, generic, view.pointer)

    operands, results = [*map(lower_argument, op.operands)], [*map(lowered_type, op.results)]
    inputs = [operand.type for operand in operands]
    callee = state.symbols.declare_function(
        op.callee.data, inputs, results, out.location, convergent=True
    )
    return next(iter(out.emit(llvm.CallOp, operands, results, callee=callee).results), None)
