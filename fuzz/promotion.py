"""The type of each result, written from docs/language.md and not from the compiler."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzz.arithmetic import FLOATS, SIGNED, limits


class Unspecified(Exception):
    """The language refuses this program, or does not say what it gives."""


@dataclass(frozen=True)
class Term:
    """An expression: Python text that computes it, and what is known before it runs."""

    text: str
    kind: type
    value: Any = None
    """Of a constant."""
    items: tuple["Term", ...] = ()
    """Of a tuple."""

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    @property
    def adapts(self) -> bool:
        return self.is_constant and self.kind is int


def require(condition: object, what: str) -> None:
    if not condition:
        raise Unspecified(what)


def fits(value: int, kind: type) -> bool:
    least, most = limits(kind)
    return least <= value <= most


def promoted(*terms: Term) -> type:
    """The type in which numbers meet: in arithmetic, and where paths join."""
    kinds = {term.kind for term in terms}
    require(tuple not in kinds, "a tuple is not a number")
    for kind in (np.float64, np.float32, float):
        if kind in kinds:
            return kind
    if kinds == {bool}:
        return bool
    sized = kinds - {bool, int}
    require(np.uint64 not in sized or sized.isdisjoint(SIGNED), "u64 with a signed integer")
    has_int = any(term.kind is int and not term.adapts for term in terms)
    result: type = int
    if np.uint64 in sized or (sized and not has_int):
        result = np.result_type(*sized).type
    require(all(fits(term.value, result) for term in terms if term.adapts), "it does not fit")
    return result


def counted(kind: type) -> type:
    """Booleans add as `int`."""
    return int if kind is bool else kind


def result_of(name: str, a: Term, b: Term) -> type:
    """The type of the function `name` of `operator`."""
    has_float = a.kind in FLOATS or b.kind in FLOATS
    if name in ("lshift", "rshift"):
        require(not has_float, "a shift of floats")
        require(not b.is_constant or b.value >= 0, "a constant negative count")
        require(not a.adapts or fits(a.value, int), "it does not fit")
        return counted(a.kind)
    if name in ("and_", "or_", "xor"):
        require(not has_float, "the bits of a float")
        return promoted(a, b)
    if name == "truediv" and not has_float:
        if not (a.adapts or b.adapts):  # `/` accepts any constant, but not u64 with a signed type
            promoted(a, b)
        return float if {a.kind, b.kind} <= {bool, int} else np.float64
    return counted(promoted(a, b))
