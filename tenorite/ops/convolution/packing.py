"""The copies that put images and filters in the order that the kernels read, and results back."""

from typing import Any

import numpy as np

import tenorite as tn
from tenorite import cdiv
from tenorite.ops.convolution.kernels import unravel
from tenorite.ops.convolution.windows import Window
from tenorite.ops.plans import ALIGNMENT, Schedule, View
from tenorite.ops.type_aliases import Array
from tenorite.types.core import Element

_COPIED, _GATHERED = 4096, 1024
"""The elements in a block's tile."""


@tn.tile_kernel
def repack(source: Array, target: Array, tile_m: tn.Const[int], tile_n: tn.Const[int]) -> None:
    """Copy an array of rank 4 to one with other strides."""
    _, depth, height, width = target.shape
    j, i, inner, outer = unravel(tn.block_idx.x, cdiv(width, tile_n), cdiv(height, tile_m), depth)
    rows, columns = tn.span(i, tile_m), tn.span(j, tile_n)
    target[outer, inner, rows, columns] = source[outer, inner, rows, columns]


@tn.tile_kernel(checks=False)
def pad_rows(
    x: Array,
    out: Array,
    left: int,
    depth: tn.Const[int],
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
) -> None:
    """Copy each row of some images after `left` pixels of zeros, with `depth` channels a pixel."""
    _, height, length = out.shape
    j, i, image = unravel(tn.block_idx.x, cdiv(length, tile_n), cdiv(height, tile_m))
    rows, places = tn.span(i, tile_m), tn.span(j, tile_n)

    def element(row: int, place: int) -> Any:
        column, channel = place // depth - left, place % depth
        is_inside = 0 <= column < x.shape[2] and channel < x.shape[3]
        return x[image, row, column, channel] if is_inside else x.dtype.type(0)

    positions = np.arange(height)[rows][:, None], np.arange(length)[places]
    out[image, rows, places] = np.vectorize(element)(*positions)


@tn.tile_kernel(checks=False)
def group_filters(w: Array, out: Array, groups: int, merged: int, depth: int) -> None:
    """Lay filters out as (filter in a group, row, column, channel of all groups) in a flat array.

    Each of the `groups` stands for `merged` of those of `w`, which each get `depth` channels. A
    filter is zero outside its own.
    """
    count, height, width, _ = w.shape
    size = tn.u32(count) // tn.u32(groups)

    def element(index: int) -> Any:
        sizes = depth, merged, groups, width, height
        channel, member, group, column, row, number = unravel(index, *sizes)
        is_own = member == tn.u32(number * merged) // size and channel < w.shape[3]
        return w[group * size + number, row, column, channel] if is_own else w.dtype.type(0)

    places = tn.span(tn.block_idx.x, 256)
    out[places] = np.vectorize(element)(np.arange(len(out))[places])


def permuted(view: View, *order: int) -> View:
    return view.with_axes([view.shape[n] for n in order], [view.strides[n] for n in order])


def merged(view: View, axis: int) -> View | None:
    """Return the view in which an axis and the next are one, if their strides allow it."""
    (outer, inner), (far, near) = view.shape[axis : axis + 2], view.strides[axis : axis + 2]
    if far != inner * near and outer != 1 and inner != 1:
        return None
    shape = *view.shape[:axis], outer * inner, *view.shape[axis + 2 :]
    stride = far if inner == 1 else near
    return view.with_axes(shape, (*view.strides[:axis], stride, *view.strides[axis + 2 :]))


def split(view: View, axis: int, outer: int, inner: int) -> View:
    """Return the view in which an axis is two."""
    shape, stride = (*view.shape[:axis], outer, inner, *view.shape[axis + 1 :]), view.strides[axis]
    return view.with_axes(shape, (*view.strides[:axis], inner * stride, *view.strides[axis:]))


def has_aligned_rows(view: View) -> bool:
    """Return whether the last axis is dense, and each run along it starts on 16 bytes."""
    if view.misalignment or (view.strides[-1] != 1 and view.shape[-1] != 1):
        return False
    pairs, width = zip(view.shape[:-1], view.strides, strict=False), chunk_width(view.element)
    return all(size == 1 or (stride > 0 and stride % width == 0) for size, stride in pairs)


