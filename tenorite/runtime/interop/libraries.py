"""Recognises the arrays of torch and CuPy. If a value is one, its library is already imported."""

import sys
from typing import Any


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_cupy_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def memory_keeper(owner: Any) -> object:
    """Return what keeps an array's present memory alive. A tensor may be given other memory."""
    return owner.detach() if is_tensor(owner) else owner
