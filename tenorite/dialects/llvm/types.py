"""LLVM's types and instruction flags. Numbers use xDSL's signless integers, floats and vectors."""

from functools import cache
from typing import ClassVar

from xdsl.dialects.builtin import IntegerType, Signedness, VectorType, bf16, f16, f32, f64
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tenorite.ir.type_cache import by_identity

GENERIC, GLOBAL, SHARED = 0, 1, 3
"""NVPTX's address spaces."""
_ADDRESS_SPACES = 2**24

_FLOATS: dict[Attribute, str] = {f16: "half", bf16: "bfloat", f32: "float", f64: "double"}
_FLOAT_CLASSES = tuple(map(type, _FLOATS))


@irdl_attr_definition
class PointerType(Data[int], TypeAttribute):
    """A pointer into an address space: generic if none is given, 1 for global and 3 for shared."""

    name = "llvm.ptr"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        if not parser.parse_optional_punctuation("<"):
            return GENERIC
        space = parser.parse_integer(allow_boolean=False, allow_negative=False)
        parser.parse_punctuation(">")
        return space

    def print_parameter(self, printer: Printer) -> None:
        if self.data != GENERIC:
            printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class ArrayType(Data[tuple[int, Attribute]], TypeAttribute):
    """A fixed number of elements of one type, as the content of a global or an `llvm.alloca`."""

    name = "llvm.array"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, Attribute]:
        with parser.in_angle_brackets():
            count = parser.parse_shape_dimension(allow_dynamic=False)
            parser.parse_shape_delimiter()
            return count, parser.parse_type()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data[0]} x {self.data[1]}>")


@irdl_attr_definition
class TokenType(ParametrizedAttribute, TypeAttribute):
    """The type of the values that connect LLVM's coroutine intrinsics."""

    name = "llvm.token"


TOKEN = TokenType()


class _Flags(Data[tuple[str, ...]]):
    KEYWORDS: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        flags = parser.parse_comma_separated_list(
            parser.Delimiter.ANGLE, lambda: parser.parse_keyword_in(cls.KEYWORDS)
        )
        return tuple(flags)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(self.data)}>")


@irdl_attr_definition
class Overflow(_Flags):
    """Makes signed (`nsw`) or unsigned (`nuw`) overflow give poison.

    Only `llvm.add`, `llvm.sub`, `llvm.mul` and `llvm.shl` take it.
    """

    name = "llvm.overflow"
    KEYWORDS = ("nsw", "nuw")


@irdl_attr_definition
class FastMath(_Flags):
    """Relaxes IEEE 754 for one op.

    The op may assume no NaNs (`nnan`) or infinities (`ninf`), ignore the sign of zero (`nsz`), use
    a reciprocal (`arcp`), fuse (`contract`), approximate a function (`afn`) or reassociate
    (`reassoc`).
    """

    name = "llvm.fastmath"
    KEYWORDS = ("nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc")


pointer = cache(PointerType)
integer = cache(IntegerType)


@cache
def vector(element: Attribute, width: int) -> Attribute:
    return VectorType(element, [width])


def element_type(ty: Attribute) -> Attribute:
    """Return a vector's element type, or any other type unchanged."""
    return ty.element_type if isinstance(ty, VectorType) else ty


def width_of(ty: Attribute) -> int | None:
    """Return the number of elements of a vector type, or None for any other type."""
    return ty.get_shape()[0] if isinstance(ty, VectorType) else None


def is_integer(ty: Attribute) -> bool:
    return isinstance(element_type(ty), IntegerType)


def is_float(ty: Attribute) -> bool:
    return isinstance(element_type(ty), _FLOAT_CLASSES)


def bits_of(ty: Attribute) -> int:
    """Return the bit width of a number, or of each element of a vector."""
    bits: int | None = getattr(element_type(ty), "bitwidth", None)
    if bits is None:
        raise VerifyException(f"{ty} is not a number type")
    return bits


@cache
def size_of(ty: Attribute) -> int:
    """Return the number of bytes that a value occupies in GPU memory."""
    if isinstance(ty, PointerType):
        return 4 if ty.data == SHARED else 8
    if isinstance(ty, ArrayType):
        return ty.data[0] * size_of(ty.data[1])
    return (bits_of(ty) + 7) // 8 * (width_of(ty) or 1)


@by_identity
def type_text(ty: Attribute) -> str:
    """Return the type as LLVM IR writes it, or raise if LLVM has no such type."""
    match ty:
        case IntegerType() if ty.signedness.data == Signedness.SIGNLESS:
            return f"i{ty.bitwidth}"
        case TokenType():
            return "token"
        case PointerType() if 0 <= ty.data < _ADDRESS_SPACES:
            return "ptr" if ty.data == GENERIC else f"ptr addrspace({ty.data})"
        case VectorType() if ty.get_num_dims() == 1 and not ty.get_num_scalable_dims():
            return f"<{width_of(ty)} x {type_text(ty.element_type)}>"
        case ArrayType():
            return f"[{ty.data[0]} x {type_text(ty.data[1])}]"
    if ty in _FLOATS:
        return _FLOATS[ty]
    raise VerifyException(f"{ty} is not an LLVM type")


@by_identity
def overload_suffix(ty: Attribute) -> str:
    """Return the suffix that selects this type's overload of an intrinsic, such as `v2f16`."""
    width = width_of(ty)
    return f"{f'v{width}' if width else ''}{element_type(ty)}"


@by_identity
def constraint_for(ty: Attribute) -> str:
    """Return the inline assembly constraint for the type, or "" if no PTX register holds it."""
    if isinstance(ty, PointerType):
        return "r" if ty.data == SHARED else "l"
    letters = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}
    return letters.get(type_text(ty), "")
