"""Takes a host object apart into items and a kind, where kernels treat it as a tuple of values."""

import functools
from collections.abc import Hashable, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple, get_args

import numpy as np

from tenorite.types.aggregates import COMPLEX, AggregateKind, Closure, Partial, struct_of
from tenorite.types.core import Static
from tenorite.types.enclosing import remember_names
from tenorite.types.reflection import own_annotations, variables_in_signature
from tenorite.types.subclasses import overridden_method

MAX_NESTING = 64
"""Of tuples of any kind. A type that grows with each trip of a loop soon meets it."""


class FlatHost(NamedTuple):
    kind: AggregateKind | None
    items: Sequence[Any]
    names: Sequence[str] = ()
    """What to call the items in messages, if not by their positions."""


def flatten_host(host: Any) -> FlatHost | None:
    if type(host) is tuple:
        return FlatHost(None, host)
    if isinstance(host, complex | np.complex64) and not overridden_method(type(host)):
        return FlatHost(COMPLEX, (host.real, host.imag), ("real", "imag"))
    if struct := struct_of(host):
        return FlatHost(struct, [getattr(host, name) for name in struct.fields], struct.fields)
    if isinstance(host, MethodType):
        return FlatHost(Partial(), (host.__func__, host.__self__), ("__func__", "__self__"))
    if type(host) is functools.partial:
        items = host.func, *host.args, *host.keywords.values()
        return FlatHost(Partial(tuple(host.keywords)), items)
    return None


class WithGlobals:
    """A function, some of whose globals are to travel as a closure's captures do."""

    __slots__ = ("function", "items", "names")

    def __init__(
        self, function: FunctionType, names: tuple[str, ...], items: Sequence[object]
    ) -> None:
        """The items stand for its `own_values`, and then for the globals of those names."""
        self.function, self.names, self.items = function, names, items

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.function(*args, **kwargs)


class FunctionCode:
    """What the functions that one `def` or `lambda` has made have in common."""

    def __init__(self, function: FunctionType, captures: tuple[str, ...]) -> None:
        self.__name__, self.captures = function.__name__, captures
        annotations = own_annotations(function)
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
        self.function.__annotations__ = annotations
        # The key has the annotations, so it tells apart only the variables that stand in those.
        if annotations and (variables := variables_in_signature(function)):
            stated = [part for hint in annotations.values() for part in (hint, *get_args(hint))]
            shown = {
                name: value
                for name, value in variables.items()
                if any(value is part for part in stated)
            }
            remember_names(self.function, shown)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionCode) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def own_values(function: FunctionType) -> list[object] | None:
    """Its defaults, then its captures. None if one of those has no value yet."""
    try:
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # which matters only if the kernel reads it
        return None
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *captured]


def closure_of(host: object) -> FlatHost | None:
    """A lambda or a nested function, as its code and the values that are its own."""
    items: Sequence[object] | None
    if isinstance(host, WithGlobals):
        borrowed, items, host = host.names, host.items, host.function
    elif isinstance(host, FunctionType) and "<" in host.__code__.co_qualname:
        borrowed, items = (), own_values(host)
    else:
        return None
    # A wrapper that marks one of our own functions is known by its identity.
    if items is None or (host.__module__ or "").startswith("tenorite.lang."):
        return None
    code = host.__code__
    names = code.co_varnames[code.co_argcount - len(host.__defaults__ or ()) : code.co_argcount]
    defaults, captures = (*names, *(host.__kwdefaults__ or ())), (*code.co_freevars, *borrowed)
    return FlatHost(
        Closure(FunctionCode(host, captures), defaults, captures), items, (*defaults, *captures)
    )
