"""Fits values to signatures and annotations."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import Signature, signature
from typing import TypeVar

from tenorite.errors import CompileError
from tenorite.frontend.emitter import Emitter
from tenorite.frontend.values import Tuple, Value, lift, type_of
from tenorite.lang.annotations import Mismatch, Pattern, conform, number_type
from tenorite.lang.types import FLOAT, Scalar, TupleType, Type

R = TypeVar("R")

signature_of = cache(signature)


def bind(
    name: str, to: Signature, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> dict[str, Value]:
    """A value for each parameter, in order. `*args` gets a tuple."""
    try:
        given = to.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise CompileError(f"bad call of {name}(): {error}") from None
    return {
        each.name: Tuple(given.get(each.name, ()))
        if each.kind is each.VAR_POSITIONAL
        else given.get(each.name) or lift(each.default)
        for each in to.parameters.values()
    }


def call_checked(
    name: str,
    handler: Callable[..., R],
    e: Emitter,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> R:
    """Call one of our handlers with a user's arguments. A wrong count is the user's error."""
    try:
        signature_of(handler).bind(e, *args, **kwargs)
    except TypeError as error:
        raise CompileError(f"bad call of {name}(): {error}") from None
    return handler(e, *args, **kwargs)


def yielding(wanted: Type, given: Type) -> Type:
    """In a helper's signature `float` yields to a sized float, so f32 does not drift to f64."""
    if isinstance(wanted, TupleType) and isinstance(given, TupleType):
        return TupleType(tuple(map(yielding, wanted.items, given.items)))
    of = number_type(given)
    return of if wanted is FLOAT and of and of.is_float else wanted


def annotated(e: Emitter, pattern: Pattern, value: Value, name: str, yields: bool = False) -> Value:
    """A value under a variable's or a result's annotation. A constant stays one."""
    try:
        wanted = conform(pattern, type_of(value), {})
    except Mismatch as mismatch:
        raise CompileError(
            f"{name} {mismatch}", "convert the value, or change the annotation"
        ) from None
    return _adapt(e, value, yielding(wanted, type_of(value)) if yields else wanted)


def _adapt(e: Emitter, value: Value, to: Type) -> Value:
    if isinstance(value, Tuple) and isinstance(to, TupleType):
        return Tuple(tuple(_adapt(e, *pair) for pair in zip(value.items, to.items, strict=True)))
    return (
        e.adapt(value, to)
        if isinstance(to, Scalar) and to is not number_type(type_of(value))
        else value
    )
