"""torch, CuPy and JAX. The first two are read directly: the protocols cost more than a launch."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from tenorite.abi.strides import Geometry, element_for, from_byte_strides
from tenorite.errors import LaunchError
from tenorite.runtime import torch_private
from tenorite.runtime.interface import Operand
from tenorite.runtime.interop import checks, dlpack, host_arrays, torch_autograd
from tenorite.types.core import BY_DTYPE_NAME, SUPPORTED, Element, element_with

_COMPLEX = "complex64", "complex128"


@cache
def _torch_element(dtype: object) -> Element | None:
    name = str(dtype).removeprefix("torch.")
    return element_with(np.dtype(name)) if name in _COMPLEX else BY_DTYPE_NAME.get(name)


@lru_cache(maxsize=4096)
def torch_geometry(dtype: object, shape: tuple[int, ...], strides: tuple[int, ...]) -> Geometry:
    element = _torch_element(dtype)
    assert element is not None
    return Geometry(element, tuple(shape), strides)


def torch_streams() -> Callable[[int], int]:
    return torch_private.functions().current_stream


def is_plain(tensor: Any) -> bool:
    """One that has no storage of its own, as while torch traces, is of such a subclass."""
    return type(tensor).__torch_dispatch__ is sys.modules["torch"].Tensor.__torch_dispatch__


def from_torch(parameter: str, tensor: Any) -> Operand:
    torch_autograd.check_visible(parameter, tensor)
    if (element := _torch_element(dtype := tensor.dtype)) is None:
        raise _unsuited(parameter, f"has dtype {dtype}, but the choices are {SUPPORTED}")
    if tensor.is_neg() or tensor.is_conj():
        raise _unsuited(parameter, "is a lazy view; pass its .resolve_conj().resolve_neg()")
    is_dense = tensor.layout == sys.modules["torch"].strided and not tensor.is_nested
    if not (is_plain(tensor) and is_dense and (tensor.is_cuda or tensor.is_cpu)):
        raise _unsuited(parameter, "must be a plain dense tensor, on the CPU or a CUDA device")
    geometry = torch_geometry(dtype, tensor.shape, tensor.stride())
    if tensor.is_cuda:
        return from_cuda_tensor(parameter, tensor, geometry, tensor.get_device())
    pointer = _address(parameter, tensor)
    checks.check_pointer(parameter, pointer and element.alignment, geometry)
    operand = host_arrays.operand(parameter, geometry.array_at(pointer, tensor))
    operand.tensor = tensor
    return operand


def from_cuda_tensor(parameter: str, tensor: Any, geometry: Geometry, ordinal: int) -> Operand:
    checks.check_pointer(parameter, pointer := _address(parameter, tensor), geometry)
    operand = _owned(parameter, tensor, geometry, pointer, ordinal, torch_streams())
    operand.tensor = tensor
    return operand


def _address(parameter: str, tensor: Any) -> int:
    try:
        return tensor.data_ptr()  # type: ignore[no-any-return]
    except RuntimeError as error:
        raise _unsuited(parameter, f"has no memory behind it: {error}") from None


def _unsuited(parameter: str, complaint: str) -> LaunchError:
    return LaunchError(f"parameter '{parameter}' {complaint}")


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def alias(owner: Any) -> object:
    """What keeps an array's present memory. A tensor itself may be given other memory."""
    return owner.detach() if is_tensor(owner) else owner


@lru_cache(maxsize=4096)
def cupy_geometry(dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Geometry:
    return from_byte_strides("it", element_for(dtype, "it"), shape, strides)


def cupy_stream(ordinal: int) -> int:
    return checks.stream_handle(sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)


def _from_cupy(parameter: str, array: Any) -> Operand:
    subject = f"parameter '{parameter}'"
    element = element_for(array.dtype, subject)
    geometry = from_byte_strides(subject, element, array.shape, array.strides)
    checks.check_pointer(parameter, array.data.ptr, geometry)
    return _owned(parameter, array, geometry, array.data.ptr, array.data.device_id, cupy_stream)


def _owned(
    parameter: str,
    array: object,
    geometry: Geometry,
    pointer: int,
    ordinal: int,
    streams: Callable[[int], int],
) -> Operand:
    """These libraries reuse memory in the order of their stream, so we need not hold it."""
    device, ask = checks.gpu_for(parameter, ordinal), _asker(streams, ordinal)
    return Operand(parameter, geometry, pointer, device, owner=array, stream=ask(), ask_stream=ask)


@cache
def _asker(streams: Callable[[int], int], ordinal: int) -> Callable[[], int]:
    """Always the same one, so that a graph asks once for all of a library's arrays."""
    return partial(streams, ordinal)


def _from_jax(parameter: str, array: Any) -> Operand:
    operand = dlpack.operand(parameter, array)
    # JAX's arrays never change, though its capsules do not say so.
    operand.writable = False
    return operand


class Library(NamedTuple):
    module: str
    array: str
    read: Callable[[str, Any], Operand]


KNOWN = (
    Library("torch", "Tensor", from_torch),
    Library("cupy", "ndarray", _from_cupy),
    Library("jax", "Array", _from_jax),
)
