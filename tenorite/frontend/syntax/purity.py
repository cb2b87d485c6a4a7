"""Decides whether host code that a compile runs is pure: whether guards can watch all its
inputs."""

import builtins
import cmath
import enum
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, EnumType
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType, UnionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tenorite.capture.guards import Guards, is_tenorite
from tenorite.errors import CompileError
from tenorite.types.bytecode import outside_reads
from tenorite.types.core import Static

T = TypeVar("T")

_BUILTINS = """abs all any bin bool chr complex dict divmod enumerate filter float format hex int
    isinstance issubclass len list map max min ord pow range repr reversed round slice
    sorted str sum tuple type zip AssertionError IndexError TypeError ValueError"""
_NUMPY = """arange argsort array asarray bartlett blackman clip concatenate convolve cumprod cumsum
    diag diff dot dtype eye finfo flip full geomspace hamming hanning hstack identity iinfo indices
    issubdtype kaiser kron linspace logspace max mean meshgrid min ones ones_like outer pad prod
    repeat reshape result_type roll round sinc sort stack sum tile transpose tri tril triu vstack
    where zeros zeros_like"""
_PURE = {
    id(function): function
    for function in (
        *(getattr(builtins, name) for name in _BUILTINS.split()),
        *(getattr(np, name) for name in _NUMPY.split()),
        *(value for value in vars(np).values() if isinstance(value, np.ufunc)),
        *(
            value
            for module in (math, cmath, operator)
            for value in vars(module).values()
            if isinstance(value, BuiltinFunctionType)
        ),
    )
}
"""Functions whose results depend on their arguments alone, by id."""
_DATA = NoneType, bool, int, float, complex, str, bytes, range
_CONVERSION_METHODS = (
    "__str__",
    "__repr__",
    "__format__",
    "_missing_",
    "__int__",
    "__float__",
    "__index__",
)


class TypeSummary(NamedTuple):
    """Stands for a run-time value of which only `dtype` and `ndim` are read."""

    dtype: object = None
    ndim: object = None


def is_inert(value: object) -> bool:
    """Return whether formatting, converting or classifying a value runs none of the user's code."""
    if type(value) is tuple:
        return all(map(is_inert, value))
    if isinstance(value, Enum):
        return is_inert(type(value))
    if isinstance(value, EnumType):
        namespaces = (
            vars(base) for base in value.__mro__ if base.__module__ not in ("enum", "builtins")
        )
        members: Any = value.__members__.values()
        has_no_override = not any(
            name in namespace and _is_users(namespace[name])
            for namespace in namespaces
            for name in _CONVERSION_METHODS
        )
        return has_no_override and all(is_inert(member.value) for member in members)
    if isinstance(value, UnionType):
        return is_inert(value.__args__)
    if isinstance(value, type):  # only an abstract base class can gain virtual subclasses
        return type(value) is type or is_tenorite(value) or value.__module__ == "numbers"
    return type(value) in _DATA or isinstance(value, np.number | np.bool_ | np.dtype)


def _is_users(method: Any) -> bool:
    code = getattr(getattr(method, "__func__", method), "__code__", None)
    return code is not None and code.co_filename != enum.__file__


def run_guarded(guards: Guards, what: str, function: Callable[..., T], *hosts: Any) -> T:
    """Call a function on constants. If that may run the user's code, each launch calls it again.

    `what` names the call in messages, and tells it from other calls on the same constants.
    """
    if is_inert(hosts):
        return function(*hosts)
    key = what, *map(Static, hosts)
    result: T = guards.computed(key, what, lambda bindings: function(*map(bindings, hosts)))
    return result


def guard_if_pure(code: CodeType, names: Mapping[str, object], guards: Guards) -> bool:
    """If an expression is pure, guard all that it reads and return True.

    Any other expression could read a list, a file or a clock, so only its result can be guarded.
    """
    trial = Guards()
    trial.private_arrays = guards.private_arrays
    try:
        is_pure = _PurityChecker(trial).is_pure_code(code, names.__getitem__, ())
    except (CompileError, KeyError):  # running it will say what is wrong, if that line is reached
        return False
    if is_pure:
        guards.by_key |= trial.by_key
        guards.is_cacheable &= trial.is_cacheable
    return is_pure


class _PurityChecker:
    """Follows the names in some code to the values and the functions that they stand for."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._visited: set[FunctionType] = set()

    def is_pure_code(
        self, code: CodeType, look_up: Callable[[str], object], captures: tuple[str, ...]
    ) -> bool:
        reads = outside_reads(code, captures)
        return reads is not None and all(
            self._is_immutable_path(look_up(read.variable), read.attributes) for read in reads
        )

    def _is_immutable_path(self, value: object, attributes: Sequence[str]) -> bool:
        """Return whether a dotted name, such as `np.pi`, leads to an immutable value."""
        for name in attributes:
            if type(value) is list and name == "append":
                return self._allow_log()
            if not _is_namespace(value, name):
                break
            value = self._guards.attribute(value, name)
        return self._allow_log() if value is print else self._is_immutable(value)

    def _allow_log(self) -> bool:
        """Accept a call that reads nothing, but has an effect that the disk cache would skip."""
        self._guards.is_cacheable = False
        return True

    def _is_immutable(self, value: object) -> bool:
        """Return whether a value is immutable, and leads to nothing that is not."""
        if type(value) in (tuple, TypeSummary):
            return all(map(self._is_immutable, value))  # type: ignore[call-overload]
        if id(value) in _PURE or id(value) in self._guards.private_arrays:
            return True
        if isinstance(value, type) and issubclass(value, np.generic):
            return value.__module__ in ("numpy", "ml_dtypes")
        if isinstance(value, FunctionType):
            return self._is_pure_function(value)
        is_numpys = isinstance(value, np.generic) and not isinstance(value, np.void)
        return type(value) in _DATA or is_numpys or isinstance(value, np.dtype)

    def _is_pure_function(self, function: FunctionType) -> bool:
        if is_tenorite(function):
            return not function.__closure__ and ".runtime." not in function.__module__
        if function in self._visited:
            return True
        self._visited.add(function)
        self._guards.declaration(function)
        code, look_up = function.__code__, partial(self._guards.variable, function)
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        return (
            not vars(function)
            and self._is_immutable(defaults)
            and self.is_pure_code(code, look_up, code.co_freevars)
        )


def _is_namespace(value: object, name: str) -> bool:
    """Return whether a guard on this attribute covers all that reading it depends on."""
    if isinstance(value, Enum):
        return is_inert(value) and name in ("name", "value")
    return isinstance(value, ModuleType)
