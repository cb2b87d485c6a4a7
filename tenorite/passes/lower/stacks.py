"""A stack is an array in local memory for each part of its values."""

from xdsl.ir import Attribute, SSAValue

from tenorite.dialects import llvm, mir
from tenorite.passes.lower.context import Lowering, Rules, flat_types

lowers = Rules()


def _places(state: Lowering, op: mir.SaveOp | mir.RestoreOp, value: SSAValue) -> list[SSAValue]:
    out, types = state.out, flat_types(value)
    if op.stack not in state.stacks:
        made = op.stack.owner
        assert isinstance(made, mir.StackOp)
        depth = made.depth.value.data
        state.stacks[op.stack] = [out.alloca(llvm.ArrayType((depth, each)), 16) for each in types]
    homes = zip(state.stacks[op.stack], types, strict=True)
    return [out.offset(home, state[op.depth], each) for home, each in homes]


def _alignment(of: Attribute) -> int:
    return llvm.size_of(llvm.element_type(of))


@lowers(mir.StackOp)
def _stack(state: Lowering, op: mir.StackOp) -> None:
    """Its first use makes the memory."""


@lowers(mir.SaveOp)
def _save(state: Lowering, op: mir.SaveOp) -> None:
    for part, place in zip(state.flatten([op.value]), _places(state, op, op.value), strict=True):
        state.out.store(part, place, _alignment(part.type))


@lowers(mir.RestoreOp)
def _restore(state: Lowering, op: mir.RestoreOp) -> None:
    places = zip(_places(state, op, op.result), flat_types(op.result), strict=True)
    state.bind(op.result, [state.out.load(place, of, _alignment(of)) for place, of in places])
