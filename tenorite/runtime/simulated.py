"""The simulator as a device. Its launches finish before they return."""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakSet

import numpy as np

from tenorite import abi, forks
from tenorite.abi.packing import packer_for
from tenorite.codegen.nvptx.targets import target_named
from tenorite.compiler import dumps
from tenorite.compiler.driver import compile_kernel, to_mir, with_environment
from tenorite.compiler.gc_pause import gc_paused
from tenorite.errors import CompileError, OutOfMemoryError
from tenorite.runtime import resources
from tenorite.runtime.interface import (
    ArrayArg,
    Memory,
    MemoryUsage,
    Pack,
    Queue,
    Run,
    Work,
    check_resident,
    check_shared,
    with_pointers,
)
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.runtime.print_log import LOG_BYTES, Log
from tenorite.runtime.tensor_maps import axes_of
from tenorite.simulator import h100
from tenorite.simulator.checks import Checks
from tenorite.simulator.regions import GlobalRegion, NamedArray, pointer_to
from tenorite.types.core import Specialisation
from tenorite.types.options import Options, TablePolicy

_TARGET = target_named("sm_90a")
_printing = forks.awaited(forks.lock())
"""Held while the log is printed, since a forked child would find stdout locked."""


class _HostMemory(Memory):
    def __init__(self, size: int, blank: bool = False) -> None:
        try:
            self._contents = np.zeros(size + 256, np.uint8)
            self.written = np.zeros(size, np.uint8) if blank else None
        except MemoryError:
            raise OutOfMemoryError(
                f"the simulator is out of memory: {size} bytes were asked for"
            ) from None
        super().__init__(self._contents.ctypes.data + 255 & -256, size)


class _Moment:
    def __init__(self) -> None:
        self._time = time.perf_counter()

    def is_done(self) -> bool:
        return True

    def wait(self) -> None:
        """It has passed."""

    def precede(self, queue: Queue) -> None:
        """It has passed."""

    def milliseconds_to(self, later: "_Moment") -> float:
        return 1000 * (later._time - self._time)


class Simulator:
    """It does work when it is queued, so streams and waiting come to nothing."""

    name, model, ordinal = "sim", "simulator", 0
    capability, multiprocessors, max_shared_bytes = 90, h100.MULTIPROCESSORS, h100.MAX_SHARED

    def __init__(self, checks: Callable[[], Checks]) -> None:
        self.checks, self.default = checks, Queue(self)
        self.log = Log(self._lasting)
        self.running = forks.lock()
        self.is_silent = False
        self._kept: list[Memory] = []
        self._allocations: WeakSet[Memory] = WeakSet()
        forks.in_child(self._forget_launch)

    def _forget_launch(self) -> None:
        """Drop what is left of a launch that another thread was running at a fork."""
        self.is_silent = False
        self.discard_prints()

    def discard_prints(self) -> None:
        if self.log.has_entries:
            ctypes.memset(self.log.address, 0, LOG_BYTES)

    @contextmanager
    def silenced(self) -> Iterator[None]:
        """Drop what this thread's launches print in the block, unless they fail."""
        with self.running:
            self.is_silent = True
            try:
                yield
            finally:
                self.is_silent = False

    def _lasting(self, size: int) -> int:
        self._kept.append(self.pin(size))
        return self._kept[-1].pointer

    def build(
        self,
        function: FunctionType,
        given: Specialisation,
        options: Options,
        policy: TablePolicy | None,
    ) -> "_Kernel":
        return _Kernel(self, function, given, options, policy)

    def allocate(self, size: int, queue: Queue, blank: bool = False) -> Memory:
        memory = _HostMemory(size, blank)
        with self.running:
            self._allocations.add(memory)
        return memory

    def pin(self, size: int) -> Memory:
        return _HostMemory(size)

    def usage(self) -> MemoryUsage:
        with self.running:
            used = sum(each.size for each in self._allocations)
        return MemoryUsage(used, used)

    def release(self) -> None:
        """It has no pool."""

    def fill_op(self, target: ArrayArg) -> Run:
        def run(stream: int) -> None:
            ctypes.memset(target.pointer, 0, target.layout.nbytes)

        return run

    def copy_op(self, target: ArrayArg, source: ArrayArg) -> Run:
        def run(stream: int) -> None:
            _bytes(target)[...] = _bytes(source)
            if marks := _marks(target):
                had = _marks(source)
                _bytes(marks)[...] = _bytes(had) if had else b"\xff" * target.layout.element.size

        return run

    def graph(self, runs: Sequence[Run]) -> Run:
        def run(stream: int) -> None:
            for each in runs:
                each(stream)

        return run

    def submit(self, work: Work, queue: Queue) -> None:
        work.run(0)

    def share(self, array: ArrayArg, queue: Queue | None) -> None:
        if marks := _marks(array):  # we shall not see what the other library writes
            _bytes(marks)[...] = b"\xff" * array.layout.element.size

    def new_queue(self, after: Queue | None = None) -> Queue:
        return self.default

    def queue_at(self, handle: int) -> Queue:
        return self.default

    def close(self, queue: Queue) -> None:
        """All streams are one."""

    def captured_queue(self) -> None:
        return None

    def mark(self, queue: Queue) -> _Moment:
        return _Moment()

    def is_idle(self, queue: Queue) -> bool:
        return True

    def finish(self, queue: Queue) -> None:
        """Nothing is ever queued."""

    def synchronize(self) -> None:
        """Nothing is ever queued."""

    def report(self) -> None:
        """A launch raises its own error."""


