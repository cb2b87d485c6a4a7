"""Reads NumPy's arrays, and recognises the pinned ones."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenorite.abi.strides import dense_layout, element_for
from tenorite.errors import LaunchError
from tenorite.runtime.interface import ArrayArg, Memory
from tenorite.types.core import U8
from tenorite.types.subclasses import overridden_method


def read(parameter: str, array: NDArray[Any]) -> ArrayArg:
    """Describe an array by the layout of its packed copy. It has no pointer until it is staged."""
    element = element_for(array.dtype, f"parameter '{parameter}'")
    if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise LaunchError(f"parameter '{parameter}' is a masked array; pass its .filled() or .data")
    if method := overridden_method(type(array)):
        raise LaunchError(
            f"parameter '{parameter}' is a {type(array).__name__}, whose own {method} a kernel "
            "cannot follow; pass np.asarray() of it"
        )
    layout, writable = dense_layout(element, array.shape), array.flags.writeable
    return ArrayArg(parameter, layout, 0, writable=writable, host=np.asarray(array))


def bytes_at(address: int, size: int) -> ArrayArg:
    """Describe some bytes of host memory, as one end of a copy."""
    return ArrayArg("host", dense_layout(U8, (size,)), address)


class Pinned:
    """Owns the memory of a `tn.pinned` array."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory


def is_pinned(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "owner", None), Pinned)
