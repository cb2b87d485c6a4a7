"""`tn.ops.map`."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.abi.strides import StridedLayout
from tenorite.errors import CompileError, LaunchError
from tenorite.jit.launch import Launch
from tenorite.ops import functions, host
from tenorite.ops.axes import WIDEST, merged, neighbours, put, unravel
from tenorite.runtime.entry_point import entry_point
from tenorite.types.core import complex_named_by, scalar_named_by

_THREADS = 256


@tn.kernel(block=_THREADS)
def _apply(f: Any, out: Any, operands: Any, width: tn.Const[int]) -> None:
    *outer, length = out.shape
    with tn.unchecked():
        *row, run = unravel(tn.global_idx.x, (*outer, tn.cdiv(length, width)))
        if row and row[0] >= len(out):
            return
        target, first = out[*row, :], run * width
        lines = [each[*row, :] if isinstance(each, np.ndarray) else each for each in operands]
    if first + width <= length:
        _apply_to_run(f, target, lines, first, width)
    elif width > 1:
        for at in range(first, length):
            _apply_to_run(f, target, lines, at, 1)


def _apply_to_run(f: Any, target: Any, lines: Any, first: int, count: tn.Const[int]) -> None:
    runs = [
        neighbours(x, first, count) if isinstance(x, np.ndarray) else (x,) * count for x in lines
    ]
    put(target, first, [f(*[run[n] for run in runs]) for n in range(count)])


@entry_point
def map(f: Callable[..., Any], *arrays: Any, out: Any = None) -> Any:
    """Apply `f` to the arrays' elements, in one kernel. They broadcast, and may be numbers too.

    out: where to write the result. Without it, the dtype is that of what `f` gives.
    """
    function = functions.checked("map", "f", f)
    inputs = {
        n: host.read("map", f"arrays[{n}]", each)
        for n, each in enumerate(arrays)
        if not _is_number(each.__class__)
    }
    given, dtype = [*inputs.values()], None
    shapes = [each.shape for each in given]
    if out is not None:
        shapes.append((out := host.read("map", "out", out)).shape)
    elif not inputs:
        raise LaunchError("map: at least one of the arrays must be an array, and not a number")
    else:
        dtype = _dtype(function, arrays, inputs)
    target = host.result("map", out, _broadcast(*shapes), given, dtype=dtype)
    captured = () if out is None else functions.arrays_in(function)
    with host.Staged("map", given, [target], True, captured, [function]) as (
        sources,
        (written,),
    ):
        if target.layout.size:
            launch, width, own, *views = _plan(written.layout, *[x.layout for x in sources])
            operands = [*arrays]
            for n, each, view in zip(inputs, sources, views):
                operands[n] = each.view(view)
            try:
                launch(function, written.view(own), tuple(operands), width)
            except CompileError:
                # With `out`, a call that works is spared this check, whose message is the better.
                dtype = _dtype(function, arrays, inputs)
                host.result("map", target, target.shape, given, dtype=dtype)
                raise
    return target.value


def _dtype(function: object, arrays: Sequence[Any], inputs: dict[int, host.Given]) -> Any:
    kinds = [inputs[n].element.dtype if n in inputs else type(x) for n, x in enumerate(arrays)]
    if isinstance(dtype := functions.dtype_of_result("map", "f", function, *kinds), tuple):
        raise LaunchError(f"map: f must give one number, not {len(dtype)}")
    return dtype


@lru_cache(maxsize=256)
def _is_number(kind: Any) -> bool:
    return issubclass(kind, int | float) or bool(scalar_named_by(kind) or complex_named_by(kind))


@lru_cache(maxsize=1024)
def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    axes = [set(each) - {1} for each in zip_longest(*[x[::-1] for x in shapes], fillvalue=1)]
    if any(len(sizes) > 1 for sizes in axes):
        listed = ", ".join(str(each) for each in shapes)
        raise LaunchError(f"map: the shapes {listed} do not broadcast")
    return tuple(max(sizes, default=1) for sizes in axes[::-1])


@lru_cache(maxsize=1024)
def _plan(
    out: StridedLayout, *inputs: StridedLayout
) -> tuple[Launch, int, StridedLayout, *tuple[StridedLayout, ...]]:
    """Threads follow the result's order in memory."""
    order = sorted(range(len(out.shape)), key=lambda axis: -abs(out.strides[axis]))
    own, *views = merged([out, *(each.broadcast(out.shape) for each in inputs)], order)
    *outer, length = own.shape
    width = WIDEST // max(each.element.size for each in (out, *inputs))
    # In a short or gapped line, a thread's own neighbours would only spread the warp's accesses.
    if own.strides[-1] != 1 or (length % width and length < 32 * width and outer):
        width = 1
    return _apply.over(math.prod(outer) * -(-length // width)), width, own, *views
