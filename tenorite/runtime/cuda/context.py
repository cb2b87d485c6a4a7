"""A GPU's primary context, and its events.

Any library may be capturing a stream into a graph, in any thread, and these calls would end that
capture with an error:

- Allocating, freeing, waiting and destroying a graph, unless this thread's capture mode is
  relaxed. `Context.current` relaxes it, so finalisers enter the context too.
- Any use of the legacy default stream, if the captured stream is a blocking one; and waiting for
  the captured stream or recording an event in it. `Context.is_blocked` tells of both.
- `cuCtxSynchronize` and `cuCtxRecordEvent`, always. Nothing can tell whether they are safe, so
  Tenorite waits by `Context.drain` unless the user asks to synchronise.
"""

import atexit
import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from tenorite import forks
from tenorite.errors import DriverError
from tenorite.runtime.cuda import driver
from tenorite.runtime.interface import DeviceEvent, Queue

T = TypeVar("T")

_UNTIMED, _SLEEPING = 2, 1
"""Event flags. An untimed event is cheapest; a thread that waits for a sleeping one does not spin.
"""
_RELAXED = 2
NON_BLOCKING = 1
"""The flag of a stream that does not wait for the default one."""
LEGACY_STREAM = 1
"""The default stream's other handle, and the one that DLPack and the CUDA array interface use."""
PER_THREAD_STREAM = 2
"""The handle of the thread's own default stream. Only the handles above it belong to one GPU."""


def explicit_handle(stream: int) -> int:
    """Spell the default stream as 1, as cuda-bindings can be set to read 0 as the thread's own."""
    return stream or LEGACY_STREAM


class Context:
    """The primary context of one GPU, which other libraries in the process share."""

    def __init__(self, ordinal: int) -> None:
        self.cuda = cuda = driver.load()
        self.ordinal, self.device = ordinal, cuda.cuDeviceGet(ordinal)
        self.handle = cuda.cuDevicePrimaryCtxRetain(self.device)
        self.address = int(self.handle)
        self.get_current = cuda.direct("cuCtxGetCurrent")
        self.exchange_mode = cuda.direct("cuThreadExchangeStreamCaptureMode")
        self.is_open = True
        """False once finalisers must leave the driver alone."""
        self.is_forked = False
        self.explain: Callable[[DriverError], None] = lambda error: None
        """It is called on a driver error, and may raise a kernel's failure in its place."""
        self.capture_lock = forks.lock()
        """Held to capture a graph, or to wait for all streams, which would end a capture."""
        atexit.register(setattr, self, "is_open", False)
        forks.after_fork_in_child(self._mark_forked)
        with self.current():
            # This byte keeps a page mapped, so `drain` can allocate quickly, even on a full GPU.
            cuda.cuMemAlloc(1)

    def _mark_forked(self) -> None:
        self.is_open, self.is_forked = False, True

    def attribute(self, name: str) -> int:
        return self.cuda.attribute(self.ordinal, name)

    def check(self) -> None:
        if self.is_forked:
            raise DriverError(driver.AFTER_FORK)

    def current(self) -> "_CurrentContext":
        """Make this context current for a `with` block. Another library's is restored after."""
        return _CurrentContext(self)

    def synchronize(self) -> None:
        with self.current() as cuda, self.capture_lock:
            cuda.cuCtxSynchronize()

    def drain(self) -> None:
        """Wait for all work in the context, and leave captures alone."""
        with self.current() as cuda:
            # The driver cannot know which work uses a plain allocation, so it waits for all.
            cuda.cuMemFree(cuda.cuMemAlloc(1))

    def is_blocked(self, stream: int) -> bool:
        """Return whether a capture rules out ordinary use of a stream. The context is current."""
        status, capture = self.cuda.bindings.cuStreamIsCapturing(explicit_handle(stream))
        if status and status.name != "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT":
            raise self.cuda.error("cuStreamIsCapturing", status)
        return bool(status or capture)

    def finalise(self, action: Callable[[], T]) -> T | None:
        """Call the driver for a finaliser, which cannot raise. A dead context needs no tidying."""
        if self.is_open:
            # The inner `suppress` keeps the error from `explain`, which would take a kernel's
            # failure that the user has yet to see.
            with suppress(DriverError), self.current(), suppress(DriverError):
                return action()
        return None

    def is_ready(self, query: str, handle: object) -> bool:
        with self.current() as cuda:
            (status,) = getattr(cuda.bindings, query)(handle)
            if status and status.name != "CUDA_ERROR_NOT_READY":
                raise cuda.error(query, status)
        return not status


