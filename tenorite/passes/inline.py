"""The inliner, which copies every helper function into the kernels that call it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import CallSiteLoc, LocationAttr, ModuleOp, NameLoc
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.call_graph import Scc, strongly_connected_components
from tenorite.analysis.cfg import blocks_in_reverse_postorder, parent_block
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir
from tenorite.ir.builder import attribute, named_block, python_value, unverified
from tenorite.ir.locations import error_at
from tenorite.ir.operation import clone_flat
from tenorite.ir.regions import must_stay_one_block
from tenorite.passes import edit
from tenorite.passes.eliminate_recursion import eliminate_recursion
from tenorite.passes.mem2reg import promote_slots
from tenorite.passes.mir_builder import MirBuilder
from tenorite.passes.shared_storage import merge_shared_arrays, qualify_key

MAX_OPS = 500_000
"""The limit on a function's size. Calls that fan out can make a short program exponential."""

KEEPS_LOCATIONS = "tenorite.keeps_locations"
"""Marks a call of an outlined region, whose ops' locations already include the caller's."""

RULE_MARK = "|"
"""In a call's storage key, this is where the path enters the code that a rule has emitted."""

_FUNCTION_USERS = mir.CallOp, mir.DerivativeOp, mir.CustomGradientOp

_SymbolTable = dict[str, mir.FuncOp | None]
"""What to inline for each helper, and for each kernel that is called. None means not yet."""


@dataclass(frozen=True)
class Inline(ModulePass):
    """Inline every call of a helper, and drop the helpers. Recursion becomes a loop first.

    Two kinds of call wait until a conversion has removed the regions that are in the way: one that
    would add blocks to a region that allows only one, and one of a recursion that has regions.
    """

    name = "inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        defined = _definitions(op)
        table: _SymbolTable = {
            name: f for name, f in defined.items() if f.is_inlined or f.is_kernel
        }
        call_graph = _prepare_callees(defined, table)
        for name, function in defined.items():
            if not function.is_inlined:
                left = _inline_calls(function, table) if call_graph[name] else []
                merge_shared_arrays(function, is_final=not left)
        if helpers := [function for function in defined.values() if function.is_inlined]:
            # What is left is a call that must wait, or a derivative that is not yet built.
            needed = set(used_by(op, (f for f in defined.values() if not f.is_inlined)))
            for function in helpers:
                if function not in needed:
                    edit.detach(function)  # it is isolated, so its ops need no unlinking


def inline_into(function: mir.FuncOp, module: ModuleOp) -> None:
    """Inline all that one function calls, even what is marked `no_inline`, and keep the callees."""
    defined = {name: f for name, f in _definitions(module).items() if f.body.first_block}
    names = set(
        reachable([function.symbol], lambda name: _helpers_called_by(defined[name], defined))
    )
    defined = {name: f for name, f in defined.items() if name in names}
    _prepare_callees(defined, table := _SymbolTable(defined))
    merge_shared_arrays(function, is_final=not _inline_calls(function, table))


def used_by(module: ModuleOp, roots: Iterable[mir.FuncOp]) -> Iterator[mir.FuncOp]:
    """Yield some functions, and all that they refer to."""
    defined = _definitions(module)

    def named_in(function: mir.FuncOp) -> list[mir.FuncOp]:
        users = (op for op in function.operations() if type(op) in _FUNCTION_USERS)
        return [defined[name] for op in users for name in op.symbols if name in defined]  # type: ignore[attr-defined]

    return reachable(roots, named_in)


def _definitions(module: ModuleOp) -> dict[str, mir.FuncOp]:
    return {op.symbol: op for op in module.ops if isinstance(op, mir.FuncOp)}


def _prepare_callees(defined: dict[str, mir.FuncOp], table: _SymbolTable) -> dict[str, list[str]]:
    """Check the functions' sizes, put loops in the table for recursions, and return the callees."""
    call_graph = {name: _helpers_called_by(function, table) for name, function in defined.items()}
    sizes: dict[str, int] = {}
    for scc in strongly_connected_components(call_graph):
        callees = [callee for name in scc for callee in call_graph[name]]
        size = sum(1 for name in scc for _ in defined[name].operations())
        size += sum(sizes[callee] for callee in callees if callee not in scc)
        _check_size(defined[scc[0]], size)
        sizes.update(dict.fromkeys(scc, size))
        if scc[0] in callees:
            _replace_with_loops([defined[name] for name in scc], table)
    return call_graph


def _check_size(function: mir.FuncOp, size: int) -> None:
    if size > MAX_OPS:
        raise error_at(
            function,
            f"with its helpers inlined, this has more than {MAX_OPS:,} operations",
            "call the helpers from a loop; or, if it is recursive, annotate its result",
        )


def _inlinable_calls(
    ops: Iterable[Operation], table: Container[str], skip: Scc = ()
) -> list[mir.CallOp]:
    calls = (op for op in ops if isinstance(op, mir.CallOp))
    return [op for op in calls if op.symbol in table and op.symbol not in skip]


