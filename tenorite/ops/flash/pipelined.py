"""Attention by `mma.sync` and `cp.async`, for sm_80, as in FlashAttention-2 (Dao, 2023).

Each warp owns some of a tile's queries. A tile of V loads while `Q @ K.T` is computed, and the
next tile of K while `P @ V` is.
"""

import tenorite as tn
from tenorite.ops.flash.exact import attend_in_f64, is_finite
from tenorite.ops.flash.softmax import TILE_QUERIES, OnlineSoftmax, Scale, apply_mask, locate_tile
from tenorite.ops.type_aliases import Array

TILE_KEYS, THREADS = 64, 128
_WARP_QUERIES = TILE_QUERIES * 32 // THREADS


@tn.kernel(block=THREADS, checks=False)
def attend(
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    scale: Scale,
    causal: tn.Const[bool],
    dim: tn.Const[int],
    aligned: tn.Const[bool],
) -> None:
    queries = tn.swizzled((TILE_QUERIES, dim), q.dtype)
    keys, values = tn.swizzled((TILE_KEYS, dim), q.dtype), tn.swizzled((TILE_KEYS, dim), q.dtype)
    tile, warp = locate_tile(tn.block_idx.x, q, k, causal), tn.thread_idx.x // 32
    warp_queries = queries.part((_WARP_QUERIES, dim), warp, 0)
    row, key_count = tile.first_row + warp * _WARP_QUERIES, tile.key_count

    def start_load(target: tn.Tile, array: Array, head: int, first: int) -> None:
        tn.async_copy.load(target, array[tile.batch, head], (first, 0), THREADS, aligned=aligned)
        tn.async_copy.commit()

    def wait_for_loads() -> None:
        tn.async_copy.wait()
        tn.barrier()

    start_load(queries, q, tile.head, tile.first_row)
    start_load(keys, k, tile.kv_head, 0)
    acc = tn.mma.zeros((_WARP_QUERIES, dim))
    softmax = OnlineSoftmax.start(acc)
    for key in range(0, key_count, TILE_KEYS):
        wait_for_loads()
        start_load(values, v, tile.kv_head, key)
        scores = scale.apply_early(tn.mma.multiply(warp_queries, keys.T))
        wait_for_loads()
        if key + TILE_KEYS < key_count:
            start_load(keys, k, tile.kv_head, key + TILE_KEYS)
        if key + TILE_KEYS > (min(key_count, row + 1) if causal else key_count):
            scores = apply_mask(scores, row, key, key_count, causal)
        softmax, weights, correction = softmax.update(scores, scale)
        acc = tn.mma.multiply(weights.astype(q.dtype), values, acc * correction)
    tn.async_copy.wait()
    result = softmax.normalise(acc)
    if is_finite(result):
        result.store(out[tile.batch, tile.head], (row, 0))
    else:
        attend_in_f64((q, k, v, out), tile, range(row, row + _WARP_QUERIES), scale, causal, dim)
