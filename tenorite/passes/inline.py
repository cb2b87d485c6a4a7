"""The inliner, which copies every helper function into the kernels that call it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import CallSiteLoc, LocationAttr, ModuleOp, NameLoc
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.call_graph import Scc, strongly_connected_components
from tenorite.analysis.cfg import blocks_in_reverse_postorder, parent_block
from tenorite.dialects import mir
from tenorite.ir.builder import named_block
from tenorite.ir.locations import error_at
from tenorite.passes import edit
from tenorite.passes.eliminate_recursion import eliminate_recursion
from tenorite.passes.mir_builder import MirBuilder
from tenorite.passes.shared_storage import merge_shared_arrays, qualify_key

MAX_OPS = 500_000
"""The limit on a function's size. Calls that fan out can make a short program exponential."""

_SymbolTable = dict[str, mir.FuncOp]


@dataclass(frozen=True)
class Inline(ModulePass):
    """Inline every call of a helper, and drop the helpers. Recursion becomes a loop first."""

    name = "inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        table = {child.symbol: child for child in op.ops if isinstance(child, mir.FuncOp)}
        helpers = [function for function in table.values() if function.is_inlined]
        call_graph = {
            name: [call.symbol for call in _inlinable_calls(function.operations(), table)]
            for name, function in table.items()
        }
        sizes: dict[str, int] = {}
        for scc in strongly_connected_components(call_graph):
            callees = [callee for name in scc for callee in call_graph[name]]
            size = sum(1 for name in scc for _ in table[name].operations())
            size += sum(sizes[callee] for callee in callees if callee not in scc)
            if size > MAX_OPS:
                raise error_at(
                    table[scc[0]],
                    f"with its helpers inlined, this has more than {MAX_OPS:,} operations",
                    "call the helpers from a loop; or, if it is recursive, annotate its result",
                )
            sizes.update(dict.fromkeys(scc, size))
            if scc[0] in callees:
                _replace_with_loops(scc, table)
        for function in table.values():
            if not function.is_inlined:
                if _inlinable_calls(function.operations(), table):
                    _inline_calls(function, table)
                merge_shared_arrays(function)
        for function in helpers:
            edit.erase(function)


def _inlinable_calls(
    ops: Iterable[Operation], table: _SymbolTable, skip: Scc = ()
) -> list[mir.CallOp]:
    """Return the calls of helpers, and of kernels, which are inlined like helpers when called."""
    calls = (op for op in ops if isinstance(op, mir.CallOp) and op.symbol not in skip)
    return [op for op in calls if table[op.symbol].is_inlined or table[op.symbol].is_kernel]


def _replace_with_loops(scc: Scc, table: _SymbolTable) -> None:
    members = [table[name] for name in scc]
    for function in members:
        if function.is_kernel:
            raise error_at(function, f"the kernel @{function.symbol} cannot be recursive")
        _inline_calls(function, table, skip=scc)
    for function in members:
        table[function.symbol] = eliminate_recursion(function, members)


def _inline_calls(caller: mir.FuncOp, table: _SymbolTable, skip: Scc = ()) -> None:
    # Top down and last call first, so that each op is copied once and moved at most once.
    worklist = _inlinable_calls(caller.operations(), table, skip)
    record_names = caller.is_kernel and caller.options.lineinfo
    while worklist:
        call = worklist.pop()
        cloner = _CalleeCloner(call, table[call.symbol], record_names)
        edit.replace(call, *cloner.clone_into(caller))
        worklist += _inlinable_calls(cloner.nested_calls, table)
    edit.erase_unreachable_blocks(caller.body)


class _CalleeCloner:
    """Puts one clone of a callee's body at one call."""

    def __init__(self, call: mir.CallOp, callee: mir.FuncOp, is_named: bool) -> None:
        """With `is_named`, the clones' locations name the callee, for the line table."""
        self._call, self._callee, self._is_named = call, callee, is_named
        self._values = dict[SSAValue, SSAValue](zip(callee.entry.args, call.operands, strict=True))
        self._blocks = {callee.entry: parent_block(call)}
        self._locations: dict[int, LocationAttr] = {}
        self.nested_calls: list[mir.CallOp] = []

    def clone_into(self, caller: mir.FuncOp) -> Sequence[SSAValue]:
        """Return the values that replace the call's results."""
        entry = self._callee.entry
        if entry.next_block is None and isinstance(entry.last_op, mir.ReturnOp):
            *body, last = entry.ops
            edit.insert_before(self._call, map(self._clone, body))
            return self._mapped_operands(last)
        # Split the caller's block, and put the callee's blocks between the halves.
        continuation = named_block("returned", self._call.result_types)
        edit.move_tail(self._call.next_op, continuation)
        for block in blocks_in_reverse_postorder(entry)[1:]:
            self._blocks[block] = named_block(block.name_hint, block.arg_types)
            edit.map_arguments(block, self._blocks[block], self._values)
        head, *clones = self._blocks.values()
        caller.body.insert_block_after([*clones, continuation], head)
        for block, clone in self._blocks.items():
            for op in block.ops:
                if isinstance(op, mir.ReturnOp):
                    out = MirBuilder(clone, self._inlined_location(op))
                    out.branch(continuation, *self._mapped_operands(op))
                else:
                    clone.add_op(self._clone(op))
        return continuation.args

    def _mapped_operands(self, op: Operation) -> list[SSAValue]:
        return [self._values[operand] for operand in op.operands]

    def _clone(self, op: Operation) -> Operation:
        clone = op.clone_without_regions(self._values, self._blocks)
        clone.location = self._inlined_location(op)
        if isinstance(clone, mir.CallOp | mir.AllocOp):
            qualify_key(op, clone, self._call)
        if isinstance(clone, mir.CallOp):
            self.nested_calls.append(clone)
        return clone

    def _inlined_location(self, op: Operation) -> LocationAttr:
        if (key := id(op.location)) not in self._locations:
            inner = NameLoc(self._callee.sym_name, op.location) if self._is_named else op.location
            self._locations[key] = CallSiteLoc(inner, self._call.location)
        return self._locations[key]
