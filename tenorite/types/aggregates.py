"""What a tuple of values stands for, when it is not a plain tuple.

A struct, a closure or a complex number is its items and a kind. So whatever can carry a tuple (a
variable, a join of paths, a call, a kernel's parameters) carries all of these too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, IntFlag
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from tenorite.types.core import Type


class AggregateKind:
    def describe(self, items: Sequence[Type]) -> str:
        """The type's name, in messages."""
        raise NotImplementedError


@dataclass(frozen=True)
class _Named(AggregateKind):
    name: str

    def describe(self, items: Sequence[Type]) -> str:
        return self.name


LIST = _Named("list")
"""A list that is never changed."""
SLICE = _Named("slice")
"""Start, stop and step; each may be None."""
MAYBE_UNASSIGNED = _Named("variable")
"""A captured variable that only some paths assign: whether one has, and its value."""
RANGE = _Named("range")
"""Start, stop and step, of which some are known only at run time."""


class _Optional(AggregateKind):
    def describe(self, items: Sequence[Type]) -> str:
        return f"{items[1]} | None"


OPTIONAL = _Optional()
"""Whether there is a value, and the value, which is undefined if not."""


class _Complex(AggregateKind):
    def describe(self, items: Sequence[Type]) -> str:
        return {"f32": "c64", "f64": "c128"}.get(str(items[0]), "complex")


COMPLEX = _Complex()
"""The real and the imaginary part, of one type."""


@dataclass(frozen=True)
class Struct(AggregateKind):
    """An instance of a named tuple or a dataclass: an item for each field."""

    cls: type
    unfinished: bool = False
    """Its `__init__` or `__post_init__` is running."""
    origins: frozenset[Hashable] = frozenset()
    """The places that may have made it; followed only if the kernel assigns fields of its class."""

    @cached_property
    def fields(self) -> tuple[str, ...]:
        if self.is_tuple:
            return tuple(self.cls._fields)  # type: ignore[attr-defined]
        return tuple(each.name for each in dataclasses.fields(self.cls))

    @property
    def is_tuple(self) -> bool:
        return issubclass(self.cls, tuple)

    @property
    def is_frozen(self) -> bool:
        return self.is_tuple or self.cls.__dataclass_params__.frozen  # type: ignore[attr-defined]

    def describe(self, items: Sequence[Type]) -> str:
        return self.cls.__name__


def struct_kind(cls: object) -> Struct | None:
    if not isinstance(cls, type):
        return None
    named = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return Struct(cls) if named or dataclasses.is_dataclass(cls) else None


def struct_of(host: object) -> Struct | None:
    """The kind of a host object whose fields are all there is to it."""
    kind = struct_kind(type(host))
    if kind is None or not set(getattr(host, "__dict__", ())) <= set(kind.fields):
        return None
    return kind if all(hasattr(host, name) for name in kind.fields) else None


@dataclass(frozen=True)
class EnumKind(AggregateKind):
    """A member of an enum that is chosen at run time. Its one item is the member's code."""

    cls: type[Enum]

    @cached_property
    def codes(self) -> dict[Any, int]:
        """The values themselves where they fit an `int`, so that converting costs nothing."""
        if self.is_flag:
            return _FlagCodes()
        members = list(self.cls)
        if all(type(each.value) is int and abs(each.value) < 2**63 for each in members):
            return {each: each.value for each in members}
        return {each: position for position, each in enumerate(members)}

    @property
    def is_number(self) -> bool:
        return issubclass(self.cls, int)

    @property
    def is_flag(self) -> bool:
        """Its members combine into ones that the class does not list."""
        return issubclass(self.cls, Flag)

    def describe(self, items: Sequence[Type]) -> str:
        return self.cls.__name__


class IntOrFlag(IntFlag):
    """The class of a variable that holds a plain `int` on some paths, and a flag on others."""

    NONE = 0


class _FlagCodes(dict[Any, int]):
    def __missing__(self, member: Flag) -> int:
        return member.value


def enum_kind_of(host: object) -> EnumKind | None:
    if not isinstance(host, Enum) or (isinstance(host, Flag) and not isinstance(host, int)):
        return None
    wide = isinstance(host, int) and any(abs(each.value) >= 2**63 for each in (host, *type(host)))
    return None if wide else EnumKind(type(host))


@dataclass(frozen=True)
class Closure(AggregateKind):
    """A function with values of its own: an item for each default, then for each capture."""

    code: Hashable
    """A function that has the code and the globals; or the definition of a nested one."""
    defaults: tuple[str, ...]
    captures: tuple[str, ...]
    fleeting: bool = False
    """It holds a comprehension's variable, so it is right only until that changes."""

    def describe(self, items: Sequence[Type]) -> str:
        return f"function {getattr(self.code, '__name__', '')}"


@dataclass(frozen=True)
class Captured(AggregateKind):
    """A variable that a closure refers to. See `frontend/captures.py`."""

    name: str
    owner: int | None
    """The depth of calls of the function that has it, until that returns. Below zero, it counts
    outwards to the `Captured` around this one that has its value."""
    held: tuple[str, ...] = ()
    """The variables whose values are the items: this one, and all that it leads to."""

    def describe(self, items: Sequence[Type]) -> str:
        return f"the variable '{self.name}'"


@dataclass(frozen=True)
class Partial(AggregateKind):
    """A bound method or a `functools.partial`: a function, leading arguments, keyword arguments."""

    keywords: tuple[str, ...] = ()

    def describe(self, items: Sequence[Type]) -> str:
        return "function"


@dataclass(frozen=True)
class Keywords(AggregateKind):
    """What `**kwargs` holds. It can only be passed on."""

    names: tuple[str, ...]

    def describe(self, items: Sequence[Type]) -> str:
        return "**kwargs"


@dataclass(frozen=True)
class Super(AggregateKind):
    """`super()` in a method of a class. Its one item is the instance."""

    cls: type

    def describe(self, items: Sequence[Type]) -> str:
        return "super"


@dataclass(frozen=True)
class Cell(AggregateKind):
    """A field or a `nonlocal` variable that changes: a local array for each leaf of its content."""

    content: Type
    origins: frozenset[Hashable]
    """The places that may have made it, which must make it wider if it is to hold more."""
    starts_empty: bool = False
    """Then its content is a pair: whether it has been assigned, and the value."""

    def describe(self, items: Sequence[Type]) -> str:
        return str(self.content)


@dataclass(frozen=True)
class Field(AggregateKind):
    """Part of each element of a structured array, which is its one item.

    With an array of rank 0 and a structured dtype, it is what NumPy's `a[i]` is: a view.
    """

    dtype: np.dtype[Any]
    offset: int

    def describe(self, items: Sequence[Type]) -> str:
        return "record" if self.dtype.names else f"field of {items[0]}"
