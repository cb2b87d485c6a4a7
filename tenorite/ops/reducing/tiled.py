"""The passes of the reductions that take their elements in any order: means and extremes.

A pass reduces the chunks of one axis, by `row_tiles.summarise`. Its tiles are long along whichever
axis is innermost in memory, so that any axis is read at the memory's speed. The cuts depend only on
the shape, the strides and the device, so the result is deterministic.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.abi.strides import element_for
from tenorite.ops import plans, row_tiles
from tenorite.ops.axes import merge_axes, next_power_of_2
from tenorite.ops.plans import Schedule, View
from tenorite.ops.row_tiles import Part, Tiling
from tenorite.ops.type_aliases import Array, Shape
from tenorite.types.core import I64, Element, row_major_strides

_THREAD_BYTES, _THREAD_ELEMENTS, _MAX_THREADS = 128, 32, 512
_COLUMN_WARPS, _COLUMN_BYTES, _COLUMN_ELEMENTS = 4, 16384, 8192
"""The size of a tile that is reduced across the innermost axis."""
_LINE_BYTES, _SECTOR_BYTES = 128, 32
_CACHED_BYTES = 1 << 24
"""An array of up to this size is read by sectors, and not by whole lines, if that saves a pass."""


class Sum(NamedTuple):
    """Adds elements up. The last pass divides by `divisor`, if there is one."""

    divisor: int | None
    accumulator: tn.Const[Any]

    def fields(self, x: Element) -> list[Element]:
        return [element_for(np.dtype(self.accumulator), "x")]

    def for_pass(self, step: int, is_last: bool) -> "Sum":
        return self if is_last else Sum(None, self.accumulator)

    def __call__(self, part: Part, x: Array) -> Any:
        total = x[part.index].astype(self.accumulator).sum(axis=-1, keepdims=True)
        if self.divisor is None:
            return (total,)
        return (total / self.accumulator(self.divisor).real,)


class Extreme(NamedTuple):
    """Finds the maximum or the minimum."""

    is_max: tn.Const[bool]

    def fields(self, x: Element) -> list[Element]:
        return [x]

    def for_pass(self, step: int, is_last: bool) -> "Extreme":
        return self

    def __call__(self, part: Part, x: Array) -> Any:
        return (_extreme(x[part.index], self.is_max),)


def _extreme(values: Any, is_max: tn.Const[bool]) -> Any:
    return values.max(axis=-1, keepdims=True) if is_max else values.min(axis=-1, keepdims=True)


class ArgExtreme(NamedTuple):
    """Finds the first extreme. A pass leaves each chunk's best index, and then its element."""

    is_max: tn.Const[bool]
    step: int = 1
    """What a step along this pass's axis adds to the flat index."""

    def fields(self, x: Element) -> list[Element]:
        return [I64, x]

    def for_pass(self, step: int, is_last: bool) -> "ArgExtreme":
        return ArgExtreme(self.is_max, step)

    def __call__(self, part: Part, *arrays: Array) -> Any:
        values = arrays[-1][part.index]
        if values.dtype.kind not in "biu" and values.dtype.itemsize < 4:
            values = values.astype(np.float32)
        best = _extreme(values, self.is_max)
        is_best, positions = is_tie(values, best), np.arange(values.shape[-1], dtype=np.int32)
        if len(arrays) == 1:
            first = _extreme(np.where(is_best, positions, np.iinfo(np.int32).max), False)
            return (first.astype(np.int64) + part.start) * self.step, best
        indices = arrays[0][part.index] + (positions.astype(np.int64) + part.start) * self.step
        return _extreme(np.where(is_best, indices, np.iinfo(np.int64).max), False), best


def is_tie(value: Any, best: Any) -> Any:
    """Return whether an element attains the extreme of its row, which any NaN does."""
    return (value == best) | (value != value)


class Ties(NamedTuple):
    """Counts the elements that attain the extreme, which the first pass is given too."""

    def fields(self, x: Element) -> list[Element]:
        return [I64]

    def for_pass(self, step: int, is_last: bool) -> "Ties":
        return self

    def __call__(self, part: Part, x: Array, best: Array | None = None) -> Any:
        if best is None:
            return (x[part.index].sum(axis=-1, keepdims=True),)
        ties = is_tie(x[part.index], best[part.column(0)])
        return (ties.sum(axis=-1, dtype=np.int32, keepdims=True),)


Fold = Sum | Extreme | ArgExtreme | Ties


