"""The values that expressions have during a compile.

A value is `Static` (a Python object known at compile time), `Dynamic` (one SSA value), or an
`Aggregate` of values. Aggregates exist only in the frontend. The IR holds just their items, so
every pass sees through them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache, partial
from itertools import repeat
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Attribute, SSAValue

from tenorite.capture.guards import Guards, is_tenorite, is_user_class
from tenorite.capture.snapshots import Bindings
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.types import aggregates
from tenorite.types.aggregates import AggregateKind, Closure, Context, Field, Partial, Struct
from tenorite.types.core import (
    FLOAT,
    AggregateType,
    AnyLeaf,
    ArrayType,
    Leaf,
    OpaqueType,
    Static,
    Type,
    VectorType,
    class_of,
    kind_of,
    leaves,
    scalar_of,
)
from tenorite.types.global_arrays import is_global_array
from tenorite.types.host_values import MAX_NESTING, FlatHost, flatten_host
from tenorite.types.subclasses import overridden_method
from tenorite.types.torch_dtypes import from_torch


@dataclass(slots=True)
class Dynamic:
    """A number, a vector, an array or a foreign value's item, that is known only at run time."""

    ssa: SSAValue
    type: AnyLeaf
    name: str = ""
    """The variable that it was read from, for messages."""

    @property
    def mir_type(self) -> Leaf:
        """Its type, for an operation that takes any of `mir`'s types but none of a user's."""
        if isinstance(self.type, OpaqueType):
            raise CompileError(f"this needs a number, a vector or an array, not {self.type}")
        return self.type


@dataclass(slots=True)
class Aggregate:
    """A tuple; or a struct, a closure, an optional or the like, as `kind` says."""

    items: tuple[Value, ...]
    kind: AggregateKind | None = None
    # An aggregate never changes, and may hold hundreds of registers, so these are worked out once.
    known_type: AggregateType | None = field(default=None, init=False, compare=False, repr=False)
    known_leaves: list[Dynamic] | None = field(default=None, init=False, compare=False, repr=False)

    def map(self, function: Callable[[Value], Value]) -> Aggregate:
        return Aggregate(tuple(map(function, self.items)), self.kind)


Value: TypeAlias = Dynamic | Aggregate | Static

NONE = Static(None)

MAX_TUPLE = 1 << 12

PLAIN_CLASSES = frozenset((int, float, bool, str, NoneType, FunctionType, BuiltinFunctionType))
"""The commonest classes of constants. Their instances have no parts to lift or to guard."""

ARRAY_ARITHMETIC_HINT = (
    "a kernel computes one element at a time: index the array, or use @tn.tile_kernel"
)


class _Unset:
    """The class of `UNSET`, which a field or a captured variable holds before it is assigned."""


UNSET = Static(_Unset())


def lift(host: object, guards: Guards | None = None) -> Value:
    """Turn a host object into a value, and guard those of its parts that can change."""
    if type(host) in PLAIN_CLASSES:
        return Static(host)
    if type(host) is list:
        items = guards.items(host).items if guards else host
        return Aggregate(tuple(lift(item, guards) for item in items), aggregates.LIST)
    parts = flatten_host(host := from_torch(host))
    if guards:
        _guard_parts(host, parts, guards)
    if parts is None:
        return Static(host)
    return Aggregate(tuple(lift(item, guards) for item in parts.items), parts.kind)


def _guard_parts(host: object, parts: FlatHost | None, guards: Guards) -> None:
    """Guard the parts of an object that can change while it stays the same object."""
    if is_user_class(type(host)) and not (isinstance(host, Enum | type) or is_global_array(host)):
        guards.attribute(host, "__class__")
    if parts is None:
        if isinstance(host, tuple):  # `as_tuple` will take it apart
            for item in host:
                lift(item, guards)
    elif type(host) is partial:
        for name in ("func", "args", "keywords"):
            guards.attribute(host, name)
    elif isinstance(parts.kind, Struct) and not is_tenorite(type(host)):
        for name in () if parts.kind.is_tuple else parts.names:
            guards.attribute(host, name)
        if hasattr(host, "__dict__"):  # a new entry could hide a method
            guards.attribute(host, "__dict__")


def guard_constants(ty: Type, guards: Guards) -> None:
    """Guard the parts of the constants in an argument's type, which a launch knows by identity."""
    if isinstance(ty, AggregateType):
        for item in ty.items:
            guard_constants(item, guards)
    elif isinstance(ty, Static):
        lift(ty.value, guards)


