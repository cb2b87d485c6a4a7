"""`tn.ops.topk`: selections shorten each line, until a sort of what is left is cheap."""

from functools import partial
from typing import Any

import numpy as np

from tenorite import cdiv
from tenorite.errors import LaunchError
from tenorite.ops import host, recording
from tenorite.ops.axes import allocate_zeros, next_power_of_2
from tenorite.ops.lines import check_axis, count_lines, is_integer, lines_along
from tenorite.ops.plans import Schedule, View
from tenorite.ops.sorting.onesweep import RADIX
from tenorite.ops.sorting.orders import Order
from tenorite.ops.sorting.planner import (
    MAX_TILE_KEYS,
    Views,
    add_sort,
    add_tile_sort,
    count_processors,
)
from tenorite.ops.sorting.selection import count_next_digit, select_by_digits, select_in_tiles
from tenorite.ops.type_aliases import Shape
from tenorite.types.core import I32, I64, SIZED

_MAX_SORTED_KEYS = 128
"""Lines up to this length are sorted whole, however many there are."""
_MAX_SPARE_KEYS = 2048
"""A multiprocessor sorts this many keys in about the time that a selection takes to launch."""
_TILE_KEYS, _KEYS_PER_THREAD = 8192, 32
"""The size of a selection's largest tile, and a thread's part of it."""
_MIN_SHRINKAGE = 4
"""If tiles would keep more than one key in this many, the blocks of a line share one limit."""
_DIGIT_TILE_KEYS, _DIGIT_WARPS, _DIGIT_BLOCKS = 4096, 4, 4
"""The tile and the warps of such a block, and how many of them a multiprocessor gets."""
_MAX_SHARE = 1 << 30
"""A block counts its keys in 32 bits."""


@recording.operator
def topk(x: Any, k: int, axis: int = -1, largest: bool = True) -> tuple[Any, Any]:
    """Return the `k` largest elements along an axis, in order, and their indices as `i64`.

    NaN counts as the largest number. Of equal elements, the one with the lower index comes first.

    largest: if False, return the smallest elements instead, from the least up.
    """
    source = host.check_array("topk", "x", x, SIZED)
    axis = check_axis("topk", axis, source.shape)
    if not is_integer(k):
        raise LaunchError(f"topk: k must be an integer, not {type(k).__name__}")
    shape = _result_shape(source.shape, k := int(k), axis)
    largest = host.check_flag("topk", "largest", largest)
    if recording.is_needed([source]):
        _, indices = topk(x.detach(), k, axis, largest)
        return x.gather(axis, indices), indices
    results = [source.new_result(shape), source.new_result(shape, np.dtype(np.int64))]
    order = Order.LARGEST_FIRST if largest else Order.ASCENDING
    host.run("topk", partial(_plan, k, axis, order), [source], results)
    return results[0].value, results[1].value


def _result_shape(shape: Shape, k: int, axis: int) -> Shape:
    if not 0 <= k <= shape[axis]:
        raise LaunchError(f"topk: k is {k}, but must be from 0 to {shape[axis]}, the axis's length")
    return *shape[:axis], k, *shape[axis + 1 :]


def _plan(k: int, axis: int, order: Order, schedule: Schedule) -> None:
    (x,) = schedule.inputs
    keys, *outs = lines_along([x, *schedule.results(_result_shape(x.shape, k, axis))], axis)
    sources: Views = [keys]
    while not _is_cheap_to_sort(schedule, sources[0], k):
        if sources[0].shape[-1] <= _TILE_KEYS or k * _MIN_SHRINKAGE <= _TILE_KEYS:
            sources = _select_in_tiles(schedule, sources, k, order)
        else:
            sources = _select_by_digits(schedule, sources, k, order)
        if sources[0].shape[-1] == k:
            return add_sort(schedule, sources, outs, order)
    add_tile_sort(schedule, sources, outs, order)


def _is_cheap_to_sort(schedule: Schedule, keys: View, k: int) -> bool:
    """Return whether to sort whole lines, rather than select from them first."""
    if (length := keys.shape[-1]) > MAX_TILE_KEYS:
        return False
    size, busiest = next_power_of_2(length), cdiv(count_lines(keys), count_processors(schedule))
    return size <= _MAX_SORTED_KEYS or size < 2 * k or size * busiest <= _MAX_SPARE_KEYS


def _allocate_kept(schedule: Schedule, keys: View, count: int) -> Views:
    shape = *keys.shape[:-1], count
    return schedule.allocate(keys.element, shape), schedule.allocate(I64, shape)


def _select_in_tiles(schedule: Schedule, sources: Views, k: int, order: Order) -> Views:
    """Keep `k` keys of each tile of a line."""
    keys, length = sources[0], sources[0].shape[-1]
    size = next_power_of_2(min(length, _TILE_KEYS))
    kept = _allocate_kept(schedule, keys, length // size * k + min(length % size, k))
    blocks, warps = count_lines(keys) * cdiv(length, size), cdiv(size, 32 * _KEYS_PER_THREAD)
    args = tuple(sources), kept, k, order, size
    schedule.launch_tiles(select_in_tiles, (blocks,), *args, warps=warps)
    return kept


def _select_by_digits(schedule: Schedule, sources: Views, k: int, order: Order) -> Views:
    """Keep `k` keys of each line, by a radix select: a launch for each byte, and one to copy."""
    keys, size = sources[0], _DIGIT_TILE_KEYS
    lines, length, places = count_lines(keys), keys.shape[-1], keys.element.size
    parts = max(_DIGIT_BLOCKS * count_processors(schedule) // lines, 1)
    tiles = min(cdiv(length, size * parts), _MAX_SHARE // size)
    parts = cdiv(length, tiles * size)
    totals = allocate_zeros(schedule, I64, lines * places * RADIX)
    counts = (
        totals.with_axes((lines, places, RADIX), (places * RADIX, RADIX, 1)),
        schedule.allocate(I32, (lines, places, parts, RADIX)),
        schedule.allocate(I32, (lines, parts, RADIX)),
    )
    launch = partial(schedule.launch_tiles, warps=_DIGIT_WARPS)
    for done in range(places):
        launch(count_next_digit, (lines * parts,), keys, *counts, k, done, tiles, order, size)
    kept = _allocate_kept(schedule, keys, k)
    launch(select_by_digits, (lines * parts,), tuple(sources), kept, *counts, tiles, order, size)
    return kept
