"""Attention for sm_90. One warpgroup fetches tiles by TMA, and two compute 64 queries each.

The softmax must not keep the tensor cores waiting. So it runs while the last keys' values are
still being added, and the two warpgroups take turns to start their products.
"""

from typing import Any

import tenorite as tn
from tenorite.ops.epilogue import staging, store_by_tma
from tenorite.ops.flash.exact import attend_exactly, is_finite
from tenorite.ops.flash.softmax import ROWS, Scale, Softmax, locate, masked, scaled

KEYS, STAGES, THREADS = 128, 2, 384


@tn.kernel(block=THREADS, checks=False)
def attend(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    scale: Scale,
    causal: tn.Const[bool],
    dim: tn.Const[int],
    by_tma: tn.Const[bool],
) -> None:
    queries, q_ring = tn.swizzled((1, ROWS, dim), q.dtype), tn.mbarrier.pipeline(1, warps=8)
    keys, k_ring = tn.swizzled((STAGES, KEYS, dim), q.dtype), tn.mbarrier.pipeline(STAGES, warps=8)
    values, v_ring = tn.swizzled(keys.shape, q.dtype), tn.mbarrier.pipeline(STAGES, warps=8)
    buffers = staging(2, out.dtype) if by_tma else None
    votes = tn.shared((2, 2, 4), tn.u8)
    count = q.shape[0] * q.shape[1] * tn.cdiv(q.shape[2], ROWS)
    numbers, group = range(tn.block_idx.x, count, tn.grid_dim.x), tn.wgmma.group()

    def load(tiles: tn.Tile, ring: tn.mbarrier.Pipeline, step: Any, array: Any, at: Any) -> None:
        stage, arrival = ring.fill(step, tiles[0].nbytes)
        tn.tma.load(tiles[stage], array, (*at, 0), arrival)

    def fetch() -> None:
        step = tn.u32(0)
        for turn, number in enumerate(numbers):
            tile = locate(number, q, k, causal)
            load(queries, q_ring, turn, q, (tile.batch, tile.head, tile.row))
            # Backwards, so that the only keys that need a mask come first.
            for key in range((tile.keys - 1) // KEYS * KEYS, -1, -KEYS):
                load(keys, k_ring, step, k, (tile.batch, tile.key_head, key))
                load(values, v_ring, step, v, (tile.batch, tile.key_head, key))
                step += 1

    def all_warps(holds: bool, half: int, turn: int) -> bool:
        """Whether it holds in all four warps. Turns alternate slots, so one barrier is enough."""
        slots = votes[half, turn % 2]
        slots[tn.thread_idx.x // 32 % 4] = holds
        tn.block.sync(3 + half, 128)
        # After a vote or a shuffle, ptxas knows that a branch keeps the warp together.
        return tn.warp.all(slots[tn.thread_idx.x % 4] != 0)

    def compute(half: int) -> None:
        own, step = queries[0].part((64, dim), half, 0), tn.u32(0)
        if half == 1:
            tn.block.arrive(1, 256)
        for turn, number in enumerate(numbers):
            tile = locate(number, q, k, causal)
            row, steps = tile.row + 64 * half, tn.cdiv(tile.keys, KEYS)
            total = tn.wgmma.zeros((64, dim)).result()
            q_ring.wait(turn)
            scores = scaled(tn.wgmma.multiply(own, keys[k_ring.wait(step)].T).result(), scale)
            k_ring.release(step, fence=False)
            scores = masked(scores, row, (steps - 1) * KEYS, tile.keys, causal)
            softmax, weights, _ = Softmax.start(total).add(scores, scale)
            shares = weights.astype(q.dtype)
            for _ in range(1, steps):
                next_keys = keys[k_ring.wait(step + 1)]
                tn.block.sync(1 + half, 256)
                scoring = tn.wgmma.multiply(own, next_keys.T)
                adding = tn.wgmma.multiply(shares, values[v_ring.wait(step)], total)
                tn.block.arrive(2 - half, 256)
                scores = scaled(scoring.result(pending=1), scale)
                k_ring.release(step + 1, fence=False)
                softmax, weights, factor = softmax.add(scores, scale)
                total = adding.result()
                v_ring.release(step, fence=False)
                total, shares = total * factor, weights.astype(q.dtype)
                step += 1
            q_ring.release(turn, fence=False)
            total = tn.wgmma.multiply(shares, values[v_ring.wait(step)], total).result()
            v_ring.release(step, fence=False)
            step += 1
            result = softmax.normalise(total)
            if not all_warps(is_finite(result), half, turn):
                first = row + tn.warp.shuffle(tn.thread_idx.x // 32 % 4, 0) * 16
                attend_exactly((q, k, v, out), tile, range(first, first + 16), scale, causal, dim)
            elif buffers is None:
                result.store(out[tile.batch, tile.head], (row, 0))
            else:
                store_by_tma(out, (tile.batch, tile.head, row, 0), result, buffers[half])
        tn.tma.wait()

    if group == 0:
        tn.wgmma.shrink_registers(40)
        if tn.thread_idx.x == 0:
            fetch()
    else:
        tn.wgmma.grow_registers(232)
        compute((group - 1) & 1)
