"""What the copy engine asks of an array, on any device."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tenorite import abi
from tenorite.abi.strides import StridedLayout
from tenorite.errors import LaunchError
from tenorite.runtime.interface import ArrayArg

_ALIGNMENT = 16


class Axes(NamedTuple):
    """From the dense one outwards, as the driver takes them."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""


def axes_of(shape: Sequence[int], strides: Sequence[int], size: int, transposed: bool) -> Axes:
    order = [*reversed(range(len(shape)))]
    if transposed:
        order[:2] = order[1::-1]
    # An axis of one element may have any stride, and is given one that will do.
    fitting = size, *[_ALIGNMENT] * len(shape)
    steps = (
        strides[axis] * size if shape[axis] > 1 else fit
        for axis, fit in zip(order, fitting, strict=False)
    )
    return Axes(tuple(shape[axis] for axis in order), tuple(steps))


def why_unsupported(pointer: int, layout: StridedLayout, transposed: bool, stores: bool) -> str:
    """Why TMA cannot take an array, if it cannot."""
    if not (why := _of_layout(layout, transposed, stores)) and pointer % _ALIGNMENT:
        return f"starts {pointer % _ALIGNMENT} bytes past a multiple of {_ALIGNMENT}"
    return why


@lru_cache(maxsize=4096)
def _of_layout(layout: StridedLayout, transposed: bool, stores: bool) -> str:
    if not 2 <= len(layout.shape) <= 5:
        return "is not of rank 2 to 5"
    size = layout.element.size
    return why_not(
        axes_of(layout.shape, layout.strides, size, transposed), size, transposed, stores
    )


def why_not(axes: Axes, size: int, transposed: bool, stores: bool) -> str:
    if not all(0 < each < 2**31 for each in axes.sizes):
        return "has an axis that is empty, or has 2^31 elements or more"
    if axes.strides[0] != size:
        return f"is not dense along its {'second-to-last' if transposed else 'last'} axis"
    for each in axes.strides[1:]:
        if each % _ALIGNMENT or not 0 <= each < 2**40:
            return f"has a stride of {each} bytes, which is negative or no multiple of {_ALIGNMENT}"
    # A store is clipped only to the next multiple, so it would write past each row's end.
    if stores and (length := axes.sizes[0] * size) % _ALIGNMENT:
        return f"has {length} bytes along its dense axis, which is no multiple of {_ALIGNMENT}"
    return ""


def check(maps: Sequence[abi.TensorMap], arrays: Sequence[ArrayArg]) -> None:
    for each in maps:
        array = arrays[each.array]
        if why := why_unsupported(array.pointer, array.layout, each.transposed, each.stores):
            remedy = "pad its rows"
            if array.host is not None:
                remedy += " on the device, since a host array's copy has no gaps"
            raise LaunchError(
                f"parameter '{array.parameter}' {why}, so TMA cannot copy it; {remedy}, or "
                "use tn.async_copy, which takes any array"
            )


def unpack(parameters: bytes, size: int, transposed: bool) -> tuple[int, Axes]:
    """An array's pointer and axes, from its parameters."""
    pointer, *extents = struct.unpack(f"=Q{len(parameters) // 8 - 1}q", parameters)
    rank = len(extents) // 2
    return pointer, axes_of(extents[:rank], extents[rank:], size, transposed)
