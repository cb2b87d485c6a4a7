"""Attention for many queries as a tile kernel, as in FlashAttention-2 (Dao, 2023).

It takes every option, and arrays of any layout. Each block has one tile of one head's queries, and
keeps their top score, their sum of weights and their weighted sum of values over the keys so far.
"""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.flash.blocks import Blocks, seen_in_block
from tenorite.ops.flash.exact import MAX_MASS, MIN_MASS, attend_in_f64
from tenorite.ops.flash.grids import locate_block
from tenorite.ops.flash.problem import (
    LOG2_E,
    Problem,
    check_page,
    check_pages,
    count_key_slots,
    count_keys,
    count_queries,
    diagonal,
    positions,
    read_keys,
    to_scores,
)
from tenorite.ops.type_aliases import Array

REPAIR_ROWS, _REPAIR_WARPS = 256, 8


def update(top: Any, mass: Any, scores: Any, factor: Any) -> Any:
    """Return the new top score and sum of weights, the weights, and the factor for the old sums.

    A positive `factor` takes the scores, and so the top one, to powers of two. With None they are
    natural, and are shifted first: one that a function has set to -1e30 then cancels exactly.
    """
    highest = scores.max(axis=1, keepdims=True)
    new = np.fmax(top, highest if factor is None else highest * factor)
    base = np.where(new == -np.inf, 0, new)
    if factor is None:
        weights, fade = tn.fast.exp2((scores - base) * LOG2_E), tn.fast.exp2((top - base) * LOG2_E)
    else:
        weights, fade = tn.fast.exp2(tn.fma(scores, factor, -base)), tn.fast.exp2(top - base)
    return new, mass * fade + weights.sum(axis=1, keepdims=True), weights, fade


class Variant(NamedTuple):
    """What the kernel is compiled for."""

    tile_q: int
    tile_k: int
    scales_late: bool
    """Whether the scale is positive, and no function needs the scaled scores."""
    whole_pages: int
    """As for `read_keys`."""
    is_persistent: bool


@tn.tile_kernel
def attend(
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: tn.Array3[tn.f32] | None,
    problem: Problem,
    blocks: Blocks | None,
    are_right: tn.Array3[bool],
    section: int,
    variant: tn.Const[Variant],
) -> None:
    """`are_right` gets whether each query can do without `repair`."""
    shape = *q.shape[:2], tn.cdiv(q.shape[2], variant.tile_q)
    block, count = tn.block_idx.x, int(tn.u32(shape[0]) * tn.u32(shape[1]) * tn.u32(shape[2]))
    for turn in range(tn.cdiv(count, tn.grid_dim.x)) if variant.is_persistent else (0,):
        with tn.unchecked():
            # The blocks take their turns back and forth, which evens out tiles that get shorter.
            index = turn * tn.grid_dim.x + (tn.grid_dim.x - 1 - block if turn % 2 else block)
            place = _locate_tile(min(index, count - 1), shape, section)
        if index < count:
            _attend_to_tile((q, k, v, out, lse, are_right), problem, blocks, place, variant)


def _locate_tile(index: int, shape: Any, section: int) -> tuple[int, int, int]:
    """Return a batch, a head and a tile of queries.

    The last queries may see the most keys, so they start first, for `section` heads at a time.
    """
    (batches, heads, tiles), size = [tn.u32(n) for n in shape], tn.u32(section)
    done, rest = divmod(tn.u32(index), size * tiles)
    from_end, offset = divmod(rest, min(size, batches * heads - done * size))
    batch, head = divmod(done * size + offset, heads)
    return int(batch), int(head), int(tiles - 1 - from_end)


