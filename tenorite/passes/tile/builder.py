"""Shorthand for emitting the ops of tiles whose sizes are known, and edits that passes share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from tenorite.analysis.cfg import Cfg
from tenorite.dialects import mir, tile
from tenorite.ir.builder import Plain
from tenorite.ir.effects import can_speculate, effects_of
from tenorite.ir.nodes import BasicBlock
from tenorite.ir.value_ops import constant_value
from tenorite.passes import edit
from tenorite.passes.mir_builder import MirBuilder
from tenorite.types.core import I32, Scalar

Op = TypeVar("Op", bound=tile.TileOp)
Body = Callable[..., Sequence[SSAValue]]
"""Emits a region's ops, given a builder and the region's arguments, and returns what it yields."""

POSITION = mir.encode(I32)
"""The type of a position in a tile."""


class TileBuilder(MirBuilder):
    def tile_op(
        self,
        op_class: type[Op],
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        region: Region | None = None,
        **properties: Plain,
    ) -> Op:
        self.block.add_op(op := op_class.make(operands, types, self.location, region, **properties))
        return op

    def region(self, types: Sequence[Attribute], body: Body) -> tuple[Region, Sequence[SSAValue]]:
        """Return a region of one block, and the values that it yields."""
        inner = TileBuilder(block := BasicBlock(arg_types=types), self.location)
        inner.tile_op(tile.YieldOp, yielded := body(inner, *block.args))
        return Region(block), yielded

    def map_all(self, body: Body, *tiles: SSAValue) -> Sequence[SSAValue]:
        region, yielded = self.region(tile.element_types(tiles), body)
        shape = tile.tile_of(tiles[0]).shape
        types = [tile.tile_type(shape, mir.element_of(value)) for value in yielded]
        return self.tile_op(tile.MapOp, tiles, types, region).results

    def map(self, body: Callable[..., SSAValue], *tiles: SSAValue) -> SSAValue:
        return self.map_all(lambda *args: [body(*args)], *tiles)[0]

    def cast(self, value: SSAValue, element: Scalar) -> SSAValue:
        if tile.tile_of(value).element is element:
            return value
        return self.map(lambda out, x: out.convert(x, mir.encode(element)), value)

    def splat(self, number: SSAValue, shape: tile.Shape) -> SSAValue:
        ty = tile.tile_type(shape, mir.element_of(number))
        return self.tile_op(tile.SplatOp, [number], [ty]).result

    def iota(self, shape: tile.Shape, axis: int) -> SSAValue:
        return self.tile_op(tile.IotaOp, [], [tile.tile_type(shape, I32)], axis=axis).result

    def remap(
        self, op_class: type[tile.Remap], value: SSAValue, shape: tile.Shape, **properties: Plain
    ) -> SSAValue:
        ty = tile.tile_type(shape, tile.tile_of(value).element)
        return self.tile_op(op_class, [value], [ty], None, **properties).result

    def resize(self, value: SSAValue, shape: tile.Shape, starts: Sequence[int] = ()) -> SSAValue:
        if tile.tile_of(value).shape == shape:
            return value
        return self.remap(tile.ResizeOp, value, shape, starts=tuple(starts) * any(starts))

    def reshape(self, value: SSAValue, shape: tile.Shape) -> SSAValue:
        while isinstance(value.owner, tile.ReshapeOp):
            value = value.owner.source
        is_same = tile.tile_of(value).shape == shape
        return value if is_same else self.remap(tile.ReshapeOp, value, shape)

    def take(self, value: SSAValue, positions: Sequence[SSAValue]) -> SSAValue:
        ty = tile.tile_type(tile.tile_of(positions[0]).shape, tile.tile_of(value).element)
        return self.tile_op(tile.TakeOp, [value, *positions], [ty]).result

    def pad(self, value: SSAValue, axis: int, extent: SSAValue, filler: SSAValue) -> SSAValue:
        if constant_value(extent) == tile.tile_of(value).shape[axis]:
            return value
        return self.tile_op(tile.PadOp, [value, extent, filler], [value.type], axis=axis).result

    def zero(self, value: SSAValue) -> SSAValue:
        """Return a zero of a tile's element type."""
        return self.constant(0, mir.encode(tile.tile_of(value).element))

    def extreme(self, predicate: str, a: SSAValue, b: SSAValue | int) -> SSAValue:
        """Emit the minimum of two integers if the predicate is `lt`, or with `gt` the maximum."""
        other = b if isinstance(b, SSAValue) else self.constant(b, a.type)
        return self.select(self.compare(predicate, a, other), a, other)

    def require(self, holds: SSAValue, message: str, *values: SSAValue) -> None:
        self.emit(mir.AssertOp, (holds, *values), error="ValueError", message=message)


@contextmanager
def inserting_before(op: Operation | None) -> Iterator[TileBuilder]:
    """Give a builder whose ops go before an op, and have its location."""
    assert op is not None
    out = TileBuilder(BasicBlock(), op.location)
    yield out
    edit.splice_before(op, out.block)


@contextmanager
def inserting_after(value: SSAValue, like: Operation) -> Iterator[TileBuilder]:
    """Give a builder whose ops follow a value's definition, and have another op's location."""
    owner = value.owner
    with inserting_before(owner.first_op if isinstance(owner, Block) else owner.next_op) as out:
        out.location = like.location
        yield out


def apply_region(
    out: TileBuilder, region: Region, arguments: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """Copy a region of one block into the builder's block, and return what it yields."""
    *ops, last = region.block.ops
    values: dict[SSAValue, SSAValue] = dict(zip(region.block.args, arguments, strict=True))
    out.block.add_ops(op.clone(values) for op in ops)
    return [values.get(operand, operand) for operand in last.operands]


def replaced(shape: tile.Shape, axis: int, *sizes: int) -> tile.Shape:
    """Return a shape with other sizes in place of one axis's."""
    return *shape[:axis], *sizes, *shape[axis + 1 :]


def retype(value: SSAValue, ty: Attribute) -> SSAValue:
    """Replace an op's result or a block's argument with one of another type, and return that."""
    return value if value.type == ty else Rewriter.replace_value_with_new_type(value, ty)


def is_speculatable(region: Region) -> bool:
    """Return whether a region may run on any elements at all, as it must on padding."""
    block = region.first_block
    assert block is not None and block.last_op is not None
    ops = (op for op in block.ops if op is not block.last_op)
    return (
        not block.next_block
        and isinstance(block.last_op, tile.YieldOp)
        and all(map(can_speculate, ops))
    )


def users(value: SSAValue) -> list[Operation]:
    return [*dict.fromkeys(use.operation for use in value.uses)]


def erase_unused(kernel: mir.FuncOp) -> None:
    """Erase the unused ops that at most read or allocate a buffer."""
    for op in reversed(Cfg(kernel.body).operations()):
        if op.results and not any(result.uses for result in op.results):
            effects = effects_of(op)._replace(reads=())
            if not any(effects) or isinstance(op, tile.BufferOp | tile.DotOp):
                edit.erase(op)
