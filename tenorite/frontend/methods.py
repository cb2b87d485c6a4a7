"""Finds the special methods that a user's class defines."""

import collections
import dataclasses
import enum
import inspect
from types import FunctionType

from tenorite.frontend.observations import Observations
from tenorite.frontend.values import Tuple, Value
from tenorite.lang.kinds import Choice, Struct
from tenorite.lang.types import Static

_GENERATORS = {"<string>", collections.__file__, dataclasses.__file__, enum.__file__}
"""Where the methods come from that Python writes for a class. The compiler has its own."""


def user_class(value: Value) -> type | None:
    """The class of a struct, or of an enum's member."""
    if isinstance(value, Tuple):
        return value.kind.cls if isinstance(value.kind, Struct | Choice) else None
    is_member = isinstance(value, Static) and isinstance(value.value, enum.Enum)
    return type(value.value) if isinstance(value, Static) and is_member else None


def is_generated(method: FunctionType) -> bool:
    return inspect.unwrap(method).__code__.co_filename in _GENERATORS


def overrides(right: Value, left: Value) -> bool:
    """Python asks the right operand first if its class derives from the left's."""
    derived, base = user_class(right), user_class(left)
    return bool(derived and base and derived is not base and issubclass(derived, base))


def written_in(cls: type | None, name: str, observed: Observations) -> FunctionType | None:
    if cls:
        observed.attribute(cls, name)
    # By the class's own dictionaries: `getattr` would find the metaclass's `__len__`.
    owner = next((each for each in getattr(cls, "__mro__", ()) if name in vars(each)), None)
    if owner is None or not isinstance(method := vars(owner)[name], FunctionType):
        return None
    if is_generated(method):
        return None
    return method


def how_to_define(cls: type, method: str) -> str:
    """The hint for an operator that a class lacks. Our own classes say what to use instead."""
    return getattr(cls, "_operator_hint", f"define __{method}__ in {cls.__name__}")
