"""numba's names, for programs that were written for `numba.cuda`. See docs/numba.md."""

from tenorite.compat.numba import _cuda as cuda
from tenorite.compat.numba import config, cpu, errors, types
from tenorite.compat.numba.cpu import jit, njit
from tenorite.compat.numba.errors import (
    NumbaDeprecationWarning,
    NumbaPerformanceWarning,
    NumbaWarning,
    TypingError,
)
from tenorite.compat.numba.importing import add_cuda, install
from tenorite.compat.numba.missing import refusing
from tenorite.compat.numba.types import *

# numba-cuda's import hook recurses for ever on a name that holds "numba.cuda", so no file has one.
add_cuda(f"{__name__}.cuda")

__all__ = ["config", "cuda", "errors", "install", "jit", "njit", "prange", "types"]  # noqa: F405
__all__ += types.__all__
__getattr__ = refusing("numba", __all__, prange=cpu.prange)
