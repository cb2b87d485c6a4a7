"""Arrays inside a kernel."""

from collections.abc import Iterator
from types import EllipsisType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.vector import Vector

T = TypeVar("T")

Index: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]
_Axis: TypeAlias = SupportsIndex | slice | EllipsisType
Subscript: TypeAlias = _Axis | tuple[_Axis, ...] | str
Shape: TypeAlias = int | tuple[int, ...]
_DType: TypeAlias = type[T] | np.dtype[Any]


class AnyArray(Generic[T]):
    """What arrays of every rank have. Indices are checked, and negative ones wrap."""

    ndim: ClassVar[int]
    shape: tuple[int, ...]
    size: int
    dtype: np.dtype[Any]

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Any]: ...
        def __getitem__(self, index: Subscript) -> Any: ...
        def __setitem__(self, index: Subscript, value: Any) -> None: ...

        def reshape(self, *shape: Shape) -> "AnyArray[T]":
            """A view of a contiguous or 1-D array, with another shape. One size may be -1."""

        @property
        def real(self) -> "AnyArray[Any]":
            """A view of the real parts of a complex array."""

        @property
        def imag(self) -> "AnyArray[Any]":
            """A view of the imaginary parts of a complex array."""

        @property
        def T(self) -> "AnyArray[Any]":
            """A view with the axes reversed."""


class Array(AnyArray[T]):
    """An array of rank 1, with any stride."""

    ndim = 1


class Disjoint(Array[T]):
    """An array of rank 1 that is free of races: a thread indexes it only by `global_idx.x`."""


class Array2(AnyArray[T]):
    """An array of rank 2, with any strides."""

    ndim = 2


class Array3(AnyArray[T]):
    """An array of rank 3, with any strides."""

    ndim = 3


class Array4(AnyArray[T]):
    """An array of rank 4, with any strides."""

    ndim = 4


@overload
def shared(shape: int, dtype: _DType[T]) -> Array[T]: ...
@overload
def shared(shape: tuple[int, int], dtype: _DType[T]) -> Array2[T]: ...
@overload
def shared(shape: Shape, dtype: _DType[T]) -> AnyArray[T]: ...
@intrinsic
def shared(shape: Shape, dtype: _DType[T]) -> AnyArray[T]:
    """An uninitialised array that a block's threads share. The shape is a constant."""


@overload
def local(shape: int, dtype: _DType[T]) -> Array[T]: ...
@overload
def local(shape: tuple[int, int], dtype: _DType[T]) -> Array2[T]: ...
@overload
def local(shape: Shape, dtype: _DType[T]) -> AnyArray[T]: ...
@intrinsic
def local(shape: Shape, dtype: _DType[T]) -> AnyArray[T]:
    """An uninitialised array of the calling thread's own. The shape is a constant."""


@intrinsic
def dynamic_shared(dtype: _DType[T]) -> Array[T]:
    """The shared memory that the launch reserves with `shared=`. All calls view the same bytes."""


@intrinsic
def load(array: AnyArray[T], index: Index, width: int) -> Vector[T]:
    """Read `width` neighbours along the last axis, in wide accesses where the layout allows."""


@intrinsic
def store(array: AnyArray[Any], index: Index, vector: Vector[Any] | NDArray[Any]) -> None:
    """Write a vector along the last axis, in wide accesses where the layout allows.

    To a type checker, a NumPy function of a vector is an array.
    """
