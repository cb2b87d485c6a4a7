"""Describes a host value, so that a guard can tell whether a later one would compile alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tenorite.types.core import identity
from tenorite.types.host_values import MAX_NESTING

Namer = Callable[[object], str]
"""Gives the name by which generated code refers to an object."""


class Unstable(Exception):
    """Two reads in a row gave different values."""


class Bindings:
    """The objects that now stand where a compile found others, such as an array bound anew."""

    def __init__(self) -> None:
        self._present: dict[int, object] = {}
        self._original: dict[int, object] = {}

    def __call__(self, original: Any) -> Any:
        return self._present.get(id(original), original)

    def bind(self, original: object, present: object) -> bool:
        """Return whether the two pair off one to one, as a kernel can test identity."""
        return (
            self._present.setdefault(id(original), present) is present
            and self._original.setdefault(id(present), original) is original
        )


class Snapshot(Protocol):
    def matches(self, present: Any, bindings: Bindings) -> bool: ...

    def tests(self, expression: str, name: Namer) -> Iterator[str]:
        """Yield Python expressions that are all true only if the very same objects match."""


@dataclass(slots=True)
class Same:
    """This object, or an equal constant."""

    value: object

    def matches(self, present: Any, bindings: Bindings) -> bool:
        return present is self.value or identity(present) == identity(self.value)

    def tests(self, expression: str, name: Namer) -> Iterator[str]:
        yield f"{expression} is {name(self.value)}"


@dataclass(slots=True)
class Equal:
    """Anything that compares equal to this copy."""

    copy: object

    def matches(self, present: Any, bindings: Bindings) -> bool:
        return bool(present == self.copy)

    def tests(self, expression: str, name: Namer) -> Iterator[str]:
        yield f"{expression} == {name(self.copy)}" if self.copy else f"not {expression}"


class Array:
    """An array of this class, shape and dtype. Its elements are for a table's guard to check."""

    def __init__(self, value: NDArray[Any]) -> None:
        self._value, self._shape, self._dtype = value, value.shape, value.dtype

    def matches(self, present: Any, bindings: Bindings) -> bool:
        return (
            type(present) is type(self._value)
            and (present.shape, present.dtype) == (self._shape, self._dtype)
            and bindings.bind(self._value, present)
        )

    def tests(self, expression: str, name: Namer) -> Iterator[str]:
        if expression != (array := name(self._value)):
            yield f"{expression} is {array}"
        yield f"{array}.shape == {self._shape}"
        yield f"{array}.dtype is {name(self._dtype)}"


@dataclass(slots=True)
class Composite:
    """An object of this class, whose parts match in turn."""

    value: Any
    key: object
    parts: Sequence[Snapshot]

    def matches(self, present: Any, bindings: Bindings) -> bool:
        if type(present) is not type(self.value):
            return False
        key, parts = _taken_apart(present)
        return (
            (key, len(parts)) == (self.key, len(self.parts))
            and bindings.bind(self.value, present)
            and all(
                part.matches(now, bindings) for part, now in zip(self.parts, parts, strict=True)
            )
        )

    def tests(self, expression: str, name: Namer) -> Iterator[str]:
        if type(self.value) is dict:
            yield f"len({expression}) == {len(self.parts) // 2}"
            for key, part in zip(self.parts[::2], self.parts[1::2], strict=True):
                if isinstance(key, Same):
                    yield from part.tests(f"{expression}[{name(key.value)}]", name)
                else:
                    yield "False"
        elif isinstance(self.value, tuple):
            yield f"{expression} is {name(self.value)}"
            for item, part in zip(self.value, self.parts, strict=True):
                if not isinstance(part, Same):
                    yield from part.tests(name(item), name)
        else:
            yield "False"


@dataclass(slots=True)
class _Again:
    """An object that an enclosing `Composite` describes, as in a function that calls itself."""

    value: object

    def matches(self, present: Any, bindings: Bindings) -> bool:
        return bindings(self.value) is present

    def tests(self, expression: str, name: Namer) -> Iterator[str]:
        yield "False"


def describe(value: Any, again: Any, enclosing: tuple[int, ...] = ()) -> Snapshot:
    """Describe what two reads in a row gave, or raise `Unstable` if they differ.

    An object that both reads gave is known by its identity, and one made anew by its parts.
    """
    if type(value) is not type(again):
        raise Unstable
    if isinstance(value, np.ndarray):
        if value is not again and not _are_equal(value, again):
            raise Unstable
        return Array(value)
    if not isinstance(value, tuple | np.void | MethodType) and identity(value) == identity(again):
        return Same(value)
    if id(value) in enclosing:
        return _Again(value)
    if len(enclosing) > MAX_NESTING:
        raise Unstable
    whole = describe_parts(value, again, enclosing)
    is_constant = isinstance(value, tuple | MethodType) and all(
        isinstance(part, Same) for part in whole.parts
    )
    return Same(value) if is_constant else whole


def describe_parts(value: Any, again: Any, enclosing: tuple[int, ...] = ()) -> Composite:
    """Describe an object by its parts, whether or not it is made anew."""
    (key, parts), (other_key, other_parts) = _taken_apart(value), _taken_apart(again)
    if (key, len(parts)) != (other_key, len(other_parts)):
        raise Unstable
    enclosing = *enclosing, id(value)
    pairs = zip(parts, other_parts, strict=True)
    return Composite(value, key, [describe(*pair, enclosing) for pair in pairs])


def _are_equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.dtype.names:  # the padding between fields may hold anything
        return all(_are_equal(a[field], b[field]) for field in a.dtype.names)
    return a.tobytes() == b.tobytes()


def _taken_apart(value: Any) -> tuple[object, Sequence[object]]:
    """Return a key to compare with `==`, and the objects that the value holds."""
    match value:
        case tuple() | list():
            return None, value
        case dict():
            return None, [part for item in value.items() for part in item]
        case set() | frozenset():
            return frozenset(map(identity, value)), ()
        case np.void():
            return (value.dtype, value.tobytes()), ()
        case bytes() | bytearray():
            return bytes(value), ()
        case MethodType():
            return None, (value.__func__, value.__self__)
        case FunctionType():
            key = id(value.__code__), id(value.__globals__)
            return key, (value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ()))
        case CellType():
            return None, () if value == CellType() else (value.cell_contents,)
    if isinstance(value, int | float | complex | str | range | np.dtype) or hasattr(value, "shape"):
        raise Unstable
    try:
        state = value.__reduce_ex__(4)
    except (TypeError, ValueError):  # pickle cannot take it apart either
        raise Unstable from None
    return None, [[*part] if isinstance(part, Iterator) else part for part in state]
