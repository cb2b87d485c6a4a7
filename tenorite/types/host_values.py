"""Flattens a host object into the kind and the items of an aggregate, as for a JAX pytree."""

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
"""The maximum depth of nested aggregates. It stops a type that grows with each loop iteration."""


class FlatHost(NamedTuple):
    kind: AggregateKind | None
    items: Sequence[Any]
    names: Sequence[str] = ()
    """The names of the items in messages. Without them, an item is known by its index."""


def flatten_host(host: Any) -> FlatHost | None:
    """Flatten one level of a tuple, complex number, struct, bound method or partial."""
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
    """A function, some of whose globals are passed as arguments, as a closure's captures are."""

    __slots__ = ("function", "items", "names")

    def __init__(
        self, function: FunctionType, names: tuple[str, ...], items: Sequence[object]
    ) -> None:
        """`items` has the function's `defaults_and_captures`, then the globals in `names`."""
        self.function, self.names, self.items = function, names, items

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.function(*args, **kwargs)


class FunctionCode:
    """What all the functions created by one `def` or `lambda` share: code, globals, annotations."""

    def __init__(self, function: FunctionType, captures: tuple[str, ...]) -> None:
        self.__name__, self.captures = function.__name__, captures
        annotations = own_annotations(function)
        code, scope, hints = function.__code__, function.__globals__, annotations.values()
        hashable = (hint if isinstance(hint, Hashable) else Static(hint) for hint in hints)
        self._key = id(code), id(scope), captures, *hashable
        # The cells are empty, so that a compiled kernel does not keep the first captures alive.
        cells = tuple(CellType() for _ in function.__closure__ or ())
        self.function = FunctionType(code, scope, function.__name__, None, cells)
        self.function.__qualname__ = function.__qualname__
        self.function.__annotations__ = annotations
        # Keep only the variables whose values appear in the annotations: the key covers no others.
        if annotations and (variables := variables_in_signature(function)):
            mentioned = {id(part): part for hint in hints for part in (hint, *get_args(hint))}
            used = {name: value for name, value in variables.items() if id(value) in mentioned}
            remember_names(self.function, used)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionCode) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def defaults_and_captures(function: FunctionType) -> list[object] | None:
    """Return a function's defaults and then its captures, or None if a capture is unassigned."""
    try:
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # an empty cell is an error only if the kernel reads it
        return None
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *captured]


def flatten_closure(host: object) -> FlatHost | None:
    """Flatten a lambda or a nested function into its code, and its defaults and captures."""
    items: Sequence[object] | None
    if isinstance(host, WithGlobals):
        global_names, items, host = host.names, host.items, host.function
    elif isinstance(host, FunctionType) and "<" in host.__code__.co_qualname:
        global_names, items = (), defaults_and_captures(host)
    else:
        return None
    # An intrinsic's stub is a closure too, but the frontend recognises it by identity.
    if items is None or (host.__module__ or "").startswith("tenorite.lang."):
        return None
    code = host.__code__
    names = code.co_varnames[code.co_argcount - len(host.__defaults__ or ()) : code.co_argcount]
    defaults, captures = (*names, *(host.__kwdefaults__ or ())), (*code.co_freevars, *global_names)
    kind = Closure(FunctionCode(host, captures), defaults, captures)
    return FlatHost(kind, items, defaults + captures)
