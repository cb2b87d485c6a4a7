"""`tn.ops.reduce` and `tn.ops.sum`.

The reduced axes are moved to the end. Each pass cuts the last axis into chunks and leaves a value
for each, until one is left. The cuts depend only on the array's shape and strides, and there are no
atomics, so the result is deterministic.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from tenorite import cdiv
from tenorite.abi.strides import element_for
from tenorite.errors import LaunchError
from tenorite.jit.kernel import Kernel
from tenorite.ops import accumulators, elementwise, functions, host, recording
from tenorite.ops.axes import MAX_ACCESS_BYTES, dividing_width, merge_axes, next_power_of_2
from tenorite.ops.captures import Captures
from tenorite.ops.host import Operand
from tenorite.ops.plans import Passed, Schedule, View
from tenorite.ops.reducing import backward
from tenorite.ops.reducing.kernels import (
    LOADS,
    THREADS,
    Reduction,
    as_tuple,
    by_blocks,
    by_lanes,
    by_threads,
)
from tenorite.ops.type_aliases import BinaryOp, Function, Shape
from tenorite.types.core import row_major_strides

Axis = int | tuple[int, ...] | None

_MAX_BLOCK_THREADS = 512
_TARGET_THREADS = 1 << 18
"""Enough threads to fill a GPU."""
_MIN_SERIAL, _MAX_SERIAL = 32, 512
"""The range of sizes of a chunk that one thread reduces on its own."""
_MANY_LINES = 1024
"""With more lines, a block for each short line would cost more to start than to run."""
_MAX_SMALL_BYTES = 1 << 19
"""One block reads this much in about the time that it takes to launch a second pass."""
_SMALL_BLOCK_THREADS = 1024


@recording.operator
def reduce(
    op: BinaryOp, x: Any, initial: Any, *, axis: Axis = None, transform: Function | None = None
) -> Any:
    """Combine `initial` and the elements, in their order, by an associative `op`.

    axis: the axis or axes to reduce along; by default all.
    transform: a function to apply to each element first. It may return a tuple of numbers; then
        `initial` is a tuple too, and the result is a tuple of arrays.
    """
    objects: list[Any] = []
    x, op = host.check_array("reduce", "x", x), functions.prepare("reduce", "op", op, objects)
    axes, dtype = check_axes("reduce", axis, x.shape), x.element.dtype
    if transform is not None:
        transform = functions.prepare("reduce", "transform", transform, objects)
        dtype = functions.result_dtype("reduce", "transform", transform, dtype)
    combine, start, dtype = accumulators.infer("reduce", op, dtype, initial)
    is_tuple = isinstance(start, tuple)
    if recording.may_be_needed([x], objects) and _has_floats(dtype):
        captured = Captures(op, dtype, dtype).tensors
        captured += [] if transform is None else Captures(transform, x.element.dtype).tensors
        if recording.is_needed([x], captured):
            return _record(op, x.value, initial, axes, transform, captured)
    passed = {"op": op} if transform is None else {"op": op, "transform": transform}
    if combine is op:
        combine = cast(Any, Passed("op"))
    if transform is not None:
        parts = zip(functions.returns_python_ints(transform, x.element.dtype), as_tuple(initial))
        is_int = tuple(returns_int and type(part) is int for returns_int, part in parts)
        if any(is_int):
            combine = accumulators.WithPythonInts(combine, is_int if is_tuple else True)
    first: Any = None if transform is None else Passed("transform")
    results = _run(x, axes, Reduction(combine, first, start, False), as_tuple(dtype), passed)
    return tuple(results) if is_tuple else results[0]


@recording.operator
def sum(x: Any, *, axis: Axis = None) -> Any:
    """Return the sum along an axis or axes, by default all, in NumPy's dtype for it.

    Floats of under 32 bits accumulate in `f32`.
    """
    x = host.check_array("sum", "x", x)
    zero, dtype = accumulators.infer_for_sum(x.element.dtype)
    fold = Reduction(operator.add, None, zero, True)
    axes = check_axes("sum", axis, x.shape)
    if recording.is_needed([x]):
        return _record_sum(partial(sum, x.value, axis=axes), x.value, axes)
    return _run(x, axes, fold, [dtype], {})[0]


def _has_floats(dtype: Any) -> bool:
    return any(part.kind not in "biu" for part in as_tuple(dtype))


def _record_sum(forward: Function, x: Any, axes: Shape) -> Any:
    rule = partial(backward.sum_backward, shape=x.shape, axes=axes, dtype=x.dtype)
    return recording.with_backward(forward, lambda gradient, _: [rule(gradient)], [x], "nothing")


def _record(
    op: BinaryOp, x: Any, initial: Any, axes: Shape, transform: Function | None, captured: list[Any]
) -> Any:
    """Reduce a tensor differentiably, if `op` is one whose derivative is known."""
    is_sum = backward.is_addition(op)
    if isinstance(initial, tuple) or not (is_sum or backward.is_extreme(op)):
        return recording.with_no_backward(
            "tn.ops.reduce with this op",
            "use operator.add, max or min on single numbers, write the reduction as a kernel",
            partial(reduce, op, x, initial, axis=axes, transform=transform),
            [x, *captured],
        )
    if transform is not None:
        x = elementwise.map(transform, x)
    forward = partial(reduce, op, x, initial, axis=axes)
    if is_sum:
        return _record_sum(forward, x, axes)
    rule = partial(backward.extreme_backward, axes=axes, initial=float(initial))
    return recording.with_backward(
        forward, lambda gradient, _, *saved: [rule(gradient, *saved)], [x], "both"
    )


def check_axes(op_name: str, axis: Any, shape: Shape) -> Shape:
    if axis is None:
        return tuple(range(len(shape)))
    try:
        return tuple(sorted(np.lib.array_utils.normalize_axis_tuple(axis, len(shape))))
    except (TypeError, ValueError, OverflowError):
        message = f"{op_name}: {axis!r} is no axis, or set of axes, of shape {shape}"
        raise LaunchError(message) from None


def _run(
    x: Operand, axes: Shape, fold: Reduction, dtypes: Sequence[Any], passed: dict[str, Any]
) -> list[Any]:
    """Launch the passes of a reduction, and return an array for each part of its accumulator."""
    results = [x.new_result(result_shape(x.shape, axes), dtype) for dtype in dtypes]
    host.run("reduce", partial(_plan, axes, fold), [x], results, passed)
    return [result.value for result in results]


def result_shape(shape: Shape, axes: Shape) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _plan(axes: Shape, fold: Reduction, schedule: Schedule) -> None:
    (x,) = schedule.inputs
    add_reduction(schedule, x, axes, fold, schedule.results(result_shape(x.shape, axes)))


def add_reduction(
    schedule: Schedule, x: View, axes: Shape, fold: Reduction, results: Sequence[View]
) -> None:
    """Add a reduction's passes to a schedule. Each part of the accumulator has a dense result."""
    result_axes = [axis for axis in range(len(x.shape)) if axis not in axes]
    if fold.commutes:  # then the elements may be taken in their order in memory
        axes = tuple(sorted(axes, key=lambda axis: -abs(x.strides[axis])))
    _add_passes(schedule, [x], result_axes, axes, fold, results)


