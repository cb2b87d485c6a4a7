"""LLVM's instructions on numbers and vectors."""

import operator
from collections.abc import Callable
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, i1, i32
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from tenorite.dialects.llvm.types import (
    FastMath,
    Overflow,
    PointerType,
    bits_of,
    element_type,
    is_float,
    is_integer,
    width_of,
)
from tenorite.ir import value_ops
from tenorite.ir.constraints import one_of, op_family, require, same_types
from tenorite.ir.value_ops import T

TypeTest = Callable[[Attribute], bool]


@irdl_op_definition
class ConstantOp(value_ops.Constant):
    name = "llvm.mlir.constant"

    assembly_format = "`(` $value `)` attr-dict `:` type($result)"


@irdl_op_definition
class UndefOp(IRDLOperation):
    name = "llvm.mlir.undef"

    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class ZeroOp(IRDLOperation):
    name = "llvm.mlir.zero"

    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@op_family
class IntegerOp(IRDLOperation):
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    flags = opt_prop_def(Overflow)

    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs (`overflow` `` $flags^)? attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(is_integer(self.result.type), f"takes integers, not {self.result.type}")
        overflows = isinstance(self, AddOp | SubOp | MulOp | ShlOp)
        require(overflows or self.flags is None, "takes no overflow flags")


@op_family
class FloatOp(IRDLOperation):
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    flags = opt_prop_def(FastMath, prop_name="fastmathFlags")

    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(is_float(self.result.type), f"takes floats, not {self.result.type}")


class AddOp(IntegerOp):
    name = "llvm.add"


class SubOp(IntegerOp):
    name = "llvm.sub"


class MulOp(IntegerOp):
    name = "llvm.mul"


class SDivOp(IntegerOp):
    name = "llvm.sdiv"


class UDivOp(IntegerOp):
    name = "llvm.udiv"


class SRemOp(IntegerOp):
    name = "llvm.srem"


class URemOp(IntegerOp):
    name = "llvm.urem"


class AndOp(IntegerOp):
    name = "llvm.and"


class OrOp(IntegerOp):
    name = "llvm.or"


class XorOp(IntegerOp):
    name = "llvm.xor"


class ShlOp(IntegerOp):
    name = "llvm.shl"


class LShrOp(IntegerOp):
    name = "llvm.lshr"


class AShrOp(IntegerOp):
    name = "llvm.ashr"


class FAddOp(FloatOp):
    name = "llvm.fadd"


class FSubOp(FloatOp):
    name = "llvm.fsub"


class FMulOp(FloatOp):
    name = "llvm.fmul"


class FDivOp(FloatOp):
    name = "llvm.fdiv"


@irdl_op_definition
class FNegOp(IRDLOperation):
    name = "llvm.fneg"

    value = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(is_float(self.result.type), f"takes floats, not {self.result.type}")


@op_family
class CompareOp(IRDLOperation):
    PREDICATES: ClassVar[list[str]]

    predicate = prop_def(StringAttr)
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(i1)

    traits = traits_def(Pure())
    assembly_format = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs)"

    def verify_(self) -> None:
        one_of("predicate", self.predicate, self.PREDICATES)
        of = self.lhs.type
        fits = is_float(of) if isinstance(self, FCmpOp) else is_integer(of) or _is_pointer(of)
        require(fits and width_of(of) is None, f"cannot compare {of}")


class ICmpOp(CompareOp):
    name = "llvm.icmp"
    PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()


class FCmpOp(CompareOp):
    name = "llvm.fcmp"
    PREDICATES = "oeq one olt ole ogt oge ord ueq une ult ule ugt uge uno".split()


@irdl_op_definition
class SelectOp(value_ops.Select):
    name = "llvm.select"

    assembly_format = """
        $condition `,` $if_true `,` $if_false attr-dict `:` type($condition) `,` type($result)
    """


def _is_pointer(of: Attribute) -> bool:
    return isinstance(of, PointerType)


def _is_number(of: Attribute) -> bool:
    return is_integer(of) or is_float(of)


@op_family
class CastOp(value_ops.Cast):
    RULE: ClassVar[tuple[TypeTest, TypeTest, Callable[[int, int], bool] | None]]
    """What it takes, what it gives, and how their widths in bits compare."""
    BY_ELEMENT: ClassVar[bool] = True

    def verify_(self) -> None:
        takes, gives, compare = self.RULE
        sides = source, target = self.value.type, self.result.type
        fits = takes(source) and gives(target)
        fits = fits and (width_of(source) == width_of(target) or not self.BY_ELEMENT)
        if fits and compare:
            fits = compare(*(bits_of(each) * (width_of(each) or 1) for each in sides))
        require(fits, f"cannot turn {source} into {target}")


class TruncOp(CastOp):
    name = "llvm.trunc"
    RULE = is_integer, is_integer, operator.gt


class ZExtOp(CastOp):
    name = "llvm.zext"
    RULE = is_integer, is_integer, operator.lt


class SExtOp(CastOp):
    name = "llvm.sext"
    RULE = is_integer, is_integer, operator.lt


class FPTruncOp(CastOp):
    name = "llvm.fptrunc"
    RULE = is_float, is_float, operator.gt


class FPExtOp(CastOp):
    name = "llvm.fpext"
    RULE = is_float, is_float, operator.lt


class SIToFPOp(CastOp):
    name = "llvm.sitofp"
    RULE = is_integer, is_float, None


class UIToFPOp(CastOp):
    name = "llvm.uitofp"
    RULE = is_integer, is_float, None


class BitcastOp(CastOp):
    name = "llvm.bitcast"
    RULE = _is_number, _is_number, operator.eq
    BY_ELEMENT = False


class PtrToIntOp(CastOp):
    name = "llvm.ptrtoint"
    RULE = _is_pointer, is_integer, None


class IntToPtrOp(CastOp):
    name = "llvm.inttoptr"
    RULE = is_integer, _is_pointer, None


class AddrSpaceCastOp(CastOp):
    name = "llvm.addrspacecast"
    RULE = _is_pointer, _is_pointer, None


@irdl_op_definition
class ExtractElementOp(IRDLOperation):
    name = "llvm.extractelement"

    vector = operand_def()
    position = operand_def(i32)
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = """
        $vector `[` $position `:` type($position) `]` attr-dict `:` type($vector) `->` type($result)
    """

    def verify_(self) -> None:
        _check_element(self.vector.type, self.result.type)


@irdl_op_definition
class InsertElementOp(IRDLOperation):
    name = "llvm.insertelement"

    vector = operand_def(T)
    value = operand_def()
    position = operand_def(i32)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = """
        $value `,` $vector `[` $position `:` type($position) `]` attr-dict
        `:` type($value) `,` type($vector)
    """

    def verify_(self) -> None:
        _check_element(self.vector.type, self.value.type)


def _check_element(whole: Attribute, element: Attribute) -> None:
    require(width_of(whole), f"{whole} is not a vector")
    same_types("element", [element], [element_type(whole)])
