"""The gradients of a convolution, on torch's tensors, and its epilogue as a kernel of its own."""

from functools import partial
from typing import Any

import numpy as np

import tenorite as tn
from tenorite import cdiv
from tenorite.ops import host, plans, recording
from tenorite.ops.convolution import costs, packing, planner
from tenorite.ops.convolution.kernels import unravel
from tenorite.ops.convolution.packing import permuted, split
from tenorite.ops.convolution.windows import Settings, Window, window_for
from tenorite.ops.plans import Schedule
from tenorite.ops.type_aliases import Array, Array1, Function, Shape
from tenorite.runtime.torch_private import torch_module
from tenorite.types.core import F32

_MERGED_DEPTH = 64
"""Narrow groups are multiplied together, up to this many channels."""


@tn.tile_kernel
def correlate(
    x: Array,
    gradient: Array,
    out: Array,
    pitch: tn.u32,
    split_steps: int,
    window: tn.Const[Window],
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Multiply `gradient`, whose axes are (group, pixel, filter), by the windows of `x`.

    `out` has the axes (split, group, filter, tap, channel). A split sums a run of the pixels.
    `pitch` is the distance between the groups of `x`, in units of 16 bytes.
    """
    _, groups, filter_count, taps, depth = out.shape
    across, down = cdiv(depth, tile_n), cdiv(filter_count, tile_m)
    j, tap, i, group, part = unravel(tn.block_idx.x, across, taps, down, groups)
    filters, channels, place = tn.span(i, tile_m), tn.span(j, tile_n), divmod(tap, window.size[1])
    start = int(tn.u32(group) * pitch) * (16 // x.dtype.itemsize)
    images = x[..., start : start + depth][..., channels]
    terms, first = gradient[group, :, filters], part * split_steps
    total = np.zeros((terms.shape[1], images.shape[3]), np.float32)
    for step in range(first, min(first + split_steps, cdiv(len(terms), tile_k))):
        pixels = tn.span(step, tile_k)
        windows = slice(pixels.start, pixels.start + len(terms[pixels]))
        total += terms[pixels].T @ tn.im2col(images, windows, place, *window)
    out[part, group, filters, tap, channels] = total


def _plan_correlation(window: Window, groups: int, shape: Shape, schedule: Schedule) -> None:
    x, gradient = (permuted(view, 0, 2, 3, 1) for view in schedule.inputs)
    (out,), (count, height, width, depth) = schedule.results(shape), shape
    chunk = packing.chunk_width(x.element)
    if groups > 1 and depth % chunk:
        x = packing.pad_groups(schedule, x, groups, cdiv(depth, chunk) * chunk)
    x, matrices = packing.aligned(schedule, x), planner.as_matrices(gradient)
    if not (matrices and matrices.shape[0] == 1 and packing.has_aligned_rows(gradient)):
        matrices = planner.as_matrices(packing.aligned_copy(schedule, gradient))
    assert matrices is not None
    pixels, taps, filters = matrices.shape[1], height * width, count // groups
    terms = permuted(split(matrices, 2, groups, filters), 2, 1, 3)
    sizes = pixels, groups * taps, filters, depth, x.element.size, schedule.device.multiprocessors
    tile_m, tile_n, tile_k, warps, splits = plans.decide(costs.choose_correlation, *sizes)
    partials = schedule.allocate(F32, (splits, groups, filters, taps, depth))
    blocks = splits * groups * taps * cdiv(filters, tile_m) * cdiv(depth, tile_n)
    steps, pitch = cdiv(cdiv(pixels, tile_k), splits), cdiv(depth, chunk)
    args = x, terms, partials, pitch, steps, window, tile_m, tile_n, tile_k
    schedule.launch_tiles(correlate, (blocks,), *args, warps=warps)
    matrix = out.with_axes((1, count, taps * depth), (0, taps * depth, 1))
    stacked = partials.with_axes((splits, *matrix.shape), (matrix.size, *matrix.strides))
    planner.plan_sum(schedule, stacked, matrix, None)


def _correlated(settings: Settings, shape: Shape, x: Any, gradient: Any) -> Any:
    """Return the gradient of filters of some shape."""
    (count, depth, height, width), groups = shape, settings.groups
    joined = max(n for n in range(1, max(_MERGED_DEPTH // depth, 1) + 1) if groups % n == 0)
    wide = count, height, width, joined * depth
    inputs = [host.as_operand("x", x), host.as_operand("gradient", gradient)]
    plan = partial(_plan_correlation, window_for(settings, height, width), groups // joined, wide)
    host.run("conv2d", plan, inputs, [result := inputs[0].new_result(wide)])
    blocks = result.value.view(groups // joined, joined, -1, height, width, joined, depth)
    own = blocks.diagonal(dim1=1, dim2=5).movedim(-1, 1)
    return own.reshape(count, height, width, depth).permute(0, 3, 1, 2)


def _filter_gradient(
    conv2d: Function, settings: Settings, shape: Shape, x: Any, gradient: Any
) -> Any:
    if not (x.numel() and gradient.numel()):
        return x.new_zeros(shape)
    forward = partial(_correlated, settings, shape, x, gradient)
    if not recording.is_differentiated_again():
        return forward()

    def backward(w: Any, needs: recording.Needs, x: Any, gradient: Any) -> tuple[Any, Any]:
        return (
            _image_gradient(conv2d, settings, x.shape, w, gradient) if needs[0] else None,
            conv2d(x, w, **settings.keywords) if needs[1] else None,
        )

    return recording.with_backward(lambda: forward().clone(), backward, (x, gradient), "inputs")


def _image_gradient(
    conv2d: Function, settings: Settings, shape: Shape, w: Any, gradient: Any
) -> Any:
    """Convolve the gradient, with zeros where a stride skips, by the filters turned round."""
    if not (w.numel() and gradient.numel() and all(shape)):
        return w.new_zeros(shape)
    torch, (count, _, height, width), groups = torch_module(), w.shape, settings.groups
    down, across = axes = window_for(settings, height, width).axes
    if settings.stride != (1, 1):
        images, _, rows, columns = gradient.shape
        spread = (rows - 1) * down.stride + 1, (columns - 1) * across.stride + 1
        zeros = gradient.new_zeros(images, *spread, count).permute(0, 3, 1, 2)
        zeros[..., :: down.stride, :: across.stride] = gradient
        gradient = zeros
    ends = [
        (axis.reach - axis.before, side + axis.before - length)
        for axis, side, length in zip(axes, shape[2:], gradient.shape[2:], strict=True)
    ]
    if any(crops := [min(end, 0) for end in (*ends[1], *ends[0])]):  # windows wholly in the padding
        ends = [(max(before, 0), max(after, 0)) for before, after in ends]
        gradient = torch.nn.functional.pad(gradient, (*ends[1], *ends[0]))
        gradient, ends = torch.nn.functional.pad(gradient, crops), [(0, 0)] * 2
    turned = w.unflatten(0, (groups, -1)).transpose(1, 2).flip(3, 4).flatten(0, 1)
    return conv2d(gradient, turned, padding=(*ends,), dilation=settings.dilation, groups=groups)


def gradients(
    conv2d: Function, settings: Settings, gradient: Any, needs: recording.Needs, x: Any, w: Any
) -> tuple[Any, Any]:
    """Return the gradients of the tensors `x` and `w`, for a convolution with no epilogue."""
    images, gradient = (t if x.ndim == 4 else t[None] for t in (x, gradient.to(x.dtype)))
    dx = _image_gradient(conv2d, settings, images.shape, w, gradient) if needs[0] else None
    dw = _filter_gradient(conv2d, settings, tuple(w.shape), images, gradient) if needs[1] else None
    return dx if dx is None or x.ndim == 4 else dx[0], dw


@tn.kernel(block=256)
def _apply_epilogue(
    epilogue: Function, values: Array1, out: Array1, sizes: Shape, steps: Shape
) -> None:
    i = tn.global_idx.x
    if i < len(out):
        image, channel = i // steps[0] % sizes[0], i // steps[1] % sizes[1]
        row, column = i // steps[2] % sizes[2], i // steps[3] % sizes[3]
        out[i] = values.dtype.type(epilogue(values[i], image, channel, row, column))


def apply_epilogue(epilogue: Function, values: Any, dtype: Any) -> Any:
    """Apply an epilogue to a dense tensor of accumulators, by a launch that torch records."""
    out, lead = values.new_empty(count := values.numel(), dtype=dtype), (1,) * (4 - values.ndim)
    sizes, steps = (*lead, *values.shape), (*lead, *values.stride())
    order = sorted(range(values.ndim), key=values.stride, reverse=True)
    flat = values.permute(order).reshape(-1)
    _apply_epilogue.over(max(count, 1))(epilogue, flat, out, sizes, steps)
    return out.view([values.shape[axis] for axis in order]).movedim([*range(len(order))], order)
