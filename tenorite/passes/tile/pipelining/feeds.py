"""The copies that each trip of a loop makes, and the edits that both kinds of ring need."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block, terminator
from tenorite.dialects import tile
from tenorite.ir.effects import has_no_effects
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


def bytes_read(op: Operation) -> int:
    contents = tile.contents_of(op.buffer if isinstance(op, tile.CopyOp) else op.results[0])
    return contents.size * contents.element.size


def as_copy(load: Operation) -> tile.CopyOp:
    """Replace a load with a copy to a buffer, from which each layout that is wanted is read."""
    if isinstance(load, tile.CopyOp):
        return load
    assert isinstance(load, tile.LoadOp)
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


def claim_and_fill(
    out: TileBuilder,
    ring: SSAValue,
    runs: SSAValue,
    copies: Sequence[tile.CopyOp],
    buffers: Sequence[SSAValue],
    boxes: Sequence[Sequence[SSAValue]],
    sizes: Sequence[tile.Shape],
    is_first: bool = False,
) -> None:
    """Emit the claim of a stage, and for each copy a `tile.tma` of its box to its buffer."""
    nbytes, outer = 0, out.location
    for buffer, read in zip(buffers, sizes, strict=True):
        swizzle = tile.buffer_of(buffer).swizzle
        nbytes += math.prod(swizzle.cover(read)) * swizzle.panel_bytes
    operands = ring, runs, *(buffers if is_first else ())
    stage = out.tile_op(tile.ClaimOp, operands, [tile.STAGE], nbytes=nbytes).result
    for copy, buffer, box, read in zip(copies, buffers, boxes, sizes, strict=True):
        out.location = copy.location
        properties = {name: getattr(copy, name) for name in tile.Access.PROPERTIES}
        out.tile_op(tile.TmaOp, [ring, runs, stage, buffer, *box], sizes=read, **properties)
    out.location = outer


def clear_padding(out: TileBuilder, copy: tile.CopyOp, view: SSAValue, sizes: tile.Shape) -> None:
    """Write the zeros that a product relies on, where TMA may have copied more of the array."""
    for axis in sorted({*copy.zeroed} - {*copy.edges}):
        extent = copy.extents[axis]
        if sizes:  # padding that no product reads can stay
            whole = out.constant(tile.buffer_of(view).shape[axis])
            extent = out.select(out.compare("lt", extent, sizes[axis]), extent, whole)
        out.tile_op(tile.ClearOp, [view, extent], axis=axis)


def reuse_copies(
    copies: Sequence[tile.CopyOp], cfg: Cfg, streams: Callable[[Operation], bool]
) -> list[tile.CopyOp]:
    """Have consecutive loops share an operand that each keeps. Return the copies that are left."""

    def repeats(copy: tile.CopyOp, old: tile.CopyOp) -> bool:
        is_alike = (old.properties, old.operand_types) == (copy.properties, copy.operand_types)
        is_ready = cfg.dominates(parent_block(old), parent_block(copy))
        are_kept = not (streams(old) or streams(copy))
        return (
            is_alike and is_ready and are_kept and _are_equal(old.operands[1:], copy.operands[1:])
        )

    kept: list[tile.CopyOp] = []
    for copy in copies:
        if old := next((old for old in kept if repeats(copy, old)), None):
            replace_copy(copy, old.buffer)
        else:
            kept.append(copy)
    return kept


def _are_equal(first: Sequence[SSAValue], second: Sequence[SSAValue]) -> bool:
    """Return whether two lists of values are computed alike from the same ones."""
    pending, seen = [*zip(first, second, strict=True)], set[tuple[SSAValue, SSAValue]]()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        x, y = a.owner, b.owner
        if not (isinstance(x, Operation) and type(x) is type(y) and isinstance(y, Operation)):
            return False
        is_plain = has_no_effects(x) and not x.regions and len(x.results) == 1
        if not is_plain or (a.type, x.operand_types, x.properties) != (
            b.type,
            y.operand_types,
            y.properties,
        ):
            return False
        pending += zip(x.operands, y.operands, strict=True)
    return True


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
    assert isinstance(commit, tile.CommitOp)
    (wait,) = (op for op in users(copy.buffer) if isinstance(op, tile.AwaitOp))
    for op in (wait, commit, copy):
        edit.erase(op)


def replace_copy(copy: tile.CopyOp, buffer: SSAValue) -> None:
    """Erase a copy and its buffer, whose readers get another."""
    allocation = copy.buffer.owner
    assert isinstance(allocation, tile.BufferOp)
    erase_copy(copy)
    edit.replace(allocation, buffer)


def end_of_code(block: Block) -> Operation:
    """Return the first of the waits that end a block, so that later copies start before those."""
    op = terminator(block)
    while isinstance(op.prev_op, tile.AwaitOp):
        op = op.prev_op
    return op
