"""Plans attention for few queries, which is as fast as the keys and values can be read."""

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
_TILE_KEYS, _MAX_STAGES = 64, 8

_BYTES_PER_MICROSECOND = 28_000
"""The rate at which each multiprocessor reads memory, if all of them do."""
_STEP_MICROSECONDS, _LONE_BYTES_PER_MICROSECOND = 0.6, 36_000
"""The least time for a tile of keys, and the fastest that a block reads, if few others run."""
_BLOCK_MICROSECONDS, _COMBINE_MICROSECONDS = 0.4, 0.8
_MAX_BLOCKS_EACH = 12
"""The keys are not split into many more blocks than this for each multiprocessor."""


def suits(schedule: Schedule, problem: Problem, arrays: Arrays) -> bool:
    """Return whether the queries are few, or too few to fill the GPU unless the keys are split."""
    (batch, heads, queries, _), keys = arrays.q.shape, count_key_slots(problem, arrays.k)
    if queries <= _MAX_QUERIES:
        return bool(keys > 0)
    if has_mask(problem) or problem.causal == 0 or keys < max(4 * queries, _MIN_SPLIT_KEYS):
        return False
    return bool(4 * batch * heads * cdiv(queries, 128) <= schedule.device.multiprocessors)


def count_splits(
    tiles: int, steps: int, step_bytes: int, sum_bytes: int, residents: int, multiprocessors: int
) -> int:
    """Return the fastest number of splits for `tiles` tiles of rows, of `steps` tiles of keys each.

    The blocks run in waves, `residents` to a multiprocessor. Those of a wave share the memory's
    bandwidth, unless they are too few to use it.
    """
    bandwidth, places = multiprocessors * _BYTES_PER_MICROSECOND, multiprocessors * residents
    least = max(_STEP_MICROSECONDS, step_bytes / _LONE_BYTES_PER_MICROSECOND)

    def wave(blocks: int, count: float) -> float:
        """The multiprocessors that have a block more than the others end later."""
        rounds, extra = divmod(blocks, multiprocessors)
        reading = rounds * step_bytes / _BYTES_PER_MICROSECOND
        if extra:
            reading += max(extra * step_bytes / bandwidth, step_bytes / _LONE_BYTES_PER_MICROSECOND)
        return blocks / multiprocessors * _BLOCK_MICROSECONDS + count * max(reading, least)

    def microseconds(splits: int) -> float:
        waves, rest = divmod(tiles * splits, places)
        time = waves * wave(places, steps / splits)
        time += wave(rest, cdiv(steps, splits)) if rest else 0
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


def _tile_keys(dim: int, value_dim: int, capability: int) -> int:
    """Older GPUs have less shared memory."""
    return _TILE_KEYS // 2 if capability != 90 and max(dim, value_dim) > 128 else _TILE_KEYS


def _count_residents(dim: int, value_dim: int) -> int:
    """Return how many blocks fit one multiprocessor."""
    width = next_power_of_2(dim) + next_power_of_2(value_dim)
    return 3 if width <= 128 else 2 if width <= 256 else 1


def _keys_within_pages(page_size: int, most: int) -> int:
    """Return the longest tile of keys that lies within one page, or 0 if that is too short."""
    keys = min(page_size & -page_size, most)
    return keys if keys >= _MIN_TILE_KEYS else 0


def plan(schedule: Schedule, problem: Problem, arrays: Arrays) -> None:
    (q, k, v, *_), device = arrays, schedule.device
    (batch, heads, queries, dim), key_heads, value_dim = q.shape, k.shape[1], v.shape[3]
    most, whole_pages = plans.decide(_tile_keys, dim, value_dim, device.capability), 0
    if problem.pages is not None:
        whole_pages = plans.decide(_keys_within_pages, k.shape[2], most)
    keys, rows = whole_pages or most, heads // key_heads * queries
    tiles = batch * key_heads * cdiv(rows, kernels.ROWS)
    steps, residents = (
        cdiv(count_key_slots(problem, k), keys),
        plans.decide(_count_residents, dim, value_dim),
    )
    sizes = 2 * keys * (dim + value_dim), 4 * min(rows, kernels.ROWS) * value_dim
    splits = plans.compute(count_splits, tiles, steps, *sizes, residents, device.multiprocessors)
    # A lone block needs a deeper ring. With several, more loads in flight slow the memory down.
    is_lone = device.capability == 90 and residents > 1 and tiles * splits <= device.multiprocessors
    stages = min((3 if is_lone else 2) * most // keys, _MAX_STAGES)
    _launch(schedule, problem, arrays, kernels.Variant(keys, whole_pages), splits, stages)


def _launch(
    schedule: Schedule,
    problem: Problem,
    arrays: Arrays,
    variant: kernels.Variant,
    splits: int,
    stages: int,
) -> None:
    q, k, v, out, lse = arrays
    (batch, heads, queries, dim), key_heads = q.shape, k.shape[1]
    rows, slots = heads // key_heads * queries, count_key_slots(problem, k)
    if (packed := _packed(q, key_heads)) is None:
        packed = schedule.allocate(q.element, (batch, key_heads, rows, dim))
        schedule.launch_tiles(kernels.pack, (batch * key_heads * rows,), q, packed)
    blocks = None
    if slots > _MAX_UNLISTED_KEYS and (heads == key_heads or not _depends_on_head(problem)):
        blocks = plan_blocks(schedule, problem, (*q.shape[:3], slots), _MAX_QUERIES, variant.keys)
    target: kernels.Sums | kernels.Results
    if splits == 1 and (packed_out := _packed(out, key_heads)):
        target = kernels.Results(packed_out, lse and _packed(lse, key_heads))  # type: ignore[arg-type]
    else:
        shape = batch, key_heads, rows, splits
        shapes = shape, shape, (*shape, v.shape[3])
        target = kernels.Sums(*(schedule.allocate(F32, shape) for shape in shapes))  # type: ignore[arg-type]
    grid = (batch * splits * key_heads * cdiv(rows, kernels.ROWS),)
    whole = kernels.Arrays(*arrays)  # type: ignore[arg-type]
    args = problem, whole, packed, target, blocks, splits, variant
    max_sm = 80 if schedule.device.capability < 90 else None
    schedule.launch_tiles(kernels.attend_to_split, grid, *args, stages=stages, max_sm=max_sm)
    if isinstance(target, kernels.Sums):
        schedule.launch_tiles(kernels.combine, (batch * key_heads * rows,), problem, whole, target)
