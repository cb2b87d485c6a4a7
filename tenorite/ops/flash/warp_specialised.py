"""Plain and causal attention by TMA and wgmma, as in FlashAttention-3 (Shah et al., 2024).

A producer warpgroup loads tiles, and each consumer warpgroup computes 64 queries. The softmax must
not keep the tensor cores waiting. So each step starts `Q @ K.T` for some keys together with `P @ V`
for those of the step before, and the consumers take turns to do so, by the named barriers from 1.

Blocks are persistent, and their steps run on from one tile of queries into the next. So a result is
stored in the first step of the next tile, and a block ends with a step that only stores.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.flash.exact import MAX_MASS, MIN_MASS, attend_in_f64
from tenorite.ops.flash.problem import LOG2_E, Problem, diagonal
from tenorite.ops.type_aliases import Array, Fragment

IN_ORDER, LONGEST_FIRST, IN_PAIRS = range(3)
"""The ways to deal tiles to blocks. A pair is a long causal tile and a short one."""
_SLOTS = 8
"""The producer passes each `Work` in a ring of this size, which outlasts its lead."""
_SLACK = 8
"""A query keeps its top score until another is this many powers of two higher, as then its sums
rarely need rescaling. Its weights can still be `f16`."""
REGISTERS = {2: (40, 232), 3: (32, 160)}
"""By the number of consumers, the registers of a producer's thread and of a consumer's."""


class Shapes(NamedTuple):
    """The sizes that the kernel is compiled for. The dims are rounded up to multiples of 16."""

    consumers: int
    tile_k: int
    dim: int
    v_dim: int
    stages: int
    q_stages: int
    store_width: int
    """How many columns of the result go through shared memory at a time."""
    overlaps: bool
    """Whether `P @ V` takes so long that it should run on under the exponentials."""

    @property
    def shared_bytes(self) -> int:
        own = 64 * self.consumers * (self.q_stages * self.dim + self.store_width)
        return 2 * (own + self.stages * self.tile_k * (self.dim + self.v_dim)) + 2048


class Work(NamedTuple):
    """One tile of one head's queries. Each field is an `i32`."""

    batch: Any
    head: Any
    row: Any
    stop: Any
    """How many keys its last query sees. It is 0 for the step that ends a block."""


def locate_tile(turn: Any, order: int, heads: Any, tiles: Any) -> tuple[Any, Any, bool]:
    """Return the head and the tile that this block takes at a turn, and whether there is one."""
    block, blocks, count = tn.u32(tn.block_idx.x), tn.u32(tn.grid_dim.x), heads * tiles
    is_odd = turn % 2 != 0
    if order == IN_PAIRS:
        pair = turn // 2 * blocks + block
        index, exists = count - 1 - pair if is_odd else pair, 2 * pair + turn % 2 < count
    else:
        index = turn * blocks + (blocks - 1 - block if is_odd else block)
        exists = index < count
    major, minor = divmod(index, heads if order == LONGEST_FIRST else tiles)
    head, from_end = (minor, major) if order == LONGEST_FIRST else (major, minor)
    return head, tiles - 1 - from_end, exists


def hide_keys(scores: Fragment, gap: Any, count: Any) -> Fragment:
    """Mask the columns from `count` on, and if there is a `gap` those further past the diagonal."""
    _, left = scores.layout.first_element()
    last = count - 1 - tn.i32(left)

    def mask(score: Any, i: int, j: int) -> Any:
        limit = last if gap is None else min(last, gap + tn.i32(i - left))
        return np.where(tn.i32(j - left) <= limit, score, -math.inf)

    return scores.map_indexed(mask)


def exponentiate(scores: Fragment, factor: Any, top: Any) -> Fragment:
    return scores.map(lambda score, shift: tn.fast.exp2(tn.fma(score, factor, shift)), -top)


