"""Lowers the ops that split a block into a producer and consumers, and the consumers' turns."""

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.passes.tile.lower.context import Lowering, lowers

_FIRST_TURN, _TURN_THREADS = 2, 256
"""Warpgroup `n` waits for its turn at the named barrier `_FIRST_TURN + n`."""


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
    if state.takes_turns:
        with code.when(code.compare("ge", state.warp, 4)):
            code.instruction("bar", *map(code.word, (_FIRST_TURN, _TURN_THREADS)), action="arrive")
    return None


@lowers(tile.TurnOp)
def _turn(state: Lowering, op: tile.TurnOp) -> None:
    code = state.code
    group = code.xor(code.binary(mir.FloorDivOp, state.warp, 4), int(op.ends))
    operands = code.word(code.add(group, _FIRST_TURN)), code.word(_TURN_THREADS)
    code.instruction("bar", *operands, action="arrive" if op.ends else "sync")
