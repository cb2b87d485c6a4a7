"""Streams and events, and which stream a piece of work goes to."""

import operator
import weakref
from collections.abc import Generator, Iterable, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tenorite.capture.guards import Guards
from tenorite.errors import LaunchError
from tenorite.runtime import devices
from tenorite.runtime.cuda.device import Gpu
from tenorite.runtime.entry_point import entry_point
from tenorite.runtime.interface import Access, ArrayArg, Device, DeviceEvent, Queue, Work
from tenorite.runtime.interop import torch_autograd


@dataclass
class Recording:
    """The work of a graph that is being made."""

    work: list[Work] = field(default_factory=list)
    device: Device | None = None
    is_open: bool = True
    kernels: list["RecordedKernel"] = field(default_factory=list)
    tensor_uses: list[torch_autograd.TensorUse] = field(default_factory=list)


class RecordedKernel(NamedTuple):
    """What a launch in a graph has taken from the host."""

    name: str
    guards: Guards
    contents: tuple[tuple[int, bytes], ...]
    """The position and the bytes of each hidden argument that was copied to the device."""


class _Scope(NamedTuple):
    stream: "Stream | None"
    recording: Recording | None
    outer: "_Scope | None"
    owner: object
    choice: object = None
    """Of a device, to go back to."""


_scope: ContextVar[_Scope | None] = ContextVar("tenorite_scope", default=None)


class Stream:
    """A queue of work on the current device, which may run beside that of other streams.

    In a `with` statement, launches, copies and allocations go to it. It can be awaited.
    """

    def __init__(self) -> None:
        self._open(devices.current())

    def _open(self, device: Device, after: Queue | None = None) -> Queue:
        self._own = device.new_queue(after)
        weakref.finalize(self, device.close, self._own).atexit = False
        return self._own

    @property
    def _queue(self) -> Queue:
        # In a cycle of garbage, others' finalisers can use it after its own has run.
        return self._open(self._own.device, self._own) if self._own.is_closed else self._own

    @property
    def handle(self) -> int:
        """The driver's `CUstream`; 0 on the simulator."""
        self._queue.is_exposed = True
        return self._queue.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def __repr__(self) -> str:
        return f"<Stream {self._own.handle:#x} on {self._own.device.name}>"

    def __reduce__(self) -> Any:
        raise LaunchError("a stream belongs to its process, and cannot be pickled or copied")

    def __enter__(self) -> Self:
        outer = _scope.get()
        choice = devices.enter(self._queue.device)
        _scope.set(_Scope(self, outer and outer.recording, outer, self, choice))
        return self

    def __exit__(self, *exception: object) -> None:
        devices.leave(leave(self).choice)

    def record(self) -> "Event":
        """An event that follows the work queued so far."""
        return Event().record(self)

    def wait(self, other: "Event | Stream") -> None:
        """Make later work on this stream wait for an event, or for another stream's work so far."""
        if not isinstance(other, Event | Stream):
            raise LaunchError(f"a stream waits for a tn.Event or a tn.Stream, not {other!r}")
        refuse_in_graph(self._queue.device, "a stream's wait", "its work is in order already")
        event = other.record() if isinstance(other, Stream) else other
        if event._marker:
            event._marker.precede(self._queue)

    def query(self) -> bool:
        """Whether all its work is done."""
        return self._queue.device.is_idle(self._queue)

    @entry_point
    def synchronize(self) -> None:
        """Wait for its work. Raises `KernelError` if a kernel has failed a check."""
        refuse_in_graph(self._queue.device, "waiting for a stream")
        self._queue.device.finish(self._queue)

    def __await__(self) -> Generator[Any, None, None]:
        return self.record().__await__()


class Event:
    """A point in a stream's work. Until it is recorded, it counts as done. It can be awaited."""

    def __init__(self) -> None:
        self._marker: DeviceEvent | None = None
        self._device: Device | None = None

    def __reduce__(self) -> Any:
        raise LaunchError("an event belongs to its process, and cannot be pickled or copied")

    def __copy__(self) -> "Event":
        same = Event()
        same._marker, same._device = self._marker, self._device
        return same

    def record(self, stream: Any = None) -> Self:
        """Put it after the work now queued on a stream, by default the current one."""
        stream = check_stream(stream)
        device = device_of((), stream)
        refuse_in_graph(device, "recording an event")
        self._marker, self._device = device.mark(queue_for(device, stream)), device
        return self

    def query(self) -> bool:
        """Whether the work before it is done."""
        return self._marker is None or self._marker.is_done()

    @entry_point
    def synchronize(self) -> None:
        """Wait for the work before it. Raises `KernelError` if a kernel has failed a check."""
        if self._marker and self._device:
            refuse_in_graph(self._device, "waiting for an event")
            self._marker.wait()
            self._device.report()

    def elapsed_time(self, later: "Event") -> float:
        """The milliseconds from this event to another. It waits for both."""
        if not (isinstance(later, Event) and self._marker and self._device is later._device):
            raise LaunchError("elapsed_time() needs two events that were recorded on one device")
        self.synchronize()
        later.synchronize()
        return self._marker.milliseconds_to(later._marker)

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        if self._device:
            refuse_in_graph(self._device, "waiting for an event")
        # Even if it is done: reporting what a kernel printed waits for the whole device.
        yield from asyncio.get_running_loop().run_in_executor(None, copy(self).synchronize)


