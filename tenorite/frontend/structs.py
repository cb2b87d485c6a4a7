"""Named tuples and dataclasses.

An instance is its fields. A field that the kernel assigns anywhere is a cell, so that every copy of
the instance sees the change.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from inspect import signature

from tenorite.errors import CompileError
from tenorite.frontend import cells
from tenorite.frontend.arguments import annotated, bind
from tenorite.frontend.emitter import Emitter
from tenorite.frontend.lessons import Restart
from tenorite.frontend.methods import written_in
from tenorite.frontend.values import NONE, UNSET, Tuple, Value, unsuited
from tenorite.lang.annotations import field_patterns
from tenorite.lang.kinds import Cell, Struct
from tenorite.lang.types import Static


def _fitted(e: Emitter, kind: Struct, name: str, value: Value) -> Value:
    pattern = None if value in (NONE, UNSET) else field_patterns(kind)[kind.fields.index(name)]
    return annotated(e, pattern, value, f"'{kind.cls.__name__}.{name}'", yields=True)


def _instance(e: Emitter, kind: Struct, values: Mapping[str, Value]) -> Tuple:
    items = []
    for name in kind.fields:
        value = _fitted(e, kind, name, values.get(name, UNSET))
        if (kind, name) in e.learned and cells.can_hold(value):
            value = cells.make(e, e.location, f"{kind.cls.__name__}.{name}", value)
        items.append(value)
    return Tuple(tuple(items), kind)


def construct(
    e: Emitter, kind: Struct, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    cls = kind.cls
    if "__new__" in vars(cls) and "_fields" not in vars(cls):
        raise CompileError(f"{cls.__name__} has its own __new__", "make it in a plain function")
    if own := written_in(cls, "__init__", e.observed):
        instance = _instance(e, kind, _defaults(e, kind, {}))
        e.caller(e, Static(own), [instance, *args], kwargs)
        return instance
    takes = signature(cls)
    values = bind(cls.__name__, takes, args, kwargs)
    if kind.is_tuple:
        return _instance(e, kind, values)
    given = takes.bind(*args, **kwargs).arguments
    instance = _instance(e, kind, {**values, **_defaults(e, kind, given)})
    if after := written_in(cls, "__post_init__", e.observed):
        e.call(
            after, instance, *(value for name, value in values.items() if name not in kind.fields)
        )
    return instance


def _defaults(e: Emitter, kind: Struct, given: Mapping[str, Value]) -> dict[str, Value]:
    found = {}
    for each in dataclasses.fields(kind.cls):
        if each.name not in given and each.default_factory is not dataclasses.MISSING:
            found[each.name] = e.call(each.default_factory)
        elif each.name not in given and each.default is not dataclasses.MISSING:
            found[each.name] = e.lift(each.default)
    return found


def replaced(e: Emitter, instance: Value, /, **changes: Value) -> Value:
    """`dataclasses.replace`, and a named tuple's `_replace`."""
    if not (isinstance(instance, Tuple) and isinstance(kind := instance.kind, Struct)):
        raise unsuited(instance, "replace() needs a dataclass or a named tuple, not {}")
    taken = (name for name in signature(kind.cls).parameters if name in kind.fields)
    kept = {name: field(e, instance, name) for name in taken if name not in changes}
    return construct(e, kind, (), {**kept, **changes})


def field(e: Emitter, instance: Tuple, name: str) -> Value:
    assert isinstance(instance.kind, Struct)
    item = instance.items[instance.kind.fields.index(name)]
    value = cells.read(e, item) if isinstance(item, Tuple) and isinstance(item.kind, Cell) else item
    if value == UNSET:
        raise CompileError(f"the field '{name}' is read before it is assigned", "give it a default")
    return value


def snapshot(e: Emitter, value: Value) -> Value:
    """With what each cell now holds in its place, so that it can go to another thread."""
    if not isinstance(value, Tuple):
        return value
    return cells.read(e, value) if isinstance(value.kind, Cell) else value.map(partial(snapshot, e))


def copied(e: Emitter, value: Value) -> Value:
    """New instances from a snapshot."""
    if not isinstance(value, Tuple):
        return value
    value = value.map(partial(copied, e))
    if isinstance(kind := value.kind, Struct) and not kind.is_frozen:
        return _instance(e, kind, dict(zip(kind.fields, value.items, strict=True)))
    return value


def compared_fields(e: Emitter, instance: Tuple) -> Tuple:
    assert isinstance(instance.kind, Struct)
    names = (each.name for each in dataclasses.fields(instance.kind.cls) if each.compare)
    return Tuple(tuple(field(e, instance, name) for name in names))


def set_field(e: Emitter, instance: Tuple, name: str, value: Value) -> None:
    kind = instance.kind
    assert isinstance(kind, Struct)
    subject = f"'{kind.cls.__name__}.{name}'"
    if kind.is_frozen:
        copy = "._replace(...)" if kind.is_tuple else "dataclasses.replace(...)"
        raise CompileError(
            f"{subject} is frozen, so it cannot be assigned", f"make a copy with {copy}"
        )
    if (kind, name) not in e.learned:
        raise Restart({(kind, name): True})
    item = instance.items[kind.fields.index(name)]
    if isinstance(item, Tuple) and isinstance(item.kind, Cell):
        return cells.write(e, item, _fitted(e, kind, name, value), subject)
    if not cells.can_hold(item):
        raise cells.cannot_hold(subject)
    raise CompileError(
        f"{subject} cannot be assigned in an argument or a global, which all threads share",
        "change a copy, from dataclasses.replace(...); or write to an array",
    )
