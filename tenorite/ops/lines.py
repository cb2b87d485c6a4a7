"""Views for the operators that work along one axis. A *line* is the 1-D array along that axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.errors import LaunchError
from tenorite.ops import elementwise
from tenorite.ops.axes import merge_axes, unravel
from tenorite.ops.plans import Schedule, View
from tenorite.ops.type_aliases import Array, Shape


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def check_axis(op_name: str, axis: Any, shape: Shape) -> int:
    """Return an axis as it is counted from the start."""
    if not (is_integer(axis) and -len(shape) <= axis < len(shape)):
        raise LaunchError(f"{op_name}: axis is {axis!r}, which is no axis of shape {shape}")
    return int(axis) % len(shape)


def lines_along(views: Sequence[View], axis: int) -> list[View]:
    """Put an axis last, and merge the others, of which at least one is left.

    The arrays may differ in that axis's size. The others come in the last array's order in memory.
    """
    strides = views[-1].strides
    others = sorted((n for n in range(len(strides)) if n != axis), key=lambda n: -abs(strides[n]))
    return [
        merged.with_axes((*merged.shape, x.shape[axis]), (*merged.strides, x.strides[axis]))
        for merged, x in zip(merge_axes(views, others), views, strict=True)
    ]


def count_lines(lines: View) -> int:
    return lines.with_axes(lines.shape[:-1], lines.strides[:-1]).size


def only_line(lines: View) -> View:
    return lines.with_axes(lines.shape[-1:], lines.strides[-1:])


def swap_axes(x: View, first: int, second: int) -> View:
    shape, strides = [*x.shape], [*x.strides]
    for numbers in shape, strides:
        numbers[first], numbers[second] = numbers[second], numbers[first]
    return x.with_axes(shape, strides)


def flatten(schedule: Schedule, x: View) -> View:
    """Return a 1-D view of the array, or of a copy if its strides allow none."""
    (merged,) = merge_axes([x], range(len(x.shape)))
    if len(merged.shape) == 1:
        return merged
    add_copy(schedule, copy := schedule.allocate(x.element, x.shape), x)
    return copy.with_axes([x.size], [1])


def add_copy(schedule: Schedule, target: View, source: View) -> None:
    elementwise.add_map(schedule, _identity, target, source)


def _identity(value: Any) -> Any:
    return value


def line_of(array: Array, number: int) -> Any:
    """In a kernel, return a line along the last axis. They are numbered in row-major order."""
    with tn.unchecked():
        return array[*unravel(number, array.shape[:-1]), :]


def locate_block(array: Array, size: int) -> tuple[int, int]:
    """In a kernel, return this block's line, and which part of `size` elements it has of that."""
    if array.ndim == 1:
        return 0, tn.block_idx.x
    with tn.unchecked():
        line, part = divmod(tn.u32(tn.block_idx.x), tn.u32(tn.cdiv(array.shape[-1], size)))
    return int(line), int(part)
