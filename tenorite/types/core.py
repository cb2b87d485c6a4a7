"""The types of values in a kernel, as the frontend and the runtime see them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, cached_property
from importlib import import_module
from types import MethodType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tenorite.types.aggregates import COMPLEX, AggregateKind, EnumKind
from tenorite.types.subclasses import overridden_method

_EXTENDED = "bfloat16", "float8_e4m3fn", "float8_e5m2"


def ml_dtypes() -> Any:
    """It can take a second to import, so that waits until one of its types is used."""
    return import_module("ml_dtypes")


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number type. There is one instance of each, so compare with `is`."""

    name: str
    kind: Literal["b", "i", "u", "f"]
    bits: int
    dtype_name: str
    weak: bool = False
    """Python's own `int` and `float`, which promote differently from `i64` and `f64`."""

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.dtype_name in _EXTENDED:
            ml_dtypes()  # which tells NumPy the name
        return np.dtype(self.dtype_name)

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_python_int(self) -> bool:
        return self.weak and self.is_integer

    @property
    def is_half(self) -> bool:
        return self.is_float and self.bits == 16

    @property
    def is_storage(self) -> bool:
        """The 8-bit floats, which have no arithmetic."""
        return self.is_float and self.bits == 8

    @property
    def size(self) -> int:
        return -(-self.bits // 8)

    alignment = grain = size

    @property
    def sized(self) -> Scalar:
        """The type that an array holds this one as."""
        return BY_DTYPE_NAME[self.dtype_name]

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
    return Scalar(f"{kind}{bits}", kind, bits, np.dtype(f"{kind}{bits // 8}").name)


BOOL = Scalar("bool", "b", 1, "bool")
I8, I16, I32, I64 = (_sized("i", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (_sized("u", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (_sized("f", bits) for bits in (16, 32, 64))
BF16 = Scalar("bf16", "f", 16, "bfloat16")
F8E4M3FN = Scalar("f8e4m3fn", "f", 8, "float8_e4m3fn")
F8E5M2 = Scalar("f8e5m2", "f", 8, "float8_e5m2")
INT = Scalar("int", "i", 64, "int64", weak=True)
UINT = Scalar("uint", "u", 64, "uint64", weak=True)
"""An `int` that may reach 2^63, as one that is masked to 64 bits does, and so is held unsigned."""
FLOAT = Scalar("float", "f", 64, "float64", weak=True)

_INTEGERS = I8, I16, I32, I64, U8, U16, U32, U64
SIZED = BOOL, *_INTEGERS, F16, BF16, F32, F64, F8E4M3FN, F8E5M2
BY_DTYPE_NAME = {each.dtype_name: each for each in SIZED}
SCALARS = {each.name: each for each in (*SIZED, INT, FLOAT)}
SUPPORTED = ", ".join([*(each.name for each in SIZED), "c64", "c128"])

_CLASSES: dict[type, Scalar] = {
    bool: BOOL,
    int: INT,
    float: FLOAT,
    np.longlong: I64,
    np.ulonglong: U64,
    **{each.dtype.type: each for each in SIZED if each.dtype_name not in _EXTENDED},
}


def _of_class(cls: type) -> Scalar | None:
    if (known := _CLASSES.get(cls)) is None and cls.__name__ in _EXTENDED:
        # The class of its dtype has the same name.
        is_number = cls.__module__ == "ml_dtypes" and issubclass(cls, np.generic)
        return BY_DTYPE_NAME[cls.__name__] if is_number else None
    return known


def sized_with(dtype: np.dtype[Any]) -> Scalar | None:
    return _of_class(dtype.type) if dtype.isnative else None


def scalar_named_by(spelling: object) -> Scalar | None:
    """The type that a class or a dtype stands for, if it is a supported one."""
    if isinstance(spelling, np.dtype):
        return sized_with(spelling)
    return _of_class(spelling) if isinstance(spelling, type) else None


def scalar_of(value: object) -> Scalar | None:
    """The type of a host number. None for anything else, or if its class has its own operators."""
    if known := _of_class(cls := type(value)):
        return known
    if not isinstance(value, int | float):
        return None
    if not isinstance(value, Enum) and overridden_method(cls):
        return None
    return INT if isinstance(value, int) else F64 if isinstance(value, np.float64) else FLOAT


_COMPLEX_PARTS: dict[type, Scalar] = {np.complex64: F32, np.complex128: F64, complex: FLOAT}


def complex_named_by(spelling: object) -> Scalar | None:
    """The type of the parts of the complex type that a class or a dtype stands for."""
    if isinstance(spelling, np.dtype) and spelling.isnative:
        spelling = spelling.type
    return _COMPLEX_PARTS.get(spelling) if isinstance(spelling, type) else None


def class_of(part: Scalar, is_complex: bool = False) -> type:
    """The Python class of a number."""
    if not (is_complex or part.weak or part is BOOL):
        return part.dtype.type
    classes = _COMPLEX_PARTS if is_complex else _CLASSES
    return int if part is UINT else next(cls for cls, each in classes.items() if each is part)


_BYTES = np.dtype("V")


@dataclass(frozen=True)
class Record:
    """An array's element that is more than one number: a complex one, or a structured dtype."""

    size: int
    alignment: int
    grain: int
    """The bytes of the smallest access that its fields need."""
    dtype: np.dtype[Any] = _BYTES
    """The IR does without it."""

    @property
    def sized(self) -> Record:
        return self

    def piece(self, size: int, offset: int) -> int:
        """The bytes of each access to a field. A packed one takes several."""
        fit = size | offset | self.alignment
        return fit & -fit

    def __str__(self) -> str:
        part = complex_named_by(self.dtype)
        return (
            str(complex_type(part))
            if part
            else "record"
            if not sized_with(self.dtype)
            else f"packed {sized_with(self.dtype)}"
        )


Element: TypeAlias = Scalar | Record


@cache
def element_with(dtype: np.dtype[Any]) -> Element | None:
    """What an array of a dtype holds, if kernels can use it."""
    if number := sized_with(dtype):
        return number
    if dtype.subdtype or not dtype.itemsize or None in (numbers := list(_numbers_in(dtype, 0))):
        return None
    whole = Record(dtype.itemsize, min(dtype.itemsize & -dtype.itemsize, 8), 1)
    grain = min((whole.piece(*each) for each in numbers if each), default=1)
    return replace(whole, grain=grain, dtype=dtype)


def _numbers_in(dtype: np.dtype[Any], offset: int) -> Iterator[tuple[int, int] | None]:
    """Each number's size, and the bits of all steps to it; or None for what is no number."""
    if dtype.subdtype:
        yield from _numbers_in(dtype.base, offset | dtype.base.itemsize)
    elif dtype.fields:
        for field, start, *_ in dtype.fields.values():
            yield from _numbers_in(field, offset | start)
    else:
        number = sized_with(dtype) or complex_named_by(dtype)
        yield (number.size, offset) if number else None


def element_named_by(spelling: object) -> Element | None:
    if scalar := scalar_named_by(spelling):
        return scalar.sized
    known = isinstance(spelling, np.dtype) or complex_named_by(spelling)
    return element_with(np.dtype(spelling)) if known else None  # type: ignore[call-overload]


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
    element: Element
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
    row_warps: int = 0
    """If it has a number for each of a thread's rows of a fragment: the warps that hold that."""

    def __str__(self) -> str:
        return f"Vector[{self.element}, {self.width}]"


def combined_vector(element: Scalar, width: int, sources: Iterable[object]) -> VectorType:
    """The type of a vector that is made by element from values of those types."""
    warps = {of.row_warps for of in sources if isinstance(of, VectorType)} - {0}
    return VectorType(element, width, warps.pop() if len(warps) == 1 else 0)


@dataclass(frozen=True)
class AggregateType:
    items: tuple[Type, ...]
    kind: AggregateKind | None = None

    def __str__(self) -> str:
        if self.kind:
            return self.kind.describe(self.items)
        return f"tuple[{', '.join(map(str, self.items)) or '()'}]"


def complex_type(part: Scalar) -> AggregateType:
    return AggregateType((part, part), COMPLEX)


def kind_of(of: object) -> AggregateKind | None:
    """The kind of a tuple or of its type; None for a plain tuple, and for anything else."""
    kind = getattr(of, "kind", None)
    return kind if isinstance(kind, AggregateKind) else None


class Static:
    """A Python object that is known at compile time. It is a value, and its own type."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and identity(self.value) == identity(other.value)

    def __hash__(self) -> int:
        return hash(identity(self.value))

    def __str__(self) -> str:
        if self.value is None:
            return "None"
        if isinstance(self.value, Enum):
            return type(self.value).__name__
        return str(scalar_of(self.value) or type(self.value).__name__)


def identity(value: object) -> object:
    """Equal only for constants that compile alike: 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        return type(value), value.tobytes()
    if isinstance(value, float | complex):
        return type(value), value.real.hex(), value.imag.hex()
    if isinstance(value, MethodType):  # each look-up makes a new one
        return id(value.__self__), id(value.__func__)
    if isinstance(value, tuple):
        return type(value), *map(identity, value)
    if isinstance(value, int | str | range | np.dtype):
        return type(value), value
    return id(value)


Leaf: TypeAlias = Scalar | VectorType | ArrayType
"""The type of one value in the IR."""
Type: TypeAlias = Leaf | AggregateType | Static


def number_type(of: Type) -> Scalar | None:
    """The scalar type of a real number, constant or not. A member of an `IntEnum` is one."""
    if isinstance(of, Static):
        return scalar_of(of.value)
    if isinstance(of, AggregateType):
        return INT if isinstance(of.kind, EnumKind) and of.kind.is_number else None
    return of if isinstance(of, Scalar) else None


def needs_unsigned(of: Type) -> bool:
    """Whether it is an `int` constant that only an unsigned word holds."""
    return isinstance(of, Static) and number_type(of) is INT and 2**63 <= of.value < 2**64


def leaves(of: Type) -> Iterator[Leaf]:
    """The run-time parts of a type, in order."""
    if isinstance(of, AggregateType):
        for item in of.items:
            yield from leaves(item)
    elif not isinstance(of, Static):
        yield of


class ArrayHints(NamedTuple):
    """What a launch has established about an array argument, beyond its type."""

    aligned: bool = False
    """It starts on a 16-byte boundary."""
    small: bool = False
    """Its sizes, its strides and every element's offset fit 31 bits."""
    distinct: bool = False
    """It overlaps no other argument."""
    disjoint: bool = False
    """The launch is 1-D, and each thread may touch only the element at its own index."""


class Specialisation(NamedTuple):
    """One set of argument types for a kernel."""

    types: tuple[Type, ...]
    hints: tuple[ArrayHints, ...]
    """One for each array among the types' leaves."""
    small_grid: bool = False
    """The launch has fewer than 2^31 threads along each axis."""
