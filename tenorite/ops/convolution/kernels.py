"""The tile kernels that convolve. Images have the axes (image, row, column, channel)."""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.convolution.windows import Window
from tenorite.ops.type_aliases import Array


class Ending(NamedTuple):
    """The epilogue, and the result's sizes, which give it an element's position."""

    epilogue: Any
    rows: int
    columns: int


def finish(total: Any, pixels: Any, channels: Any, ending: Ending | None) -> Any:
    """Apply the epilogue to sums, given the numbers of their pixels and their channels."""
    if ending is None:
        return total
    with tn.unchecked():
        line, column = pixels // ending.columns, pixels % ending.columns
        image, row = line // ending.rows, line % ending.rows
    places = image[:, None], channels, row[:, None], column[:, None]
    return np.vectorize(ending.epilogue)(total, *places).astype(total.dtype)


def unravel(index: int, *sizes: int) -> tuple[int, ...]:
    """Split a block's number into positions along some sizes, of which the first varies fastest."""
    if len(sizes) == 0:
        return (index,)
    with tn.unchecked():
        rest = tn.u32(index) // tn.u32(sizes[0])
        position = tn.u32(index) - rest * tn.u32(sizes[0])
    return (int(position), *unravel(int(rest), *sizes[1:]))


def _sum_own(x: Array, w: Array, pixels: Any, filters: Any, merged: int, window: Window) -> Any:
    """Return a tile of sums, each over the channels of only one of the `merged` groups."""
    (height, width), stride, ((top, bottom), (left, right)), dilation = window
    rows = (x.shape[1] + top + bottom - (height - 1) * dilation[0] - 1) // stride[0] + 1
    columns = (x.shape[2] + left + right - (width - 1) * dilation[1] - 1) // stride[1] + 1
    depth, filter_count = w.shape[2] // merged, len(w) // merged

    def element(pixel: int, number: int) -> Any:
        with tn.unchecked():
            total, first = tn.f32(0), number // filter_count * depth
            image, row, column = pixel // columns // rows, pixel // columns % rows, pixel % columns
            for term in tn.unroll(range(height * width * depth), by=1):
                channel, tap = first + term // (height * width), term % (height * width)
                i = row * stride[0] - top + tap // width * dilation[0]
                j = column * stride[1] - left + tap % width * dilation[1]
                is_inside = 0 <= i < x.shape[1] and 0 <= j < x.shape[2]
                value = tn.f32(x[image, i, j, channel]) if is_inside else tn.f32(0)
                total += value * tn.f32(w[number, tap, channel])
        return total

    return np.vectorize(element)(pixels[:, None], filters)


