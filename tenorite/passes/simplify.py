"""Makes equal integers one value, so that what is learned of one use holds for the others."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import Pure

from tenorite.analysis.access_rules import check_accesses
from tenorite.analysis.cfg import Cfg
from tenorite.analysis.effects import effects_of
from tenorite.dialects import mir
from tenorite.ir.builder import Builder, attribute
from tenorite.ir.traits import trait_of
from tenorite.ir.value_ops import number
from tenorite.passes.edit import erase, erase_blocks, erase_dead, erase_unreachable, move_from

_VIEWS = mir.SubarrayOp, mir.SliceOp, mir.PermuteOp, mir.ReshapeOp, mir.FieldOp, mir.ForgetOp


@dataclass(frozen=True)
class Simplify(ModulePass):
    """Join straight runs of blocks, trace sizes through views, and share integers and views."""

    name = "simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.kernels(op):
            erase_unreachable(kernel.body)
            # Now, while each index still has the form in which it was written.
            check_accesses(kernel, effects_of(kernel))
            kernel.forget_fact("disjoint")
            _join_blocks(kernel)
            _share(kernel)
            erase_dead(kernel)


def _join_blocks(kernel: mir.FuncOp) -> None:
    cfg = Cfg(kernel.body)
    for block in cfg.reverse_postorder:
        while block.parent and isinstance(jump := block.last_op, mir.BrOp):
            if len(cfg.predecessors[target := jump.target]) != 1:
                break
            for arg, value in zip(target.args, jump.operands, strict=True):
                value.name_hint = value.name_hint or arg.name_hint
                arg.replace_all_uses_with(value)
            erase(jump)
            move_from(target.first_op, block)
            erase_blocks([target])


def _share(kernel: mir.FuncOp) -> None:
    """What depends only on the launch goes to the entry, so that no copied region defines it."""
    entry, known, added = kernel.entry, dict[Hashable, SSAValue](), list[list[Hashable]]()
    everywhere: list[Operation] = []
    for block, entering in Cfg(kernel.body).walk_tree():
        if not entering:
            for key in added.pop():
                del known[key]
            continue
        added.append([])
        for op in list(block.ops):
            if not _is_shared(op):
                continue
            if isinstance(op, mir.DimOp):
                op = _traced(op)
            key = _key(op)
            if (same := known.get(key)) is not None:
                same.name_hint = same.name_hint or op.results[0].name_hint
                op.results[0].replace_all_uses_with(same)
                erase(op)
                continue
            known[key] = op.results[0]
            if not op.operands or (isinstance(op, mir.DimOp) and op.array.owner is entry):
                everywhere.append(block.detach_op(op))
            else:
                added[-1].append(key)
    assert entry.first_op is not None
    entry.insert_ops_before(everywhere, entry.first_op)


def _is_shared(op: Operation) -> bool:
    if len(op.results) != 1 or not trait_of(op, Pure) or isinstance(op, mir.UndefOp):
        return False
    return isinstance(op.results[0].type, IntegerType) or isinstance(op, _VIEWS)


def _key(op: Operation) -> Hashable:
    operands: Hashable = tuple(op.operands)
    if isinstance(op, mir.AddOp | mir.MulOp):
        operands = frozenset(op.operands)
    if isinstance(op, mir.ConstantOp):
        operands = op.number
    elif op.properties:
        operands = operands, *op.properties.values()
    return type(op), operands, op.results[0].type


def _traced(op: mir.DimOp) -> Operation:
    """The op that now gives the size: a constant, or that of the array that this is a view of."""
    array, axis = op.array, op.axis.value.data
    while (size := mir.array_of(array).shape[axis]) is None:
        match view := array.owner:
            case mir.SliceOp() if view.axis.value.data != axis:
                pass
            case mir.SubarrayOp():
                axis += len(view.indices)
            case mir.PermuteOp():
                axis = view.order[axis]
            case mir.FieldOp() | mir.ForgetOp():
                pass
            case _:
                if array is not op.array:
                    op.operands[0], op.properties["axis"] = array, attribute(axis)
                return op
        array = view.operands[0]
    assert op.parent is not None
    known = Builder(Block(), op.location).make(
        mir.ConstantOp, (), [mir.INDEX], value=number(size, mir.INDEX)
    )
    op.parent.insert_op_before(known, op)
    op.result.replace_all_uses_with(known.result)
    erase(op)
    return known
