"""Takes host arrays to the device for one launch, and back.

An array on its own travels packed. Arrays that share memory travel as the bytes that they span, so
that they share it on the device too.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tenorite.abi.strides import strided_layout
from tenorite.errors import LaunchError
from tenorite.runtime.interface import ArrayArg, Queue, Work
from tenorite.runtime.interop import host_arrays as hosts


def _host(operand: ArrayArg) -> NDArray[Any]:
    assert operand.host is not None
    return operand.host


def _send(address: int, size: int, padding: int, queue: Queue) -> ArrayArg:
    """The host's bytes must stay until the queue has been waited for."""
    source, memory = hosts.at(address, size), queue.device.allocate(padding + size, queue)
    target = replace(source, pointer=memory.pointer + padding, device=queue.device, memory=memory)
    _copy(target, source, queue)
    return target


def _fetch(array: NDArray[Any], source: ArrayArg, queue: Queue) -> None:
    _copy(hosts.at(array.ctypes.data, array.nbytes), source, queue)
    queue.device.finish(queue)


def _copy(target: ArrayArg, source: ArrayArg, queue: Queue) -> None:
    if target.layout.size and (run := queue.device.copy_op(target, source)):
        queue.device.submit(Work(run, [(target, True), (source, False)]), queue)


class Packed:
    def __init__(self, operand: ArrayArg) -> None:
        self._operand = operand

    def upload(self, queue: Queue) -> None:
        self._packed = np.asarray(_host(self._operand), order="C")
        self._sent = _send(self._packed.ctypes.data, self._packed.nbytes, 0, queue)
        self._operand.pointer, self._operand.memory = self._sent.pointer, self._sent.memory

    def download(self, queue: Queue, written: Collection[ArrayArg]) -> None:
        if self._operand in written:
            _fetch(self._packed, self._sent, queue)
            if self._packed is not (host := _host(self._operand)):
                host[...] = self._packed


class Span:
    def __init__(self, operands: Sequence[ArrayArg]) -> None:
        self._operands = operands
        lows, highs = zip(*(byte_bounds(_host(each)) for each in operands), strict=True)
        self._low, self._size = min(lows), max(highs) - min(lows)
        self._padding = self._low % 16  # keeps every array's alignment
        for each in operands:
            _take_strides(each)
            each.pointer = _host(each).ctypes.data - self._low + self._padding
            each.distinct = len(operands) == 1

    def upload(self, queue: Queue) -> None:
        self._sent = _send(self._low, self._size, self._padding, queue)
        for each in self._operands:
            each.pointer += self._sent.pointer - self._padding
            each.memory = self._sent.memory

    def download(self, queue: Queue, written: Collection[ArrayArg]) -> None:
        if targets := [_host(each) for each in self._operands if each in written]:
            _fetch(span := np.empty(self._size, np.uint8), self._sent, queue)
            # Through the views, so that the bytes between their elements are left alone.
            for host in targets:
                offset = host.ctypes.data - self._low
                host[...] = np.ndarray(host.shape, host.dtype, span.data, offset, host.strides)


def _take_strides(operand: ArrayArg) -> None:
    host, element = _host(operand), operand.layout.element
    if not _is_regular(host, element.alignment):
        raise LaunchError(
            f"parameter '{operand.parameter}' is misaligned, and shares memory with an "
            "argument; pass a copy"
        )
    strides = tuple(stride // host.itemsize for stride in host.strides)
    operand.layout = strided_layout(element, host.shape, strides)


def _join_simulated(operand: ArrayArg, others: Sequence[ArrayArg]) -> None:
    """The simulator's arrays are in host memory, so another library's view of one is, too."""
    address = _host(operand).ctypes.data
    for other in others:
        if (memory := other.memory) and 0 <= address - memory.pointer < memory.size:
            _take_strides(operand)
            operand.pointer, operand.device, operand.memory = address, other.device, memory
            operand.host = None
            return


class Transfer(Protocol):
    def upload(self, queue: Queue) -> None: ...

    def download(self, queue: Queue, written: Collection[ArrayArg]) -> None: ...


def plan(operands: Sequence[ArrayArg]) -> list[Transfer]:
    """Decide how each host array travels, and give it the strides and offset that it will have."""
    groups: list[list[ArrayArg]] = []
    resident = [each for each in operands if each.memory]
    for operand in operands:
        if resident and operand.host is not None:
            _join_simulated(operand, resident)
        if operand.host is not None:
            met = [group for group in groups if any(overlap(operand.host, x.host) for x in group)]
            groups = [group for group in groups if group not in met]
            groups.append([*(each for group in met for each in group), operand])
    return [
        Span(group) if group[1:] or _may_repeat(_host(group[0])) else Packed(group[0])
        for group in groups
    ]


def overlap(a: Any, b: Any) -> bool:
    try:
        return np.shares_memory(a, b, max_work=10_000)  # type: ignore[arg-type]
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
