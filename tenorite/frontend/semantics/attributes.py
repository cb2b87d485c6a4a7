"""Attributes of every kind of value."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from tenorite.capture.guards import MISSING
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.special_methods import (
    find_method,
    hook_error,
    is_generated,
    refuse_hooks,
    user_class,
)
from tenorite.frontend.core.values import (
    Aggregate,
    Dynamic,
    Value,
    array_type,
    items_as,
    type_of,
    vector_type,
)
from tenorite.frontend.semantics import arrays, complexes, indexing, records, structs
from tenorite.frontend.semantics.indexing import Place
from tenorite.frontend.syntax.hints import advice_on_arrays, suggestion
from tenorite.lang.threads import Coordinates
from tenorite.types.aggregates import LIST, EnumKind, Field, Partial, Struct, Super
from tenorite.types.core import BOOL, INT, Static, class_of, kind_of, number_type

_NUMBER_METHODS: dict[str, object] = {
    "conjugate": np.conjugate,
    "conj": np.conjugate,
    "clip": np.clip,
    "round": np.round,
    "astype": np.astype,
    "item": np.generic.item,
    "bit_count": int.bit_count,
    "bit_length": int.bit_length,
    "is_integer": float.is_integer,
}
_ARRAY_ATTRIBUTES = "shape", "size", "ndim", "dtype", "itemsize", "nbytes", "T", "reshape"
_OF_RANK_0: dict[str, Value] = {"shape": Aggregate(()), "ndim": Static(0), "size": Static(1)}
"""NumPy's scalars have these."""


def _bound(function: object, first: Value) -> Value:
    return Aggregate((Static(function), first), Partial())


def get(e: Emitter, base: Value, name: str, spelling: str = "") -> Value:
    if found := e.hooks.field(e, base, name):
        return found
    base = e.unwrap_optional(base, AttributeError)
    if isinstance(base, Static):
        return _of_constant(e, base, name, spelling)
    if isinstance(base, Aggregate) and isinstance(kind := base.kind, Struct | EnumKind | Super):
        return _of_instance(e, base, kind, name)
    if array_type(base) or items_as(base, Field):
        return _of_array(e, base, name)
    if found := _of_number(e, base, name):
        return found
    if kind_of(base) is LIST:
        raise CompileError(
            f"a list in a kernel is fixed, so it has no '{name}'",
            "for items that change, make an array with tn.local",
        )
    raise _missing(
        str(type_of(base)),
        name,
        (),
        advice_on_arrays(name) if name == "view" or vector_type(base) else "",
    )


def _missing(subject: str, name: str, known: Iterable[str], otherwise: str = "") -> CompileError:
    hint = suggestion(name, known) or otherwise
    error = CompileError(f"{subject} has no attribute '{name}'", hint)
    error.python_error = AttributeError  # which `getattr` and `hasattr` look for
    return error


def _of_constant(e: Emitter, base: Static, name: str, spelling: str) -> Value:
    if isinstance(base.value, Coordinates) and name in ("x", "y", "z"):
        return e.op(mir.CoordinateOp, INT, which=f"{base.value.name}.{name}")
    if table_type(base) and name not in ("shape", "size", "ndim", "dtype"):
        return _of_array(e, e.decay(base), name)
    if name in _NUMBER_METHODS and number_type(base) and not user_class(base):
        return _bound(_NUMBER_METHODS[name], base)
    if (host := e.guards.attribute(base.value, name)) is MISSING:
        raise _missing(spelling or str(base), name, dir(base.value))
    return e.lift(host, name)


def _of_number(e: Emitter, base: Value, name: str) -> Value | None:
    is_complex, vector = complexes.is_complex(base), vector_type(base)
    parts = complexes.parts(base)
    if not (of := vector.element if vector else number_type(type_of(parts[0]))):
        return None
    if name == "real" or (name == "imag" and is_complex):
        return parts[name == "imag"]
    if name == "imag":
        return e.coerce(Static(0), vector) if vector else e.cast(Static(0), of)
    if name == "dtype":
        return Static(np.dtype(class_of(of.sized, is_complex)))
    if not (vector or of.weak or of is BOOL):
        if name in ("itemsize", "nbytes"):
            return Static(of.size * (1 + is_complex))
        if name in _OF_RANK_0:
            return _OF_RANK_0[name]
    return _bound(_NUMBER_METHODS[name], base) if name in _NUMBER_METHODS else None


def _field_place(e: Emitter, base: Value, name: str) -> Place | None:
    if (viewed := records.as_field(base)) is None:
        return None
    array, field = viewed
    is_record = isinstance(base, Aggregate) and not arrays.type_of_array(array).rank
    if name in _ARRAY_ATTRIBUTES and not (is_record and name in (field.dtype.names or ())):
        return None
    return indexing.field_place(e, array, records.member(field, name))


