"""numba's device array, which is also a `tn.DeviceArray`."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tenorite.abi.strides import element_for, from_byte_strides
from tenorite.arrays.device_array import DeviceArray
from tenorite.compat.numba.missing import Partial, refusing
from tenorite.errors import LaunchError, also


class DeviceNDArray(DeviceArray, Partial):
    __slots__ = ("_stream",)
    __cuda_ndarray__ = True
    _stream: Any

    @property
    def stream(self) -> Any:
        """The one that its copies go to, unless they name another."""
        return getattr(self, "_stream", 0)

    def bind(self, stream: Any = 0) -> Self:
        view = self._view(self._layout)
        view._stream = stream
        return view

    def is_c_contiguous(self) -> bool:
        return self._layout.is_dense

    def is_f_contiguous(self) -> bool:
        return self._layout.transposed(None).is_dense

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    @property
    def _numba_type_(self) -> object:
        """For `typeof`, if that is numba's own."""
        import numba

        layout = "C" if self.is_c_contiguous() else "F" if self.is_f_contiguous() else "A"
        return numba.types.Array(numba.from_dtype(self.dtype), self.ndim, layout)

    @property
    def alloc_size(self) -> int:
        return self.nbytes

    def __getitem__(self, index: Any) -> Any:
        """An element comes to the host."""
        view = super().__getitem__(index)
        if view.ndim:
            return view.bind(self.stream) if self.stream else view
        (value := view.numpy()).flags.writeable = False  # a change to a record would be lost
        return value[()]

    def getitem(self, item: Any, stream: Any = 0) -> Any:
        return self[item]

    def setitem(self, key: Any, value: Any, stream: Any = 0) -> None:
        self[key] = value

    def __setitem__(self, index: Any, value: Any) -> None:
        """As in a kernel, a value of another type is converted."""
        if isinstance(value, DeviceArray) and value.dtype != self.dtype:
            value = value.numpy()
        if not isinstance(value, DeviceArray) and self.dtype.names is None:
            value = np.asarray(value).astype(self.dtype) if _is_on_host(value) else value
        DeviceArray._of(self._operand())[index] = value

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> NDArray[Any]:
        if ary is None:
            by_columns = self.is_f_contiguous() and not self.is_c_contiguous()
            ary = np.empty(self.shape, self.dtype, "F" if by_columns else "C")
        own, other = self._beside(ary)
        stream = stream or self.stream
        own.copy_to(other, stream=stream or None)
        if not stream:  # even with pinned memory
            self._device.finish(self._device.default)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        own, other = self._beside(ary)
        stream = stream or self.stream
        own.copy_from(other, stream=stream or None)
        if not stream and isinstance(ary, np.ndarray):
            self._device.finish(self._device.default)

    def _beside(self, other: Any) -> tuple[DeviceArray, Any]:
        """The two ends of a copy, in one shape. numba disregards axes of size 1."""
        if not hasattr(other, "shape"):
            raise also(LaunchError, TypeError)(f"a {type(other).__name__} is not an array")
        if other.dtype != self.dtype and isinstance(other.dtype, np.dtype):
            raise also(LaunchError, TypeError)(f"one has {self.dtype}, and the other {other.dtype}")
        if _squeezed(other.shape) != _squeezed(self.shape):
            raise also(LaunchError, ValueError)(
                f"one has shape {self.shape}, the other {other.shape}"
            )
        own = self.reshape(tuple(other.shape))
        by_columns = own.is_f_contiguous() and not own.is_c_contiguous()
        return (own._turned(), _turned(other)) if by_columns else (own, other)

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        if order == "C" or (order == "A" and not self.is_f_contiguous()):
            return super().reshape(*shape)
        sizes = np.ravel(shape[0] if len(shape) == 1 else shape).tolist()
        return self._turned().reshape(sizes[::-1])._turned()

    def ravel(self, order: str = "C", stream: Any = 0) -> Self:
        return self.reshape(-1, order=order)

    def _turned(self) -> Self:
        return self._view(self._layout.transposed(None))

    def transpose(self, axes: Any = None) -> Self:
        """As in numba, it is a copy."""
        if axes is not None and tuple(axes) == tuple(range(self.ndim)):
            return self
        return self._view(self._layout.transposed(axes)).copy()

    def squeeze(self, axis: Any = None, stream: Any = 0) -> Self:
        return self.reshape(np.broadcast_to(0, self.shape).squeeze(axis).shape)

    def view(self, dtype: Any) -> Self:
        """The same bytes, as another type."""

        element = element_for(np.dtype(dtype), "the view")
        shape, strides = [*self.shape], [*self.strides]
        if element.size != self.dtype.itemsize:
            size = shape[-1] * self.dtype.itemsize if shape and self.is_c_contiguous() else 1
            if size % element.size or not self.is_c_contiguous() or not shape:
                raise also(LaunchError, ValueError)(f"these rows cannot be viewed as {dtype}")
            shape[-1], strides[-1] = size // element.size, element.size
        if self._pointer % element.alignment:
            raise also(LaunchError, ValueError)(f"this array is not aligned for {dtype}")
        return self._view(from_byte_strides("the view", element, (*shape,), strides))

    def split(self, section: int, stream: Any = 0) -> Iterator[Self]:
        return (self[at : at + section].bind(stream) for at in range(0, len(self), section))


DeviceNDArrayBase = DeviceNDArray


def _turned(array: Any) -> Any:
    return array._turned() if isinstance(array, DeviceNDArray) else array.T


def _squeezed(shape: Any) -> list[int]:
    return [size for size in shape if size != 1]


def _is_on_host(value: object) -> bool:
    return isinstance(value, int | float | complex | list | tuple | np.generic | np.ndarray)


def is_cuda_ndarray(obj: object) -> bool:
    return isinstance(obj, DeviceArray)


__getattr__ = refusing("cuda.devicearray", ["DeviceNDArray", "is_cuda_ndarray"])
