"""The tile kernels of the norms and their gradients.

A row is first scaled by a power of two, which is exact, so that its largest element is near 1. No
square then overflows or underflows. Its mean is taken in two steps, an estimate and the mean of
what that leaves, so a mean that dwarfs the spread costs no accuracy.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.normalise.exponentials import row_sum
from tenorite.ops.row_tiles import Part, Tiling
from tenorite.ops.type_aliases import Array, Arrays

FORWARD_FIELDS, BACKWARD_FIELDS = 5, 7
"""How many of the fields of `Moments` each pass has."""


class Moments(NamedTuple):
    """The summary of some rows or chunks. All but `count` and `scale` are of scaled elements."""

    count: Any
    scale: Any
    mean: Any
    residual: Any
    """The true mean less `mean`."""
    variance: Any
    mean_gradient: Any = None
    """In a backward pass, the mean of the gradient of the normalised elements."""
    covariance: Any = None
    """In a backward pass, the mean of that gradient times the deviation."""


def _mean(values: Any) -> Any:
    return row_sum(values) * (1 / values.dtype.type(values.shape[1]))


def _inverse_power(size: Any) -> Any:
    """Return the reciprocal of the power of two at or below a normal size, by its exponent."""
    real = size.dtype.type
    bits = np.uint32 if real is np.float32 else np.uint64
    exponent = np.fmin(size, np.finfo(real).max / 4).view(bits) & real(math.inf).view(bits)
    return (2 * real(1).view(bits) - exponent).view(real)


class Norm(NamedTuple):
    """The constants of a norm. A call of it summarises a chunk."""

    floor: Any
    """The least size that a row is scaled for: the root of `eps`, unless that is too small."""
    eps: Any
    """`eps`, in units of the square of `floor`."""
    centred: tn.Const[bool]
    real: tn.Const[Any]
    """The float to compute in."""

    @staticmethod
    def with_eps(eps: float, centred: bool, real: Any) -> "Norm":
        floor = max(math.sqrt(abs(eps)), float(np.finfo(real).smallest_normal))
        return Norm(real(floor), real(eps / floor / floor), centred, real)

    def measure(self, values: Any, gradient: Any) -> Any:
        """Return the moments of a tile's rows, as a tuple, and its deviations."""
        scale = _inverse_power(np.abs(values).max(axis=1, keepdims=True, initial=self.floor))
        count, deviations = np.full_like(scale, values.shape[1]), values * scale
        mean = residual = np.zeros_like(scale)
        if self.centred:
            # These must divide. A product with a reciprocal would fuse into the subtraction, which
            # would then take away another number than `mean`, and leave a constant row above 0.
            mean = row_sum(deviations) / count
            deviations = deviations - mean
            residual = row_sum(deviations) / count
            deviations = deviations - residual
        moments = count, scale, mean, residual, _mean(deviations * deviations)
        if gradient is None:
            return moments, deviations
        return (*moments, _mean(gradient), _mean(gradient * deviations)), deviations

    def measure_rows(
        self, values: Any, gradient: Any, part: Part, summaries: Arrays | None, tiling: Tiling
    ) -> Any:
        """Return the moments of the whole rows that a tile is part of, and its deviations."""
        if summaries is None:
            own, deviations = self.measure(values, gradient)
            if not tiling.is_clustered:
                return Moments(*own), deviations
            moments = merge_moments(*part.exchange(*own))
        else:
            moments = merge_moments(*part.summaries(summaries))
        scaled = values * moments.scale
        return moments, scaled - moments.mean - moments.residual if self.centred else scaled

    def rstd(self, moments: Moments) -> Any:
        """Return what normalises a deviation. `eps` must not underflow, as a variance may be 0."""
        unit = np.maximum(self.floor * moments.scale, np.finfo(self.real).smallest_normal ** 0.4)
        return np.vectorize(tn.rsqrt)(moments.variance + self.eps * unit * unit)

    def weighted(self, values: Any, weight: Array | None, part: Part) -> Any:
        return values if weight is None else values * weight[part.columns].astype(self.real)

    def __call__(self, part: Part, x: Array, dy: Any = None, weight: Any = None) -> Any:
        gradient = None
        if dy is not None:
            gradient = self.weighted(dy[part.index].astype(self.real), weight, part)
        return self.measure(x[part.index].astype(self.real), gradient)[0]


