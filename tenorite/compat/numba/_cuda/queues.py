"""Streams and events."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakSet

import tenorite as tn
from tenorite.compat.numba.missing import Partial
from tenorite.runtime import devices, streams


class Stream(tn.Stream, Partial):
    def __int__(self) -> int:
        return self.handle

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        yield self
        self.synchronize()


_open: WeakSet[Stream] = WeakSet()


def stream() -> Stream:
    _open.add(made := Stream())
    return made


def external_stream(ptr: int) -> Stream:
    """Another library's, by its handle."""
    made = Stream.__new__(Stream)
    handle = int(streams.check_stream(ptr) or 0)  # type: ignore[arg-type]
    made._own = streams.device_of((), handle).queue_at(handle)
    return made


def default_stream() -> Stream:
    return external_stream(0)


legacy_default_stream = default_stream


class Event(tn.Event, Partial):
    def record(self, stream: Any = 0) -> Self:
        if not stream:  # numba's default stream follows all others, which timings rely on
            for other in [*_open]:
                if other._queue.device is devices.current():
                    default_stream().wait(other)
        return super().record(stream or None)

    def wait(self, stream: Any = 0) -> None:
        """Make later work on a stream wait for it."""
        own = stream if isinstance(stream, tn.Stream) else external_stream(stream)
        own.wait(self)


def event(timing: bool = True) -> Event:
    return Event()


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    return evtstart.elapsed_time(evtend)
