"""A GPU, as the runtime sees any device."""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any, cast

from tenorite.abi.packing import packer_for
from tenorite.cache.kernels import Compiled
from tenorite.codegen.nvptx.targets import target_for
from tenorite.compiler.driver import Assembler, compile_kernel, with_environment
from tenorite.errors import DriverError, LaunchError, NoGpuError
from tenorite.runtime import exit_status, torch_private
from tenorite.runtime.cuda import driver, graphs, jit_link
from tenorite.runtime.cuda.context import (
    LEGACY_STREAM,
    NON_BLOCKING,
    PER_THREAD_STREAM,
    Context,
    Event,
    explicit,
)
from tenorite.runtime.cuda.error_records import Failures
from tenorite.runtime.cuda.hazards import GpuQueue, Order, Span, Tracked
from tenorite.runtime.cuda.kernel import GpuKernel
from tenorite.runtime.cuda.pool import Allocation, Pool
from tenorite.runtime.interface import ArrayArg, Memory, MemoryUsage, Queue, Run, Work
from tenorite.runtime.print_log import Log
from tenorite.types.core import Specialisation
from tenorite.types.options import Options, TablePolicy

_MOST_BORROWED = 64
_MAX_RETIRED = 256
"""Dropped kernels that may stay loaded, as unloading waits for the GPU."""
_NO_STREAM = SimpleNamespace(ptr=0)


