"""What the GEMM kernels share: the tile scheduler, batch indexing, and the user's epilogue."""

import math
from typing import Any

import tenorite as tn
from tenorite.ops.type_aliases import Array, Epilogue, Fragment, Shape

_GROUP_ROWS = 2048
"""Tiles are ordered down the columns of a group of this many rows, and then group by group.

Blocks that run together then share operands in L2. CUTLASS calls this a thread block swizzle.
"""


def count_tiles(shape: Shape, tile_m: int, tile_n: int) -> int:
    return math.prod(shape[:-2]) * tn.cdiv(shape[-2], tile_m) * tn.cdiv(shape[-1], tile_n)


def locate_tile(index: int, shape: Shape, tile_m: tn.Const[int], tile_n: tn.Const[int]) -> Any:
    """Return the batch index, the first row and the first column of a tile of the result."""
    batch, i, j = find_tile(index, shape, tile_m, tile_n)
    return batch, i * tile_m, j * tile_n


def find_tile(index: int, shape: Shape, tile_m: tn.Const[int], tile_n: tn.Const[int]) -> Any:
    """Return the batch index of a tile of the result, and its row and column among the tiles."""
    tiles_m, tiles_n = tn.u32(tn.cdiv(shape[-2], tile_m)), tn.u32(tn.cdiv(shape[-1], tile_n))
    matrix, tile = divmod(tn.u32(index), tiles_m * tiles_n)
    group_tiles = _GROUP_ROWS // tile_m
    tallest: Any = min(tiles_m, group_tiles)
    group, within = divmod(tile, tallest * tiles_n)
    first = group * group_tiles
    height: Any = min(tiles_m - first, group_tiles)
    column, row = divmod(within, height)
    return _unravel_u32(matrix, shape[:-2]), int(first + row), int(column)


def _unravel_u32(linear: tn.u32, shape: Shape) -> Any:
    if not shape:
        return ()
    outer, last = divmod(linear, tn.u32(shape[-1]))
    return *_unravel_u32(outer, shape[:-1]), int(last)


def batch_index(array: Array, batch: Shape) -> Shape:
    """Convert the result's batch index to an operand's, whose leading axes may be broadcast."""
    indices = batch[len(batch) + 2 - array.ndim :]
    return tuple(index if size > 1 else 0 for index, size in zip(indices, array.shape))


def batch_matrix(array: Array, batch: Shape) -> Any:
    return array[*batch_index(array, batch), ...]


def apply_epilogue(epilogue: Epilogue, acc: Fragment, origin: Any, c: Any) -> Fragment:
    """Apply the user's epilogue, if any. It is rounded to `f32`, to need no more registers."""
    if epilogue is None:
        return acc
    return acc.map_indexed(lambda *args: tn.f32(epilogue(*args)), origin, c.shape[-2:])
