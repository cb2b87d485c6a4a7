"""The simulator as a device. Its launches finish before they return."""

import ctypes
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenorite import abi
from tenorite.errors import DriverError
from tenorite.lang.options import Options
from tenorite.lang.types import Specialisation
from tenorite.runtime.compiler import to_mir
from tenorite.runtime.device import Call, Memory, Shape, check_resident, check_shared, with_pointers
from tenorite.runtime.output import Log
from tenorite.simulator.checks import Checks
from tenorite.simulator.regions import GlobalRegion, NamedArray, pointer_to


@dataclass(eq=False)
class _HostMemory(Memory):
    size: int
    contents: NDArray[Any]
    written: NDArray[Any] | None


class Simulator:
    name = "sim"

    def __init__(self, checks: Callable[[], Checks]) -> None:
        self.checks = checks
        self.log = Log(self._lasting)
        self.running = threading.RLock()
        self._kept: list[Memory] = []

    def _lasting(self, size: int) -> int:
        self._kept.append(self.allocate(size))
        return self._kept[-1].pointer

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
        module, self.observed = to_mir([(function, given, options)], simulated=True)
        from tenorite.simulator.launch import SimulatedKernel

        self._device, self._name = device, function.__name__
        self._kernel = SimulatedKernel(self._name, module, self.observed.exceptions)
        self.interface = self._kernel.interface
        device.log.register(self.interface.prints)

    def launch(self, shape: Shape, call: Call, stream: int, peers: Collection[int]) -> None:
        from tenorite.simulator.launch import MAX_SHARED

        check_shared(self._name, self.interface, shape, MAX_SHARED)
        if shape.cooperative:
            check_resident(self._name, shape, self._kernel.most_blocks(shape.block, shape.shared))
        first, regions = self._kernel.first_global_region, self._regions(call)
        counter, own = np.zeros(1, np.uint64), len(regions)
        if self.interface.prints:
            regions.append(_words("the log", self._device.log.address, abi.LOG_WORDS, False))
        if self.interface.cooperative:
            regions.append(_words("the grid barrier's counter", counter.ctypes.data, 1, True))
        services = [pointer_to(first + number, 0) for number in range(own, len(regions))]
        parameters, checks = with_pointers(call.pack(), services), self._device.checks()
        with self._device.running:
            try:
                self._kernel.run(shape.grid, shape.block, shape.shared, parameters, regions, checks)
            finally:
                self._device.log.flush()

    def _regions(self, call: Call) -> list[GlobalRegion]:
        """Describe the arguments' memory, and point each array into its region."""
        regions: dict[Memory, GlobalRegion] = {}
        for array, written in zip(call.arrays, self.interface.written, strict=True):
            memory, element = array.memory, array.element
            assert isinstance(memory, _HostMemory)
            flags = 0 if memory.written is None else memory.written.ctypes.data
            region = regions.setdefault(memory, GlobalRegion(memory.pointer, memory.size, flags))
            offset = array.pointer - memory.pointer
            region.changes |= written
            region.arrays.append(
                NamedArray(
                    array.parameter, offset, element.size, element.grain, array.shape, array.strides
                )
            )
            array.pointer = pointer_to(
                self._kernel.first_global_region + list(regions).index(memory), offset
            )
        return list(regions.values())


def _words(name: str, address: int, count: int, watched: bool) -> GlobalRegion:
    return GlobalRegion(address, 8 * count, 0, watched, [NamedArray(name, 0, 8, 8, (count,), (1,))])
