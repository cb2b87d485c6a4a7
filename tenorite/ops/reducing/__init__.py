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

from tenorite.errors import LaunchError
from tenorite.ops import accumulators, functions, hosting
from tenorite.ops.axes import WIDEST, merged
from tenorite.ops.hosting import Given
from tenorite.ops.reducing import kernels
from tenorite.ops.reducing.kernels import LOADS, Fold, parts
from tenorite.runtime.geometry import Geometry, dense, geometry
from tenorite.runtime.launch import Launch
from tenorite.runtime.untraced import untraced

Axis = int | tuple[int, ...] | None

_MOST_THREADS, _ENOUGH_THREADS = 512, 1 << 18
_SERIAL = range(32, 513)
"""How many elements one thread may combine on its own."""


@untraced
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
    source, function = hosting.read("reduce", "x", x), functions.checked("reduce", "op", op)
    axes, element, first = _axes("reduce", axis, source.shape), source.element.dtype, None
    if transform is not None:
        first = functions.checked("reduce", "transform", transform)
        element = functions.dtype_of_result("reduce", "transform", first, element)
    start = accumulators.settled("reduce", function, element, initial)
    dtypes = [each.dtype for each in parts(start)]
    results = folded(source, axes, Fold(function, first, start, False), dtypes)
    return tuple(results) if isinstance(start, tuple) else results[0]


@untraced
def sum(x: Any, *, axis: Axis = None) -> Any:
    """The sum along an axis or axes, by default all, in NumPy's dtype for it.

    Floats of under 32 bits are added in `f32`.
    """
    source = hosting.read("sum", "x", x)
    zero, dtype = accumulators.for_sums(source.element.dtype)
    fold = Fold(operator.add, None, zero, True)
    return folded(source, _axes("sum", axis, source.shape), fold, [dtype])[0]


def _axes(op: str, axis: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(len(shape)))
    try:
        return tuple(sorted(np.lib.array_utils.normalize_axis_tuple(axis, len(shape))))
    except (TypeError, ValueError):
        raise LaunchError(f"{op}: {axis!r} is no axis, or set of axes, of shape {shape}") from None


def folded(x: Given, axes: tuple[int, ...], fold: Fold, dtypes: Sequence[Any]) -> list[Any]:
    """An array for each part of the result."""
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    targets = [x.another(shape, each) for each in dtypes]
    with hosting.staged([x], targets) as (sources, written):
        for launch, source, out, is_last, size in _passes(sources[0].geometry, axes, fold.commutes):
            spares = (sources[0].another((out.size,), each.dtype) for each in parts(fold.initial))
            outs = written if is_last else list(spares)
            launch(fold, _views(sources, source), _views(outs, out), is_last, size)
            sources, fold = outs, fold._replace(transform=None)
    return [each.value for each in targets]


def _views(arrays: Sequence[Given], like: Geometry) -> tuple[Any, ...]:
    return tuple(each.view(geometry(each.element, like.shape, like.strides)) for each in arrays)


class _Pass(NamedTuple):
    launch: Launch
    source: Geometry
    out: Geometry
    """The source's shape, but for a value for each chunk along the last axis."""
    is_last: bool
    size: int
    """The elements in one access by a block's thread, or in one thread's own chunk."""


@lru_cache(maxsize=1024)
def _passes(x: Geometry, axes: tuple[int, ...], commutes: bool) -> list[_Pass]:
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


def _pass(x: Geometry, kept: int) -> _Pass:
    """Of a view whose first axes are kept."""
    *outer, length = x.shape
    lines = math.prod(outer)
    is_densest = all(abs(x.strides[-1]) <= abs(step) for n, step in zip(outer, x.strides) if n > 1)
    if by_blocks := length >= _SERIAL.start and (is_densest or lines < 32):
        size = WIDEST // max(x.element.size, 2) if x.strides[-1] == 1 else 1
        threads = min(-(-length // (32 * size * LOADS)) * 32, _MOST_THREADS)
        chunks = -(-length // (threads * size * LOADS))
        launch = kernels.by_blocks[lines * chunks, threads]
    else:
        size = min(max(x.size // _ENOUGH_THREADS, _SERIAL.start), _SERIAL[-1])
        chunks = max(-(-length // size), 1)
        launch = kernels.by_threads.over(lines * chunks)
    shape = *outer, chunks
    out = dense(x.element, shape)
    if not by_blocks and math.prod(shape[kept:]) > 1:
        # Neighbouring threads have neighbouring lines, now and in the next pass.
        order = *range(kept, len(shape)), *range(kept)
        stored = dense(x.element, tuple(shape[axis] for axis in order))
        out = stored.transposed(tuple(np.argsort(order)))
    return _Pass(launch, x, out, math.prod(shape[kept:]) == 1, size)
