"""A kernel that a GPU has loaded, and the call that launches it."""

import ctypes
import math
import os
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tenorite import abi
from tenorite.abi.strides import dense_layout
from tenorite.cache.kernels import Compiled
from tenorite.errors import LaunchError
from tenorite.memo import Memo
from tenorite.runtime.cuda import jit_link
from tenorite.runtime.cuda.tensor_maps import TensorMapEncoder
from tenorite.runtime.interface import ArrayArg, Executable, Pack, Queue, Work, with_pointers
from tenorite.runtime.launch_config import GRID, LaunchConfig
from tenorite.runtime.resources import Resources, warps_in
from tenorite.types.core import U64, Type

if TYPE_CHECKING:
    from tenorite.runtime.cuda.device import Gpu

# The rest of a CUlaunchConfig up to its stream: the block, and the bytes of shared memory.
_BLOCK = struct.Struct("=4I4x")
# A CUlaunchAttribute: its id, and a union.
_ATTRIBUTE = struct.Struct("=I4x3I52x")
_COOPERATIVE, _CLUSTER, _PROGRAMMATIC_SERIALISATION = 2, 4, 6
_EARLY_LAUNCHES_IN_GRAPHS = 12030
"""The first version of the driver that can capture a programmatic dependent launch."""

HEADER = f"={GRID.size}s{_BLOCK.size}sQ16s"
"""The format of the `CUlaunchConfig` at the start of a buffer: grid, `block`, stream and `tail`."""
_HEADER_SIZE = struct.calcsize(HEADER)


