"""Lowers the ops that split a block into a producer and consumers."""

from xdsl.ir import SSAValue

from tenorite.dialects import tile
from tenorite.passes.tile.lower.context import Lowering, lowers


@lowers(tile.ForkOp)
def _fork(state: Lowering, op: tile.ForkOp) -> SSAValue:
    return state.code.compare("ge", state.warp, state.warps)


@lowers(tile.RoleOp)
def _role(state: Lowering, op: tile.RoleOp) -> SSAValue | None:
    code = state.code
    if op.registers:
        code.instruction("setmaxnreg", change="dec" if op.results else "inc", count=op.registers)
    if op.results:
        return code.compare("eq", code.thread_index, 32 * state.warps)
    return None
