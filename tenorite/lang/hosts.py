"""Takes a host object apart into items and a kind, where kernels treat it as a tuple of values."""

import functools
from collections.abc import Hashable, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from tenorite.lang.kinds import COMPLEX, Closure, Kind, Partial, struct_of
from tenorite.lang.types import Static

MAX_NESTING = 64
"""Of tuples of any kind. A type that grows with each trip of a loop soon meets it."""


class Parts(NamedTuple):
    kind: Kind | None
    items: Sequence[Any]
    names: Sequence[str] = ()
    """What to call the items in messages, if not by their positions."""


def parts_of(host: Any) -> Parts | None:
    if type(host) is tuple:
        return Parts(None, host)
    if isinstance(host, complex | np.complex64):
        return Parts(COMPLEX, (host.real, host.imag), ("real", "imag"))
    if struct := struct_of(host):
        return Parts(struct, [getattr(host, name) for name in struct.fields], struct.fields)
    if isinstance(host, MethodType):
        return Parts(Partial(), (host.__func__, host.__self__), ("__func__", "__self__"))
    if type(host) is functools.partial:
        items = host.func, *host.args, *host.keywords.values()
        return Parts(Partial(tuple(host.keywords)), items)
    return None


class WithGlobals:
    """A function, some of whose globals are to travel as a closure's captures do."""

    __slots__ = ("function", "names")

    def __init__(self, function: FunctionType, names: tuple[str, ...]) -> None:
        self.function, self.names = function, names


class Code:
    """What the functions that one `def` or `lambda` has made have in common."""

    def __init__(self, function: FunctionType, captures: tuple[str, ...]) -> None:
        self.__name__, self.captures = function.__name__, captures
        annotations = function.__annotations__
        self._key = (
            id(function.__code__),
            id(function.__globals__),
            captures,
            *(
                each if isinstance(each, Hashable) else Static(each)
                for each in annotations.values()
            ),
        )
        # With empty cells, so that a compiled kernel does not keep the first captures alive.
        cells = tuple(CellType() for _ in function.__closure__ or ())
        self.function = FunctionType(
            function.__code__, function.__globals__, function.__name__, None, cells
        )
        self.function.__qualname__ = function.__qualname__
        if annotations is not getattr(getattr(function, "__wrapped__", 0), "__annotations__", 0):
            self.function.__annotations__ = annotations

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def closure_of(host: object) -> Parts | None:
    """A lambda or a nested function, as its code and the values that are its own."""
    borrowed: tuple[str, ...] = ()
    if isinstance(host, WithGlobals):
        borrowed, host = host.names, host.function
    elif not isinstance(host, FunctionType) or "<" not in host.__code__.co_qualname:
        return None
    # A wrapper that marks one of our own functions is known by its identity.
    if (host.__module__ or "").startswith("tenorite.lang."):
        return None
    code, values = host.__code__, host.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(values) : code.co_argcount]
    defaults = {**dict(zip(names, values, strict=True)), **(host.__kwdefaults__ or {})}
    try:
        captured = [cell.cell_contents for cell in host.__closure__ or ()]
    except ValueError:  # one has no value yet, which matters only if the kernel reads it
        return None
    captured += (host.__globals__[name] for name in borrowed)
    captures = *code.co_freevars, *borrowed
    kind = Closure(Code(host, captures), tuple(defaults), captures)
    return Parts(kind, [*defaults.values(), *captured], (*defaults, *captures))
