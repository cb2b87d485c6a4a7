"""The `tile-expand` pass: rewrites scans as exchanges of elements, one bit at a time.

Whether an exchange is between registers, lanes or warps is then a matter of the layout.
"""

from collections.abc import Sequence
from functools import partial

from xdsl.context import Context
from xdsl.ir import Region, SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.locations import error_at
from tenorite.passes import edit
from tenorite.passes.tile.builder import TileBuilder, inserting_before, is_speculatable, replaced

Tiles = Sequence[SSAValue]


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    for op in [*kernel.operations()]:
        if isinstance(op, tile.Combining) and not is_speculatable(op.body):
            raise error_at(op, f"the region of {op.name} must be one block that cannot fail")
        if isinstance(op, tile.ScanOp):
            with inserting_before(op) as out:
                results = _scan(out, op)
            edit.replace(op, *results)


def apply_region(out: TileBuilder, region: Region, arguments: Tiles) -> Tiles:
    """Copy a region of one block into the builder's block, and return what it yields."""
    *ops, last = region.block.ops
    values: dict[SSAValue, SSAValue] = dict(zip(region.block.args, arguments, strict=True))
    out.block.add_ops(op.clone(values) for op in ops)
    return [values.get(operand, operand) for operand in last.operands]


def _has_bit(out: TileBuilder, position: SSAValue, bit: int) -> SSAValue:
    return out.compare("ne", out.binary(mir.AndOp, position, bit), 0)


def _flipped(out: TileBuilder, values: Tiles, axis: int, distance: int) -> Tiles:
    shape = tile.tile_of(values[0]).shape
    return [out.remap(tile.FlipOp, value, shape, axis=axis, distance=distance) for value in values]


def _scan(out: TileBuilder, op: tile.ScanOp) -> Tiles:
    """Sum pairs, pairs of pairs and so on, and then hand each its prefix on the way back down."""
    axis, count = op.axis, len(op.tiles)
    levels, shape = [op.tiles], tile.tile_of(op.result).shape
    if shape[axis] == 1:
        return op.tiles
    for size in (shape[axis] >> n for n in range(1, tile.log2(shape[axis]))):
        pairs = [out.reshape(value, replaced(shape, axis, size, 2)) for value in levels[-1]]
        halved = replaced(shape, axis, size, 1)
        types = [tile.tile_type(halved, tile.tile_of(value).element) for value in pairs]
        sums = out.tile_op(
            tile.ReduceOp, [*pairs, *op.fillers], types, op.body.clone(), axes=(axis + 1,)
        )
        levels.append([out.reshape(value, replaced(shape, axis, size)) for value in sums.results])

    def prefix(is_last: bool, inner: TileBuilder, position: SSAValue, *values: SSAValue) -> Tiles:
        before, partners, own = values[:count], values[count : 2 * count], values[2 * count :]
        is_second, longer = (
            _has_bit(inner, position, 1),
            apply_region(inner, op.body, [*before, *partners]),
        )
        chosen = [*map(partial(inner.select, is_second), longer, before)]
        return apply_region(inner, op.body, [*chosen, *own]) if is_last else chosen

    prefixes: Tiles = [out.splat(filler, replaced(shape, axis, 1)) for filler in op.fillers]
    for level in reversed(levels):
        size, is_last = tile.tile_of(level[0]).shape[axis], level is levels[0]
        split = (out.reshape(value, replaced(shape, axis, size // 2, 1)) for value in prefixes)
        doubled = (out.resize(value, replaced(shape, axis, size // 2, 2)) for value in split)
        before = [out.reshape(value, replaced(shape, axis, size)) for value in doubled]
        operands = *before, *_flipped(out, level, axis, 1), *(level if is_last else ())
        positions = out.iota(replaced(shape, axis, size), axis)
        prefixes = out.map_all(partial(prefix, is_last), positions, *operands)
    return prefixes
