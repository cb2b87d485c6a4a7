"""What the oracle knows of an expression before it runs."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

import numpy as np

from fuzz.oracle import Unspecified, arithmetic, require
from fuzz.oracle.arithmetic import KINDS, NAMES, limits

SCOPE: dict[str, Any] = {**vars(arithmetic), **KINDS}
"""The globals of the rewritten text."""


class Maybe:
    """The kind of a value that may be None."""


class Array:
    """The kind of a 1-D array."""


class Closure:
    """The kind of a function. Its value is the tuple of what it captures."""


@dataclass(frozen=True)
class Term:
    """Python text that computes a value, and the value's type."""

    text: str
    kind: type
    value: Any = None
    """Of a constant number."""
    items: tuple["Term", ...] = ()
    """A tuple's items, a closure's captures, or the one thing that an `Array` or `Maybe` holds."""
    fields: tuple[str, ...] = ()
    """The names of the items, if they have any."""
    definition: ast.FunctionDef | None = None
    certain: bool = True
    """False for a variable that only some paths assign."""

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    @property
    def adapts(self) -> bool:
        return self.is_constant and self.kind is int

    def fits(self, kind: type) -> bool:
        """False only for an integer constant that an integer type cannot hold."""
        if not self.adapts or kind not in arithmetic.INTEGERS:
            return True
        least, most = (-(2**63), 2**64 - 1) if kind is int else limits(kind)
        return bool(least <= self.value <= most)

    def item(self, position: int) -> "Term":
        """Its text computes the whole tuple, since the other items may raise."""
        return varying(f"{self.text}[{position}]", self.items[position])


Variables = dict[str, Term]

NONE = Term("None", NoneType)


def varying(text: str, term: Term) -> Term:
    """`text` has the type of `term`, and is not a constant."""
    require(term.fits(int), "it does not fit")
    items = tuple(varying("", item) for item in term.items)
    return replace(term, text=text, value=None, items=items, certain=True)


def bound(name: str, term: Term, once: bool) -> Term:
    """The variable `name` after it is given `term`. Only one assigned `once` can be a constant."""
    if term.kind is Closure:
        return replace(term, text=name)
    if once and term.is_constant:
        return term
    require(not (once and any(item.is_constant for item in term.items)), "partly constant")
    return varying(name, term)


def computed(text: str, kind: type, *operands: Term) -> Term:
    """An expression of constants is a constant."""
    if not all(operand.is_constant for operand in operands):
        return Term(text, kind)
    try:
        with np.errstate(all="ignore"):
            return Term(text, kind, eval(text, SCOPE))
    except (ArithmeticError, IndexError, ValueError, arithmetic.TooLarge) as error:
        raise Unspecified("a constant that raises") from error


def tuple_of(items: Sequence[Term], fields: Sequence[str] = ()) -> Term:
    text = f"({''.join(item.text + ', ' for item in items)})"
    return Term(text, tuple, items=tuple(items), fields=tuple(fields))


def converted(text: str, to: Term | type) -> str:
    """`text` converted to a number type, or to the type of a term."""
    return f"convert({text}, {_shape(to) if isinstance(to, Term) else NAMES[to]})"


def cast(text: str, kind: type) -> str:
    """`text` under an explicit conversion, or an annotation."""
    return f"cast({text}, {NAMES[kind]})"


def _shape(term: Term) -> str:
    if term.kind is tuple:
        return f"({''.join(_shape(item) + ', ' for item in term.items)})"
    return _shape(term.items[0]) if term.kind is Maybe else NAMES.get(term.kind, "None")
