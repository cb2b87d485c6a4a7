"""Plans attention for few queries, which is as fast as the keys and values can be read."""

from typing import NamedTuple

from tenorite import cdiv
from tenorite.ops import plans
from tenorite.ops.axes import next_power_of_2
from tenorite.ops.flash import decoding_kernels as kernels
from tenorite.ops.flash.blocks import plan_blocks
from tenorite.ops.flash.forward import Arrays
from tenorite.ops.flash.problem import Problem, count_key_slots, has_mask
from tenorite.ops.plans import Schedule, View
from tenorite.types.core import F32

_MAX_QUERIES, _MAX_SPLITS, _MIN_TILE_KEYS, _MIN_SPLIT_KEYS = 64, 128, 16, 2048
_MAX_UNLISTED_KEYS = 1024
"""With no more keys than this, listing a mask's blocks costs more than skipping them saves."""

_BYTES_PER_MICROSECOND = 32_500
"""The rate at which each multiprocessor reads memory, if all of them do."""
_BLOCK_BYTES_PER_MICROSECOND = 50_000
"""The rate at which one block can go through its keys, however few others run."""
_BLOCK_MICROSECONDS, _COMBINE_MICROSECONDS = 0.5, 0.8
_MAX_BLOCKS_EACH = 12
"""The keys are not split into many more blocks than this for each multiprocessor."""


class Config(NamedTuple):
    rows: int
    keys: int
    warps: int
    stages: int
    residents: int
    """How many blocks fit one multiprocessor."""
    is_persistent: bool = False


def suits(schedule: Schedule, problem: Problem, arrays: Arrays) -> bool:
    """Return whether the queries are few, or too few to fill the GPU unless the keys are split."""
    (batch, heads, queries, _), keys = arrays.q.shape, count_key_slots(problem, arrays.k)
    if queries <= _MAX_QUERIES:
        return bool(keys > 0)
    if has_mask(problem) or problem.causal == 0 or keys < max(4 * queries, _MIN_SPLIT_KEYS):
        return False
    return bool(2 * batch * heads * cdiv(queries, 128) <= schedule.device.multiprocessors)


