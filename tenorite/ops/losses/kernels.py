"""The tile kernels of cross entropy and its gradient.

Each array has the logits' leading axes, and a last axis of its own. That of `statistics` has each
row's maximum, and the sum of its exponentials. Their logarithm is not stored, as adding it to a
large maximum would round it.
"""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.normalise.exponentials import merge_exponentials, row_max, row_sum
from tenorite.ops.row_tiles import Part, Tiling
from tenorite.ops.type_aliases import Array, Array1, Arrays

_SPAN = 2048


class Loss(NamedTuple):
    """The constants of a loss. A call of it summarises a chunk of logits."""

    ignore_index: int
    smoothing: Any
    """None stands for 0, with which a logit of `-inf` adds nothing to the loss."""
    real: tn.Const[Any]
    """The float to compute in."""

    def __call__(self, part: Part, logits: Array) -> Any:
        """Smoothing also needs the count of the logits, and their mean distance from the top."""
        values = logits[part.index].astype(self.real)
        top, count = row_max(values), self.real(values.shape[1])
        total = row_sum(np.exp(values - top))
        if self.smoothing is None:
            return top, total
        return top, total, np.full_like(top, count), row_sum((top - values) * (1 / count))


def merge(tops: Any, totals: Any, counts: Any = None, gaps: Any = None) -> Any:
    top, total = merge_exponentials(tops, totals)
    if counts is None:
        return top, total
    count = row_sum(counts)
    return top, total, count, row_sum((gaps + (top - tops)) * (counts / count))


@tn.tile_kernel
def row_losses(
    logits: Array,
    targets: Array,
    statistics: Array,
    losses: Array | None,
    sums: Array | None,
    summaries: Arrays | None,
    loss: Loss,
    tiling: Tiling,
) -> None:
    """Store each row's loss, or else in `sums` the block's total and its count of targets."""
    part, classes = tiling.part(logits.shape, tn.block_idx.x), logits.shape[-1]

    def logit_of(row: int, target: Any) -> Any:
        if target == loss.ignore_index:
            return loss.real(0)
        if not 0 <= target < classes:
            raise IndexError(f"targets has {target}, but logits has {classes} classes")
        with tn.unchecked():
            return loss.real(logits[*part.outer, row, int(target)])

    labels = targets[part.column(0)].copy()
    top, total, *more = (
        loss(part, logits) if summaries is None else merge(*part.summaries(summaries))
    )
    gap = top - np.vectorize(logit_of)(np.arange(logits.shape[-2])[part.rows][:, None], labels)
    if loss.smoothing is not None:
        gap = (1 - loss.smoothing) * gap + loss.smoothing * more[1]
    counts = labels != loss.ignore_index
    own = np.where(counts, gap + np.log(total), 0)
    statistics[part.column(0)], statistics[part.column(1)] = top, total
    if losses is not None:
        losses[part.column(0)] = own
    if sums is not None:
        sums[0, tn.block_idx.x], sums[1, tn.block_idx.x] = own.sum(), counts.astype(loss.real).sum()


@tn.tile_kernel(checks=False, warps=8)
def total_loss(sums: Array, out: Array1, divisor: Array1 | None) -> None:
    """Add up the blocks' losses. For a mean, divide by the count of targets, and store that."""
    total, count = np.float64(0), np.float64(0)
    for blocks in tn.spans(sums.shape[1], _SPAN):
        total += sums[0, blocks].sum()
        count += sums[1, blocks].sum()
    out[0] = total if divisor is None else total / count
    if divisor is not None:
        divisor[0] = count


@tn.tile_kernel(checks=False)
def gradient(
    logits: Array,
    targets: Array,
    statistics: Array,
    seeds: Array,
    out: Array,
    divisor: Array1 | None,
    loss: Loss,
    tiling: Tiling,
) -> None:
    """Store each row's softmax less its target distribution, times the gradient of its loss."""
    part, real = tiling.part(logits.shape, tn.block_idx.x), loss.real
    values, labels = logits[part.index].astype(real), targets[part.column(0)].copy()
    top, total = statistics[part.column(0)], statistics[part.column(1)]
    seed = seeds[part.column(0)].astype(real)
    seed = np.where(labels == loss.ignore_index, 0, seed if divisor is None else seed / divisor[0])
    result = np.exp(values - top) * (seed / total)
    if loss.smoothing is not None:
        result = result - seed * (loss.smoothing / real(logits.shape[-1]))
        seed = seed * (1 - loss.smoothing)
    # Columns are compared in 32 bits, as positions in the tile.
    places = np.clip(labels.astype(np.int64) - part.start, -1, values.shape[1]).astype(np.int32)
    is_target = np.arange(values.shape[1], dtype=np.int32) == places
    out[part.index] = np.where(is_target, result - seed, result)
