"""Fits values to signatures and annotations."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import Signature
from typing import TypeVar

from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Value, lift, type_of
from tenorite.types import reflection
from tenorite.types.aggregates import COMPLEX, Keywords
from tenorite.types.annotations import Pattern
from tenorite.types.core import (
    F32,
    FLOAT,
    AggregateType,
    Scalar,
    Static,
    Type,
    kind_of,
    number_type,
)
from tenorite.types.matching import Mismatch, match_annotation, yielding

R = TypeVar("R")

signature_of = cache(reflection.signature_of)


def bind(
    name: str,
    to: Signature,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    defaults: Mapping[str, Value] | None = None,
) -> dict[str, Value]:
    """A value for each parameter, in order. `*args` gets a tuple."""
    try:
        given = to.bind(*args, **kwargs).arguments
    except TypeError as error:
        bare = [each.replace(annotation=each.empty) for each in to.parameters.values()]
        names = ", ".join(str(each).partition("=")[0] for each in bare)
        raise CompileError(f"bad call of {name}(): {error}", f"it takes ({names})") from None
    values: dict[str, Value] = {}
    for own, each in to.parameters.items():
        if each.kind is each.VAR_POSITIONAL:
            values[own] = Aggregate(given.get(own, ()))
        elif each.kind is each.VAR_KEYWORD:
            rest = given.get(own, {})
            values[own] = Aggregate(tuple(rest.values()), Keywords(tuple(rest)))
        else:
            values[own] = given.get(own) or (defaults or {}).get(own) or lift(each.default)
    return values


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


def annotated(e: Emitter, pattern: Pattern, value: Value, name: str, yields: bool = False) -> Value:
    """A value under a variable's or a result's annotation. A constant stays one."""
    if pattern is None:
        return value
    value = e.decay(value) if table_type(value) else value
    try:
        wanted = match_annotation(pattern, type_of(value), {})
    except Mismatch as mismatch:
        raise CompileError(
            f"{name} {mismatch}", "convert the value, or change the annotation"
        ) from None
    if wanted is FLOAT and not yields and (of := number_type(type_of(value))) and of.is_half:
        wanted = F32  # as a `float`, it would yield to the next half that is added to it
    return converted(e, value, yielding(wanted, type_of(value)) if yields else wanted)


def converted(e: Emitter, value: Value, to: Type) -> Value:
    """A value in the type that its annotation gives it. A sized integer type keeps the low bits."""
    if isinstance(to, AggregateType) and to.kind is COMPLEX and kind_of(value) is not COMPLEX:
        value = Aggregate((value, Static(0.0)), COMPLEX)
    if (
        isinstance(value, Aggregate)
        and isinstance(to, AggregateType)
        and len(value.items) == len(to.items)
    ):
        pairs = zip(value.items, to.items, strict=True)
        return Aggregate(tuple(converted(e, *pair) for pair in pairs), value.kind)
    if not isinstance(to, Scalar) or to is number_type(type_of(value)):
        return value
    wraps = to.is_integer and not to.weak and not isinstance(value, Static)
    return conversions.cast(e, value, to) if wraps else e.implicit_cast(value, to)
