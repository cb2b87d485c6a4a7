"""Plans a convolution: what to repack, and which kernels to launch."""

from tenorite import cdiv
from tenorite.ops import plans
from tenorite.ops.convolution import costs, kernels, packing
from tenorite.ops.convolution.costs import Strips, Tiling
from tenorite.ops.convolution.kernels import Ending
from tenorite.ops.convolution.packing import merged, permuted, split
from tenorite.ops.convolution.windows import (
    POINTWISE,
    Settings,
    Window,
    result_order,
    result_shape,
    window_for,
)
from tenorite.ops.plans import Passed, Schedule, View
from tenorite.types.core import F32

_FEW_CHANNEL_BYTES = 32
"""A pixel with fewer bytes would fill less than one step of the tensor cores."""
_MAX_DEPTHWISE_WIDTH = 32
"""The depthwise kernel unrolls a row of its window."""


def plan(settings: Settings, epilogue: Passed | None, schedule: Schedule) -> None:
    x, w = schedule.inputs
    order = result_order(x.shape, x.strides, w.shape, w.strides)
    (out,) = schedule.results(result_shape(settings, x.shape, w.shape), orders=[order])
    if len(x.shape) == 3:
        x, out = x.with_new_axis(-4), out.with_new_axis(-4)
    x, w, out = (permuted(view, 0, 2, 3, 1) for view in (x, w, out))
    window, groups = plans.decide(window_for, settings, *w.shape[1:3]), settings.groups
    if not w.size:  # every sum is empty
        groups = 1
    ending = None if epilogue is None else Ending(epilogue, out.shape[1], out.shape[2])
    is_depthwise = w.shape[3] == 1 and w.shape[0] == groups > 1
    if is_depthwise and window.size[1] <= _MAX_DEPTHWISE_WIDTH:
        return plan_depthwise(schedule, x, w, out, window, ending)
    has_few_channels = groups == 1 and x.size and x.shape[3] * x.element.size < _FEW_CHANNEL_BYTES
    if has_few_channels and window.size[1] > 1 and window.dilation[1] == 1:
        width = packing.chunk_width(x.element)
        depth = plans.decide(packing.aligned_depth, x.shape[3], window.stride[1], width)
        x, w, window = packing.fold_columns(schedule, x, w, window, depth)
    plan_product(schedule, x, w, out, window, groups, ending)


def as_matrices(images: View) -> View | None:
    """Return images as (part, pixel, channel), in one part if they can be."""
    if not (matrices := merged(images, 1)):
        return None
    return flat.with_new_axis(-3) if (flat := merged(matrices, 0)) else matrices


def _staging_for(schedule: Schedule, out: View) -> tuple[View, View]:
    """Return new images with the channels last, and the same as one matrix."""
    images = packing.allocate_aligned(schedule, out.element, out.shape)
    matrix = as_matrices(images)
    assert matrix is not None
    return images, matrix


