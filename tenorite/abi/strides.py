"""Strided layouts: where an array's elements lie in memory, whichever library owns them."""

import math
import operator
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenorite.errors import LaunchError, combined_error_class
from tenorite.types.core import (
    SUPPORTED_TYPE_NAMES,
    ArrayType,
    Element,
    Layout,
    element_for_dtype,
    row_major_strides,
)
from tenorite.types.torch_dtypes import from_torch


def element_for(dtype: np.dtype[Any], subject: str) -> Element:
    """Return the element type for a dtype, or raise a `LaunchError` that names `subject`."""
    if (element := element_for_dtype(dtype)) is None:
        fix = "convert it with .astype()" if dtype.isnative else "its byte order is not native"
        choices = f"{SUPPORTED_TYPE_NAMES}, and structured dtypes of these"
        raise LaunchError(f"{subject} has dtype {dtype}, but the choices are {choices}; {fix}")
    return element


@cache
def array_type(element: Element, rank: int, layout: Layout = "strided") -> ArrayType:
    return ArrayType(element, (None,) * rank, layout)


@cache
def token(*parts: object) -> object:
    """Return the same object for equal arguments. It is faster to hash than they are."""
    return object()


class StridedLayout:
    """An array's element type, sizes and strides, and all that a launch derives from them."""

    __slots__ = "element shape strides size low high type is_small is_broadcast packed kind".split()

    def __init__(self, element: Element, shape: Sequence[int], strides: Sequence[int]) -> None:
        self.element, self.shape, self.size = element, tuple(shape), math.prod(shape)
        self.strides = tuple(strides)
        """The strides, in elements."""
        layout: Layout = "contiguous"
        low, high, dense_stride, has_zero_stride, is_small = 0, 1, 1, False, True
        axis = rank = len(shape)
        while axis:  # each new size of an operator's arguments runs this, so it makes no calls
            axis -= 1
            size, stride = shape[axis], strides[axis]
            if size > 1:
                if stride != dense_stride and layout == "contiguous":
                    layout = "strided" if axis == rank - 1 else "unit"
                if stride > 0:
                    high += stride * (size - 1)
                elif stride < 0:
                    low += stride * (size - 1)
                else:
                    has_zero_stride = True
            is_small = is_small and size < 2**31 and -(2**31) < stride < 2**31
            dense_stride *= size
        if not self.size:
            low = high = 0
        self.low, self.high = low * element.size, high * element.size
        """The range of bytes that the array spans, relative to its first element."""
        self.type = array_type(element, rank, layout)
        self.is_small = is_small and high - low < 2**31
        self.is_broadcast = has_zero_stride and self.size > 0
        self.packed = struct.pack(f"={2 * rank}q", *shape, *strides)
        """The sizes and strides as kernel parameters, which follow the array's pointer."""
        self.kind = token(element, rank, layout, self.is_small, self.is_broadcast, self.size > 0)
        """A token that is the same for any two layouts that a launch treats alike."""

    @property
    def nbytes(self) -> int:
        return self.size * self.element.size

    @property
    def is_dense(self) -> bool:
        return self.type.layout == "contiguous" or not self.size

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.element.size for stride in self.strides)

    def array_at(
        self, pointer: int, owner: object = None, dtype: Any = None, writable: bool = True
    ) -> NDArray[Any]:
        """Return a NumPy array with this layout at an address. The array keeps `owner` alive."""
        dtype = np.dtype(self.element.dtype if dtype is None else dtype)
        raw = _void_array(pointer, self.shape, self.byte_strides, dtype.itemsize, owner, writable)
        typed: NDArray[Any] = raw.view(dtype)
        return typed

    def indexed(self, index: Any) -> tuple["StridedLayout", int]:
        """Return the layout of `array[index]`, and the byte offset of its first element."""
        parts = tuple(map(_check_basic_index, index if type(index) is tuple else (index,)))
        # With an ellipsis, NumPy gives a view even of a single element.
        return self._view(operator.getitem, parts if ... in parts else (*parts, ...))

    def reshaped(self, shape: Any) -> "StridedLayout":
        dummy = np.broadcast_to(np.empty((), "V0"), self.shape)
        shape = _call_numpy(dummy.reshape, _parse_shape(shape)).shape  # this resolves any -1
        if self.is_dense:
            return dense_layout(self.element, shape)
        try:
            return self._view(lambda array: array.reshape(shape, copy=False))[0]
        except LaunchError:
            message = f"no view of this array has shape {shape}; reshape its .copy()"
            raise combined_error_class(LaunchError, ValueError)(message) from None

    def transposed(self, axes: Any) -> "StridedLayout":
        return self._view(np.transpose, axes)[0]

    def broadcast(self, shape: Sequence[int]) -> "StridedLayout":
        return self._view(np.broadcast_to, shape)[0]

    def _view(self, operation: Any, *args: object) -> tuple["StridedLayout", int]:
        """Apply a NumPy view operation, and return the view's layout and byte offset."""
        # NumPy does the arithmetic on elements of size zero, so that no memory is ever read.
        view = _call_numpy(
            operation, _void_array(_FAKE_ADDRESS, self.shape, self.strides, 0), *args
        )
        offset = view.__array_interface__["data"][0] - _FAKE_ADDRESS if view.size else 0
        # A slice with a huge step leaves one element, whose stride does not matter.
        pairs = zip(view.shape, view.strides, strict=True)
        strides = tuple(0 if size < 2 and abs(step) >> 31 else step for size, step in pairs)
        return strided_layout(self.element, view.shape, strides), offset * self.element.size


