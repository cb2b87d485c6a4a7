"""Matches a call's arguments to a kernel's parameters, and finds their types."""

import inspect
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from tenorite import abi
from tenorite.errors import LaunchError
from tenorite.lang.annotations import ConstPattern, Mismatch, conform_all, patterns_of
from tenorite.lang.types import (
    SUPPORTED,
    ArrayType,
    Facts,
    Scalar,
    Specialisation,
    Static,
    TupleType,
    Type,
    exact,
    leaves,
    scalar_of,
)
from tenorite.runtime import staging
from tenorite.runtime.operands import Operand, mark_overlaps, operand_for


@dataclass(frozen=True)
class Declared:
    """Stands for an argument of which only the type is known."""

    type: Type


class Parameters:
    def __init__(self, function: FunctionType) -> None:
        self.kernel = function.__name__
        self.signature = inspect.signature(function, follow_wrapped=False)
        self.names = tuple(self.signature.parameters)
        self.patterns = patterns_of(function)
        kinds = {each.kind for each in self.signature.parameters.values()}
        self._positional = kinds <= {inspect.Parameter.POSITIONAL_OR_KEYWORD}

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
        return Arguments(self, args)

    def fit(self, given: Specialisation) -> Specialisation:
        """The types that the annotations make of the arguments' own."""
        try:
            fitted = conform_all(self.patterns, dict(zip(self.names, given.types, strict=True)))
        except Mismatch as mismatch:
            raise LaunchError(f"in this call of {self.kernel}, {mismatch}") from None
        return Specialisation(tuple(fitted.values()), given.facts)


_Part = Operand | ArrayType | tuple[str, object]
"""An array; an array that is only declared; or a parameter's name and its number."""


class Arguments:
    """The values of one call, flattened as the ABI has them."""

    def __init__(self, parameters: Parameters, values: Sequence[object]) -> None:
        self._parts: list[_Part] = []
        shapes = [
            _constant(name, value) if parameters.is_constant(name) else self._add(name, value)
            for name, value in zip(parameters.names, values, strict=True)
        ]
        self.arrays = [each for each in self._parts if isinstance(each, Operand)]
        self.transfers = staging.plan(self.arrays)
        mark_overlaps(self.arrays)
        facts = (
            each.facts() if isinstance(each, Operand) else Facts()
            for each in self._parts
            if not isinstance(each, tuple)
        )
        self.given = Specialisation(tuple(map(_settled, shapes)), tuple(facts))

    def _add(self, name: str, value: object) -> Any:
        """A value's type, with each array left as an operand: staging may change its strides."""
        if scalar := scalar_of(value):
            self._parts.append((name, exact(value)))
            return scalar
        if operand := operand_for(name, value):
            self._parts.append(operand)
            return operand
        if type(value) is tuple:
            return [self._add(f"{name}[{n}]", item) for n, item in enumerate(value)]
        if isinstance(value, Declared):
            self._parts += (each for each in leaves(value.type) if isinstance(each, ArrayType))
            return value.type
        fix = (
            "make it an array with np.array"
            if isinstance(value, list)
            else "or annotate it tn.Const"
        )
        raise LaunchError(
            f"parameter '{name}' is {type(value).__name__}, but a kernel takes arrays, tuples and "
            f"numbers ({SUPPORTED}); {fix}"
        )

    def pack(self, layout: "Layout") -> bytes:
        flat: list[object] = []
        for part in self._parts:
            if isinstance(part, Operand):
                flat += part.pointer, *part.shape, *part.strides
            elif isinstance(part, tuple):
                flat.append(part[1])
        try:
            return layout.struct.pack(*flat)
        except (struct.error, OverflowError):
            numbers = (part for part in self._parts if isinstance(part, tuple))
            for (name, value), scalar in zip(numbers, layout.scalars, strict=True):
                try:
                    struct.pack(f"={_code(scalar)}", value)
                except (struct.error, OverflowError):
                    limits = " ({} to {})".format(*scalar.limits) if scalar.is_integer else ""
                    raise LaunchError(
                        f"parameter '{name}' is {value}, which does not fit {scalar}{limits}"
                    ) from None
            raise


def _settled(shape: Any) -> Type:
    if isinstance(shape, list):
        return TupleType(tuple(map(_settled, shape)))
    settled: Type = shape.type() if isinstance(shape, Operand) else shape
    return settled


def _constant(name: str, value: object) -> Type:
    if isinstance(value, Declared):
        value = value.type
    if isinstance(value, Scalar):  # for a constant, a type's name stands for the type itself
        return Static({"int": int, "float": float, "bool": bool}.get(value.name, value.dtype.type))
    if isinstance(value, Static | ArrayType):
        return value
    if type(value) is tuple or isinstance(value, TupleType):
        items = value.items if isinstance(value, TupleType) else value
        return TupleType(tuple(_constant(name, item) for item in items))
    if isinstance(value, list | dict | set) or operand_for(name, value):
        raise LaunchError(
            f"parameter '{name}' is a tn.Const, which takes a number, string, dtype, tuple or "
            f"function, not {type(value).__name__}"
        )
    return Static(value)


def _code(scalar: Scalar) -> str:
    if scalar.is_float:
        return "f" if scalar.bits == 32 else "d"
    code = "?" if scalar.kind == "b" else "bhiq"[scalar.size.bit_length() - 1]
    return code.upper() if scalar.kind == "u" else code


class Layout:
    """Where each value lies among a kernel's parameters: in order, each aligned to its size."""

    def __init__(self, types: Sequence[Type]) -> None:
        flat = list(leaves(TupleType(tuple(types))))
        self.scalars = [each for each in flat if isinstance(each, Scalar)]
        codes = list(_codes(flat))
        sizes = [struct.calcsize(f"={code}") for code in codes]
        offsets = abi.parameter_offsets(sizes)
        gaps = (
            after - start - size
            for start, size, after in zip(offsets, sizes, offsets[1:], strict=False)
        )
        self.struct = struct.Struct(
            "=" + "".join(f"{code}{gap}x" for code, gap in zip(codes, gaps, strict=True))
        )


def _codes(flat: Sequence[Type]) -> Iterator[str]:
    for each in flat:
        if isinstance(each, ArrayType):
            yield from "Q" + "qq" * each.rank
        elif isinstance(each, Scalar):
            yield _code(each)
