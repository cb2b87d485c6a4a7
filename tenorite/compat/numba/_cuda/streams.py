"""numba's streams and events, which are also a `tn.Stream` and a `tn.Event`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakSet

import tenorite as tn
from tenorite.compat.numba.missing import PartialInterface
from tenorite.runtime import devices, streams


class Stream(tn.Stream, PartialInterface):
    def __int__(self) -> int:
        return self.handle

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        yield self
        self.synchronize()


_live_streams: WeakSet[Stream] = WeakSet()


def stream() -> Stream:
    _live_streams.add(new_stream := Stream())
    return new_stream


def external_stream(ptr: int) -> Stream:
    """Wrap another library's stream, given its handle."""
    new_stream = Stream.__new__(Stream)
    handle = int(streams.check_stream(ptr) or 0)  # type: ignore[arg-type]
    new_stream._last_queue = streams.device_of((), handle).queue_at(handle)
    return new_stream


def default_stream() -> Stream:
    return external_stream(0)


legacy_default_stream = default_stream


class Event(tn.Event, PartialInterface):
    def record(self, stream: Any = 0) -> Self:
        if not stream:  # numba's default stream waits for all others, and timings rely on that.
            for other in [*_live_streams]:
                if other.queue.device is devices.current():
                    default_stream().wait(other)
        return super().record(stream or None)

    def wait(self, stream: Any = 0) -> None:
        """Make later work on a stream wait for this event."""
        (stream if isinstance(stream, tn.Stream) else external_stream(stream)).wait(self)


def event(timing: bool = True) -> Event:
    return Event()


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    return evtstart.elapsed_time(evtend)
