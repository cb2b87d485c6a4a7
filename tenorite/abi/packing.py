"""Lays a launch's values out as the ABI has them."""

import math
import struct
from collections.abc import Container, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from tenorite.abi.strides import array_type, element_for
from tenorite.capture.guards import Guards
from tenorite.errors import LaunchError
from tenorite.types.core import U64, AggregateType, ArrayType, Scalar, Type, leaves


class ParamPacker:
    """Where each value lies among a kernel's parameters: in order, each aligned to its size.

    An array is two values: its pointer, and the bytes of its sizes and strides. Those at the
    `joined` positions among the arrays are one, the bytes of all three.
    """

    def __init__(self, types: Sequence[Type], joined: Container[int] = ()) -> None:
        self.types, arrays = types, count()
        self._numbers: list[Scalar] = []
        self.offsets: list[int] = []
        """Of each of the kernel's parameters."""
        self.arrays: list[tuple[int, ArrayType]] = []
        """With the offset of each one's pointer."""
        self._narrow: list[tuple[int, Scalar]] = []
        fields, self.size = list[str](), 0
        for each in leaves(AggregateType(tuple(types))):
            first = each if isinstance(each, Scalar) else U64
            padding = -self.size % first.size
            if _is_narrow(first):
                self._narrow.append((len(fields), first))
            fields.append(f"{padding}x{_code(first)}")
            self.offsets.append(self.size + padding)
            self.size += padding + first.size
            if isinstance(each, ArrayType):
                self.arrays.append((self.offsets[-1], each))
                fields.append(f"{16 * each.rank}s")
                if next(arrays) in joined:
                    fields[-2:] = [f"{padding}x{8 + 16 * each.rank}s"]
                self.offsets += range(self.size, self.size + 16 * each.rank, 8)
                self.size += 16 * each.rank
            else:
                self._numbers.append(first)
        self.format, self.count, self.has_narrow = "".join(fields), len(fields), bool(self._narrow)
        self._struct = struct.Struct(f"={self.format}")

    def narrowed(self, flat: list[Any]) -> list[Any]:
        """With the bytes of each float that `struct` cannot pack."""
        for at, scalar in self._narrow:
            flat[at] = _narrow_float(flat[at], scalar)
        return flat

    def pack(self, flat: list[Any], named: Iterable[tuple[str, object]]) -> bytes:
        """`named` has the numbers among the values again, for an error to name."""
        try:
            return self._struct.pack(*self.narrowed(flat))
        except (struct.error, OverflowError):
            for (name, value), scalar in zip(named, self._numbers, strict=True):
                if not _fits(value, scalar):
                    limits = " ({} to {})".format(*scalar.limits) if scalar.is_integer else ""
                    huge = isinstance(value, int) and value.bit_length() > 200
                    raise LaunchError(
                        f"parameter '{name}' is {'huge' if huge else value}, "
                        f"which does not fit {scalar}{limits}"
                    ) from None
            raise


def packer_for(types: Sequence[Type], guards: Guards) -> ParamPacker:
    """Lay out a kernel's own parameters, and then the tables that are its hidden arguments."""
    passed = [table.value for table in guards.tables if table.is_passed]
    hidden = [array_type(element_for(array.dtype, "a table"), array.ndim) for array in passed]
    return ParamPacker([*types, *hidden])


def _is_narrow(scalar: Scalar) -> bool:
    return scalar.is_float and scalar.bits < 32


def _narrow_float(value: Any, scalar: Scalar) -> bytes:
    with np.errstate(over="ignore"):
        number = scalar.dtype.type(float(value))
    if math.isfinite(value) and not math.isfinite(number):
        raise OverflowError
    return bytes(number.tobytes())


def _fits(value: object, scalar: Scalar) -> bool:
    try:
        struct.pack(
            f"={_code(scalar)}", _narrow_float(value, scalar) if _is_narrow(scalar) else value
        )
    except (struct.error, OverflowError):
        return False
    return True


def _code(scalar: Scalar) -> str:
    if scalar.is_float:
        return {32: "f", 64: "d"}.get(scalar.bits, f"{scalar.size}s")
    code = "?" if scalar.kind == "b" else "bhiq"[scalar.size.bit_length() - 1]
    return code.upper() if scalar.kind == "u" else code
