"""Loads NVRTC and nvJitLink, and finds the headers that CUDA C++ may include."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from tenorite.errors import DriverError
from tenorite.toolkit.remedies import install_advice

INSTALL_COMMAND = "pip install 'tenorite[cpp]'"
_DISPLAY_NAMES = {"nvrtc": "NVRTC", "nvJitLink": "nvJitLink"}


class Library(NamedTuple):
    """A loaded shared library, with its module of `cuda.bindings`."""

    bindings: Any
    path: str


@cache
def load(name: str) -> Library:
    """Load "nvrtc" or "nvJitLink", or raise a `DriverError` that says how to install it."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        path = load_nvidia_dynamic_lib(name).abs_path
        return Library(import_module(f"cuda.bindings.{name.lower()}"), path or name)
    except (ImportError, RuntimeError, OSError) as error:
        raise DriverError(
            f"{_DISPLAY_NAMES[name]} was not found; {install_advice(INSTALL_COMMAND)}"
        ) from error


@cache
def headers(package: str) -> str | None:
    """Return the include folder of "cudart", or of "cccl", which has CUB, if it is installed."""
    with suppress(ImportError, RuntimeError):
        from cuda.pathfinder import find_nvidia_header_directory

        return find_nvidia_header_directory(package)  # type: ignore[no-any-return]
    return None