class GpuKernel(Executable):
    _unload: Callable[[], None] | None = None

    def __init__(self, gpu: "Gpu", name: str, types: Sequence[Type], compiled: Compiled) -> None:
        super().__init__(name, types, compiled.interface, compiled.guards)
        self.gpu, self._ptx = gpu, compiled.ptx
        gpu.has_kernels = True
        gpu.log.register(self.interface.prints)
        self._log = [gpu.log.address] if self.interface.prints else []
        has_checks = self.interface.checks
        self._record = [gpu.failures.record_for(name, self.interface)] if has_checks else []
        self._maps = TensorMapEncoder(gpu.context, self.interface.tensor_maps, self.packer)
        self._driver_launches: Memo[object, DriverLaunch] = Memo(256)
        with gpu.context.current() as cuda:
            module = self._load(cuda, compiled)
            self._function = cuda.cuModuleGetFunction(module, self.interface.symbol.encode())
            self._max_threads = self._attribute("MAX_THREADS_PER_BLOCK")
            self._local_bytes = self._attribute("LOCAL_SIZE_BYTES")
            abi.check_stack(name, self._local_bytes)
            self._registers = self._attribute("NUM_REGS")
            self._dynamic_limit = self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")

    def _load(self, cuda: Any, compiled: Compiled) -> object:
        image = compiled.binary or jit_link.as_image(compiled.ptx)
        module = jit_link.load(cuda, image, is_ptx=not compiled.binary)
        self._unload = partial(unload, self.gpu, module, self._record)
        return module

    def _own_offsets(self) -> Sequence[int]:
        """Return the offset of each parameter that stands for an argument."""
        return self.packer.offsets

    def __del__(self) -> None:
        if self._unload:
            self.gpu.cleanup.unloads.append(self._unload)

    def keep_loaded(self) -> None:
        """Never unload the kernel, since a launcher may add it to a graph without our knowing."""
        self._unload = None

    def _attribute_id(self, attribute: str) -> object:
        attributes = self.gpu.context.cuda.bindings.CUfunction_attribute
        return getattr(attributes, f"CU_FUNC_ATTRIBUTE_{attribute}")

    def _attribute(self, name: str) -> int:
        return int(
            self.gpu.context.cuda.cuFuncGetAttribute(self._attribute_id(name), self._function)
        )

    def driver_launch(self, config: LaunchConfig) -> "DriverLaunch":
        """Return the driver call for a configuration, with any grid. Raise if it cannot run."""
        if cached := self._driver_launches.get(key := config[1:]):
            return cached
        self._check_block(config)
        config = config._replace(shared=config.shared + self.interface.dynamic_shared)
        counter = [0] * self.interface.cooperative
        template, maps = self._with_service_pointers(bytes(self.packer.size), counter), self._maps
        offsets = *self._own_offsets(), *maps.offsets, *range(maps.offsets.stop, len(template), 8)
        function, is_early = int(self._function), self.interface.early_launch
        launch = DriverLaunch(self.gpu, function, config, template, offsets, maps, is_early)
        return self._driver_launches.store(key, launch)

    def _with_service_pointers(self, parameters: bytes, counter: Sequence[int]) -> bytes:
        """Append room for tensor maps, then the log's, the counter's and the record's pointers."""
        if maps := self._maps.offsets:
            parameters = parameters.ljust(maps.stop, b"\0")
        return with_pointers(parameters, [*self._log, *counter, *self._record])

    def _check_block(self, config: LaunchConfig) -> None:
        """Raise if a block is too large. Opt in to more shared memory if the block needs it."""
        if (threads := math.prod(config.block)) > self._max_threads:
            raise LaunchError(
                f"{self.name} uses {self._registers} registers a thread, which limits a block to "
                f"{self._max_threads} threads, but {threads} were asked for; use a smaller block, "
                "or cap the registers with @tn.kernel(max_registers=...)"
            )
        if config.cluster and self.gpu.capability < 90:
            raise LaunchError(f"clusters need sm_90, but {self.gpu.name} is {self.gpu.target.name}")
        if config.shared + self.interface.dynamic_shared > self._dynamic_limit:
            self._check_shared(config, self.gpu.max_shared_bytes)
            limit = self.gpu.max_shared_bytes - self._attribute("SHARED_SIZE_BYTES")
            with self.gpu.context.current() as cuda:
                attribute = self._attribute_id("MAX_DYNAMIC_SHARED_SIZE_BYTES")
                cuda.cuFuncSetAttribute(self._function, attribute, limit)
            self._dynamic_limit = limit

    def _blocks_per_multiprocessor(self, config: LaunchConfig) -> int:
        threads, shared = math.prod(config.block), config.shared + self.interface.dynamic_shared
        with self.gpu.context.current() as cuda:
            query = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
            return int(query(self._function, threads, shared))

    def check(self, config: LaunchConfig) -> None:
        self.driver_launch(config)
        if config.cooperative:
            limit = self._blocks_per_multiprocessor(config) * self.gpu.multiprocessors
            self._check_resident(config, limit)

    def work(
        self, config: LaunchConfig, arrays: Sequence[ArrayArg], pack: Pack, queue: Queue
    ) -> Work:
        self.check(config)
        parameters = pack(self.packer, [array.pointer for array in arrays])
        accesses = [*zip(arrays, self.interface.written, strict=True)]
        counters = []
        if self.interface.cooperative:
            # Launches may overlap, so each has its own counter for the grid barrier.
            counters.append(counter := queue.allocate("counter", dense_layout(U64, ())))
            accesses.append((counter, True))
        launch, grid = self.driver_launch(config), GRID.pack(*config.grid)
        parameters = self._with_service_pointers(parameters, [arg.pointer for arg in counters])

        def run(stream: int) -> None:
            for counter in counters:
                queue.device.fill_op(counter)(stream)
            launch.run(grid, stream, parameters)

        return Work(run, accesses, self)

    def resources(self, config: LaunchConfig) -> Resources:
        from tenorite.toolkit.programs import read_report  # a launch does not need it

        context = self.gpu.context
        with context.current() as cuda:
            log = ""
            if self._ptx and not self.guards.externals:
                # The driver reports only when it compiles, so the text must be new to its cache.
                text = f"{self._ptx}\n// {os.urandom(16).hex()}\n"
                log = jit_link.compile_log(cuda, text, self.interface.uses_wgmma)
            shared = self._attribute("SHARED_SIZE_BYTES")
        try:
            self._check_block(config)
            blocks = self._blocks_per_multiprocessor(config)
        except LaunchError:
            blocks = 0
        shared += self.interface.dynamic_shared + config.shared
        warps = context.attribute("MAX_THREADS_PER_MULTIPROCESSOR") // 32
        spills = read_report(log).spills
        occupancy = blocks * warps_in(config.block) / warps
        return Resources(self._registers, shared, self._local_bytes, spills, blocks, occupancy)


