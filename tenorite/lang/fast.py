"""The hardware's approximations, for f32. Other floats get the precise functions."""

from typing import TypeVar

from tenorite.lang.intrinsic import intrinsic

T = TypeVar("T")


@intrinsic
def exp(x: T) -> T:
    """An approximate `math.exp`."""


@intrinsic
def exp2(x: T) -> T:
    """An approximate `math.exp2`."""


@intrinsic
def log(x: T) -> T:
    """An approximate `math.log`."""


@intrinsic
def log2(x: T) -> T:
    """An approximate `math.log2`."""


@intrinsic
def sin(x: T) -> T:
    """An approximate `math.sin`."""


@intrinsic
def cos(x: T) -> T:
    """An approximate `math.cos`."""
