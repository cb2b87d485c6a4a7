"""Numbers and vectors, with Python's and NumPy's meaning. Integers wrap."""

from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from tenorite.dialects.mir.types import (
    BOOL,
    INDEX,
    decode,
    element_of,
    encode,
    require_number,
    width_of,
)
from tenorite.ir import value_ops
from tenorite.ir.constraints import one_of, op_family, require, same_types
from tenorite.ir.value_ops import Position
from tenorite.types import core

T = VarConstraint("T", AnyAttr())


@irdl_op_definition
class ConstantOp(value_ops.Constant):
    name = "mir.constant"

    assembly_format = "$value attr-dict"

    def verify_(self) -> None:
        super().verify_()
        require_number(self.result)


@op_family
class BinaryOp(IRDLOperation):
    KINDS: ClassVar[str] = "iuf"
    VECTORS: ClassVar[bool] = True

    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"

    def verify_(self) -> None:
        require_number(self.result, self.KINDS, self.VECTORS)


class AddOp(BinaryOp):
    name = "mir.add"


class SubOp(BinaryOp):
    name = "mir.sub"


class MulOp(BinaryOp):
    name = "mir.mul"


class DivOp(BinaryOp):
    name = "mir.div"
    KINDS = "f"


class FloorDivOp(BinaryOp):
    """Python's `//`. An integer divisor must not be zero."""

    name = "mir.floordiv"
    VECTORS = False


class ModOp(BinaryOp):
    """Python's `%`, with the divisor's sign. An integer divisor must not be zero."""

    name = "mir.mod"
    VECTORS = False


class AndOp(BinaryOp):
    name = "mir.and"
    KINDS = "biu"


class OrOp(BinaryOp):
    name = "mir.or"
    KINDS = "biu"


class XorOp(BinaryOp):
    name = "mir.xor"
    KINDS = "biu"


class AdvanceOp(BinaryOp):
    """Steps a loop's counter, which is short of its end. It saturates, so that the loop ends."""

    name = "mir.advance"
    KINDS = "iu"
    VECTORS = False


@op_family
class ShiftOp(IRDLOperation):
    """The count has any integer type. One that is negative or too large shifts every bit out."""

    value = operand_def(T)
    count = operand_def()
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$value `,` $count attr-dict `:` type($value) `,` type($count)"

    def verify_(self) -> None:
        for operand in self.operands:
            require_number(operand, "iu")


class ShlOp(ShiftOp):
    name = "mir.shl"


class ShrOp(ShiftOp):
    name = "mir.shr"


@op_family
class UnaryOp(IRDLOperation):
    KINDS: ClassVar[str]

    value = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($result)"

    def verify_(self) -> None:
        require_number(self.result, self.KINDS)


class NegOp(UnaryOp):
    name = "mir.neg"
    KINDS = "iuf"


class NotOp(UnaryOp):
    """Flips every bit."""

    name = "mir.not"
    KINDS = "biu"


PREDICATES = ("eq", "ne", "lt", "le", "gt", "ge")
_NEGATED = dict(zip(PREDICATES, ("ne", "eq", "ge", "gt", "le", "lt"), strict=True))


@irdl_op_definition
class CmpOp(IRDLOperation):
    """An exact comparison: of two numbers of one type, or of any two of 64 bits."""

    name = "mir.cmp"

    predicate = prop_def(StringAttr)
    lhs = operand_def()
    rhs = operand_def()
    result = result_def(BOOL)

    traits = traits_def(Pure())
    assembly_format = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs)"

    def outcome(self, holds: bool) -> str:
        """The predicate that is true of integers for which this gives `holds`."""
        return self.predicate.data if holds else _NEGATED[self.predicate.data]

    def verify_(self) -> None:
        one_of("predicate", self.predicate, PREDICATES)
        require_number(self.lhs, "biuf")
        pair = {decode(each) for each in self.operand_types}
        mixed = pair <= {core.I64, core.U64, core.F64}
        require(len(pair) == 1 or mixed, f"cannot compare {self.lhs.type} with {self.rhs.type}")


