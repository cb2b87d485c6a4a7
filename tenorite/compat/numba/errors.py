"""The classes that programs name to filter numba's warnings, or to catch its errors."""

from tenorite.compat.numba.missing import refusing
from tenorite.errors import CompileError, DriverError, TenoriteError

NumbaError, TypingError, CudaSupportError = TenoriteError, CompileError, DriverError
CudaDriverError = DriverError


class NumbaWarning(Warning):
    """The base of those below."""


class NumbaPerformanceWarning(NumbaWarning):
    """Tenorite never gives it."""


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    """Tenorite never gives it."""


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    """Tenorite never gives it."""


__getattr__ = refusing("numba.errors", [*globals()])
