"""Reads annotations, and fits a value's type to one."""

from __future__ import annotations

import contextlib
import inspect
import re
import types
import typing
from dataclasses import dataclass
from typing import Annotated, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from tenorite.errors import CompileError, Location
from tenorite.lang.arrays import AnyArray
from tenorite.lang.control import COMPILE_TIME
from tenorite.lang.types import (
    SUPPORTED,
    ArrayType,
    Scalar,
    Static,
    TupleType,
    Type,
    scalar_named_by,
    scalar_of,
)


@dataclass(frozen=True)
class ArrayPattern:
    element: Scalar | TypeVar | None
    rank: int

    def __str__(self) -> str:
        element = f" of {self.element}" if isinstance(self.element, Scalar) else ""
        return f"a {self.rank}-D array{element}"


@dataclass(frozen=True)
class TuplePattern:
    items: tuple[Pattern, ...]

    def __str__(self) -> str:
        return f"a tuple of {len(self.items)}"


@dataclass(frozen=True)
class EachPattern:
    """For `*args`, whose annotation is of each item."""

    of: Pattern


@dataclass(frozen=True)
class ConstPattern:
    of: Pattern


Pattern: TypeAlias = (
    Scalar | TypeVar | ArrayPattern | TuplePattern | EachPattern | ConstPattern | None
)
"""What an annotation asks for. None takes anything."""

Bindings: TypeAlias = dict[TypeVar, Scalar]


class Mismatch(Exception):
    """A type does not fit. The text continues a sentence that begins with the value's name."""


def pattern_of(annotation: object) -> Pattern:
    if scalar := scalar_named_by(annotation):
        return scalar
    if isinstance(annotation, TypeVar):
        return annotation
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Annotated:
        inner = pattern_of(arguments[0])
        return ConstPattern(inner) if COMPILE_TIME in arguments[1:] else inner
    if origin is tuple and arguments and ... not in arguments:
        return TuplePattern(tuple(map(pattern_of, arguments)))
    if isinstance(origin, type) and issubclass(origin, AnyArray) and origin is not AnyArray:
        return ArrayPattern(_element(arguments[0]) if arguments else None, origin.ndim)
    if origin is complex or (isinstance(origin, type) and origin in np.sctypeDict.values()):
        raise _unsupported(origin)
    return None


def _element(spelling: object) -> Scalar | TypeVar | None:
    if isinstance(spelling, TypeVar):
        return spelling
    if scalar := scalar_named_by(spelling):
        return scalar.sized
    if spelling is typing.Any:
        return None
    raise _unsupported(spelling)


def _unsupported(spelling: object) -> CompileError:
    name = getattr(spelling, "__name__", spelling)
    return CompileError(f"{name} is not a supported number type", f"use one of {SUPPORTED}")


_enclosing: WeakKeyDictionary[types.FunctionType, dict[str, object]] = WeakKeyDictionary()


def remember_scope(function: types.FunctionType) -> None:
    """Keep the enclosing variables that annotations in strings name, while their frame exists."""
    texts = [each for each in function.__annotations__.values() if isinstance(each, str)]
    frame = inspect.currentframe() if texts else None
    while frame and not any(each is function.__code__ for each in frame.f_code.co_consts):
        frame = frame.f_back
    if frame and frame.f_locals is not frame.f_globals:
        words = set(re.findall(r"\w+", " ".join(texts)))
        _enclosing[function] = {
            name: value for name, value in frame.f_locals.items() if name in words
        }


def patterns_of(function: types.FunctionType) -> dict[str, Pattern]:
    """The annotations of a function's parameters, and of its result under "return"."""
    code, annotations = function.__code__, function.__annotations__
    if annotations is getattr(getattr(function, "__wrapped__", None), "__annotations__", None):
        return {}  # functools.wraps copied them, and they describe another function
    enclosing = dict(_enclosing.get(function, {}))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            enclosing.setdefault(name, cell.cell_contents)
    try:
        patterns = {
            name: pattern_of(_evaluated(annotation, function.__globals__, enclosing))
            for name, annotation in annotations.items()
        }
    except CompileError as error:
        raise error.at(Location(code.co_filename, code.co_firstlineno)) from None
    if code.co_flags & inspect.CO_VARARGS:
        rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
        patterns[rest] = EachPattern(patterns.get(rest))
    return patterns


