"""How the warp-specialised kernels write their results."""

from typing import Any

import tenorite as tn

PIECE = 64
"""Columns that go out at a time."""
_FIRST_BARRIER = 8


def staging(groups: tn.Const[int], dtype: Any) -> tn.Tile:
    """Two buffers for each warpgroup: it fills one while TMA empties the other."""
    return tn.swizzled((groups, 2, 64, PIECE), dtype)


def store_by_tma(array: Any, origin: Any, fragment: tn.mma.Fragment, buffers: tn.Tile) -> None:
    """A warpgroup's 64 rows. The block must not end before `tn.tma.wait()`."""
    *outer, column = origin
    pieces = fragment.astype(array.dtype).split(PIECE)
    is_leader, meeting = tn.thread_idx.x % 128 == 0, _FIRST_BARRIER + tn.thread_idx.x // 128
    for n, piece in enumerate(pieces):
        if is_leader:
            tn.tma.wait(0 if len(pieces) % 2 else 1)
        tn.block.sync(meeting, 128)
        tn.mma.store(buffers[n % 2], piece)
        tn.tma.fence()
        tn.block.sync(meeting, 128)
        if is_leader:
            tn.tma.store(array, (*outer, column + n * PIECE), buffers[n % 2])
