"""What both attention kernels share: the tile scheduler, the mask, and the online softmax."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.type_aliases import Array, Fragment, Vector

TILE_QUERIES = 128
_MAX_FUSED_SHIFT = 1024
"""One fma scales a score and shifts it. Past this, the shift's rounding would show in a weight."""


class Scale(NamedTuple):
    """The softmax scale times log2(e), for `exp2`, as a product of two factors."""

    early: tn.f32 | None
    """Applied before the row maximum is taken. It is None unless the scale is negative or zero."""
    late: tn.f32
    """Applied inside the exponential, where it costs nothing. So it must be positive."""

    def apply_early(self, scores: Fragment) -> Fragment:
        return scores if self.early is None else scores * self.early


class Work(NamedTuple):
    """One tile of work: `TILE_QUERIES` queries of one head."""

    batch: int
    head: int
    kv_head: int
    first_row: int
    key_count: int
    """How many keys the tile's last query sees."""


def locate_tile(index: int, q: Array, k: Array, causal: tn.Const[bool]) -> Work:
    """Find a tile by its index. A head's last queries come first: if causal, they take longest."""
    head_tiles = tn.u32(tn.cdiv(q.shape[2], TILE_QUERIES))
    matrix, from_end = divmod(tn.u32(index), head_tiles)
    batch, head = divmod(matrix, tn.u32(q.shape[1]))
    row = int(head_tiles - 1 - from_end) * TILE_QUERIES
    kv_head = head // (tn.u32(q.shape[1]) // tn.u32(k.shape[1]))
    key_count = min(k.shape[2], row + TILE_QUERIES) if causal else k.shape[2]
    return Work(int(batch), int(head), int(kv_head), row, key_count)


def apply_mask(
    scores: Fragment, row: int, key: int, key_count: int, causal: tn.Const[bool]
) -> Fragment:
    """Set the scores of unseen keys to minus infinity. They start at query `row` and at `key`."""
    limit, diagonal = tn.i32(min(key_count - key, 2**30)), tn.i32(min(row - key, 2**30))

    def mask(score: Any, i: int, j: int) -> Any:
        last = min(limit - 1, diagonal + tn.i32(i)) if causal else limit - 1
        return np.where(tn.i32(j) <= last, score, -math.inf)

    return scores.map_indexed(mask)


class OnlineSoftmax(NamedTuple):
    """The running statistics of each query over the keys so far: `m` and `l` in FlashAttention."""

    row_max: Vector
    row_sum: Fragment
    """This thread's part of the sum of the weights. The shuffles wait for `normalise`."""

    @staticmethod
    def start(zeros: Fragment) -> "OnlineSoftmax":
        """Return the state before any key, for the rows of an accumulator of zeros."""
        row_sum = zeros.fold(operator.add)
        return OnlineSoftmax(row_sum.reduce(np.fmax) - math.inf, row_sum)

    def update(self, scores: Fragment, scale: Scale) -> Any:
        """Return the new state, the keys' weights, and the factor to rescale the accumulator by."""
        row_max: Any = np.fmax(self.row_max, scores.reduce(np.fmax))
        base = np.where(row_max == -math.inf, 0, row_max)
        correction = tn.fast.exp2((self.row_max - base) * scale.late)
        shift: Any = base * scale.late
        if max(abs(shift)) > _MAX_FUSED_SHIFT:
            scores, shift = scores - base, tn.Vector(*[tn.f32(0)] * len(shift))
        weights = scores.map(lambda score, m: tn.fast.exp2(tn.fma(score, scale.late, m)), -shift)
        row_sum = self.row_sum * correction + weights.fold(operator.add)
        return OnlineSoftmax(row_max, row_sum), weights, correction

    def normalise(self, acc: Fragment) -> Fragment:
        """Divide each row by its sum of weights. A query with no finite score gets NaN."""
        return acc.map(operator.mul, 1 / self.row_sum.reduce(operator.add))
