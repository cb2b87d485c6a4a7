"""Matches a call's arguments to a kernel's parameters, and finds their types."""

import inspect
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, Flag
from itertools import chain, repeat
from types import FunctionType
from typing import Any, NamedTuple

from tenorite.abi.packing import ParamPacker
from tenorite.capture import source
from tenorite.errors import LaunchError
from tenorite.jit import staging
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.interop.operands import array_arg_for, mark_overlaps
from tenorite.types.aggregates import COMPLEX, AggregateKind, Struct, enum_kind_of, struct_kind
from tenorite.types.annotations import (
    ArrayPattern,
    ComplexPattern,
    ConstPattern,
    EachPattern,
    OptionalPattern,
    Pattern,
    TuplePattern,
    field_patterns,
    patterns_of,
)
from tenorite.types.core import (
    INT,
    SUPPORTED,
    AggregateType,
    ArrayHints,
    ArrayType,
    Scalar,
    Specialisation,
    Static,
    Type,
    class_of,
    exact,
    scalar_of,
)
from tenorite.types.host_values import MAX_NESTING, FlatHost, closure_of, flatten_host
from tenorite.types.matching import Mismatch, match_annotations, with_fields_conformed
from tenorite.types.reflection import evaluated_annotations, signature_of
from tenorite.types.subclasses import overridden_method

_MOST_ITEMS = 1 << 14
"""Far more than the parameters can hold. Closures that share parts can be exponentially many."""


@dataclass(frozen=True)
class Declared:
    """Stands for an argument of which only the type is known."""

    type: Type


class Parameters:
    def __init__(self, function: FunctionType, patterns: dict[str, Pattern] | None = None) -> None:
        """`patterns` takes the place of its annotations, and of those of structs' fields."""
        self.kernel = function.__name__
        self._function, self._declaration = function, _declaration(function)
        self.signature = signature_of(function, follow_wrapped=False)
        self.names = tuple(self.signature.parameters)
        with source.placing(function):
            self.patterns = patterns_of(function) if patterns is None else patterns
        self._annotated = patterns is None
        self._may_be_none = [
            name for name, each in self.signature.parameters.items() if each.default is None
        ]
        kinds = {each.kind for each in self.signature.parameters.values()}
        self._positional = kinds <= {inspect.Parameter.POSITIONAL_OR_KEYWORD}

    def are_current(self) -> bool:
        """Return whether the function still has the code, defaults and annotations that it had."""
        now = _declaration(self._function)
        return len(now) == len(self._declaration) and all(map(operator.is_, now, self._declaration))

    def is_constant(self, name: str) -> bool:
        return isinstance(self.patterns.get(name), ConstPattern)

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> "Arguments":
        if kwargs or not self._positional or len(args) != len(self.names):
            try:
                bound = self.signature.bind(*args, **kwargs)
            except TypeError as error:
                raise LaunchError(
                    f"bad call of {self.kernel}({', '.join(self.names)}): {error}"
                ) from None
            bound.apply_defaults()
            args = list(bound.arguments.values())
        return self.arguments(args)

    def arguments(self, values: Sequence[object]) -> "Arguments":
        return Arguments(self, values)

    def fit(self, given: Specialisation) -> Specialisation:
        """The types that the annotations make of the arguments' own."""
        try:
            types = map(with_fields_conformed, given.types) if self._annotated else given.types
            named = dict(zip(self.names, types, strict=True))
            fitted = match_annotations(self.patterns, named, self._may_be_none)
        except Mismatch as mismatch:
            raise LaunchError(f"in this call of {self.kernel}, parameter {mismatch}") from None
        return Specialisation(tuple(fitted.values()), given.hints, given.small_grid)


def _declaration(function: FunctionType) -> tuple[object, ...]:
    annotations = evaluated_annotations(function) or {}
    named = *(function.__kwdefaults__ or {}).items(), *annotations.items()
    return function.__code__, function.__defaults__, *chain.from_iterable(named)


_Part = ArrayArg | ArrayType | tuple[str, object]
"""An array; an array that is only declared; or a parameter's name and its number."""


class Nest(NamedTuple):
    """A tuple's type, with each array left as an operand: staging may change its strides."""

    items: list[Any]
    kind: AggregateKind | None


