"""How a closure sees the variables of the function that made it.

There, a capture is only a name. A call cannot change the caller's variables, but through cells, so
their values are put in for the length of each call, and taken out of what the call returns. A
closure that is returned keeps them for good.

A variable may hold a closure that captures that variable. So a capture is given all the variables
that it leads to, once each, and the names among those refer back to it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from tenorite.frontend.core.values import Aggregate, Value, tuple_of
from tenorite.types.aggregates import Captured

_Change = Callable[[Captured, int], Value]
"""Takes a bare name, and how many captures with values are around it."""


def _names(value: Value, owner: Callable[[int], int], around: int = 0) -> Iterator[str]:
    if isinstance(value, Aggregate):
        if (
            isinstance(kind := value.kind, Captured)
            and not kind.held
            and kind.owner == owner(around)
        ):
            yield kind.name
        for item in value.items:
            yield from _names(item, owner, around + isinstance(kind, Captured))


def _changed(value: Value, owner: Callable[[int], int], change: _Change, around: int = 0) -> Value:
    if not isinstance(value, Aggregate):
        return value
    if isinstance(kind := value.kind, Captured) and not kind.held and kind.owner == owner(around):
        return change(kind, around)
    deeper = around + isinstance(kind, Captured)
    return value.map(lambda item: _changed(item, owner, change, deeper))


def _outwards(around: int) -> int:
    return -1 - around


def _filled(name: str, owner: int | None, read: Callable[[str], Value]) -> Value:
    found: dict[str, Value] = {}
    pending = [name]
    while pending:
        if (each := pending.pop()) not in found:
            found[each] = read(each)
            pending += _names(found[each], _outwards)
    if owner is None and not any(_names(found[name], _outwards)):
        return found[name]
    held = tuple(sorted(found))
    return tuple_of([found[each] for each in held], Captured(name, owner, held))


def lend(value: Value, depth: int, read: Callable[[str], Value], for_good: bool) -> Value:
    """Put in the values of the variables of the function at a depth."""

    def inner(name: str) -> Value:
        return _changed(
            read(name),
            own,
            lambda kind, around: Aggregate((), replace(kind, owner=_outwards(around))),
        )

    def own(around: int) -> int:
        return depth

    owner = None if for_good else depth
    return tuple_of([_changed(value, own, lambda kind, _: _filled(kind.name, owner, inner))]).items[
        0
    ]


def reclaim(value: Value, depth: int) -> Value:
    if not isinstance(value, Aggregate):
        return value
    if isinstance(kind := value.kind, Captured) and kind.owner == depth:
        return Aggregate((), replace(kind, held=()))
    return value.map(lambda item: reclaim(item, depth))


def value_of(capture: Value) -> Value:
    """What a capture holds, with the closures in that given their variables in turn."""
    while isinstance(capture, Aggregate) and isinstance(kind := capture.kind, Captured):
        capture = _entry(kind, dict(zip(kind.held, capture.items, strict=True)))
    return capture


def _entry(kind: Captured, held: Mapping[str, Value]) -> Value:
    return _changed(
        held[kind.name], _outwards, lambda each, _: _filled(each.name, kind.owner, held.__getitem__)
    )