def _add_passes(
    schedule: Schedule,
    sources: list[View],
    result_axes: Sequence[int],
    axes: Sequence[int],
    fold: Reduction,
    results: Sequence[View],
) -> None:
    """Add the pass that reduces the last of `axes` once they are merged, and all later passes."""
    result_rank = len(merge_axes(sources, result_axes)[0].shape)
    x, *_ = sources = merge_axes(sources, result_axes, axes)
    if not x.size:
        shape = *x.shape[:result_rank], 0
        x, *_ = sources = [x.with_axes(shape, row_major_strides(shape))]
    kernel, blocks, threads, chunks, sizes = _choose_pass(x)
    # The outputs have the source's shape, but with one element for each chunk along the last axis.
    shape = *x.shape[:-1], chunks
    strides = row_major_strides(shape)
    result_axes, axes = range(result_rank), range(result_rank, len(shape))
    outs = results
    if not (is_last := math.prod(shape[result_rank:]) == 1):
        elements = [element_for(part.dtype, "initial") for part in as_tuple(fold.initial)]
        outs = [schedule.allocate(element, shape) for element in elements]
        if kernel is by_threads:
            # Adjacent threads take adjacent lines. Storing those together coalesces this pass's
            # stores and the next one's loads.
            order = *axes, *result_axes
            stored = row_major_strides([shape[axis] for axis in order])
            strides = [stored[order.index(axis)] for axis in range(len(shape))]
    outs = [out.with_axes(shape, strides) for out in outs]
    schedule.launch(kernel, blocks, threads, fold, tuple(sources), tuple(outs), is_last, *sizes)
    if not is_last:
        _add_passes(schedule, outs, result_axes, axes, fold._replace(transform=None), results)


class _Pass(NamedTuple):
    kernel: Kernel
    blocks: int
    threads: int
    chunks: int
    """The number of values that are left of each line."""
    sizes: Shape
    """The arguments that end the kernel's parameter list."""


def _choose_pass(x: View) -> _Pass:
    *outer, length = x.shape
    lines, stride = math.prod(outer), x.strides[-1]
    # A small array is reduced in one pass, even if its loads are then not coalesced.
    is_small = x.size * x.element.size <= _MAX_SMALL_BYTES
    is_innermost = all(abs(stride) <= abs(other) for n, other in zip(outer, x.strides) if n > 1)
    if length < _MIN_SERIAL or not (is_innermost or lines < 32 or is_small):
        chunk_size = min(max(x.size // _TARGET_THREADS, _MIN_SERIAL), _MAX_SERIAL)
        chunks = max(cdiv(length, chunk_size), 1)
        return _Pass(by_threads, cdiv(lines * chunks, THREADS), THREADS, chunks, (chunk_size,))
    width = MAX_ACCESS_BYTES // max(x.element.size, 2) if stride == 1 else 1
    if lines >= _MANY_LINES and length <= 32 * LOADS * (even := dividing_width(width, length)):
        lanes = next_power_of_2(cdiv(length, LOADS * even))
        return _Pass(by_lanes, cdiv(lines * lanes, THREADS), THREADS, 1, (even, lanes))
    segments = cdiv(length, 32 * width * LOADS)
    if is_small:
        threads = min(next_power_of_2(segments) * 32, _SMALL_BLOCK_THREADS)
        return _Pass(by_blocks, lines, threads, 1, (width, cdiv(segments * 32, threads)))
    threads = min(segments * 32, _MAX_BLOCK_THREADS)
    chunks = cdiv(segments * 32, threads)
    return _Pass(by_blocks, lines * chunks, threads, chunks, (width,))
