"""How the frontend holds a tile, and the conversions that make one from a view or a number."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from xdsl.ir import Attribute, Region, SSAValue

from tenorite.dialects import mir, tile
from tenorite.errors import CompileError, ShapeError
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter, Unreachable
from tenorite.frontend.core.operands import ONE, host_of, number_type_of, scalar_type
from tenorite.frontend.core.typing_rules import TypingRules
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    as_tuple,
    dynamic_leaves,
    flatten,
    type_error,
    type_of,
    vector_type,
)
from tenorite.frontend.semantics import arrays, complexes, indexing, records
from tenorite.ir.builder import Plain
from tenorite.ir.nodes import BasicBlock
from tenorite.types.aggregates import COMPLEX, Field, Tiled
from tenorite.types.core import (
    INT,
    AggregateType,
    ArrayType,
    OpaqueType,
    Scalar,
    Type,
    complex_named_by,
    complex_type,
    kind_of,
    number_type,
)

Op = TypeVar("Op", bound=tile.TileOp)


@dataclass(frozen=True)
class TileKind(Tiled):
    """A tile of rank 1 or more. Its items are its *planes*: one if it is real, two if complex."""

    rank: int
    element: Scalar
    is_complex: bool = False
    may_be_number: bool = False
    """Whether it is a number on another path. It then has extents of 1."""
    may_be_view: bool = False
    """Whether it is a view on another path."""

    @property
    def type(self) -> AggregateType:
        plane = OpaqueType(tile.unbounded_type(self.rank, self.element))
        return AggregateType((plane,) * (1 + self.is_complex), self)

    @property
    def number_type(self) -> Type:
        return complex_type(self.element) if self.is_complex else self.element

    def describe(self, items: Sequence[Type]) -> str:
        return f"a tile {self.number_type}[{', '.join(':' * self.rank)}]"

    def join(self, rules: TypingRules, types: Sequence[Type]) -> Type:
        kinds, numbers = [*map(_kind_for, types)], list[Type]()
        for ty, kind in zip(types, kinds, strict=True):
            if kind.rank != self.rank if kind else not (number_type(ty) or kind_of(ty) is COMPLEX):
                message = f"no type holds both {self.describe(())} and {ty}"
                raise CompileError(message, "give it one rank on every path")
            numbers.append(kind.number_type if kind else ty)
        number = rules.join(numbers)
        part = number.items[0] if isinstance(number, AggregateType) else number
        assert isinstance(part, Scalar)
        return TileKind(
            self.rank,
            part.sized,
            isinstance(number, AggregateType),
            any(not kind or kind.may_be_number for kind in kinds),
            any(kind.may_be_view for kind in kinds if kind),
        ).type

    def coerce(self, e: Emitter, value: Value) -> Value:
        source = with_rank(e, load(e, value, merged=True), self.rank)
        return Aggregate(converted(e, source, self.element, self.is_complex).items, self)


def _kind_for(ty: Type) -> TileKind | None:
    """Return the kind of a tile, or of the tile that a view would be loaded as."""
    if isinstance(kind := kind_of(ty), TileKind):
        return kind
    field = kind if isinstance(kind, Field) else None
    array = ty.items[0] if field and isinstance(ty, AggregateType) else table_type(ty) or ty
    if not (isinstance(array, ArrayType) and array.rank):
        return None
    if isinstance(array.element, Scalar):
        return TileKind(array.rank, array.element, may_be_view=True)
    part = complex_named_by((field or array.element).dtype)
    return TileKind(array.rank, part, is_complex=True, may_be_view=True) if part else None


def is_tile(value: Value) -> bool:
    return isinstance(value, Aggregate) and isinstance(value.kind, TileKind)


def is_tile_like(value: Value) -> bool:
    """Return whether a value is a tile, or a view of numbers that has an axis."""
    return _kind_for(type_of(value)) is not None


def kind_for(value: Value) -> TileKind:
    """Return the kind of a tile or a view. A number's has a rank of 0."""
    if kind := _kind_for(type_of(value)):
        return kind
    part = number_type_of(complexes.parts(value)[0])
    if part is None:
        raise type_error(value, "this needs a tile, an array of numbers or a number, not {}")
    return TileKind(0, part.sized, complexes.is_complex(value))


def rank_of(value: Value) -> int:
    return kind_for(value).rank


def emit(
    e: Emitter,
    op_class: type[Op],
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    region: Region | None = None,
    **properties: Plain,
) -> Op:
    e.block.add_op(op := op_class.make(operands, types, e.location, region, **properties))
    return op


def from_planes(planes: Sequence[SSAValue]) -> Aggregate:
    contents = tile.tile_of(planes[0])
    kind = TileKind(contents.rank, contents.element, len(planes) > 1)
    return Aggregate(tuple(Dynamic(plane, OpaqueType(plane.type)) for plane in planes), kind)


def planes_of(e: Emitter, value: Value) -> list[SSAValue]:
    return e.operands(*load(e, value).items)


