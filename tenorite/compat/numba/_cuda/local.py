"""`cuda.local`: arrays in a thread's local memory. `rules/calls.py` compiles the calls."""

from typing import Any

import tenorite as tn
from tenorite.compat.numba.missing import module_getattr


def array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    return tn.local(shape, dtype)


__getattr__ = module_getattr("cuda.local", ["array"])
