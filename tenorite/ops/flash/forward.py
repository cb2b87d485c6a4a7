"""Plans attention for many queries: chooses one of two kernels, and the shapes of its tiles."""

from typing import NamedTuple

import numpy as np

from tenorite import cdiv
from tenorite.ops import plans
from tenorite.ops.flash import tiled, warp_specialised
from tenorite.ops.flash.blocks import plan_blocks
from tenorite.ops.flash.problem import Problem, count_key_slots
from tenorite.ops.flash.warp_specialised import IN_ORDER, IN_PAIRS, LONGEST_FIRST, Shapes
from tenorite.ops.plans import Schedule, View
from tenorite.types.core import element_for_dtype

_CACHED_BYTES = 24 << 20
"""How much of `k` and `v` the L2 cache can be relied on to keep."""
_MAX_POSITION = 2**30
_BOOL = element_for_dtype(np.dtype(bool))


class Arrays(NamedTuple):
    q: View
    k: View
    v: View
    out: View
    lse: View | None


class Tiling(NamedTuple):
    tile_q: int
    tile_k: int
    warps: int
    stages: int | None
    resident: int = 0
    """How many persistent blocks each multiprocessor gets. With 0, each block takes one tile."""


def plan(schedule: Schedule, problem: Problem, arrays: Arrays) -> None:
    q, k, v, *_ = arrays
    device, (batch, heads, queries, dim) = schedule.device, q.shape
    sizes = batch * heads, queries, count_key_slots(problem, k), dim, v.shape[3]
    machine = device.multiprocessors, device.max_shared_bytes
    if device.capability == 90 and _suits_warp_specialised(problem, arrays):
        shapes = plans.decide(choose_shapes, *sizes, problem.causal == 0, *machine)
        launch_warp_specialised(schedule, problem, arrays, shapes)
    else:
        tiling = plans.decide(choose_tiling, *sizes, device.capability, *machine)
        launch_tiled(schedule, problem, arrays, tiling)


def _suits_warp_specialised(problem: Problem, arrays: Arrays) -> bool:
    q, k, v, out, _ = arrays
    extras = problem.mask_array, problem.mask, problem.score, problem.pages
    if any(x is not None for x in (*extras, problem.lengths, problem.query_lengths)):
        return False
    if problem.scale <= 0 or (problem.causal and q.shape[2] > k.shape[2]):
        return False
    is_small = q.shape[0] * q.shape[1] * q.shape[2] < _MAX_POSITION and k.shape[2] < _MAX_POSITION
    return is_small and all(x.suits_tma() for x in (q, k, v)) and out.suits_tma_epilogue


def _rounded(dim: int) -> int:
    return 16 * cdiv(dim, 16)


def fit_shapes(consumers: int, tile_k: int, dim: int, v_dim: int, shared: int) -> Shapes | None:
    """Return the deepest buffers that fit shared memory, if the tiles fit the registers."""
    if v_dim // 2 + 3 * tile_k // 4 > (200 if consumers < 3 else 136):
        return None
    widths = [width for width in range(v_dim, 0, -16) if v_dim % width == 0]
    options = [(3, 2, v_dim), (2, 2, v_dim), *((2, 1, width) for width in widths)]
    choices = (Shapes(consumers, tile_k, dim, v_dim, *option) for option in options)
    fitting = next((shapes for shapes in choices if shapes.shared_bytes <= shared), None)
    return fitting and fitting._replace(takes_turns=consumers > 1)


def choose_shapes(
    heads: int,
    queries: int,
    keys: int,
    dim: int,
    v_dim: int,
    is_causal: bool,
    multiprocessors: int,
    shared: int,
) -> Shapes:
    """Return the shapes for which the busiest block should take the fewest cycles."""

    def cycles(shapes: Shapes) -> float:
        tile_q, tile_k = 64 * shapes.consumers, shapes.tile_k
        tiles, most = cdiv(queries, tile_q), cdiv(min(keys, queries) if is_causal else keys, tile_k)
        products = tile_k * (shapes.dim + shapes.v_dim) / 32
        softmax = 5.5 * tile_k + 200
        step = max(shapes.consumers * (max(products, softmax) + 60), 0.7 * products + softmax + 250)
        if not is_causal:
            return (cdiv(heads * tiles, multiprocessors) * (most + 0.3) + 1) * step
        sample = range(tile_q, tiles * tile_q + 1, tile_q * cdiv(tiles, 16))
        mean = sum(min(cdiv(stop, tile_k), most) for stop in sample) / len(sample)
        return (max(heads * tiles * (mean + 0.3) / multiprocessors, most) + 1) * step

    sizes = _rounded(dim), _rounded(v_dim), shared
    tiles = (2, 128), (3, 128), (2, 80), (3, 80), (2, 64), (1, 128)
    return min(filter(None, (fit_shapes(*tile, *sizes) for tile in tiles)), key=cycles)


