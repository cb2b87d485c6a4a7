"""Whether a `tn.comptime` expression gives the same in any process where its names do."""

import ast
import builtins
import math
from collections.abc import Mapping
from enum import Enum
from types import FunctionType, ModuleType, NoneType, SimpleNamespace

import numpy as np

from tenorite.frontend.observations import is_ours

_FUNCTIONS = """abs all any bin bool chr complex dict divmod enumerate filter float format hex int
    isinstance issubclass len list map max min ord pow range repr reversed round sorted str sum
    tuple type zip"""
_PURE = {id(getattr(builtins, name)) for name in _FUNCTIONS.split()}
_PURE |= {id(math), *map(id, filter(callable, vars(math).values()))}
_NUMPY = "arange array dtype finfo iinfo issubdtype linspace ones result_type zeros".split()
_DATA = NoneType, bool, int, float, complex, str, bytes, range, SimpleNamespace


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
                _is_closed(value) or (isinstance(value, Enum) and member in ("name", "value"))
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
    is_numpys = isinstance(value, np.number | np.bool_ | np.dtype | np.ufunc)
    return type(value) in _DATA or is_numpys or id(value) in _PURE
