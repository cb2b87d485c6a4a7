"""Attention in `f64`, one query at a time, for the rare tiles that the tensor cores get wrong.

They give a result that is not finite when a score or a sum overflows `f32`, and when a masked row
of `v` holds an infinity or NaN, which they multiply by a weight of zero.
"""

import math
import operator
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.flash.softmax import Scale, Tile


def is_finite(result: tn.mma.Fragment) -> bool:
    """Whether all of the warp's part of a result is finite."""
    return tn.warp.all(math.isfinite(sum(result.reduce(operator.add))))


def attend_exactly(
    arrays: Any, tile: Tile, rows: range, scale: Scale, causal: tn.Const[bool], dim: tn.Const[int]
) -> None:
    """Compute and write those rows of the tile's head. All lanes of a warp call it."""
    q, k, v, out = arrays
    keys, values = k[tile.batch, tile.key_head], v[tile.batch, tile.key_head]
    factor = tn.f64(scale.late) * (1 if scale.early is None else scale.early)
    columns = [tn.thread_idx.x % 32 + first for first in range(0, dim, 32)]

    def read(line: Any) -> Any:
        return tn.Vector(*[tn.f64(line[column]) for column in columns])

    for row in rows:
        if row >= q.shape[2]:
            break
        query = read(q[tile.batch, tile.head, row])
        seen = min(len(keys), row + 1) if causal else len(keys)
        peak, total, weighted = -math.inf, 0.0, tn.Vector(*[tn.f64(0) for _ in columns])
        for key in range(seen):
            score = tn.warp.reduce(query @ read(keys[key]), operator.add) * factor
            previous, peak = peak, np.fmax(peak, score)
            base = 0.0 if peak == -math.inf else peak
            shrink, weight = math.exp2(previous - base), math.exp2(score - base)
            total = total * shrink + weight
            weighted = weighted * shrink + weight * read(values[key])
            if tn.warp.all(all(weighted != weighted)):
                break
        for column, value in zip(columns, tuple(weighted)):
            out[tile.batch, tile.head, row, column] = value / total if seen else 0
