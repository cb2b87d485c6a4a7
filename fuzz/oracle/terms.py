"""Terms: what the oracle knows about an expression before it runs."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

import numpy as np

from fuzz.oracle import Unspecified, arithmetic, require
from fuzz.oracle.arithmetic import TYPE_NAMES, TYPES_BY_NAME, limits

SCOPE: dict[str, Any] = {**vars(arithmetic), **TYPES_BY_NAME}
"""The globals of the rewritten text."""


class Maybe:
    """The type of a value that may be None."""


class Array:
    """The type of a 1-D array."""


class Closure:
    """The type of a function. Its value is the tuple of what it captures."""


@dataclass(frozen=True)
class Term:
    """Python text that computes a value, and the value's type."""

    text: str
    ty: type
    value: Any = None
    """The value, if the term is a constant number."""
    items: tuple["Term", ...] = ()
    """A tuple's items, a closure's captures, or the one thing that an `Array` or `Maybe` holds."""
    fields: tuple[str, ...] = ()
    """The names of the items, if they have any."""
    definition: ast.FunctionDef | None = None
    is_assigned: bool = True
    """Whether the variable is assigned on every path."""

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    @property
    def is_int_constant(self) -> bool:
        """Whether it is an `int` constant, which takes the type of the other operand."""
        return self.is_constant and self.ty is int

    def fits(self, ty: type) -> bool:
        """Return False only for an integer constant that an integer type cannot hold."""
        if not self.is_int_constant or ty not in arithmetic.INTEGERS:
            return True
        low, high = (-(2**63), 2**64 - 1) if ty is int else limits(ty)
        return bool(low <= self.value <= high)

    def item(self, position: int) -> "Term":
        """Return an item. Its text computes the whole tuple, since the other items may raise."""
        return make_dynamic(f"{self.text}[{position}]", self.items[position])


Variables = dict[str, Term]

NONE = Term("None", NoneType)


def make_dynamic(text: str, term: Term) -> Term:
    """Return a term for `text` that has the type of `term`, and is not a constant."""
    require(term.fits(int), "it does not fit")
    items = tuple(make_dynamic("", item) for item in term.items)
    return replace(term, text=text, value=None, items=items, is_assigned=True)


def bind(name: str, term: Term, once: bool) -> Term:
    """Return the term for `name` after `term` is assigned to it.

    Only a variable that is assigned `once` can be a constant.
    """
    if term.ty is Closure:
        return replace(term, text=name)
    if once and term.is_constant:
        return term
    require(not (once and any(item.is_constant for item in term.items)), "partly constant")
    return make_dynamic(name, term)


def fold(text: str, ty: type, *operands: Term) -> Term:
    """Return a term for `text`, which is folded to a constant if all its operands are."""
    if not all(operand.is_constant for operand in operands):
        return Term(text, ty)
    try:
        with np.errstate(all="ignore"):
            return Term(text, ty, eval(text, SCOPE))
    except (ArithmeticError, IndexError, ValueError, arithmetic.TooLarge) as error:
        raise Unspecified("a constant that raises") from error


def tuple_of(items: Sequence[Term], fields: Sequence[str] = ()) -> Term:
    text = f"({''.join(item.text + ', ' for item in items)})"
    return Term(text, tuple, items=tuple(items), fields=tuple(fields))


def convert_text(text: str, to: Term | type) -> str:
    """Wrap `text` in an implicit conversion to a number type, or to the type of a term."""
    return f"convert({text}, {_type_text(to) if isinstance(to, Term) else TYPE_NAMES[to]})"


def cast_text(text: str, ty: type) -> str:
    """Wrap `text` in an explicit conversion, which is also what an annotation does."""
    return f"cast({text}, {TYPE_NAMES[ty]})"


def _type_text(term: Term) -> str:
    if term.ty is tuple:
        return f"({''.join(_type_text(item) + ', ' for item in term.items)})"
    return _type_text(term.items[0]) if term.ty is Maybe else TYPE_NAMES.get(term.ty, "None")
