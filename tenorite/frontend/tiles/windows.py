"""`tn.im2col` in a tile kernel."""

from typing import Any

from tenorite.dialects import tile
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import ONE, ZERO, require_integers
from tenorite.frontend.core.values import NONE, Value, array_type, as_tuple, items_if_kind
from tenorite.frontend.semantics.comparisons import compare
from tenorite.frontend.semantics.operators import binary
from tenorite.frontend.tiles import values
from tenorite.frontend.tiles.table import on_tiles
from tenorite.lang.slides import MAX_SIDE
from tenorite.lang.windows import TMA_REACH, im2col, window_axes
from tenorite.types.aggregates import SLICE
from tenorite.types.core import INT, Scalar, Static


def _constant(value: Value) -> Any:
    if packed := as_tuple(value):
        return tuple(map(_constant, packed.items))
    if not isinstance(value, Static):
        message = "the size, stride, padding and dilation of im2col() are constants"
        raise CompileError(message, "pass each as a tn.Const")
    return value.value


@on_tiles(im2col, always=True)
def _im2col(
    e: Emitter,
    images: Value,
    windows: Value,
    tap: Value,
    size: Value,
    stride: Value = ONE,
    padding: Value = ZERO,
    dilation: Value = ONE,
) -> Value:
    ty, span, pair = array_type(images), items_if_kind(windows, SLICE), as_tuple(tap)
    if not (ty and ty.rank == 4 and ty.space == "global" and isinstance(ty.element, Scalar)):
        message = "im2col() needs an array of real numbers in global memory, of rank 4"
        raise CompileError(message, "its axes are the image, the row, the column and the channel")
    if not span or NONE in span[:2] or span[2] not in (NONE, ONE):
        raise CompileError("im2col() needs a span of windows", "use tn.span")
    if not (pair and len(pair.items) == 2):
        raise CompileError("the tap of im2col() is a pair: a row and a column of the window")
    require_integers("im2col()", *span[:2], *pair.items)
    try:
        axes = window_axes(*map(_constant, (size, stride, padding, dilation)))
    except ValueError as error:
        raise CompileError(f"im2col(): {error}") from None

    def check_range(value: Value, low: int, high: int, error: Any, message: str) -> None:
        for predicate, limit in (">=", low), ("<=", high):
            e.check(compare(e, predicate, value, Static(limit)), error, message, value)

    first, stop = (e.cast(bound, INT) for bound in span[:2])
    for low, high in (ZERO, first), (first, stop):
        e.check(compare(e, "<=", low, high), ValueError, "a span of windows cannot be negative")
    offsets = []
    for axis, index, side in zip(axes, pair.items, values.shape_of(e, images)[1:3], strict=True):
        least = axis.slide.lower - axis.slide.upper + 1
        message = "an image's side of {} is too short for a window, or too long"
        check_range(side, least, MAX_SIDE, ValueError, message)
        check_range(index, 0, axis.size - 1, IndexError, "the tap {} is outside the window")
        with e.unchecked():
            offsets.append(binary(e, "*", e.cast(index, INT), Static(axis.dilation)))
    with e.unchecked():
        numbers = values.indices(e, (first, binary(e, "-", stop, first), *offsets))
    op = values.emit(
        e,
        tile.Im2colOp,
        [*values.view_planes(e, images), *numbers],
        [tile.unbounded_type(2, ty.element)],
        windows=(*axes[0].slide, *axes[1].slide),
        is_far=any(axis.reach >= TMA_REACH for axis in axes),
    )
    return values.from_planes(op.results)
