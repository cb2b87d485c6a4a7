"""The rules of type promotion, written from docs/language.md and not from the compiler."""

from collections.abc import Sequence
from dataclasses import replace
from types import NoneType

import numpy as np

from fuzz.oracle import require
from fuzz.oracle.arithmetic import FLOATS, HALVES, INTEGERS, SIGNED, TYPE_NAMES
from fuzz.oracle.terms import NONE, Maybe, Term, convert_text, fold, make_dynamic


def promote(*terms: Term) -> type:
    """Return the common type of numbers, in arithmetic and where paths join."""
    types = {term.ty for term in terms}
    require(types <= TYPE_NAMES.keys(), "not a number")
    is_wide = any(ty in INTEGERS[1:] and np.dtype(ty).itemsize > 1 for ty in types)
    if types >= set(HALVES) or (is_wide and not types.isdisjoint(HALVES)):
        types.add(np.float32)
    for ty in (np.float64, np.float32, *HALVES, float):
        if ty in types:
            return ty
    if types == {bool}:
        return bool
    sized = types - {bool, int}
    require(np.uint64 not in sized or sized.isdisjoint(SIGNED), "u64 with a signed integer")
    has_int = any(term.ty is int and not term.is_int_constant for term in terms)
    result: type = int
    if np.uint64 in sized or (sized and not has_int):
        result = np.result_type(*sized).type
    require(all(term.fits(result) for term in terms), "it does not fit")
    return result


def is_python_number(term: Term) -> bool:
    """Whether `term` is an `int` or a `float` that is not a constant."""
    return term.ty in (int, float) and not term.is_constant


def widen_half(term: Term) -> Term:
    """Convert a 16-bit float to `f32`, and leave anything else as it is."""
    return (
        fold(convert_text(term.text, np.float32), np.float32, term) if term.ty in HALVES else term
    )


def join_types(terms: Sequence[Term]) -> Term:
    """Return the type of a value that may be any of `terms`, as a term with no text."""
    first = terms[0]
    if any(term.ty in (NoneType, Maybe) for term in terms):
        payloads = [t.items[0] if t.ty is Maybe else t for t in terms if t.ty is not NoneType]
        return Term("", Maybe, items=(join_types(payloads),)) if payloads else NONE
    if first.ty in TYPE_NAMES:
        ty = promote(*terms)
        return Term("", np.float32 if ty in HALVES and any(map(is_python_number, terms)) else ty)
    if first.ty is tuple:
        layouts = {(term.ty, len(term.items), term.fields) for term in terms}
        require(len(layouts) == 1, "tuples of different forms")
        columns = zip(*(term.items for term in terms), strict=True)
        return replace(make_dynamic("", first), items=tuple(map(join_types, columns)))
    require(len({make_dynamic("", term) for term in terms}) == 1, "different arrays or functions")
    return make_dynamic("", first)


def select_among(text: str, choices: Sequence[Term], *selectors: Term) -> Term:
    """Return a term for `text`, which evaluates to one of `choices` and has their common type.

    It is a constant only if the choices and the `selectors` that pick among them are.
    """
    result = join_types(choices)
    if result.ty in TYPE_NAMES:
        return fold(convert_text(text, result), result.ty, *choices, *selectors)
    return replace(result, text=convert_text(text, result))


def arithmetic_type(ty: type) -> type:
    """Return the type that `ty` has in arithmetic, where booleans count as `int`."""
    return int if ty is bool else ty


def binary_result_type(name: str, a: Term, b: Term) -> type:
    """Return the result type of the function `name` of `operator`."""
    has_float = a.ty in FLOATS or b.ty in FLOATS
    if name in ("lshift", "rshift"):
        require(not has_float, "a shift of floats")
        require(not b.is_constant or b.value >= 0, "a constant negative count")
        require(a.fits(int), "it does not fit")
        return arithmetic_type(a.ty)
    if name in ("and_", "or_", "xor"):
        require(not has_float, "the bits of a float")
        return promote(a, b)
    if name == "truediv" and not has_float:
        # Division accepts any constant. Operands that promote to `int` give Python's `float`.
        common = promote(
            *(replace(term, value=0) if term.is_int_constant else term for term in (a, b))
        )
        return float if common in (bool, int) else np.float64
    return arithmetic_type(promote(a, b))
