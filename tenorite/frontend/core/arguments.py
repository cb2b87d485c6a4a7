"""Binds arguments to parameters, and converts values to the types of their annotations."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from inspect import Parameter, Signature
from typing import Any, TypeVar

from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Value, lift, type_of
from tenorite.types import reflection
from tenorite.types.aggregates import COMPLEX, Keywords, Tiled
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
from tenorite.types.matching import Mismatch, match_annotation, relax_annotation

R = TypeVar("R")

signature_of = cache(reflection.signature_of)


def _takes_exactly(signature: Signature, count: int) -> bool:
    """Return whether a signature has just this many parameters, all of them positional."""
    parameters = signature.parameters
    if len(parameters) != count:
        return False
    return not count or [*parameters.values()][-1].kind < Parameter.VAR_POSITIONAL


def _bind_positional(signature: Signature, args: Sequence[object]) -> dict[str, Any] | None:
    """Do what `signature.bind(*args)` does, but faster. None if the arguments do not fit."""
    passed: dict[str, Any] = {}
    position = 0
    for name, parameter in signature.parameters.items():
        if (kind := parameter.kind) is Parameter.VAR_POSITIONAL:
            passed[name], position = tuple(args[position:]), len(args)
        elif kind < Parameter.VAR_POSITIONAL and position < len(args):
            passed[name], position = args[position], position + 1
        elif kind is not Parameter.VAR_KEYWORD and parameter.default is Parameter.empty:
            return None
    return passed if position == len(args) else None


def bind(
    name: str,
    signature: Signature,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    defaults: Mapping[str, Value] | None = None,
) -> dict[str, Value]:
    """Return a value for each parameter, in order. `*args` and `**kwargs` get aggregates."""
    if not kwargs and _takes_exactly(signature, len(args)):
        return dict(zip(signature.parameters, args, strict=True))
    try:
        passed = _bind_positional(signature, args) if not kwargs else None
        passed = passed or signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        unannotated = [
            parameter.replace(annotation=parameter.empty)
            for parameter in signature.parameters.values()
        ]
        names = ", ".join(str(parameter).partition("=")[0] for parameter in unannotated)
        raise CompileError(f"bad call of {name}(): {error}", f"it takes ({names})") from None
    values: dict[str, Value] = {}
    for parameter_name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            values[parameter_name] = Aggregate(passed.get(parameter_name, ()))
        elif parameter.kind is parameter.VAR_KEYWORD:
            rest = passed.get(parameter_name, {})
            values[parameter_name] = Aggregate(tuple(rest.values()), Keywords(tuple(rest)))
        else:
            values[parameter_name] = (
                passed.get(parameter_name)
                or (defaults or {}).get(parameter_name)
                or lift(parameter.default)
            )
    return values


def check_arguments(
    name: str, signature: Signature, args: Sequence[object], kwargs: Mapping[str, object]
) -> None:
    if not kwargs and (_takes_exactly(signature, len(args)) or _bind_positional(signature, args)):
        return
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise CompileError(f"bad call of {name}(): {error}") from None


def call_handler(
    name: str,
    handler: Callable[..., R],
    e: Emitter,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> R:
    """Call one of our handlers with a user's arguments. A mismatch is the user's error."""
    check_arguments(name, signature_of(handler), [e, *args], kwargs)
    return handler(e, *args, **kwargs)


def annotated_type(e: Emitter, ty: Type) -> Type:
    """Return a type as an annotation sees it, which is with an array in place of each tile."""
    if not (e.tiles and isinstance(ty, AggregateType)):
        return ty
    if isinstance(ty.kind, Tiled):
        return e.tiles.array_type(ty.kind)
    return AggregateType(tuple(annotated_type(e, item) for item in ty.items), ty.kind)


def with_tiles(e: Emitter, matched: Type, actual: Type) -> Type:
    """Undo `annotated_type`, in the type that an annotation has given."""
    if not (e.tiles and isinstance(actual, AggregateType)):
        return matched
    if isinstance(actual.kind, Tiled) or not isinstance(matched, AggregateType):
        return actual
    items = map(partial(with_tiles, e), matched.items, actual.items)
    return AggregateType(tuple(items), matched.kind)


def apply_annotation(
    e: Emitter, pattern: Pattern, value: Value, name: str, yields: bool = False
) -> Value:
    """Convert a value as the annotation of a variable, a field or a result asks.

    A constant stays a constant. With `yields`, a `float` annotation lets a sized float keep its
    type.
    """
    if pattern is None:
        return value
    value = e.decay(value) if table_type(value) else value
    try:
        declared = match_annotation(pattern, annotated_type(e, type_of(value)), {})
    except Mismatch as mismatch:
        raise CompileError(
            f"{name} {mismatch}", "convert the value, or change the annotation"
        ) from None
    declared = with_tiles(e, declared, type_of(value))
    if declared is FLOAT and not yields and (ty := number_type(type_of(value))) and ty.is_half:
        declared = F32  # as a `float`, it would yield to the next half that is added to it
    return convert_to_declared(
        e, value, relax_annotation(declared, type_of(value)) if yields else declared
    )


def convert_to_declared(e: Emitter, value: Value, to: Type) -> Value:
    """Convert a value to the type that it matched. A sized integer type keeps the low bits."""
    if isinstance(to, AggregateType):
        if type_of(value) is to:
            return value
        if to.kind is COMPLEX and kind_of(value) is not COMPLEX:
            value = Aggregate((value, Static(0.0)), COMPLEX)
        if isinstance(value, Aggregate) and len(value.items) == len(to.items):
            return Aggregate(
                tuple(map(partial(convert_to_declared, e), value.items, to.items)), value.kind
            )
    if not isinstance(to, Scalar) or to is number_type(type_of(value)):
        return value
    wraps = to.is_integer and not to.weak and not isinstance(value, Static)
    return conversions.cast(e, value, to) if wraps else e.implicit_cast(value, to)
