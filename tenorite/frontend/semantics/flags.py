"""Operators on an `IntFlag` whose value is known only at run time."""

import enum
from enum import IntFlag
from typing import Any

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, integer_of
from tenorite.frontend.core.special_methods import has_own_lookup, user_class
from tenorite.frontend.core.values import Aggregate, Value, type_of
from tenorite.frontend.library import numbers
from tenorite.types.aggregates import EnumKind, IntOrFlag, enum_kind_of
from tenorite.types.core import BOOL, INT, Static, number_type

_OPS = {"&": mir.AndOp, "|": mir.OrOp, "^": mir.XorOp}


def class_of(value: Value) -> Any:
    """The class of an `IntFlag`, or None."""
    cls = user_class(value)
    is_held = not isinstance(value, Static) or enum_kind_of(value.value)
    return cls if cls and issubclass(cls, IntFlag) and is_held else None


def refuse_mixed(cls: object, user: str) -> None:
    if cls is IntOrFlag:
        raise CompileError(
            f"{user} differs for an int and an IntFlag, and this may be either",
            "make it one on every path, with int(...) or with the flag's class",
        )


def from_integer(e: Emitter, cls: Any, value: Value) -> Value:
    """`cls(value)`, which turns a negative number into the flags that it leaves set."""
    integer_of(value, f"{cls.__name__}()")
    if cls._boundary_ is not enum.KEEP or has_own_lookup(cls):
        raise CompileError(
            f"a {cls.__name__} cannot be made from an integer at run time",
            "give the class the default boundary and no _missing_, or compute with the integers",
        )
    all_bits = Static(cls._all_bits_)
    return Aggregate(
        (e.call(numbers.flag_value, e.implicit_cast(value, INT), all_bits),), EnumKind(cls)
    )


def combine(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    """`a | b` and the like, if that gives a flag."""
    left, right = class_of(a), class_of(b)
    cls: Any = left or (right if number_type(type_of(a)) is INT else None)
    if symbol not in _OPS or not cls or number_type(type_of(b)) not in (INT, BOOL):
        return None
    result = e.op(_OPS[symbol], INT, e.implicit_cast(a, INT), e.implicit_cast(b, INT))
    if left is IntOrFlag and right:
        cls = right
    if cls is IntOrFlag:
        if symbol != "&":
            _check_not_negative(e, e.implicit_cast(b if left else a, INT))
        return Aggregate((result,), EnumKind(cls))
    stays_valid = left is right or (symbol == "&" and cls._boundary_ is enum.KEEP)
    return Aggregate((result,), EnumKind(cls)) if stays_valid else from_integer(e, cls, result)


def _check_not_negative(e: Emitter, operand: Value) -> None:
    holds = e.op(mir.CmpOp, BOOL, operand, Static(0), predicate="ge")
    message = "what may be an int or a flag cannot take the negative operand {}"
    e.check(holds, ValueError, message, operand)


def invert(e: Emitter, cls: Any, value: Value) -> Value:
    refuse_mixed(cls, "~")
    inverted = e.op(mir.NotOp, INT, value)
    if cls._boundary_ in (enum.KEEP, enum.EJECT):
        return from_integer(e, cls, inverted)
    known = Static(cls._singles_mask_)
    return Aggregate((e.op(mir.AndOp, INT, inverted, known),), EnumKind(cls))
