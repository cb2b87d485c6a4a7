"""Onesweep radix sort (Adinets and Merrill, 2022), which moves each key once for each of its bytes.

A digit is one byte. A block ranks its tile's keys by a digit, and sorts them in shared memory. Then
it finds where each digit's keys go, by a decoupled look-back over the counts of earlier tiles. That
relies on blocks starting in order.

The arrays are one line, or a matrix whose rows are sorted apart: no tile straddles two, and a
look-back ends at its row's first tile.

`status[pass % 2, block, digit]` has a state in its top two bits, and a count below them.
"""

import operator
from typing import Any

import tenorite as tn
from tenorite.ops.lines import line_of, locate_block
from tenorite.ops.sorting.orders import Order, encode, last_key
from tenorite.ops.type_aliases import Array, Array1, Arrays

RADIX, THREADS = 256, 384
_WARPS = THREADS // 32
_LOOK_BACK_WINDOW = 2
"""How many earlier tiles' statuses are read at once."""
_NOT_READY, _AGGREGATE, _PREFIX = range(3)
"""An aggregate is a tile's own count of a digit. A prefix is where its keys with that digit end."""


@tn.kernel(block=512, checks=False)
def count_digits(
    lines: Array, counts: Array1, status: Array, share: int, order: tn.Const[Order]
) -> None:
    """Build the digit histograms of all passes at once, and clear the first pass's statuses.

    A line has a block for each `share` keys.
    """
    line, part = locate_block(lines, share)
    keys, passes = line_of(lines, line), lines.dtype.itemsize
    own, width = tn.shared(passes * RADIX, tn.u32), 16 // passes  # the block's own histograms

    def count(key: Any) -> None:
        bits = encode(key, order)
        for byte in tn.unroll(range(passes)):
            tn.atomic.add(own, byte * RADIX + tn.u32(bits >> 8 * byte & 255), 1, scope="block")

    for i in range(tn.thread_idx.x, len(own), tn.block_dim.x):
        own[i] = 0
    for i in range(tn.global_idx.x, status[0].size, tn.global_dim.x):
        status[0, i // RADIX, i % RADIX] = 0
    tn.barrier()
    step = tn.cdiv(len(keys), share) * tn.block_dim.x * width
    for first in range((part * tn.block_dim.x + tn.thread_idx.x) * width, len(keys), step):
        if first + width <= len(keys):
            for key in tuple(tn.load(keys, first, width)):
                count(key)
        else:
            for key in keys[first:]:
                count(key)
    tn.barrier()
    for i in range(tn.thread_idx.x, len(own), tn.block_dim.x):
        tn.atomic.add(counts, line * len(own) + i, own[i])


@tn.kernel(block=THREADS, checks=False, max_registers=80)
def distribute(
    source_lines: Arrays,
    target_lines: Arrays,
    counts: Array1,
    status: Any,
    byte: int,
    order: tn.Const[Order],
    items: tn.Const[int],
) -> None:
    """Sort by one byte, with `items` keys per thread. The tuples hold the keys, and any values."""
    # For each warp and digit, `ranks` has first the number of keys, and then the next free rank.
    ranks, offsets = tn.shared((_WARPS, RADIX), tn.u32), tn.shared(RADIX, status.dtype)
    thread, tile_size = tn.thread_idx.x, THREADS * items
    line, tile = locate_block(source_lines[0], tile_size)
    sources, targets = [[line_of(x, line) for x in side] for side in (source_lines, target_lines)]
    (warp, lane), shift = divmod(thread, 32), 8 * (byte & 7)
    valid = int(tn.i32(min(len(sources[0]) - tile * tile_size, tile_size)))
    key_dtype = sources[0].dtype

    def digit_of(key: Any) -> tn.u32:
        return tn.u32(encode(key, order) >> shift % (8 * key_dtype.itemsize)) & 255

    def load_warp_striped(array: Array, padding: Any) -> Any:
        first = warp * 32 * items + lane
        if valid == tile_size:
            return [array[tile * tile_size + first + 32 * n] for n in range(items)]
        indices = [first + 32 * n for n in range(items)]
        return [array[tile * tile_size + i] if i < valid else padding for i in indices]

    # Count each warp's digits.
    keys = load_warp_striped(sources[0], last_key(key_dtype, order))
    for digit in tn.unroll(range(0, RADIX, 32)):
        ranks[warp, digit + lane] = 0
    tn.warp.sync()
    for key in keys:
        tn.atomic.add(ranks, (warp, digit_of(key)), 1, scope="block")
    tn.barrier()

    # With a thread for each digit, publish the tile's counts, and scan them into first ranks.
    pass_status = status[byte & 1]
    count: Any = tn.u32(0)
    if thread < RADIX:
        count = sum([ranks[n, thread] for n in range(_WARPS)])
        if tile > 0:
            _publish(pass_status, _AGGREGATE, count)
        status[~byte & 1, tn.block_idx.x, thread] = 0  # for the next pass
    first_rank = tn.block.scan(count, operator.add) - count
    if thread < RADIX:
        rank = first_rank
        for n in tn.unroll(range(_WARPS)):
            ranks[n, thread], rank = rank, rank + ranks[n, thread]
    prefix = status.dtype.type(0)
    if tile == 0:
        global_count = counts[(line * key_dtype.itemsize + byte) * RADIX + thread % RADIX]
        prefix = tn.block.scan(global_count, operator.add) - global_count
    tn.barrier()

    # Sort the tile in shared memory. The compiler cannot tell that `byte // 8` is 0, so it computes
    # the digits of wide keys again, instead of spilling them.
    sorted_keys: Array1 = tn.dynamic_shared(key_dtype)

    def place(key: Any) -> Any:
        same = key + key_dtype.type(byte // 8) if key_dtype.itemsize >= 4 else key
        sorted_keys[rank := _rank_in_warp(ranks[warp], digit_of(same))] = key
        return rank

    key_ranks = [place(key) for key in keys]

    # For each digit, find the offset from a rank in the tile to a position in the result.
    if thread < RADIX:
        if tile > 0:
            prefix = _look_back(pass_status)
        _publish(pass_status, _PREFIX, prefix + count)
        offsets[thread] = prefix - first_rank
    tn.barrier()

    def scatter(is_full_tile: tn.Const[bool]) -> None:
        indices = [thread + THREADS * n for n in range(items)]

        def store(target: Array, position: Any, i: int, value: Any) -> Any:
            if is_full_tile or i < valid:
                target[position] = value
            return position

        positions = [
            store(targets[0], offsets[digit_of(key)] + tn.u32(i), i, key)
            for i in indices
            for key in [sorted_keys[i]]
        ]
        if len(sources) == 2:
            values = load_warp_striped(sources[1], sources[1].dtype.type(0))
            sorted_values: Array1 = tn.dynamic_shared(
                sources[1].dtype
            )  # the same memory as the keys
            tn.barrier()
            for value, rank in zip(values, key_ranks):
                sorted_values[rank] = value
            tn.barrier()
            for i, position in zip(indices, positions):
                store(targets[1], position, i, sorted_values[i])

    if valid == tile_size:
        scatter(True)
    else:
        scatter(False)


def _rank_in_warp(next_ranks: Array1, digit: tn.u32) -> Any:
    """Rank a key after those with its digit that were ranked earlier, or are in a lower lane."""
    peers, lane_bit = ~tn.u32(0), tn.u32(1) << tn.thread_idx.x % 32
    # Eight ballots are faster than `tn.warp.match`.
    for bit in tn.unroll(range(8)):
        is_set = digit & 1 << bit != 0
        peers &= tn.warp.ballot(is_set) ^ (0 if is_set else ~tn.u32(0))
    rank = next_ranks[digit] + tn.u32(tn.popcount(peers & lane_bit - 1))
    tn.warp.sync()
    if not peers & -lane_bit << 1:  # this is the highest lane with the digit
        next_ranks[digit] = rank + 1
    tn.warp.sync()
    return rank


def _publish(status: Array, state: int, count: Any) -> None:
    tag = status.dtype.type(state) << 8 * status.dtype.itemsize - 2
    tn.atomic.store(status, (tn.block_idx.x, tn.thread_idx.x), tag | count)


def _look_back(status: Array) -> Any:
    """Return the position in the result of this tile's first key with the thread's digit."""
    count_bits, tile = 8 * status.dtype.itemsize - 2, tn.i32(tn.block_idx.x)
    prefix, state = status.dtype.type(0), status.dtype.type(_NOT_READY)
    while state != _PREFIX:
        window: Any = [max(tile - n, 0) for n in range(1, _LOOK_BACK_WINDOW + 1)]
        state = status.dtype.type(_AGGREGATE)
        for word in [tn.atomic.load(status, (tn.u32(i), tn.thread_idx.x)) for i in window]:
            if state == _AGGREGATE:
                state = word >> count_bits
                prefix += word & (1 << count_bits) - 1
                tile -= state != _NOT_READY
    return prefix
