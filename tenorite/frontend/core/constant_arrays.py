"""NumPy arrays that a kernel reads without being given them.

A table is either embedded in the module, and compared at each launch, or is a hidden argument.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import StringAttr

from tenorite.capture.guards import Guards, TableGuard
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.ir.builder import Builder
from tenorite.ir.symbols import SymbolNames
from tenorite.types.core import SUPPORTED, ArrayType, Static, element_with
from tenorite.types.options import TablePolicy
from tenorite.types.subclasses import overridden_method

MAX_BYTES = 1 << 24
MAX_EMBEDDED_BYTES = 1 << 12
"""A launch passes any larger table as a hidden argument."""


def table_type(value: object) -> ArrayType | None:
    """The type that a constant has in a kernel, if it is a NumPy array."""
    if not (isinstance(value, Static) and isinstance(host := value.value, np.ndarray)):
        return None
    element = element_with(host.dtype)
    if method := overridden_method(type(host)):
        raise CompileError(
            f"a table cannot be a {type(host).__name__}, which has its own {method}",
            "make it a plain array, with np.asarray(...)",
        )
    if element is None:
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
    def __init__(self, symbols: SymbolNames, guards: Guards, policy: TablePolicy | None) -> None:
        """With no policy, every table is embedded."""
        self.symbols, self._observed, self._policy = symbols, guards, policy
        self.ops: dict[Hashable, mir.TableOp] = {}
        """The embedded tables."""
        self.placeholders: dict[int, mir.TableOp] = {}
        """Ops with no data that stand for the hidden arguments, by their arrays' ids."""
        self.names: dict[int, str] = {}
        """What the program calls each host array, by its id."""

    def define(self, out: Builder, host: NDArray[Any], of: ArrayType) -> mir.TableOp:
        name = self.names.get(id(host), "table")

        def make(data: bytes) -> mir.TableOp:
            symbol, text = self.symbols.fresh(name), StringAttr(data.hex())
            return out.make(mir.TableOp, sym_name=symbol, content=mir.encode(of), data=text)

        is_private = id(host) in self._observed.private
        data = host.tobytes() if is_private else self._guard(host, name).contents
        if data is None:
            if id(host) not in self.placeholders:
                self.placeholders[id(host)] = make(b"")
            return self.placeholders[id(host)]
        if (of, data) not in self.ops:
            self.ops[of, data] = make(data)
        return self.ops[of, data]

    def _guard(self, host: NDArray[Any], name: str) -> TableGuard:
        if (policy := self._policy) is None:
            return self._observed.table(host, name, is_passed=False)
        known = self._observed.tables
        if earlier := next((table for table in known if table.value is host), None):
            return earlier
        passed = [host, *(table.value for table in known if table.is_passed)]
        fits = sum(8 + 16 * array.ndim for array in passed) <= policy.parameter_bytes
        is_wanted = host.nbytes > MAX_EMBEDDED_BYTES or len(known) in policy.changing
        return self._observed.table(host, name, is_passed=fits and is_wanted)
