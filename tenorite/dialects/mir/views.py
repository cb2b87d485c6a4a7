"""Ops that give another view of an array's memory."""

from dataclasses import replace

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from tenorite.dialects.mir.types import INDEX, Array, array_of, encode
from tenorite.ir import value_ops
from tenorite.ir.constraints import require, same_types
from tenorite.ir.value_ops import Position, constant_value
from tenorite.types.core import LAYOUTS, ArrayType, Layout, Record


def _follows(view: SSAValue, known: ArrayType) -> None:
    """The view's type may say less than is known, but no more."""
    said = array_of(view)
    require(
        (known.element, known.rank) == (said.element, said.rank)
        and all(size in (None, had) for had, size in zip(known.shape, said.shape, strict=True))
        and LAYOUTS.index(said.layout) <= LAYOUTS.index(known.layout)
        and said.space == known.space,
        f"{view.type} does not follow from {encode(known)}",
    )


def _known(value: SSAValue) -> int | None:
    return None if (number := constant_value(value)) is None else int(number)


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
        require(count <= array.rank, "too many indices")
        same_types("result", self.result_types, [encode(replace(array, shape=array.shape[count:]))])


def _gapped(layout: Layout, keeps_last_stride: bool) -> Layout:
    return "unit" if keeps_last_stride and layout != "strided" else "strided"


def sliced(array: ArrayType, axis: int, count: SSAValue, step: SSAValue) -> ArrayType:
    dense = _known(step) == 1
    gapped = _gapped(array.layout, dense or axis < array.rank - 1)
    shape = *array.shape[:axis], _known(count), *array.shape[axis + 1 :]
    return replace(array, shape=shape, layout=array.layout if dense and not axis else gapped)


@irdl_op_definition
class SliceOp(IRDLOperation):
    """`count` elements along one axis, from `start` and `step` apart. All are in range."""

    name = "mir.slice"

    array = operand_def(Array)
    axis = prop_def(Position)
    start = operand_def(INDEX)
    count = operand_def(INDEX)
    step = operand_def(INDEX)
    result = result_def(Array)

    traits = traits_def(Pure())
    assembly_format = """
        $array `,` $axis `[` $start `,` $count `,` $step `]` attr-dict
        `:` type($array) `->` type($result)
    """

    def verify_(self) -> None:
        array, axis = array_of(self.array), self.axis.value.data
        require(0 <= axis < array.rank, f"{self.array.type} has no axis {axis}")
        _follows(self.result, sliced(array, axis, self.count, self.step))


def permuted(array: ArrayType, axes: tuple[int, ...]) -> ArrayType:
    layout = _gapped(array.layout, axes[-1:] == (array.rank - 1,))
    return replace(array, shape=tuple(array.shape[axis] for axis in axes), layout=layout)


@irdl_op_definition
class PermuteOp(IRDLOperation):
    """The same elements, with the axes in another order."""

    name = "mir.permute"

    array = operand_def(Array)
    axes = prop_def(ArrayAttr[Position])
    result = result_def(Array)

    traits = traits_def(Pure())
    assembly_format = "$array `,` $axes attr-dict `:` type($array) `->` type($result)"

    @property
    def order(self) -> tuple[int, ...]:
        return tuple(each.value.data for each in self.axes)

    def verify_(self) -> None:
        array = array_of(self.array)
        require(sorted(self.order) == list(range(array.rank)), "needs each axis once")
        _follows(self.result, permuted(array, self.order))


def reshaped(array: ArrayType, sizes: list[SSAValue]) -> ArrayType:
    layout: Layout = "strided" if array.layout == "strided" else "contiguous"
    return replace(array, shape=tuple(map(_known, sizes)), layout=layout)


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    """A contiguous or 1-D array, with another shape of the same size."""

    name = "mir.reshape"

    array = operand_def(Array)
    sizes = var_operand_def(INDEX)
    result = result_def(Array)

    traits = traits_def(Pure())
    assembly_format = "$array `[` $sizes `]` attr-dict `:` type($array) `->` type($result)"

    def verify_(self) -> None:
        array = array_of(self.array)
        require(array.rank <= 1 or array.layout == "contiguous", "needs a contiguous or 1-D array")
        _follows(self.result, reshaped(array, list(self.sizes)))


@irdl_op_definition
class FieldOp(IRDLOperation):
    """The part that starts `offset` bytes into each record. Any further axes lie within it."""

    name = "mir.field"

    array = operand_def(Array)
    offset = prop_def(Position)
    result = result_def(Array)

    traits = traits_def(Pure())
    assembly_format = "$array `,` $offset attr-dict `:` type($array) `->` type($result)"

    def verify_(self) -> None:
        array, view, offset = array_of(self.array), array_of(self.result), self.offset.value.data
        record, part, inner = array.element, view.element, view.shape[array.rank :]
        require(isinstance(record, Record), f"{self.array.type} does not hold records")
        require(None not in inner, "the shape of a field must be known")
        end = offset + replace(view, shape=inner).nbytes
        require(0 <= offset and end <= record.size, "the field is outside the record")
        aligned = not (offset | record.alignment) % part.alignment and part.grain >= record.grain
        require(
            aligned, f"{part} at offset {offset} does not suit the record's alignment and grain"
        )
        require(not (array.rank and record.size % part.size), "the strides would not be whole")
        _follows(self.result, ArrayType(part, array.shape + inner, space=array.space))


@irdl_op_definition
class ForgetOp(value_ops.Cast):
    """The same array, under a type that says less about its shape, layout or space."""

    name = "mir.forget"

    def verify_(self) -> None:
        known, generic = array_of(self.value), array_of(self.result).space == "generic"
        _follows(self.result, replace(known, space="generic") if generic else known)
