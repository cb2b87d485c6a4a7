"""A kernel that a GPU has loaded, and the call that launches it."""

import ctypes
import math
import os
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tenorite import abi
from tenorite.abi.packing import ParamPacker
from tenorite.abi.strides import dense
from tenorite.cache.kernels import Compiled
from tenorite.errors import LaunchError
from tenorite.runtime.cuda import jit_link
from tenorite.runtime.cuda.tensor_maps import TensorMaps
from tenorite.runtime.interface import (
    ArrayArg,
    Pack,
    Queue,
    Work,
    check_resident,
    check_shared,
    with_pointers,
)
from tenorite.runtime.launch_config import GRID, LaunchConfig
from tenorite.runtime.resources import Resources, warps_in
from tenorite.types.core import U64

if TYPE_CHECKING:
    from tenorite.runtime.cuda.device import Gpu

# The rest of a CUlaunchConfig up to its stream: the block, and the bytes of shared memory.
_BLOCK = struct.Struct("=4I4x")
# A CUlaunchAttribute: which, and a union.
_ATTRIBUTE = struct.Struct("=I4x3I52x")
_COOPERATIVE, _CLUSTER = 2, 4


class GpuKernel:
    """One specialisation, loaded."""

    _unload: Callable[[], None] | None = None

    def __init__(self, gpu: "Gpu", name: str, compiled: Compiled, packer: ParamPacker) -> None:
        self.gpu, self._name, self._ptx, self.packer = gpu, name, compiled.ptx, packer
        self.interface, self.guards = compiled.interface, compiled.guards
        self.table_copies: dict[int, Any] = {}
        gpu.has_kernels = True
        gpu.log.register(self.interface.prints)
        self._log = [gpu.log.address] if self.interface.prints else []
        self._record = (
            [gpu.failures.record_for(name, self.interface)] if self.interface.checks else []
        )
        self._maps = TensorMaps(gpu.context, self.interface.tensor_maps, packer)
        self._launchers: dict[tuple[object, ...], DriverLaunch] = {}
        with gpu.context.current() as cuda:
            module = self._load(cuda, compiled)
            self._function = cuda.cuModuleGetFunction(module, self.interface.symbol.encode())
            self._max_threads = self._attribute("MAX_THREADS_PER_BLOCK")
            self._local = self._attribute("LOCAL_SIZE_BYTES")
            abi.check_stack(name, self._local)
            self._registers = self._attribute("NUM_REGS")
            self._dynamic_limit = self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")

    def _load(self, cuda: Any, compiled: Compiled) -> object:
        module = jit_link.load(cuda, compiled.binary, self.interface.uses_wgmma)
        self._unload = partial(unload, self.gpu, module, self._record)
        return module

    def _own_offsets(self) -> Sequence[int]:
        return self.packer.offsets

    def __del__(self) -> None:
        if self._unload:
            self.gpu.retired.append(self._unload)

    def keep_loaded(self) -> None:
        """For a kernel that may be captured into a graph without our knowing."""
        self._unload = None

    def _named(self, attribute: str) -> object:
        attributes = self.gpu.context.cuda.bindings.CUfunction_attribute
        return getattr(attributes, f"CU_FUNC_ATTRIBUTE_{attribute}")

    def _attribute(self, name: str) -> int:
        return int(self.gpu.context.cuda.cuFuncGetAttribute(self._named(name), self._function))

    def driver_launch(self, shape: LaunchConfig) -> "DriverLaunch":
        """For any grid. It raises if the rest of the shape is too much."""
        if (found := self._launchers.get(shape[1:])) is None:
            self._check(shape)
            if len(self._launchers) > 256:
                self._launchers.clear()
            shared = shape.shared + self.interface.dynamic_shared
            blank = self._completed(bytes(self.packer.size), [0] * self.interface.cooperative)
            maps = self._maps.offsets
            offsets = *self._own_offsets(), *maps, *range(maps.stop, len(blank), 8)
            found = DriverLaunch(
                self.gpu,
                int(self._function),
                shape._replace(shared=shared),
                blank,
                offsets,
                self._maps,
            )
            self._launchers[shape[1:]] = found
        return found

    def _completed(self, parameters: bytes, counter: Sequence[int]) -> bytes:
        if maps := self._maps.offsets:
            parameters = parameters.ljust(maps.stop, b"\0")
        return with_pointers(parameters, [*self._log, *counter, *self._record])

    def _check(self, shape: LaunchConfig) -> None:
        if (threads := math.prod(shape.block)) > self._max_threads:
            raise LaunchError(
                f"{self._name} uses {self._registers} registers a thread, which limits a block to "
                f"{self._max_threads} threads, but {threads} were asked for; use a smaller block, "
                "or cap the registers with @tn.kernel(max_registers=...)"
            )
        if shape.cluster and self.gpu.capability < 90:
            raise LaunchError(f"clusters need sm_90, but {self.gpu.name} is {self.gpu.target.name}")
        if shape.shared + self.interface.dynamic_shared > self._dynamic_limit:
            check_shared(self._name, self.interface, shape, self.gpu.max_shared_bytes)
            limit = self.gpu.max_shared_bytes - self._attribute("SHARED_SIZE_BYTES")
            with self.gpu.context.current() as cuda:
                which = self._named("MAX_DYNAMIC_SHARED_SIZE_BYTES")
                cuda.cuFuncSetAttribute(self._function, which, limit)
            self._dynamic_limit = limit

    def _blocks(self, shape: LaunchConfig) -> int:
        """How many fit on a multiprocessor."""
        threads, shared = math.prod(shape.block), shape.shared + self.interface.dynamic_shared
        with self.gpu.context.current() as cuda:
            fit = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
            return int(fit(self._function, threads, shared))

    def check(self, shape: LaunchConfig) -> None:
        self.driver_launch(shape)
        if shape.cooperative:
            check_resident(self._name, shape, self._blocks(shape) * self.gpu.multiprocessors)

    def work(
        self, shape: LaunchConfig, arrays: Sequence[ArrayArg], pack: Pack, queue: Queue
    ) -> Work:
        self.check(shape)
        gpu, parameters = self.gpu, pack(self.packer, [each.pointer for each in arrays])
        accesses = [*zip(arrays, self.interface.written, strict=True)]
        counter = []
        if self.interface.cooperative:
            # Launches may overlap, so each has its own.
            memory = gpu.allocate(8, queue)
            counter = [ArrayArg("counter", dense(U64, ()), memory.pointer, gpu, memory=memory)]
            accesses.append((counter[0], True))
        launcher, grid = self.driver_launch(shape), GRID.pack(*shape.grid)
        parameters = self._completed(parameters, [each.pointer for each in counter])

        def run(stream: int) -> None:
            for each in counter:
                gpu.fill_op(each)(stream)
            launcher.launch(grid, stream, parameters)

        return Work(run, accesses, self)

    def resources(self, shape: LaunchConfig) -> Resources:
        from tenorite.toolkit.programs import read_report

        context = self.gpu.context
        with context.current() as cuda:
            log = ""
            if self._ptx and not self.guards.externals:
                # The driver reports only when it compiles, so the text must be new to its cache.
                text = f"{self._ptx}\n// {os.urandom(16).hex()}\n"
                log = jit_link.report(cuda, text, self.interface.uses_wgmma)
            shared = self._attribute("SHARED_SIZE_BYTES")
        try:
            self._check(shape)
            blocks = self._blocks(shape)
        except LaunchError:
            blocks = 0
        shared += self.interface.dynamic_shared + shape.shared
        warps = context.attribute("MAX_THREADS_PER_MULTIPROCESSOR") // 32
        spills = read_report(log).spills
        occupancy = blocks * warps_in(shape.block) / warps
        return Resources(self._registers, shared, self._local, spills, blocks, occupancy)