def indices(e: Emitter, values: Sequence[Value]) -> list[SSAValue]:
    return e.operands(*(e.coerce(value, INT) for value in values))


def rearranged(
    e: Emitter,
    op_class: type[tile.TileOp],
    value: Value,
    rank: int,
    operands: Sequence[SSAValue] = (),
    **properties: Plain,
) -> Aggregate:
    """Apply an op that only moves elements to each plane of a tile."""
    types = [tile.unbounded_type(rank, kind_for(value).element)]
    ops = (
        emit(e, op_class, [p, *operands], types, None, **properties) for p in planes_of(e, value)
    )
    return from_planes([op.result for op in ops])


def view_planes(e: Emitter, view: Value) -> list[SSAValue]:
    """Return a real view, or the views of a complex one's two parts."""
    if (field_view := records.as_field(view := e.decay(view))) is None:
        return e.operands(view)
    array, field = field_view
    parts = [records.read_field(e, array, records.subfield(field, n)) for n in ("real", "imag")]
    if not all(map(array_type, parts)):
        raise CompileError("a packed field cannot be a tile", "make the dtype with align=True")
    return e.operands(*parts)


def is_rank_0_view(value: Value) -> bool:
    """Return whether a value is an array of numbers that has no axis."""
    if (ty := array_type(value) or table_type(value)) is None or ty.rank:
        return False
    return isinstance(ty.element, Scalar) or bool(complex_named_by(ty.element.dtype))


def is_array(value: Value) -> bool:
    """Return whether a value is a tile, or a view of numbers of any rank."""
    return is_tile_like(value) or is_rank_0_view(value)


def number_in(e: Emitter, value: Value) -> Value:
    """Read a view of rank 0. Any other value is only decayed."""
    value = e.decay(value)
    return indexing.subscript(e, value, Aggregate(())) if is_rank_0_view(value) else value


def operand(e: Emitter, value: Value) -> Value:
    """Return a tile, a view or a number. A sequence is stacked, and a view of rank 0 is read."""
    value = number_in(e, value)
    if as_tuple(value) or vector_type(value) or isinstance(host_of(value), range):
        return e.call(np.stack, Aggregate(tuple(indexing.fixed_items(e, value) or ())))
    kind_for(value)
    return value


def load(e: Emitter, value: Value, merged: bool = False) -> Aggregate:
    """Return a tile for a tile, a view or a sequence. A number gives a tile of one element.

    `merged` says that in NumPy the result may still be a view, which `tile-inline` then checks.
    """
    if isinstance(value, Aggregate) and is_tile(value):
        return value
    if not (kind := kind_for(value := operand(e, value))).rank:
        return full(e, value, [ONE])
    if isinstance(value, Aggregate) and is_tile(value):
        return value
    types = [tile.unbounded_type(kind.rank, kind.element)]
    ops = (emit(e, tile.ReadOp, [view], types, merged=merged) for view in view_planes(e, value))
    return from_planes([op.result for op in ops])


def full(e: Emitter, number: Value, shape: Sequence[Value]) -> Aggregate:
    kind, extents = kind_for(number), indices(e, shape)
    parts = complexes.parts(number)[: 1 + kind.is_complex]
    numbers = e.operands(*(e.coerce(part, kind.element) for part in parts))
    types = [tile.unbounded_type(len(shape), kind.element)]
    return from_planes([emit(e, tile.FullOp, [n, *extents], types).result for n in numbers])


def shape_of(e: Emitter, value: Value) -> list[Value]:
    """Return the extents of a tile, a view or a number. Nothing is loaded."""
    axes = range(rank_of(value))
    if not is_tile(value):
        array = field[0] if (field := records.as_field(value)) else e.decay(value)
        return [arrays.size(e, array, axis) for axis in axes]
    plane = planes_of(e, value)[:1]
    return [Dynamic(emit(e, tile.SizeOp, plane, [mir.INDEX], axis=n).result, INT) for n in axes]


def reshaped(e: Emitter, value: Value, shape: Sequence[Value]) -> Value:
    """Return a tile of another shape, or with an empty shape, its one element."""
    result = rearranged(
        e, tile.ReshapeOp, load(e, value), len(shape) or 1, indices(e, shape or [ONE])
    )
    return result if shape else item(e, result)


def item(e: Emitter, value: Value) -> Value:
    """Return the element of a tile whose extents are all 1."""
    kind = kind_for(value)
    types = [mir.encode(kind.element)]
    parts = [
        Dynamic(emit(e, tile.ItemOp, [p], types).result, kind.element) for p in planes_of(e, value)
    ]
    return Aggregate(tuple(parts), COMPLEX) if kind.is_complex else parts[0]


def with_rank(e: Emitter, value: Value, rank: int) -> Aggregate:
    """Load a tile, and give it leading axes of one element, as broadcasting does."""
    loaded = load(e, value)
    if (missing := rank - rank_of(loaded)) == 0:
        return loaded
    return load(e, reshaped(e, loaded, [ONE] * missing + shape_of(e, loaded)))


