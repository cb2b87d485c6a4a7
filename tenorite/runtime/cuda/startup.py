"""Starts the driver, which takes a fifth of a second, in a thread beside other work."""

import threading
from collections.abc import Callable
from contextlib import suppress

while_starting: list[Callable[[], None]] = []
"""What to do while the driver starts. Higher layers add the imports that they will need."""

_once = threading.Lock()


def has_started() -> bool:
    return _once.locked()


def start_gpu(ordinal: int) -> None:
    """Open a GPU's context, on the first call only. Errors are left for its first user to meet."""
    if not _once.acquire(blocking=False):
        return
    try:
        from cuda.bindings import driver
    except ImportError:
        return

    def start() -> None:
        with suppress(RuntimeError):  # there is no driver
            if not driver.cuInit(0)[0]:
                status, device = driver.cuDeviceGet(min(ordinal, 2**31 - 1))
                if not status:
                    driver.cuDevicePrimaryCtxRetain(device)

    (thread := threading.Thread(target=start, name="tenorite-startup")).start()
    try:
        for work in while_starting:
            work()
    finally:
        thread.join()
