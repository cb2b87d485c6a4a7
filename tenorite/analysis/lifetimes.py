"""A local array has one home, so a loop must be done with it before it makes it again."""

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import edges
from tenorite.dialects import mir
from tenorite.ir.locations import error_at


def check_local_arrays(function: mir.FuncOp) -> None:
    ops = [op for op in function.operations() if isinstance(op, mir.AllocOp)]
    if not (local := [op for op in ops if mir.array_of(op.result).space == "local"]):
        return
    cfg = Cfg(function.body)
    for op in local:
        # In SSA form, only a value from an earlier trip can be live before the op that it is from.
        if any(_is_live_at(op, each, cfg) for each in views_of(op.result)):
            what, remedy = describe(op)
            message = f"{what} is made again while the one from an earlier trip is still in use"
            raise error_at(op, message, remedy or "make two arrays before the loop and swap them")


def describe(op: mir.AllocOp) -> tuple[str, str]:
    """What the user knows a local array as; and, if that is no array, how to do without it."""
    owner, dot, name = op.label.data.partition(".")
    if not dot:
        return "this local array", ""
    if not owner:
        return f"the nonlocal variable '{name}'", "pass and return its value instead"
    return f"this {owner}, whose '{name}' changes,", "make new instances, and assign to no field"


def views_of(array: SSAValue) -> set[SSAValue]:
    found: set[SSAValue] = set()
    pending = [array]
    while pending:
        value = pending.pop()
        for user in (use.operation for use in value.uses):
            derived: list[SSAValue] = [
                each for each in user.results if isinstance(each.type, mir.Array)
            ]
            for target, passed in edges(user):
                derived += (
                    arg for arg, each in zip(target.args, passed, strict=True) if each is value
                )
            pending += (each for each in derived if each not in found)
            found.update(derived)
    return found


def _is_live_at(point: Operation, value: SSAValue, cfg: Cfg) -> bool:
    """Whether a use can follow the point, with no definition of the value between."""
    pending: list[tuple[Block | None, Operation | None]] = [
        (use.operation.parent, use.operation.prev_op) for use in value.uses
    ]
    seen: set[Block] = set()
    while pending:
        block, op = pending.pop()
        while op is not None and op is not point and op is not value.owner:
            op = op.prev_op
        if op is point:
            return True
        if op is None and block is not None and block is not value.owner and block not in seen:
            seen.add(block)
            pending += ((each, each.last_op) for each in cfg.predecessors[block])
    return False
