"""Affine expressions over the mathematical integers, which never wrap."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

Variable = Any
"""An unknown: an SSA value, or another hashable object such as a symbolic product."""


@dataclass(slots=True)
class AffineExpr:
    """A sum of integer multiples of variables, plus a constant. Treat it as immutable."""

    terms: dict[Variable, int]
    """The nonzero coefficients, in insertion order, so that emitted code is deterministic."""
    constant: int = 0

    def add_scaled(self, other: "AffineExpr", scale: int) -> "AffineExpr":
        """Return `self + other * scale`."""
        terms = self.terms.copy()
        for var, coefficient in other.terms.items():
            if total := terms.get(var, 0) + coefficient * scale:
                terms[var] = total
            else:
                terms.pop(var, None)
        return AffineExpr(terms, self.constant + other.constant * scale)

    def __sub__(self, other: "AffineExpr | int") -> "AffineExpr":
        if isinstance(other, int):
            return AffineExpr(self.terms, self.constant - other)
        return self.add_scaled(other, -1)

    def __rsub__(self, number: int) -> "AffineExpr":
        return constant(number) - self

    def __mul__(self, scale: int) -> "AffineExpr":
        return constant(0).add_scaled(self, scale)

    def substitute(self, var: Variable, replacement: "AffineExpr") -> "AffineExpr":
        return self.add_scaled(replacement - variable(var), self.terms[var])

    @property
    def linear_part(self) -> Hashable:
        """A key that is equal for two expressions that differ only by a constant."""
        return frozenset(self.terms.items())

    def __hash__(self) -> int:
        return hash((self.linear_part, self.constant))


def variable(var: Variable) -> AffineExpr:
    return AffineExpr({var: 1})


def constant(number: int) -> AffineExpr:
    return AffineExpr({}, number)


def product(a: AffineExpr, b: AffineExpr) -> AffineExpr | None:
    """Return `a * b` if that is affine, which needs one of them to be a constant."""
    if a.terms and b.terms:
        return None
    return a * b.constant if a.terms else b * a.constant