def choose_config(capability: int, width: int, page_keys: int) -> Config:
    """`width` is the bound of a key and a value together. A tile must divide `page_keys`."""
    keys = min(64, page_keys)
    if capability != 90:
        return Config(64, min(keys, 32 if width > 256 else 64), 4, 2, 2)
    if width > 256:
        return Config(64, keys, 4, min(192 // keys, 8), 1)
    return Config(64, keys, 4, min(192 // keys, 8), 2)


def count_splits(
    tiles: int, steps: int, step_bytes: int, sum_bytes: int, multiprocessors: int
) -> int:
    """Return the fastest number of splits for `tiles` tiles of rows, of `steps` tiles of keys each.

    The multiprocessors share the memory's bandwidth equally. Those that have a block more than the
    others end later, at no more than the rate of one block.
    """
    bandwidth = multiprocessors * _BYTES_PER_MICROSECOND

    def microseconds(splits: int) -> float:
        rounds, extra = divmod(tiles * splits, multiprocessors)
        time = rounds * (_BLOCK_MICROSECONDS + steps / splits * step_bytes / _BYTES_PER_MICROSECOND)
        if extra:
            rate = min(bandwidth / extra, _BLOCK_BYTES_PER_MICROSECOND)
            time += _BLOCK_MICROSECONDS + cdiv(steps, splits) * step_bytes / rate
        if splits > 1:
            time += _COMBINE_MICROSECONDS * (1 + cdiv(splits, kernels.SPLITS_AT_ONCE))
            time += 2 * tiles * splits * sum_bytes / bandwidth
        return time

    most = min(steps, _MAX_SPLITS, cdiv(_MAX_BLOCKS_EACH * multiprocessors, tiles))
    return min(range(1, most + 1), key=microseconds)


def _packed(array: View, key_heads: int) -> View | None:
    """Return a view that has the queries of each group of heads as one axis, if there is one."""
    (batch, heads, queries, *rest), (outer, across, down, *inner) = array.shape, array.strides
    group = heads // key_heads
    if queries == 1:
        down = across
    elif group > 1 and across != down * queries:
        return None
    shape = batch, key_heads, group * queries, *rest
    return array.with_axes(shape, (outer, across * group, down, *inner))


def _depends_on_head(problem: Problem) -> bool:
    if problem.mask_array is not None:
        return bool(problem.mask_array.strides[1])
    return problem.mask is not None and problem.mask_traits.reads_head


def _bound(dim: int, value_dim: int) -> int:
    return max(next_power_of_2(dim), 16) + max(next_power_of_2(value_dim), 16)


def _tile_limit(page_size: int) -> int:
    """Return the longest tile of keys that lies within one page, or 0 if that is too short."""
    limit = min(page_size & -page_size, 128)
    return limit if limit >= _MIN_TILE_KEYS else 0


def plan(schedule: Schedule, problem: Problem, arrays: Arrays) -> None:
    q, k, v, *_ = arrays
    (batch, heads, queries, dim), key_heads, value_dim = q.shape, k.shape[1], v.shape[3]
    device, rows = schedule.device, heads // key_heads * queries
    width = plans.decide(_bound, dim, value_dim)
    limit = 0 if problem.pages is None else plans.decide(_tile_limit, k.shape[2])
    config = choose_config(device.capability, width, limit or 128)
    slots, tiles = count_key_slots(problem, k), batch * key_heads * cdiv(rows, config.rows)
    sizes = tiles, cdiv(slots, config.keys), 2 * config.keys * (dim + value_dim)
    sum_bytes = 4 * min(rows, config.rows) * value_dim
    splits = plans.compute(count_splits, *sizes, sum_bytes, device.multiprocessors)
    launch(schedule, problem, arrays, config, splits, bool(limit))


def launch(
    schedule: Schedule,
    problem: Problem,
    arrays: Arrays,
    config: Config,
    splits: int,
    has_whole_pages: bool,
) -> None:
    q, k, v, out, lse = arrays
    (batch, heads, queries, dim), key_heads = q.shape, k.shape[1]
    rows, slots = heads // key_heads * queries, count_key_slots(problem, k)
    if (packed := _packed(q, key_heads)) is None:
        packed = schedule.allocate(q.element, (batch, key_heads, rows, dim))
        schedule.launch_tiles(kernels.pack, (batch * key_heads * rows,), q, packed)
    blocks = None
    if slots > _MAX_UNLISTED_KEYS and (heads == key_heads or not _depends_on_head(problem)):
        blocks = plan_blocks(schedule, problem, (*q.shape[:3], slots), _MAX_QUERIES, config.keys)
    target: kernels.Sums | kernels.Results
    if splits == 1 and (packed_out := _packed(out, key_heads)):
        target = kernels.Results(packed_out, lse and _packed(lse, key_heads))  # type: ignore[arg-type]
    else:
        shape = batch, key_heads, rows, splits
        shapes = shape, shape, (*shape, v.shape[3])
        target = kernels.Sums(*(schedule.allocate(F32, shape) for shape in shapes))  # type: ignore[arg-type]
    is_persistent = config.is_persistent and problem.lengths is None and blocks is None
    variant = kernels.Variant(*config[:2], config.keys * has_whole_pages, is_persistent)
    tiles = batch * splits * key_heads * cdiv(rows, config.rows)
    places = config.residents * schedule.device.multiprocessors
    grid = (min(tiles, places) if is_persistent else tiles,)
    whole = kernels.Arrays(*arrays)  # type: ignore[arg-type]
    args = problem, whole, packed, target, blocks, splits, variant
    max_sm = 80 if schedule.device.capability < 90 else None
    options = {"warps": config.warps, "stages": config.stages, "max_sm": max_sm}
    schedule.launch_tiles(kernels.attend_to_splits, grid, *args, **options)
    if isinstance(target, kernels.Sums):
        schedule.launch_tiles(kernels.combine, (batch * key_heads * rows,), problem, whole, target)
