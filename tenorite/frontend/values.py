"""What an expression evaluates to while it is compiled.

Tuples exist only here. In the IR they are their items, so every pass sees through them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from tenorite.errors import CompileError
from tenorite.lang.types import ArrayType, Leaf, Static, TupleType, Type, VectorType


@dataclass(slots=True)
class Runtime:
    ssa: SSAValue
    type: Leaf
    name: str = ""
    """The variable that it was read from, for messages."""


@dataclass(slots=True)
class Tuple:
    items: tuple[Value, ...]


Value: TypeAlias = Runtime | Tuple | Static

NONE = Static(None)


def lift(host: object) -> Value:
    return Tuple(tuple(map(lift, host))) if type(host) is tuple else Static(host)


def type_of(value: Value) -> Type:
    if isinstance(value, Tuple):
        return TupleType(tuple(map(type_of, value.items)))
    return value.type if isinstance(value, Runtime) else value


def flatten(value: Value) -> Iterator[SSAValue]:
    if isinstance(value, Runtime):
        yield value.ssa
    elif isinstance(value, Tuple):
        for item in value.items:
            yield from flatten(item)


def assemble(of: Type, parts: Iterator[SSAValue], name: str = "") -> Value:
    """The inverse of `flatten`."""
    if isinstance(of, TupleType):
        numbered = enumerate(of.items)
        return Tuple(tuple(assemble(item, parts, name and f"{name}[{n}]") for n, item in numbered))
    return of if isinstance(of, Static) else Runtime(next(parts), of, name)


def is_constant(value: Value) -> bool:
    return next(flatten(value), None) is None


def constant(value: Value, what: str) -> Any:
    """The host object behind a value that has to be known at compile time."""
    if isinstance(value, Runtime):
        raise CompileError(
            f"{what} must be a compile-time constant",
            "use a literal, a global, a tn.Const parameter, or a local assigned once from those",
        )
    if isinstance(value, Tuple):
        return tuple(constant(item, what) for item in value.items)
    return value.value


_IMMUTABLE = (
    *(int, float, str, bytes, range, NoneType, np.generic, np.dtype, Enum),
    *(type, FunctionType, BuiltinFunctionType, np.ufunc, ModuleType),
)


def is_immutable(host: object) -> bool:
    """Whether `==` and `bool` on it give one answer for good, so that a kernel may keep theirs."""
    if isinstance(host, tuple):
        return all(map(is_immutable, host))
    return isinstance(host, _IMMUTABLE)


def as_tuple(value: Value) -> Tuple | None:
    """A tuple, also from a named tuple that is a constant."""
    if isinstance(value, Static) and isinstance(value.value, tuple):
        return Tuple(tuple(map(lift, value.value)))
    return value if isinstance(value, Tuple) else None


def array_type(value: Value) -> ArrayType | None:
    return value.type if isinstance(value, Runtime) and isinstance(value.type, ArrayType) else None


def vector_type(value: Value) -> VectorType | None:
    return value.type if isinstance(value, Runtime) and isinstance(value.type, VectorType) else None


def unsuited(value: Value, complaint: str) -> CompileError:
    """An error whose `{}` is the value's type, with advice for the host objects that people try."""
    hint = ""
    if isinstance(value, Static) and hasattr(value.value, "shape"):
        hint = "pass host arrays to the kernel as arguments"
    elif isinstance(value, Static) and isinstance(value.value, list | dict | set):
        hint = "a constant must be immutable: use a tuple"
    elif isinstance(value, Static) and not is_immutable(value.value):
        hint = "a kernel can read an object's attributes, and test it with `is`"
    return CompileError(complaint.replace("{}", str(type_of(value))), hint)
