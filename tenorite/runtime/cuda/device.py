"""A GPU's implementation of `Device`. The other modules of this package are its parts."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from tenorite.cache import deferred
from tenorite.cache.kernels import Compiled
from tenorite.codegen.nvptx.targets import target_for
from tenorite.compiler.driver import Assembler, CompileRequest, compile_kernel
from tenorite.errors import DriverError, LaunchError, NoGpuError
from tenorite.memo import Memo
from tenorite.runtime import exit_status
from tenorite.runtime.cuda import driver, graphs, jit_link
from tenorite.runtime.cuda.captures import ForeignCaptures
from tenorite.runtime.cuda.cleanup import Cleanup
from tenorite.runtime.cuda.context import (
    LEGACY_STREAM,
    NON_BLOCKING,
    PER_THREAD_STREAM,
    Context,
    Event,
    explicit_handle,
)
from tenorite.runtime.cuda.error_records import ErrorRecords
from tenorite.runtime.cuda.hazards import GpuQueue, HazardTracker, Span, TrackedMemory
from tenorite.runtime.cuda.kernel import GpuKernel
from tenorite.runtime.cuda.pool import Allocation, Pool
from tenorite.runtime.interface import ArrayArg, Device, Memory, MemoryUsage, Queue, Run, Work
from tenorite.runtime.print_log import PrintLog
from tenorite.types.options import TablePolicy

_MAX_BORROWED_QUEUES = 64
_MAX_RETIRED = 256
"""How many dropped kernels may stay loaded. Unloading them waits for the GPU."""


class Gpu(Device):
    def __init__(self, ordinal: int) -> None:
        if not 0 <= ordinal < (count := driver.load().cuDeviceGetCount()):
            raise NoGpuError(f"there is no GPU {ordinal}; this machine has {count}")
        self.name, self.ordinal, self.is_only_gpu = f"gpu:{ordinal}", ordinal, count == 1
        self.context = context = Context(ordinal)
        self.model, self.capability = context.cuda.model(ordinal), context.cuda.capability(ordinal)
        self.multiprocessors = context.attribute("MULTIPROCESSOR_COUNT")
        self.max_shared_bytes = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.target = target_for(self.capability)
        is_exact = self.target.sm == self.capability
        self.arch = self.target.name if is_exact else f"sm_{self.capability}"
        """The architecture for machine code, which is not portable as PTX is."""
        self.default = GpuQueue(self, context, 0, is_borrowed=False)
        self.hazards, self.captures = HazardTracker(), ForeignCaptures(context)
        self._pool = Pool(context, self.hazards, self.new_queue)
        self.log = PrintLog(self._pool.pin)
        self.cleanup = Cleanup(context, self._pool, self.captures, self.log)
        self._borrowed: Memo[int, Queue] = Memo(_MAX_BORROWED_QUEUES)
        self.spare_events: Memo[int, Event] = Memo(_MAX_BORROWED_QUEUES)
        """The events with which launchers order streams, by the handle that each was last on."""
        self.try_capture_status: Callable[[int], int] = lambda stream: 1
        self.try_order: Callable[[int, int, int], int] = lambda event, first, second: 1
        """Hot launchers replace these two with machine code. A status other than 0 says nothing."""
        self.permanent: list[object] = []
        """Objects that must live as long as the process."""
        self.failures = ErrorRecords(self._pool.pin, self._drain)
        context.explain = self.failures.explain
        self.has_kernels = False
        exit_status.watch(self._finish_at_exit)

    def build(self, request: CompileRequest, policy: TablePolicy | None) -> GpuKernel:
        self.context.check()
        if len(self.cleanup.unloads) > _MAX_RETIRED:
            self._drain()
        assembler = Assembler(f"{self.capability} {self.context.cuda.version}", self._assemble)
        compiled = compile_kernel(request.with_environment(), self.target, None, assembler, policy)
        if not (compiled.binary or compiled.interface.uses_wgmma):
            key, link = (assembler.name, compiled.ptx), partial(self._link, compiled.ptx)
            # With the driver's own cache off, the next process would compile the PTX again.
            is_needed = os.environ.get("CUDA_CACHE_DISABLE") == "1"
            cubin = deferred.ENTRIES.get("linked", key, link, is_worth_a_wait=is_needed)
            compiled = compiled._replace(binary=cubin or b"")
        return GpuKernel(self, request.function.__name__, request.signature.passed_types, compiled)

    def _assemble(self, compiled: Compiled) -> bytes:
        """Link a kernel that calls CUDA code. Any other needs no binary, as its PTX can load."""
        if externals := compiled.guards.externals:
            from tenorite.compiler.cuda_cpp.linking import link_externals  # few programs need it

            return link_externals(compiled.ptx, externals.values(), self.arch)
        return b""

    def _link(self, ptx: str) -> bytes | None:
        return self.context.finalise(lambda: jit_link.link(self.context.cuda, ptx))

    # Memory

    def allocate(self, size: int, queue: Queue, blank: bool = False) -> Memory:
        self.context.check()
        if memory := self._pool.reuse(size, queue):
            return memory
        with self.context.current():
            self.cleanup.poll()
            if self._pool.has_much_shared:
                self._pool.free_shared(self.context.drain)
            if queue.is_capturing() or self.captures.is_any_active():
                # A graph must not own the memory, so it is allocated outside the capture.
                return self._pool.allocate_now(size, self._make_room)
            return self._pool.allocate(size, cast(GpuQueue, queue), self._make_room)

    def _make_room(self) -> None:
        self._pool.drop_spares()
        self._drain()
        self.context.drain()  # the frees that the first wait queued must finish too
        self._pool.trim()

    def pin(self, size: int) -> Memory:
        with self.context.current():
            self._pool.free_pinned()
        return self._pool.pin(size)

    def usage(self) -> MemoryUsage:
        with self.context.current():
            self.cleanup.poll()
            return self._pool.usage()

    def release(self) -> None:
        self._pool.drop_spares()
        self._synchronize("tn.release_memory()")  # this frees memory, and the trim must follow that
        with self.context.current():
            self.context.synchronize()
            self._pool.trim()

    def fill_op(self, target: ArrayArg) -> Run:
        return partial(self.context.cuda.cuMemsetD8Async, target.pointer, 0, target.layout.nbytes)

    def copy_op(self, target: ArrayArg, source: ArrayArg) -> Run | None:
        if not (target.layout.is_dense and source.layout.is_dense):
            return None
        cuda = self.context.cuda
        return partial(cuda.cuMemcpyAsync, target.pointer, source.pointer, target.layout.nbytes)

    def share(self, array: ArrayArg, queue: Queue | None) -> None:
        cast(Allocation, array.memory).is_shared = True
        if not self.is_only_gpu:
            self._pool.allow_peers()
        if queue is None:
            return
        work = Work(lambda stream: None, [(array, True)])
        if queue is self.default and self.captures.is_any_active():
            queue = self.captured_queue()
        if queue:
            self.submit(work, queue)
        else:  # a capture blocks the default stream
            with self.context.current():
                self.hazards.wait_for(_spans(work))

    # Work

    def graph(self, runs: Sequence[Run]) -> Run:
        return graphs.GraphExec(self.context, runs)

    def submit(self, work: Work, queue: Queue) -> None:
        assert isinstance(queue, GpuQueue)
        with self.context.current():
            if queue.is_capturing():
                return self._submit_to_capture(work, queue)
            if queue is self.default:
                self.captures.refuse_if_blocked(0, "work")
            self.failures.raise_any()
            self.cleanup.poll()
            if self not in work.cache:
                work.cache[self] = _spans(work), [arg.owner for arg, _ in work.accesses if arg.held]
            spans, held = work.cache[self]
            owners = work.streams
            if owners is None:
                owners = {array.stream for array, _ in work.accesses if array.stream is not None}
            peers = [owner for owner in owners if owner != queue.handle]
            for peer in peers:
                Event(self.context, peer).precede_stream(queue.handle)
            epoch = work.cache.get(HazardTracker)
            if epoch is not queue.epoch:
                epoch = self.hazards.claim(queue, spans)
            try:
                work.run(explicit_handle(queue.handle))
            finally:
                work.cache[HazardTracker] = self.hazards.confirm(queue, spans, epoch)
            if peers or held:
                done = Event(self.context, queue.handle)
                # An owner may then read the result, and reuse the memory, on its own stream.
                for peer in peers:
                    done.precede_stream(peer)
                if held:
                    self.cleanup.held.append((done, held))

    def _submit_to_capture(self, work: Work, queue: GpuQueue) -> None:
        """Add work to another library's graph, which will run when and where that library says."""
        # The graph cannot wait for work from outside the capture, so the host does.
        self.hazards.wait_for(_spans(work))
        for array, _ in work.accesses:
            if array.memory:
                cast(Allocation, array.memory).is_shared = True
        # The capturing library's own arrays are not held, as it reuses their memory in the capture.
        held = [arg for arg, _ in work.accesses if arg.memory or arg.stream != queue.handle]
        self.captures.keep_alive(queue.handle, (held, work.keep_alive))
        work.run(queue.handle)

    # Queues

    def new_queue(self, after: Queue | None = None) -> GpuQueue:
        with self.context.current() as cuda:
            self.cleanup.poll()
            queue = GpuQueue(self, self.context, int(cuda.cuStreamCreate(NON_BLOCKING)), False)
            if isinstance(after, GpuQueue) and after.final_epoch:
                with self.hazards.lock:
                    queue.wait_for_epochs([after.final_epoch])
        return queue

    def queue_at(self, handle: int) -> Queue:
        if handle <= LEGACY_STREAM:
            return self.default
        with self.context.current() as cuda:
            if handle > PER_THREAD_STREAM and not self.is_only_gpu:
                if (ordinal := cuda.ordinal_of_stream(handle)) != self.ordinal:
                    raise LaunchError(
                        f"the stream is on gpu:{ordinal}, but the work is on {self.name}"
                    )
            if cuda.cuStreamIsCapturing(handle):  # asking for its id would end the capture
                return self._borrow(handle)
            # The driver reuses the handles of destroyed streams, but not their ids.
            number = int(cuda.cuStreamGetId(handle))
        return self._borrowed.get(number) or self._borrowed.store(number, self._borrow(handle))

    def known_queue_at(self, handle: int) -> Queue | None:
        """Return what `queue_at` has returned for a stream, unless that is being captured."""
        if handle <= LEGACY_STREAM:
            return self.default
        bindings = self.context.cuda.bindings
        if any(bindings.cuStreamIsCapturing(handle)):
            return None
        status, number = bindings.cuStreamGetId(handle)
        return None if status else self._borrowed.get(int(number))

    def _borrow(self, handle: int) -> Queue:
        return GpuQueue(self, self.context, handle, is_borrowed=True)

    def close(self, queue: Queue) -> None:
        assert isinstance(queue, GpuQueue)
        queue.is_closed, queue.final_epoch = True, queue.epoch
        self.cleanup.closed_queues.append(queue)

    def mark(self, queue: Queue) -> Event:
        with self.context.current():
            self.captures.refuse_if_blocked(queue.handle, "recording an event")
            return Event(self.context, queue.handle, timed=True)

    def captured_queue(self) -> Queue | None:
        handle = not self.context.is_forked and self.captures.captured_stream()
        return self._borrow(handle) if handle else None

    # Waiting

    def is_idle(self, queue: Queue) -> bool:
        with self.context.current():
            self.captures.refuse_if_blocked(queue.handle, "a query")
            return self.context.is_ready("cuStreamQuery", explicit_handle(queue.handle))

    def finish(self, queue: Queue) -> None:
        with self.context.current() as cuda:
            self.captures.refuse_if_blocked(queue.handle, "a wait")
            cuda.cuStreamSynchronize(explicit_handle(queue.handle))
        self.report()

    def synchronize(self) -> None:
        self._synchronize("tn.synchronize()")
        self.report()

    def _synchronize(self, what: str) -> None:
        with self.context.current():
            self.captures.refuse_if_blocked(0, what)
        self.cleanup.after(self.context.synchronize)

    def _drain(self) -> None:
        self.cleanup.after(self.context.drain)

    def report(self) -> None:
        with self.context.current():
            self.cleanup.poll()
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


def _spans(work: Work) -> list[Span]:
    """Return the parts of our own memory that some work uses."""
    return [
        (array.memory, *array.extent(), writes)
        for array, writes in work.accesses
        if isinstance(array.memory, TrackedMemory)
    ]
