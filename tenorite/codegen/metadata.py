"""Reads what a host must know about a module's kernels: their interfaces and manifest entries."""

from collections.abc import Callable, Iterator

from xdsl.dialects.builtin import ModuleOp

from tenorite import abi
from tenorite.abi import manifest
from tenorite.dialects import llvm, mir
from tenorite.errors import CompileError
from tenorite.ir.function_ops import functions
from tenorite.passes.lower.kernel_metadata import read_interface
from tenorite.types.core import ArrayType, Scalar


def interfaces(module: ModuleOp) -> list[abi.Interface]:
    """Return the interface of each kernel in a lowered module."""
    return [read_interface(op) for op in functions(module, llvm.FuncOp) if op.is_kernel]


def manifest_entries(module: ModuleOp) -> Callable[[], list[manifest.Entry]]:
    """Record the kernels' arguments, and return a function that completes their entries.

    Call this before lowering, which erases the argument types, and call its result afterwards.
    """
    if any(isinstance(op, llvm.FuncOp) for op in module.ops):
        raise CompileError("the llvm stage is too late for a manifest", "name an earlier one")
    fields = {
        kernel.symbol: (tuple(_arguments(kernel)), kernel.options.block, kernel.has_small_grid)
        for kernel in mir.kernels(module)
    }
    return lambda: [
        manifest.Entry(interface, *fields[interface.symbol]) for interface in interfaces(module)
    ]


def _arguments(kernel: mir.FuncOp) -> Iterator[manifest.Argument]:
    for arg, hints in zip(kernel.entry.args, kernel.hints, strict=True):
        ty = mir.decode(arg.type)
        assert isinstance(ty, Scalar | ArrayType)
        yield manifest.Argument(arg.name_hint or str(arg.index), ty, hints)
