"""What engine code has beyond the kernel language."""

import ctypes
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

from tenorite.lang.intrinsic import intrinsic

F = TypeVar("F", bound=Callable[..., object])

WORD = 8
NULL: Any = 0

OFFSETS: dict[str, int] = {}
"""Of every field. To compiled code a record is only an address, so a name must tell the offset."""
ROUTINES: list[Any] = []
EXTERNALS: list[Any] = []


class Record:
    """Words in memory, one for each annotated field. Python reads and writes them in place."""

    SIZE: ClassVar[int]

    def __init_subclass__(cls) -> None:
        for index, name in enumerate(cls.__annotations__):
            assert name not in OFFSETS, f"two records have a field called {name}"
            OFFSETS[name] = index * WORD
            setattr(cls, name, _Field(name))
        cls.SIZE = len(cls.__annotations__) * WORD

    def __init__(self, address: int) -> None:
        self.address = address

    def __bool__(self) -> bool:
        return self.address != 0

    def item(self, index: int) -> Self:
        """In Python: a later record of the array that this one starts."""
        return type(self)(self.address + index * self.SIZE)


_hints: Callable[[type], dict[str, Any]] = cache(typing.get_type_hints)


class _Field:
    def __init__(self, name: str) -> None:
        self._name = name

    def _word(self, record: Record) -> ctypes.c_int64:
        return ctypes.c_int64.from_address(record.address + OFFSETS[self._name])

    def __get__(self, record: Record, owner: type) -> object:
        kind = _hints(owner)[self._name]
        word = self._word(record).value
        return word if kind is Any else kind(word)

    def __set__(self, record: Record, value: Record | int) -> None:
        self._word(record).value = value.address if isinstance(value, Record) else value


def routine(function: F) -> F:
    """A function that is compiled once, and may recurse. It takes and gives words."""
    ROUTINES.append(function)
    return function


def external(declaration: F) -> F:
    """A function that `support.ll` defines."""
    EXTERNALS.append(function := intrinsic(declaration))
    return function


def symbol_of(function: Callable[..., object]) -> str:
    return f"sim_{function.__name__}"


@external
def simulation() -> int:
    """The address of the one `Simulation`."""


@external
def peek(address: int, size: int) -> int:
    """1, 2, 4 or 8 bytes, zero-extended."""


@external
def poke(address: int, size: int, bits: int) -> None: ...


@external
def clear(address: Any, size: int) -> None: ...


@external
def reserve(size: int) -> Any:
    """Zeroed memory from the system, or NULL."""


@external
def unreserve(address: Any) -> None: ...


@external
def start(entry: int, parameters: int) -> None:
    """Run a new coroutine up to its first pause."""


@external
def resume(frame: int) -> None: ...


def nth(first: Any, index: int, size: int) -> Any:
    """A record in an array."""
    return first + index * size
