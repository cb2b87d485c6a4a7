"""Gives the derivative of a tile kernel as many threads as the kernel has, if it can tell."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tenorite.dialects import mir, tile
from tenorite.ir.builder import attribute
from tenorite.passes.inline import used_by
from tenorite.passes.tile import TileInline, TileShapes, TileWarps
from tenorite.passes.tile.hardware import options_of, warps_of


def sees_its_threads(kernel: mir.FuncOp, module: ModuleOp) -> bool:
    """Return whether what a kernel computes may depend on a number of warps that it leaves open."""
    ops = (op for function in used_by(module, [kernel]) for op in function.operations())
    return not (options_of(kernel).warps or options_of(kernel).block) and any(
        isinstance(op, tile.ThreadsOp)
        or (
            isinstance(op, mir.CoordinateOp)
            and op.which.data.startswith(("block_dim", "global_dim"))
        )
        for op in ops
    )


def copy_warps(ctx: Context, kernel: mir.FuncOp, plain: ModuleOp) -> None:
    """Compile a module that has the kernel itself as far as the choice of warps, and keep that."""
    for step in TileInline(), TileShapes(), TileWarps():
        step.apply(ctx, plain)
    original = next(other for other in mir.kernels(plain) if other.symbol == kernel.symbol)
    kernel.attributes["warps"] = attribute(warps_of(original))
    if answers := original.attributes.get(mir.ASSUMES):  # the choice depends on them
        kernel.attributes[mir.ASSUMES] = answers
