"""`tn.ops.sort`. `top` has `tn.ops.topk`, which selects its elements and then sorts them."""

from functools import partial
from typing import Any

from tenorite.errors import LaunchError
from tenorite.ops import host, recording
from tenorite.ops.lines import check_axis, flatten, lines_along
from tenorite.ops.plans import Schedule
from tenorite.ops.sorting.orders import Order
from tenorite.ops.sorting.planner import add_sort
from tenorite.ops.type_aliases import Shape
from tenorite.runtime.torch_private import torch_module
from tenorite.types.core import SIZED


@recording.operator
def sort(keys: Any, values: Any = None, *, axis: int | None = -1, descending: bool = False) -> Any:
    """Return a copy of an array of real numbers, sorted along an axis. It is stable, with NaN last.

    values: an array of the same shape to reorder with the keys. The result is then a pair.
    axis: with None, the arrays are flattened first.
    """
    inputs = [host.check_array("sort", "keys", keys, SIZED)]
    if values is not None:
        inputs.append(host.check_array("sort", "values", values))
    shape = _check_shapes(inputs[0].shape, inputs[-1].shape)
    axis = None if axis is None else check_axis("sort", axis, shape)
    descending = host.check_flag("sort", "descending", descending)
    if recording.is_needed(inputs):
        reordered = _record(recording.as_tensors(inputs), axis, descending)
        return reordered[0] if values is None else reordered
    results = [x.new_result((x.layout.size,) if axis is None else shape) for x in inputs]
    order = Order.DESCENDING if descending else Order.ASCENDING
    host.run("sort", partial(_plan, axis, order), inputs, results)
    return results[0].value if values is None else tuple(x.value for x in results)


def _check_shapes(keys: Shape, values: Shape) -> Shape:
    if values != keys:
        raise LaunchError(f"sort: keys has shape {keys}, but values has {values}")
    return keys


def _record(tensors: list[Any], axis: int | None, descending: bool) -> tuple[Any, ...]:
    """Reorder tensors by the first. torch gathers those that need a gradient."""
    if axis is None:
        tensors, axis = [x.reshape(-1) for x in tensors], 0
    keys = tensors[0].detach()

    def reorder(values: Any) -> Any:
        return sort(keys, values, axis=axis, descending=descending)[1]

    positions = torch_module().arange(keys.shape[axis], device=keys.device)
    order = reorder(positions.expand_as(keys.movedim(axis, -1)).movedim(-1, axis))
    return tuple(x.gather(axis, order) if recording.is_followed(x) else reorder(x) for x in tensors)


def _plan(axis: int | None, order: Order, schedule: Schedule) -> None:
    inputs = schedule.inputs
    shape = _check_shapes(inputs[0].shape, inputs[-1].shape)
    outs = schedule.results((inputs[0].size,) if axis is None else shape)
    if axis is None:
        inputs, axis = [flatten(schedule, x) for x in inputs], 0
    views = lines_along([*inputs, *outs], axis)
    add_sort(schedule, views[: len(inputs)], views[len(inputs) :], order)
