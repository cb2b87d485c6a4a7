"""What both attention kernels share: their tiles, and a softmax that sees keys a few at a time."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn

ROWS = 128
"""Queries in a tile."""
_EXACT_ENOUGH = 1024
"""One fma scales and shifts a score. Past this, the shift's own rounding would show in a weight."""


class Scale(NamedTuple):
    """Two factors that turn a score into a power of two."""

    early: Any
    """None if there is nothing to do before the maximum is taken."""
    late: Any
    """It is positive, so it can wait for the exponent, where it costs nothing."""


class Tile(NamedTuple):
    batch: int
    head: int
    key_head: int
    row: int
    keys: int
    """How many its last query sees."""


def locate(number: int, q: Any, k: Any, causal: tn.Const[bool]) -> Tile:
    """The last queries of a head come first: if it is causal, they take longest."""
    down = tn.u32(tn.cdiv(q.shape[2], ROWS))
    matrix, back = divmod(tn.u32(number), down)
    batch, head = divmod(matrix, tn.u32(q.shape[1]))
    row, key_head = int(down - 1 - back) * ROWS, head // (tn.u32(q.shape[1]) // tn.u32(k.shape[1]))
    keys = min(k.shape[2], row + ROWS) if causal else k.shape[2]
    return Tile(int(batch), int(head), int(key_head), row, keys)


def scaled(scores: Any, scale: Scale) -> Any:
    return scores if scale.early is None else scores * scale.early


def masked(scores: Any, row: int, key: int, keys: int, causal: tn.Const[bool]) -> Any:
    """Scores from query `row` and `key` on, with minus infinity for those that do not count."""
    limit, lead = tn.i32(min(keys - key, 2**30)), tn.i32(min(row - key, 2**30))

    def hide(score: Any, down: int, across: int) -> Any:
        last = min(limit - 1, lead + tn.i32(down)) if causal else limit - 1
        return score if tn.i32(across) <= last else -math.inf

    return scores.map_indexed(hide)


class Softmax(NamedTuple):
    """For each query, of the keys so far: the greatest score, and the weights' sum under it."""

    peak: Any
    total: Any

    @staticmethod
    def start(zeros: Any) -> "Softmax":
        total = zeros.fold(operator.add)
        return Softmax(total.reduce(np.fmax) - math.inf, total)

    def add(self, scores: Any, scale: Scale) -> Any:
        """The new state, the keys' weights, and the factor that earlier weights must shrink by."""
        peak = np.fmax(self.peak, scores.reduce(np.fmax))
        base = np.where(peak == -math.inf, 0, peak)
        factor, shift = tn.fast.exp2((self.peak - base) * scale.late), base * scale.late
        if max(abs(shift)) > _EXACT_ENOUGH:
            scores, shift = scores - base, tn.Vector(*[tn.f32(0)] * len(shift))
        weights = scores.map(lambda each, top: tn.fast.exp2(tn.fma(each, scale.late, -top)), shift)
        return Softmax(peak, self.total * factor + weights.fold(operator.add)), weights, factor

    def normalise(self, weighted: Any) -> Any:
        """A query with no finite score gets NaN."""
        return weighted * (1 / self.total.reduce(operator.add))
