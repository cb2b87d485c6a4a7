"""Interval arithmetic: the range of an integer, and the transfer function of each binary op."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, Signedness
from xdsl.ir import Attribute, Operation, SSAValue

from tenorite.dialects import mir
from tenorite.ir.type_cache import by_identity
from tenorite.types.core import Scalar
from tenorite.types.options import MAX_BLOCK, MAX_GRID, Dim3


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included. It is never empty."""

    low: int
    high: int

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def within(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high

    def union(self, other: "Interval") -> "Interval":
        """Return the smallest interval that contains both."""
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def intersect(self, other: "Interval") -> "Interval":
        """Return the intersection, or `self` if that is empty.

        It can be empty only in code that never runs, where any answer is right.
        """
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(low, high) if low <= high else self

    @property
    def magnitude(self) -> int:
        """The largest absolute value."""
        return max(-self.low, self.high)

    @property
    def single_value(self) -> int | None:
        return self.low if self.low == self.high else None


I32, U32 = Interval(-(2**31), 2**31 - 1), Interval(0, 2**32 - 1)
I64, U64 = Interval(-(2**63), 2**63 - 1), Interval(0, 2**64 - 1)
SMALL_SIZE, ANY_SIZE = Interval(0, 2**31 - 1), Interval(0, 2**62 - 1)
"""The range of an array's size along one axis, with and without the hint that it is small."""


@by_identity
def range_of_type(ty: Attribute) -> Interval | None:
    if not isinstance(ty, IntegerType) or ty.signedness.data is Signedness.SIGNLESS:
        return None  # a user's dialect may have signless integers
    if ty.width.data in (8, 16, 32, 64) and isinstance(scalar := mir.decode(ty), Scalar):
        return Interval(*scalar.limits) if scalar.is_integer else None
    return None


def type_range(value: SSAValue) -> Interval | None:
    """Return the range of a value's type, or None if it is not an integer. A bool is not one."""
    return range_of_type(value.type)


def is_i64(value: SSAValue) -> bool:
    return range_of_type(value.type) == I64


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    """Return the range of a function that is monotonic in each argument."""
    corners = [function(x, y) for x in a for y in b]
    return Interval(min(corners), max(corners))


def add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def multiply(a: Interval, b: Interval) -> Interval:
    return _corners(int.__mul__, a, b)


def _floor_divide(a: Interval, b: Interval) -> Interval:
    if b.low >= 0 and b.high > 0:  # a check has excluded a divisor of zero
        return _corners(int.__floordiv__, a, Interval(max(b.low, 1), b.high))
    return Interval(-a.magnitude, a.magnitude)


def _remainder(a: Interval, b: Interval) -> Interval:
    if b.low >= 0 and b.high > 0:
        return Interval(0, min(b.high - 1, a.high) if a.low >= 0 else b.high - 1)
    return Interval(min(b.low, 0), max(b.high, 0))


def _and(a: Interval, b: Interval) -> Interval | None:
    masks = [operand.high for operand in (a, b) if operand.low >= 0]
    return Interval(0, min(masks)) if masks else None


def _or(a: Interval, b: Interval) -> Interval | None:
    low, high = a.union(b)
    return Interval(0, (1 << high.bit_length()) - 1) if low >= 0 else None


def _shift_left(a: Interval, b: Interval) -> Interval | None:
    # A count of the type's width or more gives 0. This range then fits the type only if `a` is 0.
    return _corners(int.__lshift__, a, b) if b.within(Interval(0, 63)) else None


def shift_counts(counts: Interval) -> Interval:
    """Return how many bits a right shift may drop. A negative count drops them all."""
    return counts if counts.within(Interval(0, 64)) else Interval(0, 64)


TRANSFER_FUNCTIONS: dict[type[Operation], Callable[[Interval, Interval], Interval | None]] = {
    mir.AddOp: add,
    mir.AdvanceOp: add,
    mir.SubOp: lambda a, b: add(a, -b),
    mir.MulOp: multiply,
    mir.FloorDivOp: _floor_divide,
    mir.ModOp: _remainder,
    mir.AndOp: _and,
    mir.OrOp: _or,
    mir.XorOp: _or,
    mir.ShlOp: _shift_left,
    mir.ShrOp: lambda a, b: _corners(int.__rshift__, a, shift_counts(b)),
}
"""The range of each op's unbounded result, if known. It holds only if it fits the op's type."""

_BY_NAME = {op.name.removeprefix("mir."): transfer for op, transfer in TRANSFER_FUNCTIONS.items()}


def always_fits(test: mir.FitsOp, a: Interval, b: Interval) -> bool:
    """Whether a `mir.fits` is true for all operands in these ranges."""
    exact = _BY_NAME[test.operation.data](a, b)
    return exact is not None and exact.within(type_range(test.lhs) or I64)


def coordinate_range(coordinate: str, block: Dim3 | None, is_small_grid: bool) -> Interval:
    """Return the range of a `mir.coordinate`, given the block size if the kernel fixes one."""
    name, _, letter = coordinate.partition(".")
    if name == "lane":
        return Interval(0, 31)
    axis = "xyz".index(letter)
    block_dim = Interval(block[axis], block[axis]) if block else Interval(1, MAX_BLOCK[axis])
    max_threads = block_dim.high * MAX_GRID[axis]
    if is_small_grid:
        max_threads = min(max_threads, SMALL_SIZE.high)
    max_blocks = min(max_threads // block_dim.low, MAX_GRID[axis])
    return {
        "thread_idx": Interval(0, block_dim.high - 1),
        "block_dim": block_dim,
        "block_idx": Interval(0, max_blocks - 1),
        "grid_dim": Interval(1, max_blocks),
        "global_idx": Interval(0, max_threads - 1),
        "global_dim": Interval(block_dim.low, max_threads),
    }[name]
