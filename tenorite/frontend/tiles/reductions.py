"""NumPy's reductions, cumulative sums and sorts, on tiles."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tenorite.dialects import tile
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import ZERO, require_number, scalar_type
from tenorite.frontend.core.values import NONE, Aggregate, Value, flatten, require_constant
from tenorite.frontend.intrinsics.array_views import axis_named
from tenorite.frontend.semantics import arrays, complexes, ties
from tenorite.frontend.semantics.comparisons import compare, min_or_max
from tenorite.frontend.semantics.operators import all_of, any_of, binary, negate
from tenorite.frontend.tiles import subscripts, values
from tenorite.frontend.tiles.elementwise import binary_of_numbers, extreme
from tenorite.frontend.tiles.table import FALSE, LAST_AXIS, axes_named, kind_named, on_tiles
from tenorite.frontend.tiles.values import TileKind, kind_for, mapped, rank_of, shape_of
from tenorite.ir.builder import Plain
from tenorite.types.core import BOOL, F32, F64, I32, I64, U8, U32, U64, Scalar, Static

_LAST_POSITION = Static(np.int32(2**31 - 1))
Combine = Callable[..., Value]


def _combined(
    e: Emitter,
    op_class: type[tile.Combining],
    tiles: Sequence[Value],
    fillers: Sequence[Value],
    function: Combine,
    **properties: Plain,
) -> list[Value]:
    """Emit a reduction, a scan or a sort. The function takes two elements of each tile."""
    kinds, planes = [*map(kind_for, tiles)], [values.planes_of(e, value) for value in tiles]
    numbers = [e.coerce(x, kind.number_type) for x, kind in zip(fillers, kinds, strict=True)]
    region, _ = values.element_region(e, kinds * 2, function)
    flat = [plane for group in planes for plane in group]
    operands = *flat, *flatten(Aggregate(tuple(numbers)))
    results = iter(
        values.emit(e, op_class, operands, [p.type for p in flat], region, **properties).results
    )
    return [values.from_planes([next(results) for _ in group]) for group in planes]


def _reduced(
    e: Emitter, a: Value, axes: Sequence[int], identity: Value, function: Combine
) -> Value:
    return _combined(e, tile.ReduceOp, [a], [identity], function, axes=tuple(sorted(axes)))[0]


def _finished(e: Emitter, result: Value, axes: Sequence[int], keepdims: Value) -> Value:
    """Drop the axes that a reduction has left with one element, unless they are to be kept."""
    if require_constant(e.truth(keepdims), "keepdims"):
        return result
    kept = [extent for axis, extent in enumerate(shape_of(e, result)) if axis not in axes]
    return values.reshaped(e, result, kept) if kept else values.item(e, result)


def _widened(element: Scalar) -> Scalar:
    return F32 if element.is_float and element.bits < 32 else element


def _as(e: Emitter, a: Value, kind: TileKind, widens: bool = False) -> Value:
    return values.converted(
        e, a, _widened(kind.element) if widens else kind.element, kind.is_complex
    )


def _total_kind(e: Emitter, a: Value, dtype: Value) -> TileKind:
    """Return the kind of a sum or a product."""
    kind = kind_for(a)
    wide = (
        _widened(kind.element)
        if kind.element.is_float
        else U64
        if kind.element.kind == "u"
        else I64
    )
    return kind_named(e, dtype, TileKind(kind.rank, wide, kind.is_complex))


def _fold(e: Emitter, symbol: str, a: Value, axes: Sequence[int]) -> Value:
    return _reduced(e, a, axes, Static(symbol == "*"), partial(binary_of_numbers, e, symbol))


@on_tiles(np.sum, "+")
@on_tiles(np.prod, "*")
def _sum_or_product(
    symbol: str,
    e: Emitter,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
    initial: Value = NONE,
) -> Value:
    kind, axes = _total_kind(e, a, dtype), axes_named(axis, rank_of(a))
    total = _fold(e, symbol, _as(e, _as(e, a, kind), kind, widens=True), axes)
    if initial != NONE:
        total = binary(e, symbol, total, e.coerce(initial, kind.number_type))
    return _finished(e, _as(e, total, kind), axes, keepdims)


def _inexact_kind(e: Emitter, a: Value, dtype: Value) -> TileKind:
    kind = kind_for(a)
    element = _widened(kind.element) if kind.element.is_float else F64
    return kind_named(e, dtype, TileKind(kind.rank, element, kind.is_complex))


def _average(e: Emitter, a: Value, axes: Sequence[int], ddof: Value = ZERO) -> Value:
    shape, element = shape_of(e, a), kind_for(a).element
    count = arrays.product(e, [shape[axis] for axis in axes])
    if ddof != ZERO:
        count = min_or_max(e, ">", binary(e, "-", count, ddof), ZERO)
    divisor = e.materialise(e.cast(count, element if element.is_float else F64))
    return binary(e, "/", _fold(e, "+", a, axes), divisor)


@on_tiles(np.mean)
def _mean(
    e: Emitter, a: Value, axis: Value = NONE, dtype: Value = NONE, *, keepdims: Value = FALSE
) -> Value:
    kind, axes = _inexact_kind(e, a, dtype), axes_named(axis, rank_of(a))
    return _finished(
        e, _as(e, _average(e, _as(e, a, kind, widens=True), axes), kind), axes, keepdims
    )


def _squared_size(e: Emitter, number: Value) -> Value:
    real, *imaginary = complexes.parts(number)[: 1 + complexes.is_complex(number)]
    square = binary(e, "*", real, real)
    return binary(e, "+", square, binary(e, "*", *imaginary * 2)) if imaginary else square


def _root(e: Emitter, squares: Value) -> Value:
    return mapped(e, lambda x: ties.flat_at_zero(e, e.call(np.sqrt, x)), squares)


@on_tiles(np.var, False)
@on_tiles(np.std, True)
def _spread(
    is_root: bool,
    e: Emitter,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    ddof: Value = ZERO,
    keepdims: Value = FALSE,
) -> Value:
    kind, axes = _inexact_kind(e, a, dtype), axes_named(axis, rank_of(a))
    if not kind.element.is_float:
        raise CompileError(f"a variance needs a float type for dtype, not {kind.element}")
    require_number(ddof, "ddof=")
    wide = _as(e, a, kind, widens=True)
    squares = mapped(
        e, lambda *pair: _squared_size(e, binary(e, "-", *pair)), wide, _average(e, wide, axes)
    )
    variance = _average(e, squares, axes, ddof)
    result = _root(e, variance) if is_root else variance
    return _finished(e, values.converted(e, result, kind.element), axes, keepdims)


@on_tiles(np.linalg.norm)
def _norm(
    e: Emitter, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = FALSE
) -> Value:
    if ord != NONE:
        raise CompileError("norm() of a tile takes no ord", "write it out, as in abs(t).sum()")
    wide, axes = _as(e, x, _inexact_kind(e, x, NONE)), axes_named(axis, rank_of(x))
    total = _fold(e, "+", mapped(e, partial(_squared_size, e), wide), axes)
    return _finished(e, _root(e, total), axes, keepdims)


def _ordered(e: Emitter, a: Value) -> Value:
    """Return a tile in a type that has comparisons, and holds each of its elements."""
    if (kind := kind_for(a)).is_complex:
        raise complexes.undefined_error("an order")
    return values.converted(e, a, U8 if kind.element is BOOL else _widened(kind.element))


def _worst(e: Emitter, a: Value, is_min: bool) -> Value:
    element = kind_for(a).element
    return e.cast(
        Static(((-math.inf, math.inf) if element.is_float else element.limits)[is_min]), element
    )


def _require_elements(e: Emitter, a: Value, axes: Sequence[int], name: str) -> None:
    shape = shape_of(e, a)
    for axis in axes:
        message = f"{name}() of an empty axis has no result"
        e.check(compare(e, ">", shape[axis], ZERO), ValueError, message)


@on_tiles(np.min, "min")
@on_tiles(np.amin, "min")
@on_tiles(np.max, "max")
@on_tiles(np.amax, "max")
def _extreme(
    name: str,
    e: Emitter,
    a: Value,
    axis: Value = NONE,
    *,
    keepdims: Value = FALSE,
    initial: Value = NONE,
) -> Value:
    ordered, axes, own = _ordered(e, a), axes_named(axis, rank_of(a)), kind_for(a).element
    choose = partial(extreme, e, np.minimum if name == "min" else np.maximum)
    if initial == NONE:
        _require_elements(e, ordered, axes, name)
    result = _reduced(e, ordered, axes, _worst(e, ordered, name == "min"), choose)
    if initial != NONE:
        require_number(initial, "initial=")
        result = mapped(
            e, choose, result, e.cast(e.implicit_cast(initial, own), kind_for(result).element)
        )
    return _finished(e, values.converted(e, result, own), axes, keepdims)


@on_tiles(np.ptp)
def _peak_to_peak(e: Emitter, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
    return binary(
        e, "-", *(_extreme(name, e, a, axis, keepdims=keepdims) for name in ("max", "min"))
    )


def _positions(e: Emitter, a: Value, axes: Sequence[int]) -> Value:
    """Return a tile of `a`'s shape that has each element's row-major position among some axes."""
    shape, total = shape_of(e, a), None
    for axis in axes:
        own = values.along_axis(e, values.positions(e, ZERO, shape[axis]), axis, len(shape))
        total = binary(e, "+", binary(e, "*", total, shape[axis]), own) if total else own
    return values.broadcast(e, values.converted(e, total or ZERO, I32), shape)


def _is_nan(e: Emitter, number: Value) -> Value:
    return compare(e, "!=", number, number) if scalar_type(number).is_float else FALSE


def _wins(e: Emitter, beats: Callable[[Value, Value], Value], *pairs: Value) -> Value:
    """Return whether one element beats another, or ties with it and comes first."""
    a, first, b, second = pairs
    is_earlier_tie = all_of(e, (negate(e, beats(b, a)), compare(e, "<", first, second)))
    return any_of(e, (beats(a, b), is_earlier_tie))


@on_tiles(np.argmin, "<")
@on_tiles(np.argmax, ">")
def _index_of_extreme(
    symbol: str, e: Emitter, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value:
    ordered, rank = _ordered(e, a), rank_of(a)
    axes = tuple(range(rank)) if axis == NONE else (axis_named(axis, rank),)
    _require_elements(e, ordered, axes, "argmin" if symbol == "<" else "argmax")

    def beats(x: Value, y: Value) -> Value:
        is_first_nan = all_of(e, (_is_nan(e, x), negate(e, _is_nan(e, y))))
        return any_of(e, (compare(e, symbol, x, y), is_first_nan))

    def choose(*pairs: Value) -> Value:
        return e.select(_wins(e, beats, *pairs), Aggregate(pairs[:2]), Aggregate(pairs[2:]))

    tiles, fillers = (
        (ordered, _positions(e, ordered, axes)),
        (_worst(e, ordered, symbol == "<"), _LAST_POSITION),
    )
    _, found = _combined(e, tile.ReduceOp, tiles, fillers, choose, axes=axes)
    return _finished(e, values.converted(e, found, I64), axes, keepdims)


@on_tiles(np.any, "+", BOOL)
@on_tiles(np.all, "*", BOOL)
@on_tiles(np.count_nonzero, "+", I64)
def _fold_truths(
    symbol: str,
    element: Scalar,
    e: Emitter,
    a: Value,
    axis: Value = NONE,
    *,
    keepdims: Value = FALSE,
) -> Value:
    axes, truths = axes_named(axis, rank_of(a)), mapped(e, lambda x: e.cast(e.truth(x), element), a)
    return _finished(e, _fold(e, symbol, truths, axes), axes, keepdims)


def _along(e: Emitter, a: Value, axis: Value) -> tuple[Value, int]:
    """Return a tile and the axis that an argument names. None flattens the tile."""
    if axis == NONE:
        return values.reshaped(e, a, [Static(-1)]), 0
    return a, axis_named(axis, rank_of(a))


@on_tiles(np.cumsum, "+")
@on_tiles(np.cumprod, "*")
def _cumulative(
    symbol: str, e: Emitter, a: Value, axis: Value = NONE, dtype: Value = NONE
) -> Value:
    kind, (source, number) = _total_kind(e, a, dtype), _along(e, a, axis)
    identity = Static(-0.0 if symbol == "+" and kind.element.is_float else symbol == "*")
    wide, combine = (
        _as(e, _as(e, source, kind), kind, widens=True),
        partial(binary_of_numbers, e, symbol),
    )
    return _as(e, _combined(e, tile.ScanOp, [wide], [identity], combine, axis=number)[0], kind)


def _precedes(e: Emitter, a: Value, b: Value) -> Value:
    """As in NumPy, NaN comes last."""
    return any_of(e, (compare(e, "<", a, b), all_of(e, (_is_nan(e, b), negate(e, _is_nan(e, a))))))


@on_tiles(np.sort, False)
@on_tiles(np.argsort, True)
def _sort(
    gives_positions: bool,
    e: Emitter,
    a: Value,
    axis: Value = LAST_AXIS,
    kind: Value = NONE,
    *,
    stable: Value = NONE,
) -> Value:
    """`argsort` is always stable, which suits every `kind`."""
    source, number = _along(e, a, axis)
    keys, precedes = _ordered(e, source), partial(_precedes, e)
    last = Static(math.nan) if kind_for(keys).element.is_float else _worst(e, keys, is_min=True)
    if not gives_positions:
        (ordered,) = _combined(e, tile.SortOp, [keys], [last], precedes, axis=number)
        return _as(e, ordered, kind_for(a))
    if (element := kind_for(keys).element).bits <= 32 and not element.is_float:
        return _argsort_of_integers(e, keys, number)
    tiles, is_before = (keys, _positions(e, keys, [number])), partial(_wins, e, precedes)
    _, found = _combined(e, tile.SortOp, tiles, (last, _LAST_POSITION), is_before, axis=number)
    return values.converted(e, found, I64)


def _argsort_of_integers(e: Emitter, keys: Value, axis: int) -> Value:
    """Sort integers that have a key in their upper half, and its position in their lower half.

    A tile has too few elements for a position to need more than 16 bits.
    """
    element = kind_for(keys).element
    is_signed, half = element.kind == "i", max(element.bits, 16)
    wide = (I32 if is_signed else U32) if half == 16 else (I64 if is_signed else U64)

    def pack(key: Value, position: Value) -> Value:
        upper = binary(e, "<<", e.cast(key, wide), Static(half))
        return binary(e, "|", upper, e.cast(position, wide))

    packed = mapped(e, pack, keys, _positions(e, keys, [axis]))
    last, precedes = _worst(e, packed, is_min=True), partial(compare, e, "<")
    (ordered,) = _combined(e, tile.SortOp, [packed], [last], precedes, axis=axis)
    return mapped(e, lambda x: e.cast(binary(e, "&", x, Static(0xFFFF)), I64), ordered)


@on_tiles(np.ndarray.sort)
def _sort_in_place(e: Emitter, a: Value, /, axis: Value = LAST_AXIS) -> Value:
    if values.is_tile(a):
        message = "a computed tile is a value, so it cannot be sorted in place"
        raise CompileError(message, "write t = np.sort(t)")
    subscripts.store(e, a, _sort(False, e, a, Static(axis_named(axis, rank_of(a)))))
    return NONE
