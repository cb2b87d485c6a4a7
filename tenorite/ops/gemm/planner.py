"""Plans a product by the tile kernels: simplifies its batch, picks a tiling, and launches it."""

import math

from tenorite import cdiv
from tenorite.ops import plans
from tenorite.ops.axes import merge_axes, next_power_of_2
from tenorite.ops.gemm import tiled
from tenorite.ops.gemm.costs import Tiling, Unit, choose_tiling
from tenorite.ops.gemm.scaling import Scales
from tenorite.ops.gemm.tiling import count_tiles
from tenorite.ops.plans import ALIGNMENT, Passed, Schedule, View
from tenorite.types.core import F32, F64, I8, I32, U8

_CACHE_LINE = 128
_SUMMED_TERMS = 8192
"""A block that sums splits loads so many elements at once, unless the result is small."""


def plan_product(
    schedule: Schedule,
    a: View,
    b: View,
    c: View,
    epilogue: Passed | None,
    unit: Unit,
    scales: Scales | None = None,
) -> None:
    """Add the launches that compute `c = a @ b`, for arrays that have at least two axes."""
    device, rows = schedule.device, c.shape[-2]
    a, b, c, *matrices = _merge_batch(a, b, c, *(scales.matrices if scales else ()))
    scales = scales and scales.with_matrices(matrices)
    period = None
    if _is_one_product(a, b, c) and _are_stackable(scales, c):
        scales = scales and scales._replace(
            rows=scales.rows and _stack_rows(scales.rows),
            columns=scales.columns and _without_axis(scales.columns, -3),
        )
        a, b, c = _stack_rows(a), _without_axis(b, -3), _stack_rows(c)
        period = rows if epilogue else None
    *batch, m, n = c.shape
    operands = a, transposed(b)
    misaligned = sum(x.size for x in operands if not has_aligned_rows(x)) * a.element.size
    sizes = math.prod(batch), m, n, a.shape[-1], c.element.size, misaligned
    limits = device.multiprocessors, device.max_shared_bytes
    tiling = plans.decide(choose_tiling, unit, *sizes, *limits, *map(_straddles_lines, operands))
    launch_product(schedule, a, b, c, epilogue, tiling, unit, period, scales)


def launch_product(
    schedule: Schedule,
    a: View,
    b: View,
    c: View,
    epilogue: Passed | None,
    tiling: Tiling,
    unit: Unit,
    period: int | None = None,
    scales: Scales | None = None,
) -> None:
    """Add the launches of one tiling. `period` is as for `tiled.finish`."""
    operands = [a, transposed(b)]
    if tiling.repacks:
        operands = [x if has_aligned_rows(x) else repacked(schedule, x) for x in operands]
    target, finish, split_steps = c, (epilogue, period), None
    if tiling.splits > 1:
        element = F64 if a.element is F64 else I32 if a.element in (I8, U8) else F32
        target, finish = schedule.allocate(element, (tiling.splits, *c.shape)), (None, None)
        split_steps = cdiv(cdiv(a.shape[-1], tiling.tile_k), tiling.splits)
    tiles = count_tiles(target.shape, tiling.tile_m, tiling.tile_n)
    blocks = plans.compute(min, tiles, tiling.residents * schedule.device.multiprocessors)
    constants = tiling.tile_m, tiling.tile_n, tiling.tile_k, tiling.is_swapped
    args = *operands, target, *finish, split_steps, *constants, scales if target is c else None
    options = {"warps": tiling.warps, "stages": tiling.stages, "max_sm": unit.max_sm}
    schedule.launch_tiles(tiled.gemm, (blocks,), *args, **options)
    if tiling.splits > 1:
        tile_splits, *tile = _tile_for_sum(schedule, c, tiling.splits)
        args = target, c, epilogue, period, tile_splits, *tile, scales
        schedule.launch_tiles(tiled.add_partials, (count_tiles(c.shape, *tile),), *args, warps=4)


def _tile_for_sum(schedule: Schedule, c: View, splits: int) -> tuple[int, int, int]:
    """Return the splits, rows and columns of a tile, which is large if the GPU still has enough."""
    tile_splits = min(next_power_of_2(splits), 64)
    size = _SUMMED_TERMS // tile_splits
    if c.size < size * schedule.device.multiprocessors:
        size = min(size, 256)
    columns = min(size, 256) if c.shape[-1] > 64 else 16
    return tile_splits, size // columns, columns


