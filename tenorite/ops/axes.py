"""Helpers for arrays of any rank and strides.

The host merges axes, so that a kernel sees as few as possible. A kernel then turns a linear index
into the index of a *line*, a 1-D view along the last axis, and reads or writes a *run* of adjacent
elements in it with one vector access.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import tenorite as tn
from tenorite.abi.strides import StridedLayout, strided_layout
from tenorite.ops.type_aliases import Array1, Shape

MAX_ACCESS_BYTES = 16
"""The size of the widest load or store."""


def merge_axes(layouts: Sequence[StridedLayout], *groups: Iterable[int]) -> list[StridedLayout]:
    """Reorder the axes of arrays of one shape, and merge those that are contiguous in all of them.

    The axes come out in the order that the groups list them. Axes of different groups are never
    merged, and each group keeps at least one axis.
    """
    axes: list[tuple[int, list[int]]] = []  # the size of each new axis, and each array's stride
    for group in groups:
        first = len(axes)
        for axis in group:
            size, strides = layouts[0].shape[axis], [layout.strides[axis] for layout in layouts]
            if size == 1:
                continue
            if len(axes) > first and axes[-1][1] == [size * stride for stride in strides]:
                size *= axes.pop()[0]
            axes.append((size, strides))
        if len(axes) == first:
            axes.append((1, [1] * len(layouts)))
    shape, by_axis = zip(*axes)
    return [strided_layout(x.element, shape, steps) for x, steps in zip(layouts, zip(*by_axis))]


def next_power_of_2(n: int) -> int:
    return 1 << (n - 1).bit_length()


def unravel(linear: Any, shape: Shape) -> Any:
    """Convert a row-major linear index to a tuple of indices. The first axis takes any excess."""
    if len(shape) < 2:
        return (linear,) if shape else ()
    outer, last = divmod(tn.u64(linear), tn.u64(shape[-1]))
    return *unravel(int(outer), shape[:-1]), int(last)


def load_run(line: Any, first: int, count: tn.Const[int]) -> Any:
    """Read adjacent elements into a tuple, unchecked, with one vector load where possible."""
    with tn.unchecked():
        if line.dtype.kind == "c":
            return tuple(line[first + n] for n in range(count))
        return tuple(tn.load(line, first, count))


def store_run(line: Array1, first: int, values: Any) -> None:
    """Write adjacent elements. Their conversion is checked, but the indices are not."""
    values = [cast_by_assignment(value, line.dtype) for value in values]
    with tn.unchecked():
        if line.dtype.kind == "c":
            for n, value in enumerate(values):
                line[first + n] = value
        else:
            tn.store(line, first, tn.Vector(*values))


def cast_by_assignment(value: Any, dtype: Any) -> Any:
    """Convert as an assignment to an array does: a value that the dtype cannot hold is an error."""
    slot = tn.local(1, dtype)
    slot[0] = value
    return slot[0]


@tn.kernel
def _zero(array: Array1) -> None:
    if tn.global_idx.x < len(array):
        array[tn.global_idx.x] = 0


def clear(array: Any) -> None:
    """Zero a 1-D array by a launch, which a graph records whichever library owns the array."""
    _zero.over(len(array))(array)
