"""The type of each result, written from docs/language.md and not from the compiler."""

from collections.abc import Sequence
from dataclasses import replace
from types import NoneType

import numpy as np

from fuzz.oracle import require
from fuzz.oracle.arithmetic import FLOATS, HALVES, INTEGERS, NAMES, SIGNED
from fuzz.oracle.terms import NONE, Maybe, Term, computed, converted, varying


def promoted(*terms: Term) -> type:
    """The type in which numbers meet: in arithmetic, and where paths join."""
    kinds = {term.kind for term in terms}
    require(kinds <= NAMES.keys(), "not a number")
    is_wide = any(kind in INTEGERS[1:] and np.dtype(kind).itemsize > 1 for kind in kinds)
    if kinds >= set(HALVES) or (is_wide and not kinds.isdisjoint(HALVES)):
        kinds.add(np.float32)
    for kind in (np.float64, np.float32, *HALVES, float):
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
    require(all(term.fits(result) for term in terms), "it does not fit")
    return result


def is_python_number(term: Term) -> bool:
    """Whether it is an `int` or a `float` that is no constant."""
    return term.kind in (int, float) and not term.is_constant


def widened(term: Term) -> Term:
    """A 16-bit float as `f32`."""
    return (
        computed(converted(term.text, np.float32), np.float32, term)
        if term.kind in HALVES
        else term
    )


def joined(terms: Sequence[Term]) -> Term:
    """The type of a value that is one of `terms`, as a term with no text."""
    first = terms[0]
    if any(term.kind in (NoneType, Maybe) for term in terms):
        held = [t.items[0] if t.kind is Maybe else t for t in terms if t.kind is not NoneType]
        return Term("", Maybe, items=(joined(held),)) if held else NONE
    if first.kind in NAMES:
        kind = promoted(*terms)
        return Term(
            "", np.float32 if kind in HALVES and any(map(is_python_number, terms)) else kind
        )
    if first.kind is tuple:
        forms = {(term.kind, len(term.items), term.fields) for term in terms}
        require(len(forms) == 1, "tuples of different forms")
        columns = zip(*(term.items for term in terms), strict=True)
        return replace(varying("", first), items=tuple(map(joined, columns)))
    require(len({varying("", term) for term in terms}) == 1, "different arrays or functions")
    return varying("", first)


def one_of(text: str, choices: Sequence[Term], *deciders: Term) -> Term:
    """`text` gives one of `choices`, so it has their promoted type."""
    result = joined(choices)
    if result.kind in NAMES:
        return computed(converted(text, result), result.kind, *choices, *deciders)
    return replace(result, text=converted(text, result))


def counted(kind: type) -> type:
    """Booleans add as `int`."""
    return int if kind is bool else kind


def result_of(name: str, a: Term, b: Term) -> type:
    """The type of the function `name` of `operator`."""
    has_float = a.kind in FLOATS or b.kind in FLOATS
    if name in ("lshift", "rshift"):
        require(not has_float, "a shift of floats")
        require(not b.is_constant or b.value >= 0, "a constant negative count")
        require(a.fits(int), "it does not fit")
        return counted(a.kind)
    if name in ("and_", "or_", "xor"):
        require(not has_float, "the bits of a float")
        return promoted(a, b)
    if name == "truediv" and not has_float:
        # It accepts any constant. Operands that meet as `int` give Python's `float`.
        meeting = promoted(*(replace(term, value=0) if term.adapts else term for term in (a, b)))
        return float if meeting in (bool, int) else np.float64
    return counted(promoted(a, b))
