"""The Python class of a value: `type`, `isinstance`, and calling an enum."""

from enum import Enum
from types import FunctionType

import numpy as np

from tenorite.errors import CompileError
from tenorite.frontend.comparisons import compare
from tenorite.frontend.emitter import Emitter, literal, number_of
from tenorite.frontend.operators import any_of
from tenorite.frontend.purity import is_inert
from tenorite.frontend.values import NONE, Tuple, Value, items_as, type_of
from tenorite.lang import kinds
from tenorite.lang.arrays import AnyArray
from tenorite.lang.kinds import Choice, Closure, Field, Partial, Struct
from tenorite.lang.types import INT, ArrayType, Scalar, Static, VectorType, class_of, number_type
from tenorite.lang.vector import Vector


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
        case Struct(cls) | Choice(cls):
            return cls
        case Closure() | Partial():
            return FunctionType
        case Field():
            return np.void
        case kinds.COMPLEX if part := number_type(of.items[0]):
            return class_of(part, is_complex=True)
        case None | kinds.LIST | kinds.SLICE | kinds.RANGE:
            return {None: tuple, kinds.LIST: list, kinds.SLICE: slice, kinds.RANGE: range}[of.kind]
    raise CompileError(f"the class of {of} is known only at run time", "use isinstance(...)")


def is_instance(e: Emitter, value: Value, classes: object) -> Value:
    if parts := items_as(value, kinds.OPTIONAL):
        return e.select(parts[0], *(is_instance(e, each, classes) for each in (parts[1], NONE)))
    if isinstance(of := type_of(value), ArrayType) and isinstance(classes, type):
        if issubclass(classes, AnyArray):
            return Static(of.rank == classes.ndim)
    e.observed.is_complete &= is_inert(classes)
    try:
        return Static(issubclass(python_class(value), classes))  # type: ignore[arg-type]
    except TypeError:
        raise CompileError(
            f"isinstance() needs a class or a tuple of them, not {classes!r}"
        ) from None


def member_with(e: Emitter, cls: type[Enum], value: Value) -> Value:
    """`Color(code)`"""
    if isinstance(value, Static):
        e.observed.is_complete &= is_inert((cls, value.value))
        try:
            return Static(cls(value.value))
        except ValueError as error:
            raise e.fail(ValueError, literal(str(error))) from None
    if isinstance(value, Tuple) and value.kind == Choice(cls):
        return value
    kind = kinds.choice_of(next(iter(cls), None))
    hooked = getattr(cls._missing_, "__func__", None) is not vars(Enum)["_missing_"].__func__
    if kind is None or hooked or not all(number_type(Static(each.value)) for each in cls):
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
        return Tuple((e.convert(value, INT),), kind)
    code: Value = Static(0)
    for member, found in matches.items():
        code = e.select(found, Static(kind.codes[member]), code)
    return Tuple((e.leaf(code),), kind)