def rebind_constants(value: Value, bindings: Bindings) -> Value:
    """Return a constant with its host objects replaced by those that a launch has found."""
    if isinstance(value, Aggregate):
        return value.map(lambda item: rebind_constants(item, bindings))
    return Static(bindings(value.value)) if isinstance(value, Static) else value


def make_aggregate(items: Sequence[Value], kind: AggregateKind | None = None) -> Aggregate:
    """Make an aggregate, within the size limits. One that holds another twice can double in size
    at each line."""
    level, count = items, 0
    for _ in range(MAX_NESTING):
        count += len(level)
        if count > MAX_TUPLE:
            raise CompileError(
                f"a tuple, a struct or a closure has at most {MAX_TUPLE} items", "use tn.local"
            )
        level = [item for value in level if isinstance(value, Aggregate) for item in value.items]
        if not level:
            return Aggregate(tuple(items), kind)
    raise CompileError(
        f"tuples, structs and closures nest at most {MAX_NESTING} deep",
        "a value cannot grow with each trip or call; keep its items in an array",
    )


def type_of(value: Value) -> Type:
    if isinstance(value, Aggregate):
        if value.known_type is None:
            types = [item.type if type(item) is Dynamic else type_of(item) for item in value.items]
            value.known_type = AggregateType(tuple(types), value.kind)
        return value.known_type
    return value.type if isinstance(value, Dynamic) else value


def _leaves(value: Value) -> Sequence[Dynamic]:
    if not isinstance(value, Aggregate):
        return (value,) if isinstance(value, Dynamic) else ()
    if value.known_leaves is None:
        found: list[Dynamic] = []
        for item in value.items:
            if isinstance(item, Dynamic):
                found.append(item)
            elif isinstance(item, Aggregate):
                found += _leaves(item)
        value.known_leaves = found
    return value.known_leaves


def dynamic_leaves(value: Value) -> Iterator[Dynamic]:
    return iter(_leaves(value))


def flatten(value: Value) -> list[SSAValue]:
    """Return the SSA values of a value's run-time leaves, in order."""
    return [value.ssa] if isinstance(value, Dynamic) else [leaf.ssa for leaf in _leaves(value)]


def ir_types(ty: Type) -> list[Attribute]:
    """Return the types of the IR values that `flatten` gives for a value of this type."""
    if not isinstance(ty, AggregateType):
        return [] if isinstance(ty, Static) else [mir.encode(ty)]
    types: list[Attribute] = []
    for item in ty.items:
        if isinstance(item, AggregateType):
            types += ir_types(item)
        elif not isinstance(item, Static):
            types.append(mir.encode(item))
    return types


def has_array(ty: Type) -> bool:
    return any(isinstance(leaf, ArrayType) for leaf in leaves(ty))


def assemble(ty: Type, parts: Iterator[SSAValue], name: str = "") -> Value:
    """Build a value of a type from the SSA values of its leaves. This undoes `flatten`."""
    if not isinstance(ty, AggregateType):
        return ty if isinstance(ty, Static) else Dynamic(next(parts), ty, name)
    items = [
        assemble(item, parts, item_name)
        if isinstance(item, AggregateType)
        else item
        if isinstance(item, Static)
        else Dynamic(next(parts), item, item_name)
        for item, item_name in zip(ty.items, _item_names(ty, name), strict=False)
    ]
    value = Aggregate(tuple(items), ty.kind)
    value.known_type = ty
    return value


def renamed(value: Value, name: str) -> Value:
    """Return a value as `assemble` would give it for a variable of this name."""
    if not isinstance(value, Aggregate):
        return Dynamic(value.ssa, value.type, name) if isinstance(value, Dynamic) else value
    if not _leaves(value):
        return value
    ty = type_of(value)
    assert isinstance(ty, AggregateType)
    result = Aggregate(tuple(map(renamed, value.items, _item_names(ty, name))), value.kind)
    result.known_type = ty
    return result


def _item_names(ty: AggregateType, name: str) -> Iterable[str]:
    if name and isinstance(ty.kind, Struct):
        return [f"{name}.{field_name}" for field_name in ty.kind.fields]
    return repeat(name) if ty.kind or not name else _subscripts(name, len(ty.items))


