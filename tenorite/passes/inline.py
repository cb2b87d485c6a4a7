"""Copies every helper into the kernels that call it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import CallSiteLoc, LocationAttr, ModuleOp, NameLoc
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.calls import CallComponent, strongly_connected_components
from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.dialects import mir
from tenorite.ir.builder import Builder, named_block
from tenorite.ir.locations import error_at
from tenorite.passes.edit import erase, erase_unreachable, move_from
from tenorite.passes.eliminate_recursion import as_loop
from tenorite.passes.shared_storage import merge_shared_arrays, qualify_key

MAX_OPS = 500_000
"""Calls that fan out can make a short program exponentially large."""


@dataclass(frozen=True)
class Inline(ModulePass):
    """Inline every call of a helper, and drop the helpers. Recursion becomes a loop first."""

    name = "inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        table = {each.symbol: each for each in op.ops if isinstance(each, mir.FuncOp)}
        helpers = [each for each in table.values() if each.is_inlined]
        callees = {
            name: [call.symbol for call in _calls(each.operations(), table)]
            for name, each in table.items()
        }
        sizes: dict[str, int] = {}
        for group in strongly_connected_components(callees):
            called = [callee for name in group for callee in callees[name]]
            size = sum(1 for name in group for _ in table[name].operations())
            size += sum(sizes[callee] for callee in called if callee not in group)
            if size > MAX_OPS:
                raise error_at(
                    table[group[0]],
                    f"with its helpers inlined, this has more than {MAX_OPS:,} operations",
                    "call the helpers from a loop; or, if it is recursive, annotate its result",
                )
            sizes.update(dict.fromkeys(group, size))
            if group[0] in called:
                _remove_recursion(group, table)
        for function in table.values():
            if not function.is_inlined:
                if _calls(function.operations(), table):
                    _flatten(function, table)
                merge_shared_arrays(function)
        for function in helpers:
            erase(function)


def _calls(
    ops: Iterable[Operation], table: dict[str, mir.FuncOp], kept: CallComponent = ()
) -> list[mir.CallOp]:
    """Those to inline. A kernel that is called is a helper there."""
    calls = (op for op in ops if isinstance(op, mir.CallOp) and op.symbol not in kept)
    return [op for op in calls if table[op.symbol].is_inlined or table[op.symbol].is_kernel]


def _remove_recursion(group: CallComponent, table: dict[str, mir.FuncOp]) -> None:
    members = [table[name] for name in group]
    for function in members:
        if function.is_kernel:
            raise error_at(function, f"the kernel @{function.symbol} cannot be recursive")
        _flatten(function, table, group)
    table.update({each.symbol: as_loop(each, members) for each in members})


def _flatten(kernel: mir.FuncOp, table: dict[str, mir.FuncOp], kept: CallComponent = ()) -> None:
    # Top down and last call first, so that each op is copied once and moved at most once.
    pending = _calls(kernel.operations(), table, kept)
    keeps_names = kernel.is_kernel and kernel.options.lineinfo
    while pending:
        call = pending.pop()
        callee = table[call.symbol]
        straight = callee.entry.next_block is None and isinstance(
            callee.entry.last_op, mir.ReturnOp
        )
        copier = _Copier(call, callee, keeps_names)
        results = copier.splice() if straight else copier.graft()
        for old, new in zip(call.results, results, strict=True):
            old.replace_all_uses_with(new)
        erase(call)
        pending += _calls(copier.calls, table)
    erase_unreachable(kernel.body)


class _Copier:
    """Puts one copy of a callee in the place of one call."""

    def __init__(self, call: mir.CallOp, callee: mir.FuncOp, keeps_name: bool) -> None:
        assert call.parent is not None
        self._keeps_name = keeps_name
        self._call, self._home, self._callee = call, call.parent, callee
        self._values: dict[SSAValue, SSAValue] = dict(
            zip(callee.entry.args, call.operands, strict=True)
        )
        self._blocks: dict[Block, Block] = {}
        self._locations: dict[int, LocationAttr] = {}
        self.calls: list[mir.CallOp] = []

    def splice(self) -> Sequence[SSAValue]:
        """Inline a callee of one block, with no new block."""
        *body, last = self._callee.entry.ops
        for op in body:
            self._home.insert_op_before(self._copy(op), self._call)
        return [self._values[each] for each in last.operands]

    def graft(self) -> Sequence[SSAValue]:
        """Split the caller's block, and put the callee's blocks between the halves."""
        after = named_block("returned", self._call.result_types)
        move_from(self._call.next_op, after)
        order = blocks_in_reverse_postorder(self._callee.entry)
        self._blocks[order[0]] = self._home
        for block in order[1:]:
            self._blocks[block] = copy = named_block(block.name_hint, block.arg_types)
            for old, new in zip(block.args, copy.args, strict=True):
                self._values[old], new.name_hint = new, old.name_hint
        assert self._home.parent is not None
        self._home.parent.insert_block_after(
            [*map(self._blocks.__getitem__, order[1:]), after], self._home
        )
        for block in order:
            for op in block.ops:
                if isinstance(op, mir.ReturnOp):
                    results = [self._values[each] for each in op.operands]
                    builder = Builder(self._blocks[block], self._location(op))
                    builder.emit(mir.BrOp, results, successors=[after])
                else:
                    self._blocks[block].add_op(self._copy(op))
        return after.args

    def _copy(self, op: Operation) -> Operation:
        copy = op.clone_without_regions(self._values, self._blocks)
        copy.location = self._location(op)
        if isinstance(copy, mir.CallOp | mir.AllocOp):
            qualify_key(op, copy, self._call)
        if isinstance(copy, mir.CallOp):
            self.calls.append(copy)
        return copy

    def _location(self, op: Operation) -> LocationAttr:
        if (key := id(op.location)) not in self._locations:
            own = NameLoc(self._callee.sym_name, op.location) if self._keeps_name else op.location
            self._locations[key] = CallSiteLoc(own, self._call.location)
        return self._locations[key]