def _of_array(e: Emitter, base: Value, name: str) -> Value:
    if found := _field_place(e, base, name):
        return found.get()
    array, field = records.as_field(base) or (e.materialise(base), None)
    of = arrays.type_of_array(array)
    inner = field.dtype.shape if field else ()
    if name in ("itemsize", "nbytes"):
        itemsize = Static((field or of.element).dtype.base.itemsize)
        count = _of_array(e, base, "size") if name == "nbytes" else Static(1)
        return arrays.product(e, [count, itemsize])
    if name in ("shape", "size"):
        sizes: tuple[Value, ...] = (
            *(arrays.size(e, array, axis) for axis in range(of.rank)),
            *map(Static, inner),
        )
        return Aggregate(sizes) if name == "shape" else e.materialise(arrays.product(e, sizes))
    if name in ("ndim", "dtype"):
        return Static(of.rank + len(inner) if name == "ndim" else (field or of.element).dtype.base)
    if isinstance(base, Dynamic) and name in ("T", "real"):
        return arrays.permute(e, array, tuple(range(of.rank))[::-1]) if name == "T" else base
    if isinstance(base, Dynamic) and name == "reshape":
        return _bound(np.reshape, base)
    hint = advice_on_arrays(name) or f"an array has {', '.join(_ARRAY_ATTRIBUTES)}"
    if isinstance(base, Aggregate) and name in _ARRAY_ATTRIBUTES:
        hint = "a packed field has none; make the dtype with align=True"
    raise _missing(str(type_of(base)), name, (), hint)


def _in_class(e: Emitter, classes: Sequence[type], name: str) -> Any:
    if classes:
        e.guards.attribute(classes[0], name)
    return next((vars(each)[name] for each in classes if name in vars(each)), MISSING)


def _of_instance(e: Emitter, base: Aggregate, kind: Struct | EnumKind | Super, name: str) -> Value:
    instance = base.items[0] if isinstance(kind, Super) else base
    host = getattr(instance, "value", None)
    cls = user_class(instance) or (host if isinstance(host, type) else type(host))
    if not issubclass(cls, kind.cls):
        raise CompileError(
            f"super() needs an instance of {kind.cls.__name__}, not {type_of(instance)}"
        )
    refuse_hooks(cls, ["__getattribute__"], e.guards)
    if isinstance(kind, Struct) and name in kind.fields:
        return structs.field(e, base, name)
    if name == "__class__" and not any(name in vars(each) for each in cls.__mro__[:-1]):
        return Static(cls)
    if isinstance(kind, Struct) and kind.is_tuple and name == "_replace":
        if not find_method(cls, name, e.guards):
            return _bound(dataclasses.replace, base)
    classes = cls.__mro__[cls.__mro__.index(kind.cls) + isinstance(kind, Super) :]
    match found := _in_class(e, classes, name):
        case FunctionType() if name == "__init__" and is_generated(found):
            owner = next(each for each in classes if name in vars(each))
            return Aggregate((Static(structs.initialise), Static(owner), instance), Partial())
        case FunctionType():
            return _bound(found, instance)
        case property(fget=getter) if getter and type(found).__get__ is property.__get__:
            return e.call(getter, instance)
        case functools.cached_property():
            raise CompileError(
                "an instance has nowhere to keep a cached_property", "use @property, or a field"
            )
        case staticmethod():
            return Static(found.__func__)
        case classmethod():
            return _bound(found.__func__, Static(cls))
    if isinstance(kind, EnumKind):
        return _of_member(e, base, kind, name)
    if found is MISSING:
        refuse_hooks(cls, ["__getattr__"], e.guards)
        raise _missing(cls.__name__, name, (*dir(cls), *getattr(kind, "fields", ())))
    if hasattr(type(found), "__get__"):
        raise hook_error(cls, f"{type(found).__name__} for '{name}'")
    return e.lift(found, name)


def _of_member(e: Emitter, base: Aggregate, kind: EnumKind, name: str) -> Value:
    """An attribute of an enum's member that is chosen at run time."""
    cls = kind.cls
    if kind.is_flag:
        if found := base.items[0] if name == "value" else _of_number(e, base.items[0], name):
            return found
        if not hasattr(cls(0), name):
            raise _missing(cls.__name__, name, dir(cls))
    elif len({hasattr(member, name) for member in cls}) > 1:
        raise CompileError(
            f"only some members of {cls.__name__} have '{name}'", "give it to every member"
        )
    return e.map_members(base, lambda member: _of_constant(e, Static(member), name, cls.__name__))


def place(e: Emitter, base: Value, name: str) -> Place:
    base = e.unwrap_optional(base, AttributeError)

    def assign(value: Value) -> None:
        if e.hooks.set_field(e, base, name, value):
            return
        if isinstance(base, Aggregate) and isinstance(kind := base.kind, Struct):
            refuse_hooks(kind.cls, ["__setattr__"], e.guards)
            if name in kind.fields:
                return structs.set_field(e, base, name, value)
            found = _in_class(e, kind.cls.__mro__, name)
            is_property = isinstance(found, property) and type(found).__set__ is property.__set__
            if not (is_property and found.fset):
                hint = suggestion(name, kind.fields) or "declare it as a field of the class"
                raise CompileError(f"{kind.cls.__name__} has no field '{name}' to assign", hint)
            e.call(found.fset, base, value)
        else:
            raise CompileError(
                f"an attribute of {type_of(base)} cannot be assigned in a kernel",
                "use a variable, an array's element, or a field of a dataclass",
            )

    is_field = isinstance(kind := kind_of(base), Struct) and name in kind.fields
    return _field_place(e, base, name) or Place(
        functools.partial(get, e, base, name), assign, is_field
    )
