"""Lays out a kernel's shared arrays in static or dynamic shared memory."""

from xdsl.dialects.builtin import SymbolRefAttr, i8, i64
from xdsl.ir import SSAValue

from tenorite import abi
from tenorite.dialects import llvm, mir, nvvm
from tenorite.passes.lower.llvm_builder import LlvmBuilder
from tenorite.passes.lower.symbols import ModuleSymbols

ALIGNMENT = 16
"""The alignment of every shared and local array, which allows the widest vector access."""
_POINTER = llvm.pointer(llvm.SHARED)


def _alignment(op: mir.AllocOp) -> int:
    return ALIGNMENT if op.alignment is None else op.alignment.value.data


class SharedMemory:
    """Each array is a global of its own, unless their total is over PTX's static limit.

    In that case, they all lie at the start of the dynamic shared memory.
    """

    def __init__(self, kernel: mir.FuncOp, symbols: ModuleSymbols) -> None:
        self._kernel, self._symbols = kernel.symbol, symbols
        self._offsets: dict[mir.AllocOp, int] = {}
        self.size = 0
        for op in kernel.operations():
            if isinstance(op, mir.AllocOp) and (array := mir.array_of(op.result)).space == "shared":
                self.size += -self.size % _alignment(op)
                self._offsets[op] = self.size
                self.size += -(-max(array.nbytes, 1) // ALIGNMENT) * ALIGNMENT
        self.is_dynamic = self.size > abi.MAX_STATIC_SHARED
        self._dynamic_symbol: SymbolRefAttr | None = None

    def address(self, out: LlvmBuilder, op: mir.AllocOp) -> SSAValue:
        if not self.is_dynamic:
            size = max(mir.array_of(op.result).nbytes, 1)
            symbol = self._add_global(out, op.label.data, "internal", size, _alignment(op))
            return out.value(llvm.AddressOfOp, _POINTER, global_name=symbol)
        return self._dynamic_address(out, self._offsets[op])

    def dynamic_region(self, out: LlvmBuilder) -> tuple[SSAValue, SSAValue]:
        """Return the address and size of what a launch reserves beyond the kernel's own arrays."""
        used = self.size * self.is_dynamic
        total = out.resize(out.gpu(nvvm.DynamicSharedSizeOp), i64)
        return self._dynamic_address(out, used), out.binary(llvm.SubOp, total, used)

    def _dynamic_address(self, out: LlvmBuilder, offset: int) -> SSAValue:
        if self._dynamic_symbol is None:
            alignment = max(map(_alignment, self._offsets)) if self.is_dynamic else ALIGNMENT
            self._dynamic_symbol = self._add_global(out, "shared", "external", 0, alignment)
        base = out.value(llvm.AddressOfOp, _POINTER, global_name=self._dynamic_symbol)
        return out.gep(base, out.constant(offset, i64), i8)

    def _add_global(
        self, out: LlvmBuilder, label: str, linkage: str, size: int, alignment: int
    ) -> SymbolRefAttr:
        name = self._symbols.names.fresh(f"{self._kernel}_{label}")
        self._symbols.added.append(
            out.make(
                llvm.GlobalOp,
                sym_name=name,
                linkage=linkage,
                content=llvm.ArrayType((size, i8)),
                addr_space=llvm.SHARED,
                alignment=alignment,
            )
        )
        return SymbolRefAttr(name)
