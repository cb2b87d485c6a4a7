"""One description for every kind of array that a kernel can be given."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenorite.errors import LaunchError
from tenorite.lang.types import (
    SIZED,
    SUPPORTED,
    ArrayType,
    Element,
    Facts,
    Layout,
    element_with,
    row_major,
)
from tenorite.runtime import devices
from tenorite.runtime.arrays import DeviceArray, element_for
from tenorite.runtime.device import Device, Memory


@dataclass(slots=True, eq=False)
class Operand:
    parameter: str
    element: Element
    shape: Sequence[int]
    strides: Sequence[int]
    """In elements."""
    pointer: int
    """For a host array, an offset into its staging memory until that is allocated."""
    device: Device | None = None
    stream: int = 0
    """Where its owner queues work."""
    writable: bool = True
    host: NDArray[Any] | None = None
    distinct: bool = True
    memory: Memory | None = None
    """The allocation that it is in, if that is ours."""

    def extent(self) -> tuple[int, int]:
        """The bytes that it spans."""
        if 0 in self.shape:
            return 0, 0
        low = high = 0
        for size, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (size - 1) * stride
            else:
                high += (size - 1) * stride
        return self.pointer + low * self.element.size, self.pointer + (high + 1) * self.element.size

    def type(self) -> ArrayType:
        layout: Layout = "contiguous"
        dense = 1
        for axis, (size, stride) in enumerate(
            zip(self.shape[::-1], self.strides[::-1], strict=True)
        ):
            if size > 1 and stride != dense:
                layout = "unit" if axis else "strided"
                break
            dense *= size
        return array_type(self.element, len(self.shape), layout)

    def facts(self, disjoint: bool) -> Facts:
        low, high = self.extent()
        largest = max(((high - low) // self.element.size, *self.shape, *map(abs, self.strides)))
        return Facts(self.pointer % 16 == 0, largest < 2**31, self.distinct, disjoint)

    def is_broadcast(self) -> bool:
        pairs = zip(self.shape, self.strides, strict=True)
        return 0 not in self.shape and any(size > 1 and stride == 0 for size, stride in pairs)


@cache
def array_type(element: Element, rank: int, layout: Layout = "strided") -> ArrayType:
    return ArrayType(element, (None,) * rank, layout)


def operand_for(parameter: str, value: Any) -> Operand | None:
    """None if the value is not an array."""
    if isinstance(value, DeviceArray):
        shape, pointer = value.shape, value._memory.pointer
        return Operand(
            parameter,
            value._element,
            shape,
            row_major(shape),
            pointer,
            value._device,
            memory=value._memory,
        )
    if isinstance(value, np.ndarray):
        return _from_host(parameter, value)
    # If the value is a tensor, torch has been imported already.
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_torch(parameter, value, torch)
    return None


def _from_host(parameter: str, array: NDArray[Any]) -> Operand:
    element = element_for(array.dtype, f"parameter '{parameter}'")
    if type(array).__name__ == "MaskedArray":
        raise LaunchError(f"parameter '{parameter}' is a masked array; pass its .filled() or .data")
    shape, writable = array.shape, array.flags.writeable
    return Operand(
        parameter, element, shape, row_major(shape), 0, None, 0, writable, np.asarray(array)
    )


@cache
def _torch_element(dtype: object) -> Element | None:
    name, known = str(dtype).removeprefix("torch."), (*SIZED, np.dtype("c8"), np.dtype("c16"))
    return next((element_with(each) for each in known if each.name == name), None)


def _from_torch(parameter: str, tensor: Any, torch: Any) -> Operand:
    subject = f"parameter '{parameter}'"
    if (element := _torch_element(tensor.dtype)) is None:
        raise LaunchError(f"{subject} has dtype {tensor.dtype}, but the choices are {SUPPORTED}")
    lazy = tensor.is_neg() or tensor.is_conj()
    if tensor.layout != torch.strided or lazy or not (tensor.is_cuda or tensor.is_cpu):
        raise LaunchError(f"{subject} must be a plain dense tensor, on the CPU or a CUDA device")
    if tensor.is_cpu:
        # torch's bridge to NumPy knows nothing of ml_dtypes.
        same_size = {1: torch.uint8, 2: torch.int16}.get(element.size, tensor.dtype)
        return _from_host(parameter, tensor.detach().view(same_size).numpy().view(element.dtype))
    ordinal = tensor.get_device()
    # `torch.cuda.current_stream()` would cost as much as the launch.
    stream = torch._C._cuda_getCurrentRawStream(ordinal)
    device = devices.gpu(ordinal)
    return Operand(
        parameter, element, tensor.shape, tensor.stride(), tensor.data_ptr(), device, stream
    )


def mark_overlaps(operands: Sequence[Operand]) -> None:
    """Find the device arrays whose bytes may be another's too."""
    spans = sorted(((*each.extent(), n) for n, each in enumerate(operands) if each.host is None))
    reach, furthest = 0, 0
    for low, high, n in spans:
        if low < reach:
            operands[n].distinct = operands[furthest].distinct = False
        if high > reach:
            reach, furthest = high, n
