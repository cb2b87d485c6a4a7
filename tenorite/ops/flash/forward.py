"""Plans attention for many queries: chooses one of two kernels, and the shapes of its tiles."""

from typing import NamedTuple

from tenorite import cdiv
from tenorite.ops import plans
from tenorite.ops.flash import costs, tiled, unpaging, warp_specialised
from tenorite.ops.flash.blocks import plan_blocks
from tenorite.ops.flash.problem import Problem, count_key_slots, diagonal
from tenorite.ops.plans import Schedule, View
from tenorite.types.core import BOOL

_MAX_POSITION = 2**30


class Arrays(NamedTuple):
    q: View
    k: View
    v: View
    out: View
    lse: View | None


def plan(schedule: Schedule, problem: Problem, arrays: Arrays) -> None:
    problem, k, v = unpaging.plan(schedule, problem, arrays.k, arrays.v)
    q, arrays = arrays.q, arrays._replace(k=k, v=v)
    device, (batch, heads, queries, dim) = schedule.device, q.shape
    keys, machine = count_key_slots(problem, k), (device.multiprocessors, device.max_shared_bytes)
    shift = None if problem.causal is None else diagonal(problem, queries, keys)
    sizes = batch * heads, batch * k.shape[1], queries, keys, dim, v.shape[3], shift
    if device.capability == 90 and _suits_warp_specialised(problem, arrays):
        shapes, order = plans.decide(costs.choose_shapes, *machine, *sizes)
        launch_warp_specialised(schedule, problem, arrays, shapes, order)
    else:
        tma_rows = 0 if problem.pages is None else k.shape[2]
        tma_rows = tma_rows if k.suits_tma() and v.suits_tma() else 1
        traits = tma_rows, problem.score is not None
        tiling = plans.decide(costs.choose_tiling, device.capability, *machine, *traits, *sizes)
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


def launch_warp_specialised(
    schedule: Schedule,
    problem: Problem,
    arrays: Arrays,
    shapes: warp_specialised.Shapes,
    order: int,
) -> None:
    batch, heads, queries, _ = arrays.q.shape
    tiles = batch * heads * cdiv(queries, 64 * shapes.consumers)
    blocks, threads = min(tiles, schedule.device.multiprocessors), 128 * (shapes.consumers + 1)
    kernel = plans.with_options(warp_specialised.attend, block=(threads, 1, 1))
    schedule.launch(kernel, blocks, threads, *arrays, problem, order, shapes)


def launch_tiled(
    schedule: Schedule, problem: Problem, arrays: Arrays, tiling: costs.Tiling
) -> None:
    (q, k, v, *_), device = arrays, schedule.device
    (batch, heads, queries, _), keys = q.shape, count_key_slots(problem, k)
    tile_q, tile_k, stages, resident = tiling
    blocks = plan_blocks(schedule, problem, (batch, heads, queries, keys), tile_q, tile_k)
    if not keys:
        problem = problem._replace(mask_array=None, mask=None)
    section = 1
    if problem.causal is not None or blocks is not None:
        cached = cdiv(costs.CACHED_BYTES, max(2 * keys * (k.shape[3] + v.shape[3]), 1))
        section = min(cached * (heads // k.shape[1]), batch * heads)
    scales_late = bool(problem.score is None and problem.scale > 0)
    whole_pages = tile_k if problem.pages is not None and k.shape[2] % tile_k == 0 else 0
    variant = tiled.Variant(tile_q, tile_k, scales_late, whole_pages, bool(resident))
    are_right = schedule.allocate(BOOL, (batch, heads, queries))
    count = batch * heads * cdiv(queries, tile_q)
    grid = (min(count, resident * device.multiprocessors) if resident else count,)
    args = *arrays, problem, blocks, are_right, section, variant
    max_sm = 80 if device.capability < 90 else None
    schedule.launch_tiles(
        tiled.attend, grid, *args, warps=tile_q // 16, stages=stages, max_sm=max_sm
    )
    grid = (batch * heads * cdiv(queries, tiled.REPAIR_ROWS),)
    schedule.launch_tiles(tiled.repair, grid, tuple(arrays), problem, are_right)