@tn.kernel(block=384, checks=False)
def attend(
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: tn.Array3[tn.f32] | None,
    problem: Problem,
    order: int,
    shapes: tn.Const[Shapes],
) -> None:
    """The scale is positive, and each query sees the first key."""
    consumers, tile_k, tile_q = shapes.consumers, shapes.tile_k, 64 * shapes.consumers
    keys = tn.swizzled((shapes.stages, tile_k, shapes.dim), q.dtype)
    values = tn.swizzled((shapes.stages, tile_k, shapes.v_dim), q.dtype)
    queries = tn.swizzled((shapes.q_stages, tile_q, shapes.dim), q.dtype)
    staging = tn.swizzled((consumers, 64, shapes.store_width), out.dtype)
    works = tn.shared((_SLOTS, 4), tn.i32)
    k_pipe, v_pipe, q_pipe = [
        tn.mbarrier.pipeline(len(tiles), warps=4 * consumers) for tiles in (keys, values, queries)
    ]
    key_count, shift = tn.i32(k.shape[2]), tn.i32(diagonal(problem, q.shape[2], k.shape[2]))
    factor = problem.scale * LOG2_E

    def load(tiles: tn.Tile, pipe: Any, step: Any, array: Array, origin: Any) -> None:
        stage, barrier = pipe.fill(step, tiles[0].nbytes)
        tn.tma.load(tiles[stage], array, (*origin, 0), barrier)

    def produce() -> None:
        heads, tiles = tn.u32(q.shape[1]), tn.u32(tn.cdiv(q.shape[2], tile_q))
        group, turn, step, exists = heads // tn.u32(k.shape[1]), tn.u32(0), tn.u32(0), True
        previous = tn.u32(0), tn.u32(0), tn.i32(0)
        while exists:
            matrix, tile, exists = locate_tile(turn, order, tn.u32(len(q)) * heads, tiles)
            batch, head = divmod(matrix if exists else tn.u32(0), heads)
            row, key = tn.i32(tile if exists else tn.u32(0)) * tile_q, tn.i32(0)
            stop = key_count if problem.causal is None else min(key_count, row + tile_q + shift)
            stop = stop if exists else tn.i32(0)
            tn.store(works, (turn % _SLOTS, 0), tn.Vector(tn.i32(batch), tn.i32(head), row, stop))
            while key == 0 or key < stop:
                origin = batch, head // group, key
                load(keys, k_pipe, step, k, origin)
                load(values, v_pipe, step, v, previous if step else origin)
                if key == 0:
                    load(queries, q_pipe, turn, q, (batch, head, row))
                previous, step, key = origin, step + 1, key + tile_k
            turn += 1

    def read_work(turn: Any) -> Work:
        # After a shuffle, ptxas knows that a branch on a number keeps the warp together.
        return Work(*[tn.warp.shuffle(n, 0) for n in tuple(tn.load(works, (turn % _SLOTS, 0), 4))])

    def finish(work: Work, consumer: int, total: Fragment, top: Any, mass: Any) -> None:
        """Store a tile's result. Each warp sees to its own 16 queries."""
        row, warp = work.row + 64 * consumer, tn.warp.shuffle(tn.thread_idx.x // 32 % 4, 0)
        checksum = sum(total.fold(operator.add).reduce(operator.add) + mass)
        if not tn.warp.all(
            math.isfinite(checksum) & (min(mass) >= MIN_MASS) & (max(mass) <= MAX_MASS)
        ):
            for query in range(row + 16 * warp, row + 16 * warp + 16):
                attend_in_f64(problem, q, k, v, out, lse, int(work.batch), int(work.head), query)
            return
        result = (total * tn.fast.exp2(-tn.fast.log2(mass))).astype(out.dtype)
        for n, piece in enumerate(result.split(shapes.store_width)):
            tn.tma.wait()
            tn.warp.sync()
            tn.mma.store(staging[consumer], piece)
            tn.tma.fence()
            tn.warp.sync()
            if tn.thread_idx.x % 32 == 0:
                origin = work.batch, work.head, row + 16 * warp, n * shapes.store_width
                tn.tma.store(out, origin, staging[consumer].part((16, shapes.store_width), warp, 0))
        if lse is not None:
            logs = (top + tn.fast.log2(mass)) * (1 / LOG2_E)
            total.store_rows(lse[work.batch, work.head], logs, row)

    def consume(consumer: int) -> None:
        zeros = tn.wgmma.zeros((64, shapes.v_dim)).result()
        total, p = zeros, tn.wgmma.zeros((64, tile_k)).result().astype(q.dtype)
        mass = no_mass = tn.wgmma.zeros((64, 8)).result()
        lowest = no_mass.reduce(np.fmax) - math.inf
        top, turn, step, key = lowest, tn.u32(0), tn.u32(0), tn.i32(0)
        row, stop = tn.i32(0), tn.i32(0)
        if consumers > 1 and consumer == consumers - 1:
            tn.block.arrive(1, 256)  # consumer 0 has the first turn
        k_pipe.wait(0)
        v_pipe.wait(0)
        while True:
            if key == 0:
                q_pipe.wait(turn)
                _, _, row, stop = read_work(turn)
            q_part = queries[turn % shapes.q_stages].part((64, shapes.dim), consumer, 0)
            stage = step % shapes.stages
            if consumers > 1:
                tn.block.sync(1 + consumer, 256)
            qk = tn.wgmma.multiply(q_part, keys[stage].T)
            pv = tn.wgmma.multiply(p, values[stage], total)
            if consumers > 1:
                tn.block.arrive(1 if consumer == consumers - 1 else 2 + consumer, 256)
            scores = qk.result(pending=1)
            k_pipe.release(step, fence=False)
            if key + tile_k >= stop:
                q_pipe.release(turn, fence=False)
            gap = None if problem.causal is None else row + tn.i32(64 * consumer) + shift - key
            if key + tile_k > key_count or (gap is not None and gap < tile_k - 1):
                scores = hide_keys(scores, gap, key_count - key)
            old = lowest if key == 0 else top
            new = scores.fold(np.fmax).reduce(np.fmax) * factor
            new = np.where(new > old + _SLACK, new, old)
            if shapes.overlaps:
                scores = exponentiate(scores, factor, new)
            # ptxas would move the wait for the product above the softmax, were these not between.
            if stop:
                k_pipe.wait(step + 1)
                v_pipe.wait(step + 1)
            total = pv.result()
            v_pipe.release(step, fence=False)
            if key == 0:
                if turn:
                    finish(read_work(turn - 1), consumer, total, top, mass.reduce(operator.add))
                if stop == 0:
                    break
                total, mass = zeros, no_mass
            elif tn.warp.any(any(new != old)):
                fade = tn.fast.exp2(old - new)
                total, mass = total * fade, mass * fade
            weights = scores if shapes.overlaps else exponentiate(scores, factor, new)
            p, mass = weights.astype(q.dtype), mass + weights.fold(operator.add)
            top, step, key = new, step + 1, key + tile_k
            if key >= stop:
                turn, key = turn + 1, tn.i32(0)
        tn.tma.wait()

    warpgroup = tn.wgmma.group()
    if warpgroup == 0:
        if consumers > 1:
            tn.wgmma.shrink_registers(tn.comptime(REGISTERS[consumers][0]))
        if tn.thread_idx.x == 0:
            produce()
    else:
        if consumers > 1:
            tn.wgmma.grow_registers(tn.comptime(REGISTERS[consumers][1]))
        consume((warpgroup - 1) & 3)
