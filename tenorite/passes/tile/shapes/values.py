"""The rules for the ops that make, map, reduce and multiply tiles."""

from collections.abc import Sequence
from functools import partial, reduce

from xdsl.ir import Operation, SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.locations import error_at
from tenorite.passes import edit
from tenorite.passes.tile.aliasing import leaf_effects
from tenorite.passes.tile.builder import TileBuilder, is_speculatable, replaced
from tenorite.passes.tile.shapes.expressions import ONE, Expr
from tenorite.passes.tile.shapes.sized import Extent, Sizer, rewrites
from tenorite.types.core import I64, Scalar


def must_run(op: Operation) -> bool:
    """Return whether an op needs the elements of its tiles, even if none of its results is used."""
    if isinstance(op, tile.MapOp):
        return any(effects.writes or effects.has_side_effects for effects in leaf_effects(op))
    return isinstance(op, tile.WriteOp | tile.ItemOp)


@rewrites(tile.FullOp)
def _full(sizer: Sizer, out: TileBuilder, op: tile.FullOp) -> None:
    extents = sizer.extents(out, op.result, op.operands[1:])
    sizer.define(op, extents, partial(out.splat, op.operands[0]))


@rewrites(mir.UndefOp)
def _undefined(sizer: Sizer, out: TileBuilder, op: mir.UndefOp) -> None:
    extents = [Extent(ONE, out.constant(1))] * tile.tile_of(op.result).rank
    sizer.define(op, extents, partial(out.splat, out.zero(op.result)))


@rewrites(tile.ArangeOp)
def _arange(sizer: Sizer, out: TileBuilder, op: tile.ArangeOp) -> None:
    start, count, step = op.operands

    def number(inner: TileBuilder, position: SSAValue) -> SSAValue:
        offset = inner.binary(mir.MulOp, inner.convert(position, mir.encode(I64)), step)
        return inner.binary(mir.AddOp, start, offset)

    if (most := sizer.analysis.integers.intended_lengths.get(op)) is not None:
        message = f"this range has {{}} elements, and not at most {most}, as a bound has overflowed"
        sizer.require(out, out.compare("le", count, most), message, count)
    extents = sizer.extents(out, op.result, [count])
    sizer.define(op, extents, lambda shape: out.map(number, out.iota(shape, 0)))


@rewrites(tile.SizeOp)
def _size(sizer: Sizer, out: TileBuilder, op: tile.SizeOp) -> None:
    sizer.scalars[op.result] = sizer.tiles[op.operands[0]].extents[op.axis].value


@rewrites(tile.MapOp)
def _map(sizer: Sizer, out: TileBuilder, op: tile.MapOp) -> None:
    sources, extents = [sizer.tiles[value] for value in op.tiles], []
    for axis, own in enumerate(zip(*(source.extents for source in sources), strict=True)):
        extents.append(reduce(partial(sizer.common, out, axis=axis), own))

    def emit(shape: tile.Shape) -> Sequence[SSAValue]:
        operands = [sizer.spread(out, source, extents) for source in sources]
        is_full = tuple(extent.expr.number for extent in extents) == shape
        if not (is_full or is_speculatable(op.body)):
            operands += (extent.value for extent in extents)
        side_effects = (effects.has_side_effects for effects in leaf_effects(op))
        once = bool(sizer.aliasing.outer_writes(op)) or any(side_effects)
        types, region = _retyped(op, shape), op.detach_region(0)
        return out.tile_op(tile.MapOp, operands, types, region, once=once).results

    if op.results or must_run(op):
        sizer.define(op, extents, emit)


@rewrites(mir.SelectOp)
def _select(sizer: Sizer, out: TileBuilder, op: mir.SelectOp) -> None:
    a, b = sizer.tiles[op.if_true], sizer.tiles[op.if_false]
    pairs = zip(a.extents, b.extents, strict=True)
    values = [out.select(op.condition, first.value, second.value) for first, second in pairs]

    def emit(shape: tile.Shape) -> SSAValue:
        arms = out.resize(a.value, shape), out.resize(b.value, shape)
        return out.map(lambda inner, *both: inner.select(op.condition, *both), *arms)

    sizer.define(op, sizer.extents(out, op.result, values), emit)


@rewrites(tile.BroadcastToOp)
def _broadcast_to(sizer: Sizer, out: TileBuilder, op: tile.BroadcastToOp) -> None:
    source = sizer.tiles[op.operands[0]]
    extents = sizer.extents(out, op.result, op.operands[1:])
    sizer.require_spreads(out, source.extents, extents)
    sizer.define(op, extents, lambda shape: sizer.spread(out, source, extents))


@rewrites(tile.TransposeOp)
def _transpose(sizer: Sizer, out: TileBuilder, op: tile.TransposeOp) -> None:
    source = sizer.tiles[op.source]
    sizer.define(
        op,
        [source.extents[axis] for axis in op.axes],
        lambda shape: out.remap(tile.TransposeOp, source.value, shape, axes=op.axes),
    )


