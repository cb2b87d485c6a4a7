"""Barriers, fences and warp operations."""

from dataclasses import dataclass
from functools import partial, reduce

from xdsl.ir import Block, Operation

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, integer_of, number_of
from tenorite.frontend.core.special_methods import user_class
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    constant,
    type_of,
)
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.library import collectives
from tenorite.frontend.semantics import indexing, storage, structs
from tenorite.frontend.semantics.operators import binary
from tenorite.ir.builder import UNIT
from tenorite.lang import block, threads, warp
from tenorite.types.aggregates import AggregateKind
from tenorite.types.core import BOOL, INT, U32, Leaf, Static, Type, number_type

handles = Handlers(plain=False)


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


def _mask(e: Emitter, mask: Value) -> Dynamic:
    # The hardware does not wait for lanes that have exited or never were, so all ones will do.
    mask = Static(-1) if mask == NONE else mask
    integer_of(mask, "a mask")
    return e.materialise(e.cast(mask, U32))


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
    where = e.materialise(e.implicit_cast(lane, INT))

    def move(part: Value) -> Value:
        if isinstance(part, Aggregate):
            return part.map(move)
        if isinstance(part, Static) and (user_class(part) or not number_type(part)):
            return part
        return e.map_elements(move_number, part)

    def move_number(number: Value) -> Value:
        if array_type(number):
            raise CompileError(
                "an array or a record cannot go to another thread", "pass its numbers, or its index"
            )
        own = e.materialise(number)
        return _among(e, mir.ShuffleOp, own.type, mode, mask, own, where)

    return structs.copied(e, move(structs.snapshot(e, value)))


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
    value = structs.snapshot(e, value)
    if parts := value.items if isinstance(value, Aggregate) else indexing.items(e, value):
        return reduce(partial(binary, e, "&"), [_match(e, part, mask) for part in parts])
    number_of(value, "match()")
    return _among(e, mir.VoteOp, U32, "match", mask, value)


def _collective(function: object, e: Emitter, value: Value, op: Value) -> Value:
    if op == Static(sum) or (isinstance(op, Static) and not callable(op.value)):
        raise CompileError(
            "op must be a function of two values", "pass operator.add, max or a lambda"
        )
    # A copy, or a thread that combines nothing would get its own instance back.
    return e.call(function, structs.copied(e, structs.snapshot(e, value)), op)


handles(warp.reduce)(partial(_collective, collectives.warp_reduce))
handles(warp.scan)(partial(_collective, collectives.warp_scan))
handles(block.reduce)(partial(_collective, collectives.block_reduce))
handles(block.scan)(partial(_collective, collectives.block_scan))


@handles(threads.grid_barrier)
def _grid_barrier(e: Emitter) -> Value:
    return e.call(collectives.grid_barrier, e.op(mir.GridCounterOp, mir.COUNTER))


@dataclass(frozen=True)
class _Storage(AggregateKind):
    """An array for each leaf of a type."""

    content: Type


@handles(collectives.shared_like)
def _shared_like(e: Emitter, value: Value, count: Value) -> Value:
    content = type_of(e.make_dynamic(structs.snapshot(e, value)))
    items = storage.allocate(e, content, "shared", "totals", constant(count, "the count"))
    return Aggregate(items, _Storage(content))


@handles(collectives.put)
def _put(e: Emitter, memory: Aggregate, index: Value, value: Value) -> Value:
    assert isinstance(memory.kind, _Storage)
    storage.store(e, memory.items, memory.kind.content, structs.snapshot(e, value), index)
    return NONE


@handles(collectives.get)
def _get(e: Emitter, memory: Aggregate, index: Value) -> Value:
    assert isinstance(memory.kind, _Storage)
    return structs.copied(e, storage.load(e, memory.items, memory.kind.content, index))