def _attend_to_tile(
    arrays: Any, problem: Problem, blocks: Blocks | None, place: Any, variant: tn.Const[Variant]
) -> None:
    (q, k, v, out, lse, are_right), (batch, head, tile) = arrays, place
    tile_k, whole_pages = variant.tile_k, variant.whole_pages
    query_count, key_count = count_queries(problem, q, batch), count_keys(problem, k, batch)
    if not whole_pages:
        check_pages(problem, k, batch, 0, key_count)
    with tn.unchecked():
        key_head = int(tn.u32(head) // (tn.u32(q.shape[1]) // tn.u32(k.shape[1])))
        rows = tn.span(tile, variant.tile_q)
        shape = q.shape[2], 2**62 if whole_pages else count_key_slots(problem, k)
        shift, stop = diagonal(problem, query_count, key_count), key_count
        if problem.causal is not None:
            stop = min(max(rows.stop + shift, 0), key_count)
        steps = tn.cdiv(stop, tile_k) if rows.start < query_count else 0
        if blocks is not None:
            steps = blocks.count_before(batch, head, tile, steps)
        x, query = q[batch, head, rows], positions(rows, shape[0])[:, None]
        total = np.zeros_like(out[batch, head, rows], np.float32)
        top, mass = np.full_like(query, -np.inf, np.float32), np.zeros_like(query, np.float32)
        has_key = np.zeros_like(query, bool)
    factor = problem.scale * LOG2_E if variant.scales_late else None
    for step in range(steps):
        with tn.unchecked():
            index, is_whole = step, True
            if blocks is not None:
                index, is_whole = blocks.entry(batch, head, tile, step)
            keys = tn.span(index, tile_k)
            if problem.lengths is not None:
                keys = slice(keys.start, min(keys.stop, key_count))
            if problem.causal is not None:
                is_whole &= keys.stop <= rows.start + shift + 1
        if whole_pages:
            check_page(problem, k, batch, keys.start)
        with tn.unchecked():
            y, values = [read_keys(problem, a, batch, key_head, keys, whole_pages) for a in (k, v)]
            scores = x @ y.T
            if whole_pages:  # which shows the compiler that the positions fit the scores
                keys = slice(keys.start, keys.start + len(y))
        if not variant.scales_late:
            scores = to_scores(problem, scores, batch, head, query, positions(keys, shape[1]))
        if (blocks is None and problem.causal is None) or is_whole:
            has_key = np.ones_like(has_key)
        else:
            seen = seen_in_block(problem, shift, batch, head, rows, keys, shape)
            with tn.unchecked():
                scores = np.where(seen, scores, -np.inf)
                if blocks is not None:
                    has_key = has_key | seen.any(axis=1, keepdims=True)
        with tn.unchecked():
            top, mass, weights, fade = update(top, mass, scores, factor)
            total = total * fade + weights.astype(v.dtype) @ values
    with tn.unchecked():
        if problem.score is not None:  # which masks a key by giving minus infinity
            has_key = mass != 0
        elif blocks is None:
            has_key = (query + shift >= 0) & (steps > 0)
        has_key = has_key & (query < query_count)
        result = np.where(has_key, total * tn.fast.exp2(-tn.fast.log2(mass)), 0)
        out[batch, head, rows] = result
        if lse is not None:
            logs = (top * (1 / LOG2_E) if variant.scales_late else top) + tn.fast.log(mass)
            lse[batch, head, rows] = np.where(has_key, logs, -np.inf)[:, 0]
        is_finite = np.isfinite(result.sum(axis=1, keepdims=True))
        is_sound = is_finite & (mass >= MIN_MASS) & (mass <= MAX_MASS)
        are_right[batch, head, rows] = (is_sound | ~has_key)[:, 0]


@tn.tile_kernel(warps=_REPAIR_WARPS)
def repair(arrays: Any, problem: Problem, are_right: tn.Array3[bool]) -> None:
    """Compute again, in `f64`, the queries that `attend` got wrong."""
    q, k, v, out, lse = arrays
    batch, head, part = locate_block(q.shape[1], tn.cdiv(q.shape[2], REPAIR_ROWS))
    rows = tn.span(part, REPAIR_ROWS)
    if not are_right[batch, head, rows].all():
        # The launch before may have failed at these checks.
        stop = min(rows.stop, count_queries(problem, q, batch))
        check_pages(problem, k, batch, 0, count_keys(problem, k, batch))
        for thread in tn.threads():
            for row in range(rows.start + thread // 32, stop, _REPAIR_WARPS):
                if not are_right[batch, head, row]:
                    attend_in_f64(problem, q, k, v, out, lse, batch, head, row)
