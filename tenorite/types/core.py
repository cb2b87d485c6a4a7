"""The types of values in a kernel, as the frontend and the runtime see them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, cached_property
from importlib import import_module
from types import MethodType
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from tenorite.types.aggregates import COMPLEX, AggregateKind, ArrayList, EnumKind
from tenorite.types.subclasses import overridden_method
from tenorite.types.torch_dtypes import ML_DTYPES_NAMES, from_torch


def ml_dtypes() -> Any:
    """Import ml_dtypes. That can take a second, so it waits until one of its types is used."""
    return import_module("ml_dtypes")


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number type. There is one instance of each, so compare with `is`."""

    name: str
    kind: Literal["b", "i", "u", "f"]
    bits: int
    dtype_name: str
    weak: bool = False
    """Whether this is Python's `int` or `float`, which promote differently from `i64` and `f64`."""

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.dtype_name in ML_DTYPES_NAMES:
            ml_dtypes()  # importing it registers the name with NumPy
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
    def is_storage_only(self) -> bool:
        """Whether this is an 8-bit float, which has conversions but no arithmetic."""
        return self.is_float and self.bits == 8

    @property
    def size(self) -> int:
        return -(-self.bits // 8)

    alignment = grain = size

    @property
    def sized(self) -> Scalar:
        """The type that an array stores this one as, such as `i64` for `int`."""
        return BY_DTYPE_NAME[self.dtype_name]

    @property
    def limits(self) -> tuple[int, int]:
        """The minimum and the maximum of an integer type."""
        low = -(1 << self.bits - 1) if self.kind == "i" else 0
        return low, low + (1 << self.bits) - 1

    def can_represent(self, value: int) -> bool:
        """Return whether an integer is within this type's range."""
        low, high = self.limits
        return low <= value <= high

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


def _numpy_scalar(kind: Literal["i", "u", "f"], bits: int) -> Scalar:
    return Scalar(f"{kind}{bits}", kind, bits, np.dtype(f"{kind}{bits // 8}").name)


BOOL = Scalar("bool", "b", 1, "bool")
I8, I16, I32, I64 = (_numpy_scalar("i", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (_numpy_scalar("u", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (_numpy_scalar("f", bits) for bits in (16, 32, 64))
BF16 = Scalar("bf16", "f", 16, "bfloat16")
F8E4M3FN = Scalar("f8e4m3fn", "f", 8, "float8_e4m3fn")
F8E5M2 = Scalar("f8e5m2", "f", 8, "float8_e5m2")
INT = Scalar("int", "i", 64, "int64", weak=True)
UINT = Scalar("uint", "u", 64, "uint64", weak=True)
"""An `int` that may reach 2^63, such as one masked to 64 bits, and so is stored unsigned."""
FLOAT = Scalar("float", "f", 64, "float64", weak=True)

SIZED = BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3FN, F8E5M2
BY_DTYPE_NAME = {scalar.dtype_name: scalar for scalar in SIZED}
SCALARS = {scalar.name: scalar for scalar in (*SIZED, INT, FLOAT)}
SUPPORTED_TYPE_NAMES = ", ".join([*(scalar.name for scalar in SIZED), "c64", "c128"])
"""The names of the supported element types, for error messages."""

_CLASSES: dict[type, Scalar] = {
    bool: BOOL,
    int: INT,
    float: FLOAT,
    np.longlong: I64,
    np.ulonglong: U64,
    **{scalar.dtype.type: scalar for scalar in SIZED if scalar.dtype_name not in ML_DTYPES_NAMES},
}


def _scalar_of_class(cls: type) -> Scalar | None:
    if (scalar := _CLASSES.get(cls)) is None and cls.__name__ in ML_DTYPES_NAMES:
        # ml_dtypes gives the class of a dtype the same name as the class of its numbers.
        is_number = cls.__module__ == "ml_dtypes" and issubclass(cls, np.generic)
        return BY_DTYPE_NAME[cls.__name__] if is_number else None
    return scalar


def scalar_for_dtype(dtype: np.dtype[Any]) -> Scalar | None:
    """Return the scalar type that has this dtype, if there is one."""
    return _scalar_of_class(dtype.type) if dtype.isnative else None


def scalar_named_by(spelling: object) -> Scalar | None:
    """Return the scalar type that a class or a dtype stands for, if it is a supported one."""
    if isinstance(spelling := from_torch(spelling), np.dtype):
        return scalar_for_dtype(spelling)
    return _scalar_of_class(spelling) if isinstance(spelling, type) else None


def scalar_of(value: object) -> Scalar | None:
    """Return the type of a host number.

    The result is None for anything else, and for a subclass that overrides an operator.
    """
    if scalar := _scalar_of_class(cls := type(value)):
        return scalar
    if isinstance(value, int | float) and (isinstance(value, Enum) or not overridden_method(cls)):
        return INT if isinstance(value, int) else F64 if isinstance(value, np.float64) else FLOAT
    return None


_COMPLEX_PARTS: dict[type, Scalar] = {np.complex64: F32, np.complex128: F64, complex: FLOAT}


def complex_named_by(spelling: object) -> Scalar | None:
    """Return the type of the real part, if a class or a dtype stands for a complex type."""
    if isinstance(spelling := from_torch(spelling), np.dtype) and spelling.isnative:
        spelling = spelling.type
    return _COMPLEX_PARTS.get(spelling) if isinstance(spelling, type) else None


def class_of(part: Scalar, is_complex: bool = False) -> type:
    """Return the Python class of a scalar type, or of the complex type with such parts."""
    if not (is_complex or part.weak or part is BOOL):
        return part.dtype.type
    classes = _COMPLEX_PARTS if is_complex else _CLASSES
    return int if part is UINT else next(cls for cls, scalar in classes.items() if scalar is part)


_OPAQUE_DTYPE = np.dtype("V")


@dataclass(frozen=True)
class Record:
    """An array element that is more than one number: a complex number, or a structured dtype."""

    size: int
    alignment: int
    grain: int
    """The size in bytes of the smallest access that any field needs."""
    dtype: np.dtype[Any] = _OPAQUE_DTYPE
    """The element's dtype.

    The IR does not record it, so a type read from there has a placeholder.
    """

    @property
    def sized(self) -> Record:
        return self

    def access_size(self, size: int, offset: int) -> int:
        """Return the size of each access to a field. A misaligned field takes several accesses."""
        bits = size | offset | self.alignment
        return bits & -bits

    def __str__(self) -> str:
        if part := complex_named_by(self.dtype):
            return str(complex_type(part))
        return f"packed {scalar}" if (scalar := scalar_for_dtype(self.dtype)) else "record"


Element: TypeAlias = Scalar | Record


@cache
def element_for_dtype(dtype: np.dtype[Any]) -> Element | None:
    """Return the element type for a dtype, or None if kernels cannot use it."""
    if number := scalar_for_dtype(dtype):
        return number
    if dtype.subdtype or not dtype.itemsize or None in (numbers := list(_record_numbers(dtype, 0))):
        return None
    record = Record(dtype.itemsize, min(dtype.itemsize & -dtype.itemsize, 8), 1)
    grain = min((record.access_size(*field) for field in numbers if field), default=1)
    return replace(record, grain=grain, dtype=dtype)


def _record_numbers(dtype: np.dtype[Any], offset: int) -> Iterator[tuple[int, int] | None]:
    """Yield the size and offset bits of each number in a dtype, or None for an unsupported field.

    The offset bits are the OR of every offset and stride that leads to the number, so their lowest
    set bit is its alignment.
    """
    if dtype.subdtype:
        yield from _record_numbers(dtype.base, offset | dtype.base.itemsize)
    elif dtype.fields:
        for field, start, *_ in dtype.fields.values():
            yield from _record_numbers(field, offset | start)
    else:
        number = scalar_for_dtype(dtype) or complex_named_by(dtype)
        yield (number.size, offset) if number else None


def element_named_by(spelling: object) -> Element | None:
    """Return the element type that a class or a dtype stands for, if it is a supported one."""
    if scalar := scalar_named_by(spelling := from_torch(spelling)):
        return scalar.sized
    is_supported = isinstance(spelling, np.dtype) or complex_named_by(spelling)
    return element_for_dtype(np.dtype(spelling)) if is_supported else None


def to_python_number(number: Any) -> Any:
    """Convert a NumPy scalar to the Python number of the same value. Anything else is unchanged."""
    return number.item() if isinstance(number, np.generic) else number


Layout: TypeAlias = Literal["strided", "unit", "contiguous"]
"""What is known of the strides: nothing, that the innermost is 1, or that they are row-major."""
LAYOUTS: tuple[Layout, ...] = get_args(Layout)

Space: TypeAlias = Literal["global", "shared", "local", "generic"]
SPACES: tuple[Space, ...] = get_args(Space)


@dataclass(frozen=True)
class ArrayType:
    element: Element
    shape: tuple[int | None, ...]
    """The size of each axis, or None for a size that is known only at run time."""
    layout: Layout = "strided"
    space: Space = "global"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in bytes, for an array whose shape is known at compile time."""
        return math.prod(size or 0 for size in self.shape) * self.element.size

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(':' * self.rank) or '()'}]"


def row_major_strides(shape: Sequence[int]) -> list[int]:
    """Return the strides of a contiguous array, in elements."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@dataclass(frozen=True)
class VectorType:
    element: Scalar
    width: int
    row_warps: int = 0
    """The number of warps that hold a tensor core fragment, or 0 for an ordinary vector.

    It is set if the vector has one element for each of the thread's rows of that fragment.
    """
    column_run: int = 0
    """The length of a fragment's runs, if the vector has an element for each of the thread's
    columns of it. Vectors of different runs combine to a length that no fragment has."""

    def __str__(self) -> str:
        return f"Vector[{self.element}, {self.width}]"


def combined_vector(element: Scalar, width: int, sources: Iterable[object]) -> VectorType:
    """Return the type of a vector that is computed elementwise from values of the source types."""
    warps = run = 0
    for ty in sources:
        if isinstance(ty, VectorType):
            warps, run = warps | ty.row_warps, run | ty.column_run
    return VectorType(element, width, warps, run)


@dataclass(frozen=True)
class OpaqueType:
    """An IR type that is not one of `mir`'s. It is only ever the item of a `Foreign` aggregate."""

    attribute: Any

    def __str__(self) -> str:
        describe = getattr(self.attribute, "describe", None)
        return str(describe() if describe else self.attribute)


@dataclass(frozen=True)
class AggregateType:
    """The type of a fixed group of values. With no `kind`, it is a plain tuple."""

    items: tuple[Type, ...]
    kind: AggregateKind | None = None

    def __str__(self) -> str:
        if self.kind:
            return self.kind.describe(self.items)
        return f"tuple[{', '.join(map(str, self.items)) or '()'}]"


def complex_type(part: Scalar) -> AggregateType:
    return AggregateType((part, part), COMPLEX)


def list_type(kind: ArrayList) -> AggregateType:
    return AggregateType((ArrayType(I64, (None, None), "contiguous"),), kind)


def kind_of(aggregate: object) -> AggregateKind | None:
    """Return the kind of an aggregate or of its type. Plain tuples and the rest have None."""
    kind = getattr(aggregate, "kind", None)
    return kind if isinstance(kind, AggregateKind) else None


class Static:
    """A Python object that is known at compile time. It serves as both a value and its own type."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and constant_key(self.value) == constant_key(other.value)

    def __hash__(self) -> int:
        return hash(constant_key(self.value))

    def __str__(self) -> str:
        if self.value is None:
            return "None"
        if isinstance(self.value, Enum):
            return type(self.value).__name__
        return str(scalar_of(self.value) or type(self.value).__name__)


def constant_key(value: object) -> object:
    """Return a key that is equal only for constants that compile alike.

    So 1, 1.0 and True have different keys, as do 0.0 and -0.0.
    """
    if (cls := type(value)) is int or cls is bool or cls is str:  # these are the commonest
        return cls, value
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        return type(value), value.tobytes()
    if isinstance(value, float | complex):
        return type(value), value.real.hex(), value.imag.hex()
    if isinstance(value, MethodType):  # each attribute look-up creates a new bound method
        return id(value.__self__), id(value.__func__)
    if isinstance(value, tuple):
        return type(value), *map(constant_key, value)
    if isinstance(value, int | str | range | np.dtype):
        return type(value), value
    return id(value)


Leaf: TypeAlias = Scalar | VectorType | ArrayType
"""The type of one value in `mir`."""
AnyLeaf: TypeAlias = Leaf | OpaqueType
"""The type of one value in the IR, whatever its dialect."""
Type: TypeAlias = AnyLeaf | AggregateType | Static


def number_type(ty: Type) -> Scalar | None:
    """Return the scalar type of a real number, constant or not. An `IntEnum` member is an `int`."""
    if isinstance(ty, Static):
        return scalar_of(ty.value)
    if isinstance(ty, AggregateType):
        return INT if isinstance(ty.kind, EnumKind) and ty.kind.is_number else None
    return ty if isinstance(ty, Scalar) else None


def needs_unsigned(ty: Type) -> bool:
    """Return whether a type is an `int` constant that fits 64 bits only as an unsigned number."""
    return isinstance(ty, Static) and number_type(ty) is INT and 2**63 <= ty.value < 2**64


def leaves(ty: Type) -> Iterator[AnyLeaf]:
    """Yield the types of the IR values that represent a type, in order. Constants have none."""
    if isinstance(ty, AggregateType):
        for item in ty.items:
            yield from leaves(item)
    elif not isinstance(ty, Static):
        yield ty


class ArrayHints(NamedTuple):
    """The properties of an array argument, beyond its type, that a kernel is specialised on."""

    aligned: bool = False
    """Whether the array starts on a 16-byte boundary."""
    small: bool = False
    """Whether the sizes, the strides and every element's offset fit 31 bits."""
    distinct: bool = False
    """Whether the array overlaps no other argument."""
    disjoint: bool = False
    """Whether the launch is 1-D, and each thread may touch only the element at its own index."""


class Geometry(NamedTuple):
    """An array's sizes, and its strides in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]


Mode: TypeAlias = Literal["forward", "backward"]
MODES: tuple[Mode, ...] = get_args(Mode)


class Shadow(NamedTuple):
    """An extra array parameter, which holds the tangent or the gradient of another array."""

    array: int
    """The index of its value among the arrays in the leaves of the types, then the global arrays.

    Global arrays are in the order of `Guards.arrays`. If the value is the table of a list, the
    shadow is the table of a list of shadows, whose items have the type of the value's items.
    """
    type: ArrayType
    """It has the value's rank and layout, and perhaps another float type."""
    hints: ArrayHints = ArrayHints()
    keep: bool = False
    """Whether nobody wants the gradient of the old contents, so the shadow may stay as it is."""
    fresh: bool = False
    """Whether the shadow is known to be zero, so that a thread may store instead of adding."""


class Derivative(NamedTuple):
    """The derivative of a kernel that is compiled in its place."""

    mode: Mode
    shadows: tuple[Shadow, ...] = ()
    """In the order of their values. They follow the own parameters, and precede the hidden ones."""
    single_axes: str = ""
    """The axes, such as "yz", along which the launch has one block of one thread."""
    threads: int = 0
    """The size of the launch's block, if that is so large that it limits a thread's registers."""


class Specialisation(NamedTuple):
    """The signature that a kernel is compiled for: its argument types, and hints about them."""

    types: tuple[Type, ...]
    hints: tuple[ArrayHints, ...]
    """The hints for each array among the leaves of the types."""
    small_grid: bool = False
    """Whether the launch has fewer than 2^31 threads along each axis."""
    examples: tuple[Geometry | None, ...] = ()
    """For a tile kernel, an example of each array, if there is one. It may be shorter than `hints`.

    The compiler asks questions about these, and the code depends only on the answers.
    """
    derivative: Derivative | None = None
    """If it is set, `hints` leaves out the shadows, but `examples` has them after the others."""

    @property
    def passed_types(self) -> tuple[Type, ...]:
        """The types of all that a call passes: the kernel's own parameters, then any shadows."""
        shadows = self.derivative.shadows if self.derivative else ()
        return *self.types, *(shadow.type for shadow in shadows)

    def restored(self, written: tuple[bool, ...]) -> list[int]:
        """Return the indices of the arrays that a backward kernel writes, and then puts back."""
        if not self.derivative or self.derivative.mode != "backward":
            return []
        shadows = range(len(self.hints), len(self.hints) + len(self.derivative.shadows))
        return [index for index, writes in enumerate(written) if writes and index not in shadows]
