"""The copies that each trip of a loop makes, and the edits that both kinds of ring need."""

from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import terminator
from tenorite.dialects import tile
from tenorite.passes import edit
from tenorite.passes.tile.builder import TileBuilder, inserting_before, users
from tenorite.passes.tile.hoisting import Slice
from tenorite.passes.tile.operand_layouts import read_shape
from tenorite.passes.tile.products import copy_to_buffer

_MAX_BOX_SIZE = 256


class Feed(NamedTuple):
    """A copy that each trip makes, and the code that computes its box."""

    copy: tile.CopyOp
    code: Slice
    stages: SSAValue
    """The buffer that has a stage for each trip in flight."""


def buffer_for(op: Operation) -> tile.Buffer:
    if isinstance(op, tile.LoadOp):
        return tile.Buffer(*tile.tile_of(op.result)[:2], op.dense)
    return tile.buffer_of(op.operands[0])


def as_copy(load: tile.LoadOp) -> Operation:
    """Replace a load with a copy to a buffer, from which each layout that is wanted is read."""
    converts = [op for op in users(load.result) if isinstance(op, tile.ConvertOp)]
    with inserting_before(load) as out:
        buffer = copy_to_buffer(out, load, tile.tile_of(load.result).shape)
        for op in (*converts, load):
            if op.result.uses:
                op.result.replace_all_uses_with(
                    out.tile_op(tile.GetOp, [buffer], op.result_types).result
                )
            if op is not load:
                edit.erase(op)
    edit.erase(load)
    return next(op for op in users(buffer) if isinstance(op, tile.CopyOp))


def readers_of(copy: tile.CopyOp) -> list[Operation]:
    return [op for op in users(copy.buffer) if isinstance(op, tile.DotOp | tile.GetOp)]


def sizes_read(copy: tile.CopyOp) -> tile.Shape:
    """Return how much of each axis of a copy's buffer is read, or nothing if all of it is."""
    whole = tile.buffer_of(copy.buffer).shape
    shapes = [
        read_shape(use.operation, use.index) if isinstance(use.operation, tile.DotOp) else whole
        for use in copy.buffer.uses
        if use.operation in readers_of(copy)
    ]
    sizes = tuple(map(max, zip(*shapes, strict=True)))
    return sizes if sizes != whole and max(whole) <= _MAX_BOX_SIZE else ()


def stage_of(out: TileBuilder, feed: Feed, index: SSAValue) -> SSAValue:
    return out.tile_op(tile.StageOp, [feed.stages, index], [feed.copy.buffer.type]).result


def redirect(copy: tile.CopyOp, view: SSAValue) -> None:
    readers = readers_of(copy)
    copy.buffer.replace_uses_with_if(view, lambda use: use.operation in readers)


def is_awaited(copy: tile.CopyOp) -> bool:
    """Return whether a copy fills a buffer of its own, and is followed by its commit and wait."""
    commit = copy.next_op
    if not (isinstance(commit, tile.CommitOp) and isinstance(wait := commit.next_op, tile.AwaitOp)):
        return False
    is_own = isinstance(copy.buffer.owner, tile.BufferOp) and wait.operands[:] == (copy.buffer,)
    return is_own and {*users(copy.buffer)} == {copy, wait, *readers_of(copy)}


def erase_copy(copy: tile.CopyOp) -> None:
    """Erase a copy with the commit and the wait that follow it."""
    commit = copy.next_op
    assert isinstance(commit, tile.CommitOp) and isinstance(commit.next_op, tile.AwaitOp)
    for op in (commit.next_op, commit, copy):
        edit.erase(op)


def end_of_code(block: Block) -> Operation:
    """Return the first of the waits that end a block, so that later copies start before those."""
    op = terminator(block)
    while isinstance(op.prev_op, tile.AwaitOp):
        op = op.prev_op
    return op
