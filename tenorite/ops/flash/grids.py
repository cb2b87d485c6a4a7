"""Finds a block's work from its index in a grid of one axis, which has no low limit on its size."""

from typing import Any

import tenorite as tn


def _unravel(index: tn.u32, sizes: Any) -> Any:
    if not sizes:
        return (int(index),)
    outer, last = divmod(index, tn.u32(sizes[-1]))
    return *_unravel(outer, sizes[:-1]), int(last)


def locate_block(*sizes: int) -> Any:
    """Return the block's position in a row-major grid that has a first axis, and then these."""
    return _unravel(tn.u32(tn.block_idx.x), sizes)


def locate_in_section(sizes: Any, tiles: int, section: int) -> Any:
    """Like `locate_block(*sizes, tiles)`, but the matrices take turns, `section` at a time.

    If the first tiles take longest, all blocks then end at about the same time, and yet the blocks
    that run together read few enough matrices to find them in the L2 cache.
    """
    index, count, width = tn.u32(tn.block_idx.x), tn.u32(tiles), tn.u32(section)
    first = index // count // width * width
    tile, matrix = divmod(index - first * count, min(width, tn.u32(tn.grid_dim.x) // count - first))
    return *_unravel(first + matrix, sizes), int(tile)
