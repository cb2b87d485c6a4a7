"""Which tile of which matrix of a batch a block computes."""

import math
from typing import Any

import tenorite as tn

_BAND = 2048
"""Rows. Blocks that run at one time lie in one band, so that they share their operands in L2."""


def count_tiles(shape: Any, rows: int, columns: int) -> Any:
    return math.prod(shape[:-2]) * tn.cdiv(shape[-2], rows) * tn.cdiv(shape[-1], columns)


def locate(number: int, shape: Any, rows: tn.Const[int], columns: tn.Const[int]) -> Any:
    """A tile's index along the leading axes, its first row, and its first column."""
    down, across = tn.u32(tn.cdiv(shape[-2], rows)), tn.u32(tn.cdiv(shape[-1], columns))
    matrix, tile = divmod(tn.u32(number), down * across)
    band, within = divmod(tile, _BAND // rows * across)
    first = band * (_BAND // rows)
    height: Any = min(down - first, _BAND // rows)
    column, row = divmod(within, height)
    return _unravel(matrix, shape[:-2]), int(first + row) * rows, int(column) * columns


def _unravel(number: Any, shape: Any) -> Any:
    if not shape:
        return ()
    outer, last = divmod(number, tn.u32(shape[-1]))
    return *_unravel(outer, shape[:-1]), int(last)


def broadcast(batch: Any, array: Any) -> Any:
    """An operand's own index along its leading axes."""
    own = batch[len(batch) + 2 - array.ndim :]
    return tuple(at if size > 1 else 0 for at, size in zip(own, array.shape))


def matrix(array: Any, batch: Any) -> Any:
    return array[*broadcast(batch, array), ...]


def in_f32(epilogue: Any) -> Any:
    """The epilogue with its result rounded to `f32`, so that the tile needs no more registers."""
    return lambda value, row, column: tn.f32(epilogue(value, row, column))
