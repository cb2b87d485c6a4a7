"""Copies of whole tiles by the copy engine, for sm_90 and newer. One thread starts each.

The array is one of the kernel's arguments, of rank 2 to 5. Each launch builds its tensor map.
"""

from collections.abc import Iterable
from typing import Any

from tenorite.lang.control import Const, unroll
from tenorite.lang.tensor.cluster import check_rank
from tenorite.lang.tensor.mbarrier import Barrier, word_of
from tenorite.lang.tensor.primitives import (
    check,
    element,
    instruction,
    is_integer,
    require,
    tensor_map,
)
from tenorite.lang.tensor.tiles import CHUNK, Tile, matrix

__all__ = ["fence", "load", "store", "wait"]

_MOST_ROWS = 256


def load(
    tile: Tile,
    array: Any,
    origin: tuple[int, ...],
    barrier: Barrier,
    blocks: Iterable[int] | None = None,
) -> None:
    """Start to fill a tile from the array's last two axes, at `origin`, with zeros outside it.

    The barrier is told of `tile.nbytes` bytes. With `blocks`, a tuple or range of ranks in the
    cluster, each of those blocks gets the tile, and its own barrier is told.
    """
    described, word = _described(tile, array, origin), word_of(barrier)
    to, mask = ("own", ()) if blocks is None else ("multicast", (_mask(blocks),))
    for panel in unroll(range(tile._layout.columns // tile._layout.panel)):
        place, corner = _box(tile, origin, panel)
        name = "cp.async.bulk.tensor.load"
        instruction(name, place, word, described, *corner, *mask, rank=len(origin), to=to)


def store(array: Any, origin: tuple[int, ...], tile: Tile) -> None:
    """Start to write a tile to the array at `origin`, less the elements that would fall outside."""
    described = _described(tile, array, origin)
    check(min(origin) >= 0, IndexError, "a store cannot start at {}", min(origin))
    for panel in unroll(range(tile._layout.columns // tile._layout.panel)):
        place, corner = _box(tile, origin, panel)
        instruction("cp.async.bulk.tensor.store", place, described, *corner, rank=len(origin))
    instruction("cp.async.bulk.commit_group")


def wait(pending: Const[int] = 0, *, written: Const[bool] = False) -> None:
    """Wait until all but the thread's latest `pending` stores have read their tiles.

    With `written=True`, wait until they have reached the array too. A block must not end first.
    """
    name = "cp.async.bulk.wait_group" if written else "cp.async.bulk.wait_group.read"
    instruction(name, pending=pending)


def fence() -> None:
    """Let TMA and wgmma see what this thread has written to tiles. A barrier must follow."""
    instruction("fence.proxy.async")


def _described(tile: Any, array: Any, origin: Any) -> Any:
    laid = matrix(tile)._layout
    require(
        laid.rows <= _MOST_ROWS and laid.columns % laid.panel == 0,
        "in memory, TMA takes at most {} rows, and a multiple of {} columns; not {} and {}",
        *(_MOST_ROWS, laid.panel, laid.rows, laid.columns),
    )
    described = tensor_map(array, laid.rows, laid.panel, laid.transposed)
    message = "TMA does not convert, but the tile is of {} and the array of {}"
    require(tile.dtype == array.dtype, message, tile.dtype, array.dtype)
    is_index = isinstance(origin, tuple) and all([is_integer(each) for each in origin])
    message = "the origin needs an integer for each of the array's {} axes, not {}"
    require(is_index and len(origin) == array.ndim, message, array.ndim, origin)
    start, chunk = origin[-2 if laid.transposed else -1], CHUNK // tile.dtype.itemsize
    message = "along memory, TMA starts at a multiple of {} elements, not at {}"
    check(start % chunk == 0, ValueError, message, chunk, start)
    for each in origin:
        check(-(2**31) <= each < 2**31, IndexError, "TMA cannot reach index {}", each)
    return described


def _box(tile: Any, origin: Any, panel: int) -> Any:
    """A panel's place, and its corner in the array from the dense axis outwards."""
    laid = tile._layout
    row, column = tile._turned(*origin[-2:])
    place = element(tile._memory, tile._start + panel * laid.panel_stride)
    return place, (column + panel * laid.panel, row, *origin[-3::-1])


def _mask(blocks: Any) -> Any:
    mask = 0
    for rank in unroll(blocks):
        check_rank(rank)
        mask |= 1 << rank
    return mask
