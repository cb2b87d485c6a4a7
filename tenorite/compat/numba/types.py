"""`numba.types`: the type objects that signatures, casts and array allocations name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenorite.compat.numba.missing import module_getattr
from tenorite.errors import CompileError

__all__ = """
    b1 bool_ boolean byte c8 c16 char complex64 complex128 double f2 f4 f8 float16 float32 float64
    float_ from_dtype i1 i2 i4 i8 int8 int16 int32 int64 int_ intc intp long_ longlong none short
    typeof u1 u2 u4 u8 uchar uint uint8 uint16 uint32 uint64 uintc uintp ulong ulonglong ushort void
""".split()


class Type:
    """A numba type. Calling it with types makes a signature, and slicing it an array type."""

    name: str

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __call__(self, *args: Any) -> Any:
        return Signature(self, args)

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> "Array":
        spans = axes if isinstance(axes, tuple) else (axes,)
        if not spans or any(span not in (slice(None), slice(None, None, 1)) for span in spans):
            raise CompileError(f"{self}[...] takes a : or a ::1 for each axis")
        return Array(self, len(spans), "C" if spans[-1].step else "F" if spans[0].step else "A")


class Number(Type):
    """A scalar type. Calling it with a number converts the number."""

    def __init__(self, name: str) -> None:
        self.name, self.dtype = name, np.dtype(name)
        self.bitwidth = 8 * self.dtype.itemsize

    def __call__(self, *args: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], int | float | complex | np.generic | np.ndarray):
            return np.asarray(args[0]).astype(self.dtype)[()]
        return super().__call__(*args)

    @property
    def _numba_type_(self) -> object:
        """The real numba reads this when it compiles a CPU function that names this type."""
        from numba.core import types

        return types.NumberClass(getattr(types, self.name.replace("bool", "boolean")))


class Record(Type):
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.name, self.dtype = f"Record({dtype!r})", dtype


class Array(Type):
    def __init__(
        self, dtype: Type, ndim: int, layout: str, readonly: bool = False, aligned: bool = True
    ) -> None:
        if layout not in ("C", "F", "A"):
            raise CompileError(f"a layout is 'C', 'F' or 'A', not {layout!r}")
        self.dtype, self.ndim, self.layout = dtype, ndim, layout
        self.name = f"array({dtype}, {ndim}d, {layout})"


class Tuple(Type):
    def __init__(self, types: Sequence[Type]) -> None:
        self.types = tuple(types)
        self.name = f"Tuple({', '.join(map(str, types))})"


class UniTuple(Tuple):
    def __init__(self, dtype: Type, count: int) -> None:
        super().__init__([dtype] * count)


class _Void(Type):
    name = "none"


class Signature:
    def __init__(self, return_type: Any, args: Sequence[Any]) -> None:
        self.return_type, self.args = return_type, tuple(args)

    def __repr__(self) -> str:
        return f"{self.args} -> {self.return_type}"


void = none = _Void()
boolean = bool_ = b1 = Number("bool")
int8 = i1 = char = Number("int8")
int16 = i2 = short = Number("int16")
int32 = i4 = intc = Number("int32")
int64 = i8 = intp = int_ = long_ = longlong = Number("int64")
uint8 = u1 = byte = uchar = Number("uint8")
uint16 = u2 = ushort = Number("uint16")
uint32 = u4 = uintc = Number("uint32")
uint64 = u8 = uintp = uint = ulong = ulonglong = Number("uint64")
float16 = f2 = Number("float16")
float32 = f4 = float_ = Number("float32")
float64 = f8 = double = Number("float64")
complex64 = c8 = Number("complex64")
complex128 = c16 = Number("complex128")


def from_dtype(dtype: DTypeLike) -> Type:
    dtype = np.dtype(dtype)
    if dtype.names:
        return Record(dtype)
    if dtype.kind not in "biufc":
        raise CompileError(
            f"a kernel has no type for {dtype}", "use numbers, or a structured dtype"
        )
    return Number(dtype.name)


def typeof(value: Any) -> Type:
    if value is None:
        return none
    if isinstance(value, tuple):
        return Tuple([*map(typeof, value)])
    if not getattr(value, "ndim", 0):
        return from_dtype(np.asarray(value).dtype)
    return Array(from_dtype(value.dtype), value.ndim, layout_of(value))


def layout_of(array: Any) -> str:
    """Return numba's letter for an array's layout: row-major, column-major or any other."""
    return "C" if array.flags["C_CONTIGUOUS"] else "F" if array.flags["F_CONTIGUOUS"] else "A"


__getattr__ = module_getattr("numba.types", [*__all__, "Array", "Record", "Tuple", "UniTuple"])