@rewrites(tile.TakeOp)
def _take(sizer: Sizer, out: TileBuilder, op: tile.TakeOp) -> None:
    source, *positions = (sizer.tiles[value] for value in op.operands)
    sizer.define(
        op,
        positions[0].extents,
        lambda shape: out.take(source.value, [p.value for p in positions]),
    )


@rewrites(tile.ItemOp)
def _item(sizer: Sizer, out: TileBuilder, op: tile.ItemOp) -> None:
    value = sizer.tiles[op.operands[0]].value
    value = out.resize(value, (1,) * tile.tile_of(value).rank)
    sizer.scalars[op.result] = out.tile_op(tile.ItemOp, [value], op.result_types).result


@rewrites(tile.ReduceOp, tile.ScanOp, tile.SortOp)
def _combine(sizer: Sizer, out: TileBuilder, op: tile.ReduceOp | tile.ScanOp | tile.SortOp) -> None:
    if not is_speculatable(op.body):
        raise error_at(op, f"the region of {op.name} must be one block that cannot fail")
    sources = [sizer.tiles[value] for value in op.tiles]
    extents = sizer.extents(out, op.result, [extent.value for extent in sources[0].extents])
    # A prefix never includes what comes after it.
    axes = op.axes if isinstance(op, tile.ReduceOp) else [op.axis] * isinstance(op, tile.SortOp)

    def emit(shape: tile.Shape) -> Sequence[SSAValue]:
        values = [out.resize(source.value, sources[0].shape) for source in sources]
        for axis in axes:
            pad = partial(out.pad, axis=axis, extent=sources[0].extents[axis].value)
            values = [pad(value, filler=n) for value, n in zip(values, op.fillers, strict=True)]
        types, operands = _retyped(op, shape), [*values, *op.fillers]
        out.block.add_op(new := edit.recreate(op, operands, types, [op.detach_region(0)]))
        return new.results

    sizer.define(op, extents, emit)


@rewrites(tile.MatmulOp)
def _matmul(sizer: Sizer, out: TileBuilder, op: tile.MatmulOp) -> None:
    a, b = (sizer.tiles[value] for value in op.operands)
    depth, message = a.extents[-1], "the inner extents of this product are {} and {}"
    sizer.require_equal(out, depth, b.extents[-2], f"{message}; use one span for both")
    batch = [sizer.common(out, *pair, 0) for pair in zip(a.extents[:-2], b.extents, strict=False)]

    def emit(shape: tile.Shape) -> SSAValue:
        operands, size = [], min(a.shape[-1], b.shape[-2])
        for source, axis in (a, len(shape) - 1), (b, len(shape) - 2):
            value = sizer.spread(out, source, [*batch, *source.extents[-2:]])
            value = out.resize(value, replaced(tile.tile_of(value).shape, axis, size))
            operands.append(out.pad(value, axis, source.extents[axis].value, out.zero(value)))
        element = tile.tile_of(op.result).element
        if 1 in (*shape[-2:], size):
            return _sum_of_products(out, *operands, shape, element)  # type: ignore[call-arg,arg-type]
        dot = out.tile_op(tile.DotOp, operands, [tile.tile_type(shape, element)])
        inner = min(_tight_bound(sizer, extent.expr) for extent in (depth, b.extents[-2]))
        dot.columns, dot.depth = _tight_bound(sizer, b.extents[-1].expr) % shape[-1], inner % size
        return dot.result

    sizer.define(op, [*batch, a.extents[-2], b.extents[-1]], emit)


def _tight_bound(sizer: Sizer, extent: Expr) -> int:
    """Return an extent's bound. A short, whole axis, such as a head, is rounded up to 16 only."""
    bound = int(sizer.bound(extent))
    if (axis := extent.args_of("size")) and 32 < bound <= 256:
        return min(sizer.algebra.facts.ask("rounded", *axis, 16) or bound, bound)
    return bound


def _retyped(op: Operation, shape: tile.Shape) -> list[tile.TileType]:
    return [tile.tile_type(shape, tile.tile_of(result).element) for result in op.results]


def _sum_of_products(
    out: TileBuilder, a: SSAValue, b: SSAValue, shape: tile.Shape, element: Scalar
) -> SSAValue:
    """Multiply by a vector. Each element is used once, so the tensor cores would gain nothing."""
    *batch, rows, columns = shape
    depth = tile.tile_of(a).shape[-1]
    a = out.reshape(out.cast(a, element), (*batch, rows, depth, 1))
    b = out.reshape(out.cast(b, element), (*batch, 1, depth, columns))
    full, ty = (*batch, rows, depth, columns), mir.encode(element)
    terms = out.map(
        lambda inner, *pair: inner.binary(mir.MulOp, *pair),
        out.resize(a, full),
        out.resize(b, full),
    )
    region, _ = out.region([ty, ty], lambda inner, *pair: [inner.binary(mir.AddOp, *pair)])
    types = [tile.tile_type((*batch, rows, 1, columns), element)]
    total = out.tile_op(
        tile.ReduceOp, [terms, out.zero(terms)], types, region, axes=(len(batch) + 1,)
    )
    return out.reshape(total.result, shape)
