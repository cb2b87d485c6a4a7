"""Arrays that live on a device."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenorite.errors import LaunchError
from tenorite.lang.arrays import Shape
from tenorite.lang.types import SUPPORTED, Element, element_with
from tenorite.runtime import devices


def element_for(dtype: np.dtype[Any], subject: str) -> Element:
    if (element := element_with(dtype)) is None:
        fix = "convert it with .astype()" if dtype.isnative else "its byte order is not native"
        choices = f"{SUPPORTED}, and structured dtypes of these"
        raise LaunchError(f"{subject} has dtype {dtype}, but the choices are {choices}; {fix}")
    return element


class DeviceArray:
    """A row-major array in a device's memory. Make one with `to_device`, `empty` or `zeros`."""

    def __init__(self, shape: Shape, dtype: DTypeLike, *, _blank: bool = True) -> None:
        try:
            sizes = tuple(
                map(operator.index, shape if isinstance(shape, tuple | list) else (shape,))
            )
            self._element = element_for(np.dtype(dtype), "the array")
        except (TypeError, ValueError, SyntaxError) as error:
            raise LaunchError(
                f"cannot make an array of shape {shape!r}, dtype {dtype!r}: {error}"
            ) from None
        if min(sizes, default=0) < 0 or math.prod(filter(None, sizes)) >= 2**60:
            raise LaunchError(f"shape {shape!r} must have sizes from 0 up, and under 2^60 elements")
        self._shape = sizes
        self._device = devices.current()
        self._memory = self._device.allocate(self.nbytes, _blank)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._element.dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._element.size

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array of rank 0 has no length")
        return self._shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self.dtype}, device={self._device.name!r})"

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, once the work queued on the array is done."""
        host = np.empty(self._shape, self.dtype)
        self._device.download(host.ctypes.data, self._memory.pointer, self.nbytes)
        return host

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot reach the host without a copy")
        return np.asarray(self.numpy(), dtype)


def empty(shape: Shape, dtype: DTypeLike) -> DeviceArray:
    """An uninitialised device array."""
    return DeviceArray(shape, dtype)


def zeros(shape: Shape, dtype: DTypeLike) -> DeviceArray:
    """A device array of zeros."""
    array = DeviceArray(shape, dtype, _blank=False)
    array._device.clear(array._memory.pointer, array.nbytes)
    return array


def to_device(array: ArrayLike) -> DeviceArray:
    """A device array with a copy of a host array's contents."""
    try:
        host = np.asarray(array, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise LaunchError(f"to_device() needs an array on the host: {error}") from None
    copy = DeviceArray(host.shape, host.dtype, _blank=False)
    copy._device.upload(copy._memory.pointer, host.ctypes.data, host.nbytes)
    return copy
