"""The kernels that sort lines which are short enough for one launch."""

import operator
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.axes import unravel
from tenorite.ops.sorting.orders import Order, encode, encode_tile
from tenorite.ops.type_aliases import Array, Arrays

KEYS_PER_WARP = 4
"""The number of keys that a warp of `sort_by_ranks` places."""


@tn.tile_kernel(checks=False)
def sort_tiles(
    sources: Arrays,
    targets: Arrays,
    order: tn.Const[Order],
    lines: tn.Const[int],
    is_cut: tn.Const[bool],
) -> None:
    """Each block sorts some lines. The tuples hold the keys, and any values.

    A target with no source gets the keys' positions. With `is_cut`, the targets are shorter.
    """
    rows = _own_lines(sources[0], lines)
    keys = sources[0][rows].copy()
    if len(targets) == 1 and keys.dtype.kind in "iu":  # equal keys cannot be told apart
        words = keys.astype(tn.i32) if keys.dtype.itemsize < 4 else keys
        ordered = np.sort(words) if order is Order.ASCENDING else ~np.sort(~words)
        targets[0][rows] = ordered.astype(keys.dtype)
        return
    positions = np.argsort(encode_tile(keys, order))
    if is_cut:
        positions = np.take(positions, np.arange(targets[0].shape[-1]), axis=1)
    targets[0][rows] = np.take_along_axis(keys, positions, axis=1)
    if len(sources) == 2:
        targets[1][rows] = np.take_along_axis(sources[1][rows].copy(), positions, axis=1)
    elif len(targets) == 2:
        targets[1][rows] = positions


def _own_lines(array: Array, lines: tn.Const[int]) -> Any:
    """Return the index of this block's lines, which are neighbours along the last axis but one."""
    *outer, count, _ = array.shape
    *plane, part = unravel(tn.block_idx.x, (*outer, tn.cdiv(count, lines)))
    return *plane, tn.span(part, lines)


@tn.kernel(block=256, checks=False)
def sort_by_ranks(sources: Arrays, targets: Arrays, order: tn.Const[Order]) -> None:
    """Sort one short line. A warp places a few keys, by counting the keys that precede each."""
    keys, lane = sources[0], tn.i32(tn.thread_idx.x % 32)
    first, size = tn.i32(tn.global_idx.x // 32 * KEYS_PER_WARP), tn.i32(len(keys))
    if first >= size:
        return
    indices = [min(first + n, size - 1) for n in range(KEYS_PER_WARP)]
    own = [encode(keys[index], order) for index in indices]
    ranks = [tn.i32(0)] * KEYS_PER_WARP
    for position in range(lane, size, 32):
        other = encode(keys[position], order)
        ranks = [
            rank + tn.i32((other < key) | (other == key) & (tn.i32(position) < index))
            for rank, key, index in zip(ranks, own, indices)
        ]
    for n, rank in enumerate([tn.warp.reduce(rank, operator.add) for rank in ranks]):
        if lane == n and first + n < size:
            for source, target in zip(sources, targets):
                target[rank] = source[first + n]