def choose_tiling(schedule: Schedule, w: View, out: View, groups: int) -> Tiling:
    device, (count, height, width, depth), matrices = schedule.device, w.shape, as_matrices(out)
    parts, pixels, _ = matrices.shape if matrices else (1, out.size // count, count)
    sizes = parts, pixels, groups, count // groups, height * width, depth, w.element.size
    hardware = device.capability, device.multiprocessors, device.max_shared_bytes
    return plans.decide(costs.choose_tiling, *sizes, *hardware)


def plan_product(
    schedule: Schedule,
    x: View,
    w: View,
    out: View,
    window: Window,
    groups: int,
    ending: Ending | None,
) -> None:
    """Convolve by an implicit product. The arrays have their channels last, with any strides."""
    tiling = choose_tiling(schedule, w, out, groups)
    if tiling.depth:
        x = packing.pad_groups(schedule, x, groups, tiling.depth)
    if groups > 1:
        groups, depth = groups // tiling.merged, tiling.depth or w.shape[3]
        w = packing.grouped_filters(schedule, w, groups, tiling.merged, depth)
    w = packing.aligned(schedule, w) if merged(w, 1) else packing.aligned_copy(schedule, w)
    staged, matrices, filters = None, as_matrices(out), merged(w, 1)
    assert filters is not None
    if not matrices or tiling.is_staged:
        staged, matrices = _staging_for(schedule, out)
    if tiling.splits > 1:
        parts, pixels, channels = matrices.shape
        sums = schedule.allocate(F32, (tiling.splits, parts * pixels, channels))
        _launch(schedule, packing.aligned(schedule, x), filters, sums, window, groups, None, tiling)
        plan_sum(schedule, split(sums, 1, parts, pixels), matrices, ending)
    elif window == POINTWISE and tiling.merged == 1 and (planes := _as_planes(x, matrices)):
        _launch(schedule, planes, filters, matrices, None, groups, ending, tiling)
    else:
        x = packing.aligned(schedule, x)
        _launch(schedule, x, filters, matrices, window, groups, ending, tiling)
    if staged:
        packing.copy(schedule, staged, out)


def _as_planes(x: View, out: View) -> View | None:
    """Return images as matrices like those of `out`, if their pixels are dense and aligned."""
    planes = merged(x, 1)
    if planes and planes.shape[0] == out.shape[0] and planes.shape[1] > 1:
        return planes if packing.has_aligned_rows(permuted(planes, 0, 2, 1)) else None
    return None


def _launch(
    schedule: Schedule,
    x: View,
    w: View,
    out: View,
    window: Window | None,
    groups: int,
    ending: Ending | None,
    tiling: Tiling,
) -> None:
    tile_m, tile_n, tile_k, warps, stages, residents, splits, merged_groups = tiling[:8]
    (parts, pixels, _), (filters, taps, channels) = out.shape, w.shape
    tiles = parts * groups * cdiv(pixels, tile_m) * cdiv(filters, tile_n)
    blocks = min(tiles, residents * schedule.device.multiprocessors)
    steps = cdiv(cdiv(channels // groups, tile_k) * taps, splits) if splits > 1 else None
    by_groups = permuted(split(out, 2, groups, filters), 0, 2, 1, 3)
    args = x, w, by_groups, ending, merged_groups if merged_groups > 1 else None, steps, window
    registers = costs.registers_each(residents, warps) if residents > 2 else None
    options = {"warps": warps, "stages": stages, "max_registers": registers}
    schedule.launch_tiles(
        kernels.implicit_gemm, (blocks,), *args, tile_m, tile_n, tile_k, **options
    )


def plan_sum(schedule: Schedule, partials: View, out: View, ending: Ending | None) -> None:
    (parts, pixels, channels), tile_m, tile_n = out.shape, 16, 32
    blocks = parts * cdiv(pixels, tile_m) * cdiv(channels, tile_n)
    args = partials, out, ending, tile_m, tile_n
    schedule.launch_tiles(kernels.add_partials, (blocks,), *args, warps=4)


def choose_strips(out: View, window: Window, item_size: int) -> Strips:
    can_share = window.dilation[1] == 1 and window.stride[1] < window.size[1]
    return plans.decide(costs.choose_strips, *out.shape[2:], window.size[1], can_share, item_size)


def plan_depthwise(
    schedule: Schedule, x: View, w: View, out: View, window: Window, ending: Ending | None
) -> None:
    strip, tile_m, tile_n = choose_strips(out, window, x.element.size)
    x, w = packing.aligned(schedule, x), packing.aligned(schedule, permuted(w, 3, 1, 2, 0))
    staged, matrices = None, as_matrices(out)
    if not matrices or out.strides[3] != 1:
        staged, matrices = _staging_for(schedule, out)
    parts, pixels, channels = matrices.shape
    blocks = parts * cdiv(pixels // strip, tile_m) * cdiv(channels, tile_n)
    filters, strips = (
        w.with_axes(w.shape[1:], w.strides[1:]),
        split(matrices, 1, pixels // strip, strip),
    )
    args = x, filters, strips, ending, window, strip, tile_m, tile_n
    schedule.launch_tiles(kernels.depthwise, (blocks,), *args)
    if staged:
        packing.copy(schedule, staged, out)
