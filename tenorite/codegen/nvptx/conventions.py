"""What the exporter writes for NVPTX alone: kernels' attributes, intrinsics and inline PTX."""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.ir import Attribute, Operation

from tenorite import abi
from tenorite.codegen.export import Callee, Chain, Conventions, comma_separated
from tenorite.codegen.nvptx.targets import TRIPLE
from tenorite.codegen.nvptx.wgmma_chains import wgmma_chains
from tenorite.codegen.quoting import quoted
from tenorite.dialects import llvm, nvvm


class NvptxConventions(Conventions):
    def __init__(self, sm: int) -> None:
        """`sm` chooses between the variants of an nvvm op."""
        super().__init__(TRIPLE, "ptx_kernel")
        self._sm = sm

    def function_attributes(self, function: llvm.FuncOp) -> list[str]:
        return [
            f'"{name}"="{comma_separated(function.attributes[name])}"'
            for name in (llvm.REQUIRED_BLOCK, llvm.MAX_REGISTERS, llvm.MIN_BLOCKS)
            if name in function.attributes
        ]

    def parameter_attributes(self, attributes: Mapping[str, Attribute]) -> list[str]:
        if llvm.GRID_CONSTANT not in attributes:
            return []
        size, alignment = abi.TENSOR_MAP_BYTES, abi.TENSOR_MAP_ALIGNMENT
        return [f'byval([{size} x i8]) align {alignment} "{llvm.GRID_CONSTANT}"']

    def chains(self, ops: Sequence[Operation]) -> Iterable[Chain]:
        return wgmma_chains(ops, self._sm)

    def callee(self, op: nvvm.NvvmOp | llvm.InlineAsmOp) -> Callee:
        if isinstance(op, llvm.InlineAsmOp):
            return Callee(_inline_asm(op, op.template.data), is_asm=True)
        variant, effects = op.variant(self._sm), op.spec.effects
        if op.spec.intrinsic:
            return Callee(variant.text)
        text = _inline_asm(op, variant.text, effects != "none", effects == "memory", variant.tied)
        return Callee(text, is_asm=True)


def _inline_asm(
    op: Operation, text: str, volatile: bool = True, memory: bool = True, tied: int = 0
) -> str:
    constraints = [f"={llvm.constraint_for(ty)}" for ty in op.result_types]
    constraints += map(str, range(tied))
    constraints += map(llvm.constraint_for, op.operand_types[tied:])
    constraints += ["~{memory}"] * memory
    return f"asm{' sideeffect' * volatile} {quoted(text)}, {quoted(','.join(constraints))}"
