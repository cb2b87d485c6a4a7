"""Whether host code that a compile runs depends only on what the cache has seen of its inputs."""

import ast
import builtins
import enum
import math
from collections.abc import Mapping
from enum import Enum, EnumType
from types import FunctionType, ModuleType, NoneType, SimpleNamespace, UnionType
from typing import Any

import numpy as np

from tenorite.frontend.observations import is_ours

_FUNCTIONS = """abs all any bin bool chr complex dict divmod enumerate filter float format hex int
    isinstance issubclass len list map max min ord pow range repr reversed round sorted str sum
    tuple type zip"""
_PURE = {id(getattr(builtins, name)) for name in _FUNCTIONS.split()}
_PURE |= {id(math), *map(id, filter(callable, vars(math).values()))}
_NUMPY = "arange array dtype finfo iinfo issubdtype linspace ones result_type zeros".split()
_DATA = NoneType, bool, int, float, complex, str, bytes, range
_HOOKS = "__str__", "__repr__", "__format__", "_missing_", "__int__", "__float__", "__index__"


class Summary(SimpleNamespace):
    """Stands for a run-time value of which only `dtype` and `ndim` are read."""


def is_inert(value: object) -> bool:
    """Whether showing it, converting it or asking about its class runs no code of the user's."""
    if type(value) is tuple:
        return all(map(is_inert, value))
    if isinstance(value, Enum):
        return is_inert(type(value))
    if isinstance(value, EnumType):
        own = (vars(each) for each in value.__mro__ if each.__module__ not in ("enum", "builtins"))
        members: Any = value.__members__.values()
        is_plain = not any(
            name in each and _is_users(each[name]) for each in own for name in _HOOKS
        )
        return is_plain and all(is_inert(each.value) for each in members)
    if isinstance(value, UnionType):
        return is_inert(value.__args__)
    if isinstance(value, type):  # nothing can be registered with most
        return type(value) is type or is_ours(value) or value.__module__ == "numbers"
    return type(value) in _DATA or isinstance(value, np.number | np.bool_ | np.dtype)


def _is_users(method: Any) -> bool:
    code = getattr(getattr(method, "__func__", method), "__code__", None)
    return code is not None and code.co_filename != enum.__file__


def is_repeatable(expression: ast.expr, names: Mapping[str, object]) -> bool:
    """A user's own function or object could read anything: a file, a clock, another global."""
    attributes = [node for node in ast.walk(expression) if isinstance(node, ast.Attribute)]
    if any(node.attr.startswith("_") for node in attributes):
        return False
    members = {id(node.value): node.attr for node in attributes}
    for node in ast.walk(expression):
        if isinstance(node, ast.Name) and node.id in names:
            value, member = names[node.id], members.get(id(node), "")
            if value is np or (isinstance(value, ModuleType) and is_ours(value)):
                if not (member in _NUMPY or (member and _is_closed(getattr(value, member, np)))):
                    return False
            elif not (
                _is_closed(value)
                or (isinstance(value, Enum) and is_inert(value) and member in ("name", "value"))
            ):
                return False
    return True


def _is_closed(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_closed, value))
    if isinstance(value, type) and issubclass(value, np.generic):
        return True
    if isinstance(value, FunctionType):
        return is_ours(value) and not value.__closure__ and ".runtime." not in value.__module__
    if isinstance(value, np.ufunc):  # `frompyfunc` makes others
        return value is vars(np).get(value.__name__)
    is_numpys = isinstance(value, np.number | np.bool_ | np.dtype)
    return type(value) in (*_DATA, Summary) or is_numpys or id(value) in _PURE
