"""Named tuples and dataclasses.

An instance is an aggregate of its fields. A field that is assigned has to be a cell, so that every
copy of the aggregate sees the change. Which fields those are is inferred for each *origin*: a class
and a place in the source that constructs it. See `core/inference.py`.
"""

import dataclasses
import inspect
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from tenorite.capture.guards import is_ours
from tenorite.errors import CompileError
from tenorite.frontend.core.arguments import annotated, bind
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.special_methods import find_method, hook_error, refuse_hooks, user_class
from tenorite.frontend.core.values import (
    NONE,
    UNSET,
    Aggregate,
    Value,
    array_type,
    is_immutable,
    tuple_of,
    type_error,
)
from tenorite.frontend.semantics import cells
from tenorite.frontend.syntax.hints import advice_on_arrays
from tenorite.types.aggregates import Cell, Closure, Partial, Struct
from tenorite.types.annotations import field_patterns
from tenorite.types.core import Static, kind_of
from tenorite.types.reflection import signature_of

_PLAIN_FIELDS = "member_descriptor", "_tuplegetter"
_PICKLING = "__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__getnewargs__"
"""`copy` goes through these if a class has no method of its own for it."""


def _fitted(e: Emitter, kind: Struct, name: str, value: Value) -> Value:
    if value in (NONE, UNSET) or not e.hooks.reads_annotations:
        return value
    pattern = field_patterns(kind)[kind.fields.index(name)]
    return annotated(e, pattern, value, f"'{kind.cls.__name__}.{name}'", yields=True)


def _instance(
    e: Emitter, cls: type, values: Mapping[str, Value], unfinished: bool = False
) -> Aggregate:
    kind, origin, items = Struct(cls), (cls, e.location), []
    assigned = e.facts.assigned_fields
    for name in kind.fields:
        value = _fitted(e, kind, name, values.get(name, UNSET))
        is_assigned = (origin, name) in assigned or (unfinished and (cls, name) in assigned)
        if is_assigned and cells.can_hold(value):
            value = cells.make(e, [origin], f"{cls.__name__}.{name}", value)
        items.append(value)
    origins = [origin] if e.facts.tracks_origins(cls) else []
    return tuple_of(items, Struct(cls, unfinished, frozenset(origins)))


def _check_plain(e: Emitter, kind: Struct) -> None:
    """A kernel would pass by whatever hooks the life of an instance, or its fields."""
    cls = kind.cls
    refuse_hooks(cls, ("__setattr__", "__getattribute__", "__del__"), e.guards)
    refuse_hooks(type(cls), ["__call__"], e.guards)
    own = (each for each in cls.__mro__ if "_fields" not in vars(each))
    if any(isinstance(vars(each).get("__new__"), staticmethod) for each in own):
        raise hook_error(cls, "__new__")
    for name in kind.fields:
        found = inspect.getattr_static(cls, name, None)
        if inspect.isdatadescriptor(found) and type(found).__name__ not in _PLAIN_FIELDS:
            raise hook_error(cls, f"descriptor for '{name}'")
    if inspect.isabstract(cls) and not kind.is_tuple:
        raise CompileError(f"{cls.__name__} is abstract, so it has no instances", "make a subclass")


