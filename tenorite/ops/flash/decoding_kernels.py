"""The kernels of attention for few queries, as in Flash-Decoding (Dao et al., 2023).

The queries of all the heads that share a head of keys are *packed* as the rows of one matrix, so
that the keys are read once. The keys may be *split* among blocks, whose sums are then combined.
"""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.flash.blocks import Blocks
from tenorite.ops.flash.exact import attend_in_f64
from tenorite.ops.flash.grids import locate_block
from tenorite.ops.flash.problem import (
    LOG2_E,
    Problem,
    check_pages,
    count_key_slots,
    count_keys,
    count_queries,
    diagonal,
    has_mask,
    is_seen,
    positions,
    read_keys,
    to_scores,
)
from tenorite.ops.type_aliases import Array

SPLITS_AT_ONCE = 16


class Tiling(NamedTuple):
    rows: tn.Const[int]
    keys: tn.Const[int]
    whole_pages: tn.Const[int]
    """It is `keys` if each tile of keys lies within one page, and otherwise 0."""


class Arrays(NamedTuple):
    q: Array
    k: Array
    v: Array
    out: Array
    lse: Array | None


class Sums(NamedTuple):
    """What each split has found, by batch, head of keys, packed row and split."""

    tops: Array
    masses: Array
    totals: Array


class Results(NamedTuple):
    """Views of the results whose rows are packed."""

    out: Array
    lse: Array | None


