"""Where an array's elements lie, whoever owns them."""

import math
import operator
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenorite.errors import LaunchError, also
from tenorite.types.core import SUPPORTED, ArrayType, Element, Layout, element_with, row_major


def element_for(dtype: np.dtype[Any], subject: str) -> Element:
    if (element := element_with(dtype)) is None:
        fix = "convert it with .astype()" if dtype.isnative else "its byte order is not native"
        choices = f"{SUPPORTED}, and structured dtypes of these"
        raise LaunchError(f"{subject} has dtype {dtype}, but the choices are {choices}; {fix}")
    return element


@cache
def array_type(element: Element, rank: int, layout: Layout = "strided") -> ArrayType:
    return ArrayType(element, (None,) * rank, layout)


@cache
def token(*parts: object) -> object:
    """One object for equal parts. It is quicker to hash than they are."""
    return object()


class StridedLayout:
    """An element, sizes and strides, with all that a launch works out from them."""

    __slots__ = (
        *("element", "shape", "strides", "size", "low", "high"),
        *("type", "is_small", "is_broadcast", "packed", "kind"),
    )  # fmt: skip

    def __init__(self, element: Element, shape: Sequence[int], strides: Sequence[int]) -> None:
        self.element, self.shape, self.size = element, tuple(shape), math.prod(shape)
        self.strides = tuple(strides)
        """In elements."""
        layout: Layout = "contiguous"
        low, high, dense, repeats = 0, 1, 1, False
        for axis, (size, stride) in enumerate(zip(shape[::-1], strides[::-1], strict=True)):
            if size > 1:
                if stride != dense and layout == "contiguous":
                    layout = "unit" if axis else "strided"
                low, high = low + min(stride, 0) * (size - 1), high + max(stride, 0) * (size - 1)
                repeats |= stride == 0
            dense *= size
        if not self.size:
            low = high = 0
        self.low, self.high = low * element.size, high * element.size
        """The bytes that it spans, from its first element."""
        self.type = array_type(element, len(shape), layout)
        self.is_small = max((high - low, *shape, *map(abs, strides))) < 2**31
        self.is_broadcast = repeats and self.size > 0
        self.packed = struct.pack(f"={2 * len(shape)}q", *shape, *strides)
        """The parameters that follow its pointer."""
        self.kind = token(self.type, self.is_small, self.is_broadcast, self.size > 0)
        """Equal for two that a launch treats alike."""

    @property
    def nbytes(self) -> int:
        return self.size * self.element.size

    @property
    def is_dense(self) -> bool:
        return self.type.layout == "contiguous" or not self.size

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(each * self.element.size for each in self.strides)

    def array_at(
        self, pointer: int, owner: object = None, dtype: Any = None, writable: bool = True
    ) -> NDArray[Any]:
        """A NumPy array at an address. It keeps `owner` alive."""
        dtype = np.dtype(self.element.dtype if dtype is None else dtype)
        raw = _array(pointer, self.shape, self.byte_strides, dtype.itemsize, owner, writable)
        typed: NDArray[Any] = raw.view(dtype)
        return typed

    def indexed(self, index: Any) -> tuple["StridedLayout", int]:
        """A view, and the bytes from this array's first element to its own."""
        parts = [*map(_basic, index if type(index) is tuple else (index,))]
        # With an ellipsis, NumPy gives a view even of one element.
        whole = (*parts, ...) if ... not in parts else tuple(parts)
        return self._viewed(operator.getitem, whole)

    def reshaped(self, shape: Any) -> "StridedLayout":
        sizes = _sizes(shape)
        whole = _numpy(np.broadcast_to(np.empty((), "V0"), self.shape).reshape, sizes).shape
        if self.is_dense:
            return dense(self.element, whole)
        try:
            return self._viewed(lambda array: array.reshape(whole, copy=False))[0]
        except LaunchError:
            raise also(LaunchError, ValueError)(
                f"no view of this array has shape {whole}; reshape its .copy()"
            ) from None

    def transposed(self, axes: Any) -> "StridedLayout":
        return self._viewed(np.transpose, axes)[0]

    def broadcast(self, shape: Sequence[int]) -> "StridedLayout":
        return self._viewed(np.broadcast_to, shape)[0]

    def _viewed(self, change: Any, *arguments: object) -> tuple["StridedLayout", int]:
        # NumPy does the arithmetic, on elements of no size, so that nothing is ever read.
        view = _numpy(change, _array(_NOWHERE, self.shape, self.strides, 0), *arguments)
        offset = view.__array_interface__["data"][0] - _NOWHERE if view.size else 0
        # A step of any size may lead to one element.
        pairs = zip(view.shape, view.strides, strict=True)
        strides = tuple(0 if size < 2 and abs(step) >> 31 else step for size, step in pairs)
        return strided_layout(self.element, view.shape, strides), offset * self.element.size


_NOWHERE = 1 << 62

strided_layout = lru_cache(maxsize=4096)(StridedLayout)


@lru_cache(maxsize=4096)
def dense(element: Element, shape: tuple[int, ...]) -> StridedLayout:
    return StridedLayout(element, shape, row_major(shape))


def from_byte_strides(
    subject: str, element: Element, shape: tuple[int, ...], strides: Sequence[int]
) -> StridedLayout:
    pairs = zip(shape, strides, strict=True)
    if 0 not in shape and any(size > 1 and stride % element.size for size, stride in pairs):
        raise LaunchError(
            f"{subject} has strides {tuple(strides)}, which are no multiples of its "
            f"{element.size}-byte element; pass a copy"
        )
    return strided_layout(element, shape, tuple(each // element.size for each in strides))


def new_array(shape: Any, dtype: Any) -> StridedLayout:
    """Row-major, from what a user gave."""
    try:
        sizes, element = _sizes(shape), element_for(np.dtype(dtype), "the array")
    except (TypeError, ValueError, SyntaxError) as error:
        raise LaunchError(
            f"cannot make an array of shape {shape!r}, dtype {dtype!r}: {error}"
        ) from None
    if min(sizes, default=0) < 0 or math.prod(filter(None, sizes)) * element.size >= 2**62:
        raise LaunchError(f"shape {shape!r} must have sizes from 0 up, and under 2^62 bytes")
    if len(sizes) > 64:
        raise LaunchError(f"an array has at most 64 axes, not {len(sizes)}")
    return dense(element, sizes)


def _sizes(shape: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
    except TypeError:
        raise also(LaunchError, TypeError)("a shape is made of integers") from None


def _array(
    pointer: int,
    shape: Sequence[int],
    strides: Sequence[int],
    item_size: int,
    owner: object = None,
    writable: bool = True,
) -> NDArray[Any]:
    # NumPy takes a null pointer to mean that there is a buffer instead.
    data = pointer or _NOWHERE, not writable
    interface = {"shape": shape, "strides": strides, "typestr": f"|V{item_size}", "data": data}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}, owner=owner))


def _basic(index: Any) -> Any:
    if index is None or index is ... or type(index) is slice:
        return index
    if isinstance(index, int | np.integer) and not isinstance(index, bool):
        return index
    raise also(LaunchError, IndexError)(
        f"a device array takes integers, slices, ... and None as indices, not "
        f"{type(index).__name__}; to pick other elements, write a kernel"
    )


def _numpy(function: Any, *arguments: object) -> Any:
    """NumPy's complaint, as one of ours too."""
    try:
        return function(*arguments)
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        kinds = ValueError, IndexError, TypeError, OverflowError
        kind = next(each for each in kinds if isinstance(error, each))
        raise also(LaunchError, kind)(str(error)) from None