def construct(
    e: Emitter, kind: Struct, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    _check_plain(e, kind)
    cls, own = kind.cls, find_method(kind.cls, "__init__", e.guards)
    if kind.is_tuple:
        values = bind(cls.__name__, signature_of(cls.__new__), [NONE, *args], kwargs)
    else:
        values = _defaults(e, kind, None) if own else _initial(e, cls, args, kwargs)
    instance = _instance(e, cls, values, unfinished=not kind.is_tuple)
    if own:
        e.caller(e, Static(own), [instance, *args], kwargs)
    elif not kind.is_tuple:
        _post_init(e, cls, instance, values)
    # A field that is assigned only while the instance is being made needs no cell afterwards.
    items = (
        item if ((cls, e.location), name) in e.facts.assigned_fields else _load(e, instance, name)
        for name, item in zip(kind.fields, instance.items, strict=True)
    )
    assert isinstance(instance.kind, Struct)
    return tuple_of(tuple(items), dataclasses.replace(instance.kind, unfinished=False))


def _cell(e: Emitter, instance: Aggregate, name: str) -> Aggregate | None:
    """Return a field's cell; or a stand-in, if this walk has learned that it needs one."""
    kind = instance.kind
    assert isinstance(kind, Struct)
    item = instance.items[kind.fields.index(name)]
    if isinstance(item, Aggregate) and isinstance(item.kind, Cell):
        return item
    if e.facts.is_stale:
        owners = [*kind.origins, *[kind.cls] * kind.unfinished]
        if any((owner, name) in e.facts.assigned_fields for owner in owners):
            if cells.can_hold(item):
                return cells.make(e, kind.origins or owners, f"{kind.cls.__name__}.{name}", item)
    return None


def _load(e: Emitter, instance: Aggregate, name: str) -> Value:
    assert isinstance(instance.kind, Struct)
    cell = _cell(e, instance, name)
    return cells.read(e, cell) if cell else instance.items[instance.kind.fields.index(name)]


def initialise(
    e: Emitter, cls: Static, instance: Aggregate, /, *args: Value, **kwargs: Value
) -> Value:
    """A dataclass's generated `__init__`, called on an instance that exists."""
    values = _initial(e, cls.value, args, kwargs)
    for name in (each for each in Struct(cls.value).fields if each in values):
        force_field(e, instance, name, values[name])
    _post_init(e, cls.value, instance, values)
    return NONE


def _initial(
    e: Emitter, cls: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> dict[str, Value]:
    takes = signature_of(cls.__init__ if cls.__init__ is not object.__init__ else lambda _: None)
    takes = takes.replace(parameters=[*takes.parameters.values()][1:])
    values = bind(cls.__name__, takes, args, kwargs)
    defaults = _defaults(e, Struct(cls), takes.bind(*args, **kwargs).arguments)
    if inspect.isfunction(init := e.guards.attribute(cls, "__init__")) and not is_ours(cls):
        e.guards.declaration(init)
    # A plain default comes from `__init__`, which may have been given others since.
    for field in dataclasses.fields(cls):
        if (
            field.name in defaults
            and field.name in values
            and field.default is not dataclasses.MISSING
        ):
            defaults[field.name] = e.lift(takes.parameters[field.name].default)
    return {**values, **defaults}


def _post_init(e: Emitter, cls: Any, instance: Aggregate, values: Mapping[str, Value]) -> None:
    if "__post_init__" in getattr(getattr(cls.__init__, "__code__", None), "co_names", ()):
        # The `InitVar`s, as they were declared.
        names = (name for name in cls.__dataclass_fields__ if name not in Struct(cls).fields)
        after = find_method(user_class(instance), "__post_init__", e.guards)
        e.call(after, instance, *(values[name] for name in names if name in values))


def _defaults(e: Emitter, kind: Struct, given: Mapping[str, Value] | None) -> dict[str, Value]:
    """`given` is None if no generated `__init__` runs."""
    found = {}
    for each in dataclasses.fields(kind.cls):
        if given and each.name in given:
            continue
        if each.default_factory is not dataclasses.MISSING:
            found[each.name] = e.call(each.default_factory)
        elif each.default is not dataclasses.MISSING:
            # What no `__init__` assigns is read from the class, where a subclass may override it.
            inherited = e.guards.attribute(kind.cls, each.name)
            assigned = (each.init and given is not None) or inspect.isdatadescriptor(inherited)
            found[each.name] = e.lift(each.default if assigned else inherited)
    return found


def replaced(e: Emitter, instance: Value, /, **changes: Value) -> Value:
    """`dataclasses.replace`, and a named tuple's `_replace`."""
    if not (isinstance(instance, Aggregate) and isinstance(kind := instance.kind, Struct)):
        raise type_error(instance, "replace() needs a dataclass or a named tuple, not {}")
    taken = (name for name in signature_of(kind.cls).parameters if name in kind.fields)
    kept = {name: field(e, instance, name) for name in taken if name not in changes}
    return construct(e, Struct(kind.cls), (), {**kept, **changes})


def field(e: Emitter, instance: Aggregate, name: str) -> Value:
    if (value := _load(e, instance, name)) == UNSET:
        raise CompileError(f"the field '{name}' is read before it is assigned", "give it a default")
    return value


def copy_of(e: Emitter, value: Value, deep: bool) -> Value:
    if array_type(value):
        raise CompileError("an array cannot be copied into new memory", advice_on_arrays("copy"))
    cls = type(value.value) if isinstance(value, Static) else user_class(value)
    if not (isinstance(value, Static) and is_immutable(value.value) and not user_class(value)):
        if not deep and (own := find_method(cls, "__copy__", e.guards)):
            return e.call(own, value)
        refuse_hooks(cls, ("__deepcopy__",) * deep + _PICKLING, e.guards)
    if not isinstance(value, Aggregate):
        return value
    if deep:
        _check_unshared(e, value, set())
    if not isinstance(kind := value.kind, Struct):
        whole = deep and not isinstance(kind, Closure | Partial)
        return value.map(lambda item: copy_of(e, item, deep)) if whole else value
    fields = {name: field(e, value, name) for name in kind.fields}
    return _instance(
        e,
        kind.cls,
        {name: copy_of(e, each, deep) if deep else each for name, each in fields.items()},
    )


def _check_unshared(e: Emitter, value: Value, origins: set[Hashable]) -> None:
    """`deepcopy` copies an instance once however often it is met, but here it has no identity."""
    if isinstance(value, Aggregate) and not isinstance(kind := value.kind, Closure | Partial):
        if isinstance(kind, Struct) and not kind.is_frozen and kind.cls in e.facts.mutated_classes:
            if not origins.isdisjoint(kind.origins):
                raise CompileError(
                    f"deepcopy() cannot tell whether two {kind.cls.__name__}s here are one",
                    "copy each on its own",
                )
            origins |= kind.origins
        for item in value.items:
            _check_unshared(e, item, origins)


def snapshot(e: Emitter, value: Value) -> Value:
    """With what each cell now holds in its place, so that it can go to another thread."""
    if not isinstance(value, Aggregate):
        return value
    return cells.read(e, value) if isinstance(value.kind, Cell) else value.map(partial(snapshot, e))


def copied(e: Emitter, value: Value) -> Value:
    """New instances from a snapshot."""
    if not isinstance(value, Aggregate):
        return value
    value = value.map(partial(copied, e))
    if isinstance(kind := value.kind, Struct) and not kind.is_tuple:
        return _instance(e, kind.cls, dict(zip(kind.fields, value.items, strict=True)))
    return value


def compared_fields(e: Emitter, instance: Aggregate, cls: Any) -> Aggregate:
    names = (each.name for each in dataclasses.fields(cls) if each.compare)
    return Aggregate(tuple(field(e, instance, name) for name in names))


def set_field(e: Emitter, instance: Aggregate, name: str, value: Value) -> None:
    kind = instance.kind
    assert isinstance(kind, Struct)
    subject = f"'{kind.cls.__name__}.{name}'"
    if kind.is_frozen:
        copy = "._replace(...)" if kind.is_tuple else "dataclasses.replace(...)"
        raise CompileError(
            f"{subject} is frozen, so it cannot be assigned", f"make a copy with {copy}"
        )
    force_field(e, instance, name, value)


def force_field(e: Emitter, instance: Aggregate, name: str, value: Value) -> None:
    """Assign it even if it is frozen, as `object.__setattr__` does."""
    kind = instance.kind
    assert isinstance(kind, Struct)
    subject = f"'{kind.cls.__name__}.{name}'"
    item = instance.items[kind.fields.index(name)]
    if not isinstance(kind_of(item), Cell):
        if not cells.can_hold(item):
            raise cells.cannot_hold_error(subject)
        if not kind.unfinished:
            if not e.facts.tracks_origins(kind.cls):
                e.facts.start_tracking_origins(kind.cls)
            e.facts.mutated_classes.add(kind.cls)
            if not kind.origins:
                raise CompileError(
                    f"{subject} cannot be assigned in an argument or a global, "
                    "which all threads share",
                    "change a copy, from copy.deepcopy(...) or dataclasses.replace(...); "
                    "or write to an array",
                )
        e.facts.assign_field([kind.cls] if kind.unfinished else kind.origins, name)
    cell = _cell(e, instance, name)
    assert cell is not None
    cells.write(e, cell, _fitted(e, Struct(kind.cls), name, value), subject)
