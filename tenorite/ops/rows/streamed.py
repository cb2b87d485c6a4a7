"""Rows of any length: a reduction finds each one's statistics, and a map applies them."""

import math
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops import mapping
from tenorite.ops.hosting import Given
from tenorite.ops.reducing import folded
from tenorite.ops.reducing.kernels import Fold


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
    mapping.map(_weigh, x.value, *statistics, out=out.value)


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


def layer_norm(x: Given, out: Given, weight: Any, bias: Any, eps: Any) -> None:
    _, *statistics = _statistics(x, _merge_moments, _moments, 0, 0, 0, 0)
    length = np.float32(x.shape[-1])

    def normalise(value: Any, rough: Any, rest: Any, squares: Any, scale: Any, shift: Any) -> Any:
        return (tn.f32(value) - rough - rest) * tn.rsqrt(squares / length + eps) * scale + shift

    columns = 1 if weight is None else weight, 0 if bias is None else bias
    mapping.map(normalise, x.value, *statistics, *columns, out=out.value)


def _square(value: Any) -> Any:
    return (tn.f32(value) ** 2,)


def _add(a: Any, b: Any) -> Any:
    return (a[0] + b[0],)


def rms_norm(x: Given, out: Given, weight: Any, eps: Any) -> None:
    (squares,), length = _statistics(x, _add, _square, 0), np.float32(x.shape[-1])

    def normalise(value: Any, total: Any, scale: Any) -> Any:
        return tn.f32(value) * tn.rsqrt(total / length + eps) * scale

    mapping.map(normalise, x.value, squares, 1 if weight is None else weight, out=out.value)
