"""The fallback for the rare tiles that the tensor cores get wrong: attention in `f64`.

The tensor cores give a result that is not finite when a score or an accumulator overflows `f32`,
and when a masked row of `v` holds an infinity or NaN, which they multiply by a weight of zero.
"""

import math
import operator
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.flash.softmax import Scale, Work
from tenorite.ops.type_aliases import Array1, Fragment


def is_finite(result: Fragment) -> bool:
    """Return whether all of the warp's part of a result is finite."""
    return tn.warp.all(math.isfinite(sum(result.reduce(operator.add))))


def attend_in_f64(
    arrays: Any, tile: Work, rows: range, scale: Scale, causal: tn.Const[bool], dim: tn.Const[int]
) -> None:
    """Compute and write `rows` of the tile's head, by an online softmax over one key at a time.

    All lanes of a warp call it, and each takes every 32nd column.
    """
    q, k, v, out = arrays
    keys, values = k[tile.batch, tile.kv_head], v[tile.batch, tile.kv_head]
    factor = tn.f64(scale.late) * (1 if scale.early is None else scale.early)
    columns = [tn.thread_idx.x % 32 + first for first in range(0, dim, 32)]

    def load(line: Array1) -> Any:
        return tn.Vector(*[tn.f64(line[column]) for column in columns])

    for row in rows:
        if row >= q.shape[2]:
            break
        query = load(q[tile.batch, tile.head, row])
        key_count = min(len(keys), row + 1) if causal else len(keys)
        row_max, row_sum, acc = -math.inf, 0.0, tn.Vector(*[tn.f64(0) for _ in columns])
        for key in range(key_count):
            score = tn.warp.reduce(query @ load(keys[key]), operator.add) * factor
            old_max, row_max = row_max, np.fmax(row_max, score)
            base = 0.0 if row_max == -math.inf else row_max
            # One of the two factors is 1, or NaN for an infinite score, so one `exp2` is enough.
            is_max = score > old_max
            smaller = math.exp2((old_max if is_max else score) - base)
            correction, weight = (smaller, 1 + (score - base)) if is_max else (1.0, smaller)
            row_sum = row_sum * correction + weight
            acc = acc * correction + weight * load(values[key])
            if tn.warp.all(all(acc != acc)):  # no later key can change a row of NaN
                break
        line, result = out[tile.batch, tile.head, row], acc * (1 / row_sum if key_count else 0.0)
        for column, value in zip(columns, tuple(result)):
            line[column] = value
