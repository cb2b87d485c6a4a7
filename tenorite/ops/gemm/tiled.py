"""The tile kernels of a matrix product: the product itself, split-K's sum, and an aligning copy."""

from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.gemm.scaling import scaled
from tenorite.ops.gemm.tiling import batch_matrix, count_tiles, find_tile
from tenorite.ops.type_aliases import Array, DType, Epilogue


def accumulator_dtype(dtype: DType) -> Any:
    return tn.f64 if dtype == tn.f64 else tn.i32 if dtype.kind in "iu" else tn.f32


def finish(
    total: Any, out: Any, rows: slice, columns: slice, epilogue: Epilogue, period: int | None
) -> None:
    """Apply the epilogue to a tile of sums, and store it in the matrix `out`.

    If that matrix is a stack of the caller's matrices, `period` is the number of rows in each.
    """
    if epilogue is not None:
        row, column = np.arange(out.shape[0])[rows], np.arange(out.shape[1])[columns]
        if period is not None:
            row = row % period
        values = np.vectorize(epilogue)(total, row[:, None], column)
        total = values if total.dtype == tn.i32 else values.astype(total.dtype)
    out[rows, columns] = total


@tn.tile_kernel
def gemm(
    a: Array,
    b: Array,
    c: Array,
    epilogue: Epilogue,
    period: int | None,
    split_steps: tn.u32 | None,
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    tile_k: tn.Const[int],
    is_swapped: tn.Const[bool],
    scales: Any = None,
) -> None:
    """Compute `a @ b.mT`. Each block takes tiles of the result in turn, so any grid will do.

    With `split_steps`, the first axis of `c` gets the partial sums of so many spans of the inner
    axis each. With `is_swapped`, a tile is computed as its transpose, so that the columns fill the
    64 rows of a wgmma instruction, and a few rows become its narrow side.
    """
    for index in range(tn.block_idx.x, count_tiles(c.shape, tile_m, tile_n), tn.grid_dim.x):
        with tn.unchecked():
            batch, i, j = find_tile(index, c.shape, tile_m, tile_n)
            x, y, out = batch_matrix(a, batch), batch_matrix(b, batch), batch_matrix(c, batch)
        rows, columns = tn.span(i, tile_m), tn.span(j, tile_n)
        first, last = 0, tn.cdiv(a.shape[-1], tile_k)
        if split_steps is not None:
            first = int(tn.u32(batch[0]) * split_steps)
            last = min(first + int(split_steps), last)
        place = out[rows, columns]
        total = np.zeros_like(place.T if is_swapped else place, accumulator_dtype(a.dtype))
        for step in range(first, last):
            inner = tn.span(step, tile_k)
            if is_swapped:
                total += y[columns, inner] @ x[rows, inner].T
            else:
                total += x[rows, inner] @ y[columns, inner].T
        if a.dtype == tn.f32:
            # Otherwise wide stores fix the sums' registers, in the same banks as the operands'.
            total = total + 0
        sums = scaled(total.T if is_swapped else total, scales, batch, rows, columns)
        finish(sums, out, rows, columns, epilogue, period)


@tn.tile_kernel
def add_partials(
    partials: Array,
    c: Array,
    epilogue: Epilogue,
    period: int | None,
    tile_splits: tn.Const[int],
    tile_m: tn.Const[int],
    tile_n: tn.Const[int],
    scales: Any = None,
) -> None:
    """Sum `partials` over its first axis, in an order that is the same at every run."""
    with tn.unchecked():
        batch, i, j = find_tile(tn.block_idx.x, c.shape, tile_m, tile_n)
        terms, out = partials[:, *batch, ...], c[*batch, ...]
    rows, columns = tn.span(i, tile_m), tn.span(j, tile_n)
    total = np.zeros_like(out[rows, columns], partials.dtype)
    for splits in tn.spans(len(partials), tile_splits):
        total += terms[splits, rows, columns].sum(axis=0)
    finish(scaled(total, scales, batch, rows, columns), out, rows, columns, epilogue, period)


@tn.tile_kernel
def repack(source: Array, target: Array, tile_m: tn.Const[int], tile_n: tn.Const[int]) -> None:
    """Copy matrices to others of the same shape, with any strides."""
    with tn.unchecked():
        batch, i, j = find_tile(tn.block_idx.x, source.shape, tile_m, tile_n)
        old, new = source[*batch, ...], target[*batch, ...]
    rows, columns = tn.span(i, tile_m), tn.span(j, tile_n)
    new[rows, columns] = old[rows, columns]