def _helpers_called_by(function: mir.FuncOp, defined: Container[str]) -> list[str]:
    return [call.symbol for call in _inlinable_calls(function.operations(), defined)]


def _replace_with_loops(members: Sequence[mir.FuncOp], table: _SymbolTable) -> None:
    members = _without_borrowers(members)
    scc = tuple(function.symbol for function in members)
    for function in members:
        if function.is_kernel:
            raise error_at(function, f"the kernel @{function.symbol} cannot be recursive")
        _inline_calls(function, table, skip=scc)
        if any(isinstance(op, mir.AllocaOp) for op in function.operations()):
            promote_slots(function.body)  # each depth has its own variables, so none may be a slot
    has_regions = any(op.regions for function in members for op in function.operations())
    for function in members:
        table[function.symbol] = None if has_regions else eliminate_recursion(function, members)


def _without_borrowers(members: Sequence[mir.FuncOp]) -> list[mir.FuncOp]:
    """Leave out of a recursion the functions that take a caller's slot, so that they are inlined.

    They come from the lowering of a region that assigns a variable and makes a recursive call.
    """
    borrowers = {
        function.symbol: function
        for function in members
        if any(isinstance(ty, mir.SlotType) for ty in function.entry.arg_types)
    }
    calls = {name: _helpers_called_by(f, borrowers) for name, f in borrowers.items()}
    sizes: dict[str, int] = {}
    for name, *others in strongly_connected_components(calls):
        if others or name in calls[name]:
            message = "a region that assigns a variable cannot be passed round a recursion"
            raise error_at(borrowers[name], message, "lower its op with a loop")
        sizes[name] = sum(1 for _ in borrowers[name].operations())
        sizes[name] += sum(sizes[callee] for callee in calls[name])
        _check_size(borrowers[name], sizes[name])
    return [function for function in members if function.symbol not in borrowers]


def _inline_calls(caller: mir.FuncOp, table: _SymbolTable, skip: Scc = ()) -> list[str]:
    """Return the callees of the calls that must wait."""
    # Top down and last call first, so that each op is copied once and moved at most once.
    worklist, waiting = _inlinable_calls(caller.operations(), table, skip), []
    record_names = caller.is_root and caller.options.has_line_table
    while worklist:
        call = worklist.pop()
        callee = table[call.symbol]
        if callee is None or not (_is_straight(callee) or _has_room_for_blocks(call)):
            waiting.append(call.symbol)
            continue
        cloner = _CalleeCloner(call, callee, record_names)
        edit.replace(call, *cloner.clone())
        worklist += _inlinable_calls(cloner.nested_calls, table, skip)
    edit.erase_unreachable_blocks(caller.body)
    return waiting


def _is_straight(function: mir.FuncOp) -> bool:
    return function.entry.next_block is None and isinstance(function.entry.last_op, mir.ReturnOp)


def _has_room_for_blocks(call: mir.CallOp) -> bool:
    region = call.parent_region()
    return region is not None and not must_stay_one_block(region)


class _CalleeCloner:
    """Puts one clone of a callee's body at one call."""

    def __init__(self, call: mir.CallOp, callee: mir.FuncOp, is_named: bool) -> None:
        """With `is_named`, the clones' locations name the callee, for the line table."""
        self._call, self._callee, self._is_named = call, callee, is_named
        self._values = dict[SSAValue, SSAValue](zip(callee.entry.args, call.operands, strict=True))
        self._blocks = {callee.entry: parent_block(call)}
        self._locations: dict[int, LocationAttr] = {}
        self.nested_calls: list[mir.CallOp] = []
        if KEEPS_LOCATIONS in call.attributes and (key := call.attributes.get(mir.STORAGE_KEY)):
            # All the calls of one region share its arrays.
            path = str(python_value(key)).rsplit(RULE_MARK, 1)[0]
            call.attributes[mir.STORAGE_KEY] = attribute(path)

    def clone(self) -> Sequence[SSAValue]:
        """Return the values that replace the call's results."""
        entry = self._callee.entry
        if _is_straight(self._callee):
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
        assert head.parent is not None
        head.parent.insert_block_after([*clones, continuation], head)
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
        if not op.regions:
            return self._adapt(op, clone_flat(op, self._values, self._blocks))
        clone = op.clone(self._values, dict(self._blocks))
        for original, copy in zip(op.walk(), clone.walk(), strict=True):
            self._adapt(original, copy)
        return clone

    def _adapt(self, op: Operation, clone: Operation) -> Operation:
        clone.location = self._inlined_location(op)
        if isinstance(clone, (mir.CallOp, mir.AllocOp)):
            qualify_key(op, clone, self._call)
            if isinstance(clone, mir.CallOp):
                self.nested_calls.append(clone)
        return clone

    def _inlined_location(self, op: Operation) -> LocationAttr:
        if KEEPS_LOCATIONS in self._call.attributes:
            return op.location
        if (key := id(op.location)) not in self._locations:
            inner = NameLoc(self._callee.sym_name, op.location) if self._is_named else op.location
            self._locations[key] = unverified(CallSiteLoc, callee=inner, caller=self._call.location)
        return self._locations[key]
