"""A few numbers that move and compute together."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from tenorite.lang.intrinsic import outside_kernel

T = TypeVar("T")

MAX_WIDTH = 64


class Vector(Generic[T]):
    """An immutable run of numbers of one type, from `tn.load` or `tn.Vector(a, b, ...)`.

    Operators and math functions work by element, and broadcast scalars.
    """

    def __init__(self, *elements: T) -> None:
        outside_kernel("Vector()")

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[T]: ...
        def __getitem__(self, index: int) -> T: ...
        def __neg__(self) -> Self: ...
        def __add__(self, other: Any) -> Self: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __mod__ = __pow__ = __and__ = __or__ = __xor__ = __add__
        __lshift__ = __rshift__ = __add__
