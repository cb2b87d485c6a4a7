"""The functions that users hand to operators."""

import operator
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from tenorite.errors import CompileError, LaunchError
from tenorite.jit import result_types
from tenorite.runtime.interface import ArrayArg
from tenorite.types.aggregates import COMPLEX
from tenorite.types.bytecode import global_names
from tenorite.types.core import (
    AggregateType,
    Scalar,
    Type,
    class_of,
    complex_named_by,
    complex_type,
    number_type,
    scalar_named_by,
    scalar_of,
)
from tenorite.types.host_values import WithGlobals, own_values


def checked(op: str, name: str, function: object) -> object:
    """A script's arrays are globals, and its lambdas should see them as a closure would."""
    if not callable(function):
        raise LaunchError(f"{op}: {name} must be a function, not {type(function).__name__}")
    return _lending(function, {})


def _lending(value: Any, seen: dict[FunctionType, Any]) -> Any:
    """The value itself, unless it is a function that reaches a global array."""
    if type(value) is FunctionType:
        if value not in seen:
            seen[value] = value  # for its recursive calls
            seen[value] = _with_globals(value, seen)
        return seen[value]
    if type(value) is partial and (inner := _lending(value.func, seen)) is not value.func:
        return partial(inner, *value.args, **value.keywords)
    if (
        type(value) is MethodType
        and (inner := _lending(value.__func__, seen)) is not value.__func__
    ):
        return MethodType(inner, value.__self__)
    return value


def _with_globals(function: FunctionType, seen: dict[FunctionType, Any]) -> Any:
    if (function.__module__ or "").startswith("tenorite.") or (own := own_values(function)) is None:
        return function
    items, names = [_lending(each, seen) for each in own], []
    for name in global_names(function.__code__):
        value = function.__globals__.get(name)
        if (lent := _lending(value, seen)) is not value or _is_array(value):
            names.append(name)
            items.append(lent)
    if names or any(map(operator.is_not, own, items)):
        return WithGlobals(function, tuple(names), items)
    return function


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") or hasattr(type(value), "__cuda_array_interface__")


def arrays_in(function: object) -> list[ArrayArg]:
    """Those on a device that a `checked` function has captured."""
    if type(function) is BuiltinFunctionType or (
        type(function) is FunctionType and all(map(scalar_of, own_values(function) or ()))
    ):
        return []
    return [each for each in result_types.arrays_in(function) if each.host is None]


def dtype_of_result(op: str, name: str, function: object, *arguments: Any) -> Any:
    """A dtype, or a tuple of them. Each argument is one of those too, or a number's class."""
    try:
        found = result_types.result_type(function, tuple(map(_type_for, arguments)))
    except CompileError as error:
        if error.location and error.location.file != result_types.__file__:
            raise
        raise LaunchError(f"{op}: cannot call {name}: {error.message}") from None
    is_tuple = isinstance(found, AggregateType) and found.kind is None and found.items
    dtypes = [*map(_dtype_for, found.items if is_tuple else [found])]  # type: ignore[union-attr]
    if any(each is None for each in dtypes):
        raise LaunchError(f"{op}: {name} must give a number, not {found}")
    return tuple(dtypes) if is_tuple else dtypes[0]


def gives_ints(function: object, *arguments: Any) -> tuple[bool, ...]:
    """For each number in a result that `dtype_of_result` has accepted, whether it is an `int`."""
    found = result_types.result_type(function, tuple(map(_type_for, arguments)))
    parts = found.items if isinstance(found, AggregateType) and found.kind is None else [found]
    return tuple(bool(each and (of := number_type(each)) and of.is_python_int) for each in parts)


def _type_for(dtype: Any) -> Any:
    if isinstance(dtype, tuple):
        return AggregateType(tuple(map(_type_for, dtype)))
    if part := complex_named_by(dtype):
        return complex_type(part)
    # What is left is a subclass of one of Python's numbers.
    return scalar_named_by(dtype) or scalar_named_by(int if issubclass(dtype, int) else float)


def _dtype_for(of: Type | None) -> np.dtype[Any] | None:
    if isinstance(of, AggregateType) and of.kind is COMPLEX:
        part = number_type(of.items[0])
        return np.dtype(class_of(part, is_complex=True)) if isinstance(part, Scalar) else None
    number = number_type(of) if of else None
    return number.dtype if number else None
