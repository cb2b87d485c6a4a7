"""One description for every kind of array that a kernel can be given."""

import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import BuiltinFunctionType, FunctionType, NoneType
from typing import Any

import numpy as np

from tenorite.abi.strides import StridedLayout, token
from tenorite.runtime.interface import ArrayArg, Device, Memory
from tenorite.runtime.interop import (
    cuda_array_interface,
    dlpack,
    host_arrays,
    libraries,
    torch_tensors,
)

_POINTER = struct.Struct("=Q").pack
_NO_ARRAYS = tuple, FunctionType, BuiltinFunctionType, NoneType, type, str, np.generic
_readers: dict[type, Callable[[str, Any], ArrayArg]] = {}
"""For the classes of other libraries' arrays that have been seen."""


class DeviceArrayBase:
    """What a launch needs of a device array, all worked out when the array is made."""

    __slots__ = (
        *("_device", "_memory", "_pointer", "_layout"),
        *("_kind", "_packed", "_low", "_high", "_read_in", "_written_in", "__weakref__"),
    )  # fmt: skip

    def _place(self, device: Device, memory: Memory, pointer: int, layout: StridedLayout) -> None:
        self._device, self._memory, self._pointer = device, memory, pointer
        self._layout, self._packed = layout, _POINTER(pointer) + layout.packed
        self._kind = token(layout.kind, id(device), pointer % 16, memory.is_borrowed)
        self._low, self._high = pointer + layout.low, pointer + layout.high
        # The last epochs of a GPU's stream in which it was claimed.
        self._read_in = self._written_in = None

    def _operand(self, name: str = "array") -> ArrayArg:
        return ArrayArg(name, self._layout, self._pointer, self._device, memory=self._memory)


def array_arg_for(parameter: str, value: Any) -> ArrayArg | None:
    """None if the value is not an array."""
    if read := _readers.get(type(value)):
        return read(parameter, value)
    if isinstance(value, DeviceArrayBase):
        return value._operand(parameter)
    if isinstance(value, np.ndarray):
        return host_arrays.operand(parameter, value)
    if isinstance(value, ArrayArg):
        return replace(value)
    if isinstance(value, _NO_ARRAYS):
        return None
    # If the value is one of theirs, the library has been imported already.
    for library in libraries.KNOWN:
        if isinstance(value, kind := getattr(sys.modules.get(library.module), library.array, ())):
            if type(value) is kind:
                _readers[kind] = (
                    torch_tensors.operand if library.module == "torch" else library.read
                )
            return library.read(parameter, value)
    interface = cuda_array_interface.of(parameter, value, or_none=dlpack.is_offered(value))
    # Only this protocol says where the owner works, and only DLPack orders those that do not say.
    if dlpack.is_offered(value) and not cuda_array_interface.is_complete(interface, value):
        return dlpack.operand(parameter, value)
    return None if interface is None else cuda_array_interface.operand(parameter, value, interface)


def overlapping(*extents: tuple[int, int]) -> frozenset[int]:
    """The positions of the ranges that meet another."""
    found: set[int] = set()
    reach, furthest = 0, 0
    for low, high, n in sorted((*each, n) for n, each in enumerate(extents) if each[0] != each[1]):
        if low < reach:
            found |= {n, furthest}
        if high > reach:
            reach, furthest = high, n
    return frozenset(found)


def mark_overlaps(operands: Sequence[ArrayArg]) -> None:
    """Find the device arrays whose bytes may be another's too."""
    placed = [each for each in operands if each.host is None]
    for n in overlapping(*(each.extent() for each in placed)):
        placed[n].distinct = False
