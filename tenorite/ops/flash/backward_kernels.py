"""The kernels of attention's backward pass, after FlashAttention-2 (Dao, 2023).

With `P` the weights, `dP = dO @ V.T`, and `delta` each row's sum of `O * dO`, the gradient of the
scores is `dS = P * (dP - delta)`. Then `dV = P.T @ dO`, `dK = dS.T @ Q` and `dQ = dS @ K`.
"""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.flash.blocks import Blocks, seen_in_block
from tenorite.ops.flash.grids import locate_block, locate_in_section, own_indices
from tenorite.ops.flash.problem import (
    LOG2_E,
    Problem,
    count_keys,
    count_queries,
    diagonal,
    positions,
    score_one,
)
from tenorite.ops.type_aliases import Array

ROWS = 32
"""How many rows a block of one of the small kernels takes."""


class Inputs(NamedTuple):
    q: Array
    k: Array
    v: Array
    d_out: Array
    offsets: Array
    """Minus each query's lse, or minus infinity if it sees no key.

    It is in base 2 unless there is a `score`, whose results may be so large that they must be
    shifted before they are scaled."""
    deltas: Array


class Shares(NamedTuple):
    """How the queries that see a tile of keys are shared out, each share to a block of its own."""

    heads: int
    """How many shares the heads of a group make."""
    chunk: int
    """How many tiles of a head's queries a share has."""


def _locate_rows(array: Array) -> Any:
    batch, head, tile = locate_block(array.shape[1], tn.cdiv(array.shape[2], ROWS))
    return batch, head, tn.span(tile, ROWS)


@tn.tile_kernel(warps=4, checks=False)
def summarise_rows(
    out: Array,
    lse: Array,
    d_out: Array,
    d_lse: Array | None,
    offsets: Array,
    deltas: Array,
    d_out_copy: Array | None,
    dq_sums: Array | None,
    factor: tn.f32,
) -> None:
    """Compute what the other kernels need to know of each query, and zero the sums of `dq`."""
    rows = _locate_rows(out)
    log_sum, gradient = lse[rows].copy(), d_out[rows].copy()
    if d_out_copy is not None:
        d_out_copy[rows] = gradient = gradient.astype(d_out_copy.dtype)
    delta = (out[rows].astype(np.float32) * gradient).sum(axis=1)
    if d_lse is not None:
        delta = delta - d_lse[rows]
    has_key = log_sum != -np.inf
    offsets[rows] = np.where(has_key, log_sum * factor, -np.inf)
    deltas[rows] = np.where(has_key, delta, 0)
    if dq_sums is not None:
        dq_sums[rows] = 0


@tn.tile_kernel(warps=4, checks=False)
def make_finite(source: Array, target: Array) -> None:
    rows = _locate_rows(source)
    target[rows] = np.nan_to_num(source[rows])


@tn.tile_kernel(warps=4, checks=False)
def add_shares(shares: Array, target: Array, factor: tn.f32) -> None:
    rows = _locate_rows(target)
    total = shares[0][rows].copy()
    for share in range(1, len(shares)):
        total += shares[share][rows]
    target[rows] = total * factor


def _score_and_slope(problem: Problem, score: tn.f32, *place: Any) -> Any:
    slope = tn.grad(lambda x: score_one(problem, x, *place))(score)
    return score_one(problem, score, *place), slope


def _differentiate(
    problem: Problem, products: Any, d_weights: Any, offset: Any, delta: Any, place: Any
) -> Any:
    """Return the weights, and the gradient of the scaled products, as if no key were masked."""
    if problem.score is None:
        weights = tn.fast.exp2(tn.fma(products, problem.scale * LOG2_E, offset))
        return weights, weights * (d_weights - delta)
    adjust = np.vectorize(lambda *element: _score_and_slope(problem, *element))
    scores, slopes = adjust(products * problem.scale, *place)
    weights = tn.fast.exp2((scores + offset) * LOG2_E)
    return weights, np.where(weights != 0, weights * (d_weights - delta) * slopes, 0)


def _crosses_diagonal(problem: Problem, shift: int, rows: slice, keys: slice) -> bool:
    return problem.causal is not None and rows.start + shift < keys.stop - 1


def _span_below(index: int, size: tn.Const[int], count: int) -> slice:
    span = tn.span(index, size)
    return slice(span.start, min(span.stop, count))


