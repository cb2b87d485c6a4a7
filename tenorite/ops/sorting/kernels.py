"""A radix sort that reads and writes each key once for each byte (Adinets and Merrill, 2022).

A block ranks its tile's keys by one byte, and sorts them in shared memory. Then it learns where
each digit's keys go, by looking back over earlier tiles' counts. That relies on blocks starting
in order.
"""

import math
import operator
from typing import Any

import numpy as np

import tenorite as tn

DIGITS, THREADS = 256, 384
_WARPS = THREADS // 32
_REACH = 2
"""Earlier tiles whose statuses are read at once."""
_NOTHING, _COUNT, _END = range(3)
"""What a status holds: the tile's own count of a digit, or where its last such key goes."""


def ordinal(key: Any, descending: tn.Const[bool]) -> Any:
    """An unsigned number that is in the order that the keys should be."""
    size = 8 * key.dtype.itemsize
    kinds: Any = (tn.u32, tn.i32) if size == 32 else (tn.u64, tn.i64)
    unsigned, signed = kinds
    if key.dtype.kind == "f":
        bits = tn.bitcast(key + 0, unsigned)  # which makes the two zeros one
        flips = unsigned(signed(bits) >> size - 1) | 1 << size - 1
        return ~unsigned(0) if math.isnan(key) else bits ^ (~flips if descending else flips)
    number = unsigned(key) ^ (1 << size - 1 if key.dtype.kind == "i" else 0)
    return ~number if descending else number


def _last(dtype: Any, descending: tn.Const[bool]) -> Any:
    if dtype.kind == "f":
        return dtype.type(math.nan)
    return dtype.type(np.iinfo(dtype).min if descending else np.iinfo(dtype).max)


