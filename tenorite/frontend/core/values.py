"""What an expression evaluates to while it is compiled.

Tuples, of whatever kind, exist only here. In the IR they are their items, so every pass sees
through them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import repeat
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Attribute, SSAValue

from tenorite.capture.guards import Guards, is_ours, is_users
from tenorite.capture.snapshots import Bindings
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.types import aggregates
from tenorite.types.aggregates import AggregateKind, Closure, Field, Partial, Struct
from tenorite.types.core import (
    FLOAT,
    AggregateType,
    ArrayType,
    Leaf,
    Static,
    Type,
    VectorType,
    class_of,
    leaves,
    scalar_of,
)
from tenorite.types.host_values import MAX_NESTING, FlatHost, flatten_host
from tenorite.types.subclasses import overridden_method


@dataclass(slots=True)
class Dynamic:
    ssa: SSAValue
    type: Leaf
    name: str = ""
    """The variable that it was read from, for messages."""


@dataclass(slots=True)
class Aggregate:
    items: tuple[Value, ...]
    kind: AggregateKind | None = None

    def map(self, function: Callable[[Value], Value]) -> Aggregate:
        return Aggregate(tuple(map(function, self.items)), self.kind)


Value: TypeAlias = Dynamic | Aggregate | Static

NONE = Static(None)

MAX_TUPLE = 1 << 12


class _Unset:
    """What a field or a captured variable holds before it is assigned."""


UNSET = Static(_Unset())


def lift(host: object, guards: Guards | None = None) -> Value:
    parts = flatten_host(host)
    if guards:
        _observe_parts(host, parts, guards)
    if parts is None:
        return Static(host)
    return Aggregate(tuple(lift(each, guards) for each in parts.items), parts.kind)


def _observe_parts(host: object, parts: FlatHost | None, guards: Guards) -> None:
    """Guard the parts of an object that can change while it stays the same object."""
    if is_users(type(host)) and not isinstance(host, Enum | type):
        guards.attribute(host, "__class__")
    if parts is None:
        if isinstance(host, tuple):  # `as_tuple` will take it apart
            for item in host:
                lift(item, guards)
    elif type(host) is partial:
        for name in ("func", "args", "keywords"):
            guards.attribute(host, name)
    elif isinstance(parts.kind, Struct) and not is_ours(type(host)):
        for name in () if parts.kind.is_tuple else parts.names:
            guards.attribute(host, name)
        if hasattr(host, "__dict__"):  # a new entry could hide a method
            guards.attribute(host, "__dict__")


def observe_constants(ty: Type, guards: Guards) -> None:
    """Guard the parts of the constants in an argument's type, which a launch knows by identity."""
    if isinstance(ty, AggregateType):
        for item in ty.items:
            observe_constants(item, guards)
    elif isinstance(ty, Static):
        lift(ty.value, guards)


def rebound(value: Value, bindings: Bindings) -> Value:
    """Return a constant as it would be lifted now."""
    if isinstance(value, Aggregate):
        return value.map(lambda item: rebound(item, bindings))
    return Static(bindings(value.value)) if isinstance(value, Static) else value


def tuple_of(items: Sequence[Value], kind: AggregateKind | None = None) -> Aggregate:
    """A tuple, unless it is too large. One that holds another twice can double at each line."""
    level, count = list(items), 0
    for _ in range(MAX_NESTING):
        if (count := count + len(level)) > MAX_TUPLE:
            raise CompileError(
                f"a tuple, a struct or a closure has at most {MAX_TUPLE} items", "use tn.local"
            )
        if not (
            level := [item for each in level if isinstance(each, Aggregate) for item in each.items]
        ):
            return Aggregate(tuple(items), kind)
    raise CompileError(
        f"tuples, structs and closures nest at most {MAX_NESTING} deep",
        "a value cannot grow with each trip or call; keep its items in an array",
    )


def type_of(value: Value) -> Type:
    if isinstance(value, Aggregate):
        return AggregateType(tuple(map(type_of, value.items)), value.kind)
    return value.type if isinstance(value, Dynamic) else value


def runtime_parts(value: Value) -> Iterator[Dynamic]:
    if isinstance(value, Dynamic):
        yield value
    elif isinstance(value, Aggregate):
        for item in value.items:
            yield from runtime_parts(item)


