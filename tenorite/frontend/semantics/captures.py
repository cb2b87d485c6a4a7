"""Closure conversion: how a closure sees the variables of the function that made it.

In that function, a capture is only a name: a `Captured` with no items. A call cannot change the
caller's variables, except through cells. So `bind` fills in their values for the length of each
call, and `unbind` removes them from the call's result. A closure that is returned keeps them.

A variable may hold a closure that captures that same variable. So a bound capture holds every
variable that it can reach, once each. The names among those refer back to it by a negative `owner`,
which counts the enclosing captures like a de Bruijn index.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import is_

from tenorite.frontend.core.values import Aggregate, Value, make_aggregate
from tenorite.types.aggregates import Captured


def _back_references(value: Value, nesting: int = 0) -> Iterator[str]:
    """Yield the names in a value that refer to the capture around that value."""
    if isinstance(value, Aggregate):
        if (
            isinstance(kind := value.kind, Captured)
            and not kind.item_names
            and kind.owner == -1 - nesting
        ):
            yield kind.name
        for item in value.items:
            yield from _back_references(item, nesting + isinstance(kind, Captured))


def _map_aggregates(value: Aggregate, function: Callable[[Value], Value]) -> Aggregate:
    """Apply a function to the items that are aggregates. If none changes, return the value."""
    items = [function(item) if isinstance(item, Aggregate) else item for item in value.items]
    return value if all(map(is_, items, value.items)) else Aggregate(tuple(items), value.kind)


def _map_names(
    value: Value, depth: int | None, function: Callable[[str, int], Value], nesting: int = 0
) -> Value:
    """Replace the names of the variables of the function at a call depth; or, with no depth, the
    back references. `function` takes a name, and the number of captures around it."""
    if not isinstance(value, Aggregate):
        return value
    owner = -1 - nesting if depth is None else depth
    if isinstance(kind := value.kind, Captured) and not kind.item_names and kind.owner == owner:
        return function(kind.name, nesting)
    nesting += isinstance(kind, Captured)
    return _map_aggregates(value, lambda item: _map_names(item, depth, function, nesting))


def _bound_capture(name: str, owner: int | None, read: Callable[[str], Value]) -> Value:
    """Return a capture that holds a variable, and all the variables that it can reach."""
    values: dict[str, Value] = {}
    pending = [name]
    while pending:
        if (variable := pending.pop()) not in values:
            values[variable] = read(variable)
            pending += _back_references(values[variable])
    if owner is None and not any(_back_references(values[name])):
        return values[name]
    held = tuple(sorted(values))
    return make_aggregate([values[variable] for variable in held], Captured(name, owner, held))


def bind(value: Value, depth: int, read: Callable[[str], Value], escapes: bool) -> Value:
    """Fill in the variables of the function at a call depth; for good, if the value `escapes`."""

    def back_reference(name: str, nesting: int) -> Value:
        return Aggregate((), Captured(name, -1 - nesting))

    def read_variable(name: str) -> Value:
        return _map_names(read(name), depth, back_reference)

    if not isinstance(value, Aggregate):
        return value
    owner = None if escapes else depth
    bound = _map_names(value, depth, lambda name, _: _bound_capture(name, owner, read_variable))
    make_aggregate([bound])  # checks the size limits
    return bound


def unbind(value: Value, depth: int) -> Value:
    """Turn the captures of the function at a call depth back into names."""
    if not isinstance(value, Aggregate):
        return value
    if isinstance(kind := value.kind, Captured) and kind.owner == depth:
        return Aggregate((), replace(kind, item_names=()))
    return _map_aggregates(value, lambda item: unbind(item, depth))


def value_of(capture: Value) -> Value:
    """Return the value of a captured variable, with the closures in it bound in their turn."""
    if not (isinstance(capture, Aggregate) and isinstance(kind := capture.kind, Captured)):
        return capture
    read = dict(zip(kind.item_names, capture.items, strict=True)).__getitem__
    return value_of(
        _map_names(read(kind.name), None, lambda name, _: _bound_capture(name, kind.owner, read))
    )
