"""`cuda.const`."""

from typing import Any

from tenorite.compat.numba.missing import refusing


def array_like(ndarray: Any) -> Any:
    """A global NumPy array is a table already."""
    return ndarray


__getattr__ = refusing("cuda.const", ["array_like"])
