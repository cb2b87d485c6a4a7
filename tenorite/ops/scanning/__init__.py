"""`tn.ops.scan` and `tn.ops.cumsum`."""

import operator
from functools import partial
from typing import Any

import numpy as np

from tenorite.ops import accumulators, functions, host, recording
from tenorite.ops.captures import Captures
from tenorite.ops.host import Operand
from tenorite.ops.lines import check_axis, flatten, lines_along
from tenorite.ops.plans import Passed, Schedule
from tenorite.ops.reducing.backward import is_addition
from tenorite.ops.scanning.planner import Scan, add_scan
from tenorite.ops.type_aliases import BinaryOp, Function, Shape


@recording.operator
def scan(
    op: BinaryOp,
    x: Any,
    initial: Any,
    *,
    axis: int | None = None,
    exclusive: bool = False,
    out: Any = None,
) -> Any:
    """Return each prefix of the elements, combined in order after `initial` by an associative `op`.

    axis: the axis to scan along. By default, the array is flattened first.
    exclusive: leave out the element itself, so that the first result is `initial`.
    """
    objects: list[Any] = []
    x, op = host.check_array("scan", "x", x), functions.prepare("scan", "op", op, objects)
    combine, start, dtype = accumulators.infer("scan", op, x.element.dtype, initial)
    exclusive = host.check_flag("scan", "exclusive", exclusive)
    axis, shape = _check_axis("scan", axis, x)
    result = host.prepare_output("scan", out, shape, [x], dtype=dtype)
    if recording.may_be_needed([x, result], objects) and recording.can_carry_gradient(result):
        captured = Captures(op, dtype, dtype).tensors
        if recording.is_needed([x, result], captured):
            forward = partial(scan, op, initial=initial, axis=axis, exclusive=exclusive)
            compute = partial(_record_sums, forward, axis, exclusive)
            if not is_addition(op):
                compute = partial(_record_refusal, forward, captured)
            return recording.run("scan", compute, [x], result, captured)
    combine = Passed("op") if combine is op else combine
    return _run(Scan(combine, start, exclusive), axis, x, result, {"op": op})


@recording.operator
def cumsum(x: Any, *, axis: int | None = None, out: Any = None) -> Any:
    """Return the running sums along an axis, or of the flattened array, in NumPy's dtype for them.

    Floats of under 32 bits accumulate in `f32`.
    """
    x = host.check_array("cumsum", "x", x)
    zero, dtype = accumulators.infer_for_sum(x.element.dtype)
    axis, shape = _check_axis("cumsum", axis, x)
    result = host.prepare_output("cumsum", out, shape, [x], dtype=dtype)
    if recording.is_needed([x, result]) and recording.can_carry_gradient(result):
        compute = partial(_record_sums, partial(cumsum, axis=axis), axis, False)
        return recording.run("cumsum", compute, [x], result)
    if result.element.dtype.kind in "fc":
        zero = np.result_type(zero, result.element.dtype).type(0)
    # For floats, the identity of addition is -0.0.
    zero = zero if zero.dtype.kind in "iu" else -zero
    return _run(Scan(operator.add, zero, False), axis, x, result, {})


def _record_refusal(operation: Function, captured: list[Any], target: Any, x: Any) -> Any:
    what, remedy = "tn.ops.scan with this op", "use operator.add, write the scan as a kernel"
    forward = partial(operation, x, out=target)
    return recording.with_no_backward(what, remedy, forward, [x, *captured])


def _record_sums(
    operation: Function, axis: int | None, exclusive: bool, target: Any, x: Any
) -> Any:
    forward = partial(operation, x, out=target)
    rule = partial(cumsum_backward, shape=x.shape, dtype=x.dtype, axis=axis, exclusive=exclusive)
    return recording.with_backward(forward, lambda gradient, _: [rule(gradient)], [x], "nothing")


def cumsum_backward(
    gradient: Any, shape: Shape, dtype: Any, axis: int | None, exclusive: bool = False
) -> Any:
    """Return the gradient of an input of this shape and dtype: the running sums from the end."""
    from_end = gradient.flip(axis := 0 if axis is None else axis)
    if dtype.itemsize > from_end.dtype.itemsize:
        from_end = from_end.to(dtype)
    if exclusive:
        sums = scan(operator.add, from_end, 0.0, axis=axis, exclusive=True)
    else:
        sums = cumsum(from_end, axis=axis)
    return recording.converted(sums.flip(axis), dtype).reshape(shape)


def _check_axis(op_name: str, axis: object, x: Operand) -> tuple[int | None, Shape]:
    """Return the axis as it is counted from the start, and the result's shape."""
    if axis is None:
        return None, (x.layout.size,)
    return check_axis(op_name, axis, x.shape), x.shape


def _run(scan: Scan, axis: int | None, x: Operand, result: Operand, passed: dict[str, Any]) -> Any:
    host.run("scan", partial(_plan, scan, axis), [x], [result], passed, in_place=True)
    return result.value


def _plan(scan: Scan, axis: int | None, schedule: Schedule) -> None:
    (x,) = schedule.inputs
    (out,) = schedule.results((x.size,) if axis is None else x.shape)
    if axis is None:
        x, axis = flatten(schedule, x), 0
    add_scan(schedule, scan, *lines_along([x, out], axis))
