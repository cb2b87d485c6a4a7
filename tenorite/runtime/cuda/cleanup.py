"""Releases what a GPU's work was using, once that work is known to be done."""

from collections import deque
from collections.abc import Callable

from tenorite.runtime.cuda.captures import ForeignCaptures
from tenorite.runtime.cuda.context import Context, Event
from tenorite.runtime.cuda.hazards import GpuQueue
from tenorite.runtime.cuda.pool import Pool
from tenorite.runtime.print_log import PrintLog


class Cleanup:
    """Finalisers may run at any moment, so they only add to its queues."""

    def __init__(self, context: Context, pool: Pool, captures: ForeignCaptures, log: PrintLog):
        self._context, self._pool, self._captures, self._log = context, pool, captures, log
        self.held: deque[tuple[Event, object]] = deque()
        """Other libraries' arrays, each with the event until which it must stay alive."""
        self.closed_queues: deque[GpuQueue] = deque()
        self.unloads: deque[Callable[[], None]] = deque()
        """The functions that unload dropped kernels, which may still be running."""

    def poll(self) -> None:
        """Release all that needs no wait. The context must be current."""
        if self.held or self.closed_queues:
            finished = []  # they are dropped on return, when the lock is free
            with self._pool.hazards.lock:
                while self.held:
                    event, _ = first = self.held.popleft()
                    if not event.is_done():
                        self.held.appendleft(first)
                        break
                    finished.append(first)
                while self.closed_queues:
                    queue = self.closed_queues.popleft()
                    queue.epoch.close()
                    queue.is_borrowed = True
                    self._context.cuda.cuStreamDestroy(queue.handle)
        self._captures.drop_destroyed()
        self._pool.free_dropped()

    def after(self, wait: Callable[[], None]) -> None:
        """Call `wait`, which waits for all work. Then release everything, and show all prints."""
        with self._context.current():
            with self._pool.hazards.lock:
                unloads = [self.unloads.popleft() for _ in range(len(self.unloads))]
            self._pool.free_shared(wait)
            for unload in unloads:
                unload()
            self.poll()
            if self._pool.shared:  # the finished work was keeping this memory alive
                self._pool.free_shared(self._context.drain)
            self._pool.free_pinned()
        self._log.flush()