@tn.tile_kernel
def implicit_gemm(
    x: Array,
    w: Array,
    out: Array,
    ending: Ending | None,
    merged: int | None,
    split_steps: tn.u32 | None,
    window: tn.Const[Window | None],
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Multiply the windows of `x` by `w`, whose axes are (filter in a group, tap, channel of `x`).

    `out` has the axes (part, group, pixel, filter), and its parts are consecutive runs of pixels.
    With `split_steps`, each part is instead the sum of so many steps, for all of the pixels.
    If there are several groups, `tile_k` must divide their channels. With `merged`, each stands for
    so many, and a filter is zero outside its own. Blocks take tiles in turn, so any grid will do.

    With no `window`, each pixel is its own, and `x` has the axes (part, pixel, channel).
    """
    parts, groups, pixel_count, filter_count = out.shape
    taps = 1 if window is None else window.size[0] * window.size[1]
    across, down = tn.cdiv(filter_count, tile_n), tn.cdiv(pixel_count, tile_m)
    _, blocks = unravel(tn.cdiv(x.shape[-1], tile_k), groups)
    for index in range(tn.block_idx.x, across * groups * down * parts, tn.grid_dim.x):
        j, group, i, part = unravel(index, across, groups, down)
        pixels, filters = tn.span(i, tile_m), tn.span(j, tile_n)
        with tn.unchecked():
            first, last, start = group * blocks * taps, (group + 1) * blocks * taps, 0
            if split_steps is None:
                start = part * pixel_count
            else:
                first += int(tn.u32(part) * split_steps)
                last = min(first + int(split_steps), last)
            result, weights = out[part, group], w[filters]
        windows = tn.span(start=start + pixels.start, size=tile_m)
        height = len(result[pixels]) if window is None else tile_m
        total = np.zeros((height, len(weights)), np.float32)
        for step in range(first, last):
            with tn.unchecked():
                block, tap = divmod(tn.u32(step), taps)
                channels = tn.span(block, tile_k)
                if window is None:
                    patches = x[part, pixels, channels]
                else:
                    place = divmod(tap, window.size[1])
                    patches = tn.im2col(x[..., channels], windows, place, *window)
                factors = weights[:, tap, channels]
            total += patches @ factors.T
        sums = total[: len(result[pixels])]
        numbers, own = start + np.arange(pixel_count)[pixels], np.arange(filter_count)[filters]
        names = group * filter_count + own
        result[pixels, filters] = finish(sums, numbers, names, ending)
        # A zero times another group's infinity is NaN, so such a tile is summed again, slowly.
        if merged is not None and window is not None and np.isnan(total.sum()):
            channels = slice(group * blocks * tile_k, (group + 1) * blocks * tile_k)
            for few in tn.spans(min(pixels.stop, pixel_count), 4, start=pixels.start):
                places = start + np.arange(pixel_count)[few]
                exact = _sum_own(x[..., channels], w[..., channels], places, own, merged, window)
                result[few, filters] = finish(exact, places, names, ending)


@tn.tile_kernel
def add_partials(
    partials: Array, out: Array, ending: Ending | None, tile_m: tn.Const[int], tile_n: tn.Const[int]
) -> None:
    """Sum `partials` over its first axis, in order. `out` has the axes (part, pixel, channel)."""
    _, pixel_count, channel_count = out.shape
    across, down = tn.cdiv(channel_count, tile_n), tn.cdiv(pixel_count, tile_m)
    j, i, part = unravel(tn.block_idx.x, across, down)
    pixels, channels = tn.span(i, tile_m), tn.span(j, tile_n)
    total = np.zeros_like(out[part, pixels, channels], np.float32)
    for split in range(len(partials)):
        total += partials[split, part, pixels, channels]
    numbers = part * pixel_count + np.arange(pixel_count)[pixels]
    out[part, pixels, channels] = finish(total, numbers, np.arange(channel_count)[channels], ending)


def _add_products(total: Any, pixels: tuple[Any, ...], weights: tuple[Any, ...]) -> Any:
    for pixel, weight in zip(pixels, weights):
        total = total + pixel * weight
    return total


@tn.tile_kernel(warps=4, max_registers=128)
def depthwise(
    x: Array,
    w: Array,
    out: Array,
    ending: Ending | None,
    window: tn.Const[Window],
    strip: tn.Const[int],
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
) -> None:
    """Convolve each channel with its own filter. `w` has the axes (row, column, channel).

    `out` has the axes (part, strip, pixel, channel). A strip is some adjacent pixels of one row,
    which are computed together from one wider window, so that they share their loads.
    """
    _, strip_count, _, channel_count = out.shape
    across, down = tn.cdiv(channel_count, tile_n), tn.cdiv(strip_count, tile_m)
    j, i, part = unravel(tn.block_idx.x, across, down)
    strips, channels = tn.span(i, tile_m), tn.span(j, tile_n)
    windows = tn.span(start=part * strip_count + strips.start, size=tile_m)
    (height, width), step = window.size, window.stride[1]
    size, stride = (height, width + (strip - 1) * step), (window.stride[0], strip * step)
    images, result = x[..., channels], out[part, strips, :, channels]
    totals = tuple(np.zeros((tile_m, images.shape[3]), np.float32) for _ in range(strip))
    for row in range(height):
        with tn.unchecked():
            weights = tuple(w[row, n, channels].astype(np.float32) for n in range(width))
            pixels = tuple(
                tn.im2col(images, windows, (row, n), size, stride, *window[2:]).astype(np.float32)
                for n in range(size[1])
            )
        totals = tuple(_add_products(totals[n], pixels[n * step :], weights) for n in range(strip))
    numbers = (part * strip_count + np.arange(strip_count)[strips]) * strip
    own = np.arange(channel_count)[channels]
    for n, total in enumerate(totals):
        result[:, n] = finish(total[: len(result)], numbers + n, own, ending)
