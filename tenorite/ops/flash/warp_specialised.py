"""Attention by TMA and wgmma, for sm_90, as in FlashAttention-3 (Shah et al., 2024).

A producer warpgroup loads tiles, and two consumer warpgroups compute 64 queries each. The softmax
must not keep the tensor cores waiting. So it overlaps the `P @ V` of the previous keys, and the
consumers take turns to issue their products, which the paper calls ping-pong scheduling.

Consumer `n` waits for its turn on the named barrier `1 + n`, and votes on barrier `3 + n`.
"""

from typing import Any

import tenorite as tn
from tenorite.ops.epilogue import allocate_staging, store_by_tma
from tenorite.ops.flash.exact import attend_in_f64, is_finite
from tenorite.ops.flash.softmax import TILE_QUERIES, OnlineSoftmax, Scale, apply_mask, locate_tile
from tenorite.ops.type_aliases import Array

TILE_KEYS, STAGES, THREADS = 128, 2, 384


@tn.kernel(block=THREADS, checks=False)
def attend(
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    scale: Scale,
    causal: tn.Const[bool],
    dim: tn.Const[int],
    tma_epilogue: tn.Const[bool],
) -> None:
    def make_stages(stages: tn.Const[int], rows: tn.Const[int]) -> Any:
        return tn.swizzled((stages, rows, dim), q.dtype), tn.mbarrier.pipeline(stages, warps=8)

    queries, q_pipe = make_stages(1, TILE_QUERIES)
    keys, k_pipe = make_stages(STAGES, TILE_KEYS)
    values, v_pipe = make_stages(STAGES, TILE_KEYS)
    staging = allocate_staging(out.dtype) if tma_epilogue else None
    votes = tn.shared((2, 2, 4), tn.u8)
    tile_count = q.shape[0] * q.shape[1] * tn.cdiv(q.shape[2], TILE_QUERIES)
    tile_indices, warpgroup = range(tn.block_idx.x, tile_count, tn.grid_dim.x), tn.wgmma.group()

    def load(tiles: tn.Tile, pipe: Any, step: Any, array: Array, *origin: int) -> None:
        stage, barrier = pipe.fill(step, tiles[0].nbytes)
        tn.tma.load(tiles[stage], array, (*origin, 0), barrier)

    def produce() -> None:
        step = tn.u32(0)
        for q_step, index in enumerate(tile_indices):
            tile = locate_tile(index, q, k, causal)
            load(queries, q_pipe, q_step, q, tile.batch, tile.head, tile.first_row)
            # The keys go backwards, so that the only ones that need a mask come first.
            for key in range((tile.key_count - 1) // TILE_KEYS * TILE_KEYS, -1, -TILE_KEYS):
                load(keys, k_pipe, step, k, tile.batch, tile.kv_head, key)
                load(values, v_pipe, step, v, tile.batch, tile.kv_head, key)
                step += 1

    def warpgroup_all(condition: bool, consumer: int, q_step: int) -> bool:
        """Return whether it holds in all four warps. Slots alternate, so one barrier is enough."""
        slots = votes[consumer, q_step % 2]
        slots[tn.thread_idx.x // 32 % 4] = condition
        tn.block.sync(3 + consumer, 128)
        # After a vote or a shuffle, ptxas knows that a branch keeps the warp together.
        return tn.warp.all(slots[tn.thread_idx.x % 4] != 0)

    def consume(consumer: int) -> None:
        q_part, step = queries[0].part((64, dim), consumer, 0), tn.u32(0)
        if consumer == 1:
            tn.block.arrive(1, 256)  # consumer 0 has the first turn
        for q_step, index in enumerate(tile_indices):
            tile = locate_tile(index, q, k, causal)
            row, steps = tile.first_row + 64 * consumer, tn.cdiv(tile.key_count, TILE_KEYS)
            acc = tn.wgmma.zeros((64, dim)).result()
            q_pipe.wait(q_step)
            qk = tn.wgmma.multiply(q_part, keys[k_pipe.wait(step)].T)
            scores = scale.apply_early(qk.result())
            k_pipe.release(step, fence=False)
            scores = apply_mask(scores, row, (steps - 1) * TILE_KEYS, tile.key_count, causal)
            softmax, weights, _ = OnlineSoftmax.start(acc).update(scores, scale)
            p = weights.astype(q.dtype)
            for _ in range(1, steps):
                next_keys = keys[k_pipe.wait(step + 1)]
                tn.block.sync(1 + consumer, 256)
                qk = tn.wgmma.multiply(q_part, next_keys.T)
                pv = tn.wgmma.multiply(p, values[v_pipe.wait(step)], acc)
                tn.block.arrive(2 - consumer, 256)
                scores = scale.apply_early(qk.result(pending=1))
                k_pipe.release(step + 1, fence=False)
                softmax, weights, correction = softmax.update(scores, scale)
                acc = pv.result()
                v_pipe.release(step, fence=False)
                acc, p = acc * correction, weights.astype(q.dtype)
                step += 1
            q_pipe.release(q_step, fence=False)
            acc = tn.wgmma.multiply(p, values[v_pipe.wait(step)], acc).result()
            v_pipe.release(step, fence=False)
            step += 1
            result = softmax.normalise(acc)
            if not warpgroup_all(is_finite(result), consumer, q_step):
                first = row + tn.warp.shuffle(tn.thread_idx.x // 32 % 4, 0) * 16
                attend_in_f64((q, k, v, out), tile, range(first, first + 16), scale, causal, dim)
            elif staging is None:
                result.store(out[tile.batch, tile.head], (row, 0))
            else:
                store_by_tma(out, (tile.batch, tile.head, row, 0), result, staging[consumer])
        tn.tma.wait()

    if warpgroup == 0:
        tn.wgmma.shrink_registers(40)
        if tn.thread_idx.x == 0:
            produce()
    else:
        tn.wgmma.grow_registers(232)
        consume((warpgroup - 1) & 1)
