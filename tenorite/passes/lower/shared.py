"""Gives a kernel's shared arrays their memory."""

from xdsl.dialects.builtin import SymbolRefAttr, i8, i64
from xdsl.ir import SSAValue

from tenorite import abi
from tenorite.dialects import llvm, mir, nvvm
from tenorite.passes.lower.instructions import Instructions
from tenorite.passes.lower.symbols import Symbols

ALIGNMENT = 16
"""Of every shared and local array, so that it can be read in the widest accesses."""


def _alignment(op: mir.AllocOp) -> int:
    return ALIGNMENT if op.alignment is None else op.alignment.value.data


class SharedMemory:
    """A global for each array; or, past PTX's limit on those, parts of the dynamic memory."""

    def __init__(self, kernel: mir.FuncOp, symbols: Symbols) -> None:
        self._kernel, self._symbols = kernel.symbol, symbols
        self._offsets: dict[mir.AllocOp, int] = {}
        self.size = 0
        for op in kernel.operations():
            if isinstance(op, mir.AllocOp) and (array := mir.array_of(op.result)).space == "shared":
                self.size += -self.size % _alignment(op)
                self._offsets[op] = self.size
                self.size += -(-max(array.nbytes, 1) // ALIGNMENT) * ALIGNMENT
        self.is_dynamic = self.size > abi.MAX_STATIC_SHARED
        self._dynamic: SymbolRefAttr | None = None

    def address(self, out: Instructions, op: mir.AllocOp) -> SSAValue:
        shared = llvm.pointer(llvm.SHARED)
        if not self.is_dynamic:
            size = max(mir.array_of(op.result).nbytes, 1)
            symbol = self._define(out, op.label.data, "internal", size, _alignment(op))
            return out.value(llvm.AddressOfOp, shared, global_name=symbol)
        return self._in_dynamic(out, self._offsets[op])

    def reserved(self, out: Instructions) -> tuple[SSAValue, SSAValue]:
        """The address and the size of what the launch reserves beyond the kernel's own arrays."""
        own = self.size * self.is_dynamic
        total = out.resize(out.gpu(nvvm.DynamicSharedSizeOp), i64)
        return self._in_dynamic(out, own), out.binary(llvm.SubOp, total, own)

    def _in_dynamic(self, out: Instructions, offset: int) -> SSAValue:
        if self._dynamic is None:
            widest = max(
                map(_alignment, self._offsets if self.is_dynamic else ()), default=ALIGNMENT
            )
            self._dynamic = self._define(out, "shared", "external", 0, widest)
        base = out.value(llvm.AddressOfOp, llvm.pointer(llvm.SHARED), global_name=self._dynamic)
        return out.offset(base, out.constant(offset, i64), i8)

    def _define(
        self, out: Instructions, label: str, linkage: str, size: int, alignment: int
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
