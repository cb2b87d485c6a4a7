"""Sums of multiples of unknowns, over the integers themselves."""

from collections.abc import Hashable
from typing import Any

Atom = Any
"""An SSA value, or whatever else stands for an unknown."""


class Affine:
    """The terms keep the order in which they came, so that what is made from them is repeatable."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: dict[Atom, int], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant

    def plus(self, other: "Affine", times: int = 1) -> "Affine":
        terms = self.terms.copy()
        for atom, factor in other.terms.items():
            if total := terms.get(atom, 0) + factor * times:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        return Affine(terms, self.constant + other.constant * times)

    def __sub__(self, other: "Affine") -> "Affine":
        return self.plus(other, -1)

    def shifted(self, by: int) -> "Affine":
        return Affine(self.terms, self.constant + by)

    def times(self, factor: int) -> "Affine":
        return ZERO.plus(self, factor)

    def replacing(self, atom: Atom, other: "Affine") -> "Affine":
        return self.plus(other - of(atom), self.terms[atom])

    @property
    def shape(self) -> Hashable:
        """Equal for two that differ by a constant."""
        return frozenset(self.terms.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and (self.terms, self.constant) == (
            other.terms,
            other.constant,
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.constant))


ZERO = Affine({})


def of(atom: Atom) -> Affine:
    return Affine({atom: 1})


def constant(number: int) -> Affine:
    return Affine({}, number)
