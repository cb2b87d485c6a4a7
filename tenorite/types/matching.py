"""Fits a value's type to an annotation."""

from collections.abc import Container
from typing import TypeAlias, TypeVar

from tenorite.types.aggregates import COMPLEX, LIST, OPTIONAL, Struct
from tenorite.types.annotations import (
    ArrayPattern,
    ClassPattern,
    ComplexPattern,
    ConstPattern,
    EachPattern,
    OptionalPattern,
    Pattern,
    TuplePattern,
    field_patterns,
)
from tenorite.types.core import (
    F32,
    FLOAT,
    INT,
    UINT,
    AggregateType,
    ArrayType,
    Element,
    Record,
    Scalar,
    Static,
    Type,
    class_of,
    complex_named_by,
    complex_type,
    kind_of,
    needs_unsigned,
    number_type,
)

Bindings: TypeAlias = dict[TypeVar, Element]

_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2}


class Mismatch(Exception):
    """A type does not fit. The text continues a sentence that begins with the value's name."""


def match_annotation(pattern: Pattern, given: Type, bindings: Bindings) -> Type:
    """The type that a value takes under an annotation. Numbers convert; arrays must match."""
    kind = kind_of(given)
    items = given.items if isinstance(given, AggregateType) else ()
    match pattern:
        case None:
            return given
        case ConstPattern():
            return _constant(pattern, given, bindings)
        case _ if kind is OPTIONAL:
            return AggregateType((items[0], match_annotation(pattern, items[1], bindings)), kind)
        case OptionalPattern():
            return given if given == Static(None) else match_annotation(pattern.of, given, bindings)
        case EachPattern() if isinstance(given, AggregateType):
            return AggregateType(
                tuple(match_annotation(pattern.of, each, bindings) for each in items)
            )
        case TypeVar():
            return _generic(pattern, given, bindings)
        case Scalar() if scalar := number_type(given):
            if _KINDS[scalar.kind] <= _KINDS[pattern.kind]:
                return UINT if scalar is UINT and pattern is INT else pattern
        case ComplexPattern() if kind is COMPLEX or number_type(given):
            return complex_type(pattern.part)
        case ClassPattern():
            cls = type(given.value) if isinstance(given, Static) else getattr(kind, "cls", object)
            if issubclass(cls, pattern.kind.cls):
                return given
        case ArrayPattern(element, rank) if isinstance(given, ArrayType) and given.rank == rank:
            if isinstance(element, TypeVar):
                _bind(element, given.element, bindings)
            if not isinstance(element, Element) or element == given.element:
                return given
        case TuplePattern(wanted) if isinstance(given, AggregateType) and len(wanted) == len(items):
            if kind in (None, LIST) or (isinstance(kind, Struct) and kind.is_tuple):
                pairs = zip(wanted, items, strict=True)
                return AggregateType(
                    tuple(match_annotation(*pair, bindings) for pair in pairs), kind
                )
    found = ArrayPattern(given.element, given.rank) if isinstance(given, ArrayType) else given
    raise Mismatch(f"must be {pattern}, but is {found}")


def match_annotations(
    patterns: dict[str, Pattern], given: dict[str, Type], may_be_none: Container[str]
) -> dict[str, Type]:
    """Fit a call's arguments. A type variable stands for one type throughout."""
    bindings: Bindings = {}
    fitted = dict(given)
    # Bare type variables go last, once the arrays have bound them.
    for name in sorted(given, key=lambda name: isinstance(patterns.get(name), TypeVar)):
        if given[name] == Static(None) and name in may_be_none:  # as in `def f(n: int = None)`
            continue
        try:
            fitted[name] = match_annotation(patterns.get(name), given[name], bindings)
        except Mismatch as mismatch:
            raise Mismatch(f"'{name}' {mismatch}") from None
    return fitted


def yielding(wanted: Type, given: Type) -> Type:
    """In a helper's signature `float` yields to a sized float, so f32 does not drift to f64."""
    if (
        isinstance(wanted, AggregateType)
        and isinstance(given, AggregateType)
        and wanted.kind == given.kind
    ):
        return AggregateType(tuple(map(yielding, wanted.items, given.items)), wanted.kind)
    of = number_type(given)
    if wanted is INT and needs_unsigned(given):
        return UINT
    if of and of.is_float and wanted == complex_type(FLOAT):
        return complex_type(F32 if of.bits < 32 else of)
    return of if wanted is FLOAT and of and of.is_float else wanted


def with_fields_conformed(of: Type) -> Type:
    """A host value's type, with each field of a struct in it under the field's annotation."""
    if not isinstance(of, AggregateType):
        return of
    items = tuple(map(with_fields_conformed, of.items))
    if isinstance(of.kind, Struct):
        names = [f"{of}.{name}" for name in of.kind.fields]
        patterns = dict(zip(names, field_patterns(of.kind), strict=True))
        fitted = match_annotations(patterns, dict(zip(names, items, strict=True)), names).values()
        # A constant stays one.
        pairs = zip(fitted, items, strict=True)
        items = tuple(had if _is_constant(had) else yielding(new, had) for new, had in pairs)
    return AggregateType(items, of.kind)


def type_named_by(pattern: Pattern, within: tuple[Struct, ...] = ()) -> Type | None:
    """The type that an annotation names, if it names just one."""
    match pattern:
        case Scalar():
            return pattern
        case ComplexPattern():
            return complex_type(pattern.part)
        case OptionalPattern():
            return type_named_by(pattern.of, within)
        case ArrayPattern(Scalar() | Record() as element, rank):
            return ArrayType(element, (None,) * rank)
        case TuplePattern(parts):
            kind = None
        case ClassPattern(Struct() as kind) if kind not in within:
            parts, within = field_patterns(kind), (*within, kind)
        case ClassPattern(choice) if not isinstance(choice, Struct):
            return AggregateType((INT,), choice)
        case _:
            return None
    types = tuple(filter(None, (type_named_by(each, within) for each in parts)))
    return AggregateType(types, kind) if len(types) == len(parts) else None


def _constant(pattern: ConstPattern, given: Type, bindings: Bindings) -> Type:
    if not _is_constant(given):
        raise Mismatch(f"must be a compile-time constant, but is a run-time {given}")
    wanted = match_annotation(pattern.of, given, bindings)
    if isinstance(wanted, Scalar) and not wanted.weak and isinstance(given, Static):
        if wanted.is_integer and not wanted.holds(int(given.value)):
            raise Mismatch(f"is {given.value}, which does not fit {wanted}")
        return Static(class_of(wanted)(given.value))
    return given


def _generic(variable: TypeVar, given: Type, bindings: Bindings) -> Type:
    # A Python number adapts, so that `alpha: T` takes 2.0 beside an array of f32.
    scalar = number_type(given)
    if scalar is None or (scalar.weak and variable not in bindings):
        return given
    if not scalar.weak:
        _bind(variable, scalar, bindings)
    if isinstance(bound := bindings[variable], Scalar):
        return match_annotation(bound, given, bindings)
    part = complex_named_by(bound.dtype)
    return complex_type(part) if part else given


def _is_constant(of: Type) -> bool:
    return (
        all(map(_is_constant, of.items))
        if isinstance(of, AggregateType)
        else isinstance(of, Static)
    )


def _bind(variable: TypeVar, element: Element, bindings: Bindings) -> None:
    if (bound := bindings.setdefault(variable, element)) != element:
        raise Mismatch(f"has {element} for {variable.__name__}, but another argument has {bound}")