def _differentiate_key_tile(
    problem: Problem,
    inputs: Inputs,
    dk: Array,
    dv: Array,
    dq_sums: Array | None,
    blocks: Blocks | None,
    shares: Shares,
    position: Any,
    tile_q: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Compute one share of `dk` and `dv` for a tile of keys, and add its part of `dq` atomically.

    The scores are transposed, so that the weights are left operands and stay in registers.
    """
    q, k, v, d_out, offsets, deltas = inputs
    shape, group = (q.shape[2], k.shape[2]), q.shape[1] // k.shape[1]
    batch, key_head, share, tile = position
    key_count, query_count = count_keys(problem, k, batch), count_queries(problem, q, batch)
    shift, whole = diagonal(problem, query_count, key_count), tn.span(tile, tile_k)
    part, first_head = divmod(share, shares.heads)
    first, last = part * shares.chunk, (part + 1) * shares.chunk
    if problem.causal is not None:
        first = max(first, (whole.start - shift) // tile_q)
    first, stop = max(min(first, tn.cdiv(shape[0], tile_q)), 0), min(last * tile_q, query_count)

    def add_rows(sums: Any, own: Any, head: int, rows: slice, keys: slice, is_whole: bool) -> Any:
        (d_keys, d_values), (own_keys, own_values) = sums, own
        x, dy = q[batch, head, rows], d_out[batch, head, rows]
        statistics = offsets[batch, head, rows], deltas[batch, head, rows]
        place = batch, head, positions(rows, shape[0]), positions(keys, shape[1])[:, None]
        products = own_keys @ x.T, own_values @ dy.T
        weights, d_scores = _differentiate(problem, *products, *statistics, place)
        if blocks is not None or problem.causal is not None:
            if not is_whole or _crosses_diagonal(problem, shift, rows, keys):
                seen = seen_in_block(problem, shift, batch, head, rows, keys, shape).T
                weights, d_scores = np.where(seen, weights, 0), np.where(seen, d_scores, 0)
        narrow = d_scores.astype(q.dtype)
        d_values = d_values + weights.astype(q.dtype) @ dy
        d_queries = None if dq_sums is None else narrow.T @ own_keys
        d_keys = d_keys + narrow @ x
        if dq_sums is not None:
            tn.atomic.add(dq_sums, (batch, head, rows), d_queries)
        return d_keys, d_values

    if problem.lengths is not None and whole.stop > key_count:
        dk[share, batch, key_head, whole] = 0
        dv[share, batch, key_head, whole] = 0
    for keys in tn.spans(min(whole.stop, key_count), tile_k, start=whole.start):  # at most one
        own = k[batch, key_head, keys].copy(), v[batch, key_head, keys].copy()
        sums = np.zeros_like(own[0], np.float32), np.zeros_like(own[1], np.float32)
        for head in range(key_head * group + first_head, (key_head + 1) * group, shares.heads):
            if blocks is None:
                for rows in tn.spans(stop, tile_q, start=first * tile_q):
                    sums = add_rows(sums, own, head, rows, keys, True)
            else:
                ends = first, tn.cdiv(stop, tile_q)
                for step in range(*[blocks.count_before(batch, head, tile, n) for n in ends]):
                    index, is_whole = blocks.entry(batch, head, tile, step)
                    listed = _span_below(index, tile_q, query_count)
                    sums = add_rows(sums, own, head, listed, keys, is_whole)
        dk[share, batch, key_head, keys] = sums[0] * problem.scale
        dv[share, batch, key_head, keys] = sums[1]


@tn.tile_kernel
def differentiate_keys(
    problem: Problem,
    inputs: Inputs,
    dk: Array,
    dv: Array,
    dq_sums: Array | None,
    blocks: Blocks | None,
    shares: Shares,
    section: int,
    tile_q: tn.Const[int],
    tile_k: tn.Const[int],
    is_persistent: tn.Const[bool],
) -> None:
    """A persistent block takes several tiles, and loads one's operands while it ends the last."""
    sizes = *inputs.k.shape[:2], len(dk), tn.cdiv(inputs.k.shape[2], tile_k)
    for index in own_indices(sizes, is_persistent):
        position = locate_in_section(index, sizes, section)
        _differentiate_key_tile(
            problem, inputs, dk, dv, dq_sums, blocks, shares, position, tile_q, tile_k
        )


@tn.tile_kernel
def differentiate_queries(
    problem: Problem,
    inputs: Inputs,
    dq: Array,
    blocks: Blocks | None,
    section: int,
    tile_q: tn.Const[int],
    tile_k: tn.Const[int],
) -> None:
    """Compute `dq` for a tile of queries, with no atomics."""
    q, k, v, d_out, offsets, deltas = inputs
    shape, tiles = (q.shape[2], k.shape[2]), tn.cdiv(q.shape[2], tile_q)
    batch, head, from_end = locate_in_section(tn.block_idx.x, (*q.shape[:2], tiles), section)
    key_head, tile = head // (q.shape[1] // k.shape[1]), max(tiles - 1 - from_end, 0)
    key_count, query_count = count_keys(problem, k, batch), count_queries(problem, q, batch)
    shift, whole = diagonal(problem, query_count, key_count), tn.span(tile, tile_q)
    last = tn.cdiv(key_count, tile_k)
    if problem.causal is not None:
        last = min(last, tn.cdiv(whole.stop + shift, tile_k))

    def add_keys(total: Any, own: Any, rows: slice, keys: slice, is_whole: bool) -> Any:
        (x, dy, offset, delta), own_keys = own, k[batch, key_head, keys]
        place = batch, head, positions(rows, shape[0])[:, None], positions(keys, shape[1])
        products = x @ own_keys.T, dy @ v[batch, key_head, keys].T
        _, d_scores = _differentiate(problem, *products, offset, delta, place)
        if blocks is not None or problem.causal is not None:
            if not is_whole or _crosses_diagonal(problem, shift, rows, keys):
                seen = seen_in_block(problem, shift, batch, head, rows, keys, shape)
                d_scores = np.where(seen, d_scores, 0)
        return total + d_scores.astype(q.dtype) @ own_keys

    if problem.query_lengths is not None and whole.stop > query_count:
        dq[batch, head, whole] = 0
    for rows in tn.spans(min(whole.stop, query_count), tile_q, start=whole.start):  # at most one
        x, dy, offset, delta = [a[batch, head, rows].copy() for a in (q, d_out, offsets, deltas)]
        own, total = (x, dy, offset[:, None], delta[:, None]), np.zeros_like(x, np.float32)
        if blocks is None:
            for keys in tn.spans(min(last * tile_k, key_count), tile_k):
                total = add_keys(total, own, rows, keys, True)
        else:
            for step in range(blocks.count_before(batch, head, tile, last)):
                index, is_whole = blocks.entry(batch, head, tile, step)
                total = add_keys(total, own, rows, _span_below(index, tile_k, key_count), is_whole)
        dq[batch, head, rows] = total * problem.scale
