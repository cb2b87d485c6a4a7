"""The simulator as a device. Its launches finish before they return."""

import ctypes
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenorite.errors import DriverError
from tenorite.lang.options import Options
from tenorite.lang.types import Specialisation
from tenorite.runtime.compiler import to_mir
from tenorite.runtime.device import Call, Memory, Shape, check_shared
from tenorite.simulator.checks import Checks


@dataclass(eq=False)
class _HostMemory(Memory):
    size: int
    contents: NDArray[Any]
    written: NDArray[Any] | None


class Simulator:
    name = "sim"

    def __init__(self, checks: Callable[[], Checks]) -> None:
        self.checks = checks

    def allocate(self, size: int, blank: bool = False) -> Memory:
        try:
            contents = np.zeros(size + 256, np.uint8)
            written = np.zeros(size, np.uint8) if blank else None
        except MemoryError:
            raise DriverError(
                f"the simulator is out of memory: {size} bytes were asked for"
            ) from None
        return _HostMemory(contents.ctypes.data + 255 & -256, size, contents, written)

    def clear(self, pointer: int, size: int) -> None:
        ctypes.memset(pointer, 0, size)

    def upload(self, pointer: int, host: int, size: int) -> None:
        ctypes.memmove(pointer, host, size)

    def download(self, host: int, pointer: int, size: int) -> None:
        ctypes.memmove(host, pointer, size)

    def synchronize(self) -> None:
        """Nothing is ever queued."""

    def build(self, function: FunctionType, given: Specialisation, options: Options) -> "_Kernel":
        return _Kernel(self, function, given, options)


class _Kernel:
    def __init__(
        self, device: Simulator, function: FunctionType, given: Specialisation, options: Options
    ) -> None:
        module, self.observed = to_mir([(function, given, options)], always_check=True)
        from tenorite.simulator.launch import SimulatedKernel

        self._device, self._name = device, function.__name__
        self._kernel = SimulatedKernel(self._name, module)
        self.interface = self._kernel.interface

    def launch(self, shape: Shape, call: Call, stream: int, peers: Collection[int]) -> None:
        from tenorite.simulator.launch import MAX_SHARED
        from tenorite.simulator.regions import GlobalRegion, NamedArray, pointer_to

        check_shared(self._name, self.interface, shape, MAX_SHARED)
        regions: dict[Memory, GlobalRegion] = {}
        for array, written in zip(call.arrays, self.interface.written, strict=True):
            memory = array.memory
            assert isinstance(memory, _HostMemory)
            flags = 0 if memory.written is None else memory.written.ctypes.data
            region = regions.setdefault(memory, GlobalRegion(memory.pointer, memory.size, flags))
            offset = array.pointer - memory.pointer
            region.changes |= written
            region.arrays.append(
                NamedArray(array.parameter, offset, array.element.size, array.shape, array.strides)
            )
            array.pointer = pointer_to(
                self._kernel.first_global_region + list(regions).index(memory), offset
            )
        self._kernel.run(
            shape.grid, shape.block, call.pack(), list(regions.values()), self._device.checks()
        )
