"""Short vectors of numbers, which a thread loads, stores and computes with as one value."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from numpy.typing import NDArray

from tenorite.lang.intrinsic import outside_kernel

T = TypeVar("T")
U = TypeVar("U")

MAX_WIDTH = 64


class Vector(Generic[T]):
    """An immutable vector of 1 to 64 numbers of one type, from `tn.load` or `tn.Vector(a, b)`.

    Operators, conversions and math functions work elementwise, and broadcast scalars. Comparisons
    give vectors of bools, for `np.where`, `any` and `all`. A vector can be indexed, sliced,
    unpacked, iterated and summed.
    """

    def __init__(self, *elements: T) -> None:
        outside_kernel("Vector()")

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[T]: ...
        def __getitem__(self, index: int | slice) -> Any: ...
        def __array__(self) -> NDArray[Any]: ...  # so that NumPy's ufuncs take it
        def __neg__(self) -> Self: ...
        def __add__(self, other: Any) -> Self: ...
        def __lt__(self, other: Any) -> "Vector[bool]": ...

        __pos__ = __abs__ = __invert__ = __neg__
        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __add__
        __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __add__
        __le__ = __gt__ = __ge__ = __lt__

        def __matmul__(self, other: "Vector[Any]") -> T:
            """Return the dot product."""

        def astype(self, dtype: type[U]) -> "Vector[U]":
            """Return a vector with each element converted to `dtype`."""