def add_passes(
    schedule: Schedule, fold: Fold, x: View, axes: Shape, result: View, *others: View
) -> None:
    """Reduce some axes of `x` into a dense result. `others`, of its shape, go to the first pass."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    if not isinstance(fold, ArgExtreme):  # in their order in memory, more of the axes merge
        axes = tuple(sorted(axes, key=lambda axis: -abs(x.strides[axis])))
    rank = len(merge_axes([x, *others], kept)[0].shape)
    x, *more = merge_axes([x, *others], kept, axes)
    if not x.size:
        x = x.with_axes(shape := (*x.shape[:rank], 0), row_major_strides(shape))
    reduced = x.shape[rank:]
    strides = *row_major_strides(x.shape[:rank]), *[1] * len(reduced)
    result = result.with_axes((*x.shape[:rank], *[1] * len(reduced)), strides)
    steps = dict(enumerate(row_major_strides(reduced), rank))
    _add_pass(schedule, fold, [x, *more], result, steps)


def _add_pass(
    schedule: Schedule, fold: Fold, sources: Sequence[View], result: View, steps: dict[int, int]
) -> None:
    """Add one pass and all later ones. `steps` has `ArgExtreme.step` for each axis that is left."""
    x = sources[-1 if isinstance(fold, ArgExtreme) else 0]
    inward = sorted(range(len(x.shape)), key=lambda n: (x.shape[n] == 1, _distance(x.strides[n])))
    axis = next(n for n in inward if n in steps)
    order = [*(n for n in reversed(inward) if n != axis), axis]
    shape = _permuted(x, order).shape
    if by_columns := axis != inward[0] and shape[-1] > 1:
        sizes = math.prod(shape[:-2]), *shape[-2:]
        tiling = plans.decide(_tiling_by_columns, *sizes, x.element.size)
    else:
        elements = min(_THREAD_BYTES // x.element.size, _THREAD_ELEMENTS)
        tiling = row_tiles.choose_tiling(schedule, shape, elements, _MAX_THREADS)
    tiling = _with_depth(tiling, shape)
    left = {n: 0 if n == axis else step for n, step in steps.items()}
    if tiling.width is None:
        del left[axis]
    targets = [result]
    if left:
        counts = [tiling.chunks(shape) if n == axis else size for n, size in enumerate(x.shape)]
        stored = [*order[:-2], axis, order[-2]] if by_columns else order
        arrays = (schedule.allocate(e, _pick(counts, stored)) for e in fold.fields(x.element))
        targets = [_permuted(a, [stored.index(n) for n in range(len(order))]) for a in arrays]
    views = (tuple(_permuted(view, order) for view in group) for group in (sources, targets))
    summary_of = fold.for_pass(steps[axis], not left)
    tiling.launch(schedule, row_tiles.summarise, shape, summary_of, *views)
    if left:
        _add_pass(schedule, fold, targets, result, left)


def _distance(stride: int) -> int:
    """Return how far apart an axis has its elements. A broadcast axis counts as the outermost."""
    return abs(stride) if stride else 2**63


def _pick(numbers: Sequence[int], order: Sequence[int]) -> Shape:
    return tuple(numbers[axis] for axis in order)


def _permuted(view: View, order: Sequence[int]) -> View:
    return view.with_axes(_pick(view.shape, order), _pick(view.strides, order))


def _tiling_by_columns(matrices: int, rows: int, length: int, item_size: int) -> Tiling:
    """Choose the tile for matrices whose rows, which are reduced, run across the memory."""
    size = min(_COLUMN_BYTES // item_size, _COLUMN_ELEMENTS)
    most_rows, bound = next_power_of_2(rows), next_power_of_2(length)
    line, sector = (min(nbytes // item_size, most_rows) for nbytes in (_LINE_BYTES, _SECTOR_BYTES))
    if matrices * rows * length * item_size <= _CACHED_BYTES:
        if sector * bound <= 2 * size:
            height = max(sector, size // 4 // bound)
            return Tiling(height, None, max(height * bound * _COLUMN_WARPS * 2 // size, 4))
    if line * bound <= size:
        return Tiling(size // bound, None, _COLUMN_WARPS)
    return Tiling(line, size // line, _COLUMN_WARPS, by_columns=True)


def _with_depth(tiling: Tiling, shape: Shape) -> Tiling:
    """Fill a tile with several matrices, if it is much higher than one."""
    if len(shape) < 3 or 2 * shape[-2] > tiling.height:
        return tiling
    height = next_power_of_2(shape[-2])
    return tiling._replace(height=height, depth=tiling.height // height)
