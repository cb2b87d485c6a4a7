"""Ops that expose GPU instructions directly, and the tensor maps that TMA copies take."""

from collections.abc import Mapping
from dataclasses import replace

from xdsl.dialects.builtin import ArrayAttr, StringAttr, UnitAttr
from xdsl.ir import Operation
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)

from tenorite import abi
from tenorite.dialects import nvvm
from tenorite.dialects.mir.types import Array, array_of, decode, encode
from tenorite.dialects.nvvm import clusters, copies, matrices
from tenorite.ir.constraints import require, require_one_of, require_types
from tenorite.ir.effects import Effects, EffectTrait, Synchronises, memory_operands
from tenorite.ir.function_ops import op_classes
from tenorite.ir.operation import BaseOp, GuardedOp
from tenorite.ir.value_ops import I64Attr
from tenorite.lang.slides import suit_tma
from tenorite.types import core
from tenorite.types.core import ArrayType, Leaf, Scalar

_EXPOSED = nvvm.NamedBarrierOp, nvvm.ActiveMaskOp, *op_classes(clusters, copies, matrices)
INSTRUCTIONS = {op.spec.name: op for op in nvvm.OPS if op in _EXPOSED}
"""The nvvm ops that `mir.instruction` can name. For the others, `mir` has ops of its own."""
REGISTER_TYPES: Mapping[str, Scalar] = {
    "pred": core.BOOL,
    "b16": core.U16,
    "b32": core.U32,
    "u32": core.U32,
    "s32": core.I32,
    "b64": core.U64,
    "f32": core.F32,
    "f64": core.F64,
}
"""The `mir` type for each PTX type name in an `OpSpec`. Any other name is an address space."""


def instruction_result_type(name: str, first_operand: Leaf | None) -> Leaf:
    """Return the type of a result. An address is the first operand's array, in generic space."""
    if name in REGISTER_TYPES:
        return REGISTER_TYPES[name]
    assert isinstance(first_operand, ArrayType)
    return replace(first_operand, space="generic")


class _InstructionEffects(EffectTrait):
    """It is `Convergent`, `Synchronises`, and reads its arrays.

    It may write the shared ones, and the tensor map of a TMA store.
    """

    def effects(self, op: Operation) -> Effects:
        assert isinstance(op, InstructionOp)
        arrays, index = memory_operands(op), op.op_class.spec.writes
        writes = [array for array in arrays if array_of(array).space == "shared"]
        writes += [] if index is None else [op.operands[index]]
        return Synchronises.EFFECTS._replace(reads=arrays, writes=tuple(writes), is_convergent=True)


@irdl_op_definition
class InstructionOp(BaseOp):
    """Runs the nvvm op that `which` names, with the modifiers in `words`.

    An array stands for its first element's address.
    """

    name = "mir.instruction"

    opcode = prop_def(StringAttr, prop_name="which")
    modifier_values = prop_def(ArrayAttr[StringAttr], prop_name="words")
    arguments = var_operand_def()
    outputs = var_result_def()

    traits = traits_def(_InstructionEffects())
    assembly_format = (
        "$which $words `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"
    )

    @property
    def op_class(self) -> type[nvvm.NvvmOp]:
        return INSTRUCTIONS[self.opcode.data]

    @property
    def modifiers(self) -> dict[str, str]:
        values = (value.data for value in self.modifier_values)
        return dict(zip(self.op_class.spec.modifiers, values, strict=True))

    def verify_(self) -> None:
        require_one_of("instruction", self.opcode, INSTRUCTIONS)
        choices = self.op_class.spec.modifiers
        require(len(self.modifier_values) == len(choices), f"takes {len(choices)} modifiers")
        for value, (name, allowed) in zip(self.modifier_values, choices.items(), strict=True):
            require_one_of(name, value, allowed)
        variant, types = (
            self.op_class.spec.variant(self.modifiers),
            [*map(decode, self.operand_types)],
        )
        require(len(types) == len(variant.operands), f"takes {len(variant.operands)} operands")
        for name, ty in zip(variant.operands, types, strict=True):
            actual = ty.space if isinstance(ty, ArrayType) else ty
            require(actual == REGISTER_TYPES.get(name, name), f"takes {name}, not {encode(ty)}")
        results = [
            encode(instruction_result_type(name, next(iter(types), None)))
            for name in variant.results
        ]
        require_types("results", self.result_types, results)


TENSOR_MAP = ArrayType(core.U8, (abi.TENSOR_MAP_BYTES,), "contiguous", "generic")


@irdl_op_definition
class TensorMapOp(GuardedOp):
    """Gives the TMA descriptor of a kernel argument, for boxes of `rows` by `columns`.

    A row has 32, 64 or 128 bytes, and is swizzled. `transposed` swaps the last two axes.
    `axes` names the array's dense axis and its row axis instead, if they are not its last two. A
    box's other coordinates then follow from the last axis to the first. `windows` makes it a
    descriptor for im2col mode, and is as for `tile.im2col`.
    """

    name = "mir.tensor_map"

    array = operand_def(Array)
    rows = prop_def(I64Attr)
    columns = prop_def(I64Attr)
    transposed = opt_prop_def(UnitAttr)
    axes = opt_prop_def(ArrayAttr[I64Attr])
    windows = opt_prop_def(ArrayAttr[I64Attr])
    result = result_def(encode(TENSOR_MAP))

    assembly_format = """
        $array `,` $rows `,` $columns (`transposed` $transposed^)? (`axes` $axes^)?
        (`windows` $windows^)? attr-dict `:` type($array)
    """

    @property
    def inner_axes(self) -> tuple[int, ...]:
        """The dense axis and the row axis, or nothing if they are the array's last two."""
        return tuple(axis.value.data for axis in self.axes or ())

    @property
    def window_numbers(self) -> tuple[int, ...]:
        return tuple(number.value.data for number in self.windows or ())

    def verify_(self) -> None:
        array, rows, columns = array_of(self.array), self.rows.value.data, self.columns.value.data
        is_valid = array.space == "global" and isinstance(array.element, Scalar)
        require(
            is_valid and 2 <= array.rank <= 5, "takes a global array of numbers, of rank 2 to 5"
        )
        box_fits = 0 < rows <= 256 and columns * array.element.size in (32, 64, 128)
        require(box_fits, "a box has up to 256 rows of 32, 64 or 128 bytes")
        if self.axes is not None:
            are_valid = len(self.axes) == len({*self.inner_axes} & {*range(array.rank)}) == 2
            require(are_valid, "axes names two different axes of the array")
            require(self.transposed is None, "cannot have both axes and transposed")
        if self.windows is not None:
            is_plain = array.rank == 4 and self.axes is None and self.transposed is None
            require(is_plain and suit_tma(self.window_numbers), "TMA cannot copy such windows")
