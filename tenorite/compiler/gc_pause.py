"""Pauses Python's garbage collector while any thread compiles."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tenorite import forks

_lock = forks.block_forks_on(forks.lock())
_pausing_threads: list[int] = []
_was_enabled = False


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the collector, which would walk the many small, live objects of the IR many times."""
    global _was_enabled
    with _lock:
        if not _pausing_threads:
            _was_enabled = gc.isenabled()
        _pausing_threads.append(thread := threading.get_ident())
        gc.disable()
    try:
        yield
    finally:
        _end_pause(thread)


def _end_pause(thread: int) -> None:
    with _lock:
        _pausing_threads.remove(thread)
        if _was_enabled and not _pausing_threads:
            gc.enable()


def _end_pauses_of_lost_threads() -> None:
    """End the pauses of the threads that do not exist in a forked child."""
    for thread in [*_pausing_threads]:
        if thread != threading.get_ident():
            _end_pause(thread)


forks.after_fork_in_child(_end_pauses_of_lost_threads)