class Gpu:
    def __init__(self, ordinal: int) -> None:
        if not 0 <= ordinal < (count := driver.load().cuDeviceGetCount()):
            raise NoGpuError(f"there is no GPU {ordinal}; this machine has {count}")
        self.name, self.ordinal, self.is_alone = f"gpu:{ordinal}", ordinal, count == 1
        self.context = context = Context(ordinal)
        self.model, self.capability = context.cuda.model(ordinal), context.cuda.capability(ordinal)
        self.multiprocessors = context.attribute("MULTIPROCESSOR_COUNT")
        self.max_shared_bytes = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.target = target_for(self.capability)
        self.arch = (
            self.target.name if self.target.sm == self.capability else f"sm_{self.capability}"
        )
        """For machine code, which is not portable as PTX is."""
        self.default: Queue = GpuQueue(self, context, 0, borrowed=False)
        self.order = Order()
        self.torch_stream: Callable[[], int] = self._find_torch_stream
        """The handle of torch's current stream, which is 0 until torch has used CUDA."""
        self.cupy_stream: Callable[[], Any] = self._find_cupy_stream
        """CuPy's current stream, whose handle is its `ptr`."""
        self._pool = Pool(context, self.order, self.new_queue)
        self._loans = graphs.Loans(context)
        self._borrowed: dict[int, GpuQueue] = {}
        self._held: deque[tuple[Event, object]] = deque()
        self._closing: deque[GpuQueue] = deque()
        self.retired: deque[Callable[[], None]] = deque()
        """What to do for dropped kernels, once they cannot be running."""
        self.kept: list[object] = []
        """For the life of the process."""
        self.failures = Failures(self._lasting, self._drain)
        context.explain = self.failures.explain
        self.log = Log(self._lasting)
        self.has_kernels = False
        exit_status.watch(self._finish_at_exit)

    def _lasting(self, size: int) -> int:
        self.kept.append(memory := self._pool.pin(size))
        return memory.pointer

    def build(
        self,
        function: FunctionType,
        given: Specialisation,
        options: Options,
        policy: TablePolicy | None,
    ) -> GpuKernel:
        self.context.check()
        if len(self.retired) > _MAX_RETIRED:
            self._drain()
        assembler = Assembler(f"{self.capability} {self.context.cuda.version}", self._assemble)
        request = function, given, with_environment(options)
        compiled = compile_kernel(request, self.target, assembler=assembler, policy=policy)
        packer = packer_for(given.types, compiled.guards)
        return GpuKernel(self, function.__name__, compiled, packer)

    def _assemble(self, compiled: Compiled) -> bytes:
        ptx, interface, guards, _ = compiled
        if guards.externals:
            from tenorite.compiler.cuda_cpp.linking import linked

            return linked(ptx, guards.externals.values(), self.arch)
        if interface.uses_wgmma:
            return jit_link.as_image(ptx)
        with self.context.current() as cuda:
            return jit_link.link(cuda, ptx)

    # Memory

    def allocate(self, size: int, queue: Queue, blank: bool = False) -> Memory:
        with self.context.current():
            self._tidy()
            if self._pool.has_much_shared:
                self._pool.free_shared(self.context.drain)
            if queue.is_capturing() or self.has_capture():
                # A graph must not own it, so it comes from outside the capture.
                return self._pool.allocate_now(size, self._make_room)
            return self._pool.allocate(size, cast(GpuQueue, queue), self._make_room)

    def _make_room(self) -> None:
        self._drain()
        self.context.drain()  # for what that has freed
        self._pool.trim()

    def pin(self, size: int) -> Memory:
        with self.context.current():
            self._pool.free_pinned()
        return self._pool.pin(size)

    def usage(self) -> MemoryUsage:
        with self.context.current():
            self._tidy()
            return self._pool.usage()

    def release(self) -> None:
        self._synchronize("tn.release_memory()")  # which frees; the pool must see those frees done
        with self.context.current():
            self.context.synchronize()
            self._pool.trim()

    def fill_op(self, target: ArrayArg) -> Run:
        cuda = self.context.cuda
        return partial(cuda.cuMemsetD8Async, target.pointer, 0, target.layout.nbytes)

    def copy_op(self, target: ArrayArg, source: ArrayArg) -> Run | None:
        if not (target.layout.is_dense and source.layout.is_dense):
            return None
        cuda = self.context.cuda
        return partial(cuda.cuMemcpyAsync, target.pointer, source.pointer, target.layout.nbytes)

    def share(self, array: ArrayArg, queue: Queue | None) -> None:
        cast(Allocation, array.memory).is_shared = True
        if not self.is_alone:
            self._pool.allow_peers()
        if queue is None:
            return
        work = Work(lambda stream: None, [(array, True)])
        if queue is not self.default or not self.has_capture():
            self.submit(work, queue)
        elif captured := self.captured_queue():
            self.submit(work, captured)
        else:
            with self.context.current():
                self.order.wait_for(_needs(work)[0])

    # Work

    def graph(self, runs: Sequence[Run]) -> Run:
        return graphs.Executable(self.context, runs)

    def submit(self, work: Work, queue: Queue) -> None:
        assert isinstance(queue, GpuQueue)
        with self.context.current():
            if queue.is_capturing():
                return self._lend(work, queue)
            if queue is self.default:
                self._refuse_if_blocked(queue, "work")
            self.failures.raise_any()
            self._tidy()
            spans, held = work.notes.get(self) or work.notes.setdefault(self, _needs(work))
            owners = work.streams
            if owners is None:
                owners = {each.stream for each, _ in work.accesses if each.stream is not None}
            peers = [each for each in owners if each != queue.handle]
            for peer in peers:
                Event(self.context, peer).hold_up(queue.handle)
            epoch = work.notes.get(Order)
            if epoch is not queue.epoch:
                epoch = self.order.claim(queue, spans)
            try:
                work.run(explicit(queue.handle))
            finally:
                work.notes[Order] = self.order.settle(queue, spans, epoch)
            if peers or held:
                done = Event(self.context, queue.handle)
                # An owner may then read the result, and reuse the memory, on its own stream.
                for peer in peers:
                    done.hold_up(peer)
                if held:
                    self._held.append((done, held))

    def _lend(self, work: Work, queue: GpuQueue) -> None:
        """Work that another library is capturing runs when, and where, that library says."""
        # The graph cannot wait for work from outside the capture, so the host does.
        self.order.wait_for(_needs(work)[0])
        for array, _ in work.accesses:
            if array.memory:
                cast(Allocation, array.memory).is_shared = True
        # Not torch's own tensors: it reuses their memory within a capture.
        kept = [each for each, _ in work.accesses if each.memory or each.stream != queue.handle]
        self._loans.lend(queue.handle, (kept, work.kept))
        work.run(queue.handle)

    def _tidy(self) -> None:
        """Let go of what finished work was keeping, and do what finalisers had to put off."""
        if self._held or self._closing:
            finished = []
            with self.order.lock:
                while self._held:
                    finished.append(first := self._held.popleft())
                    if not first[0].is_done():
                        self._held.appendleft(first)
                        break
                while self._closing:
                    queue = self._closing.popleft()
                    queue.epoch.ended()
                    queue.borrowed = True
                    self.context.cuda.cuStreamDestroy(queue.handle)
        self._loans.collect()
        self._pool.free_dropped()

    # Queues

    def new_queue(self, after: Queue | None = None) -> GpuQueue:
        with self.context.current() as cuda:
            self._tidy()
            queue = GpuQueue(self, self.context, int(cuda.cuStreamCreate(NON_BLOCKING)), False)
            if isinstance(after, GpuQueue) and after.last:
                with self.order.lock:
                    queue.follow([after.last])
        return queue

    def queue_at(self, handle: int) -> Queue:
        if handle <= LEGACY_STREAM:
            return self.default
        with self.context.current() as cuda:
            if handle > PER_THREAD_STREAM and not self.is_alone:
                if (ordinal := cuda.ordinal_of_stream(handle)) != self.ordinal:
                    raise LaunchError(
                        f"the stream is on gpu:{ordinal}, but the work is on {self.name}"
                    )
            if self._is_capturing_at(handle):  # which forbids asking for its number
                return GpuQueue(self, self.context, handle, borrowed=True)
            # A handle may be used again for another stream; a number is not.
            number = int(cuda.cuStreamGetId(handle))
        if (queue := self._borrowed.get(number)) is None:
            if len(self._borrowed) >= _MOST_BORROWED:
                self._borrowed.clear()
            queue = self._borrowed[number] = GpuQueue(self, self.context, handle, borrowed=True)
        return queue

    def close(self, queue: Queue) -> None:
        assert isinstance(queue, GpuQueue)
        queue.is_closed, queue.last = True, queue.epoch
        self._closing.append(queue)

    def mark(self, queue: Queue) -> Event:
        with self.context.current():
            self._refuse_if_blocked(queue, "recording an event")
            return Event(self.context, queue.handle, timed=True)

    # Other libraries' captures

    def _is_capturing_at(self, handle: int) -> bool:
        return bool(self.context.cuda.cuStreamIsCapturing(handle))

    def captured_queue(self) -> Queue | None:
        if self.context.is_forked:
            return None
        for handle in (self.torch_stream(), self.cupy_stream().ptr):
            if handle > LEGACY_STREAM:
                with self.context.current():
                    if self._is_capturing_at(handle):
                        return GpuQueue(self, self.context, handle, borrowed=True)
        return None

    def has_capture(self) -> bool:
        """Return whether torch's or CuPy's current stream, or any blocking one, is captured."""
        with self.context.current():
            return self.context.is_blocked(0) or self.captured_queue() is not None

    def _refuse_if_blocked(self, queue: Queue, what: str) -> None:
        """Raise before a call that would end another library's capture. The context is current."""
        if not self.context.is_blocked(queue.handle):
            return
        if queue is not self.default:
            raise LaunchError(f"{what} cannot be part of a graph; do that outside it")
        raise LaunchError(
            f"another library is capturing a blocking stream, which rules out {what} on the "
            "default stream; name another stream, or do that outside the capture"
        )

    def _find_torch_stream(self) -> int:
        is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
        if not (is_initialized and is_initialized()):
            return 0
        self.torch_stream = partial(torch_private.functions().current_stream, self.ordinal)
        return int(self.torch_stream())

    def _find_cupy_stream(self) -> Any:
        if not (ask := getattr(sys.modules.get("cupy.cuda"), "get_current_stream", None)):
            return _NO_STREAM
        self.cupy_stream = partial(ask, self.ordinal)
        return self.cupy_stream()

    # Waiting

    def is_idle(self, queue: Queue) -> bool:
        with self.context.current():
            self._refuse_if_blocked(queue, "a query")
            return self.context.is_ready("cuStreamQuery", explicit(queue.handle))

    def finish(self, queue: Queue) -> None:
        with self.context.current() as cuda:
            self._refuse_if_blocked(queue, "a wait")
            cuda.cuStreamSynchronize(explicit(queue.handle))
        self.report()

    def synchronize(self) -> None:
        self._synchronize("tn.synchronize()")
        self.report()

    def _synchronize(self, what: str) -> None:
        with self.context.current():
            self._refuse_if_blocked(self.default, what)
        self._collect_after(self.context.synchronize)

    def _drain(self) -> None:
        self._collect_after(self.context.drain)

    def _collect_after(self, wait: Callable[[], None]) -> None:
        """Wait for all work, then release what it was using and show what it has printed."""
        with self.context.current():
            with self.order.lock:
                retired = [self.retired.popleft() for _ in range(len(self.retired))]
            self._pool.free_shared(wait)
            for unload in retired:
                unload()
            self._tidy()
            if self._pool.has_shared:  # which the finished work was keeping
                self._pool.free_shared(self.context.drain)
            self._pool.free_pinned()
        self.log.flush()

    def report(self) -> None:
        with self.context.current():
            self._tidy()
        if self.log.has_entries:
            self._drain()
        self.failures.raise_any()

    def _finish_at_exit(self) -> None:
        # After a fault, every call of the driver repeats the error that the program has seen.
        if not self.has_kernels or self.context.is_forked or self.failures.has_reported_fault:
            return
        try:
            self._drain()
            self.report()
        except DriverError:
            if self.failures.has_reported_fault:  # and not, say, a context that has been reset
                raise


def _needs(work: Work) -> tuple[list[Span], list[object]]:
    """The parts of our own memory that work uses, and what must be kept until it is done."""
    spans: list[Span] = [
        (each.memory, *each.extent(), writes)
        for each, writes in work.accesses
        if isinstance(each.memory, Tracked)
    ]
    return spans, [each.owner for each, _ in work.accesses if each.held]
