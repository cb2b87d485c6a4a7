"""LLVM's types and instruction flags. Numbers are builtin signless integers, floats, vectors."""

from functools import cache
from typing import ClassVar

from xdsl.dialects.builtin import IntegerType, Signedness, VectorType, bf16, f16, f32, f64
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tenorite.ir.xdsl_patches import by_identity

GENERIC, GLOBAL, SHARED = 0, 1, 3
"""NVPTX's address spaces."""

_FLOATS: dict[Attribute, str] = {f16: "half", bf16: "bfloat", f32: "float", f64: "double"}
_FLOAT_CLASSES = tuple(map(type, _FLOATS))


@irdl_attr_definition
class PointerType(Data[int], TypeAttribute):
    """`!llvm.ptr`, or `!llvm.ptr<3>` with an address space."""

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
    """`!llvm.array<16 x f32>`"""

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
    """What ties LLVM's coroutine intrinsics together."""

    name = "llvm.token"


TOKEN = TokenType()


class _Flags(Data[tuple[str, ...]]):
    known: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        flags = parser.parse_comma_separated_list(
            parser.Delimiter.ANGLE, lambda: parser.parse_keyword_in(cls.known)
        )
        return tuple(flags)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(self.data)}>")


@irdl_attr_definition
class Overflow(_Flags):
    name = "llvm.overflow"
    known = ("nsw", "nuw")


@irdl_attr_definition
class FastMath(_Flags):
    name = "llvm.fastmath"
    known = ("nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc")


pointer = cache(PointerType)
integer = cache(IntegerType)


@cache
def vector(element: Attribute, width: int) -> Attribute:
    return VectorType(element, [width])


def element_type(of: Attribute) -> Attribute:
    """A vector's element type; any other type itself."""
    return of.element_type if isinstance(of, VectorType) else of


def width_of(of: Attribute) -> int | None:
    return of.get_shape()[0] if isinstance(of, VectorType) else None


def is_integer(of: Attribute) -> bool:
    return isinstance(element_type(of), IntegerType)


def is_float(of: Attribute) -> bool:
    return isinstance(element_type(of), _FLOAT_CLASSES)


def bits_of(of: Attribute) -> int:
    """The width of a number, or of each number in a vector."""
    bits: int | None = getattr(element_type(of), "bitwidth", None)
    if bits is None:
        raise VerifyException(f"{of} is not a number type")
    return bits


@cache
def size_of(of: Attribute) -> int:
    """The bytes that a value takes in the GPU's memory."""
    if isinstance(of, PointerType):
        return 4 if of.data == SHARED else 8
    if isinstance(of, ArrayType):
        return of.data[0] * size_of(of.data[1])
    return (bits_of(of) + 7) // 8 * (width_of(of) or 1)


@by_identity
def spelling(of: Attribute) -> str:
    """The type in LLVM IR."""
    match of:
        case IntegerType() if of.signedness.data == Signedness.SIGNLESS:
            return f"i{of.bitwidth}"
        case TokenType():
            return "token"
        case PointerType():
            return "ptr" if of.data == GENERIC else f"ptr addrspace({of.data})"
        case VectorType() if of.get_num_dims() == 1 and not of.get_num_scalable_dims():
            return f"<{width_of(of)} x {spelling(of.element_type)}>"
        case ArrayType():
            return f"[{of.data[0]} x {spelling(of.data[1])}]"
    if of in _FLOATS:
        return _FLOATS[of]
    raise VerifyException(f"{of} is not an LLVM type")


def overload(of: Attribute) -> str:
    """The type as a suffix of an intrinsic's name."""
    width = width_of(of)
    return f"{f'v{width}' if width else ''}{element_type(of)}"


def constraint_for(of: Attribute) -> str:
    """The letter that inline PTX names a type's registers by, if it has any."""
    if isinstance(of, PointerType):
        return "r" if of.data == SHARED else "l"
    letters = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}
    return letters.get(spelling(of), "")