def _evaluated(annotation: object, *scopes: dict[str, object]) -> object:
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, *scopes)
    except Exception as error:
        raise CompileError(
            f"cannot evaluate the annotation {annotation!r}: {error}",
            "a helper's annotation in a string sees only globals and names that its body uses",
        ) from None


def conform(pattern: Pattern, given: Type, bindings: Bindings) -> Type:
    """The type that a value takes under an annotation. Numbers convert; arrays must match."""
    match pattern:
        case None:
            return given
        case ConstPattern():
            if not _is_constant(given):
                raise Mismatch(f"must be a compile-time constant, but is a run-time {given}")
            wanted = conform(pattern.of, given, bindings)
            if isinstance(wanted, Scalar) and not wanted.weak and isinstance(given, Static):
                if wanted.is_integer and not wanted.holds(int(given.value)):
                    raise Mismatch(f"is {given.value}, which does not fit {wanted}")
                return Static(wanted.dtype.type(given.value))
            return given
        case EachPattern() if isinstance(given, TupleType):
            return TupleType(tuple(conform(pattern.of, each, bindings) for each in given.items))
        case TypeVar():
            # A Python number adapts, so that `alpha: T` takes 2.0 beside an array of f32.
            scalar = number_type(given)
            if scalar is None or (scalar.weak and pattern not in bindings):
                return given
            if not scalar.weak:
                _bind(pattern, scalar, bindings)
            return conform(bindings[pattern], given, bindings)
        case Scalar() if scalar := number_type(given):
            if _KINDS[scalar.kind] <= _KINDS[pattern.kind]:
                return pattern
        case ArrayPattern(element, rank) if isinstance(given, ArrayType) and given.rank == rank:
            if isinstance(element, TypeVar):
                _bind(element, given.element, bindings)
            if not isinstance(element, Scalar) or element is given.element:
                return given
        case TuplePattern(items) if isinstance(given, TupleType):
            if len(items) == len(given.items):
                pairs = zip(items, given.items, strict=True)
                return TupleType(tuple(conform(want, have, bindings) for want, have in pairs))
    found = ArrayPattern(given.element, given.rank) if isinstance(given, ArrayType) else given
    raise Mismatch(f"must be {pattern}, but is {found}")


def conform_all(patterns: dict[str, Pattern], given: dict[str, Type]) -> dict[str, Type]:
    """Fit a call's arguments. A type variable stands for one type throughout."""
    bindings: Bindings = {}
    fitted = dict(given)
    # Bare type variables go last, once the arrays have bound them.
    for name in sorted(given, key=lambda name: isinstance(patterns.get(name), TypeVar)):
        if given[name] == Static(None):  # as in `def f(n: int = None)`
            continue
        try:
            fitted[name] = conform(patterns.get(name), given[name], bindings)
        except Mismatch as mismatch:
            raise Mismatch(f"parameter '{name}' {mismatch}") from None
    return fitted


_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2}


def number_type(of: Type) -> Scalar | None:
    """The scalar type of a number, constant or not."""
    if isinstance(of, Static):
        return scalar_of(of.value)
    return of if isinstance(of, Scalar) else None


def _is_constant(of: Type) -> bool:
    return all(map(_is_constant, of.items)) if isinstance(of, TupleType) else isinstance(of, Static)


def _bind(variable: TypeVar, scalar: Scalar, bindings: Bindings) -> None:
    if (bound := bindings.setdefault(variable, scalar)) is not scalar:
        raise Mismatch(f"has {scalar} for {variable.__name__}, but another argument has {bound}")
