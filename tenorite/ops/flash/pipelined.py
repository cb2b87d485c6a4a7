"""Attention by `mma.sync`. Values arrive while scores are made, and keys while they are used."""

from typing import Any

import tenorite as tn
from tenorite.ops.flash.exact import attend_exactly, is_finite
from tenorite.ops.flash.softmax import ROWS, Scale, Softmax, locate, masked, scaled

KEYS, THREADS = 64, 128
_PART = ROWS * 32 // THREADS
"""Queries for each warp."""


@tn.kernel(block=THREADS, checks=False)
def attend(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    scale: Scale,
    causal: tn.Const[bool],
    dim: tn.Const[int],
    aligned: tn.Const[bool],
) -> None:
    queries = tn.swizzled((ROWS, dim), q.dtype)
    keys, values = tn.swizzled((KEYS, dim), q.dtype), tn.swizzled((KEYS, dim), q.dtype)
    tile, warp = locate(tn.block_idx.x, q, k, causal), tn.thread_idx.x // 32
    own, row = queries.part((_PART, dim), warp, 0), tile.row + warp * _PART

    def fetch(into: tn.Tile, array: Any, head: int, first: int) -> None:
        tn.async_copy.load(into, array[tile.batch, head], (first, 0), THREADS, aligned=aligned)
        tn.async_copy.commit()

    def arrive() -> None:
        tn.async_copy.wait()
        tn.barrier()

    fetch(queries, q, tile.head, tile.row)
    fetch(keys, k, tile.key_head, 0)
    total = tn.mma.zeros((_PART, dim))
    softmax = Softmax.start(total)
    for key in range(0, tile.keys, KEYS):
        arrive()
        fetch(values, v, tile.key_head, key)
        scores = scaled(tn.mma.multiply(own, keys.T), scale)
        arrive()
        if key + KEYS < tile.keys:
            fetch(keys, k, tile.key_head, key + KEYS)
        if key + KEYS > (min(tile.keys, row + 1) if causal else tile.keys):
            scores = masked(scores, row, key, tile.keys, causal)
        softmax, weights, factor = softmax.add(scores, scale)
        total = tn.mma.multiply(weights.astype(q.dtype), values, total * factor)
    tn.async_copy.wait()
    result = softmax.normalise(total)
    if is_finite(result):
        result.store(out[tile.batch, tile.head], (row, 0))
    else:
        attend_exactly((q, k, v, out), tile, range(row, row + _PART), scale, causal, dim)
