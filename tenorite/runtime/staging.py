"""Takes host arrays to the device for one launch, and back.

An array on its own travels packed. Arrays that share memory travel as the bytes that they span, so
that they share it on the device too.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tenorite.errors import LaunchError
from tenorite.runtime.device import Device, Memory
from tenorite.runtime.operands import Operand


def _host(operand: Operand) -> NDArray[Any]:
    assert operand.host is not None
    return operand.host


class Packed:
    def __init__(self, operand: Operand) -> None:
        self._operand = operand

    def upload(self, device: Device) -> Memory:
        packed = np.asarray(_host(self._operand), order="C")
        memory = device.allocate(packed.nbytes)
        device.upload(memory.pointer, packed.ctypes.data, packed.nbytes)
        self._operand.pointer, self._operand.memory = memory.pointer, memory
        return memory

    def download(self, device: Device, memory: Memory, written: Collection[Operand]) -> None:
        if self._operand in written:
            host = _host(self._operand)
            packed = host if host.flags.c_contiguous else np.empty(host.shape, host.dtype)
            device.download(packed.ctypes.data, memory.pointer, packed.nbytes)
            if packed is not host:
                host[...] = packed


class Span:
    def __init__(self, operands: Sequence[Operand]) -> None:
        self._operands = operands
        lows, highs = zip(*(byte_bounds(_host(each)) for each in operands), strict=True)
        self._low, self._size = min(lows), max(highs) - min(lows)
        self._padding = self._low % 16  # keeps every array's alignment
        for each in operands:
            if not _is_regular(host := _host(each), each.element.alignment):
                raise LaunchError(
                    f"parameter '{each.parameter}' is misaligned, and shares memory with an "
                    "argument; pass a copy"
                )
            each.strides = [stride // host.itemsize for stride in host.strides]
            each.pointer = host.ctypes.data - self._low + self._padding
            each.distinct = len(operands) == 1

    def upload(self, device: Device) -> Memory:
        memory = device.allocate(self._padding + self._size)
        device.upload(memory.pointer + self._padding, self._low, self._size)
        for each in self._operands:
            each.pointer += memory.pointer
            each.memory = memory
        return memory

    def download(self, device: Device, memory: Memory, written: Collection[Operand]) -> None:
        if targets := [_host(each) for each in self._operands if each in written]:
            span = np.empty(self._size, np.uint8)
            device.download(span.ctypes.data, memory.pointer + self._padding, self._size)
            # Through the views, so that the bytes between their elements are left alone.
            for host in targets:
                offset = host.ctypes.data - self._low
                host[...] = np.ndarray(host.shape, host.dtype, span.data, offset, host.strides)


Transfer = Packed | Span


def plan(operands: Sequence[Operand]) -> list[Transfer]:
    """Decide how each host array travels, and give it the strides and offset that it will have."""
    groups: list[list[Operand]] = []
    for operand in operands:
        if operand.host is not None:
            met = [group for group in groups if any(_overlap(operand, each) for each in group)]
            groups = [group for group in groups if group not in met]
            groups.append([*(each for group in met for each in group), operand])
    return [
        Span(group) if group[1:] or _may_repeat(_host(group[0])) else Packed(group[0])
        for group in groups
    ]


def _overlap(a: Operand, b: Operand) -> bool:
    try:
        return np.shares_memory(_host(a), _host(b), max_work=10_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _is_regular(array: NDArray[Any], alignment: int) -> bool:
    return not (
        array.ctypes.data % alignment or any(each % array.itemsize for each in array.strides)
    )


def _may_repeat(array: NDArray[Any]) -> bool:
    """Whether two of its elements may be at one address, as in a broadcast or a sliding window."""
    if array.flags.c_contiguous:
        return False
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False
