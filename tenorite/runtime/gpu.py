"""A GPU, through its primary context."""

import atexit
import ctypes
import math
import os
import struct
import sys
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from types import FunctionType
from typing import Any

from tenorite import abi
from tenorite.codegen.targets import target_for
from tenorite.errors import DriverError, LaunchError, TenoriteError
from tenorite.lang.options import Options
from tenorite.lang.types import Specialisation
from tenorite.runtime import driver
from tenorite.runtime.compiler import Compiled, compile_kernel
from tenorite.runtime.device import Call, Memory, Shape, check_resident, check_shared, with_pointers
from tenorite.runtime.failures import Failures
from tenorite.runtime.output import Log

_LOG_SIZE = 8192
# cuLaunchKernel's `extra`: (1, the parameters), (2, their size), 0. The size itself follows.
_EXTRA = struct.Struct("6Q")


class Gpu:
    def __init__(self, ordinal: int) -> None:
        self.cuda = cuda = driver.load()
        if not 0 <= ordinal < (count := cuda.cuDeviceGetCount()):
            raise driver.NoGpu(f"there is no GPU {ordinal}; this machine has {count}")
        self.name = f"gpu:{ordinal}"
        self._device = cuda.cuDeviceGet(ordinal)
        major, minor = (
            self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR")
        )
        self.target = target_for(10 * major + minor)
        self.max_shared = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._context = cuda.cuDevicePrimaryCtxRetain(self._device)
        self.failures = Failures(self._mapped_memory, self._wait)
        self.log = Log(self._mapped_memory)
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        atexit.register(self._report_at_exit)

    def _attribute(self, name: str) -> int:
        which = getattr(self.cuda.bindings.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.cuda.cuDeviceGetAttribute(which, self._device))

    @contextmanager
    def current(self) -> Iterator[Any]:
        """Make our context the thread's for a while. Other libraries' choice of GPU is kept."""
        if os.getpid() != self.cuda.pid:
            raise DriverError("CUDA cannot be used after a fork; start processes with 'spawn'")
        self.cuda.cuCtxPushCurrent(self._context)
        try:
            yield self.cuda
        finally:
            self.cuda.bindings.cuCtxPopCurrent()

    def _mapped_memory(self, size: int) -> int:
        with self.current() as cuda:
            # With unified addressing, the device sees it at the host's address.
            return int(cuda.cuMemHostAlloc(size, cuda.bindings.CU_MEMHOSTALLOC_DEVICEMAP))

    def _wait(self) -> None:
        with self.current() as cuda:
            cuda.cuCtxSynchronize()
        self.log.flush()

    def synchronize(self) -> None:
        self._wait()
        self.failures.raise_any()

    def _report_at_exit(self) -> None:
        try:
            if (self.failures.possible or self.log.address) and os.getpid() == self.cuda.pid:
                self.synchronize()
        except TenoriteError as error:
            print(
                f"tenorite: a kernel failed, and nothing collected the error:\n{error}",
                file=sys.stderr,
            )

    def allocate(self, size: int, blank: bool = False) -> Memory:
        with self.current() as cuda:
            memory = Memory(int(cuda.cuMemAlloc(max(size, 1))))
        weakref.finalize(memory, self._free, memory.pointer).atexit = False
        return memory

    def _free(self, pointer: int) -> None:
        # cuMemFree waits for the work in flight. A dead context has nothing left to free.
        with suppress(DriverError), self.current() as cuda:
            cuda.cuMemFree(pointer)

    def clear(self, pointer: int, size: int) -> None:
        with self.current() as cuda:
            cuda.cuMemsetD8(pointer, 0, size)

    def upload(self, pointer: int, host: int, size: int) -> None:
        with self.current() as cuda:
            cuda.cuMemcpyHtoD(pointer, host, size)
        self.failures.raise_any()

    def download(self, host: int, pointer: int, size: int) -> None:
        with self.current() as cuda:
            cuda.cuMemcpyDtoH(host, pointer, size)
        if self.log.has_entries:
            self._wait()
        self.failures.raise_any()

    def order(self, first: int, then: int) -> None:
        """Make one stream wait for what is now queued on another. The context must be current."""
        cuda = self.cuda
        event = cuda.cuEventCreate(cuda.bindings.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        try:
            cuda.cuEventRecord(event, first)
            cuda.cuStreamWaitEvent(then, event, 0)
        finally:
            cuda.cuEventDestroy(event)

    def build(self, function: FunctionType, given: Specialisation, options: Options) -> "GpuKernel":
        return GpuKernel(
            self, function.__name__, compile_kernel(function, given, options, self.target)
        )


class GpuKernel:
    """One specialisation, loaded."""

    def __init__(self, gpu: Gpu, name: str, compiled: Compiled) -> None:
        self._gpu, self._name = gpu, name
        self.interface, self.observed = compiled.interface, compiled.observed
        gpu.log.register(self.interface.prints)
        self._log = [gpu.log.address] if self.interface.prints else []
        self._record = (
            [gpu.failures.record_for(name, self.interface)] if self.interface.checks else []
        )
        self._counters: dict[int, Memory] = {}
        with gpu.current() as cuda:
            module = _load_module(cuda, compiled.ptx)
            self._function = cuda.cuModuleGetFunction(module, self.interface.symbol.encode())
            self._max_threads = self._attribute("MAX_THREADS_PER_BLOCK")
            abi.check_stack(name, self._attribute("LOCAL_SIZE_BYTES"))
            self._registers = self._attribute("NUM_REGS")
            self._dynamic_limit = self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")

    def _named(self, attribute: str) -> object:
        return getattr(
            self._gpu.cuda.bindings.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{attribute}"
        )

    def _attribute(self, name: str) -> int:
        return int(self._gpu.cuda.cuFuncGetAttribute(self._named(name), self._function))

    def _counter(self, stream: int) -> int:
        """For the grid barrier. Launches on different streams may overlap, so each has its own."""
        if stream not in self._counters:
            self._counters[stream] = self._gpu.allocate(8)
        return self._counters[stream].pointer

    def _cooperative(self, shape: Shape, shared: int, stream: int) -> object:
        bindings = self._gpu.cuda.bindings
        attribute, config = bindings.CUlaunchAttribute(), bindings.CUlaunchConfig()
        attribute.id = bindings.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        attribute.value.cooperative = 1
        config.gridDimX, config.gridDimY, config.gridDimZ = shape.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = shape.block
        config.sharedMemBytes, config.hStream = shared, bindings.CUstream(stream)
        config.attrs, config.numAttrs = [attribute], 1
        return config

    def launch(self, shape: Shape, call: Call, stream: int, peers: Collection[int]) -> None:
        gpu, parameters = self._gpu, call.pack()
        gpu.failures.raise_any()
        if (threads := math.prod(shape.block)) > self._max_threads:
            raise LaunchError(
                f"{self._name} uses {self._registers} registers a thread, which limits a block to "
                f"{self._max_threads} threads, but {threads} were asked for; use a smaller block, "
                "or cap the registers with @tn.kernel(max_registers=...)"
            )
        counter = [self._counter(stream)] if self.interface.cooperative else []
        parameters = with_pointers(parameters, [*self._log, *counter, *self._record])
        buffer = ctypes.create_string_buffer(bytes(_EXTRA.size) + parameters)
        extra = ctypes.addressof(buffer)
        _EXTRA.pack_into(buffer, 0, 1, extra + _EXTRA.size, 2, extra + 40, 0, len(parameters))
        shared = shape.shared + self.interface.dynamic_shared
        with gpu.current() as cuda:
            if shared > self._dynamic_limit:
                check_shared(self._name, self.interface, shape, gpu.max_shared)
                limit = gpu.max_shared - self.interface.static_shared
                cuda.cuFuncSetAttribute(
                    self._function, self._named("MAX_DYNAMIC_SHARED_SIZE_BYTES"), limit
                )
                self._dynamic_limit = limit
            for peer in peers:
                gpu.order(peer, stream)
            packed = 0, extra if parameters else 0
            if shape.cooperative:
                each = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    self._function, threads, shared
                )
                check_resident(self._name, shape, each * gpu.multiprocessors)
                for pointer in counter:
                    cuda.cuMemsetD8Async(pointer, 0, 8, stream)
                cuda.cuLaunchKernelEx(
                    self._cooperative(shape, shared, stream), self._function, *packed
                )
            else:
                cuda.cuLaunchKernel(
                    self._function, *shape.grid, *shape.block, shared, stream, *packed
                )
            for peer in peers:
                gpu.order(stream, peer)


def _load_module(cuda: Any, ptx: str) -> object:
    log, option = bytearray(_LOG_SIZE), cuda.bindings.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    try:
        return cuda.cuModuleLoadDataEx(ptx.encode() + b"\0", 2, options, [log, _LOG_SIZE])
    except driver.CudaError as error:
        details = log.partition(b"\0")[0].decode(errors="replace")
        if error.code == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
            details += "\nupgrade NVIDIA's driver"
        raise DriverError(f"{error}\n{details}".strip()) from None