@lru_cache(maxsize=512)
def _subscripts(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[{index}]" for index in range(count))


def kinds_in(value: Value) -> Iterator[AggregateKind | None]:
    """Yield the kind of every aggregate in a value, at any depth."""
    if isinstance(value, Aggregate):
        yield value.kind
        for item in value.items:
            if isinstance(item, Aggregate):
                yield from kinds_in(item)


def is_constant(value: Value) -> bool:
    if _leaves(value):
        return False
    return not any(isinstance(kind, aggregates.Instance) for kind in kinds_in(value))


def require_constant(value: Value, what: str) -> Any:
    """Return the host object for a value that must be constant. `what` names it in the error."""
    if isinstance(value, Static):
        return value.value
    if isinstance(value, Dynamic) or isinstance(value.kind, Closure | Context):
        raise CompileError(
            f"{what} must be a compile-time constant",
            "use a literal, a global, a tn.Const parameter, or a local assigned once from those",
        )
    if isinstance(value.kind, aggregates.Instance):  # it has only some of the object's attributes
        raise CompileError(
            f"{what} must be a compile-time constant, which an object that is an argument is not",
            "assign the attributes that it needs to variables, and use those",
        )
    items = [require_constant(item, what) for item in value.items]
    match value.kind:
        case Struct(cls) if value.kind.is_tuple:
            return tuple.__new__(cls, items)
        case Struct(cls):
            instance: object = object.__new__(cls)
            for name, item in zip(value.kind.fields, items, strict=True):
                object.__setattr__(instance, name, item)
            return instance
        case Partial(keywords):
            split = len(items) - len(keywords)
            return partial(
                items[0], *items[1:split], **dict(zip(keywords, items[split:], strict=True))
            )
        case aggregates.COMPLEX:
            return class_of(scalar_of(items[0]) or FLOAT, is_complex=True)(complex(*items))
        case aggregates.SLICE:
            return slice(*items)
        case aggregates.LIST:
            return items
    return tuple(items)


_IMMUTABLE = (
    *(int, float, str, bytes, range, NoneType, np.generic, np.dtype, Enum),
    *(type, FunctionType, BuiltinFunctionType, np.ufunc, ModuleType),
)


def is_immutable(host: object) -> bool:
    """Return whether `==` and `bool` always give the same answer for an object, so that a kernel
    may keep that answer."""
    if isinstance(host, tuple):
        return all(map(is_immutable, host))
    return isinstance(host, _IMMUTABLE)


def as_tuple(value: Value) -> Aggregate | None:
    """Return a tuple, a named tuple or a list as an aggregate, and None for any other value."""
    match value:
        case Static(value=tuple(host)):
            if method := overridden_method(type(host)):
                raise CompileError(
                    f"{type(host).__name__} has its own {method}, which a kernel cannot follow",
                    "make it a plain tuple or a NamedTuple",
                )
            return Aggregate(tuple(map(lift, host)))
        case Aggregate(kind=None | aggregates.LIST | Struct(is_tuple=True)):
            return value
    return None


def items_if_kind(value: Value, kind: AggregateKind | type[AggregateKind]) -> tuple[Value, ...]:
    """Return a value's items if it has that kind, or a kind of that class, and otherwise `()`."""
    if not isinstance(value, Aggregate):
        return ()
    matches = isinstance(value.kind, kind) if isinstance(kind, type) else value.kind is kind
    return value.items if matches else ()


def underlying_array(value: Value) -> Value:
    """Return the array that a view of a field or a record lies in, or else the value itself."""
    return next(iter(items_if_kind(value, Field)), value)


def array_type(value: Value) -> ArrayType | None:
    return value.type if isinstance(value, Dynamic) and isinstance(value.type, ArrayType) else None


def vector_type(value: Value) -> VectorType | None:
    return value.type if isinstance(value, Dynamic) and isinstance(value.type, VectorType) else None


def type_error(value: Value, message: str) -> CompileError:
    """Make an error with the value's type in place of `{}`, and a hint for common host objects."""
    hint, host = "", value.value if isinstance(value, Static) else None
    if kind_of(value) is aggregates.ANY_RANK:
        hint = "the arrays of its list differ in rank, so take its elements with .reshape(-1)"
    elif isinstance(kind_of(value), aggregates.ArrayList):
        hint = "its length is known only at run time: index it, or loop over it"
    elif isinstance(kind_of(value), aggregates.Tiled):
        hint = "reduce it or index it; to pass it to thread code, store it in a tn.shared array"
    elif isinstance(host, str):
        hint = "strings exist only at compile time; print an f-string, or use tn.comptime(...)"
    elif is_global_array(host):
        hint = ARRAY_ARITHMETIC_HINT
    elif getattr(host, "shape", None):
        hint = "pass the array to the kernel as an argument"
    elif isinstance(host, list | dict | set):
        hint = "use a tuple or a plain list"
    elif not is_immutable(host):
        hint = "a kernel can read an object's attributes, and test it with `is`"
    return CompileError(message.replace("{}", str(type_of(value))), hint)
