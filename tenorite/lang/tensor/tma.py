"""Copies of whole tiles by the Tensor Memory Accelerator (TMA), for sm_90 and newer.

One thread starts each copy. The array must be one of the kernel's arguments, of rank 2 to 5, since
the host builds its tensor map at each launch. An instruction copies one panel of the tile.
"""

from collections.abc import Iterable
from typing import Any

from tenorite.lang.control import Const, unroll
from tenorite.lang.tensor.cluster import check_rank
from tenorite.lang.tensor.mbarrier import Barrier, barrier_address
from tenorite.lang.tensor.primitives import (
    check,
    element,
    instruction,
    is_integer,
    require,
    tensor_map,
)
from tenorite.lang.tensor.tiles import CHUNK_BYTES, Tile, as_matrix

__all__ = ["fence", "load", "store", "wait"]

_MAX_BOX_ROWS = 256


def load(
    tile: Tile,
    array: Any,
    origin: tuple[int, ...],
    barrier: Barrier,
    blocks: Iterable[int] | None = None,
) -> None:
    """Start to fill a tile from the array's last two axes, at `origin`, with zeros outside it.

    The copy counts `tile.nbytes` bytes towards the barrier. `blocks`, a tuple or range of ranks in
    the cluster, multicasts it: each of those blocks gets the tile, and counts it on its barrier.
    """
    descriptor, mbarrier = _tensor_map_for(tile, array, origin), barrier_address(barrier)
    to, mask = ("own", ()) if blocks is None else ("multicast", (_multicast_mask(blocks),))
    _copy_panels("cp.async.bulk.tensor.load", tile, origin, (mbarrier, descriptor), *mask, to=to)


def store(array: Any, origin: tuple[int, ...], tile: Tile) -> None:
    """Start to write a tile to the array at `origin`. Elements that fall outside are skipped."""
    descriptor = _tensor_map_for(tile, array, origin)
    check(min(origin) >= 0, IndexError, "a store cannot start at {}", min(origin))
    _copy_panels("cp.async.bulk.tensor.store", tile, origin, (descriptor,))
    instruction("cp.async.bulk.commit_group")


def wait(pending: Const[int] = 0, *, written: Const[bool] = False) -> None:
    """Wait until all but the thread's latest `pending` stores have read their tiles.

    With `written=True`, wait until they have reached the array too. A block must not exit while a
    store is still reading its tile.
    """
    name = "cp.async.bulk.wait_group" if written else "cp.async.bulk.wait_group.read"
    instruction(name, pending=pending)


def fence() -> None:
    """Let TMA and wgmma see what this thread has written to tiles. A barrier must follow."""
    instruction("fence.proxy.async")


def _tensor_map_for(tile: Any, array: Any, origin: Any) -> Any:
    """Check that TMA can copy between the tile and the array, and return the tensor map."""
    layout = as_matrix(tile).layout
    require(
        layout.rows <= _MAX_BOX_ROWS and layout.columns % layout.panel_width == 0,
        "in memory, TMA takes at most {} rows, and a multiple of {} columns; not {} and {}",
        *(_MAX_BOX_ROWS, layout.panel_width, layout.rows, layout.columns),
    )
    descriptor = tensor_map(array, layout.rows, layout.panel_width, layout.transposed)
    message = "TMA does not convert, but the tile is of {} and the array of {}"
    require(tile.dtype == array.dtype, message, tile.dtype, array.dtype)
    is_index = isinstance(origin, tuple) and all([is_integer(index) for index in origin])
    message = "the origin needs an integer for each of the array's {} axes, not {}"
    require(is_index and len(origin) == array.ndim, message, array.ndim, origin)
    start, chunk = origin[-2 if layout.transposed else -1], CHUNK_BYTES // tile.dtype.itemsize
    message = "along memory, TMA starts at a multiple of {} elements, not at {}"
    check(start % chunk == 0, ValueError, message, chunk, start)
    for index in origin:
        _check_coordinate(index)
    return descriptor


def _check_coordinate(index: Any) -> None:
    check((index >= -(2**31)) & (index < 2**31), IndexError, "TMA cannot reach index {}", index)


def _copy_panels(name: str, tile: Tile, origin: Any, handles: Any, *mask: Any, **to: Any) -> None:
    """Issue an instruction for each panel. Its coordinates go from the innermost axis outwards."""
    layout = tile.layout
    row, column = layout.orient(*origin[-2:])
    for panel in unroll(range(layout.columns // layout.panel_width)):
        address = element(tile.memory, tile.start + panel * layout.panel_stride)
        coordinates = column + panel * layout.panel_width, row, *origin[-3::-1]
        instruction(name, address, *handles, *coordinates, *mask, rank=len(origin), **to)


def _multicast_mask(blocks: Any) -> Any:
    mask = 0
    for rank in unroll(blocks):
        check_rank(rank)
        mask |= 1 << rank
    return mask
