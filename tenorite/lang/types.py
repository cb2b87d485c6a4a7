"""The types of values in a kernel, as the frontend and the runtime see them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number type. There is one instance of each, so compare with `is`."""

    name: str
    kind: Literal["b", "i", "u", "f"]
    bits: int
    dtype: np.dtype[Any]
    weak: bool = False
    """Python's own `int` and `float`, which promote differently from `i64` and `f64`."""

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def sized(self) -> Scalar:
        """The type that an array holds this one as."""
        return SIZED[self.dtype]

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        low = -(1 << self.bits - 1) if self.kind == "i" else 0
        return low, low + (1 << self.bits) - 1

    def holds(self, value: int) -> bool:
        low, high = self.limits
        return low <= value <= high

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


def _sized(kind: Literal["i", "u", "f"], bits: int) -> Scalar:
    return Scalar(f"{kind}{bits}", kind, bits, np.dtype(f"{kind}{bits // 8}"))


BOOL = Scalar("bool", "b", 1, np.dtype(np.bool_))
I8, I16, I32, I64 = (_sized("i", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (_sized("u", bits) for bits in (8, 16, 32, 64))
F32, F64 = _sized("f", 32), _sized("f", 64)
INT = Scalar("int", "i", 64, I64.dtype, weak=True)
FLOAT = Scalar("float", "f", 64, F64.dtype, weak=True)

SIZED = {each.dtype: each for each in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)}
SCALARS = {each.name: each for each in (*SIZED.values(), INT, FLOAT)}
SUPPORTED = ", ".join(each.name for each in SIZED.values())

_CLASSES: dict[type, Scalar] = {
    bool: BOOL,
    int: INT,
    float: FLOAT,
    np.longlong: I64,
    np.ulonglong: U64,
    **{dtype.type: each for dtype, each in SIZED.items()},
}


def scalar_named_by(spelling: object) -> Scalar | None:
    """The type that a class or a dtype stands for, if it is a supported one."""
    if isinstance(spelling, np.dtype):
        return SIZED.get(spelling)
    return _CLASSES.get(spelling) if isinstance(spelling, type) else None


def scalar_of(value: object) -> Scalar | None:
    """The type of a host number; None for anything else."""
    if known := _CLASSES.get(type(value)):
        return known
    return INT if isinstance(value, int) else FLOAT if isinstance(value, float) else None


def exact(number: Any) -> Any:
    """A NumPy scalar as the Python number of the same value."""
    return number.item() if isinstance(number, np.generic) else number


Layout: TypeAlias = Literal["strided", "unit", "contiguous"]
"""Any strides; an innermost stride of one; or row-major with no gaps."""
LAYOUTS: tuple[Layout, ...] = ("strided", "unit", "contiguous")

Space: TypeAlias = Literal["global", "shared", "local", "generic"]
SPACES: tuple[Space, ...] = ("global", "shared", "local", "generic")


@dataclass(frozen=True)
class ArrayType:
    element: Scalar
    shape: tuple[int | None, ...]
    """None stands for a size that is known only at run time."""
    layout: Layout = "strided"
    space: Space = "global"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of an array whose shape is known."""
        return math.prod(size or 0 for size in self.shape) * self.element.size

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(':' * self.rank) or '()'}]"


def row_major(shape: Sequence[int]) -> list[int]:
    """The strides of a contiguous array, in elements."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


@dataclass(frozen=True)
class VectorType:
    element: Scalar
    width: int

    def __str__(self) -> str:
        return f"Vector[{self.element}, {self.width}]"


@dataclass(frozen=True)
class TupleType:
    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.items)) or '()'}]"


class Static:
    """A Python object that is known at compile time. It is a value, and its own type."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and _identity(self.value) == _identity(other.value)

    def __hash__(self) -> int:
        return hash(_identity(self.value))

    def __str__(self) -> str:
        if self.value is None:
            return "None"
        return str(scalar_of(self.value) or type(self.value).__name__)


def _identity(value: object) -> object:
    """Equal only for constants that compile alike: 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if isinstance(value, float | np.floating):
        return type(value), float(value).hex()
    if isinstance(value, tuple):
        return type(value), *map(_identity, value)
    if isinstance(value, int | str | range | np.integer | np.bool_ | np.dtype):
        return type(value), value
    return id(value)


Leaf: TypeAlias = Scalar | VectorType | ArrayType
"""The type of one value in the IR."""
Type: TypeAlias = Leaf | TupleType | Static


def leaves(of: Type) -> Iterator[Leaf]:
    """The run-time parts of a type, in order."""
    if isinstance(of, TupleType):
        for item in of.items:
            yield from leaves(item)
    elif not isinstance(of, Static):
        yield of


class Facts(NamedTuple):
    """What a launch has established about an array argument, beyond its type."""

    aligned: bool = False
    """It starts on a 16-byte boundary."""
    small: bool = False
    """Its sizes, its strides and every element's offset fit 31 bits."""
    distinct: bool = False
    """It overlaps no other argument."""


class Specialisation(NamedTuple):
    """One set of argument types for a kernel."""

    types: tuple[Type, ...]
    facts: tuple[Facts, ...]
    """One for each array among the types' leaves."""
