"""Finds a block's work from its index in a grid of one axis, which has no low limit on its size."""

import math
from typing import Any

import tenorite as tn


def unravel(index: tn.u32, sizes: Any) -> Any:
    """Return a position in a row-major grid that has a first axis, and then axes of these sizes."""
    if not sizes:
        return (int(index),)
    outer, last = divmod(index, tn.u32(sizes[-1]))
    return *unravel(outer, sizes[:-1]), int(last)


def locate_block(*sizes: int) -> Any:
    """Like `unravel`, for the block's index."""
    return unravel(tn.u32(tn.block_idx.x), sizes)


def locate_in_section(index: int, sizes: Any, section: int) -> Any:
    """Return a position in a grid whose last axis counts the tiles of a matrix.

    The matrices take turns, `section` at a time. If the first tiles take longest, all blocks then
    end at about the same time, and yet those that run together find their matrices in the L2 cache.
    """
    position, tiles, width = tn.u32(index), tn.u32(sizes[-1]), tn.u32(section)
    first, matrices = position // tiles // width * width, tn.u32(math.prod(sizes[:-1]))
    tile, matrix = divmod(position - first * tiles, min(width, matrices - first))
    return *unravel(first + matrix, sizes[1:-1]), int(tile)


def own_indices(sizes: Any, is_persistent: tn.Const[bool]) -> Any:
    """Return the indices of a block's tiles, in a grid of these sizes."""
    if not is_persistent:
        return (tn.block_idx.x,)
    return range(tn.block_idx.x, int(math.prod([tn.u32(n) for n in sizes])), tn.grid_dim.x)