def transposed(x: View) -> View:
    shape, strides = ((*sizes[:-2], sizes[-1], sizes[-2]) for sizes in (x.shape, x.strides))
    return x.with_axes(shape, strides)


def has_aligned_rows(x: View) -> bool:
    """Return whether each row, or else each column, is contiguous and starts on 16 bytes."""
    strides = [0 if size == 1 else stride for size, stride in zip(x.shape, x.strides)]
    dense = -1 if x.shape[-1] == 1 or x.strides[-1] == 1 else -2
    if x.misalignment or (strides.pop(dense) != 1 and x.shape[dense] != 1):
        return False
    return not any(stride * x.element.size % ALIGNMENT for stride in strides)


def _straddles_lines(x: View) -> bool:
    """Return whether the kernel will read rows, or columns, that start inside cache lines."""
    pitch = x.strides[-2 if x.strides[-1] == 1 else -1] * x.element.size
    return has_aligned_rows(x) and pitch > _CACHE_LINE and pitch % _CACHE_LINE != 0


def repacked(schedule: Schedule, x: View) -> View:
    """Return a copy whose rows are aligned, or whose columns are, if those are the denser."""
    if x.shape[-2] > 1 and 0 < abs(x.strides[-2]) < abs(x.strides[-1]):
        return transposed(with_aligned_rows(schedule, transposed(x)))
    return with_aligned_rows(schedule, x)


def with_aligned_rows(schedule: Schedule, x: View) -> View:
    """Add a launch that copies matrices to padded, row-major ones, and return those."""
    *outer, length = x.shape
    is_long = length >= 512
    step = (_CACHE_LINE if is_long else ALIGNMENT) // x.element.size
    padded = schedule.allocate(x.element, (*outer, cdiv(length, step) * step))
    copy = padded.with_axes(x.shape, padded.strides)
    tile = (8, 256) if is_long and x.strides[-1] == 1 else (32, 64)
    schedule.launch_tiles(tiled.repack, (count_tiles(x.shape, *tile),), x, copy, *tile, warps=4)
    return copy


def _merge_batch(a: View, b: View, c: View, *others: View) -> list[View]:
    """Give the arrays the fewest batch axes. An operand has one element along a shared one."""
    batch, arrays = c.shape[:-2], (a, b, c, *others)
    if math.prod(batch) == 1:
        return [x.with_axes(x.shape[-2:], x.strides[-2:]) for x in arrays]
    outer = [x.with_axes(x.shape[:-2], x.strides[:-2]).broadcast(batch) for x in arrays]
    merged = []
    for x, axes in zip(arrays, merge_axes(outer, range(len(batch))), strict=True):
        shape = [size if stride else 1 for size, stride in zip(axes.shape, axes.strides)]
        merged.append(x.with_axes((*shape, *x.shape[-2:]), (*axes.strides, *x.strides[-2:])))
    return merged


def _is_one_product(a: View, b: View, c: View) -> bool:
    """Return whether the matrices along the last batch axis share `b`, and can be stacked."""
    if len(c.shape) == 2 or b.shape[-3] != 1 or a.shape[-3] == 1:
        return False
    return all(x.shape[-2] == 1 or x.strides[-3] == x.shape[-2] * x.strides[-2] for x in (a, c))


def _are_stackable(scales: Scales | None, c: View) -> bool:
    """The rows' scales must stack as `a` does, and those of the columns be shared as `b` is."""
    if scales is None:
        return True
    shared = c.with_axes((1, 1, 1), (0, 0, 0))
    return _is_one_product(scales.rows or c, scales.columns or shared, c)


def _stack_rows(x: View) -> View:
    *outer, count, rows, columns = x.shape
    strides = _without_axis(x, -2 if rows == 1 else -3).strides
    return x.with_axes((*outer, count * rows, columns), strides)


def _without_axis(x: View, axis: int) -> View:
    shape, strides = ((*sizes[:axis], *sizes[axis + 1 :]) for sizes in (x.shape, x.strides))
    return x.with_axes(shape, strides)
