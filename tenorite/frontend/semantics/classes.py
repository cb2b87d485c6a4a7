"""The Python class of a value: `type`, `isinstance`, and calling an enum."""

import abc
import typing
from enum import Enum
from functools import partial
from types import FunctionType, MethodType, UnionType
from typing import Any

import numpy as np

from tenorite.errors import CompileError
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter, literal, number_of
from tenorite.frontend.core.special_methods import has_own_lookup, hook_error
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Value,
    array_type,
    items_as,
    type_of,
    viewed,
)
from tenorite.frontend.semantics import flags
from tenorite.frontend.semantics.comparisons import compare
from tenorite.frontend.semantics.operators import any_of
from tenorite.frontend.syntax.purity import run_guarded
from tenorite.lang.arrays import AnyArray
from tenorite.lang.vector import Vector
from tenorite.types import aggregates
from tenorite.types.aggregates import Closure, EnumKind, Field, Partial, Struct
from tenorite.types.core import INT, ArrayType, Scalar, Static, VectorType, class_of, number_type


def python_class(value: Value) -> type:
    match of := type_of(value):
        case Static():
            return type(of.value)
        case Scalar():
            return class_of(of)
        case ArrayType():
            return np.ndarray
        case VectorType():
            return Vector
    match of.kind:
        case Struct(cls) | EnumKind(cls):
            flags.refuse_mixed(cls, "its class")
            return cls
        case Closure():
            return FunctionType
        case Field():
            return np.ndarray if (array := array_type(viewed(value))) and array.rank else np.void
        case aggregates.COMPLEX if part := number_type(of.items[0]):
            return class_of(part, is_complex=True)
        case None | aggregates.LIST | aggregates.SLICE | aggregates.RANGE:
            return {
                None: tuple,
                aggregates.LIST: list,
                aggregates.SLICE: slice,
                aggregates.RANGE: range,
            }[of.kind]
    raise CompileError(f"the class of {of} is known only at run time", "use isinstance(...)")


def is_instance(e: Emitter, value: Value, classes: object) -> Value:
    if parts := items_as(value, aggregates.OPTIONAL):
        return e.select(parts[0], *(is_instance(e, each, classes) for each in (parts[1], NONE)))
    try:
        return Static(_is_instance(e, value, classes))
    except TypeError:
        raise CompileError(
            f"isinstance() needs a class or a tuple of them, not {classes!r}"
        ) from None


_STANDARD_TESTS = [cls.__instancecheck__ for cls in (type, abc.ABCMeta, type(typing.Protocol))]
"""These ask only about an instance's class."""


def _is_instance(e: Emitter, value: Value, classes: Any) -> bool:
    if isinstance(classes, tuple | UnionType) or typing.get_origin(classes) is typing.Union:
        options = classes if isinstance(classes, tuple) else typing.get_args(classes)
        return any(_is_instance(e, value, option) for option in options)
    if isinstance(classes, type) and issubclass(classes, AnyArray):
        array = array_type(value) or table_type(value)
        return bool(array and array.rank == classes.ndim)
    if isinstance(classes, type) and type(classes).__instancecheck__ not in _STANDARD_TESTS:
        if not isinstance(value, Static):
            raise hook_error(type(classes), "__instancecheck__")
        return run_guarded(e.guards, "isinstance()", isinstance, value.value, classes)
    if flags.class_of(value) is aggregates.IntOrFlag and not issubclass(classes, Enum):
        return issubclass(int, classes)
    # A kernel holds a bound method as it holds a partial.
    possible = (MethodType, partial) if items_as(value, Partial) else (python_class(value),)
    answers = {run_guarded(e.guards, "issubclass()", issubclass, cls, classes) for cls in possible}
    if len(answers) > 1:
        raise CompileError("a kernel cannot tell a partial from a bound method", "drop this test")
    return answers.pop()


def _look_up(cls: type[Enum], value: object) -> tuple[Enum | None, str]:
    """Return a member, or else None and the text of the error."""
    try:
        return cls(value), ""
    except ValueError as error:
        return None, str(error)


def member_with(e: Emitter, cls: type[Enum], value: Value) -> Value:
    """`Color(code)`"""
    if isinstance(value, Static):
        member, failure = run_guarded(e.guards, "this look-up", _look_up, cls, value.value)
        if member is None:
            raise e.fail(ValueError, literal(failure))
        return Static(member)
    if isinstance(value, Aggregate) and value.kind == EnumKind(cls):
        return value
    kind = aggregates.enum_kind_of(next(iter(cls), None))
    if kind and kind.is_flag:
        return flags.from_integer(e, cls, value)
    if (
        kind is None
        or has_own_lookup(cls)
        or not all(number_type(Static(each.value)) for each in cls)
    ):
        raise CompileError(
            f"a member of {cls.__name__} cannot be looked up at run time",
            "use an Enum of numbers, with no _missing_; or compute with the integers",
        )
    number_of(value, f"{cls.__name__}()")
    matches = {each: compare(e, "==", value, Static(each.value)) for each in cls}
    message = f"{{}} is not a valid {literal(cls.__name__)}"
    e.check(any_of(e, matches.values()), ValueError, message, value)
    if all(
        type(member.value) is int and member.value == code for member, code in kind.codes.items()
    ):
        return Aggregate((e.cast(value, INT),), kind)
    code: Value = Static(0)
    for member, found in matches.items():
        code = e.select(found, Static(kind.codes[member]), code)
    return Aggregate((e.materialise(code),), kind)
