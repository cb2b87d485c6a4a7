"""Turns slots into SSA values. It knows ops only through their traits."""

from collections import defaultdict
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue, Use
from xdsl.passes import ModulePass

from tenorite.analysis.cfg import Cfg, successors
from tenorite.ir.function_ops import Function, functions
from tenorite.ir.traits import Branch, Slot, SlotRead, SlotWrite, trait_of
from tenorite.passes.edit import erase, erase_unreachable


@dataclass(frozen=True)
class Mem2Reg(ModulePass):
    """Promote each slot that is only read and written to values and block arguments."""

    name = "mem2reg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op, Function):
            promote(function.body)


@dataclass(eq=False)
class _Variable:
    allocation: Operation
    trait: Slot
    content: Attribute
    writers: set[Block] = field(default_factory=set)
    readers: set[Block] = field(default_factory=set)
    """The blocks that read it before they write it."""
    values: list[SSAValue] = field(default_factory=list)
    """While renaming: its values along the path from the entry."""


_Variables = dict[SSAValue, _Variable]
_Merges = dict[Block, list[tuple[_Variable, BlockArgument]]]


def promote(region: Region) -> None:
    erase_unreachable(region)
    cfg = Cfg(region)
    if variables := _promotable(cfg):
        _scan(cfg, variables)
        _rename(cfg, variables, _place(cfg, variables))
        for variable in variables.values():
            erase(variable.allocation)


def _promotable(cfg: Cfg) -> _Variables:
    variables: _Variables = {}
    for block in cfg.reverse_postorder:
        for op in block.ops:
            if trait := trait_of(op, Slot):
                content = trait.content(op)
                if all(_is_whole_access(use, content) for use in op.results[0].uses):
                    variables[op.results[0]] = _Variable(op, trait, content)
    return variables


def _is_whole_access(use: Use, content: Attribute) -> bool:
    op = use.operation
    if read := trait_of(op, SlotRead):
        return use.index == read.address and op.results[0].type == content
    if write := trait_of(op, SlotWrite):
        return use.index == write.address and op.operands[write.value].type == content
    return False


def _access(op: Operation, variables: _Variables) -> tuple[_Variable | None, SSAValue | None]:
    """The variable that an op reads or writes, if any, and the value if it writes."""
    if read := trait_of(op, SlotRead):
        return variables.get(op.operands[read.address]), None
    if write := trait_of(op, SlotWrite):
        return variables.get(op.operands[write.address]), op.operands[write.value]
    return None, None


def _scan(cfg: Cfg, variables: _Variables) -> None:
    for block in cfg.reverse_postorder:
        for op in block.ops:
            variable, written = _access(op, variables)
            if variable and written:
                variable.writers.add(block)
            elif variable and block not in variable.writers:
                variable.readers.add(block)


def _live_in(cfg: Cfg, variable: _Variable) -> set[Block]:
    live, pending = set(variable.readers), list(variable.readers)
    while pending:
        for block in cfg.predecessors[pending.pop()]:
            if block not in live and block not in variable.writers:
                live.add(block)
                pending.append(block)
    return live


def _place(cfg: Cfg, variables: _Variables) -> _Merges:
    """Add an argument to each block on a variable's iterated frontier where it is live."""
    merges: _Merges = defaultdict(list)
    for slot, variable in variables.items():
        pending = [block for block in variable.writers if cfg.frontiers[block]]
        live = _live_in(cfg, variable) if pending else set()
        while pending:
            for block in cfg.frontiers[pending.pop()]:
                if block in live:
                    live.remove(block)
                    pending.append(block)
                    argument = block.insert_arg(variable.content, len(block.args))
                    argument.name_hint = slot.name_hint
                    merges[block].append((variable, argument))
    return merges


def _rename(cfg: Cfg, variables: _Variables, merges: _Merges) -> None:
    def current(variable: _Variable) -> SSAValue:
        if not variable.values:
            undefined = variable.trait.undefined(variable.allocation)
            assert cfg.entry.first_op is not None
            cfg.entry.insert_op_before(undefined, cfg.entry.first_op)
            variable.values.append(undefined.results[0])
        return variable.values[-1]

    defined: dict[Block, list[_Variable]] = {}
    for block, entering in cfg.walk_tree():
        if not entering:
            for each in defined.pop(block):
                each.values.pop()
            continue
        defined[block] = here = []
        for each, argument in merges.get(block, ()):
            each.values.append(argument)
            here.append(each)
        for op in block.ops:
            variable, written = _access(op, variables)
            if variable is None:
                continue
            if written:
                written.name_hint = written.name_hint or variable.allocation.results[0].name_hint
                variable.values.append(written)
                here.append(variable)
            else:
                op.results[0].replace_all_uses_with(current(variable))
            erase(op)
        if any(target in merges for target in successors(block)):
            assert block.last_op is not None
            branch = trait_of(block.last_op, Branch)
            assert branch is not None
            edges = zip(branch.arguments(block.last_op), successors(block), strict=True)
            extended = [
                [*passed, *(current(each) for each, _ in merges.get(target, ()))]
                for passed, target in edges
            ]
            branch.set_arguments(block.last_op, extended)
