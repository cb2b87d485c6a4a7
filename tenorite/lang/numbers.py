"""Arithmetic and bit operations that Python and `math` lack."""

from typing import Any, TypeVar

from tenorite.lang.intrinsic import intrinsic

T = TypeVar("T")


def cdiv(a: int, b: int) -> int:
    """Return `a / b` rounded up, for integers. This works on the host too."""
    return a // b + (a % b != 0)


@intrinsic
def bitcast(value: object, dtype: type[T]) -> T:
    """Reinterpret the bits of `value` as `dtype`, which must have the same size.

    `value` may be a vector, whose elements are then packed into one number.
    """


@intrinsic
def popcount(value: Any) -> int:
    """Return the number of bits that are set in an integer, in two's complement."""


@intrinsic
def clz(value: Any) -> int:
    """Return the number of leading zero bits in an integer, at the width of its type."""


@intrinsic
def fma(a: T, b: Any, c: Any) -> T:
    """Return `a * b + c` as a fused multiply-add, which rounds only once."""


@intrinsic
def rsqrt(x: T) -> T:
    """Return `1 / sqrt(x)`, to within two units in the last place."""
