"""Subscripts in a tile kernel: slices, parts of tiles, gathers, scatters, stores and atomics."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tenorite.dialects import mir, tile
from tenorite.dialects.tile.marks import REPLACES_ATOMICS
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import ONE, ZERO, host_of, number_type_of
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    as_tuple,
    flatten,
    items_if_kind,
    underlying_array,
)
from tenorite.frontend.semantics import arrays, indexing
from tenorite.frontend.semantics.comparisons import compare, min_or_max
from tenorite.frontend.semantics.indexing import Place
from tenorite.frontend.semantics.operators import binary
from tenorite.frontend.tiles import values
from tenorite.frontend.tiles.values import (
    is_tile,
    is_tile_like,
    kind_for,
    mapped,
    rank_of,
    shape_of,
)
from tenorite.ir.builder import UNIT
from tenorite.lang import atomic as atomics
from tenorite.types.aggregates import OPTIONAL, SLICE
from tenorite.types.core import BOOL, F32, I32, INT, Static


def clipped(
    e: Emitter, start: Value, stop: Value, step: Value, size: Value
) -> tuple[Value, Value] | None:
    """Return a slice's first index and its length, in a form that `tile-shapes` can bound.

    The result is None unless the step is a constant, and each bound is None or a number.
    """
    distance = host_of(step)
    if not distance or not all(bound == NONE or number_type_of(bound) for bound in (start, stop)):
        return None

    def forwards(bound: Value) -> Value:
        """`a[s:t:-1]` is `a[::-1][~s:~t]`."""
        if (ty := number_type_of(bound)) and ty.kind == "u" and ty.bits == 64:
            bound = min_or_max(e, "<", bound, Static(2**62))
        return (
            e.cast(bound, INT) if distance > 0 else binary(e, "-", Static(-1), e.cast(bound, INT))
        )

    with e.unchecked():
        ends = ZERO if start == NONE else forwards(start), size if stop == NONE else forwards(stop)
        op = values.emit(e, tile.ClipOp, values.indices(e, (*ends, size)), [mir.INDEX] * 2)
        first, count = (Dynamic(result, INT) for result in op.results)
        rounded = binary(e, "+", count, Static(abs(distance) - 1)) if abs(distance) > 1 else None
        return (
            first if distance > 0 else binary(e, "-", binary(e, "-", size, ONE), first),
            binary(e, "//", rounded, Static(abs(distance))) if rounded else count,
        )


def _is_advanced(index: Value) -> bool:
    present = items_if_kind(index, OPTIONAL) or (index,)
    return is_tile_like(present[-1]) or as_tuple(index) is not None


def has_advanced_index(index: Value) -> bool:
    return any(map(_is_advanced, arrays.indices_of(index)))


def _checked(e: Emitter, index: Value, size: Value, axis: int) -> Value:
    position, in_bounds = arrays.wrap_index(e, index, size, None)
    message = f"index {{}} is out of bounds for axis {axis}, whose size is {{}}"
    e.check(in_bounds, IndexError, message, index, size)
    return position


def _basic_part(e: Emitter, source: Value, index: Value) -> Value:
    """Index a tile by integers, slices, `...` and None."""
    result, sizes, shape, axis = source, shape_of(e, source), list[Value](), 0
    indices = arrays.expand_ellipsis(index, rank := rank_of(source))
    for item in indices:
        if item == NONE:
            shape.append(ONE)
            continue
        if item == arrays.FULL_SLICE:
            shape.append(sizes[axis])
        else:
            if bounds := items_if_kind(item, SLICE):
                span = arrays.slice_span(e, sizes[axis], *bounds)
            else:
                span = [_checked(e, e.decay(item), sizes[axis], axis), ONE, ONE]  # type: ignore[list-item]
            result = values.rearranged(
                e, tile.SliceOp, result, rank, values.indices(e, span), axis=axis
            )
            shape += shape_of(e, result)[axis : axis + bool(bounds)]
        axis += 1
    keeps_axes = all(items_if_kind(item, SLICE) for item in indices)
    return result if keeps_axes else values.reshaped(e, result, [*shape, *sizes[axis:]])


class _Selection(NamedTuple):
    """The elements of a view or a tile that a subscript with integer tiles selects."""

    source: Value
    """What is left once the slices have been applied."""
    indices: Sequence[Value]
    """An integer or a tile for each of its axes. The tiles broadcast against each other."""
    given: Sequence[int]
    """The axes whose indices come from the subscript, and so need a check."""

    @classmethod
    def of(cls, e: Emitter, container: Value, index: Value) -> "_Selection":
        items = arrays.expand_ellipsis(index, rank_of(container))
        given = {
            axis: values.operand(e, item)
            for axis, item in enumerate(items)
            if item != NONE and not items_if_kind(item, SLICE)
        }
        for kind in map(kind_for, given.values()):
            if kind.element is BOOL:
                message = "a tile of bools would select a number of elements that only they know"
                raise CompileError(message, "use np.where(mask, a, b)")
            if not kind.element.is_integer:
                message = f"an index needs integers, not {kind.number_type}"
                raise CompileError(message, "convert it with .astype(int)")
        basic = Aggregate(
            tuple(arrays.FULL_SLICE if n in given else i for n, i in enumerate(items))
        )
        source = indexing.subscript(e, container, basic)
        sizes, inner = shape_of(e, source), max(map(rank_of, given.values()), default=0)
        # As in NumPy, the tiles' axes take the place of adjacent indices, and otherwise come first.
        places = [n for n, item in enumerate(arrays.indices_of(index)) if _is_given(item)]
        before = min(given) if places and places[-1] - places[0] < len(places) else 0
        others = [axis for axis in range(len(sizes)) if axis not in given]
        rank, indices = len(others) + inner, dict[int, Value]()
        for n, axis in enumerate(others):
            counter = values.positions(e, ZERO, sizes[axis])
            indices[axis] = values.along_axis(e, counter, n + inner * (n >= before), rank)
        for axis, item in given.items():
            if rank_of(item) and (after := len(others) - before):
                item = values.reshaped(e, item, [*shape_of(e, item), *[ONE] * after])
            indices[axis] = item
        return cls(source, [indices[axis] for axis in range(len(sizes))], tuple(given))

    def each_element(self, e: Emitter, function: Callable[..., Value], *operands: Value) -> Value:
        """Apply a function to each element's positions, and to its part of each operand."""
        sizes, count = shape_of(e, self.source), len(self.indices)
        if any(map(is_tile_like, operands)):
            shape = shape_of(e, mapped(e, lambda *_: ZERO, *self.indices))
            operands = tuple(_fitted(e, x, shape) if is_tile_like(x) else x for x in operands)

        def visit(*elements: Value) -> Value:
            pairs = enumerate(elements[:count])
            found = [_checked(e, i, sizes[n], n) if n in self.given else i for n, i in pairs]
            return function([e.cast(position, INT) for position in found], *elements[count:])

        return mapped(e, visit, *self.indices, *operands)


