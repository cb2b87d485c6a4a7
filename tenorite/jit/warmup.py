"""Overlaps the imports of the first launch with the driver's start, which takes 0.2 seconds."""

import sys
from collections.abc import Sequence
from importlib import import_module
from types import FunctionType
from weakref import WeakSet

from tenorite import config

# Importing `exit_status` now registers its exit handler before any of the program's own.
from tenorite.runtime import exit_status  # noqa: F401
from tenorite.runtime.cuda import startup

defined: WeakSet[FunctionType] = WeakSet()
"""The functions of the kernels that have been made so far."""

_launching: WeakSet[FunctionType] = WeakSet()
"""The function whose launch has started the driver, if one has."""


def before_launch(function: FunctionType, arguments: Sequence[object]) -> None:
    """Start the GPU, if it is certain that this launch goes to the first one."""
    if (
        startup.has_started()
        or {"tenorite.runtime.devices", "torch", "cupy", "jax"} & sys.modules.keys()
    ):
        return
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    is_plain = ndarray and all(isinstance(arg, ndarray | int | float) for arg in arguments)
    if is_plain and config.DEVICE.get() in ("", "gpu", "gpu:0"):
        _launching.add(function)
        startup.start_gpu(0)


def _import_what_launches_need() -> None:
    """Import the launch path; and the compiler too, if no kernel seems to be in the disk cache."""
    from tenorite.compiler import driver

    import_module("tenorite.jit.dispatch")
    import_module("tenorite.jit.fast_launch.launcher")
    if (cached := [*map(driver.was_cached, [*_launching] or [*defined])]) and not any(cached):
        driver.load()


startup.while_starting.append(_import_what_launches_need)
