"""Finds the atomics that can be PTX's `red`, for which no thread waits.

ptxas makes a `red` of an `atom` whose result is unused, but not in code for the driver's linker,
which assembles our kernels. The two differ in PTX's memory model: an `atom` and a later fence or
acquire operation form an acquire pattern, and a `red` never does.
"""

from xdsl.ir import Operation, SSAValue
from xdsl.traits import Pure

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import edges
from tenorite.analysis.effects import Effects
from tenorite.dialects import mir
from tenorite.ir.traits import Branch, Synchronises, trait_of

_ACTIONS = "add", "sub", "min", "max", "and", "or", "xor"
_ORDERS = "relaxed", "release"


def find_reductions(function: mir.FuncOp, effects: Effects) -> set[Operation]:
    """The atomics whose result is unused, and which cannot begin an acquire pattern."""
    if not function.is_kernel:  # its caller may hold a fence
        return set()
    ops = list(function.operations())
    found: set[Operation] = {
        op
        for op in ops
        if isinstance(op, mir.AtomicOp)
        and op.action.data in _ACTIONS
        and op.order.data in _ORDERS
        and not _is_used(op.results[0])
    }
    if found and (effects.acquires or any(isinstance(op, mir.CallOp) for op in ops)):
        found -= _before_synchronisation(function, ops)
    return found


def _synchronises(op: Operation) -> bool:
    """Barriers count, because another thread may make the fence after one."""
    if isinstance(op, mir.AtomicOp):
        return op.order.data not in _ORDERS
    return isinstance(op, mir.CallOp) or trait_of(op, Synchronises) is not None


def _before_synchronisation(function: mir.FuncOp, ops: list[Operation]) -> set[Operation]:
    """The ops from which a thread can go on to one that synchronises."""
    predecessors = Cfg(function.body).predecessors
    pending, reached = [op for op in ops if _synchronises(op)], set[Operation]()
    while pending:
        if (op := pending.pop()) in reached:
            continue
        reached.add(op)
        if op.prev_op is not None:
            pending.append(op.prev_op)
        elif op.parent is not None:
            pending += (block.last_op for block in predecessors[op.parent] if block.last_op)
    return reached


def _is_used(value: SSAValue) -> bool:
    """Whether the value, or one computed from it, reaches an effect or decides a branch."""
    pending, seen = [value], set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        for op in {use.operation for use in value.uses}:
            if trait_of(op, Branch):
                passed = [
                    argument
                    for target, operands in edges(op)
                    for argument, operand in zip(target.args, operands, strict=True)
                    if operand is value
                ]
                if len(passed) < sum(operand is value for operand in op.operands):
                    return True
                pending += passed
            elif trait_of(op, Pure):
                pending += op.results
            else:
                return True
    return False
