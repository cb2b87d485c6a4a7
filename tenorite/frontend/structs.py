"""Named tuples and dataclasses.

An instance is its fields. A field that the kernel assigns anywhere is a cell, so that every copy of
the instance sees the change.
"""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tenorite.errors import CompileError
from tenorite.frontend import cells
from tenorite.frontend.arguments import annotated, bind
from tenorite.frontend.emitter import Emitter
from tenorite.frontend.lessons import Restart
from tenorite.frontend.methods import user_class, written_in
from tenorite.frontend.values import NONE, UNSET, Tuple, Value, tuple_of, unsuited
from tenorite.lang.annotations import field_patterns
from tenorite.lang.kinds import Cell, Struct
from tenorite.lang.types import Static

_PLAIN_FIELDS = "member_descriptor", "_tuplegetter"


def _fitted(e: Emitter, kind: Struct, name: str, value: Value) -> Value:
    pattern = None if value in (NONE, UNSET) else field_patterns(kind)[kind.fields.index(name)]
    return annotated(e, pattern, value, f"'{kind.cls.__name__}.{name}'", yields=True)


def _instance(e: Emitter, kind: Struct, values: Mapping[str, Value]) -> Tuple:
    items = []
    for name in kind.fields:
        value = _fitted(e, kind, name, values.get(name, UNSET))
        changes = (kind, name) in e.learned or (Struct(kind.cls), name) in e.learned
        if changes and cells.can_hold(value):
            value = cells.make(e, e.location, f"{kind.cls.__name__}.{name}", value)
        items.append(value)
    return tuple_of(items, kind)


def _check_plain(e: Emitter, kind: Struct) -> None:
    """A kernel would pass by whatever hooks the making of an instance, or its fields."""
    cls = kind.cls
    hooks = [
        name for name in ("__setattr__", "__getattribute__") if written_in(cls, name, e.observed)
    ]
    own = (each for each in cls.__mro__ if "_fields" not in vars(each))
    hooks += ("__new__" for each in own if isinstance(vars(each).get("__new__"), staticmethod))
    for name in kind.fields:
        found = inspect.getattr_static(cls, name, None)
        if inspect.isdatadescriptor(found) and type(found).__name__ not in _PLAIN_FIELDS:
            hooks.append(f"descriptor for '{name}'")
    if hooks:
        raise CompileError(
            f"{cls.__name__} has its own {hooks[0]}, which a kernel cannot follow",
            "do that work in a plain function or method",
        )


def construct(
    e: Emitter, kind: Struct, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    _check_plain(e, kind)
    cls, own = kind.cls, written_in(kind.cls, "__init__", e.observed)
    if kind.is_tuple:
        values = bind(cls.__name__, inspect.signature(cls.__new__), [NONE, *args], kwargs)
    else:
        values = _defaults(e, kind, {}) if own else _initial(e, cls, args, kwargs)
    instance = _instance(e, Struct(cls, unfinished=not kind.is_tuple), values)
    if own:
        e.caller(e, Static(own), [instance, *args], kwargs)
    elif not kind.is_tuple:
        _post_init(e, cls, instance, values)
    # A field that is assigned only while the instance is being made needs no cell afterwards.
    items = (
        cells.read(e, item)
        if isinstance(item, Tuple) and isinstance(item.kind, Cell) and (kind, name) not in e.learned
        else item
        for name, item in zip(kind.fields, instance.items, strict=True)
    )
    return tuple_of(tuple(items), kind)


def initialise(e: Emitter, cls: Static, instance: Tuple, /, *args: Value, **kwargs: Value) -> Value:
    """A dataclass's generated `__init__`, called on an instance that exists."""
    values = _initial(e, cls.value, args, kwargs)
    for name in (each for each in Struct(cls.value).fields if each in values):
        force_field(e, instance, name, values[name])
    _post_init(e, cls.value, instance, values)
    return NONE


def _initial(
    e: Emitter, cls: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> dict[str, Value]:
    takes = inspect.signature(
        cls.__init__ if cls.__init__ is not object.__init__ else lambda _: None
    )
    takes = takes.replace(parameters=[*takes.parameters.values()][1:])
    values = bind(cls.__name__, takes, args, kwargs)
    return {**values, **_defaults(e, Struct(cls), takes.bind(*args, **kwargs).arguments)}


def _post_init(e: Emitter, cls: Any, instance: Tuple, values: Mapping[str, Value]) -> None:
    if "__post_init__" in getattr(getattr(cls.__init__, "__code__", None), "co_names", ()):
        # The `InitVar`s, as they were declared.
        names = (name for name in cls.__dataclass_fields__ if name not in Struct(cls).fields)
        after = written_in(user_class(instance), "__post_init__", e.observed)
        e.call(after, instance, *(values[name] for name in names if name in values))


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
    taken = (name for name in inspect.signature(kind.cls).parameters if name in kind.fields)
    kept = {name: field(e, instance, name) for name in taken if name not in changes}
    return construct(e, Struct(kind.cls), (), {**kept, **changes})


def field(e: Emitter, instance: Tuple, name: str) -> Value:
    assert isinstance(instance.kind, Struct)
    item = instance.items[instance.kind.fields.index(name)]
    value = cells.read(e, item) if isinstance(item, Tuple) and isinstance(item.kind, Cell) else item
    if value == UNSET:
        raise CompileError(f"the field '{name}' is read before it is assigned", "give it a default")
    return value


def shallow_copy(e: Emitter, value: Value) -> Value:
    if not (isinstance(value, Tuple) and isinstance(kind := value.kind, Struct)):
        return value
    return _instance(e, Struct(kind.cls), {name: field(e, value, name) for name in kind.fields})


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
    if isinstance(kind := value.kind, Struct) and not kind.is_tuple:
        return _instance(e, kind, dict(zip(kind.fields, value.items, strict=True)))
    return value


def compared_fields(e: Emitter, instance: Tuple, cls: Any) -> Tuple:
    names = (each.name for each in dataclasses.fields(cls) if each.compare)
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
    force_field(e, instance, name, value)


def force_field(e: Emitter, instance: Tuple, name: str, value: Value) -> None:
    """Assign it even if it is frozen, as `object.__setattr__` does."""
    kind = instance.kind
    assert isinstance(kind, Struct)
    subject = f"'{kind.cls.__name__}.{name}'"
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
