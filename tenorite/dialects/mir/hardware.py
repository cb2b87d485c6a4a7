"""Instructions that have no meaning but the GPU's own, and the tensor maps that some take."""

from collections.abc import Mapping
from dataclasses import replace

from xdsl.dialects.builtin import ArrayAttr, StringAttr, UnitAttr
from xdsl.irdl import (
    IRDLOperation,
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
from tenorite.dialects.nvvm.spec import Variant
from tenorite.ir.constraints import one_of, require, same_types
from tenorite.ir.function_ops import ops_of
from tenorite.ir.traits import Synchronises
from tenorite.ir.value_ops import Position
from tenorite.types import core
from tenorite.types.core import ArrayType, Leaf, Scalar

_KINDS = nvvm.NamedBarrierOp, nvvm.ActiveMaskOp, *ops_of(clusters, copies, matrices)
INSTRUCTIONS = {op.spec.name: op for op in nvvm.OPS if op in _KINDS}
"""For the other nvvm ops, `mir` has ops of its own."""
REGISTER_TYPES: Mapping[str, Scalar] = {
    "pred": core.BOOL,
    "b16": core.U16,
    "b32": core.U32,
    "u32": core.U32,
    "s32": core.I32,
    "b64": core.U64,
    "f32": core.F32,
}
"""Of an instruction's operands and results, by PTX's names. Any other name is an array's space."""


def result_of(name: str, first: Leaf | None) -> Leaf:
    """An address is that of an array like the first operand, but in another space."""
    if name in REGISTER_TYPES:
        return REGISTER_TYPES[name]
    assert isinstance(first, ArrayType)
    return replace(first, space="generic")


@irdl_op_definition
class InstructionOp(IRDLOperation):
    """The nvvm op of that name, with those modifiers. An array stands for its first element."""

    name = "mir.instruction"

    which = prop_def(StringAttr)
    words = prop_def(ArrayAttr[StringAttr])
    arguments = var_operand_def()
    outputs = var_result_def()

    traits = traits_def(Synchronises())
    assembly_format = (
        "$which $words `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"
    )

    @property
    def kind(self) -> type[nvvm.NvvmOp]:
        return INSTRUCTIONS[self.which.data]

    @property
    def modifiers(self) -> dict[str, str]:
        return dict(zip(self.kind.spec.modifiers, (each.data for each in self.words), strict=True))

    @property
    def form(self) -> Variant:
        return self.kind.spec.variant(self.modifiers)

    def verify_(self) -> None:
        one_of("instruction", self.which, INSTRUCTIONS)
        choices = self.kind.spec.modifiers
        require(len(self.words) == len(choices), f"takes {len(choices)} modifiers")
        for word, (name, allowed) in zip(self.words, choices.items(), strict=True):
            one_of(name, word, allowed)
        form, given = self.form, [*map(decode, self.operand_types)]
        require(len(given) == len(form.operands), f"takes {len(form.operands)} operands")
        for name, of in zip(form.operands, given, strict=True):
            held = of.space if isinstance(of, ArrayType) else of
            require(held == REGISTER_TYPES.get(name, name), f"takes {name}, not {encode(of)}")
        results = [encode(result_of(name, next(iter(given), None))) for name in form.results]
        same_types("results", self.result_types, results)


TENSOR_MAP = ArrayType(core.U8, (abi.TENSOR_MAP_BYTES,), "contiguous", "generic")


@irdl_op_definition
class TensorMapOp(IRDLOperation):
    """What describes an argument to the copy engine, for boxes of so many rows and columns.

    A row is 32, 64 or 128 bytes, and is swizzled. If `transposed`, the last two axes change places.
    """

    name = "mir.tensor_map"

    array = operand_def(Array)
    rows = prop_def(Position)
    columns = prop_def(Position)
    transposed = opt_prop_def(UnitAttr)
    result = result_def(encode(TENSOR_MAP))

    assembly_format = """
        $array `,` $rows `,` $columns (`transposed` $transposed^)? attr-dict `:` type($array)
    """

    def verify_(self) -> None:
        array, rows, columns = array_of(self.array), self.rows.value.data, self.columns.value.data
        plain = array.space == "global" and isinstance(array.element, Scalar)
        require(plain and 2 <= array.rank <= 5, "takes a global array of numbers, of rank 2 to 5")
        fits = 0 < rows <= 256 and columns * array.element.size in (32, 64, 128)
        require(fits, "a box has up to 256 rows of 32, 64 or 128 bytes")
