"""Orders work on different streams by the bytes of our arrays that it reads and writes.

A stream's work is cut into epochs, and each allocation lists the epochs that use it. An epoch ends,
with an event, only when its stream waits for another or is waited for. So a launch that stays on
one stream costs no event, and may skip all this while its arrays are known to be in the open epoch.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakSet

from tenorite import forks
from tenorite.runtime.cuda.context import Context, Event
from tenorite.runtime.interface import Device, Memory, Queue

_MOST_USES = 16
"""An allocation's list is tidied when it grows past this."""


class Epoch:
    __slots__ = ("__weakref__", "end", "queue")

    def __init__(self, queue: "GpuQueue") -> None:
        self.queue = queue
        self.end: Event | None = None

    def ended(self) -> Event:
        if self.end is None:
            # First the new epoch: a launch that still sees this one is then before the event.
            self.queue.epoch = Epoch(self.queue)
            self.end = Event(self.queue.context, self.queue.handle)
        return self.end


class GpuQueue(Queue):
    def __init__(self, device: Device, context: Context, handle: int, borrowed: bool) -> None:
        super().__init__(device, handle)
        self.context, self.epoch = context, Epoch(self)
        self.borrowed = borrowed
        """Its owner may destroy it, so its epochs end before we return."""
        self.is_used = False
        self.last: Epoch | None = None
        """Set when its `Stream` is dropped."""
        self.follows: WeakSet[Epoch] = WeakSet()

    def is_capturing(self) -> bool:
        """Whether another library is making a graph of its work."""
        is_theirs = self.borrowed or (self.is_exposed and self.handle != 0)
        return (
            is_theirs and not self.last and bool(self.context.cuda.cuStreamIsCapturing(self.handle))
        )

    def follow(self, epochs: Iterable[Epoch]) -> None:
        new = [each for each in epochs if each.queue is not self and each not in self.follows]
        if new and self.is_used:
            # Whoever needs the work so far should not have to wait for these too.
            self.epoch.ended()
        for each in new:
            each.ended().hold_up(self.handle)
            self.follows.add(each)


class Use(NamedTuple):
    epoch: Epoch
    low: int
    high: int
    writes: bool


class Tracked(Memory):
    def __init__(self, pointer: int, size: int) -> None:
        super().__init__(pointer, size)
        self.uses: list[Use] = []


Span = tuple[Tracked, int, int, bool]
"""An allocation, two addresses in it, and whether the bytes between them are written."""


class Order:
    """The context must be current for all of this."""

    def __init__(self) -> None:
        self.lock = forks.lock()  # a finaliser can come back in

    def claim(self, queue: GpuQueue, spans: Sequence[Span]) -> Epoch:
        """Make a queue wait for the uses that conflict with these, and list these as its own.

        If the epoch has ended by the time that the work is queued, claim again.
        """
        with self.lock:
            queue.follow(_conflicts(spans))
            queue.is_used = True
            for memory, *extent in spans:
                _add(memory, Use(queue.epoch, *extent))  # type: ignore[arg-type]
            return queue.epoch

    def wait_for(self, spans: Sequence[Span]) -> None:
        """Make the host wait for the uses that conflict with these."""
        with self.lock:
            events = [epoch.ended() for epoch in _conflicts(spans)]
        for event in events:
            event.wait()

    def settle(self, queue: GpuQueue, spans: Sequence[Span], epoch: Epoch) -> Epoch:
        """Call this once the work is queued."""
        if queue.epoch is not epoch:
            epoch = self.claim(queue, spans)
        if queue.borrowed:
            with self.lock:
                epoch.ended()
        return epoch


def _conflicts(spans: Sequence[Span]) -> Iterable[Epoch]:
    return {
        use.epoch: None
        for memory, low, high, writes in spans
        for use in memory.uses
        if (writes or use.writes) and low < use.high and use.low < high
    }


def _add(memory: Tracked, new: Use) -> None:
    if any(each.epoch is new.epoch and _covers(each, new) for each in memory.uses):
        return
    # Work that must wait for a covered use must wait for the new one, which comes after it.
    memory.uses = [
        each
        for each in memory.uses
        if not (_covers(new, each) and (new.writes or each.epoch.queue is new.epoch.queue))
    ]
    if len(memory.uses) >= _MOST_USES:
        memory.uses = _tidied(memory.uses, new.epoch)
    memory.uses.append(new)


def _covers(a: Use, b: Use) -> bool:
    return a.low <= b.low and b.high <= a.high and a.writes >= b.writes


def _tidied(uses: Sequence[Use], current: Epoch) -> list[Use]:
    """One use for each stream's reads and one for its writes, less those that are over."""
    merged: dict[tuple[GpuQueue, bool], Use] = {}
    for use in uses:
        old = merged.get(key := (use.epoch.queue, use.writes), use)
        merged[key] = use._replace(low=min(old.low, use.low), high=max(old.high, use.high))
    if len(merged) < _MOST_USES // 2:
        return [*merged.values()]
    return [
        each
        for each in merged.values()
        if each.epoch is current or not each.epoch.ended().is_done()
    ]