_FAKE_ADDRESS = 1 << 62

strided_layout = lru_cache(maxsize=4096)(StridedLayout)


@lru_cache(maxsize=4096)
def dense_layout(element: Element, shape: tuple[int, ...]) -> StridedLayout:
    """Return the row-major layout of a shape."""
    return StridedLayout(element, shape, row_major_strides(shape))


def strides_in_order(shape: Sequence[int], order: Sequence[int] = ()) -> tuple[int, ...]:
    """Return a dense array's strides. `order`, if any, lists its axes from the outermost."""
    axes = order or range(len(shape))
    strides = dict(zip(axes, row_major_strides([shape[axis] for axis in axes]), strict=True))
    return tuple(strides[axis] for axis in range(len(shape)))


def from_byte_strides(
    subject: str, element: Element, shape: tuple[int, ...], strides: Sequence[int]
) -> StridedLayout:
    pairs = zip(shape, strides, strict=True)
    if 0 not in shape and any(size > 1 and stride % element.size for size, stride in pairs):
        raise LaunchError(
            f"{subject} has strides {tuple(strides)}, which are not multiples of its "
            f"{element.size}-byte element; pass a copy"
        )
    return strided_layout(element, shape, tuple(stride // element.size for stride in strides))


def layout_for_new_array(shape: Any, dtype: Any) -> StridedLayout:
    """Validate a user's shape and dtype, and return the row-major layout of a new array."""
    try:
        sizes, element = _parse_shape(shape), element_for(np.dtype(from_torch(dtype)), "the array")
    except (TypeError, ValueError, SyntaxError) as error:
        raise LaunchError(
            f"cannot make an array of shape {shape!r}, dtype {dtype!r}: {error}"
        ) from None
    if min(sizes, default=0) < 0 or math.prod(filter(None, sizes)) * element.size >= 2**62:
        raise LaunchError(f"shape {shape!r} must have sizes from 0 up, and under 2^62 bytes")
    if len(sizes) > 64:
        raise LaunchError(f"an array has at most 64 axes, not {len(sizes)}")
    return dense_layout(element, sizes)


def _parse_shape(shape: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
    except TypeError:
        raise combined_error_class(LaunchError, TypeError)("a shape is made of integers") from None


def _void_array(
    pointer: int,
    shape: Sequence[int],
    strides: Sequence[int],
    item_size: int,
    owner: object = None,
    writable: bool = True,
) -> NDArray[Any]:
    # NumPy takes a null pointer to mean that there is a buffer instead.
    data = pointer or _FAKE_ADDRESS, not writable
    interface = {"shape": shape, "strides": strides, "typestr": f"|V{item_size}", "data": data}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}, owner=owner))


def _check_basic_index(index: Any) -> Any:
    if index is None or index is ... or type(index) is slice:
        return index
    if isinstance(index, int | np.integer) and not isinstance(index, bool):
        return index
    raise combined_error_class(LaunchError, IndexError)(
        f"a device array takes integers, slices, ... and None as indices, not "
        f"{type(index).__name__}; to pick other elements, write a kernel"
    )


def _call_numpy(function: Any, *arguments: object) -> Any:
    """Call a NumPy function, and make any error that it raises a `LaunchError` too."""
    kinds = ValueError, IndexError, TypeError, OverflowError
    try:
        return function(*arguments)
    except kinds as error:
        kind = next(cls for cls in kinds if isinstance(error, cls))
        raise combined_error_class(LaunchError, kind)(str(error)) from None