StreamArg = Stream | int | None
"""Ours, the handle of another library's, or the current one."""


def check_stream(stream: Any) -> StreamArg:
    if stream is None or isinstance(stream, Stream):
        return stream
    try:
        if hasattr(stream, "__cuda_stream__"):
            protocol = stream.__cuda_stream__
            version, handle = protocol() if callable(protocol) else protocol
            handle = handle if version == 0 else None
        elif any("Stream" in each.__name__ for each in type(stream).__mro__):
            handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", None))
        else:
            handle = None if isinstance(stream, bool) else stream
        # The driver would follow any other as a pointer.
        if 0 <= (number := operator.index(handle)) <= 2 or 4096 <= number < 2**64:  # type: ignore[arg-type]
            return number
    except (TypeError, ValueError):
        pass
    raise LaunchError(
        f"stream must be a tn.Stream, a torch or CuPy stream, or a stream's handle, not {stream!r}"
    )


def device_of(arrays: Iterable[ArrayArg], stream: StreamArg = None) -> Device:
    placed = {each.device: f"parameter '{each.parameter}'" for each in arrays if each.device}
    if isinstance(stream, Stream):
        placed.setdefault(stream._queue.device, "the stream")
    elif stream and not placed and devices.requested() is not devices.SIMULATOR:
        return devices.of_stream(stream) or devices.current()
    if len(placed) > 1:
        where = " and ".join(f"{name} is on {on.name}" for on, name in placed.items())
        raise LaunchError(f"{where}; they must be on one device")
    return next(iter(placed), None) or devices.current()


def queue_for(device: Device, stream: StreamArg, owners: Iterable[int | None] = ()) -> Queue:
    """The named stream; else the one of a `with` block, or of the arrays' owner, or the default."""
    if isinstance(stream, int):
        return device.queue_at(stream)
    # Anywhere else it would run once, now, and be missing from the graph.
    if captured := device.captured_queue():
        return captured
    if stream is None and (scope := _scope.get()):
        stream = scope.stream
    if stream and stream._queue.device is device:
        return stream._queue
    return device.queue_at(next(filter(None, owners), 0))


current_scope = _scope.get


def plain_queue(device: Gpu, stream: StreamArg) -> Queue | None:
    """What `queue_for` gives for our own arrays outside a capture, unless anything is unusual."""
    if devices.fast_path_blockers:
        if device.context.is_forked or devices.requested() is devices.SIMULATOR:
            return None
    if scope := _scope.get():
        if scope.recording:
            return None
        if stream is None:
            stream = scope.stream
    if stream is None:
        return device.default
    if not isinstance(stream, Stream) or (queue := stream._own).device is not device:
        return None
    return None if queue.is_closed or (queue.is_exposed and queue.is_capturing()) else queue


def recording() -> Recording | None:
    scope = _scope.get()
    return scope.recording if scope and scope.recording and scope.recording.is_open else None


def begin(owner: object, new: Recording | None) -> None:
    """Send work to a recording, or with None to the device, until `leave`."""
    outer = _scope.get()
    _scope.set(_Scope(outer and outer.stream, new, outer, owner))


def leave(owner: object) -> _Scope:
    if (scope := _scope.get()) is None or scope.owner is not owner:
        raise LaunchError("a stream or a graph must be left where it was entered, innermost first")
    _scope.set(scope.outer)
    return scope


def submit(work: Work, queue: Queue) -> None:
    if (graph := recording()) is None:
        return queue.device.submit(work, queue)
    if graph.device not in (None, queue.device):
        assert graph.device
        raise LaunchError(
            f"this graph has work on {graph.device.name}, and cannot add {queue.device.name}'s"
        )
    graph.device = queue.device
    graph.work.append(work)


def declare_tensors(name: str, accesses: Sequence[Access]) -> None:
    """Tell torch about work that is about to be queued; or, in a graph, at each replay."""
    if use := torch_autograd.use_of(name, accesses):
        if graph := recording():
            graph.tensor_uses.append(use)
        else:
            use.declare()


def refuse_in_graph(device: Device, what: str, remedy: str = "do that outside it") -> None:
    if recording() or device.captured_queue():
        raise LaunchError(f"{what} cannot be part of a graph; {remedy}")


@entry_point
def synchronize() -> None:
    """Wait for all queued work. Raises `KernelError` if a kernel has failed a check."""
    for device in devices.in_use() or [devices.SIMULATOR]:
        refuse_in_graph(device, "tn.synchronize()")
        device.synchronize()