def broadcast(e: Emitter, value: Value, shape: Sequence[Value]) -> Aggregate:
    """Broadcast a tile, a view or a number to a shape, which has an axis."""
    if not (rank := rank_of(value := operand(e, value))):
        return full(e, value, shape)
    if rank > len(shape):
        message = f"a tile of rank {rank} does not broadcast to a shape of rank {len(shape)}"
        raise ShapeError(message, "reduce it, or index its first axis")
    source = with_rank(e, value, len(shape))
    return rearranged(e, tile.BroadcastToOp, source, len(shape), indices(e, shape))


def positions(e: Emitter, start: Value, count: Value, step: Value = ONE) -> Aggregate:
    types = [tile.unbounded_type(1, INT.sized)]
    return from_planes(emit(e, tile.ArangeOp, indices(e, (start, count, step)), types).results)


def along_axis(e: Emitter, vector: Value, axis: int, rank: int) -> Value:
    """Turn a tile of rank 1 so that it lies along an axis of a higher rank."""
    shape = [*[ONE] * axis, *shape_of(e, vector), *[ONE] * (rank - axis - 1)]
    return reshaped(e, vector, shape) if rank > 1 else vector


@contextmanager
def thread_code(e: Emitter) -> Iterator[None]:
    """Compile what is emitted inside in the thread language."""
    rules, e.tiles = e.tiles, None
    try:
        with e.nested_region():
            yield
    finally:
        e.tiles = rules


def element_region(
    e: Emitter, kinds: Sequence[TileKind], function: Callable[..., Value]
) -> tuple[Region, Value | None]:
    """Compile a function of one element of each of some tiles. Return its region and its result.

    The result has sized, run-time numbers, which the region yields. It is None if it always fails.
    """
    block, outer, arguments = BasicBlock(), e.block, list[Value]()
    for kind in kinds:
        ty = mir.encode(kind.element)
        parts = [
            Dynamic(block.insert_arg(ty, len(block.args)), kind.element) for _ in kind.type.items
        ]
        arguments.append(Aggregate(tuple(parts), COMPLEX) if kind.is_complex else parts[0])
    e.block, result = block, None
    e.regions.append(region := Region(block))
    try:
        with thread_code(e):
            result = _sized(e, function(*arguments))
        emit(e, tile.YieldOp, flatten(result), [])
    except Unreachable:
        pass
    finally:
        e.block = outer
    return region, result


def _sized(e: Emitter, value: Value) -> Value:
    if isinstance(value, Aggregate) and (as_tuple(value) or value.kind is COMPLEX):
        return value.map(lambda part: _sized(e, part))
    if value == NONE:
        return value
    return e.coerce(value, scalar_type(value, "an element of a tile").sized)


def as_tiles(shape: Value, planes: Iterator[SSAValue]) -> Value:
    """Return a region's result, with a tile in place of each of its numbers."""
    if isinstance(shape, Aggregate) and shape.kind is not COMPLEX:
        return shape.map(lambda part: as_tiles(part, planes))
    return shape if shape == NONE else from_planes([next(planes) for _ in dynamic_leaves(shape)])


def mapped(e: Emitter, function: Callable[..., Value], *values: Value, wraps: bool = True) -> Value:
    """Apply a function of numbers to each element of the values that are tiles or views.

    The other values are passed as they are. With `wraps`, an `int` overflows as NumPy's `i64` does.
    """
    values = tuple(number_in(e, value) if is_rank_0_view(value) else value for value in values)
    tiles = {n: load(e, value) for n, value in enumerate(values) if is_tile_like(value)}
    if not tiles:
        with thread_code(e):
            return function(*values)
    rank = max(map(rank_of, tiles.values()))

    def compute(*elements: Value) -> Value:
        given = dict(zip(tiles, elements, strict=True))
        return function(*(given.get(n, value) for n, value in enumerate(values)))

    planes = [p for value in tiles.values() for p in planes_of(e, with_rank(e, value, rank))]
    region, result = element_region(e, [*map(kind_for, tiles.values())], compute)
    for op in region.ops if wraps else ():
        op.attributes.pop(mir.CHECKED, None)
    elements = [mir.element_of(leaf.ssa) for leaf in dynamic_leaves(result or NONE)]
    op = emit(e, tile.MapOp, planes, [tile.unbounded_type(rank, ty) for ty in elements], region)
    if result is None:
        raise e.fail(ValueError, "a function that always fails was applied to an empty tile")
    return as_tiles(result, iter(op.results))


def converted(e: Emitter, value: Value, element: Scalar, is_complex: bool = False) -> Aggregate:
    """Convert a tile's elements as `astype` does: integers wrap, and floats saturate."""
    kind = kind_for(loaded := load(e, value))
    if kind.is_complex and not is_complex:
        raise CompileError(f"a complex tile cannot become {element}", "take its .real or abs(...)")
    if (kind.element, kind.is_complex) == (element, is_complex):
        return loaded
    if is_complex:
        return load(e, mapped(e, lambda x: complexes.make(e, element, complexes.parts(x)), loaded))
    return load(e, mapped(e, lambda x: e.cast(x, element), loaded))
