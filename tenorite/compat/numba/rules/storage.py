"""Decides which shared arrays are the same memory, as they are in numba.

numba compiles a device function once for each tuple of argument types, and each `shared.array` in
that code is one array, however many calls reach it. An `int` or `bool` literal has a type of its
own, so `f(1)` and `f(2)` do not share.
"""

from collections.abc import Hashable, Mapping, Sequence
from inspect import Signature

from tenorite.compat.numba.rules import promotion
from tenorite.dialects import mir
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Dynamic, Value, type_of
from tenorite.ir.builder import attribute
from tenorite.types.aggregates import enum_kind_of
from tenorite.types.core import INT, AggregateType, ArrayType, Static, Type


class StorageKeys:
    """Gives the ops of one kernel their storage keys, which are numbered in order of first use."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def mark_array(self, e: Emitter, array: Value) -> None:
        """Mark the shared array that has just been allocated."""
        assert isinstance(array, Dynamic) and isinstance(array.ssa.owner, mir.AllocOp)
        array.ssa.owner.attributes[mir.STORAGE_KEY] = attribute(self._number(e.location))

    def mark_call(self, e: Emitter, function: Hashable, overload: Hashable) -> None:
        """Mark the call that has just been emitted, as one of that overload of the function."""
        call = next(op for op in reversed(e.block.ops) if isinstance(op, mir.CallOp))
        key = mir.ABSOLUTE_KEY + self._number((function, overload))
        call.attributes[mir.STORAGE_KEY] = attribute(key)

    def _number(self, identity: Hashable) -> str:
        return str(self._numbers.setdefault(identity, len(self._numbers)))


def overload_key(
    signature: Signature, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Hashable:
    """Return a key that is equal for two calls if numba gives their arguments the same types."""
    positions = {name: index for index, name in enumerate(signature.parameters)}
    indexed = [*enumerate(args), *((positions.get(name, name), kwargs[name]) for name in kwargs)]
    return frozenset((position, numba_type_key(type_of(value))) for position, value in indexed)


def numba_type_key(ty: Type) -> Hashable:
    """Return a key that is equal for two of our types if they are one type to numba."""
    if isinstance(ty, AggregateType):
        return ty.kind, *map(numba_type_key, ty.items)
    if isinstance(array := table_type(ty) or ty, ArrayType):
        is_read_only = array is not ty
        return array.element, array.rank, array.layout == "contiguous", is_read_only
    if isinstance(ty, Static):
        if type(ty.value) in (int, bool):
            return ty
        if enum := enum_kind_of(ty.value):
            return enum, INT
    return promotion.real_type(ty) or ty
