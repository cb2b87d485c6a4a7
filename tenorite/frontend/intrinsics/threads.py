"""Barriers, fences and warp operations."""

from functools import partial, reduce

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend import indexing
from tenorite.frontend.emitter import Emitter, integer_of, number_of
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.operators import binary
from tenorite.frontend.values import NONE, Runtime, Tuple, Value, constant
from tenorite.lang import threads, warp
from tenorite.lang.types import BOOL, INT, U32, Static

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


@handles(warp.sync)
def _sync(e: Emitter, mask: Value) -> Value:
    e.emit(mir.WarpSyncOp, [_mask(e, mask).ssa])
    return NONE


def _shuffle(mode: str, e: Emitter, value: Value, lane: Value, mask: Value) -> Value:
    integer_of(lane, "a shuffle's lane")
    lanes, where = _mask(e, mask), e.leaf(e.adapt(lane, INT))

    def move(part: Value) -> Value:
        if isinstance(part, Tuple):
            return Tuple(tuple(map(move, part.items)))
        return e.by_element(move_number, part)

    def move_number(number: Value) -> Value:
        number_of(number, "a shuffle")
        own = e.leaf(number)
        return e.op(mir.ShuffleOp, own.type, lanes, own, where, mode=mode)

    return move(value)


handles(warp.shuffle)(partial(_shuffle, "idx"))
handles(warp.shuffle_up)(partial(_shuffle, "up"))
handles(warp.shuffle_down)(partial(_shuffle, "down"))
handles(warp.shuffle_xor)(partial(_shuffle, "xor"))


def _vote(mode: str, e: Emitter, predicate: Value, mask: Value) -> Value:
    of = U32 if mode == "ballot" else BOOL
    return e.op(mir.VoteOp, of, _mask(e, mask), e.truth(predicate), mode=mode)


handles(warp.ballot)(partial(_vote, "ballot"))
handles(warp.any)(partial(_vote, "any"))
handles(warp.all)(partial(_vote, "all"))


@handles(warp.match)
def _match(e: Emitter, value: Value, mask: Value) -> Value:
    if parts := indexing.items(e, value):
        return reduce(partial(binary, e, "&"), [_match(e, part, mask) for part in parts])
    number_of(value, "match()")
    return e.op(mir.VoteOp, U32, _mask(e, mask), value, mode="match")
