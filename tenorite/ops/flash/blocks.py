"""Finds the blocks of a mask that a kernel must visit, and those in which every key is seen.

One kernel evaluates the mask, but only once along an axis on which it does not depend, and only
once in a block that `intervals` decides. A second lists the blocks that are not wholly masked.
"""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.flash import intervals
from tenorite.ops.flash.grids import locate_block
from tenorite.ops.flash.problem import Problem, has_mask, is_seen, positions
from tenorite.ops.plans import Schedule, View
from tenorite.ops.type_aliases import Shape
from tenorite.types.core import I32, U8

_MASKED, _MIXED, _SEEN = range(3)
_ROWS_AT_ONCE, _BLOCKS_AT_ONCE = 32, 128
_BLOCKS_PER_MULTIPROCESSOR = 16


class Blocks(NamedTuple):
    """For each batch, head and tile of queries, the tiles of keys that are not wholly masked."""

    entries: Any
    """In ascending order, twice each tile's index, plus 1 if it is wholly seen."""
    counts: Any
    """For each tile of keys, the number of entries up to and including it."""

    def count_before(self, batch: int, head: int, row: int, stop: int) -> int:
        """Return the number of a row's entries whose tiles' indices are less than `stop`."""
        with tn.unchecked():
            return int(self.counts[batch, head, row, stop - 1]) if stop > 0 else 0

    def entry(self, batch: int, head: int, row: int, step: int) -> tuple[int, bool]:
        """Return the index of an entry's tile, and whether the tile is wholly seen."""
        with tn.unchecked():
            entry = tn.u32(self.entries[batch, head, row, step])
        return int(entry >> 1), entry & 1 != 0


def seen_in_block(
    problem: Problem, shift: int, batch: int, head: int, rows: slice, keys: slice, shape: Any
) -> Any:
    """Return `is_seen` for two spans of a head that has `shape[0]` queries and `shape[1]` keys."""
    query, key = positions(rows, shape[0])[:, None], positions(keys, shape[1])[None, :]
    if problem.mask is not None:
        return is_seen(problem, shift, batch, head, query, key)
    with tn.unchecked():
        if problem.causal is None:
            return problem.mask_array[batch, head, rows, keys].copy()
        # Within a block, 32 bits are enough.
        gap = tn.i32(min(max(rows.start + shift - keys.start, -(2**30)), 2**30))
        last = (query - rows.start).astype(tn.i32) + gap
        is_earlier = (key - keys.start).astype(tn.i32) <= last
        if problem.mask_array is None:
            return is_earlier
        return is_earlier & problem.mask_array[batch, head, rows, keys]


@tn.tile_kernel(warps=4)
def classify(
    problem: Problem,
    states: tn.Array4[tn.u8],
    query_count: int,
    key_count: int,
    shares: int,
    tile_q: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """`shares` blocks take turns with the tiles of each row."""
    batch, head, row, share = locate_block(states.shape[1], states.shape[2], shares)
    first, shape = row * tile_q, (query_count, key_count)
    stop = min(first + tile_q, query_count)
    for column in range(share, states.shape[3], shares):
        keys, is_true, is_proved = tn.span(column, tile_k), False, False
        if problem.mask_traits.takes_intervals:
            ends = (first, stop - 1), (keys.start, min(keys.stop, key_count) - 1)
            is_true, is_proved = intervals.evaluate(problem.mask, batch, head, *ends)
        count, size = int(is_true), 1
        if not is_proved:
            count, size = 0, 0
            for rows in tn.spans(stop, _ROWS_AT_ONCE, start=first):
                seen = seen_in_block(problem, 0, batch, head, rows, keys, shape)
                count, size = count + seen.astype(tn.i32).sum(dtype=tn.i32), size + seen.size
        states[batch, head, row, column] = _SEEN if count == size else _MIXED if count else _MASKED


@tn.tile_kernel(warps=1)
def list_blocks(states: tn.Array4[tn.u8], blocks: Blocks) -> None:
    batch, head, row = locate_block(*states.shape[1:3])
    length, before = states.shape[3], tn.i32(0)
    for part in tn.spans(length, _BLOCKS_AT_ONCE):
        state, index = states[batch, head, row, part], positions(part, length).astype(tn.i32)
        is_listed = (state != _MASKED).astype(tn.i32)
        counts = before + is_listed.cumsum(dtype=tn.i32)
        blocks.counts[batch, head, row, part] = counts
        # The masked tiles fill the row from its far end.
        slots = np.where(is_listed, counts - 1, counts - 1 - index)
        blocks.entries[batch, head, row][slots] = 2 * index + (state == _SEEN)
        before += is_listed.sum(dtype=tn.i32)


def plan_blocks(
    schedule: Schedule,
    problem: Problem,
    shape: Shape,
    tile_q: int,
    tile_k: int,
    by_keys: bool = False,
) -> Blocks | None:
    """Add the launches that list a mask's blocks, for scores of a shape. `causal` plays no part.

    With `by_keys`, each tile of keys gets a list of tiles of queries instead.
    """
    if not has_mask(problem) or 0 in shape:
        return None
    if (array := problem.mask_array) is None:
        varies = [*problem.mask_traits[:2], True, True]
    else:
        varies = [*(stride != 0 for stride in array.strides[:3]), True]
    batch, heads, queries, keys = sizes = [size if v else 1 for size, v in zip(shape, varies)]
    array = None if array is None else array.with_axes(sizes, array.strides)
    mask_alone = Problem(tn.f32(1), None, array, problem.mask, mask_traits=problem.mask_traits)
    states = schedule.allocate(U8, (batch, heads, tn.cdiv(queries, tile_q), tn.cdiv(keys, tile_k)))
    lines, most = (
        states.size // states.shape[3],
        _BLOCKS_PER_MULTIPROCESSOR * schedule.device.multiprocessors,
    )
    shares = min(tn.cdiv(most, lines), states.shape[3])
    args = mask_alone, states, queries, keys, shares, tile_q, tile_k
    schedule.launch_tiles(classify, (lines * shares,), *args)
    rows, columns = tn.cdiv(shape[2], tile_q), tn.cdiv(shape[3], tile_k)
    if by_keys:
        states, rows, columns = (
            _transposed(states.broadcast((batch, heads, rows, columns))),
            columns,
            rows,
        )
    lists = [schedule.allocate(I32, states.shape) for _ in Blocks._fields]
    schedule.launch_tiles(list_blocks, (batch * heads * states.shape[2],), states, Blocks(*lists))
    return Blocks(*(array.broadcast((*shape[:2], rows, columns)) for array in lists))


def _transposed(view: View) -> View:
    shape, strides = ((*items[:2], items[3], items[2]) for items in (view.shape, view.strides))
    return view.with_axes(shape, strides)
