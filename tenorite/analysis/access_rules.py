"""Arrays that allow only some accesses. Inlining shows where each one ends up."""

from xdsl.ir import Operation, SSAValue

from tenorite.analysis.effects import Effects
from tenorite.dialects import mir
from tenorite.ir.locations import error_at


def check_accesses(kernel: mir.FuncOp, effects: Effects) -> None:
    for array, write in effects.written.items():
        if isinstance(array.owner, mir.GetTableOp):
            raise error_at(
                write,
                f"this may write '{array.owner.symbol}', but a global array is a read-only table",
                "pass the array to the kernel as an argument",
            )
    for arg, facts in zip(kernel.entry.args, kernel.facts, strict=True):
        if facts.disjoint and (misuses := _misuses(arg)):
            raise error_at(
                next(op for op in kernel.operations() if op in misuses),
                f"'{arg.name_hint}' is tn.Disjoint, so its only index is tn.global_idx.x",
                "use that, or a variable that holds it; or annotate the array tn.Array",
            )


def _misuses(array: SSAValue) -> set[Operation]:
    found: set[Operation] = set()
    for op in (use.operation for use in array.uses):
        if isinstance(op, mir.FieldOp | mir.ForgetOp):
            found |= _misuses(op.result)
        elif isinstance(op, mir.ReadOp | mir.WriteOp | mir.AtomicOp | mir.SubarrayOp):
            moved = op.value if isinstance(op, mir.WriteOp) else next(iter(op.results), None)
            wide = moved and not isinstance(op, mir.SubarrayOp) and mir.width_of(moved)
            if wide or not (op.indices and _is_own_index(op.indices[0])):
                found.add(op)
        elif not isinstance(op, mir.DimOp):
            found.add(op)
    return found


def _is_own_index(index: SSAValue) -> bool:
    op = index.owner.index.owner if isinstance(index.owner, mir.WrapIndexOp) else index.owner
    return isinstance(op, mir.CoordinateOp) and op.which.data == "global_idx.x"
