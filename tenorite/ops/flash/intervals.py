"""Proves that a mask is the same throughout a block, by interval arithmetic. This is kernel code.

The user's function runs once, for the block's first query and key, but each integer also carries
the least and greatest value that it may have in the block. If no comparison could have come out the
other way, the function takes the same path everywhere, and gives the same answer. A function that
does anything else with a position does not compile with these, and is evaluated everywhere instead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.type_aliases import Function

_LIMIT = 2**31
"""While the ends are within this, no sum or product of them can overflow."""


@dataclass
class _Proof:
    holds: bool


@dataclass(frozen=True, eq=False)
class Interval:
    """An `int` that is `value` at one position in a block, and from `low` to `high` at all."""

    value: int
    low: int
    high: int
    proof: _Proof

    def _lift(self, other: Any) -> "Interval":
        if isinstance(other, Interval):
            return other
        is_integer = isinstance(other, (int, np.signedinteger))
        tn.static_assert(is_integer, "an interval takes only signed integers")
        return Interval(int(other), int(other), int(other), self.proof)

    def _ends(self) -> tuple[int, int]:
        """Return the ends for arithmetic, which gives up on large ones."""
        self.proof.holds &= (self.low >= -_LIMIT) & (self.high <= _LIMIT)
        return min(max(self.low, -_LIMIT), _LIMIT), min(max(self.high, -_LIMIT), _LIMIT)

    def __add__(self, other: Any) -> "Interval":
        (a, b), (c, d) = self._ends(), (right := self._lift(other))._ends()
        return Interval(self.value + right.value, a + c, b + d, self.proof)

    def __sub__(self, other: Any) -> "Interval":
        (a, b), (c, d) = self._ends(), (right := self._lift(other))._ends()
        return Interval(self.value - right.value, a - d, b - c, self.proof)

    def __rsub__(self, other: Any) -> "Interval":
        return self._lift(other) - self

    def __mul__(self, other: Any) -> "Interval":
        (a, b), (c, d) = self._ends(), (right := self._lift(other))._ends()
        corners = a * c, a * d, b * c, b * d
        return Interval(self.value * right.value, min(corners), max(corners), self.proof)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Interval":
        return 0 - self

    def __abs__(self) -> "Interval":
        low, high = self._ends()
        return Interval(abs(self.value), max(low, -high, 0), max(-low, high), self.proof)

    def __floordiv__(self, other: Any) -> "Interval":
        (low, high), right = self._ends(), self._lift(other)
        self.proof.holds &= (right.low == right.high) & (right.low > 0)
        divisor = max(right.low, 1)
        return Interval(self.value // right.value, low // divisor, high // divisor, self.proof)

    def __mod__(self, other: Any) -> "Interval":
        quotient, divisor = self // other, max(self._lift(other).low, 1)
        value, (low, high) = self.value % self._lift(other).value, self._ends()
        if quotient.low == quotient.high:
            return Interval(value, low % divisor, high % divisor, self.proof)
        return Interval(value, 0, divisor - 1, self.proof)

    def __lt__(self, other: Any) -> bool:
        right = self._lift(other)
        self.proof.holds &= (self.high < right.low) | (self.low >= right.high)
        return self.value < right.value

    def __gt__(self, other: Any) -> bool:
        return self._lift(other) < self

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: Any) -> bool:
        right = self._lift(other)
        are_apart = (self.high < right.low) | (self.low > right.high)
        self.proof.holds &= are_apart | ((self.low == self.high) & (right.low == right.high))
        return self.value == right.value

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        return self != 0


def evaluate(mask: Function, batch: int, head: int, rows: Any, keys: Any) -> tuple[bool, bool]:
    """Return a mask's answer at a block's corner, and whether it is proved for the whole block.

    `rows` and `keys` are each the first position and the last.
    """
    proof = _Proof(True)
    query, key = [Interval(first, first, last, proof) for first, last in (rows, keys)]
    is_seen = mask(batch, head, query, key)
    tn.static_assert(isinstance(is_seen, (bool, np.bool_)), "a mask gives a bool")
    return is_seen, proof.holds