def merge_moments(*summaries: Any) -> Moments:
    """Merge the chunks of each row, by Chan's parallel formula."""
    chunks = Moments(*[numbers.copy() for numbers in summaries])
    count, scale = row_sum(chunks.count), chunks.scale.min(axis=1, keepdims=True)
    shares, ratios = chunks.count / count, scale / chunks.scale
    # In a constant row, each of these sums is the constant, and nothing is left of the residual.
    means = (chunks.mean + chunks.residual) * ratios
    residuals = (chunks.mean * ratios - means) + chunks.residual * ratios
    highest = means.max(axis=1, keepdims=True)
    # A product would fuse into each lane's sum differently, and all must have the same `mean`.
    mean = highest + row_sum((means - highest) / (count / chunks.count))
    gaps = (means - mean) + residuals
    residual = row_sum(shares * gaps)
    gaps = gaps - residual
    variance = row_sum(shares * (chunks.variance * ratios * ratios + gaps * gaps))
    if chunks.covariance is None:
        return Moments(count, scale, mean, residual, variance)
    mean_gradient = row_sum(shares * chunks.mean_gradient)
    covariance = row_sum(shares * (chunks.covariance * ratios + gaps * chunks.mean_gradient))
    return Moments(count, scale, mean, residual, variance, mean_gradient, covariance)


@tn.tile_kernel(checks=False)
def normalise(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    out: Array,
    summaries: Arrays | None,
    norm: Norm,
    tiling: Tiling,
) -> None:
    part = tiling.last_first(x.shape, tn.block_idx.x)
    values = x[part.index].astype(norm.real)
    moments, deviations = norm.measure_rows(values, None, part, summaries, tiling)
    result = norm.weighted(deviations * norm.rstd(moments), weight, part)
    out[part.index] = result if bias is None else result + bias[part.columns].astype(norm.real)


@tn.tile_kernel(checks=False)
def norm_gradients(
    x: Array,
    dy: Array,
    weight: Array | None,
    dx: Array | None,
    dweights: Array | None,
    dbiases: Array | None,
    summaries: Arrays | None,
    norm: Norm,
    tiling: Tiling,
) -> None:
    """A block takes one chunk of several groups of rows, and sums the parameters' gradients."""
    chunk, stripe = tn.block_idx.x, tn.block_idx.y
    first = tiling.part_of_group(x.shape, stripe, chunk)
    dweight = dbias = np.zeros_like(x[*first.outer, 0, first.columns], norm.real)
    for group in range(stripe, tiling.groups(x.shape), tn.grid_dim.y):
        part = tiling.part_of_group(x.shape, group, chunk)
        values, gradient = x[part.index].astype(norm.real), dy[part.index].astype(norm.real)
        weighted = norm.weighted(gradient, weight, part)
        moments, deviations = norm.measure_rows(values, weighted, part, summaries, tiling)
        rstd = norm.rstd(moments)
        normal = deviations * rstd
        dweight, dbias = dweight + (gradient * normal).sum(axis=0), dbias + gradient.sum(axis=0)
        if dx is not None:
            across = weighted - normal * (moments.covariance * rstd)
            if norm.centred:
                across = across - moments.mean_gradient
            # Where `eps` is all of the divisor, `rstd` may have raised it.
            steepest = tn.rsqrt(norm.eps) / norm.floor
            dx[part.index] = across * np.where(
                moments.variance == 0, steepest, rstd * moments.scale
            )
    if dweights is not None:
        dweights[stripe, first.columns] = dweight
    if dbiases is not None:
        dbiases[stripe, first.columns] = dbias
