"""Arrays inside a kernel."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Generic, SupportsIndex, TypeAlias, TypeVar

import numpy as np

from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.vector import Vector

T = TypeVar("T")

Index: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]
Shape: TypeAlias = int | tuple[int, ...]


class AnyArray(Generic[T]):
    """What arrays of every rank have. Indices are checked, and negative ones wrap."""

    ndim: ClassVar[int]
    shape: tuple[int, ...]
    size: int
    dtype: np.dtype[Any]

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Any]: ...
        def __getitem__(self, index: Index) -> Any: ...
        def __setitem__(self, index: Index, value: Any) -> None: ...


class Array(AnyArray[T]):
    """An array of rank 1, with any stride."""

    ndim = 1


class Array2(AnyArray[T]):
    """An array of rank 2, with any strides."""

    ndim = 2


class Array3(AnyArray[T]):
    """An array of rank 3, with any strides."""

    ndim = 3


class Array4(AnyArray[T]):
    """An array of rank 4, with any strides."""

    ndim = 4


@intrinsic
def shared(shape: Shape, dtype: type[T] | np.dtype[Any]) -> AnyArray[T]:
    """An uninitialised array that a block's threads share. The shape is a constant."""


@intrinsic
def local(shape: Shape, dtype: type[T] | np.dtype[Any]) -> AnyArray[T]:
    """An uninitialised array of the calling thread's own. The shape is a constant."""


@intrinsic
def load(array: AnyArray[T], index: Index, width: int) -> Vector[T]:
    """Read `width` neighbours along the last axis, in wide accesses where the layout allows."""


@intrinsic
def store(array: AnyArray[Any], index: Index, vector: Vector[Any]) -> None:
    """Write a vector along the last axis, in wide accesses where the layout allows."""
