"""Rows of any length: a reduction finds each one's statistics, and a map applies them.

For the norms, a small kernel in between finds a row's statistics again in `f64` if they have left
the range of `f32`.
"""

import math
import operator
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops import elementwise
from tenorite.ops.axes import unravel
from tenorite.ops.host import Given
from tenorite.ops.normalise.ranges import is_accurate
from tenorite.ops.reducing import folded
from tenorite.ops.reducing.kernels import Fold

_THREADS = 256
_ZERO, _ONE, _GREATEST = np.float32(0), np.float32(1), float(np.finfo(np.float32).max)


def _statistics(x: Given, op: Any, transform: Any, *initial: float) -> list[Any]:
    """With an axis of one, so that they broadcast along the rows."""
    start = tuple(map(np.float32, initial))
    found = folded(
        x, (len(x.shape) - 1,), Fold(op, transform, start, True), [each.dtype for each in start]
    )
    return [each[..., None] for each in found]


def _peak_and_total(value: Any) -> Any:
    return value, 1.0 if value < math.inf else math.nan


def _merge_peaks(a: Any, b: Any) -> Any:
    (peak, total), (lower, rest) = (a, b) if a[0] >= b[0] else (b, a)
    return peak, total + rest * (0 if lower == -math.inf else math.exp(lower - peak))


def _weigh(value: Any, peak: Any, total: Any) -> Any:
    return math.exp(tn.f32(value) - peak) / total


def softmax(x: Given, out: Given) -> None:
    statistics = _statistics(x, _merge_peaks, _peak_and_total, -math.inf, 0)
    elementwise.map(_weigh, x.value, *statistics, out=out.value)


def _moments(value: Any) -> Any:
    """A count, the mean as `f32` has it, what that leaves out, and the squares about the mean."""
    return 1.0, value, 0.0, 0.0


def _merge_moments(a: Any, b: Any) -> Any:
    if a[0] == 0:
        return b
    count, gap = a[0] + b[0], (b[1] - a[1]) + (b[2] - a[2])
    step = gap * (b[0] / count)
    rough = a[1] + (a[2] + step)
    return count, rough, a[1] - rough + step + a[2], a[3] + b[3] + gap * step * a[0]


def _average(line: Any, term: Any) -> Any:
    """The mean of a function of each element, in `f64`. The whole block computes it."""
    total = tn.f64(0)
    for column in range(tn.thread_idx.x, len(line), _THREADS):
        total += term(tn.f64(line[column]))
    return tn.block.reduce(total, operator.add) / len(line)


@tn.kernel(block=_THREADS, checks=False)
def _finish_moments(x: Any, scales: Any, roughs: Any, rests: Any, factors: Any, eps: Any) -> None:
    """Turn a row's moments into numbers for `(x * scale - rough - rest) * factor`, in place."""
    row = unravel(tn.block_idx.x, x.shape[:-1])
    line, at = x[*row, :], (*row, 0)
    variance = factors[at] / len(line) + tn.f32(eps)
    tn.barrier()
    if is_accurate(variance):
        if tn.thread_idx.x == 0:
            scales[at], factors[at] = 1, 1 / math.sqrt(variance)
        return
    mean = _average(line, lambda value: value)
    deviation = math.sqrt(_average(line, lambda value: (value - mean) ** 2) + eps)
    # Large differences must not overflow, and small ones must keep their digits.
    scale = 0.25 if deviation > 1 else 2.0**64 if abs(mean) < 1 else 1.0
    if tn.thread_idx.x == 0:
        rough = tn.f32(mean * scale)
        scales[at], roughs[at], rests[at] = scale, rough, mean * scale - rough
        factors[at] = min(1 / (deviation * scale), _GREATEST) if deviation else math.nan


def _centre(x: Any, scale: Any, rough: Any, rest: Any, factor: Any, weight: Any, bias: Any) -> Any:
    return (tn.f32(x) * scale - rough - rest) * factor * weight + bias


def layer_norm(x: Given, out: Given, weight: Any, bias: Any, eps: Any) -> None:
    statistics = _statistics(x, _merge_moments, _moments, 0, 0, 0, 0)
    _finish_moments[math.prod(x.shape[:-1]), _THREADS](x.value, *statistics, eps)
    columns = _ONE if weight is None else weight, _ZERO if bias is None else bias
    elementwise.map(_centre, x.value, *statistics, *columns, out=out.value)


def _square(value: Any) -> Any:
    return (tn.f32(value) ** 2,)


def _add(a: Any, b: Any) -> Any:
    return (a[0] + b[0],)


@tn.kernel(block=_THREADS, checks=False)
def _finish_squares(x: Any, roots: Any, eps: Any) -> None:
    """Turn a row's sum of squares into the square root of its factor, which always fits `f32`."""
    row = unravel(tn.block_idx.x, x.shape[:-1])
    line, at = x[*row, :], (*row, 0)
    mean_square = tn.f64(estimate := roots[at] / len(line) + tn.f32(eps))
    tn.barrier()
    if not is_accurate(estimate):
        mean_square = _average(line, lambda value: value * value) + eps
    if tn.thread_idx.x == 0:
        roots[at] = min(tn.rsqrt(math.sqrt(mean_square)), _GREATEST) if mean_square else math.nan


def _rescale(x: Any, root: Any, weight: Any) -> Any:
    return tn.f32(x) * root * root * weight


def rms_norm(x: Given, out: Given, weight: Any, eps: Any) -> None:
    (roots,) = _statistics(x, _add, _square, 0)
    _finish_squares[math.prod(x.shape[:-1]), _THREADS](x.value, roots, eps)
    elementwise.map(_rescale, x.value, roots, _ONE if weight is None else weight, out=out.value)
