"""The driver takes a fifth of a second to start. Imports that will be needed go on meanwhile."""

import os
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from types import FunctionType
from weakref import WeakSet

# It registers its exit handler now, before the program's own.
from tenorite.runtime import exit_status  # noqa: F401

defined: WeakSet[FunctionType] = WeakSet()
"""The functions of the kernels that have been made so far."""

_once = threading.Lock()


def before_launch(function: FunctionType, arguments: Sequence[object]) -> None:
    """Start the GPU, if it is certain that this launch goes to the first one."""
    if _once.locked() or {"tenorite.runtime.devices", "torch", "cupy", "jax"} & sys.modules.keys():
        return
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    is_plain = all(isinstance(each, array | int | float) for each in arguments) if array else False
    if is_plain and os.environ.get("TENORITE_DEVICE", "") in ("", "gpu", "gpu:0"):
        start_gpu(0, [function])


def start_gpu(ordinal: int, functions: Iterable[FunctionType] = defined) -> None:
    """It reports no error: whoever needs the GPU will meet that again."""
    if not _once.acquire(blocking=False):
        return
    try:
        from cuda.bindings import driver
    except ImportError:
        return

    def start() -> None:
        with suppress(RuntimeError):  # there is no driver
            if (
                not driver.cuInit(0)[0]
                and not (found := driver.cuDeviceGet(min(ordinal, 2**31 - 1)))[0]
            ):
                driver.cuDevicePrimaryCtxRetain(found[1])

    (thread := threading.Thread(target=start, name="tenorite-startup")).start()
    try:
        from tenorite.runtime import compiler

        import_module("tenorite.runtime.dispatch")
        import_module("tenorite.runtime.shortcuts")
        if (known := [*map(compiler.was_cached, list(functions))]) and not any(known):
            compiler.load()
    finally:
        thread.join()
