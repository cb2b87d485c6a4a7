"""Merges blocks, and eliminates common subexpressions (CSE) among integers and views.

LLVM does both later. They are done here for the range analysis: once equal integers are one value,
what it learns of one use holds for the others.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import Commutative

from tenorite.analysis.access_rules import check_accesses
from tenorite.analysis.cfg import Cfg
from tenorite.analysis.effects import memory_effects
from tenorite.dialects import mir
from tenorite.ir.builder import attribute, set_hint
from tenorite.ir.effects import has_no_effects
from tenorite.ir.nodes import operands_of
from tenorite.ir.traits import trait_of
from tenorite.ir.type_cache import by_identity
from tenorite.passes import edit
from tenorite.passes.flat import require_flat
from tenorite.passes.gate import should_rewrite
from tenorite.passes.mir_builder import make_constant


@dataclass(frozen=True)
class Simplify(ModulePass):
    """Merge straight-line blocks, fold sizes through views, and apply CSE to integers and views."""

    name = "simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_flat(ctx, op, self.name)
        for kernel in mir.kernels(op):
            check_kernel(kernel)
            merge_blocks(kernel)
            _eliminate_common_subexpressions(kernel)
            edit.erase_dead_ops(kernel)


def check_kernel(kernel: mir.FuncOp) -> None:
    """Do the part of the pass that is no optimisation, and that a bisection therefore keeps."""
    edit.erase_unreachable_blocks(kernel.body)
    # This is checked now, while each index is still as the user wrote it.
    check_accesses(kernel, memory_effects(kernel))
    kernel.remove_hint("disjoint")


def merge_blocks(kernel: mir.FuncOp) -> None:
    """Merge each block into its only predecessor, if that has no other successor."""
    cfg = Cfg(kernel.body)
    for block in cfg.reverse_postorder:
        while block.parent and isinstance(branch := block.last_op, mir.BrOp):
            if len(cfg.predecessors[target := branch.target]) != 1:
                break
            if not should_rewrite(branch, "merged the blocks on either side of"):
                break
            for arg, operand in zip(target.args, branch.operands, strict=True):
                set_hint(operand, operand.name_hint or arg.name_hint)
                arg.replace_all_uses_with(operand)
            edit.erase(branch)
            edit.move_tail(target.first_op, block)
            edit.erase_blocks([target])


def _eliminate_common_subexpressions(kernel: mir.FuncOp) -> None:
    """Walk the dominator tree with a scoped table of available values, as LLVM's EarlyCSE does.

    What depends only on the launch moves to the entry, so that no versioned region defines it.
    """
    available, scopes, hoisted = dict[Hashable, SSAValue](), list[list[Hashable]](), []
    entry = kernel.entry
    for block, entering in Cfg(kernel.body).walk_dominator_tree():
        if not entering:
            for key in scopes.pop():
                del available[key]
            continue
        scopes.append([])
        for op in filter(_is_cse_candidate, list(block.ops)):
            if isinstance(op, mir.DimOp):
                op = _fold_dim(op)
            key, result = _cse_key(op), op.results[0]
            if (earlier := available.setdefault(key, result)) is not result:
                if should_rewrite(op, "replaced {} with an earlier value"):
                    set_hint(earlier, earlier.name_hint or result.name_hint)
                    edit.replace(op, earlier)
                    if isinstance(op, mir.ConstantOp):
                        earlier.name_hint = None  # it is no longer one variable's
            elif (
                not op.operands or (isinstance(op, mir.DimOp) and op.array.owner is entry)
            ) and should_rewrite(op, "moved {} to the entry block"):
                hoisted.append(block.detach_op(op))
            else:
                scopes[-1].append(key)
    for op in hoisted if mir.is_debug_build(kernel) else ():
        op.location = kernel.location  # or a breakpoint on its line would stop at the entry
    edit.insert_before(entry.first_op, hoisted)


def _is_cse_candidate(op: Operation) -> bool:
    if len(op.results) != 1 or not has_no_effects(op) or isinstance(op, mir.UndefOp):
        return False
    if op.attributes:  # such as `checked`, which the key does not have
        return False
    if (kind := type(op.results[0].type)) is not mir.Array:
        return kind is IntegerType
    return bool(op.operands) and isinstance(op.operands[0].type, mir.Array)  # it is a view


def _cse_key(op: Operation) -> Hashable:
    inputs: Hashable = operands_of(op)
    if isinstance(op, mir.ConstantOp):
        inputs = op.number
    else:
        if trait_of(op, Commutative):
            inputs = frozenset(operands_of(op))
        if op.properties:
            inputs = inputs, *op.properties.values()
    return type(op), inputs, _type_key(op.results[0].type)


@by_identity
def _type_key(ty: Attribute) -> Hashable:
    """Return a key that is equal for equal types. An integer type itself is slow to hash."""
    return str(ty) if isinstance(ty, IntegerType) else ty


def _fold_dim(op: mir.DimOp) -> Operation:
    """Trace a size back through views. Return the op that now gives it: `op`, or a constant."""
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
                if array is not op.array and should_rewrite(op, "traced {} through views"):
                    op.operands[0], op.properties["axis"] = array, attribute(axis)
                return op
        array = view.operands[0]
    if not should_rewrite(op, "replaced {} with a constant"):
        return op
    constant = make_constant(size, mir.INDEX, op.location)
    edit.insert_before(op, [constant])
    edit.replace(op, constant.result)
    return constant
