"""The classes that programs name to filter numba's warnings, or to catch its errors."""

from tenorite.compat.numba.missing import module_getattr
from tenorite.errors import CompileError, DriverError, TenoriteError

NumbaError, TypingError, CudaSupportError = TenoriteError, CompileError, DriverError
CudaDriverError = DriverError


class NumbaWarning(Warning):
    """The base class of numba's warnings."""


class NumbaPerformanceWarning(NumbaWarning):
    """Tenorite never issues this warning."""


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    """Tenorite never issues this warning."""


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    """Tenorite never issues this warning."""


__getattr__ = module_getattr("numba.errors", [*globals()])
