"""NumPy arrays that a kernel reads as constants. They are copied into the module."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import StringAttr

from tenorite.dialects import mir
from tenorite.dialects.builder import Builder
from tenorite.dialects.symbols import SymbolNames
from tenorite.errors import CompileError
from tenorite.lang.types import SUPPORTED, ArrayType, Static, element_with

MAX_BYTES = 1 << 24


def table_type(value: object) -> ArrayType | None:
    """The type that a constant has in a kernel, if it is a NumPy array."""
    if not (isinstance(value, Static) and isinstance(host := value.value, np.ndarray)):
        return None
    element = element_with(host.dtype)
    if element is None or type(host).__name__ == "MaskedArray":
        raise CompileError(
            f"a table cannot be a {type(host).__name__} of {host.dtype}",
            f"make it a plain array of one of {SUPPORTED}",
        )
    if host.nbytes > MAX_BYTES:
        raise CompileError(
            f"this table takes {host.nbytes} bytes, but the limit is {MAX_BYTES}",
            "pass the array to the kernel as an argument",
        )
    return ArrayType(element, host.shape, "contiguous")


class Tables:
    def __init__(self, symbols: SymbolNames) -> None:
        self._symbols = symbols
        self.ops: dict[Hashable, mir.TableOp] = {}
        self.names: dict[int, str] = {}
        """What the program calls each host array, by its id."""

    def define(self, out: Builder, host: NDArray[Any], of: ArrayType) -> mir.TableOp:
        if (key := (of, data := host.tobytes())) not in self.ops:
            symbol = self._symbols.fresh(self.names.get(id(host), "table"))
            self.ops[key] = out.make(
                mir.TableOp, sym_name=symbol, content=mir.encode(of), data=StringAttr(data.hex())
            )
        return self.ops[key]
