"""The driver takes a fifth of a second to start. Imports that will be needed go on meanwhile."""

import sys
from collections.abc import Sequence
from importlib import import_module
from types import FunctionType
from weakref import WeakSet

from tenorite import config

# It registers its exit handler now, before the program's own.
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
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    is_plain = all(isinstance(each, array | int | float) for each in arguments) if array else False
    if is_plain and config.DEVICE.get() in ("", "gpu", "gpu:0"):
        _launching.add(function)
        startup.start_gpu(0)


def _import_what_launches_need() -> None:
    from tenorite.compiler import driver

    import_module("tenorite.jit.dispatch")
    import_module("tenorite.jit.fast_launch.launcher")
    if (known := [*map(driver.was_cached, [*_launching] or [*defined])]) and not any(known):
        driver.load()


startup.meanwhile.append(_import_what_launches_need)
