"""Chooses the kernels of a sort, from the number of lines and their length."""

from collections.abc import Sequence

from tenorite import cdiv
from tenorite.ops.axes import allocate_zeros, next_power_of_2
from tenorite.ops.lines import add_copy, count_lines, only_line, swap_axes
from tenorite.ops.plans import Schedule, View, decide
from tenorite.ops.sorting.onesweep import RADIX, THREADS, count_digits, distribute
from tenorite.ops.sorting.orders import Order
from tenorite.ops.sorting.short_lines import KEYS_PER_WARP, sort_by_ranks, sort_tiles
from tenorite.types.core import U32, U64

MAX_TILE_KEYS = 4096
"""The longest line that one block sorts."""
_MIN_TILE_KEYS, _KEYS_PER_THREAD = 1024, 8
_MAX_THREAD_BYTES, _MAX_THREAD_ITEMS = 112, 44
"""What a radix sort's thread can hold: bytes of keys or of values, and the number of both."""
_FEW_ITEMS, _MAX_SMALL_KEYS = 6, 1 << 18
"""Up to that many keys, small tiles keep more of the GPU busy, and are far quicker to compile."""
_ROW_ITEMS, _TILE_OVERHEAD = (6, 8, 12), 6
"""The items of a thread if there are several lines, and a tile's fixed cost in the same unit."""
_MIN_HISTOGRAM_KEYS, _MAX_HISTOGRAM_KEYS = 1 << 11, 1 << 16
"""The range of the number of keys whose digits one block counts."""
_MAX_COMPARISONS = 1 << 20
"""A multiprocessor compares this many pairs in about the time that a radix sort takes to launch."""

Views = Sequence[View]


def count_processors(schedule: Schedule) -> int:
    return 1 if schedule.device.is_on_host else schedule.device.multiprocessors


def add_sort(schedule: Schedule, sources: Views, targets: Views, order: Order) -> None:
    """Sort along the last axis of views from `lines_along`: the keys, and any values."""
    length = sources[0].shape[-1]
    if count_lines(sources[0]) == 1:
        sources, targets = tuple(map(only_line, sources)), tuple(map(only_line, targets))
        if length * length > _MAX_COMPARISONS * count_processors(schedule):
            return _add_radix_sort(schedule, sources, targets, order)
        threads = 32 * cdiv(length, KEYS_PER_WARP)
        return schedule.launch_over(sort_by_ranks, threads, sources, targets, order)
    if _suits_tiles(schedule, sources):
        return add_tile_sort(schedule, sources, targets, order)
    # The radix sort scatters, which is slow unless the rows are dense.
    inputs, outputs = ([_dense(schedule, x) for x in side] for side in (sources, targets))
    for copy, source in zip(inputs, sources, strict=True):
        if copy is not source:
            add_copy(schedule, copy, source)
    _add_radix_sort(schedule, [*map(_as_matrix, inputs)], [*map(_as_matrix, outputs)], order)
    for target, copy in zip(targets, outputs, strict=True):
        if copy is not target:
            add_copy(schedule, target, copy)


def _suits_tiles(schedule: Schedule, sources: Views) -> bool:
    """Return whether a sorting network beats a radix sort, which takes several launches."""
    keys, length = sources[0], sources[0].shape[-1]
    if length > MAX_TILE_KEYS or count_lines(keys) <= count_processors(schedule):
        return length <= MAX_TILE_KEYS
    if keys.element.size == 1:  # a radix sort needs only one pass
        return length <= _MIN_TILE_KEYS
    # A network is slowest on wide keys with their positions, and then cannot afford much padding.
    is_slow = keys.element.size == 8 and (keys.element.dtype.kind == "f" or len(sources) == 2)
    return not (is_slow and 2 * MAX_TILE_KEYS < 4 * length <= 3 * MAX_TILE_KEYS)


def _dense(schedule: Schedule, lines: View) -> View:
    """Return a matrix with dense rows as it is, and otherwise a new array of the same shape."""
    is_dense = len(lines.shape) == 2 and lines.strides[1] == 1
    return lines if is_dense else schedule.allocate(lines.element, lines.shape)


def _as_matrix(lines: View) -> View:
    return lines.with_axes((count_lines(lines), lines.shape[-1]), lines.strides[-2:])


def add_tile_sort(schedule: Schedule, sources: Views, targets: Views, order: Order) -> None:
    """Sort lines of up to `MAX_TILE_KEYS`. The arguments are as for `sort_tiles`."""
    *others, length = sources[0].shape
    size = next_power_of_2(length)
    lines = cdiv(_MIN_TILE_KEYS, size)
    if 2 * others[-1] <= lines:  # most of a tile would be padding
        longest = max(range(len(others)), key=others.__getitem__)
        sources, targets = ([swap_axes(x, longest, -2) for x in v] for v in (sources, targets))
    count = sources[0].shape[-2]
    blocks = count_lines(sources[0]) // count * cdiv(count, lines)
    args = tuple(sources), tuple(targets), order, lines, targets[0].shape[-1] < length
    schedule.launch_tiles(
        sort_tiles, (blocks,), *args, warps=size * lines // 32 // _KEYS_PER_THREAD
    )


def _add_radix_sort(schedule: Schedule, sources: Views, targets: Views, order: Order) -> None:
    """Add one launch that counts digits, and then a pass for each byte of a key."""
    keys, lines, length = sources[0], count_lines(sources[0]), sources[0].shape[-1]
    passes, item_bytes = keys.element.size, max(x.element.size for x in sources)
    items = min(_MAX_THREAD_BYTES // max(item_bytes, 4), _MAX_THREAD_ITEMS // len(sources))
    if keys.size <= _MAX_SMALL_KEYS:
        items = _FEW_ITEMS
    elif lines > 1 or passes < 4:
        items = decide(_choose_items, length, items)
    tile_size = THREADS * items
    tiles = lines * cdiv(length, tile_size)
    # A status word holds a position in the result, below two bits of state.
    word = U32 if length < 2**30 - tile_size else U64
    counts = allocate_zeros(schedule, word, lines * passes * RADIX)
    status = schedule.allocate(word, (2, tiles, RADIX))
    share = keys.size // (4 * count_processors(schedule))
    share = min(max(share, _MIN_HISTOGRAM_KEYS), _MAX_HISTOGRAM_KEYS)
    blocks = lines * cdiv(length, share)
    schedule.launch(count_digits, blocks, 512, keys, counts, status, share, order)
    scratch = [schedule.allocate(x.element, x.shape) for x in sources] if passes > 1 else []
    for byte in range(passes):
        written = targets if (passes - byte) % 2 else scratch
        args = tuple(sources), tuple(written), counts, status, byte, order, items
        shared = tile_size * item_bytes
        schedule.launch(distribute, tiles, THREADS, *args, shared=shared)
        sources = written


def _choose_items(length: int, limit: int) -> int:
    """Return the number of keys for a thread that wastes least, as a line's last tile is padded."""
    choices = [items for items in _ROW_ITEMS if items <= limit]
    return min(choices, key=lambda n: cdiv(length, THREADS * n) * (n + _TILE_OVERHEAD))
