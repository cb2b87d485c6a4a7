"""The gradients of sums, maxima and minima, on torch's tensors."""

import math
import operator
from types import FunctionType
from typing import Any

import numpy as np

from tenorite.ops import recording
from tenorite.ops.type_aliases import Shape

_ADDITIONS = operator.add, np.add
_ADDING_CODE = [f.__code__.co_code for f in (lambda a, b: a + b, lambda a, b: b + a)]


def is_addition(op: object) -> bool:
    """Return whether `op` is a library's addition, or a function whose whole body is `a + b`."""
    if type(op) is FunctionType:
        code = op.__code__
        return code.co_argcount == 2 and code.co_code in _ADDING_CODE
    return any(op is addition for addition in _ADDITIONS)


def is_extreme(op: object) -> bool:
    # No constant holds these, as torch.export may have replaced the builtins during the import.
    return any(op is extreme for extreme in (max, min, np.maximum, np.minimum, np.fmax, np.fmin))


def sum_backward(gradient: Any, shape: Shape, axes: Shape, dtype: Any) -> Any:
    """Return the gradient of an input of this shape and dtype, as a broadcast view."""
    return _with_axes(recording.converted(gradient, dtype), shape, axes).expand(shape)


def mean_backward(gradient: Any, shape: Shape, axes: Shape) -> Any:
    """Return the gradient of an input of this shape, as a broadcast view."""
    count = math.prod(shape[axis] for axis in axes)
    return _with_axes(gradient / count, shape, axes).expand(shape)


def extreme_backward(gradient: Any, x: Any, result: Any, axes: Shape, initial: float) -> Any:
    """Share the gradient evenly among the elements that equal the result, and `initial` too."""
    result, gradient = _with_axes(result, x.shape, axes), _with_axes(gradient, x.shape, axes)
    wide = x.to(result.dtype)
    is_chosen = (wide == result) | (wide.isnan() & result.isnan())
    count = is_chosen.sum(axes, keepdim=True) if axes else is_chosen.long()
    return (gradient / (count + (result == initial)).clamp(min=1)).where(is_chosen, 0).to(x.dtype)


def _with_axes(result: Any, shape: Shape, axes: Shape) -> Any:
    return result.reshape([1 if axis in axes else size for axis, size in enumerate(shape)])