def _unpack(q: Array, packed_heads: int, key_head: int, row: Any) -> Any:
    """Return the head and the query of a packed row, or of a tile of them."""
    member, query = divmod(tn.u32(row), tn.u32(q.shape[2]))
    group = int(tn.u32(q.shape[1]) // tn.u32(packed_heads))
    return key_head * group + tn.i64(member), tn.i64(query)


def _rescale(top: Any, highest: Any) -> Any:
    """Return the new top score, the base to subtract from scores, and the old sums' factor."""
    new = np.fmax(top, highest)
    base = np.where(new == -np.inf, 0, new)
    return new, base, tn.fast.exp2((top - base) * LOG2_E)


@tn.tile_kernel(warps=1, checks=False)
def pack(q: Array, packed: Array) -> None:
    batch, key_head, row = locate_block(*packed.shape[1:3])
    packed[batch, key_head, row] = q[batch, *_unpack(q, packed.shape[1], key_head, row)]


@tn.tile_kernel
def attend_to_split(
    problem: Problem,
    arrays: Arrays,
    packed: Array,
    target: Sums | Results,
    blocks: Blocks | None,
    splits: int,
    tiling: Tiling,
) -> None:
    """Attend to one split of the keys that a sequence has now, for a tile of packed rows."""
    q, k, v = arrays.q, arrays.k, arrays.v
    with tn.unchecked():
        row_tiles, slots = tn.cdiv(packed.shape[2], tiling.rows), count_key_slots(problem, k)
        batch, split, key_head, tile = locate_block(splits, packed.shape[1], row_tiles)
    key_count, query_count = count_keys(problem, k, batch), count_queries(problem, q, batch)
    with tn.unchecked():
        shift, stop = diagonal(problem, query_count, key_count), key_count
        if problem.causal is not None:
            stop = min(max(query_count + shift, 0), key_count)
        steps, first_head = tn.cdiv(stop, tiling.keys), _unpack(q, packed.shape[1], key_head, 0)[0]
        if blocks is not None:
            steps = blocks.count_before(batch, int(first_head), 0, steps)
        share = tn.cdiv(steps, splits)
        first, last = split * share, min((split + 1) * share, steps)
        owned = (
            (first * tiling.keys, min(last * tiling.keys, stop)) if blocks is None else (0, stop)
        )
    check_pages(problem, k, batch, *owned)
    with tn.unchecked():
        rows = tn.span(tile, tiling.rows)
        x, row = packed[batch, key_head, rows], positions(rows, packed.shape[2])[:, None]
        head, query = _unpack(q, packed.shape[1], key_head, row)
        total = np.zeros((len(x), v.shape[3]), np.float32)
        top, mass = np.full_like(row, -np.inf, np.float32), np.zeros_like(row, np.float32)
    for step in range(first, last):
        with tn.unchecked():
            index, is_whole = step, not has_mask(problem)
            if blocks is not None:
                index, is_whole = blocks.entry(batch, int(first_head), 0, step)
            keys = tn.span(min(max(index, 0), slots), tiling.keys)
            if problem.lengths is not None:
                keys = slice(keys.start, min(keys.stop, key_count))
            products = x @ read_keys(problem, k, batch, key_head, keys, tiling.whole_pages).T
            place = batch, head, query, positions(keys, slots)
        scores = to_scores(problem, products, *place)
        if problem.score is None:  # an overflow becomes NaN, so that it cannot pass for a mask
            scores = tn.fma(scores, tn.f32(0), scores)
        if has_mask(problem) or problem.causal is not None:
            if not is_whole or (problem.causal is not None and keys.stop - 1 > shift):
                scores = np.where(is_seen(problem, shift, *place), scores, -np.inf)
        with tn.unchecked():
            top, base, fade = _rescale(top, scores.max(axis=1, keepdims=True))
            weights = tn.fast.exp2((scores - base) * LOG2_E)
            mass = mass * fade + weights.sum(axis=1, keepdims=True)
            values = read_keys(problem, v, batch, key_head, keys, tiling.whole_pages)
            total = total * fade + weights.astype(v.dtype) @ values
    with tn.unchecked():
        if problem.query_lengths is not None:
            top, mass = (
                np.where(query < query_count, top, -np.inf),
                np.where(query < query_count, mass, 0),
            )
        if isinstance(target, Sums):
            target.tops[batch, key_head, rows, split] = top[:, 0]
            target.masses[batch, key_head, rows, split] = mass[:, 0]
            target.totals[batch, key_head, rows, split] = np.where(mass != 0, total, 0)
            return
        result = np.where(mass != 0, total * (1 / mass), 0)
        target.out[batch, key_head, rows] = result
        if target.lse is not None:
            target.lse[batch, key_head, rows] = (top + tn.fast.log(mass))[:, 0]
        is_right = np.isfinite(result.sum())
    if not is_right:
        for thread in tn.threads():
            for own in range(rows.start + thread // 32, rows.start + len(x), tn.block_dim.x // 32):
                own_head, own_query = _unpack(q, packed.shape[1], key_head, own)
                attend_in_f64(problem, *arrays, batch, int(own_head), int(own_query))


@tn.tile_kernel(warps=1)
def combine(problem: Problem, arrays: Arrays, sums: Sums) -> None:
    """Combine the splits of one query, in their order."""
    with tn.unchecked():
        batch, key_head, row = locate_block(*sums.tops.shape[1:3])
        head, query = [int(n) for n in _unpack(arrays.q, sums.tops.shape[1], key_head, row)]
        tops, masses, totals = [array[batch, key_head, row] for array in sums]
        top, mass, total = tn.f32(-np.inf), tn.f32(0), np.zeros(totals.shape[1], np.float32)
        for splits in tn.spans(len(tops), SPLITS_AT_ONCE):
            own_tops, own_masses, own_totals = [x[splits].copy() for x in (tops, masses, totals)]
            top, base, fade = _rescale(top, own_tops.max())
            weights = tn.fast.exp2((own_tops - base) * LOG2_E)
            mass = mass * fade + (weights * own_masses).sum()
            total = total * fade + (weights[:, None] * own_totals).sum(axis=0)
        result = total * (1 / mass if mass else tn.f32(0))
        arrays.out[batch, head, query] = result
        if arrays.lse is not None:
            arrays.lse[batch, head, query] = top + tn.fast.log(mass)
        is_right = np.isfinite(result.sum())
    if not is_right:
        # If these checks have failed before, the sums were never written.
        count_queries(problem, arrays.q, batch)
        check_pages(problem, arrays.k, batch, 0, count_keys(problem, arrays.k, batch))
        for _ in tn.threads():
            attend_in_f64(problem, *arrays, batch, head, query)
