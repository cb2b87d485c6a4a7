"""The kernels that select the `k` first keys of a sort, and leave them in their old order.

A radix select finds a *limit*, one byte at a time: the greatest code that at most `k` keys are
below. Those keys are kept, and the earliest that equal the limit make up the number.

The `sources` are the keys and, once an earlier selection has moved them, their indices. The
`targets` get both.
"""

from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.lines import line_of, locate_block
from tenorite.ops.sorting.onesweep import RADIX
from tenorite.ops.sorting.orders import Order, encode_tile
from tenorite.ops.type_aliases import Array, Array1, Arrays

_STEP = 256
"""The size of the tiles that copy keys, or add up the counts of blocks."""


@tn.tile_kernel(checks=False, max_registers=128)
def select_in_tiles(
    sources: Arrays, targets: Arrays, k: int, order: tn.Const[Order], size: tn.Const[int]
) -> None:
    """Each block keeps `k` keys of one tile of a line."""
    line, part = locate_block(sources[0], size)
    codes = _codes_in(line_of(sources[0], line), part, size, order)
    counts, chosen = tn.shared(RADIX + 1, tn.i32), tn.shared(size, tn.u16)
    count = min(k, len(codes))
    limit, ties, done = _first_limit(sources[0]), count, 0
    while ties and done < sources[0].dtype.itemsize:
        counts[:], shift = 0, _shift(sources[0], done)
        _count_digits(codes, limit, shift, counts)
        digit, ties = _next_digit(_count_smaller(counts), ties)
        limit, done = limit + (limit.dtype.type(digit) << shift), done + 1
    _list_positions(codes, limit, ties, chosen)
    _copy_out(sources, targets, line, part * size, chosen, part * k, count)


@tn.tile_kernel(checks=False)
def count_next_digit(
    keys: Array,
    totals: Array,
    smaller: Array,
    equal: Array,
    k: int,
    done: int,
    tiles: int,
    order: tn.Const[Order],
    size: tn.Const[int],
) -> None:
    """Each block counts a digit of `tiles` tiles, if their `done` higher digits are the limit's.

    For each value of the digit, `equal[line, part]` gets how many keys have it, and
    `smaller[line, done, part]` how many have less. `totals[line, done]` sums those over the parts.
    """
    line, part = locate_block(keys, tiles * size)
    own, counts = line_of(keys, line), tn.shared(RADIX + 1, tn.i32)
    limit, ties = _first_limit(keys), k
    for place in range(done):
        digit, ties = _next_digit(totals[line, place], ties)
        if not ties:  # exactly `k` keys are below the limit, so it needs no more digits
            return
        limit += limit.dtype.type(digit) << _shift(keys, place)
    counts[:] = 0
    for tile in range(part * tiles, min((part + 1) * tiles, tn.cdiv(len(own), size))):
        _count_digits(_codes_in(own, tile, size, order), limit, _shift(keys, done), counts)
    equal[line, part] = counts[:RADIX]
    smaller[line, done, part] = before = _count_smaller(counts)
    tn.atomic.add(totals[line, done], np.arange(RADIX), before.astype(tn.i64))


@tn.tile_kernel(checks=False, max_registers=128)
def select_by_digits(
    sources: Arrays,
    targets: Arrays,
    totals: Array,
    smaller: Array,
    equal: Array,
    tiles: int,
    order: tn.Const[Order],
    size: tn.Const[int],
) -> None:
    """Keep a line's keys, once `count_next_digit` has counted each digit with the same `tiles`."""
    line, part = locate_block(sources[0], tiles * size)
    own, chosen = line_of(sources[0], line), tn.shared(size, tn.u16)
    limit, ties, digit, slot = _first_limit(own), targets[0].shape[-1], 0, 0
    for place in range(own.dtype.itemsize):
        digit, ties = _next_digit(totals[line, place], ties)
        limit += limit.dtype.type(digit) << _shift(own, place)
        slot += _sum_before(smaller[line, place], part, digit)
        if not ties:
            break
    taken = min(_sum_before(equal[line], part, digit), ties)
    slot, ties = slot + taken, ties - taken
    for tile in range(part * tiles, min((part + 1) * tiles, tn.cdiv(len(own), size))):
        codes = _codes_in(own, tile, size, order)
        below, tied = _list_positions(codes, limit, min(ties, size), chosen)
        _copy_out(sources, targets, line, tile * size, chosen, slot, below + tied)
        slot, ties = slot + below + tied, ties - tied


def _first_limit(keys: Array) -> Any:
    """Return a zero of the type that codes have here, which is of at least 32 bits."""
    return tn.u64(0) if keys.dtype.itemsize == 8 else tn.u32(0)


def _codes_in(keys: Array1, tile: int, size: tn.Const[int], order: tn.Const[Order]) -> Any:
    return encode_tile(keys[tn.span(tile, size)], order).astype(_first_limit(keys).dtype)


def _shift(keys: Array, place: int) -> tn.u32:
    """Return the position of a digit's lowest bit. The places count from the highest digit."""
    return tn.u32(8 * (keys.dtype.itemsize - 1 - place)) & 8 * keys.dtype.itemsize - 1


def _count_digits(codes: Any, limit: Any, shift: tn.u32, counts: Array1) -> None:
    """Count one digit of the codes whose higher digits are the limit's. A last bin has the rest."""
    tn.atomic.add(counts, np.minimum(codes - limit >> shift, RADIX), 1, scope="block")


def _count_smaller(counts: Array1) -> Any:
    digits = counts[:RADIX].copy()
    return digits.cumsum(dtype=tn.i32) - digits


def _next_digit(smaller: Any, wanted: int) -> tuple[int, int]:
    """Return the limit's next digit, and how many keys are still wanted after those below it."""
    choices = smaller * RADIX + np.arange(RADIX, dtype=tn.i32)
    below, digit = divmod(int(np.where(smaller <= wanted, choices, 0).max()), RADIX)
    return digit, wanted - below


def _sum_before(counts: Array, part: int, digit: int) -> int:
    total = 0
    for earlier in tn.spans(part, _STEP):
        total += int(counts[earlier, digit].sum())
    return total


def _list_positions(codes: Any, limit: Any, ties: int, chosen: Array1) -> tuple[int, int]:
    """List where the codes below a limit are, with up to `ties` that equal it. Count both."""
    # One running sum counts both kinds, in the two halves of a word.
    marks = np.where(codes == limit, tn.i32(1 << 16), codes < limit)
    quota, positions = tn.i32(ties), np.arange(len(codes))

    def place(mark: tn.i32, seen: tn.i32, position: int) -> bool:
        if is_kept := (mark == 1) | (mark > 1) & (seen >> 16 <= quota):
            chosen[tn.u32((seen & 0xFFFF) + min(seen >> 16, quota) - 1)] = tn.u16(position)
        return bool(is_kept)

    np.vectorize(place)(marks, marks.cumsum(dtype=tn.i32), positions)
    tied, below = divmod(int(marks.sum(dtype=tn.i32)), 1 << 16)
    return below, min(tied, ties)


def _copy_out(
    sources: Arrays, targets: Arrays, line: int, start: int, chosen: Array1, slot: int, count: int
) -> None:
    """Copy keys and their indices to the targets from a slot on. `chosen` counts from `start`."""
    keys, indices = [line_of(target, line)[slot:] for target in targets]
    for piece in tn.spans(count, _STEP):
        positions = chosen[piece].astype(tn.i64) + start
        keys[piece] = line_of(sources[0], line)[positions]
        indices[piece] = line_of(sources[1], line)[positions] if len(sources) == 2 else positions