class DriverLaunch:
    """Calls `cuLaunchKernelEx` directly: converting its arguments would cost half as much again."""

    def __init__(
        self,
        gpu: "Gpu",
        function: int,
        shape: LaunchConfig,
        blank: bytes,
        offsets: Sequence[int],
        maps: TensorMaps,
    ) -> None:
        """`blank` is the parameters, with those that are the same for every launch filled in."""
        self._context, self._function, self._blank = gpu.context, function, blank
        self._offsets = offsets
        self.fill_maps = partial(maps.fill, base=struct.calcsize(f"={self.head()}"))
        attributes = [_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0)] * shape.cooperative
        if shape.cluster:
            attributes.append(_ATTRIBUTE.pack(_CLUSTER, *shape.cluster))
        self._attributes = ctypes.create_string_buffer(b"".join(attributes))
        self.block = _BLOCK.pack(*shape.block, shape.shared)
        self.tail = struct.pack("=QI4x", ctypes.addressof(self._attributes), len(attributes))
        self._fill = struct.Struct(f"={self.head()}{len(blank)}s").pack_into
        self.spare: list[tuple[bytearray, tuple[Any, ...]]] = []
        """Buffers, with the call's arguments. Each thread that is launching has taken one."""
        self.call = gpu.context.cuda.direct("cuLaunchKernelEx")
        # With one GPU the context is nearly always right, and the driver says when it matters.
        self.attempt = self.call if gpu.is_alone else _refuse

    @staticmethod
    def head() -> str:
        """The format of a buffer up to the parameters: grid, `block`, stream and `tail`."""
        return f"{GRID.size}s{_BLOCK.size}sQ16s"

    def new_buffer(self) -> tuple[bytearray, tuple[Any, ...]]:
        start, size = struct.calcsize(f"={self.head()}"), len(self._blank)
        end = start + size + -size % 8
        buffer = bytearray(end + 8 * len(self._offsets))
        buffer[start : start + size] = self._blank
        at = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        # A pointer to each: the driver cannot capture a cooperative launch that has them in one.
        pointers = [at + start + each for each in self._offsets]
        struct.pack_into(f"={len(pointers)}Q", buffer, end, *pointers)
        # ctypes passes these as they are; it would convert anything else at each call.
        words = at, self._function, at + end if size else 0, 0
        return buffer, tuple(map(ctypes.c_void_p.from_param, words))

    def launch(self, grid: bytes, stream: int, parameters: bytes) -> None:
        """The context must be current."""
        try:
            buffer, arguments = taken = self.spare.pop()
        except IndexError:
            buffer, arguments = taken = self.new_buffer()
        self._fill(buffer, 0, grid, self.block, stream, self.tail, parameters)
        self.fill_maps(buffer)
        if status := self.call(*arguments):
            raise self._context.cuda.error("cuLaunchKernelEx", status)
        self.spare.append(taken)

    def insist(self, arguments: tuple[Any, ...]) -> None:
        """After an `attempt` that failed."""
        with self._context.current() as cuda:
            if status := self.call(*arguments):
                raise cuda.error("cuLaunchKernelEx", status)


def _refuse(*arguments: object) -> int:
    return 1


def unload(gpu: "Gpu", module: object, records: Sequence[int]) -> None:
    if module is not None:
        gpu.context.cuda.cuModuleUnload(module)
    for record in records:
        gpu.failures.release(record)
