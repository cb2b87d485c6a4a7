"""The epilogue of the warp-specialised kernels, which stores accumulators by `stmatrix` and TMA."""

from typing import Any

import tenorite as tn
from tenorite.ops.type_aliases import Array, DType, Fragment

_PIECE_COLUMNS = 64
"""The width of one TMA store."""
_FIRST_BARRIER = 8
"""Warpgroup `n` synchronises on the named barrier `_FIRST_BARRIER + n`."""


def allocate_staging(dtype: DType) -> tn.Tile:
    """Allocate a double buffer for each of the two consumer warpgroups."""
    return tn.swizzled((2, 2, 64, _PIECE_COLUMNS), dtype)


def store_by_tma(array: Array, origin: Any, acc: Fragment, buffers: tn.Tile) -> None:
    """Write a warpgroup's 64 rows, filling one buffer while TMA drains the other.

    The block must call `tn.tma.wait()` before it exits.
    """
    *outer, column = origin
    pieces = acc.astype(array.dtype).split(_PIECE_COLUMNS)
    is_leader, barrier = tn.thread_idx.x % 128 == 0, _FIRST_BARRIER + tn.thread_idx.x // 128
    for n, piece in enumerate(pieces):
        if is_leader:
            tn.tma.wait(0 if len(pieces) % 2 else 1)
        tn.block.sync(barrier, 128)
        tn.mma.store(buffers[n % 2], piece)
        tn.tma.fence()
        tn.block.sync(barrier, 128)
        if is_leader:
            tn.tma.store(array, (*outer, column + n * _PIECE_COLUMNS), buffers[n % 2])
