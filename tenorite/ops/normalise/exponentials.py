"""The tile kernels of softmax and its gradient. `real` is the float that they compute in."""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.row_tiles import Part, Tiling
from tenorite.ops.type_aliases import Array, Arrays


def row_max(values: Any) -> Any:
    """Return each row's maximum. It is never `-inf`, so a chunk of only those has weights of 0."""
    return values.max(axis=1, keepdims=True, initial=np.finfo(values.dtype).min)


def row_sum(values: Any) -> Any:
    return values.sum(axis=1, keepdims=True)


class Exponentials(NamedTuple):
    """Summarises a chunk by its maximum, and the sum of the exponentials less that maximum."""

    real: tn.Const[Any]

    def __call__(self, part: Part, x: Array) -> Any:
        values = x[part.index].astype(self.real)
        top = row_max(values)
        return top, row_sum(np.exp(values - top))


def merge_exponentials(tops: Any, totals: Any) -> Any:
    top = row_max(tops)
    return top, row_sum(totals * np.exp(tops - top))


@tn.tile_kernel(checks=False)
def softmax(
    x: Array, out: Array, summaries: Arrays | None, real: tn.Const[Any], tiling: Tiling
) -> None:
    part = tiling.last_first(x.shape, tn.block_idx.x)
    values = x[part.index].astype(real)
    if summaries is None:
        weights = np.exp(values - (top := row_max(values)))
        total = row_sum(weights)
        if tiling.is_clustered:
            highest, total = merge_exponentials(*part.exchange(top, total))
            total = total * np.exp(highest - top)
    else:
        top, total = merge_exponentials(*part.summaries(summaries))
        weights = np.exp(values - top)
    out[part.index] = weights * (1 / total)


class Products(NamedTuple):
    """Summarises a chunk of two arrays by their inner product."""

    real: tn.Const[Any]

    def __call__(self, part: Part, y: Array, dy: Array) -> Any:
        return (row_sum(y[part.index].astype(self.real) * dy[part.index].astype(self.real)),)


def merge_products(products: Any) -> Any:
    return (row_sum(products),)


@tn.tile_kernel(checks=False)
def softmax_gradient(
    y: Array, dy: Array, dx: Array, summaries: Arrays | None, real: tn.Const[Any], tiling: Tiling
) -> None:
    part = tiling.last_first(y.shape, tn.block_idx.x)
    weights, gradient = y[part.index].astype(real), dy[part.index].astype(real)
    products = weights * gradient if summaries is None else part.summaries(summaries)[0]
    if tiling.is_clustered:
        (products,) = part.exchange(row_sum(products))
    dx[part.index] = weights * (gradient - row_sum(products))
