"""`tn.ops.reduce` and `tn.ops.sum`.

Each pass cuts the last axis into chunks and leaves a value for each, until one is left. The cuts
depend on the array's shape and strides alone, so a result is the same on every run.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tenorite.abi.strides import StridedLayout, dense, strided_layout
from tenorite.errors import LaunchError
from tenorite.jit.launch import Launch
from tenorite.ops import accumulators, functions, host
from tenorite.ops.axes import WIDEST, merged
from tenorite.ops.host import Given
from tenorite.ops.reducing import kernels
from tenorite.ops.reducing.kernels import LOADS, Fold, parts
from tenorite.runtime.entry_point import entry_point

Axis = int | tuple[int, ...] | None

_MOST_THREADS, _ENOUGH_THREADS = 512, 1 << 18
_SERIAL = range(32, 513)
"""How many elements one thread may combine on its own."""
_MANY_LINES = 1024
"""With more, a block for each short line would cost more to start than to run."""


@entry_point
def reduce(
    op: Callable[[Any, Any], Any],
    x: Any,
    initial: Any,
    *,
    axis: Axis = None,
    transform: Callable[[Any], Any] | None = None,
) -> Any:
    """Combine `initial` and the elements, in their order, by an associative `op`.

    axis: the axis or axes to combine along; by default all.
    transform: a function to apply to each element first. It may give a tuple of numbers; then
        `initial` is one too, and the result is a tuple of arrays.
    """
    source, function = host.read("reduce", "x", x), functions.checked("reduce", "op", op)
    axes, element, first = _axes("reduce", axis, source.shape), source.element.dtype, None
    if transform is not None:
        first = functions.checked("reduce", "transform", transform)
        element = functions.dtype_of_result("reduce", "transform", first, element)
    function, start, dtypes = accumulators.settled("reduce", function, element, initial)
    if first is not None:
        gives = functions.gives_ints(first, source.element.dtype)
        which = tuple(is_int and type(each) is int for is_int, each in zip(gives, parts(initial)))
        if any(which):
            function = accumulators.OnInts(function, which if isinstance(start, tuple) else True)
    results = folded(source, axes, Fold(function, first, start, False), parts(dtypes))
    return tuple(results) if isinstance(start, tuple) else results[0]


@entry_point
def sum(x: Any, *, axis: Axis = None) -> Any:
    """The sum along an axis or axes, by default all, in NumPy's dtype for it.

    Floats of under 32 bits are added in `f32`.
    """
    source = host.read("sum", "x", x)
    zero, dtype = accumulators.for_sums(source.element.dtype)
    fold = Fold(operator.add, None, zero, True)
    return folded(source, _axes("sum", axis, source.shape), fold, [dtype])[0]


def _axes(op: str, axis: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(len(shape)))
    try:
        return tuple(sorted(np.lib.array_utils.normalize_axis_tuple(axis, len(shape))))
    except (TypeError, ValueError, OverflowError):
        raise LaunchError(f"{op}: {axis!r} is no axis, or set of axes, of shape {shape}") from None


def folded(x: Given, axes: tuple[int, ...], fold: Fold, dtypes: Sequence[Any]) -> list[Any]:
    """An array for each part of the result."""
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    targets = [x.another(shape, each) for each in dtypes]
    with host.Staged("reduce", [x], targets, closures=[fold.op, fold.transform]) as (
        sources,
        written,
    ):
        passes = _passes(sources[0].layout, axes, fold.commutes)
        for launch, source, out, is_last, sizes in passes:
            outs = written
            if not is_last:
                outs = [sources[0].another(out.shape, each.dtype) for each in parts(fold.initial)]
            launch(fold, _views(sources, source), _views(outs, out), is_last, *sizes)
            sources, fold = outs, Fold(fold.op, None, fold.initial, fold.commutes)
    return [each.value for each in targets]


def _views(arrays: Sequence[Given], like: StridedLayout) -> tuple[Any, ...]:
    return tuple(
        [each.view(strided_layout(each.element, like.shape, like.strides)) for each in arrays]
    )


class _Pass(NamedTuple):
    launch: Launch
    source: StridedLayout
    out: StridedLayout
    """The source's shape, but for a value for each chunk along the last axis."""
    is_last: bool
    sizes: tuple[int, ...]
    """The kernel's last arguments."""


@lru_cache(maxsize=1024)
def _passes(x: StridedLayout, axes: tuple[int, ...], commutes: bool) -> list[_Pass]:
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    if 0 in (x.shape[axis] for axis in kept):
        return []
    if commutes:
        axes = tuple(sorted(axes, key=lambda axis: -abs(x.strides[axis])))
    count = len(merged([x], kept)[0].shape)
    (x,) = merged([x], kept, axes)
    if not x.size:
        x = dense(x.element, (*x.shape[:count], 0))
    passes = [_pass(x, count)]
    while not passes[-1].is_last:
        out = passes[-1].out
        (x,) = merged([out], range(count), range(count, len(out.shape)))
        passes.append(_pass(x, count := len(merged([out], range(count))[0].shape)))
    return passes


def _pass(x: StridedLayout, kept: int) -> _Pass:
    """Of a view whose first axes are kept."""
    *outer, length = x.shape
    lines = math.prod(outer)
    is_densest = all(abs(x.strides[-1]) <= abs(step) for n, step in zip(outer, x.strides) if n > 1)
    is_shared = length >= _SERIAL.start and (is_densest or lines < 32)
    width = WIDEST // max(x.element.size, 2) if x.strides[-1] == 1 else 1
    even = math.gcd(width, length)
    sizes: tuple[int, ...]
    if not is_shared:
        each = min(max(x.size // _ENOUGH_THREADS, _SERIAL.start), _SERIAL[-1])
        chunks, sizes = max(-(-length // each), 1), (each,)
        launch = kernels.by_threads.over(lines * chunks)
    elif lines >= _MANY_LINES and length <= 32 * LOADS * even:
        lanes = 1 << (-(-length // (LOADS * even)) - 1).bit_length()
        launch, chunks, sizes = kernels.by_lanes.over(lines * lanes), 1, (even, lanes)
    else:
        threads = min(-(-length // (32 * width * LOADS)) * 32, _MOST_THREADS)
        chunks, sizes = -(-length // (threads * width * LOADS)), (width,)
        launch = kernels.by_blocks[lines * chunks, threads]
    shape = *outer, chunks
    out, is_last = dense(x.element, shape), math.prod(shape[kept:]) == 1
    if not (is_shared or is_last):
        # Neighbouring threads have neighbouring lines, now and in the next pass.
        order = *range(kept, len(shape)), *range(kept)
        stored = dense(x.element, tuple(shape[axis] for axis in order))
        out = stored.transposed(tuple(np.argsort(order)))
    return _Pass(launch, x, out, is_last, sizes)