class Arguments:
    """The values of one call, flattened as the ABI has them."""

    def __init__(
        self, parameters: Parameters, values: Sequence[object], tables: Sequence[ArrayArg] = ()
    ) -> None:
        """`tables` are host arrays that share memory with arguments, and travel with those."""
        self.values = values
        self._parts: list[_Part] = []
        self._open: list[int] = []
        self._items = 0
        self._disjoint: set[int] = set()
        self.nodes = [
            self._add(name, value, parameters.patterns.get(name))
            for name, value in zip(parameters.names, values, strict=True)
        ]
        self.arrays = [each for each in self._parts if isinstance(each, ArrayArg)]
        self.transfers = staging.plan([*self.arrays, *tables])
        mark_overlaps([*self.arrays, *tables])
        facts = (
            each.hints(at in self._disjoint)
            if isinstance(each, ArrayArg)
            else ArrayHints(disjoint=at in self._disjoint)
            for at, each in enumerate(self._parts)
            if not isinstance(each, tuple)
        )
        self.given = Specialisation(tuple(map(_settled, self.nodes)), tuple(facts))

    def add_hidden(self, table: ArrayArg) -> None:
        """Append an array that follows the kernel's own parameters."""
        self._parts.append(table)
        self.arrays.append(table)

    @property
    def disjoint(self) -> list[ArrayArg]:
        parts = [self._parts[at] for at in sorted(self._disjoint)]
        return [each for each in parts if isinstance(each, ArrayArg)]

    def _add(self, name: str, value: Any, pattern: Pattern, captured: bool = False) -> Any:
        """Record a value's parts, and give its type. A closure may capture any constant."""
        if isinstance(pattern, ConstPattern):
            return constant(name, value)
        if isinstance(pattern, OptionalPattern):
            pattern = pattern.of
        if isinstance(value, Enum) and not isinstance(pattern, Scalar | ComplexPattern):
            if choice := enum_kind_of(value):
                self._parts.append((name, choice.codes[value]))
                return AggregateType((INT,), choice)
        if scalar := scalar_of(value):
            self._parts.append((name, exact(value)))
            if isinstance(pattern, ComplexPattern):
                self._parts.append((name, 0.0))
            return scalar
        if operand := array_arg_for(name, value):
            self._add_array(operand, pattern)
            return operand
        if isinstance(value, Declared):
            self._declare(value.type, pattern)
            return value.type
        if value is None or isinstance(value, Flag):
            return Static(value)
        if id(value) in self._open:
            if callable(value):  # it calls itself
                return Static(value)
            raise LaunchError(f"parameter '{name}' contains itself")
        if parts := flatten_host(value) or closure_of(value):
            return self._add_parts(name, value, parts, pattern, captured)
        if isinstance(value, int | float | complex) and (own := overridden_method(type(value))):
            raise LaunchError(
                f"parameter '{name}' is a {type(value).__name__}, whose own {own} a kernel cannot "
                "follow; pass a plain number"
            )
        if (captured or callable(value)) and not isinstance(value, list | dict | set):
            return Static(value)
        if kind := struct_kind(type(value)):
            odd = sorted(set(kind.fields) ^ set(getattr(value, "__dict__", ())))
            raise LaunchError(
                f"parameter '{name}' is a {kind.cls.__name__} whose attributes are not its fields: "
                f"{', '.join(odd)}; declare and set each as a field"
            )
        fix = (
            "make it an array with np.array, or a tuple"
            if isinstance(value, list)
            else "or annotate it tn.Const"
        )
        raise LaunchError(
            f"parameter '{name}' is {type(value).__name__}, but a kernel takes arrays, numbers "
            f"({SUPPORTED}), tuples, dataclasses, enums, functions and None; {fix}"
        )

    def _add_parts(
        self, name: str, value: object, parts: FlatHost, pattern: Pattern, captured: bool
    ) -> Nest:
        self._items += len(parts.items)
        if self._items > _MOST_ITEMS:
            raise LaunchError(f"the arguments have more than {_MOST_ITEMS} items; pass an array")
        if len(self._open) == MAX_NESTING:
            raise LaunchError(f"an argument is nested more than {MAX_NESTING} deep")
        names = [f"{name}.{each}" for each in parts.names] or [
            f"{name}[{at}]" for at in range(len(parts.items))
        ]
        patterns = chain(_item_patterns(parts.kind, pattern), repeat(None))
        # A struct may have a name or a dtype among its fields.
        captured = captured or parts.kind is not None
        self._open.append(id(value))
        items = [
            self._add(*each, captured) for each in zip(names, parts.items, patterns, strict=False)
        ]
        self._open.pop()
        return Nest(items, parts.kind)

    def _add_array(self, array: ArrayArg | ArrayType, pattern: Pattern) -> None:
        if isinstance(pattern, ArrayPattern) and pattern.disjoint:
            self._disjoint.add(len(self._parts))
        self._parts.append(array)

    def _declare(self, of: Type, pattern: Pattern) -> None:
        if isinstance(of, ArrayType):
            self._add_array(of, pattern)
        elif isinstance(of, AggregateType):
            patterns = chain(_item_patterns(of.kind, pattern), repeat(None))
            for item, inner in zip(of.items, patterns, strict=False):
                self._declare(item, inner)

    def pack(self, packer: ParamPacker, pointers: Iterable[int]) -> bytes:
        flat: list[Any] = []
        pointers = iter(pointers)
        for part in self._parts:
            if isinstance(part, ArrayArg):
                flat += next(pointers), part.layout.packed
            elif isinstance(part, tuple):
                flat.append(part[1])
        return packer.pack(flat, (part for part in self._parts if isinstance(part, tuple)))


def _item_patterns(kind: AggregateKind | None, pattern: Pattern) -> Iterable[Pattern]:
    if isinstance(kind, Struct):
        return field_patterns(kind)
    if isinstance(pattern, EachPattern):
        return repeat(pattern.of)
    return pattern.items if isinstance(pattern, TuplePattern) else ()


def _settled(shape: Any) -> Type:
    if isinstance(shape, Nest):
        return AggregateType(tuple(map(_settled, shape.items)), shape.kind)
    settled: Type = shape.layout.type if isinstance(shape, ArrayArg) else shape
    return settled


def constant(name: str, value: object, depth: int = 0) -> Type:
    if isinstance(value, Declared):
        value = value.type
    if isinstance(value, Scalar):  # for a constant, a type's name stands for the type itself
        return Static(class_of(value))
    if isinstance(value, Static | ArrayType):
        return value
    if (
        isinstance(value, AggregateType)
        and value.kind is COMPLEX
        and isinstance(value.items[0], Scalar)
    ):
        return Static(class_of(value.items[0], is_complex=True))
    if parts := value if isinstance(value, AggregateType) else flatten_host(value):
        if depth == MAX_NESTING:
            raise LaunchError(f"parameter '{name}' is nested more than {MAX_NESTING} deep")
        return AggregateType(
            tuple(constant(name, each, depth + 1) for each in parts.items), parts.kind
        )
    if isinstance(value, list | dict | set) or array_arg_for(name, value):
        raise LaunchError(
            f"parameter '{name}' is a tn.Const, which takes a number, string, dtype, tuple or "
            f"function, not {type(value).__name__}"
        )
    return Static(value)
