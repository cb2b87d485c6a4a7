"""The fallback for the rare queries that the tensor cores get wrong: attention in `f64`.

The tensor cores give a result that is not finite when a score or an accumulator overflows `f32`,
and when a masked row of `v` holds an infinity or NaN, which they multiply by a weight of zero.
Every kernel includes this code, so it is written to be short, and not to be fast.
"""

import math
from typing import Any

import tenorite as tn
from tenorite.ops.flash.problem import Problem, count_key_slots, diagonal, score_one, sees_one
from tenorite.ops.type_aliases import Array

MAX_DIM = 256
MIN_MASS, MAX_MASS = 0.5, 2.0**60
"""A query's largest weight is 1, unless its top score is so large that its rounding shows. So a
sum of weights outside this range needs the fallback too."""


def attend_in_f64(
    problem: Problem,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: Array | None,
    batch: int,
    head: int,
    row: int,
) -> None:
    """Compute and write one query's result, by an online softmax over one key at a time.

    All lanes of a warp call it, and each takes every 32nd column. The kernel has checked the
    lengths and the pages. A row past the last query is left as it is.
    """
    with tn.unchecked():
        lane, key_head = int(tn.warp.lane()), _divide(head, _divide(q.shape[1], k.shape[1]))
        query_count = _length(problem.query_lengths, batch, q.shape[2])
        key_count = _length(problem.lengths, batch, count_key_slots(problem, k))
        if row >= query_count:
            return
        shift = diagonal(problem, query_count, key_count)
        top: Any = tn.f64(-math.inf)
        mass: Any = tn.f32(0)
        total, has_score = tn.local(MAX_DIM // 32, tn.f64), False
        stop = key_count if problem.causal is None else min(key_count, row + shift + 1)
    for key in range(stop):
        if not sees_one(problem, shift, batch, head, row, key):
            continue
        with tn.unchecked():
            matrix, line = _locate(problem, k, batch, key)
            product = _dot(q[batch, head, row], k[matrix, key_head, line], lane)
            score: Any = product * tn.f64(problem.scale)
        if problem.score is not None:
            score = tn.f64(score_one(problem, tn.f32(score), batch, head, row, key))
        with tn.unchecked():
            if problem.score is not None and score == -math.inf:
                continue
            old, top = top, max(top, score)
            base = 0.0 if top == -math.inf else top
            # If its scaling were fused with the subtraction, a huge top score would not give 0.
            gap = 0.0 if score == base and math.isfinite(score) else score - base
            fade, weight = tn.fast.exp(tn.f32(old - base)), tn.fast.exp(tn.f32(gap))
            mass, column = mass * fade + weight, lane
            while column < v.shape[3]:
                kept = total[column // 32] * fade if has_score else 0.0
                total[column // 32] = kept + weight * tn.f64(v[matrix, key_head, line, column])
                column += 32
            has_score = True
        if mass != mass:  # no later key can change a row of NaN
            break
    with tn.unchecked():
        column, factor = lane, tn.fast.exp2(-tn.fast.log2(tn.f32(mass)))
        while column < v.shape[3]:
            out[batch, head, row, column] = tn.f32(total[column // 32] * factor) if has_score else 0
            column += 32
        if lse is not None and lane == 0:
            lse[batch, head, row] = tn.f32(top) + tn.fast.log(tn.f32(mass))


def _divide(a: int, b: int) -> int:
    return int(tn.u32(a) // tn.u32(b))


def _length(lengths: Array | None, batch: int, most: int) -> int:
    return most if lengths is None else int(lengths[batch])


def _locate(problem: Problem, k: Array, batch: int, key: int) -> tuple[int, int]:
    """Return the indices of a key along the first and the third axis of `k` and `v`."""
    if problem.pages is None:
        return batch, key
    return int(problem.pages[batch, key // k.shape[2]]), key % k.shape[2]


def _dot(a: Array, b: Array, lane: int) -> tn.f64:
    total: Any = tn.f64(0)
    column = lane
    while column < len(a):
        total += tn.f64(a[column]) * tn.f64(b[column])
        column += 32
    return tn.f64(tn.warp.reduce(total, lambda x, y: x + y))
