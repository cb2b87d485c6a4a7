"""The least and the greatest value of an integer, and what each op does to them."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import Operation

from tenorite.dialects import mir
from tenorite.types.options import MAX_BLOCK, MAX_GRID, Dim3


class Interval(NamedTuple):
    low: int
    high: int

    def within(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high

    def hull(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def meet(self, other: "Interval") -> "Interval":
        """Only code that never runs can have nothing in both; then any answer is right."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(low, high) if low <= high else self

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


I32, U32 = Interval(-(2**31), 2**31 - 1), Interval(0, 2**32 - 1)
I64, U64 = Interval(-(2**63), 2**63 - 1), Interval(0, 2**64 - 1)
SMALL_SIZE, ANY_SIZE = Interval(0, 2**31 - 1), Interval(0, 2**62 - 1)


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    found = [function(x, y) for x in a for y in b]
    return Interval(min(found), max(found))


def product(a: Interval, b: Interval) -> Interval:
    return _corners(int.__mul__, a, b)


def _quotient(a: Interval, b: Interval) -> Interval | None:
    if b.low >= 0 and b.high > 0:  # the divisor is never zero
        return _corners(int.__floordiv__, a, Interval(max(b.low, 1), b.high))
    return Interval(-a.magnitude, a.magnitude)


def _remainder(a: Interval, b: Interval) -> Interval | None:
    if b.low >= 0 and b.high > 0:
        return Interval(0, min(b.high - 1, a.high) if a.low >= 0 else b.high - 1)
    return Interval(min(b.low, 0), max(b.high, 0))


def _and(a: Interval, b: Interval) -> Interval | None:
    masks = [each.high for each in (a, b) if each.low >= 0]
    return Interval(0, min(masks)) if masks else None


def _or(a: Interval, b: Interval) -> Interval | None:
    both = a.hull(b)
    return Interval(0, (1 << both.high.bit_length()) - 1) if both.low >= 0 else None


def _left(a: Interval, b: Interval) -> Interval | None:
    if not b.within(Interval(0, 63)):
        return None
    # A count of the width or more gives 0, and then this does not fit the type unless `a` is 0.
    return _corners(int.__lshift__, a, b)


def _right(a: Interval, b: Interval) -> Interval | None:
    counts = b if b.within(Interval(0, 64)) else Interval(0, 64)
    return _corners(int.__rshift__, a, counts)


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


BINARY: dict[type[Operation], Callable[[Interval, Interval], Interval | None]] = {
    mir.AddOp: _sum,
    mir.AdvanceOp: _sum,
    mir.SubOp: lambda a, b: Interval(a.low - b.high, a.high - b.low),
    mir.MulOp: product,
    mir.FloorDivOp: _quotient,
    mir.ModOp: _remainder,
    mir.AndOp: _and,
    mir.OrOp: _or,
    mir.XorOp: _or,
    mir.ShlOp: _left,
    mir.ShrOp: _right,
}
"""The exact result, which holds if it fits the op's type."""


_TESTED = {kind.name.removeprefix("mir."): rule for kind, rule in BINARY.items()}


def exact_result(test: mir.FitsOp, a: Interval, b: Interval) -> Interval | None:
    """The interval of the result that a `mir.fits` asks about."""
    return _TESTED[test.operation.data](a, b)


def coordinate(which: str, block: Dim3 | None, is_small_grid: bool) -> Interval:
    name, _, letter = which.partition(".")
    if name == "lane":
        return Interval(0, 31)
    axis = "xyz".index(letter)
    threads = Interval(block[axis], block[axis]) if block else Interval(1, MAX_BLOCK[axis])
    most = threads.high * MAX_GRID[axis]
    most = min(most, SMALL_SIZE.high) if is_small_grid else most
    return {
        "thread_idx": Interval(0, threads.high - 1),
        "block_dim": threads,
        "block_idx": Interval(0, most // threads.low - 1).meet(Interval(0, MAX_GRID[axis] - 1)),
        "grid_dim": Interval(1, most // threads.low).meet(Interval(1, MAX_GRID[axis])),
        "global_idx": Interval(0, most - 1),
        "global_dim": Interval(threads.low, most),
    }[name]
