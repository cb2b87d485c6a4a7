"""A GPU, as the runtime sees any device."""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, cast

from tenorite.codegen.targets import target_for
from tenorite.lang.options import Options, TablePolicy
from tenorite.lang.types import Specialisation
from tenorite.runtime import exit_status
from tenorite.runtime.compiler import Assembler, compile_kernel, with_environment
from tenorite.runtime.device import Memory, MemoryUsage, Operand, Queue, Run, Work
from tenorite.runtime.entries import Compiled
from tenorite.runtime.gpu import assembly, capture, driver
from tenorite.runtime.gpu.context import LEGACY_STREAM, NON_BLOCKING, Context, Event, explicit
from tenorite.runtime.gpu.failures import Failures
from tenorite.runtime.gpu.kernel import GpuKernel
from tenorite.runtime.gpu.ordering import GpuQueue, Order, Span, Tracked
from tenorite.runtime.gpu.pool import Allocation, Pool
from tenorite.runtime.layout import layout_for
from tenorite.runtime.output import Log

_MOST_BORROWED = 64


class Gpu:
    def __init__(self, ordinal: int) -> None:
        if not 0 <= ordinal < (count := driver.load().cuDeviceGetCount()):
            raise driver.NoGpu(f"there is no GPU {ordinal}; this machine has {count}")
        self.name, self.ordinal, self.is_alone = f"gpu:{ordinal}", ordinal, count == 1
        self.context = context = Context(ordinal)
        major, minor = (context.attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.model = context.cuda.cuDeviceGetName(256, context.device).partition(b"\0")[0].decode()
        self.capability = 10 * major + minor
        self.multiprocessors = context.attribute("MULTIPROCESSOR_COUNT")
        self.most_shared = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.target = target_for(self.capability)
        self.arch = (
            self.target.name if self.target.sm == self.capability else f"sm_{self.capability}"
        )
        """For machine code, which is not portable as PTX is."""
        self.default: Queue = GpuQueue(self, context, 0, borrowed=False)
        self.order = Order()
        self.torch_stream: Callable[[], int] = self._find_torch_stream
        """The handle of torch's current stream, which is 0 until torch has used CUDA."""
        self._pool = Pool(context, self.order, self.new_queue)
        self._loans = capture.Loans(context)
        self._borrowed: dict[int, GpuQueue] = {}
        self._held: deque[tuple[Event, object]] = deque()
        self._closing: deque[GpuQueue] = deque()
        self.retired: deque[Callable[[], None]] = deque()
        """What to do for dropped kernels, once they cannot be running."""
        self.kept: list[object] = []
        """For the life of the process."""
        self.failures = Failures(self._lasting, self._wait)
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
        assembler = Assembler(f"{self.capability} {self.context.cuda.version}", self._assemble)
        request = function, given, with_environment(options)
        compiled = compile_kernel(request, self.target, assembler=assembler, policy=policy)
        layout = layout_for(given.types, compiled.observed)
        return GpuKernel(self, function.__name__, compiled, layout)

    def _assemble(self, compiled: Compiled) -> bytes:
        ptx, interface, observed, _ = compiled
        if observed.externals:
            from tenorite.runtime.cuda_code.linking import linked

            return linked(ptx, observed.externals.values(), self.arch)
        if interface.uses_wgmma:
            return assembly.as_image(ptx)
        with self.context.current() as cuda:
            return assembly.link(cuda, ptx)

    # Memory

    def allocate(self, size: int, queue: Queue, blank: bool = False) -> Memory:
        with self.context.current():
            self._tidy()
            if queue.is_capturing() or self.captured_queue():
                # A graph must not own it, so it comes from outside the capture.
                return self._pool.allocate(size, cast(GpuQueue, self.default), self._pool.trim)
            if self._pool.has_much_shared and not self._cupy_is_capturing():
                self._pool.free_shared()
            return self._pool.allocate(size, cast(GpuQueue, queue), self.release)

    def pin(self, size: int) -> Memory:
        with self.context.current():
            if not (self.captured_queue() or self._cupy_is_capturing()):
                self._pool.free_pinned()
        return self._pool.pin(size)

    def usage(self) -> MemoryUsage:
        with self.context.current():
            self._tidy()
            return self._pool.usage()

    def release(self) -> None:
        self._wait()  # which frees, and the pool must see those frees done
        with self.context.current():
            self.context.synchronize()
            self._pool.trim()

    def clearing(self, target: Operand) -> Run:
        cuda = self.context.cuda
        return partial(cuda.cuMemsetD8Async, target.pointer, 0, target.geometry.nbytes)

    def copying(self, target: Operand, source: Operand) -> Run | None:
        if not (target.geometry.is_dense and source.geometry.is_dense):
            return None
        cuda = self.context.cuda
        return partial(cuda.cuMemcpyAsync, target.pointer, source.pointer, target.geometry.nbytes)

    def share(self, array: Operand, queue: Queue | None) -> None:
        cast(Allocation, array.memory).is_shared = True
        if queue:
            self.submit(Work(lambda stream: None, [(array, True)]), queue)

    # Work

    def graph(self, runs: Sequence[Run]) -> Run:
        return capture.Executable(self.context, runs)

    def submit(self, work: Work, queue: Queue) -> None:
        assert isinstance(queue, GpuQueue)
        with self.context.current():
            if queue.is_capturing():
                return self._lend(work, queue)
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
        for array, _ in work.accesses:
            if array.memory:
                self.share(array, None)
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

    def _cupy_is_capturing(self) -> bool:
        cuda: Any = sys.modules.get("cupy.cuda")
        handle = cuda.get_current_stream(self.ordinal).ptr if hasattr(cuda, "Stream") else 0
        return handle > LEGACY_STREAM and self._is_capturing_at(handle)

    def _is_capturing_at(self, handle: int) -> bool:
        return bool(self.context.cuda.cuStreamIsCapturing(handle))

    def captured_queue(self) -> Queue | None:
        if not self.context.is_forked and (handle := self.torch_stream()):
            if self._is_capturing_at(handle):
                return GpuQueue(self, self.context, handle, borrowed=True)
        return None

    def _find_torch_stream(self) -> int:
        cuda: Any = sys.modules.get("torch.cuda")
        if not getattr(cuda, "_initialized", False):
            return 0
        self.torch_stream = partial(cuda.torch._C._cuda_getCurrentRawStream, self.ordinal)
        return int(self.torch_stream())

    def mark(self, queue: Queue) -> Event:
        with self.context.current():
            return Event(self.context, queue.handle, timed=True)

    # Waiting

    def is_idle(self, queue: Queue) -> bool:
        return self.context.is_ready("cuStreamQuery", explicit(queue.handle))

    def finish(self, queue: Queue) -> None:
        with self.context.current() as cuda:
            cuda.cuStreamSynchronize(explicit(queue.handle))
        self.report()

    def synchronize(self) -> None:
        self._wait()
        self.report()

    def _wait(self) -> None:
        with self.context.current():
            with self.order.lock:
                retired = [self.retired.popleft() for _ in range(len(self.retired))]
            self.context.synchronize()
            for unload in retired:
                unload()
            self._tidy()
            self._pool.free_shared()
            self._pool.free_pinned()
        self.log.flush()

    def report(self) -> None:
        with self.context.current():
            self._tidy()
        if self.log.has_entries:
            self._wait()
        self.failures.raise_any()

    def _finish_at_exit(self) -> None:
        # After a fault, every call of the driver repeats the error that the program has seen.
        if not self.has_kernels or self.context.is_forked or self.failures.has_reported_fault:
            return
        try:
            self.synchronize()
        except driver.CudaError:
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
