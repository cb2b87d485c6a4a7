"""Copies from global to shared memory that pass no registers, for sm_80 and newer.

A thread starts copies, commits them as a group, and later waits for its own groups. Other threads
may read the result after a barrier that follows the wait.
"""

from typing import Any

from tenorite.lang.arrays import store
from tenorite.lang.control import Const, unchecked, unroll
from tenorite.lang.scalars import i32, u32, u64
from tenorite.lang.tensor.primitives import (
    address,
    check,
    element,
    instruction,
    moved,
    require,
    thread_number,
)
from tenorite.lang.tensor.tiles import CHUNK, Tile, matrix
from tenorite.lang.vector import Vector

__all__ = ["commit", "copy", "load", "prefetch", "wait"]


def copy(target: Any, index: Any, source: Any, source_index: Any, width: Const[int]) -> None:
    """Start to copy `width` neighbours, of 4, 8 or 16 bytes in all, and aligned to that."""
    to, origin = element(target, index, width), element(source, source_index, width)
    message = "copy() does not convert, but these arrays are of {} and {}"
    require(to.dtype == origin.dtype, message, to.dtype, origin.dtype)
    size = width * to.dtype.itemsize
    require(size in (4, 8, 16), "a copy is of 4, 8 or 16 bytes, not {}", size)
    fits = (address(to, ()) | address(origin, ())) % size == 0
    dense = width == 1 or _is_dense(target) & _is_dense(source)
    check(
        fits & dense, ValueError, "both ends of a copy must be dense, and aligned to {} bytes", size
    )
    instruction("cp.async", to, origin, size, size=size)


def load(
    tile: Tile,
    array: Any,
    origin: tuple[int, int],
    threads: Const[int],
    *,
    aligned: Const[bool] = False,
) -> None:
    """Start to fill a tile from a 2-D array, at `origin`. What lies outside the array is zero.

    The work is shared by `threads` threads, from a multiple of that on. It is fastest if the
    array's rows, or for a transposed tile its columns, are dense, and start and end on multiples
    of 16 bytes, as the origin does. `aligned=True` promises that, which spares a branch.
    """
    require(getattr(array, "ndim", 0) == 2, "load() needs a 2-D array, not {}", array)
    message = "load() does not convert, but the tile is of {} and the array of {}"
    require(matrix(tile).dtype == array.dtype, message, tile.dtype, array.dtype)
    require(0 < threads <= 1024, "the number of threads is from 1 to 1024, not {}", threads)
    row, column = origin
    if tile._layout.transposed:
        _fill(tile.T, array.T, column, row, threads, aligned)
    else:
        _fill(tile, array, row, column, threads, aligned)


def commit() -> None:
    """Make a group of the thread's copies that are in none yet. It may be empty."""
    instruction("cp.async.commit_group")


def wait(pending: Const[int] = 0) -> None:
    """Wait for all but the thread's latest `pending` groups."""
    instruction("cp.async.wait_group", pending=pending)


def prefetch(array: Any, index: Any) -> None:
    """Start to bring an element into the L2 cache, on any GPU. Outside, it does nothing."""
    require(getattr(array, "ndim", 0) > 0, "prefetch() needs an array, not {}", array)
    parts = index if isinstance(index, tuple) else (index,)
    numbers = array.real if array.dtype.kind == "c" else array
    if all([0 <= at < size for at, size in zip(parts, array.shape)]):
        with unchecked():
            instruction("prefetch", element(numbers, index, 1))


def _stride(array: Any, axis: Const[int]) -> Any:
    """In bytes."""
    step = tuple(int(each == axis) for each in range(array.ndim))
    return address(array, step) - address(array, (0,) * array.ndim)


def _is_dense(array: Any) -> Any:
    return _stride(array, array.ndim - 1) == array.dtype.itemsize


def _fill(
    tile: Any, array: Any, top: int, left: int, threads: Const[int], aligned: Const[bool]
) -> None:
    (rows, columns), size = tile.shape, tile.dtype.itemsize
    across = columns * size // CHUNK
    low_bits = (address(array, (0, 0)) | _stride(array, 0) | left * size) % CHUNK
    is_wide = _is_dense(array) & (low_bits == 0)
    is_whole = is_wide & (array.shape[1] * size % CHUNK == 0)
    if aligned:
        check(is_whole, ValueError, "this array or this origin is not aligned to 16 bytes")
    with unchecked():
        if threads % across == rows * across % threads == 0 and (aligned or is_whole):
            _fill_evenly(tile, array, top, left, threads // across)
        else:
            _fill_anyhow(tile, array, top, left, threads, is_wide)


def _fill_evenly(tile: Any, array: Any, top: int, left: int, step: Const[int]) -> None:
    """With no branch, so that ptxas can spread it among the instructions around it."""
    (rows, columns), size = tile.shape, tile.dtype.itemsize
    chunk = CHUNK // size
    down, across = divmod(thread_number() % (step * columns // chunk), columns // chunk)
    own = moved(moved(array, (down, across * chunk)), (top, left))
    has_column = u64(left + across * chunk) < u64(array.shape[1])
    for row in unroll(range(0, rows, step)):
        # Rows that are eight apart are swizzled alike.
        offset = (
            tile._offset(down + u32(row % 8), across * chunk) + u32(row & -8) * tile._layout.panel
        )
        inside = has_column & (u64(top + down + row) < u64(len(array)))
        instruction("cp.async.if", element(tile._memory, offset), moved(own, (row, 0)), inside)


def _fill_anyhow(
    tile: Any, array: Any, top: int, left: int, threads: Const[int], is_wide: bool
) -> None:
    (rows, columns), size = tile.shape, tile.dtype.itemsize
    chunk, at = CHUNK // size, thread_number() % threads
    while at < rows * columns // chunk:
        y, x = divmod(at * chunk, columns)
        offset, line = tile._offset(y, x), moved(array, (top + y, left + x))
        width = array.shape[1] * (0 <= top + y < len(array))
        start, end = [i32(min(max(edge - left - x, 0), chunk)) for edge in (0, width)]
        if is_wide:
            filled = (end - start) * size
            instruction("cp.async", element(tile._memory, offset), line, filled, size=CHUNK)
        else:
            zero = tile.dtype.type(0)
            numbers = [
                element(line, (0, n))[()] if start <= n < end else zero for n in range(chunk)
            ]
            store(tile._memory, offset, Vector(*numbers))
        at += threads
