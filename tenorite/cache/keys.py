"""Describes what a compile depends on, in words that are the same in every process.

Objects are numbered as they are met. So a later process can find the holder of each thing that the
compile observed, by its number, and observe it again.
"""

import builtins
import dataclasses
import functools
import hashlib
import sys
import typing
from enum import Enum, EnumType
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
)
from typing import Any

import numpy as np

from tenorite.capture import annotation_scopes, source
from tenorite.capture.guards import MISSING, is_ours
from tenorite.errors import CompileError
from tenorite.types.aggregates import struct_kind
from tenorite.types.annotations import field_patterns, pattern_of, patterns_of
from tenorite.types.core import Scalar, Static
from tenorite.types.host_values import FunctionCode

_MOST_OBJECTS = 50_000
_PLAIN = NoneType, bool, int, str, bytes, range, float, complex, type(...)
_ANNOTATIONS = "__annotations__", "__annotate_func__", "__annotations_cache__"
_MADE_ON_USE = "__dataclass_fields__", "__slotnames__", "_value2member_map_", *_ANNOTATIONS
"""Entries of a class that come and go, or are described in another way."""


class Indescribable(Exception):
    """Then the kernel is not cached."""


class Fingerprint:
    def __init__(self) -> None:
        self.objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._hash = hashlib.sha256()

    def copy(self) -> "Fingerprint":
        same = Fingerprint()
        same.objects, same._numbers = self.objects.copy(), self._numbers.copy()
        same._hash = self._hash.copy()
        return same

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:40]

    def number_of(self, holder: object) -> int | None:
        return self._numbers.get(id(holder))

    def add(self, *values: object) -> None:
        try:
            for value in values:
                self._add(value)
        except (RecursionError, CompileError, ValueError, AttributeError) as error:
            raise Indescribable from error

    def add_bytes(self, data: bytes) -> None:
        self._say(len(data))
        self._hash.update(data)

    def _say(self, *words: object) -> None:
        self._hash.update(f"{words!r};".encode(errors="backslashreplace"))

    def _is_new(self, value: object) -> bool:
        """What is met twice is told by its number, as a kernel can ask whether two are one."""
        if (number := self._numbers.get(id(value))) is not None:
            self._say("again", number)
            return False
        if len(self.objects) > _MOST_OBJECTS:
            raise Indescribable
        self._numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        return True

    def _all(self, label: str, values: Any) -> None:
        values = list(values)
        self._say(label, len(values))
        for each in values:
            self._add(each)

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in (float, complex):
            self._say(kind.__name__, np.array(value).tobytes())
        elif kind in _PLAIN or kind is Scalar:
            self._say(kind.__name__, hex(value) if kind is int else value)
        elif kind is tuple:
            self._all("tuple", value)
        elif kind is slice:
            self._all("slice", [value.start, value.stop, value.step])
        elif value is MISSING:
            self._say("missing")
        elif isinstance(value, np.dtype):
            self._say("dtype", repr(value), value.itemsize)
        elif isinstance(value, np.generic):
            self._say(repr(value.dtype), value.tobytes())
        elif kind is Static:
            self._all("static", [value.value])
        elif kind is FunctionCode:
            self._all("closure", [value.function])
        elif kind is MethodType:
            self._all("method", [value.__func__, value.__self__])
        elif is_ours(kind) and (isinstance(value, tuple) or dataclasses.is_dataclass(value)):
            # Types, kinds and patterns, which are equal by their contents.
            self._all(kind.__name__, value if isinstance(value, tuple) else _fields(value))
        elif self._is_new(value):
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        match value:
            case FunctionType():
                self._add_function(value)
            case CodeType():
                self._say(*_essentials(value))
                self._all("constants", value.co_consts)
            case type():
                self._add_class(value)
            case ModuleType() | BuiltinFunctionType() | np.ufunc() | typing.TypeVar():
                self._say(type(value).__name__, getattr(value, "__module__", ""), value.__name__)
            case np.ndarray():  # its elements count only if it is embedded as a table
                self._say(type(value).__name__, repr(value.dtype), value.shape)
            case Enum():
                self._all("member", [type(value), value._name_, value._value_])
            case functools.partial():
                self._all("partial", [value.func, value.args, *value.keywords.items()])
            case property():
                self._all("property", [value.fget, value.fset])
            case staticmethod() | classmethod():
                self._all(type(value).__name__, [value.__func__])
            case functools.cached_property():
                self._all("cached", [value.func])
            case dict():  # keyword defaults
                self._all("dict", value.items())
            case np.finfo() | np.iinfo():  # whose attributes are not observed
                self._say(type(value).__name__, repr(value.dtype))
            case frozenset():
                self._say(sorted(map(repr, value)))
            case _:
                self._add_instance(value)

    def _add_instance(self, value: Any) -> None:
        """Of any other object a kernel can only read attributes, and those are observed."""
        self._add(type(value))
        if type(value).__name__ == "TypeAliasType":
            self._add(pattern_of(value))
        elif is_ours(type(value)):
            self._say(getattr(value, "name", None))
            if wrapped := getattr(value, "__wrapped__", None):  # a kernel that is called
                self._add(wrapped)
        elif isinstance(value, tuple):
            self._all("items", value)
        elif isinstance(value, _PLAIN):
            self._say(next(each for each in _PLAIN if isinstance(value, each)).__repr__(value))  # type: ignore[call-arg]
        elif kind := struct_kind(type(value)):
            self._all("fields", (getattr(value, name, MISSING) for name in kind.fields))
            self._say(sorted(getattr(value, "__dict__", ())))
        elif typing.get_origin(value):  # an annotation
            self._all("alias", [typing.get_origin(value), *typing.get_args(value)])
        elif type(value) is type(np.where):  # most of NumPy's functions are of this one class
            self._say(value.__module__, value.__name__)

    def _add_function(self, function: FunctionType) -> None:
        self._say("function", function.__module__, function.__qualname__, function.__name__)
        if is_ours(function) and not function.__closure__:
            self._say(function.__code__.co_firstlineno)
            return
        # The text has what the code lacks, such as the annotations of variables.
        self._say(source.text_of(function), source.place_of(function).file)
        self._all("uncaptured", annotation_scopes.values_of(function).items())
        self._add(function.__code__)
        try:
            self._all("patterns", patterns_of(function).items())
        except CompileError:  # it is not one that was compiled
            self._say("unreadable")
        for holder in (function.__globals__, vars(builtins), *(function.__closure__ or ())):
            self._is_new(holder)

    def _add_class(self, cls: type) -> None:
        self._say("class", cls.__module__, cls.__qualname__)
        self._all("bases", cls.__bases__)
        kind, is_users = struct_kind(cls), not _is_pythons(cls)
        if kind:
            self._all("patterns", zip(kind.fields, field_patterns(kind), strict=True))
            self._say(getattr(cls, "__dataclass_params__", None))
        for each in getattr(cls, "__dataclass_fields__", {}).values():
            self._say(each.name, each.init, each.compare, each.kw_only, each._field_type.name)
            self._all("default", [each.default, each.default_factory])
        if isinstance(cls, EnumType) and is_users:
            self._all("members", cls.__members__.items())
        if is_users and (kind or isinstance(cls, EnumType)):
            # Methods are looked up in the classes' own dictionaries.
            for owner in cls.__mro__:
                if not _is_pythons(owner):
                    entries = (each for each in vars(owner).items() if each[0] not in _MADE_ON_USE)
                    self._all("entries", entries)


def _is_pythons(cls: type) -> bool:
    is_named = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    return is_named and cls.__module__ in ("enum", "builtins", "typing", "abc")


def _fields(value: Any) -> list[object]:
    return [getattr(value, each.name) for each in dataclasses.fields(value)]


def _essentials(code: CodeType) -> tuple[object, ...]:
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_qualname
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return code.co_code, code.co_filename, code.co_firstlineno, code.co_linetable, names, counts
