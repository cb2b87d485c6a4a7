"""Barriers, fences and warp operations."""

from functools import partial, reduce

from xdsl.ir import Block, Operation

from tenorite.dialects import mir
from tenorite.dialects.builder import UNIT
from tenorite.errors import CompileError
from tenorite.frontend import indexing
from tenorite.frontend.emitter import Emitter, integer_of, number_of
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.operators import binary
from tenorite.frontend.values import NONE, Runtime, Tuple, Value, constant
from tenorite.lang import threads, warp
from tenorite.lang.types import BOOL, INT, U32, Leaf, Static

handles = Handlers()


@handles(threads.barrier)
def _barrier(e: Emitter) -> Value:
    e.emit(mir.BarrierOp)
    return NONE


@handles(threads.fence)
def _fence(e: Emitter, scope: Value) -> Value:
    if (name := constant(scope, "the scope")) not in threads.SCOPES:
        raise CompileError(f"the scope is one of {', '.join(threads.SCOPES)}; not {name!r}")
    e.emit(mir.FenceOp, scope=name)
    return NONE


@handles(warp.lane)
def _lane(e: Emitter) -> Value:
    return e.op(mir.CoordinateOp, INT, which="lane")


def _mask(e: Emitter, mask: Value) -> Runtime:
    # The hardware does not wait for lanes that have exited or never were, so all ones will do.
    mask = Static(-1) if mask == NONE else mask
    integer_of(mask, "a mask")
    return e.leaf(e.convert(mask, U32))


def _note_default(op: Operation | Block, mask: Value) -> None:
    if mask == NONE and isinstance(op, Operation):
        op.attributes[mir.DEFAULT_MASK] = UNIT


def _among(
    e: Emitter, kind: type[Operation], of: Leaf, mode: str, mask: Value, *operands: Value
) -> Value:
    result = e.op(kind, of, _mask(e, mask), *operands, mode=mode)
    _note_default(result.ssa.owner, mask)
    return result


@handles(warp.sync)
def _sync(e: Emitter, mask: Value) -> Value:
    _note_default(e.emit(mir.WarpSyncOp, [_mask(e, mask).ssa]), mask)
    return NONE


def _shuffle(mode: str, e: Emitter, value: Value, lane: Value, mask: Value) -> Value:
    integer_of(lane, "a shuffle's lane")
    where = e.leaf(e.adapt(lane, INT))

    def move(part: Value) -> Value:
        if isinstance(part, Tuple):
            return Tuple(tuple(map(move, part.items)))
        return e.by_element(move_number, part)

    def move_number(number: Value) -> Value:
        number_of(number, "a shuffle")
        own = e.leaf(number)
        return _among(e, mir.ShuffleOp, own.type, mode, mask, own, where)

    return move(value)


handles(warp.shuffle)(partial(_shuffle, "idx"))
handles(warp.shuffle_up)(partial(_shuffle, "up"))
handles(warp.shuffle_down)(partial(_shuffle, "down"))
handles(warp.shuffle_xor)(partial(_shuffle, "xor"))


def _vote(mode: str, e: Emitter, predicate: Value, mask: Value) -> Value:
    of = U32 if mode == "ballot" else BOOL
    return _among(e, mir.VoteOp, of, mode, mask, e.truth(predicate))


handles(warp.ballot)(partial(_vote, "ballot"))
handles(warp.any)(partial(_vote, "any"))
handles(warp.all)(partial(_vote, "all"))


@handles(warp.match)
def _match(e: Emitter, value: Value, mask: Value) -> Value:
    if parts := indexing.items(e, value):
        return reduce(partial(binary, e, "&"), [_match(e, part, mask) for part in parts])
    number_of(value, "match()")
    return _among(e, mir.VoteOp, U32, "match", mask, value)