class DriverLaunch:
    """Calls `cuLaunchKernelEx` through ctypes, as cuda-bindings would make a launch 50% slower.

    A buffer holds the `CUlaunchConfig`, the parameters, and then a pointer to each parameter.
    """

    def __init__(
        self,
        gpu: "Gpu",
        function: int,
        config: LaunchConfig,
        template: bytes,
        offsets: Sequence[int],
        maps: TensorMapEncoder,
        is_early: bool,
    ) -> None:
        """`template` is the parameter bytes, with those that never change filled in."""
        self._context, self.function, self.template = gpu.context, function, template
        self.offsets = offsets
        self.fill_maps = partial(maps.fill, base=_HEADER_SIZE)
        attributes = [_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0)] * config.cooperative
        if config.cluster:
            attributes.append(_ATTRIBUTE.pack(_CLUSTER, *config.cluster))
        can_be_early = gpu.context.cuda.version >= _EARLY_LAUNCHES_IN_GRAPHS
        if is_early and can_be_early and not config.cooperative:
            attributes.append(_ATTRIBUTE.pack(_PROGRAMMATIC_SERIALISATION, 1, 0, 0))
        self._attributes = ctypes.create_string_buffer(b"".join(attributes))
        self.block = _BLOCK.pack(*config.block, config.shared)
        self.tail = struct.pack("=QI4x", ctypes.addressof(self._attributes), len(attributes))
        self._fill = struct.Struct(f"{HEADER}{len(template)}s").pack_into
        self.spare: list[tuple[bytearray, tuple[Any, ...]]] = []
        """Free buffers, with the call's arguments. A thread takes one while it launches."""
        call = gpu.context.cuda.direct("cuLaunchKernelEx")
        # With one GPU the current context is nearly always right, and the call fails if it is not.
        self.try_launch = call if gpu.is_only_gpu else _always_fail

    def new_buffer(self) -> tuple[bytearray, tuple[Any, ...]]:
        start, size = _HEADER_SIZE, len(self.template)
        end = start + size + -size % 8
        buffer = bytearray(end + 8 * len(self.offsets))
        buffer[start : start + size] = self.template
        address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        # Each parameter has a pointer: the driver cannot capture a cooperative launch without them.
        pointers = [address + start + offset for offset in self.offsets]
        struct.pack_into(f"={len(pointers)}Q", buffer, end, *pointers)
        # ctypes passes these as they are; it would convert anything else at each call.
        words = address, self.function, address + end if size else 0, 0
        return buffer, tuple(map(ctypes.c_void_p.from_param, words))

    def run(self, grid: bytes, stream: int, parameters: bytes) -> None:
        try:
            buffer, arguments = taken = self.spare.pop()
        except IndexError:
            buffer, arguments = taken = self.new_buffer()
        self._fill(buffer, 0, grid, self.block, stream, self.tail, parameters)
        self.fill_maps(buffer)
        self.launch_in_context(arguments)
        self.spare.append(taken)

    def launch_in_context(self, arguments: tuple[Any, ...]) -> None:
        """Launch with our context made current, and raise if that fails."""
        with self._context.current() as cuda:
            cuda.call_direct("cuLaunchKernelEx", *arguments)


def _always_fail(*arguments: object) -> int:
    return 1


def unload(gpu: "Gpu", module: object, records: Sequence[int]) -> None:
    if module is not None:
        gpu.context.cuda.cuModuleUnload(module)
    for record in records:
        gpu.failures.release(record)