def chunk_width(element: Element) -> int:
    return ALIGNMENT // element.size


def allocate_aligned(schedule: Schedule, element: Element, shape: tuple[int, ...]) -> View:
    """Return a new array whose rows start on 16 bytes."""
    width = chunk_width(element)
    padded = schedule.allocate(element, (*shape[:-1], cdiv(shape[-1], width) * width))
    return padded.with_axes(shape, padded.strides)


def _tile_shape(height: int, width: int, size: int) -> tuple[int, int]:
    """Return a tile of some size, which is square unless the matrix is too short one way."""
    if width <= 16:
        return size // 16, 16
    rows = 16 if height <= 16 else 64
    return rows, size // rows


def copy(schedule: Schedule, source: View, target: View) -> None:
    """Copy between two arrays of rank 4."""
    if (joined := merged(source, 1)) and (other := merged(target, 1)):
        source, target = joined.with_new_axis(-4), other.with_new_axis(-4)
    outer, inner, height, width = target.shape
    tile_m, tile_n = _tile_shape(height, width, _COPIED)
    if blocks := outer * inner * cdiv(height, tile_m) * cdiv(width, tile_n):
        schedule.launch_tiles(repack, (blocks,), source, target, tile_m, tile_n, warps=4)


def aligned(schedule: Schedule, view: View) -> View:
    """Return an array of rank 4, or a copy of it, whose rows start on 16 bytes."""
    return view if has_aligned_rows(view) else aligned_copy(schedule, view)


def aligned_copy(schedule: Schedule, view: View) -> View:
    copy(schedule, view, target := allocate_aligned(schedule, view.element, view.shape))
    return target


def pad_groups(schedule: Schedule, x: View, groups: int, depth: int) -> View:
    """Return a copy of some images in which zeros widen each group to `depth` channels."""
    _, height, width, channels = x.shape
    pixels = merged(x, 1) or merged(aligned_copy(schedule, x), 1)
    assert pixels is not None
    spread = _padded_rows(schedule, split(pixels, 2, groups, channels // groups), 0, groups, depth)
    return split(spread, 1, height, width)


def aligned_depth(channels: int, stride: int, width: int) -> int:
    """Return the fewest channels a pixel with which `stride` pixels fill whole runs of `width`."""
    return next(n for n in range(channels, channels + width) if n * stride % width == 0)


def fold_columns(
    schedule: Schedule, x: View, w: View, window: Window, depth: int
) -> tuple[View, View, Window]:
    """Make each row of a window one pixel, of a view whose pixels overlap."""
    (height, width), (down, across), padding, dilation = window
    count = window.counts(*x.shape[1:3])[1]
    x = _padded_rows(schedule, x, padding[1][0], (count - 1) * across + width, depth)
    w = _padded_rows(schedule, w, 0, width, depth)
    return (
        x.with_axes((*x.shape[:2], count, width * depth), (*x.strides[:2], across * depth, 1)),
        w.with_new_axis(-2),
        Window((height, 1), (down, 1), (padding[0], (0, 0)), (dilation[0], 1)),
    )


def _padded_rows(schedule: Schedule, x: View, left: int, width: int, depth: int) -> View:
    (count, height), chunk = x.shape[:2], chunk_width(x.element)
    length = cdiv(width * depth, chunk) * chunk
    out = schedule.allocate(x.element, (count, height, length))
    tile_m = 8 if height > 2 else 1
    tile_n = _GATHERED // tile_m
    if blocks := count * cdiv(height, tile_m) * cdiv(length, tile_n):
        schedule.launch_tiles(pad_rows, (blocks,), x, out, left, depth, tile_m, tile_n, warps=4)
    return out.with_axes((count, height, width * depth), out.strides)


def grouped_filters(schedule: Schedule, w: View, groups: int, merged: int, depth: int) -> View:
    """Return filters that span the channels of all groups, as `group_filters` lays them out."""
    count, height, width, _ = w.shape
    out = schedule.allocate(w.element, (count // groups, height, width, groups * merged * depth))
    args = w, out.with_axes((out.size,), (1,)), groups, merged, depth
    schedule.launch_tiles(group_filters, (cdiv(out.size, 256),), *args, warps=8)
    return out