def _is_given(item: Value) -> bool:
    return not (item in (NONE, Static(Ellipsis)) or items_if_kind(item, SLICE))


def _gather(e: Emitter, selection: _Selection) -> Value:
    if not is_tile(source := selection.source):
        return selection.each_element(e, partial(indexing.element_at, e, source))
    found = selection.each_element(e, lambda found: Aggregate(tuple(e.cast(n, I32) for n in found)))
    assert isinstance(found, Aggregate)
    planes = [values.planes_of(e, positions)[0] for positions in found.items]
    return values.rearranged(e, tile.TakeOp, source, rank_of(found.items[0]), planes)


def _stored_type(e: Emitter, view: Value, value: Value) -> Value:
    """Convert a tile or a number to a view's element type."""
    kind = kind_for(view)
    if rank_of(value := values.operand(e, value)):
        return values.converted(e, value, kind.element, kind.is_complex)
    if kind.is_complex:
        return e.coerce(value, kind.number_type)
    return e.coerce(
        conversions.cast_for_store(e, indexing.require_scalar(value), kind.element), kind.element
    )


def _fitted(e: Emitter, value: Value, shape: Sequence[Value]) -> Value:
    """Broadcast what is assigned. As in NumPy, it may have more axes, of one element each."""
    if (extra := rank_of(value) - len(shape)) > 0:
        value = values.reshaped(e, value, shape_of(e, value)[extra:])
    return values.broadcast(e, value, shape) if shape else value


def _scatter(e: Emitter, selection: _Selection, value: Value) -> None:
    def write(positions: Sequence[Value], number: Value) -> Value:
        with e.unchecked():
            indexing.place(e, selection.source, Aggregate(tuple(positions))).set(number)
        return NONE

    selection.each_element(e, write, _stored_type(e, selection.source, value))


def store(e: Emitter, view: Value, value: Value) -> None:
    """Compile `view[...] = value`."""
    fitted = _fitted(e, _stored_type(e, view, value), shape_of(e, view))
    for pair in zip(values.planes_of(e, fitted), values.view_planes(e, view), strict=True):
        values.emit(e, tile.WriteOp, pair, [])


