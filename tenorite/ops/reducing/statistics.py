"""`tn.ops.mean`, `max`, `min`, `argmax` and `argmin`. Two of them hide builtins in this module."""

import math
from functools import partial
from typing import Any

import numpy as np

from tenorite.errors import LaunchError, combined_error_class
from tenorite.ops import elementwise, host, recording
from tenorite.ops.host import Operand
from tenorite.ops.plans import Schedule, View
from tenorite.ops.reducing import Axis, backward, check_axes, result_shape, tiled
from tenorite.ops.type_aliases import DType, Function, Shape
from tenorite.types.core import I64, SIZED


@recording.operator
def mean(x: Any, *, axis: Axis = None) -> Any:
    """Return the mean along an axis or axes, by default all. That of no elements is NaN.

    Integers and bools give `f64`. Floats of under 32 bits accumulate in `f32`.
    """
    x = host.check_array("mean", "x", x)
    axes, dtype = check_axes("mean", axis, x.shape), x.element.dtype
    if recording.is_needed([x]):
        rule = partial(backward.mean_backward, shape=x.shape, axes=axes)
        forward = partial(mean, x.value, axis=axes)
        return recording.with_backward(forward, lambda g, _: [rule(g)], [x.value], "nothing")
    dtype = np.dtype(np.float64) if dtype.kind in "biu" else dtype
    accumulator = np.float32 if dtype.itemsize < 4 else dtype.type
    return _run("mean", partial(_plan_mean, axes, accumulator), x, axes, dtype)


@recording.operator
def max(x: Any, *, axis: Axis = None) -> Any:
    """Return the maximum along an axis or axes, by default all. It is NaN if an element is."""
    return _extreme(max, x, axis)


@recording.operator
def min(x: Any, *, axis: Axis = None) -> Any:
    """Return the minimum along an axis or axes, by default all. It is NaN if an element is."""
    return _extreme(min, x, axis)


@recording.operator
def argmax(x: Any, *, axis: int | None = None) -> Any:
    """Return the index of the first maximum or NaN along an axis, or in the flattened array."""
    return _index_of_extreme("argmax", x, axis)


@recording.operator
def argmin(x: Any, *, axis: int | None = None) -> Any:
    """Return the index of the first minimum or NaN along an axis, or in the flattened array."""
    return _index_of_extreme("argmin", x, axis)


def _extreme(operator: Function, x: Any, axis: Axis) -> Any:
    x = host.check_array(op_name := operator.__name__, "x", x, SIZED)
    _check_elements(op_name, x.shape, axes := check_axes(op_name, axis, x.shape))
    if recording.is_needed([x]):
        rule = partial(extreme_backward, axes=axes)
        forward = partial(operator, x.value, axis=axes)
        return recording.with_backward(
            forward, lambda gradient, _, *saved: [rule(gradient, *saved)], [x.value], "both"
        )
    planner = partial(_plan_extreme, op_name, axes, tiled.Extreme(op_name == "max"))
    return _run(op_name, planner, x, axes, None)


def _index_of_extreme(op_name: str, x: Any, axis: int | None) -> Any:
    x = host.check_array(op_name, "x", x, SIZED)
    if isinstance(axis, tuple | list):
        raise combined_error_class(LaunchError, TypeError)(
            f"{op_name}: axis must be one axis or None, not {axis!r}"
        )
    _check_elements(op_name, x.shape, axes := check_axes(op_name, axis, x.shape))
    planner = partial(_plan_extreme, op_name, axes, tiled.ArgExtreme(op_name == "argmax"))
    return _run(op_name, planner, x, axes, np.dtype(np.int64))


def _check_elements(op_name: str, shape: Shape, axes: Shape) -> None:
    for axis in axes:
        if not shape[axis]:
            raise combined_error_class(LaunchError, ValueError)(
                f"{op_name}: x has shape {shape}, but axis {axis} must not be empty"
            )


def _run(op_name: str, planner: Function, x: Operand, axes: Shape, dtype: DType | None) -> Any:
    host.run(op_name, planner, [x], [result := x.new_result(result_shape(x.shape, axes), dtype)])
    return result.value


def _plan_mean(axes: Shape, accumulator: Any, schedule: Schedule) -> None:
    count = math.prod(schedule.inputs[0].shape[axis] for axis in axes)
    _plan(axes, tiled.Sum(count, accumulator), schedule)


def _plan_extreme(op_name: str, axes: Shape, fold: tiled.Fold, schedule: Schedule) -> None:
    _check_elements(op_name, schedule.inputs[0].shape, axes)
    _plan(axes, fold, schedule)


def _plan(axes: Shape, fold: tiled.Fold, schedule: Schedule) -> None:
    (x,) = schedule.inputs
    tiled.add_passes(schedule, fold, x, axes, *schedule.results(result_shape(x.shape, axes)))


def extreme_backward(gradient: Any, x: Any, result: Any, axes: Shape) -> Any:
    """Share the gradient of a maximum or a minimum evenly among the elements that attain it."""
    if recording.is_differentiated_again() or x.element_size() == 1:
        return backward.extreme_backward(gradient, x, result, axes, math.nan)
    return _extreme_gradient(x, result, gradient, axes)


@recording.inner_operator
def _extreme_gradient(x: Any, best: Any, gradient: Any, axes: Shape) -> Any:
    inputs = [*map(host.as_operand, ("x", "best", "gradient"), (x, best, gradient))]
    result = inputs[0].new_result(inputs[0].shape)
    host.run("the extreme's gradient", partial(_plan_gradient, axes), inputs, [result])
    return result.value


def _plan_gradient(axes: Shape, schedule: Schedule) -> None:
    x, best, gradient = schedule.inputs
    (out,) = schedule.results(x.shape)
    counts, shares = (schedule.allocate(element, best.shape) for element in (I64, x.element))

    def spread(view: View) -> View:
        strides = iter(view.strides)
        return view.with_axes(
            x.shape, [0 if n in axes else next(strides) for n in range(len(x.shape))]
        )

    tiled.add_passes(schedule, tiled.Ties(), x, axes, counts, spread(best))
    elementwise.add_map(schedule, _share, shares, gradient, counts)
    elementwise.add_map(schedule, _share_if_tied, out, x, spread(best), spread(shares))


def _share(gradient: Any, count: Any) -> Any:
    return np.float64(gradient) / count


def _share_if_tied(value: Any, best: Any, share: Any) -> Any:
    return share if tiled.is_tie(value, best) else share.dtype.type(0)