def choose_order(is_causal: bool, key_bytes: int, tiles: int, multiprocessors: int) -> int:
    """Sorting causal tiles evens out the blocks best, but then they read all heads at once."""
    if not is_causal:
        return IN_ORDER
    is_small = 2 * key_bytes <= 3 * _CACHED_BYTES or tiles <= 6 * multiprocessors
    return LONGEST_FIRST if is_small else IN_PAIRS


def launch_warp_specialised(
    schedule: Schedule, problem: Problem, arrays: Arrays, shapes: Shapes, order: int | None = None
) -> None:
    q, k, v, *_ = arrays
    multiprocessors = schedule.device.multiprocessors
    tiles = q.shape[0] * q.shape[1] * cdiv(q.shape[2], 64 * shapes.consumers)
    if order is None:
        is_causal = problem.causal is not None
        order = choose_order(is_causal, 2 * (k.size + v.size), tiles, multiprocessors)
    threads = 128 * (shapes.consumers + 1)
    kernel = plans.with_options(warp_specialised.attend, block=(threads, 1, 1))
    schedule.launch(kernel, min(tiles, multiprocessors), threads, *arrays, problem, order, shapes)


def choose_tiling(
    heads: int,
    queries: int,
    keys: int,
    dim: int,
    v_dim: int,
    capability: int,
    multiprocessors: int,
    shared: int,
) -> Tiling:
    """Return the largest tiles that fit, and that leave no multiprocessor idle."""
    dim, v_dim = (max(1 << (size - 1).bit_length(), 16) for size in (dim, v_dim))
    is_few = queries <= 64 or heads * cdiv(queries, 128) <= multiprocessors // 2
    tile_q = (
        64
        if is_few or max(128 * dim + 64 * (dim + v_dim), 256 * v_dim) * 2 + 4096 > shared
        else 128
    )
    tile_k = 128 if capability == 90 and keys > 64 and v_dim == 128 else 64
    while tile_k > 16 and (tile_q * dim + 2 * tile_k * (dim + v_dim)) * 2 + 4096 > shared:
        tile_k //= 2
    return Tiling(tile_q, tile_k, tile_q // 16, None if capability == 90 else 2)


def launch_tiled(schedule: Schedule, problem: Problem, arrays: Arrays, tiling: Tiling) -> None:
    q, k, v, *_ = arrays
    (batch, heads, queries, _), keys = q.shape, count_key_slots(problem, k)
    tile_q, tile_k, warps, stages, resident = tiling
    blocks = plan_blocks(schedule, problem, (batch, heads, queries, keys), tile_q, tile_k)
    if not keys:
        problem = problem._replace(mask_array=None, mask=None)
    head_bytes = max(2 * keys * (k.shape[3] + v.shape[3]), 1)
    section = min(cdiv(_CACHED_BYTES, head_bytes) * (heads // k.shape[1]), batch * heads)
    if problem.causal is None and blocks is None:
        section = 1
    scales_late = bool(problem.score is None and problem.scale > 0)
    whole_pages = tile_k if problem.pages is not None and k.shape[2] % tile_k == 0 else 0
    variant = tiled.Variant(tile_q, tile_k, scales_late, whole_pages, bool(resident))
    are_right = schedule.allocate(_BOOL, (batch, heads, queries))
    count = batch * heads * cdiv(queries, tile_q)
    grid = (min(count, resident * schedule.device.multiprocessors) if resident else count,)
    options = {
        "warps": warps,
        "stages": stages,
        "max_sm": 80 if schedule.device.capability < 90 else None,
    }
    args = *arrays, problem, blocks, are_right, section, variant
    schedule.launch_tiles(tiled.attend, grid, *args, **options)
    grid = (batch * heads * cdiv(queries, tiled.REPAIR_ROWS),)
    schedule.launch_tiles(tiled.repair, grid, tuple(arrays), problem, are_right)
