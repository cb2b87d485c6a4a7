"""`cuda.const`: arrays in constant memory."""

from typing import Any

from tenorite.compat.numba.missing import module_getattr


def array_like(ndarray: Any) -> Any:
    """Return the array, since a global NumPy array is already compiled as a constant array."""
    return ndarray


__getattr__ = module_getattr("cuda.const", ["array_like"])