@irdl_op_definition
class FitsOp(IRDLOperation):
    """Whether the exact result of an `add`, `sub`, `mul` or `shl` fits the left operand's type."""

    name = "mir.fits"

    operation = prop_def(StringAttr)
    lhs = operand_def()
    rhs = operand_def()
    result = result_def(BOOL)

    traits = traits_def(Pure())
    assembly_format = "$operation $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs)"

    def verify_(self) -> None:
        one_of("operation", self.operation, ("add", "sub", "mul", "shl"))
        for operand in self.operands:
            require_number(operand, "iu")
        require(element_of(self.lhs).bits == 64, "the left operand must have 64 bits")
        if self.operation.data != "shl":
            same_types("operands", self.operand_types, [self.lhs.type] * 2)


@irdl_op_definition
class SelectOp(value_ops.Select):
    name = "mir.select"

    assembly_format = "$condition `,` $if_true `,` $if_false attr-dict `:` type($result)"

    def verify_(self) -> None:
        decode(self.result.type)


@irdl_op_definition
class ConvertOp(value_ops.Cast):
    """Integers wrap. A float saturates into an integer, and NaN gives 0. `i1` means nonzero."""

    name = "mir.convert"

    def verify_(self) -> None:
        require(element_of(self.value) is not element_of(self.result), "the types must differ")
        require(width_of(self.value) == width_of(self.result), "the widths must match")


@irdl_op_definition
class BitcastOp(value_ops.Cast):
    name = "mir.bitcast"

    def verify_(self) -> None:
        sides = self.value, self.result
        for each in sides:
            require_number(each, vectors=True)
        old, new = (element_of(each).bits * (width_of(each) or 1) for each in sides)
        require(old == new, "sizes must match")


class MathFunction(NamedTuple):
    arity: int
    kinds: str = "f"
    vectors: bool = False
    """It takes whole vectors, so that 16-bit floats go two to an instruction."""


_UNARY = """sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh erf erfc tgamma lgamma floor ceil trunc rint
    fast_exp fast_exp2 fast_log fast_log2 fast_sin fast_cos"""
_BINARY = "pow atan2 hypot fmod remainder copysign nextafter"

MATH = {
    **dict.fromkeys(_UNARY.split(), MathFunction(1)),
    **dict.fromkeys(_BINARY.split(), MathFunction(2)),
    **dict.fromkeys(("fmin", "fmax"), MathFunction(2, vectors=True)),
    "fma": MathFunction(3, vectors=True),
    "abs": MathFunction(1, "if"),
    "popcount": MathFunction(1, "iu"),
    "clz": MathFunction(1, "iu"),
}


@irdl_op_definition
class MathOp(IRDLOperation):
    """A function from `MATH`, with C's name and meaning. Operands and result have one type."""

    name = "mir.math"

    function = prop_def(StringAttr)
    arguments = var_operand_def(RangeOf(T))
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$function `(` $arguments `)` attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(self.function.data in MATH, f"unknown function {self.function}")
        arity, kinds, vectors = MATH[self.function.data]
        require(len(self.arguments) == arity, f"{self.function} takes {arity} operands")
        require_number(self.result, kinds, vectors)
        narrow = self.function.data == "nextafter" and element_of(self.result).bits < 32
        require(not narrow, "nextafter takes f32 or f64")


@irdl_op_definition
class LdexpOp(IRDLOperation):
    """`value * 2**exponent`, rounded once."""

    name = "mir.ldexp"

    value = operand_def(T)
    exponent = operand_def(INDEX)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$value `,` $exponent attr-dict `:` type($result)"

    def verify_(self) -> None:
        require_number(self.value, "f")


@irdl_op_definition
class VectorOp(IRDLOperation):
    name = "mir.vector"

    elements = var_operand_def()
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "`(` $elements `:` type($elements) `)` attr-dict `:` type($result)"

    def verify_(self) -> None:
        width = width_of(self.result)
        require(width, f"the result must be a vector, not {self.result.type}")
        same_types("elements", self.operand_types, [encode(element_of(self.result))] * (width or 0))


@irdl_op_definition
class ExtractOp(IRDLOperation):
    name = "mir.extract"

    vector = operand_def()
    position = prop_def(Position)
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "$vector `[` $position `]` attr-dict `:` type($vector) `->` type($result)"

    def verify_(self) -> None:
        inside = 0 <= self.position.value.data < (width_of(self.vector) or 0)
        require(inside, f"{self.vector.type} has no element {self.position.value.data}")
        same_types("result", self.result_types, [encode(element_of(self.vector))])
