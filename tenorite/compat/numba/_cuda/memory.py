"""Making arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenorite as tn
from tenorite.arrays.device_array import borrowed
from tenorite.compat.numba import signatures
from tenorite.compat.numba._cuda.devicearray import DeviceNDArray
from tenorite.errors import LaunchError, also


def _as_numbas(array: tn.DeviceArray, stream: Any = 0) -> DeviceNDArray:
    return DeviceNDArray._of(array._operand()).bind(stream)


def _by_columns(ary: Any) -> bool:
    flags = getattr(ary, "flags", None)
    try:
        return bool(flags and flags["F_CONTIGUOUS"] and not flags["C_CONTIGUOUS"])
    except (KeyError, TypeError):
        return False


def _laid_out(shape: Any, dtype: Any, strides: Any, order: str) -> tuple[Any, list[int]]:
    """The shape of a row-major array, and the order of its axes that gives what was asked for."""
    sizes = [*shape] if np.ndim(shape) else [shape]
    if order not in ("C", "F"):
        raise also(LaunchError, ValueError)(f"order is 'C' or 'F', not {order!r}")
    axes = [*range(len(sizes))][:: 1 if order == "C" else -1]
    if strides is not None:
        steps = np.ravel(strides).tolist()
        axes, dense = sorted(range(len(sizes)), key=lambda n: -steps[n]), np.dtype(dtype).itemsize
        for axis in reversed(axes):
            if sizes[axis] > 1 and steps[axis] != dense:
                raise LaunchError(
                    f"strides {strides} leave gaps; make a larger array, and slice it"
                )
            dense *= sizes[axis]
    return tuple(sizes[n] for n in axes), [axes.index(n) for n in range(len(axes))]


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceNDArray:
    sizes, axes = _laid_out(shape, dtype := _dtype(dtype), strides, order)
    return _as_numbas(tn.empty(sizes, dtype, stream=stream or None).transpose(axes), stream)


def _dtype(dtype: Any) -> Any:
    return signatures.as_type(dtype) if signatures.is_numbas(dtype) else dtype


def device_array_like(ary: Any, stream: Any = 0) -> DeviceNDArray:
    ary = as_cuda_array(ary) if is_cuda_array(ary) else ary
    return device_array(ary.shape, ary.dtype, None, "F" if _by_columns(ary) else "C", stream)


def pinned_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C"
) -> NDArray[Any]:
    sizes, axes = _laid_out(shape, dtype := _dtype(dtype), strides, order)
    return tn.pinned(sizes, dtype).transpose(axes)


def pinned_array_like(ary: Any) -> NDArray[Any]:
    return pinned_array(ary.shape, ary.dtype, None, "F" if _by_columns(ary) else "C")


@contextmanager
def pinned(*arylist: NDArray[Any]) -> Iterator[None]:
    """The arrays stay as they are, so copies with them wait. Those from `pinned_array` do not."""
    yield


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> Any:
    """An array that is on a device already is not copied."""
    if to is None and is_cuda_array(obj):
        return as_cuda_array(obj)
    obj = obj if is_cuda_array(obj) else np.asarray(obj)
    target = device_array_like(obj, stream) if to is None else to
    if copy:
        target.copy_to_device(obj, stream)
    return target


def is_cuda_array(obj: object) -> bool:
    return isinstance(obj, tn.DeviceArray) or hasattr(obj, "__cuda_array_interface__")


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """A view of another library's array."""
    if isinstance(obj, tn.DeviceArray):
        return obj if isinstance(obj, DeviceNDArray) else _as_numbas(obj)
    if not is_cuda_array(obj):
        kind = type(obj).__name__
        raise also(LaunchError, TypeError)(f"a {kind} has no __cuda_array_interface__")
    return _as_numbas(borrowed(obj))


def from_cuda_array_interface(desc: Any, owner: object = None, sync: bool = True) -> DeviceNDArray:
    return as_cuda_array(SimpleNamespace(__cuda_array_interface__=desc, owner=owner))
