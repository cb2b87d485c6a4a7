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
    check_page,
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

ROWS, WARPS = 64, 4
"""The packed rows of a tile, which are the fewest that wgmma takes, and the warps of a block."""
SPLITS_AT_ONCE = 16


class Variant(NamedTuple):
    """What the kernel is compiled for."""

    keys: int
    whole_pages: int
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


# A fused `products * scale - top` would give a huge top score its rounding error, and not 0.
@tn.tile_kernel(warps=WARPS, fma=False)
def attend_to_split(
    problem: Problem,
    arrays: Arrays,
    packed: Array,
    target: Sums | Results,
    blocks: Blocks | None,
    splits: int,
    variant: tn.Const[Variant],
) -> None:
    """Attend to one split of the keys that a sequence has now, for a tile of packed rows."""
    with tn.unchecked():
        key_heads, row_count = packed.shape[1:3]
        batch, split, key_head, tile = locate_block(splits, key_heads, tn.cdiv(row_count, ROWS))
        place = batch, key_head, (rows := tn.span(tile, ROWS))
    sums = _attend(problem, arrays, packed, blocks, place, (split, splits), variant)
    if isinstance(target, Sums):
        _write_sums(target, place, split, *sums)
    elif not _write_results(target, place, *sums):
        for thread in tn.threads():
            with tn.unchecked():
                own_rows = range(rows.start + thread // 32, min(rows.stop, row_count), WARPS)
            for row in own_rows:
                with tn.unchecked():
                    head, query = [int(n) for n in _unpack(arrays.q, key_heads, key_head, row)]
                attend_in_f64(problem, *arrays, batch, head, query)


def _attend(
    problem: Problem,
    arrays: Arrays,
    packed: Array,
    blocks: Blocks | None,
    place: Any,
    share: tuple[int, int],
    variant: tn.Const[Variant],
) -> Any:
    """Return each row's top score, sum of weights and weighted sum of values, over one split.

    The sum of weights is 0 only if the row sees no key there, and NaN if a score has overflowed.
    """
    (q, k, v, *_), (batch, key_head, rows), (split, splits) = arrays, place, share
    key_count, query_count = count_keys(problem, k, batch), count_queries(problem, q, batch)
    if not variant.whole_pages:
        check_pages(problem, k, batch, 0, key_count)
    with tn.unchecked():
        shift, stop = diagonal(problem, query_count, key_count), key_count
        if problem.causal is not None:
            stop = min(max(query_count + shift, 0), key_count)
        steps, slots = tn.cdiv(stop, variant.keys), count_key_slots(problem, k)
        first_head = int(_unpack(q, packed.shape[1], key_head, 0)[0])
        if blocks is not None:
            steps = blocks.count_before(batch, first_head, 0, steps)
        fewest, extra = divmod(tn.u32(steps), tn.u32(splits))
        first, last = [n * int(fewest) + min(n, int(extra)) for n in (split, split + 1)]
        x, row = packed[batch, key_head, rows], positions(rows, packed.shape[2])[:, None]
        head, query = _unpack(q, packed.shape[1], key_head, row)
        total = np.zeros((len(x), v.shape[3]), np.float32)
        top, mass = np.full_like(row, -np.inf, np.float32), np.zeros_like(row, np.float32)
    for step in range(first, last):
        with tn.unchecked():
            index, is_whole = int(tn.u32(step)), not has_mask(problem)
            if blocks is not None:
                index, is_whole = blocks.entry(batch, first_head, 0, step)
            keys = tn.span(index, variant.keys)
            if problem.lengths is not None:
                keys = slice(keys.start, min(keys.stop, key_count))
            if problem.causal is not None:
                is_whole &= keys.stop - 1 <= shift
        if variant.whole_pages:
            check_page(problem, k, batch, keys.start)
        with tn.unchecked():
            products = x @ read_keys(problem, k, batch, key_head, keys, variant.whole_pages).T
            position = batch, head, query, positions(keys, slots)
        scores = to_scores(problem, products, *position)
        if (has_mask(problem) or problem.causal is not None) and not is_whole:
            if problem.score is None:  # an overflow becomes NaN, so that it cannot pass for a mask
                scores = tn.fma(scores, tn.f32(0), scores)
            scores = np.where(is_seen(problem, shift, *position), scores, -np.inf)
        with tn.unchecked():
            highest = scores.max(axis=1, keepdims=True)
            top, base, fade = _rescale(top, highest)
            weights = tn.fast.exp2((scores - base) * LOG2_E)
            mass = mass * fade + weights.sum(axis=1, keepdims=True)
            if problem.score is None:
                mass = np.where(is_whole & (highest == -np.inf), np.nan, mass)
            values = read_keys(problem, v, batch, key_head, keys, variant.whole_pages)
            total = total * fade + weights.astype(v.dtype) @ values
    if problem.query_lengths is not None:
        is_query = query < query_count
        return np.where(is_query, top, -np.inf), np.where(is_query, mass, 0), total
    return top, mass, total


def _write_sums(target: Sums, place: Any, split: int, top: Any, mass: Any, total: Any) -> None:
    with tn.unchecked():
        target.tops[*place, split], target.masses[*place, split] = top[:, 0], mass[:, 0]
        target.totals[*place, split] = np.where(mass != 0, total, 0)


def _write_results(target: Results, place: Any, top: Any, mass: Any, total: Any) -> bool:
    """Write the results of a tile's only split, and return whether they are finite."""
    with tn.unchecked():
        target.out[place] = result = np.where(mass != 0, total * (1 / mass), 0)
        if target.lse is not None:
            target.lse[place] = (top + tn.fast.log(mass))[:, 0]
        return bool(np.isfinite(result.sum()))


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