def _bytes(array: ArrayArg) -> Any:
    return array.layout.array_at(array.pointer, dtype=f"V{array.layout.element.size}")


def _marks(array: ArrayArg) -> ArrayArg | None:
    """The bytes that say which of its own have been written, if that is being watched."""
    memory = array.memory
    if not isinstance(memory, _HostMemory) or memory.written is None:
        return None
    return replace(array, pointer=array.pointer - memory.pointer + memory.written.ctypes.data)


class _Kernel:
    def __init__(
        self,
        device: Simulator,
        function: FunctionType,
        given: Specialisation,
        options: Options,
        policy: TablePolicy | None,
    ) -> None:
        self._request, self._policy = (function, given, options), policy
        self.table_copies: dict[int, Any] = {}
        self._device, self._name = device, function.__name__
        with gc_paused():
            module, self.guards = to_mir([self._request], simulated=True, policy=policy)
            from tenorite.simulator.launch import SimulatedKernel

            self._kernel = SimulatedKernel(self._name, module, self.guards)
        self.interface = self._kernel.interface
        self.packer = packer_for(given.types, self.guards)
        device.log.register(self.interface.prints)
        if dumps.are_wanted():
            with suppress(CompileError):  # the program runs as it would with no dumps
                compile_kernel((function, given, with_environment(options)), _TARGET, policy=policy)

    def check(self, shape: LaunchConfig) -> None:
        check_shared(self._name, self.interface, shape, self._device.max_shared_bytes)
        if shape.cooperative:
            check_resident(self._name, shape, self._kernel.max_blocks(shape.block, shape.shared))

    def work(
        self, shape: LaunchConfig, arrays: Sequence[ArrayArg], pack: Pack, queue: Queue
    ) -> Work:
        self.check(shape)
        regions, pointers = self._regions(arrays)
        parameters, maps = pack(self.packer, pointers), None
        if self.interface.tensor_maps:
            maps, addresses = self._tensor_maps(arrays, pointers)
            parameters = with_pointers(parameters, addresses)
        run = partial(self._run, shape, regions, parameters)
        return Work(run, [*zip(arrays, self.interface.written, strict=True)], maps)

    def _tensor_maps(
        self, arrays: Sequence[ArrayArg], pointers: Sequence[int]
    ) -> tuple[object, list[int]]:
        """What holds them, and their addresses."""
        from tenorite.simulator.launch import TensorMaps

        maps, addresses = TensorMaps(), []
        for each in self.interface.tensor_maps:
            laid = arrays[each.array].layout
            axes = axes_of(laid.shape, laid.strides, laid.element.size, each.transposed)
            addresses.append(maps.add(each, pointers[each.array], *axes))
        return maps, addresses

    def _run(
        self, shape: LaunchConfig, given: list[GlobalRegion], parameters: bytes, stream: int
    ) -> None:
        first, regions, counter = self._kernel.first_global_region, [*given], np.zeros(1, np.uint64)
        if self.interface.prints:
            regions.append(_words("the log", self._device.log.address, abi.LOG_WORDS, False))
        if self.interface.cooperative:
            regions.append(_words("the grid barrier's counter", counter.ctypes.data, 1, True))
        services = [pointer_to(first + number, 0) for number in range(len(given), len(regions))]
        parameters, checks = with_pointers(parameters, services), self._device.checks()
        with self._device.running:
            try:
                sizes = shape.grid, shape.block, shape.cluster or (1, 1, 1)
                self._kernel.run(*sizes, shape.shared, parameters, regions, checks)
                if self._device.is_silent:
                    self._device.discard_prints()
            finally:
                with _printing:
                    self._device.log.flush()

    def _regions(self, arrays: Sequence[ArrayArg]) -> tuple[list[GlobalRegion], list[int]]:
        """The arguments' memory, and each array's pointer into its region."""
        regions: dict[Memory, GlobalRegion] = {}
        pointers = []
        for array, written in zip(arrays, self.interface.written, strict=True):
            # Another library's empty array may be nowhere.
            memory, laid = array.memory or _NOTHING, array.layout
            assert isinstance(memory, _HostMemory)
            flags = 0 if memory.written is None else memory.written.ctypes.data
            region = regions.setdefault(memory, GlobalRegion(memory.pointer, memory.size, flags))
            offset = array.pointer - memory.pointer if array.memory else 0
            region.changes |= written
            size, grain = laid.element.size, laid.element.grain
            region.arrays.append(
                NamedArray(array.parameter, offset, size, grain, laid.shape, laid.strides)
            )
            number = self._kernel.first_global_region + list(regions).index(memory)
            pointers.append(pointer_to(number, offset))
        return list(regions.values()), pointers

    def resources(self, shape: LaunchConfig) -> resources.Resources:
        from tenorite.toolkit import programs

        ptx, interface, guards, _ = compile_kernel(self._request, _TARGET, policy=self._policy)
        registers, local, spills = programs.Report()
        if programs.find("ptxas") and not guards.externals:
            registers, local, spills = programs.assemble(ptx, _TARGET.name).reports[
                interface.symbol
            ]
        shared = interface.static_shared + interface.dynamic_shared + shape.shared
        blocks = resources.blocks_on_h100(shape.block, shared, registers)
        occupancy = blocks * resources.warps_in(shape.block) / 64
        return resources.Resources(registers, shared, local, spills, blocks, occupancy)


_NOTHING = _HostMemory(0)


def _words(name: str, address: int, count: int, watched: bool) -> GlobalRegion:
    return GlobalRegion(address, 8 * count, 0, watched, [NamedArray(name, 0, 8, 8, (count,), (1,))])
