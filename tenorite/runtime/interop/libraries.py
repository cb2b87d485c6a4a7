"""torch, CuPy and JAX. The first two are read directly: the protocols cost more than a launch."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from tenorite.abi.strides import StridedLayout, element_for, from_byte_strides
from tenorite.errors import LaunchError
from tenorite.runtime import torch_private
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.interop import checks, dlpack, host_arrays, torch_autograd
from tenorite.types.core import BY_DTYPE_NAME, SUPPORTED, Element, element_with

_COMPLEX = "complex64", "complex128"


@cache
def _torch_element(dtype: object) -> Element | None:
    name = str(dtype).removeprefix("torch.")
    return element_with(np.dtype(name)) if name in _COMPLEX else BY_DTYPE_NAME.get(name)


@lru_cache(maxsize=4096)
def torch_layout(dtype: object, shape: tuple[int, ...], strides: tuple[int, ...]) -> StridedLayout:
    element = _torch_element(dtype)
    assert element is not None
    return StridedLayout(element, tuple(shape), strides)


def torch_streams() -> Callable[[int], int]:
    return torch_private.functions().current_stream


def is_plain(tensor: Any) -> bool:
    """One that has no storage of its own, as while torch traces, is of such a subclass."""
    return type(tensor).__torch_dispatch__ is sys.modules["torch"].Tensor.__torch_dispatch__


def from_torch(parameter: str, tensor: Any) -> ArrayArg:
    torch_autograd.check_visible(parameter, tensor)
    if (element := _torch_element(dtype := tensor.dtype)) is None:
        raise _unsuited(parameter, f"has dtype {dtype}, but the choices are {SUPPORTED}")
    if tensor.is_neg() or tensor.is_conj():
        raise _unsuited(parameter, "is a lazy view; pass its .resolve_conj().resolve_neg()")
    is_dense = tensor.layout == sys.modules["torch"].strided and not tensor.is_nested
    if not (is_plain(tensor) and is_dense and (tensor.is_cuda or tensor.is_cpu)):
        raise _unsuited(parameter, "must be a plain dense tensor, on the CPU or a CUDA device")
    layout = torch_layout(dtype, tensor.shape, tensor.stride())
    if tensor.is_cuda:
        return from_cuda_tensor(parameter, tensor, layout, tensor.get_device())
    pointer = _address(parameter, tensor)
    checks.check_pointer(parameter, pointer and element.alignment, layout)
    operand = host_arrays.operand(parameter, layout.array_at(pointer, tensor))
    operand.tensor = tensor
    return operand


def from_cuda_tensor(parameter: str, tensor: Any, layout: StridedLayout, ordinal: int) -> ArrayArg:
    checks.check_pointer(parameter, pointer := _address(parameter, tensor), layout)
    operand = _owned(parameter, tensor, layout, pointer, ordinal, torch_streams())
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
def cupy_layout(dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> StridedLayout:
    return from_byte_strides("it", element_for(dtype, "it"), shape, strides)


def cupy_stream(ordinal: int) -> int:
    return checks.stream_handle(sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)


def _from_cupy(parameter: str, array: Any) -> ArrayArg:
    subject = f"parameter '{parameter}'"
    element = element_for(array.dtype, subject)
    layout = from_byte_strides(subject, element, array.shape, array.strides)
    checks.check_pointer(parameter, array.data.ptr, layout)
    return _owned(parameter, array, layout, array.data.ptr, array.data.device_id, cupy_stream)


def _owned(
    parameter: str,
    array: object,
    layout: StridedLayout,
    pointer: int,
    ordinal: int,
    streams: Callable[[int], int],
) -> ArrayArg:
    """These libraries reuse memory in the order of their stream, so we need not hold it."""
    device, ask = checks.gpu_for(parameter, ordinal), _asker(streams, ordinal)
    return ArrayArg(parameter, layout, pointer, device, owner=array, stream=ask(), ask_stream=ask)


@cache
def _asker(streams: Callable[[int], int], ordinal: int) -> Callable[[], int]:
    """Always the same one, so that a graph asks once for all of a library's arrays."""
    return partial(streams, ordinal)


def _from_jax(parameter: str, array: Any) -> ArrayArg:
    operand = dlpack.operand(parameter, array)
    # JAX's arrays never change, though its capsules do not say so.
    operand.writable = False
    return operand


class Library(NamedTuple):
    module: str
    array: str
    read: Callable[[str, Any], ArrayArg]


KNOWN = (
    Library("torch", "Tensor", from_torch),
    Library("cupy", "ndarray", _from_cupy),
    Library("jax", "Array", _from_jax),
)
