"""The tile kernels of a grouped product, and of the gradient of its matrices."""

from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.gemm.tiled import accumulator_dtype
from tenorite.ops.gemm.tiling import find_tile
from tenorite.ops.type_aliases import Array, Array1

_GROUPS_AT_ONCE = 256


def _find_group(ends: Array1, row_count: int, tile: int, tile_m: tn.Const[int]) -> Any:
    """Return the group that has a tile of rows, and the number of tiles in the groups before it.

    Each group starts a new tile. Past the last group, the result is `len(ends)`.
    """
    group, before, counted = 0, 0, 0
    for part in tn.spans(len(ends), _GROUPS_AT_ONCE):
        numbers, stops = np.arange(len(ends))[part], ends[part].astype(tn.i64)
        starts = np.where(numbers > 0, ends[np.maximum(numbers - 1, 0)], 0)
        if np.any((stops < starts) | (stops > row_count)):
            raise ValueError("grouped_matmul: ends must rise from 0 to at most the rows of a")
        tiles = ((stops - starts + (tile_m - 1)) // tile_m).astype(tn.i32)
        running = np.cumsum(tiles, dtype=tn.i32) + tn.i32(counted)
        is_before = running <= tile
        group += int(np.sum(is_before, dtype=tn.i32))
        before = max(before, int(np.where(is_before, running, 0).max()))
        counted = before if group == part.stop else tile + 1  # later parts are then only checked
    return group, before


def _multiply_tile(
    a: Array,
    b: Array,
    c: Array,
    group: int,
    start: int,
    stop: int,
    index: int,
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Compute one of a group's tiles. The rows after the last end have no inner axis."""
    with tn.unchecked():
        _, i, j = find_tile(index, (stop - start, c.shape[1]), tile_m, tile_n)
        top, columns = start + i * tile_m, tn.span(j, tile_n)
        rows = slice(top, min(top + tile_m, stop))
        total = np.zeros_like(c[rows, columns], accumulator_dtype(a.dtype))
        for step in range(tn.cdiv(a.shape[1], tile_k) if group < len(b) else 0):
            inner = tn.span(step, tile_k)
            total += a[rows, inner] @ b[group, inner, columns]
        c[rows, columns] = total


@tn.tile_kernel
def multiply_groups(
    a: Array,
    b: Array,
    ends: Array1,
    c: Array,
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Compute one tile of one group's product. There may be more blocks than tiles."""
    with tn.unchecked():
        column_tiles = tn.cdiv(c.shape[1], tile_n)
        group, before = _find_group(ends, len(a), tn.block_idx.x // column_tiles, tile_m)
        start = int(ends[group - 1]) if group else 0
        stop = int(ends[group]) if group < len(ends) else len(a)
        index = tn.block_idx.x - before * column_tiles
        if index < tn.cdiv(stop - start, tile_m) * column_tiles:
            _multiply_tile(a, b, c, group, start, stop, index, tile_m, tile_n, tile_k)


@tn.tile_kernel
def walk_groups(
    a: Array,
    b: Array,
    ends: Array1,
    c: Array,
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Compute the same as `multiply_groups`, with blocks that take the groups' tiles in turn.

    A tile's loads then overlap the store of the one before, but each block visits every group.
    """
    with tn.unchecked():
        index, start, column_tiles = tn.block_idx.x, 0, tn.cdiv(c.shape[1], tile_n)
        for group in range(len(ends) + 1):
            stop = int(ends[group]) if group < len(ends) else len(a)
            if not start <= stop <= len(a):
                raise ValueError("grouped_matmul: ends must rise from 0 to at most the rows of a")
            count = tn.cdiv(stop - start, tile_m) * column_tiles
            while index < count:
                _multiply_tile(a, b, c, group, start, stop, index, tile_m, tile_n, tile_k)
                index += tn.grid_dim.x
            index, start = index - count, stop


@tn.tile_kernel
def sum_groups(
    a: Array,
    b: Array,
    ends: Array1,
    c: Array,
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Compute one tile of `a[rows].T @ b[rows]`, for one group's rows."""
    with tn.unchecked():
        (group,), i, j = find_tile(tn.block_idx.x, c.shape, tile_m, tile_n)
        start, stop = int(ends[group - 1]) if group else 0, int(ends[group])
        if not 0 <= start <= stop <= len(a):
            raise ValueError("grouped_matmul: ends must rise from 0 to at most the rows of a")
        rows, columns = tn.span(i, tile_m), tn.span(j, tile_n)
        total = np.zeros_like(c[group, rows, columns], accumulator_dtype(a.dtype))
        for inner in tn.spans(stop, tile_k, start=start):
            total += a[inner, rows].T @ b[inner, columns]
        c[group, rows, columns] = total
