"""Has the driver turn PTX into machine code. A context must be current.

A new kernel is loaded as PTX, which is quickest. Only the driver's linker returns the code, so that
runs later, for the disk cache. But the linker treats a kernel as one part of a program, so it
ignores `setmaxnreg` and may serialise `wgmma`. Such kernels are left to the driver's own cache.
"""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tenorite.errors import DriverError
from tenorite.toolkit import driver_versions

_LOG_SIZE = 1 << 16
_DEBUG_TARGET = re.compile(rb"\n\.target \w+, debug\b")


class _Log:
    """A buffer for the messages of the driver's compiler."""

    def __init__(self, verbose: bool = False) -> None:
        self._buffer, self._verbose = bytearray(_LOG_SIZE), verbose

    def __str__(self) -> str:
        return self._buffer.partition(b"\0")[0].decode(errors="replace")

    @contextmanager
    def options(self, cuda: Any, image: bytes) -> Iterator[tuple[int, list[object], list[object]]]:
        """Yield the JIT options for an image, and add this log to an error from the block."""
        option, kind = cuda.bindings.CUjit_option, "INFO" if self._verbose else "ERROR"
        names = [getattr(option, f"CU_JIT_{kind}_LOG_BUFFER{end}") for end in ("", "_SIZE_BYTES")]
        names.append(option.CU_JIT_LOG_VERBOSE)
        values: list[object] = [self._buffer, _LOG_SIZE, self._verbose]
        if _DEBUG_TARGET.search(image):
            names.append(option.CU_JIT_GENERATE_DEBUG_INFO)
            values.append(1)
        try:
            yield len(names), names, values
        except DriverError as error:
            driver_versions.require_for_ptx(cuda.version, image)
            if details := str(self).strip():
                error.args = (f"{error}\n{details}",)
            raise


def as_image(ptx: str) -> bytes:
    return ptx.encode() + b"\0"


def link(cuda: Any, ptx: str, log: _Log | None = None) -> bytes:
    """Compile PTX to a cubin."""
    text = as_image(ptx)
    with (log or _Log()).options(cuda, text) as options:
        linker = cuda.cuLinkCreate(*options)
        try:
            as_ptx = cuda.bindings.CUjitInputType.CU_JIT_INPUT_PTX
            cuda.cuLinkAddData(linker, as_ptx, text, len(text), b"kernel", 0, [], [])
            address, size = cuda.cuLinkComplete(linker)
            return ctypes.string_at(int(address), size)
        finally:
            cuda.bindings.cuLinkDestroy(linker)


def load(cuda: Any, image: bytes, is_ptx: bool, log: _Log | None = None) -> Any:
    """Load a cubin or PTX, and return the module's handle."""
    if image.startswith(b"\x7fELF"):
        driver_versions.require_for_cubin(cuda.version, image)
    if not is_ptx:
        return cuda.cuModuleLoadData(image)
    with (log or _Log()).options(cuda, image) as options:
        return cuda.cuModuleLoadDataEx(image, *options)


def compile_log(cuda: Any, ptx: str, uses_wgmma: bool) -> str:
    """Return the assembler's verbose log for a kernel."""
    log = _Log(verbose=True)
    if uses_wgmma:
        cuda.cuModuleUnload(load(cuda, as_image(ptx), True, log))
    else:
        link(cuda, ptx, log)
    return str(log)
