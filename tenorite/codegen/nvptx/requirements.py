"""What a module needs of its target. LLVM aborts on an op that the target lacks."""

from xdsl.dialects.builtin import ModuleOp

from tenorite.codegen.nvptx import ptx_versions
from tenorite.codegen.nvptx.targets import Target
from tenorite.dialects import llvm, nvvm
from tenorite.ir.function_ops import functions
from tenorite.ir.locations import error_at
from tenorite.ir.symbols import is_safe

INLINED_AT_PTX = 72


def ptx_version(module: ModuleOp, target: Target) -> int:
    """The oldest PTX that holds the module, times ten; or an error at what the target lacks."""
    version = target.min_ptx
    for each in module.ops:
        if isinstance(each, llvm.FuncOp | llvm.GlobalOp) and not is_safe(each.sym_name.data):
            raise error_at(each, f"{each.sym_name} is not a PTX name", "use letters, digits and _")
    for function in functions(module, llvm.FuncOp):
        _check_target(function, target)
        if llvm.LINE_TABLE in function.attributes:
            version = max(version, INLINED_AT_PTX)
        for op in function.operations():
            if isinstance(op, nvvm.NvvmOp):
                version = max(version, op.spec.ptx_version(target.sm))
            elif isinstance(op, llvm.InlineAsmOp):
                version = max(version, ptx_versions.needed_by(op.template.data, target.sm))
    return version


def _check_target(function: llvm.FuncOp, target: Target) -> None:
    """The error is at the op that needs most, so that the arch which it names will do."""
    lacking = [
        op
        for op in function.operations()
        if isinstance(op, nvvm.NvvmOp)
        and (
            op.spec.min_arch != target.name if op.spec.arch_specific else op.spec.min_sm > target.sm
        )
    ]
    if lacking:
        op = max(lacking, key=lambda each: (each.spec.min_sm, each.spec.arch_specific))
        raise error_at(op, f"{op.name} needs {op.spec.min_arch}, but the target is {target.name}")
