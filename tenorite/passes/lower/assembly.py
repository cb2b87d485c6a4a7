"""A user's inline PTX, in LLVM's notation; and calls of code that is linked in."""

import re

from xdsl.dialects.builtin import i16
from xdsl.ir import SSAValue

from tenorite.dialects import llvm, mir
from tenorite.passes.lower.context import Lowering, Rules, type_of

lowers = Rules()


def _renumbered(placeholder: re.Match[str]) -> str:
    return f"${int(placeholder[1])}" if placeholder[1] else "%"


@lowers(mir.AsmOp)
def _asm(state: Lowering, op: mir.AsmOp) -> None:
    out = state.out

    def register(value: SSAValue) -> SSAValue:
        if view := state.views.get(value):
            return view.pointer
        return state[value] if llvm.constraint_for(type_of(value)) else out.bits(state[value])

    # PTX keeps 16-bit floats in untyped registers.
    types = [each if llvm.constraint_for(each) else i16 for each in map(type_of, op.results)]
    template = mir.PLACEHOLDER.sub(_renumbered, op.template.data.replace("$", "$$"))
    emitted = out.emit(llvm.InlineAsmOp, [*map(register, op.operands)], types, template=template)
    for old, new in zip(op.results, emitted.results, strict=True):
        state.values[old] = out.bitcast(new, type_of(old))


@lowers(mir.CallExternalOp)
def _call_external(state: Lowering, op: mir.CallExternalOp) -> SSAValue | None:
    out, generic = state.out, llvm.pointer(llvm.GENERIC)

    def passed(value: SSAValue) -> SSAValue:
        if (view := state.views.get(value)) is None:
            return state[value]
        if view.pointer.type == generic:
            return view.pointer
        return out.value(llvm.AddrSpaceCastOp, generic, view.pointer)

    operands, results = [*map(passed, op.operands)], [*map(type_of, op.results)]
    inputs = [each.type for each in operands]
    callee = state.symbols.function(op.callee.data, inputs, results, out.location, convergent=True)
    return next(iter(out.emit(llvm.CallOp, operands, results, callee=callee).results), None)