@tn.kernel(block=512, checks=False)
def count_digits(keys: Any, counts: Any, status: Any, descending: tn.Const[bool]) -> None:
    """How many keys have each digit, for all bytes at once. It also clears the first statuses."""
    places = keys.dtype.itemsize
    own, width = tn.shared(places * DIGITS, tn.u32), 16 // places

    def count(key: Any) -> None:
        number = ordinal(key, descending)
        for place in tn.unroll(range(places)):
            tn.atomic.add(own, place * DIGITS + (number >> 8 * place & 255), 1, scope="block")

    for at in range(tn.thread_idx.x, len(own), tn.block_dim.x):
        own[at] = 0
    for at in range(tn.global_idx.x, status[0].size, tn.global_dim.x):
        status[0, at // DIGITS, at % DIGITS] = 0
    tn.barrier()
    for first in range(tn.global_idx.x * width, len(keys), tn.global_dim.x * width):
        if first + width <= len(keys):
            for key in tuple(tn.load(keys, first, width)):
                count(key)
        else:
            for key in keys[first:]:
                count(key)
    tn.barrier()
    for at in range(tn.thread_idx.x, len(own), tn.block_dim.x):
        tn.atomic.add(counts, at, own[at])


@tn.kernel(block=THREADS, checks=False, max_registers=80)
def distribute(
    sources: Any,
    targets: Any,
    counts: Any,
    status: Any,
    place: int,
    descending: tn.Const[bool],
    count: tn.Const[int],
) -> None:
    """Move keys, and any values, to their places by one byte. Each thread takes `count`."""
    # For each warp and digit: first how many keys, then the next rank to give out.
    ranks, offsets = tn.shared((_WARPS, DIGITS), tn.u32), tn.shared(DIGITS, status.dtype)
    thread, tile, size = tn.thread_idx.x, tn.block_idx.x, THREADS * count
    (warp, lane), shift = divmod(thread, 32), 8 * (place & 7)
    present = int(tn.i32(min(len(sources[0]) - tile * size, size)))

    def digit_of(key: Any) -> Any:
        return tn.u32(ordinal(key, descending) >> shift % (8 * key.dtype.itemsize)) & 255

    def read(array: Any, padding: Any) -> Any:
        first = warp * 32 * count + lane
        if present == size:
            return [array[tile * size + first + 32 * n] for n in range(count)]
        return [
            array[tile * size + at] if at < present else padding
            for at in [first + 32 * n for n in range(count)]
        ]

    keys = read(sources[0], _last(sources[0].dtype, descending))
    for digit in tn.unroll(range(0, DIGITS, 32)):
        ranks[warp, digit + lane] = 0
    tn.warp.sync()
    for key in keys:
        tn.atomic.add(ranks, (warp, digit_of(key)), 1, scope="block")
    tn.barrier()

    # Here a thread stands for a digit.
    states = status[place & 1]
    total: Any = tn.u32(0)
    if thread < DIGITS:
        total = sum([ranks[n, thread] for n in range(_WARPS)])
        if tile > 0:
            _announce(states, _COUNT, total)
        status[~place & 1, tile, thread] = 0
    start = tn.block.scan(total, operator.add) - total
    if thread < DIGITS:
        rank = start
        for n in tn.unroll(range(_WARPS)):
            ranks[n, thread], rank = rank, rank + ranks[n, thread]
    before = status.dtype.type(0)
    if tile == 0:
        everywhere = counts[place * DIGITS + thread % DIGITS]
        before = tn.block.scan(everywhere, operator.add) - everywhere
    tn.barrier()

    # The compiler cannot tell that this is 0, so it works the digits out again, and spills none.
    blank = sources[0].dtype.type(place // 8)
    ordered = tn.dynamic_shared(sources[0].dtype)

    def settle(key: Any) -> Any:
        ordered[rank := _rank(ranks[warp], digit_of(key + blank))] = key
        return rank

    own = [settle(key) for key in keys]
    if thread < DIGITS:
        if tile > 0:
            before = _look_back(states)
        _announce(states, _END, before + total)
        offsets[thread] = before - start
    tn.barrier()

    def scatter(is_whole: tn.Const[bool]) -> None:
        places = [thread + THREADS * n for n in range(count)]

        def write(target: Any, goal: Any, at: int, value: Any) -> Any:
            if is_whole or at < present:
                target[goal] = value
            return goal

        goals = [
            write(targets[0], offsets[digit_of(key)] + tn.u32(at), at, key)
            for at in places
            for key in [ordered[at]]
        ]
        if len(sources) == 2:
            values = read(sources[1], sources[1].dtype.type(0))
            moved = tn.dynamic_shared(sources[1].dtype)
            tn.barrier()
            for value, rank in zip(values, own):
                moved[rank] = value
            tn.barrier()
            for at, goal in zip(places, goals):
                write(targets[1], goal, at, moved[at])

    if present == size:
        scatter(True)
    else:
        scatter(False)


def _rank(ranks: Any, digit: Any) -> Any:
    """A key comes after all with its digit that came earlier, or are in a lower lane."""
    peers, own = ~tn.u32(0), tn.u32(1) << tn.thread_idx.x % 32
    # Eight votes are faster than `tn.warp.match`.
    for bit in tn.unroll(range(8)):
        is_set = digit & 1 << bit != 0
        peers &= tn.warp.ballot(is_set) ^ (0 if is_set else ~tn.u32(0))
    rank = ranks[digit] + tn.u32(tn.popcount(peers & own - 1))
    tn.warp.sync()
    if not peers & -own << 1:
        ranks[digit] = rank + 1
    tn.warp.sync()
    return rank


def _announce(states: Any, state: int, number: Any) -> None:
    tag = states.dtype.type(state) << 8 * states.dtype.itemsize - 2
    tn.atomic.store(states, (tn.block_idx.x, tn.thread_idx.x), tag | number)


def _look_back(states: Any) -> Any:
    """Where this tile's first key with the thread's digit goes."""
    bits, tile = 8 * states.dtype.itemsize - 2, tn.i32(tn.block_idx.x)
    before, state = states.dtype.type(0), states.dtype.type(_NOTHING)
    while state != _END:
        earlier: Any = [max(tile - n, 0) for n in range(1, _REACH + 1)]
        state = states.dtype.type(_COUNT)
        for word in [tn.atomic.load(states, (tn.u32(each), tn.thread_idx.x)) for each in earlier]:
            if state == _COUNT:
                state = word >> bits
                before += word & (1 << bits) - 1
                tile -= state != _NOTHING
    return before