class _ThreadState(threading.local):
    context: Context | None = None
    """The context that this thread has entered, if any."""


_thread = _ThreadState()


class _CurrentContext:
    __slots__ = ("_context", "_is_pushed", "_mode", "_outer")

    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> Any:
        context, self._outer = self._context, _thread.context
        context.check()
        if self._outer is not context:
            before = ctypes.c_uint64()
            context.get_current(ctypes.byref(before))
            self._is_pushed = before.value != context.address
            # To the CUDA runtime, a thread with no context is on the first GPU already.
            if not (before.value or context.ordinal):
                context.cuda.cuCtxSetCurrent(context.handle)
                self._is_pushed = False
            elif self._is_pushed:
                context.cuda.cuCtxPushCurrent(context.handle)
            # While anyone captures a graph, the default mode lets a load or an allocation end it.
            self._mode = ctypes.byref(ctypes.c_int(_RELAXED))
            context.exchange_mode(self._mode)
            _thread.context = context
        return context.cuda

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._outer is not (context := self._context):
            _thread.context = self._outer
            context.exchange_mode(self._mode)
            if self._is_pushed:
                context.cuda.bindings.cuCtxPopCurrent()
            if kind and isinstance(error, DriverError):
                context.explain(error)


class Event(DeviceEvent):
    """A CUDA event, which is recorded as it is made. The context must be current then."""

    _handle: Any = None

    def __init__(self, context: Context, stream: int, timed: bool = False) -> None:
        self._context, self._cuda = context, context.cuda
        self._handle = self._cuda.cuEventCreate(_SLEEPING if timed else _UNTIMED)
        if context.is_blocked(stream):
            context.drain()  # the host waits instead, and an unrecorded event counts as done
        else:
            self._cuda.cuEventRecord(self._handle, explicit_handle(stream))

    def __del__(self) -> None:
        if self._handle is not None and self._context.is_open:
            self._cuda.bindings.cuEventDestroy(self._handle)
            self._handle = None

    @cached_property
    def address(self) -> int:
        return int(self._handle)

    def move_to_end(self, stream: int) -> bool:
        """Record it again, on a stream that is not being captured. Return whether that worked."""
        record = self._cuda.bindings.cuEventRecord
        return self._handle is not None and not record(self._handle, explicit_handle(stream))[0]

    def is_done(self) -> bool:
        return self._handle is not None and self._context.is_ready("cuEventQuery", self._handle)

    def wait(self) -> None:
        if self._handle is None:  # in a reference cycle, it may be finalised before its array
            return self._context.drain()
        with self._context.current() as cuda:
            cuda.cuEventSynchronize(self._handle)

    def precede_stream(self, stream: int) -> None:
        """Make a stream's later work wait for the event. The stream's context must be current."""
        if self._handle is None or self._context.is_blocked(stream):
            self.wait()
        else:
            self.precede_unblocked(stream)

    def precede_unblocked(self, stream: int) -> None:
        self._cuda.cuStreamWaitEvent(explicit_handle(stream), self._handle, 0)

    def precede(self, queue: Queue) -> None:
        if (context := getattr(queue, "context", None)) is None:  # the simulator runs on the host
            return self.wait()
        with context.current():
            self.precede_stream(queue.handle)

    def milliseconds_to(self, later: "Event") -> float:
        elapsed = ctypes.c_float()
        with self._context.current() as cuda:
            handles = (ctypes.c_void_p(int(event._handle)) for event in (self, later))
            cuda.call_direct("cuEventElapsedTime", ctypes.byref(elapsed), *handles)
        return elapsed.value
