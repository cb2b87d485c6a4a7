"""`cuda.shared`: arrays in a thread block's shared memory. `rules/calls.py` compiles the calls."""

from typing import Any

import tenorite as tn
from tenorite.compat.numba.missing import module_getattr


def array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    """Allocate a shared array. With a size of 0, view the launch's dynamic shared memory."""
    return tn.shared(shape, dtype)


__getattr__ = module_getattr("cuda.shared", ["array"])
