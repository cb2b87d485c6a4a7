"""Arrays. An access takes indices that are already wrapped and in range."""

from dataclasses import replace

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from tenorite.dialects import values
from tenorite.dialects.mir.types import BOOL, INDEX, Array, array_of, element_of, encode, width_of
from tenorite.dialects.rules import require, same_types
from tenorite.dialects.values import Position
from tenorite.lang.types import LAYOUTS, ArrayType


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A shared or local array. Each copy of the op, so each inlined call, has its own memory."""

    name = "mir.alloc"

    label = prop_def(StringAttr)
    result = result_def(Array)

    assembly_format = "$label attr-dict `:` type($result)"

    def verify_(self) -> None:
        array = array_of(self.result)
        require(array.space in ("shared", "local"), "only shared and local arrays are allocated")
        require(None not in array.shape, "the shape must be known")
        require(array.layout == "contiguous", "the layout must be contiguous")


@irdl_op_definition
class DimOp(IRDLOperation):
    """An array's size along one axis."""

    name = "mir.dim"

    array = operand_def(Array)
    axis = prop_def(Position)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "$array `,` $axis attr-dict `:` type($array)"

    def verify_(self) -> None:
        axis = self.axis.value.data
        require(0 <= axis < array_of(self.array).rank, f"{self.array.type} has no axis {axis}")


@irdl_op_definition
class WrapIndexOp(IRDLOperation):
    """`index + size` if the index is negative, else the index."""

    name = "mir.wrap_index"

    index = operand_def(INDEX)
    size = operand_def(INDEX)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "$index `,` $size attr-dict"


@irdl_op_definition
class InBoundsOp(IRDLOperation):
    """Whether `0 <= index` and `index + width <= size`. The width defaults to one."""

    name = "mir.in_bounds"

    index = operand_def(INDEX)
    size = operand_def(INDEX)
    width = opt_prop_def(Position)
    result = result_def(BOOL)

    traits = traits_def(Pure())
    assembly_format = "$index `,` $size (`width` $width^)? attr-dict"

    def verify_(self) -> None:
        require(self.width is None or self.width.value.data > 0, "the width must be positive")


def _check_access(array: ArrayType, indices: int, value: SSAValue) -> None:
    require(indices == array.rank, f"an array of rank {array.rank} cannot take {indices} indices")
    require(element_of(value) is array.element, f"the array does not hold {value.type}")
    require(array.rank or width_of(value) is None, "a vector needs an axis to lie along")


@irdl_op_definition
class ReadOp(IRDLOperation):
    """An element, or a vector of neighbours along the last axis."""

    name = "mir.read"

    array = operand_def(Array)
    indices = var_operand_def(INDEX)
    result = result_def()

    assembly_format = "$array `[` $indices `]` attr-dict `:` type($array) `->` type($result)"

    def verify_(self) -> None:
        _check_access(array_of(self.array), len(self.indices), self.result)


@irdl_op_definition
class WriteOp(IRDLOperation):
    name = "mir.write"

    value = operand_def()
    array = operand_def(Array)
    indices = var_operand_def(INDEX)

    assembly_format = """
        $value `,` $array `[` $indices `]` attr-dict `:` type($value) `,` type($array)
    """

    def verify_(self) -> None:
        _check_access(array_of(self.array), len(self.indices), self.value)


@irdl_op_definition
class SubarrayOp(IRDLOperation):
    """The view that is left when the leading axes are fixed."""

    name = "mir.subarray"

    array = operand_def(Array)
    indices = var_operand_def(INDEX)
    result = result_def(Array)

    traits = traits_def(Pure())
    assembly_format = "$array `[` $indices `]` attr-dict `:` type($array) `->` type($result)"

    def verify_(self) -> None:
        array, count = array_of(self.array), len(self.indices)
        require(count < array.rank, "too many indices")
        same_types("result", self.result_types, [encode(replace(array, shape=array.shape[count:]))])


@irdl_op_definition
class ForgetOp(values.Cast):
    """The same array, under a type that says less about its shape, layout or space."""

    name = "mir.forget"

    def verify_(self) -> None:
        known, left = array_of(self.value), array_of(self.result)
        require(
            (known.element, known.rank) == (left.element, left.rank)
            and all(size in (None, had) for had, size in zip(known.shape, left.shape, strict=True))
            and LAYOUTS.index(left.layout) <= LAYOUTS.index(known.layout)
            and left.space in ("generic", known.space),
            f"{self.result.type} does not follow from {self.value.type}",
        )
