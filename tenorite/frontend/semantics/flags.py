"""Operators on an `enum.IntFlag` whose value is known only at run time.

A variable that holds an `int` on some paths and a flag on others has the class `IntOrFlag`.
"""

import enum
from enum import IntFlag
from typing import Any

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import ZERO, number_type_of, require_integer
from tenorite.frontend.core.special_methods import has_own_lookup, user_class
from tenorite.frontend.core.values import Aggregate, Value
from tenorite.frontend.library import numbers
from tenorite.types.aggregates import EnumKind, IntOrFlag, enum_kind_of
from tenorite.types.core import BOOL, INT, Static

_OPS = {"&": mir.AndOp, "|": mir.OrOp, "^": mir.XorOp}


def class_of(value: Value) -> Any:
    """Return the value's class if it is an `IntFlag` that can exist at run time, or else None."""
    cls = user_class(value)
    fits_run_time = not isinstance(value, Static) or enum_kind_of(value.value)
    return cls if cls and issubclass(cls, IntFlag) and fits_run_time else None


def refuse_mixed(cls: object, operation: str) -> None:
    """Raise an error for a value that may be an `int` or a flag, where that matters."""
    if cls is IntOrFlag:
        raise CompileError(
            f"{operation} differs for an int and an IntFlag, and this may be either",
            "make it one on every path, with int(...) or with the flag's class",
        )


def from_integer(e: Emitter, cls: Any, value: Value) -> Value:
    """Compile `cls(value)`, which turns a negative number into the flags that it leaves set."""
    require_integer(value, f"{cls.__name__}()")
    if cls._boundary_ is not enum.KEEP or has_own_lookup(cls):
        raise CompileError(
            f"a {cls.__name__} cannot be made from an integer at run time",
            "give the class the default boundary and no _missing_, or compute with the integers",
        )
    bits = e.call(numbers.flag_value, e.implicit_cast(value, INT), Static(cls._all_bits_))
    return Aggregate((bits,), EnumKind(cls))


def combine(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    """Compile `&`, `|` or `^` if the result is a flag. Otherwise return None."""
    left, right = class_of(a), class_of(b)
    cls: Any = left or (right if number_type_of(a) is INT else None)
    if symbol not in _OPS or not cls or number_type_of(b) not in (INT, BOOL):
        return None
    result = e.op(_OPS[symbol], INT, e.implicit_cast(a, INT), e.implicit_cast(b, INT))
    if left is IntOrFlag and right:
        cls = right
    if cls is IntOrFlag and symbol != "&":
        operand = e.implicit_cast(b if left else a, INT)
        message = "what may be an int or a flag cannot take the negative operand {}"
        e.check(e.op(mir.CmpOp, BOOL, operand, ZERO, predicate="ge"), ValueError, message, operand)
    # Any other result may be negative or hold unknown bits, which the class must deal with.
    stays_valid = (
        cls is IntOrFlag or left is right or (symbol == "&" and cls._boundary_ is enum.KEEP)
    )
    return Aggregate((result,), EnumKind(cls)) if stays_valid else from_integer(e, cls, result)


def invert(e: Emitter, cls: Any, value: Value) -> Value:
    """Compile `~value`, which follows the class's `boundary`."""
    refuse_mixed(cls, "~")
    inverted = e.op(mir.NotOp, INT, value)
    if cls._boundary_ in (enum.KEEP, enum.EJECT):
        return from_integer(e, cls, inverted)
    mask = Static(cls._singles_mask_)
    return Aggregate((e.op(mir.AndOp, INT, inverted, mask),), EnumKind(cls))