def flatten(value: Value) -> list[SSAValue]:
    return [each.ssa for each in runtime_parts(value)]


def ir_types(ty: Type) -> list[Attribute]:
    """Return the types of the IR values that `flatten` gives for a value of this type."""
    return [mir.encode(leaf) for leaf in leaves(ty)]


def assemble(of: Type, parts: Iterator[SSAValue], name: str = "") -> Value:
    """The inverse of `flatten`."""
    if not isinstance(of, AggregateType):
        return of if isinstance(of, Static) else Dynamic(next(parts), of, name)
    if isinstance(of.kind, Struct):
        names = [name and f"{name}.{field}" for field in of.kind.fields]
    else:
        names = [name if of.kind or not name else f"{name}[{n}]" for n in range(len(of.items))]
    return Aggregate(tuple(map(assemble, of.items, repeat(parts), names)), of.kind)


def kinds_in(value: Value) -> Iterator[AggregateKind | None]:
    if isinstance(value, Aggregate):
        yield value.kind
        for item in value.items:
            yield from kinds_in(item)


def is_constant(value: Value) -> bool:
    return next(runtime_parts(value), None) is None


def constant(value: Value, what: str) -> Any:
    """The host object behind a value that has to be known at compile time."""
    if isinstance(value, Static):
        return value.value
    if isinstance(value, Dynamic) or isinstance(value.kind, Closure):
        raise CompileError(
            f"{what} must be a compile-time constant",
            "use a literal, a global, a tn.Const parameter, or a local assigned once from those",
        )
    items = [constant(item, what) for item in value.items]
    match value.kind:
        case Struct(cls) if value.kind.is_tuple:
            return tuple.__new__(cls, items)
        case Struct(cls):
            instance: object = object.__new__(cls)
            for field in zip(value.kind.fields, items, strict=True):
                object.__setattr__(instance, *field)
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
    """Whether `==` and `bool` on it give one answer for good, so that a kernel may keep theirs."""
    if isinstance(host, tuple):
        return all(map(is_immutable, host))
    return isinstance(host, _IMMUTABLE)


def as_tuple(value: Value) -> Aggregate | None:
    """The items of a tuple, a named tuple or a list."""
    if isinstance(value, Static) and isinstance(value.value, tuple):
        if method := overridden_method(cls := type(value.value)):
            raise CompileError(
                f"{cls.__name__} has its own {method}, which a kernel cannot follow",
                "make it a plain tuple or a NamedTuple",
            )
        return Aggregate(tuple(map(lift, value.value)))
    if not isinstance(value, Aggregate):
        return None
    kind = value.kind
    return (
        value
        if kind in (None, aggregates.LIST) or (isinstance(kind, Struct) and kind.is_tuple)
        else None
    )


def items_as(value: Value, kind: AggregateKind | type[AggregateKind]) -> tuple[Value, ...]:
    """A value's items if it has that kind, or a kind of that class; else nothing."""
    if not isinstance(value, Aggregate):
        return ()
    fits = isinstance(value.kind, kind) if isinstance(kind, type) else value.kind is kind
    return value.items if fits else ()


def viewed(value: Value) -> Value:
    """The array that a view of a field or a record lies in; any other value itself."""
    return next(iter(items_as(value, Field)), value)


def array_type(value: Value) -> ArrayType | None:
    return value.type if isinstance(value, Dynamic) and isinstance(value.type, ArrayType) else None


def vector_type(value: Value) -> VectorType | None:
    return value.type if isinstance(value, Dynamic) and isinstance(value.type, VectorType) else None


def type_error(value: Value, complaint: str) -> CompileError:
    """An error whose `{}` is the value's type, with advice for the host objects that people try."""
    hint = ""
    if isinstance(value, Static) and isinstance(value.value, str):
        hint = "strings exist only at compile time; print an f-string, or use tn.comptime(...)"
    elif isinstance(value, Static) and getattr(value.value, "shape", None):
        hint = "pass the array to the kernel as an argument"
    elif isinstance(value, Static) and isinstance(value.value, list | dict | set):
        hint = "a constant must be immutable: use a tuple"
    elif isinstance(value, Static) and not is_immutable(value.value):
        hint = "a kernel can read an object's attributes, and test it with `is`"
    return CompileError(complaint.replace("{}", str(type_of(value))), hint)