def _write_where(array: object, index: object, is_selected: bool, number: object) -> None:
    if is_selected:
        array[index] = number  # type: ignore[index]


def _store_where(e: Emitter, view: Value, mask: Value, value: Value) -> None:
    """Compile `view[mask] = number`."""
    if rank_of(value := _stored_type(e, view, value)) or rank_of(mask) != rank_of(view):
        message = "a tile of bools can select only elements of its own shape, to give one number"
        raise CompileError(message, "write a[...] = np.where(mask, new, a)")
    for own, wanted in zip(shape_of(e, mask), shape_of(e, view), strict=True):
        message = "a mask of {} elements cannot index an axis of {}"
        e.check(compare(e, "==", own, wanted), IndexError, message, own, wanted)
    write = partial(e.call, _write_where, view)
    selection = _Selection.of(e, view, Aggregate(()))
    selection.each_element(
        e, lambda found, *rest: write(Aggregate(tuple(found)), *rest), mask, value
    )


def subscript(e: Emitter, container: Value, index: Value) -> Value | None:
    """Compile `container[index]`, unless it is a plain view or element of an array."""
    is_number = (ty := number_type_of(container)) is not None and not ty.weak
    if is_number and all(item in (NONE, Static(Ellipsis)) for item in arrays.indices_of(index)):
        return values.reshaped(e, container, [ONE] * arrays.indices_of(index).count(NONE))
    if is_tile_like(container) and has_advanced_index(index):
        return _gather(e, _Selection.of(e, e.decay(container), index))
    return _basic_part(e, container, index) if is_tile(container) else None


def place(e: Emitter, container: Value, index: Value) -> Place | None:
    """Return `container[index]` as the target of an assignment, unless it is a plain view."""
    if is_tile(container):
        hint = "make a new tile, with np.where or np.concatenate"
        if isinstance(flatten(container)[0].owner, tile.ReshapeOp):
            hint += "; a strided view's reshape is a value too, so write view[...] = t.reshape(...)"
        raise CompileError("a computed tile is a value, so part of it cannot be assigned", hint)
    if not (is_tile_like(container) and has_advanced_index(index)):
        return None
    if is_tile_like(index) and kind_for(index).element is BOOL:
        return Place(
            partial(indexing.subscript, e, container, index),
            partial(_store_where, e, container, index),
        )
    selection = _Selection.of(e, container, index)
    return Place(partial(_gather, e, selection), partial(_scatter, e, selection))


def atomic(e: Emitter, function: object, array: Value, index: Value, *rest: Value) -> Value | None:
    """Compile a function of `tn.atomic` at a span or at integer tiles."""
    if not is_tile_like(array) or is_tile(array):
        return None
    if arrays.selects_element(underlying_array(array), index) and not has_advanced_index(index):
        if any(map(is_tile_like, rest)):
            raise CompileError("one element cannot take a tile", "reduce it first, as with .sum()")
        return None
    selection = _Selection.of(e, array, index)

    def apply(positions: Sequence[Value], *operands: Value) -> Value:
        arguments = selection.source, Aggregate(tuple(positions)), *operands
        with e.unchecked():
            return e.call(function, *arguments)

    if has_advanced_index(index) or not _is_plain_addition(function, array, rest):
        return selection.each_element(e, apply, *rest)
    view = indexing.subscript(e, array, index)
    addend = _fitted(e, _stored_type(e, view, rest[0]), shape_of(e, view))
    operands = *values.planes_of(e, addend), *values.view_planes(e, view)
    old = selection.each_element(e, apply, addend, *rest[1:])
    values.emit(e, tile.WriteOp, operands, [], adds=True).attributes[REPLACES_ATOMICS] = UNIT
    return old


def _is_plain_addition(function: object, array: Value, rest: Sequence[Value]) -> bool:
    """Return whether an atomic adds a tile to an `f32` array, with the default order and scope."""
    if function is not atomics.add or not is_tile_like(rest[0]):
        return False
    is_default = [*rest[1:]] == [Static("relaxed"), Static("device")]
    return is_default and kind_for(array).number_type is F32


def take_along(e: Emitter, source: Value, indices: Value, axis: int) -> Value:
    """Compile `np.take_along_axis`."""
    rank = rank_of(source)
    index = (
        indices if n == axis else values.along_axis(e, e.call(np.arange, size), n, rank)
        for n, size in enumerate(shape_of(e, source))
    )
    return indexing.subscript(e, source, Aggregate(tuple(index)))
