"""Fewer axes on the host; and in a kernel, indices and neighbours along them."""

from collections.abc import Iterable, Sequence
from typing import Any

import tenorite as tn
from tenorite.abi.strides import StridedLayout, strided_layout

WIDEST = 16
"""The bytes that one access can move."""


def merged(arrays: Sequence[StridedLayout], *groups: Iterable[int]) -> list[StridedLayout]:
    """Views of arrays of one shape, with each group's axes in its order and as few as can be.

    Each group keeps at least one axis.
    """
    axes: list[tuple[int, list[int]]] = []
    for group in groups:
        first = len(axes)
        for axis in group:
            size, strides = arrays[0].shape[axis], [each.strides[axis] for each in arrays]
            if size == 1:
                continue
            if len(axes) > first and axes[-1][1] == [size * each for each in strides]:
                size *= axes.pop()[0]
            axes.append((size, strides))
        if len(axes) == first:
            axes.append((1, [1] * len(arrays)))
    shape = tuple(size for size, _ in axes)
    return [
        strided_layout(each.element, shape, tuple(strides[n] for _, strides in axes))
        for n, each in enumerate(arrays)
    ]


def unravel(number: Any, shape: Any) -> Any:
    """An element's index, by its number in row-major order. The first axis takes any excess."""
    if len(shape) < 2:
        return (number,) if shape else ()
    outer, last = divmod(tn.u64(number), tn.u64(shape[-1]))
    return *unravel(int(outer), shape[:-1]), int(last)


def neighbours(line: Any, first: int, count: tn.Const[int]) -> Any:
    """A tuple of elements, read at once where they can be."""
    with tn.unchecked():
        if line.dtype.kind == "c":
            return tuple(line[first + n] for n in range(count))
        return tuple(tn.load(line, first, count))


def assigned(value: Any, dtype: Any) -> Any:
    """Unlike a conversion, an assignment takes only what the dtype can stand for."""
    held = tn.local(1, dtype)
    held[0] = value
    return held[0]


def put(line: Any, first: int, values: Any) -> None:
    values = [assigned(each, line.dtype) for each in values]
    with tn.unchecked():
        if line.dtype.kind == "c":
            for n, value in enumerate(values):
                line[first + n] = value
        else:
            tn.store(line, first, tn.Vector(*values))


@tn.kernel
def _zero(array: Any) -> None:
    if tn.global_idx.x < len(array):
        array[tn.global_idx.x] = 0


def clear(array: Any) -> None:
    """By a launch of ours, so that a graph records it whichever library owns the 1-D array."""
    _zero.over(len(array))(array)
