"""Arithmetic that Python and `math` have no name for."""

from typing import Any, TypeVar

from tenorite.lang.intrinsic import intrinsic

T = TypeVar("T")


def cdiv(a: int, b: int) -> int:
    """`a / b` rounded up, for integers. It works on the host too."""
    return a // b + (a % b != 0)


@intrinsic
def bitcast(value: object, dtype: type[T]) -> T:
    """The same bits, read as another type of the same size."""


@intrinsic
def popcount(value: Any) -> int:
    """How many bits of an integer are set, in two's complement."""


@intrinsic
def clz(value: Any) -> int:
    """How many zero bits lead an integer, at its own width."""


@intrinsic
def fma(a: T, b: Any, c: Any) -> T:
    """`a * b + c`, rounded once."""


@intrinsic
def rsqrt(x: T) -> T:
    """`1 / sqrt(x)`, to within two units in the last place."""
