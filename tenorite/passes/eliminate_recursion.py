"""Turns functions that call one another into one loop, with stacks in local memory.

A kernel then stays one function: its stack has a size that the driver knows, the depth is a check
like any other, and the simulator can pause it anywhere.

Every call and return goes through the loop's head, which picks the place to go on from. So does
every trip of a loop that holds a call, or the CFG would be irreducible.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.lifetimes import describe, views_of
from tenorite.analysis.liveness import live_in
from tenorite.dialects import mir
from tenorite.ir.builder import Builder, named_block
from tenorite.ir.locations import error_at
from tenorite.ir.traits import Branch, trait_of
from tenorite.ir.value_ops import number
from tenorite.passes.edit import erase, move_from
from tenorite.passes.mem2reg import promote

MAX_DEPTH = 128
"""Each level costs every resident thread local memory, whether it is reached or not."""

_ALWAYS_THE_SAME = (
    mir.ConstantOp,
    mir.UndefOp,
    mir.CoordinateOp,
    mir.GetTableOp,
    mir.DynamicSharedOp,
)


def as_loop(entry: mir.FuncOp, group: Sequence[mir.FuncOp]) -> mir.FuncOp:
    """A function that does what `entry` does, and calls none of its group."""
    return _Loop(entry, [each.clone() for each in group]).function


@dataclass(frozen=True)
class _Site:
    call: mir.CallOp
    after: Block
    saved: Sequence[SSAValue]


class _Loop:
    def __init__(self, entry: mir.FuncOp, group: Sequence[mir.FuncOp]) -> None:
        self._group = {each.symbol: each for each in group}
        self._start = Builder(Block(arg_types=entry.entry.arg_types), entry.location)
        self._head, self._exit = named_block("recur", [mir.INDEX]), named_block("exit")
        self._blocks = [self._start.block, self._head]
        self._places: dict[Block, SSAValue] = {}
        """Where the head may go, and the number of each."""
        self._slots: dict[SSAValue, SSAValue] = {}
        self._stacks: dict[tuple[Attribute, int], SSAValue] = {}
        self._depth = self._slot(mir.INDEX)
        self._results = {
            name: [self._slot(of) for of in each.function_type.outputs]
            for name, each in self._group.items()
        }
        first = self._group[entry.symbol].entry
        self._keep_unchanged_parameters()
        sites = [site for each in group for site in self._prepare(each)]
        for site in sites:
            self._call(site)
        for each in group:
            self._absorb(each)
        self._start.emit(mir.StoreOp, (self._constant(0), self._depth))
        self._finish(entry, first)
        outputs = entry.function_type.outputs.data
        self.function = mir.FuncOp.define(entry.symbol, self._blocks, outputs, entry.location)
        promote(self.function.body)

    def _constant(self, value: int) -> SSAValue:
        return self._start.value(mir.ConstantOp, mir.INDEX, value=number(value, mir.INDEX))

    def _slot(self, of: Attribute) -> SSAValue:
        return self._start.value(mir.AllocaOp, mir.SlotType(of))

    def _calls(self, function: mir.FuncOp) -> list[mir.CallOp]:
        calls = (op for op in function.operations() if isinstance(op, mir.CallOp))
        return [op for op in calls if op.symbol in self._group]

    def _keep_unchanged_parameters(self) -> None:
        """One that a lone function always passes on as it is needs no saving."""
        function, *others = self._group.values()
        calls = self._calls(function)
        for arg, given in zip(function.entry.args, self._start.block.args, strict=False):
            if not others and all(call.operands[arg.index] is arg for call in calls):
                arg.replace_all_uses_with(given)

    def _prepare(self, function: mir.FuncOp) -> list[_Site]:
        """Split the blocks at calls, and put in slots what is live where the head may go."""
        for op in list(function.operations()):
            shared = isinstance(op, mir.AllocOp) and mir.array_of(op.result).space == "shared"
            if shared or isinstance(op, _ALWAYS_THE_SAME):
                assert op.parent is not None
                self._start.block.add_op(op.parent.detach_op(op))
        afters = {call: _split_after(call) for call in self._calls(function)}
        cfg = Cfg(function.body)
        live = live_in(cfg)
        headers = [head for head, body in cfg.loops() if not body.isdisjoint(afters.values())]
        sites = [
            _Site(call, after, [each for each in live[after] if each.owner is not call])
            for call, after in afters.items()
        ]
        _check_local_arrays(function, sites)
        for block in (function.entry, *headers, *afters.values()):
            self._places[block] = self._constant(len(self._places))
            for value in (*block.args, *live[block]):
                if value not in self._slots:
                    self._demote(value)
        for header in headers:
            for use in list(header.uses):
                self._detour(use.operation, use.index)
        return sites

    def _demote(self, value: SSAValue) -> None:
        slot = self._slots[value] = self._slot(value.type)
        slot.name_hint, owner = value.name_hint, value.owner
        for use in list(value.uses):
            user = use.operation
            load = mir.LoadOp.create(
                operands=[slot], result_types=[value.type], location=user.location
            )
            assert user.parent is not None
            user.parent.insert_op_before(load, user)
            user.operands[use.index] = load.result
        # Those that come by way of the head are stored before they set out.
        if isinstance(owner, mir.CallOp) and owner.symbol in self._group:
            return
        store = mir.StoreOp.create(operands=[value, slot], location=self._start.location)
        if isinstance(owner, Block):
            assert owner.first_op is not None
            owner.insert_op_before(store, owner.first_op)
        else:
            assert owner.parent is not None
            owner.parent.insert_op_after(store, owner)

    def _go(self, out: Builder, place: Block, arguments: Sequence[SSAValue]) -> None:
        for parameter, value in zip(place.args, arguments, strict=True):
            out.emit(mir.StoreOp, (value, self._slots[parameter]))
        out.emit(mir.BrOp, [self._places[place]], successors=[self._head])

    def _new(self, name: str, beside: Operation) -> Builder:
        self._blocks.append(block := named_block(name))
        return Builder(block, beside.location)

    def _detour(self, branch: Operation, edge: int) -> None:
        trait = trait_of(branch, Branch)
        assert trait is not None
        passed, out = trait.arguments(branch), self._new("again", branch)
        self._go(out, branch.successors[edge], passed[edge])
        trait.set_arguments(branch, [() if at == edge else each for at, each in enumerate(passed)])
        branch.successors[edge] = out.block

    def _stack(self, of: Attribute, ordinal: int) -> SSAValue:
        if (of, ordinal) not in self._stacks:
            stack = self._start.value(mir.StackOp, mir.StackType(of), depth=MAX_DEPTH)
            self._stacks[of, ordinal] = stack
        return self._stacks[of, ordinal]

    def _call(self, site: _Site) -> None:
        call, home = site.call, site.call.parent
        assert home is not None and home.last_op is not None
        erase(home.last_op)
        # The place to return to has the first stack of indices.
        used = Counter[Attribute]([mir.INDEX])
        stacks = []
        for value in site.saved:
            stacks.append(
                (value.type, self._slots[value], self._stack(value.type, used[value.type]))
            )
            used[value.type] += 1

        out = Builder(home, call.location)
        depth = out.value(mir.LoadOp, mir.INDEX, self._depth)
        room = out.value(mir.CmpOp, mir.BOOL, depth, self._constant(MAX_DEPTH), predicate="lt")
        message = f"recursion is more than {MAX_DEPTH} calls deep"
        out.emit(mir.AssertOp, [room], error="RecursionError", message=message)
        out.emit(mir.SaveOp, (self._places[site.after], self._stack(mir.INDEX, 0), depth))
        for of, slot, stack in stacks:
            out.emit(mir.SaveOp, (out.value(mir.LoadOp, of, slot), stack, depth))
        deeper = out.value(mir.AddOp, mir.INDEX, depth, self._constant(1))
        out.emit(mir.StoreOp, (deeper, self._depth))
        self._go(out, self._group[call.symbol].entry, call.operands)

        out.block = Block()
        depth = out.value(mir.LoadOp, mir.INDEX, self._depth)
        for of, slot, stack in stacks:
            out.emit(mir.StoreOp, (out.value(mir.RestoreOp, of, stack, depth), slot))
        for result, slot in zip(call.results, self._results[call.symbol], strict=True):
            if result in self._slots:
                out.emit(
                    mir.StoreOp, (out.value(mir.LoadOp, result.type, slot), self._slots[result])
                )
        assert site.after.first_op is not None
        site.after.insert_ops_before(
            [*map(out.block.detach_op, [*out.block.ops])], site.after.first_op
        )
        erase(call)

    def _absorb(self, function: mir.FuncOp) -> None:
        """Take a function's blocks. A return goes back to a call, or leaves the loop."""
        for block in list(function.body.blocks):
            self._blocks.append(function.body.detach_block(block))
            if not isinstance(last := block.last_op, mir.ReturnOp):
                continue
            values, out, back = (
                list(last.operands),
                Builder(block, last.location),
                self._new("back", last),
            )
            erase(last)
            for value, slot in zip(values, self._results[function.symbol], strict=True):
                out.emit(mir.StoreOp, (value, slot))
            depth = out.value(mir.LoadOp, mir.INDEX, self._depth)
            outermost = out.value(mir.CmpOp, mir.BOOL, depth, self._constant(0), predicate="eq")
            block.add_op(mir.CondBrOp.on(outermost, [self._exit, back.block], last.location))
            depth = back.value(mir.SubOp, mir.INDEX, depth, self._constant(1))
            back.emit(mir.StoreOp, (depth, self._depth))
            place = back.value(mir.RestoreOp, mir.INDEX, self._stack(mir.INDEX, 0), depth)
            back.emit(mir.BrOp, [place], successors=[self._head])

    def _finish(self, entry: mir.FuncOp, first: Block) -> None:
        self._go(self._start, first, self._start.block.args)
        out = Builder(self._head, entry.location)
        *others, last = self._places
        for place in others:
            chosen = out.value(
                mir.CmpOp, mir.BOOL, self._head.args[0], self._places[place], predicate="eq"
            )
            onward = self._new("recur", entry) if place is not others[-1] else None
            targets = [place, onward.block if onward else last]
            out.block.add_op(mir.CondBrOp.on(chosen, targets, entry.location))
            out = onward or out
        for place in self._places:
            for arg in place.args[::-1]:
                for use in list(arg.uses):  # only the store that demoting it made
                    erase(use.operation)
                place.erase_arg(arg)
        self._blocks.append(self._exit)
        out.block = self._exit
        pairs = zip(entry.function_type.outputs, self._results[entry.symbol], strict=True)
        out.emit(mir.ReturnOp, [out.value(mir.LoadOp, of, slot) for of, slot in pairs])


def _split_after(call: mir.CallOp) -> Block:
    home, after = call.parent, named_block("returned")
    assert home is not None and home.parent is not None
    move_from(call.next_op, after)
    Builder(home, call.location).emit(mir.BrOp, successors=[after])
    home.parent.insert_block_after(after, home)
    return after


def _check_local_arrays(function: mir.FuncOp, sites: Sequence[_Site]) -> None:
    """Every depth has the same memory for one, so it cannot be in use at two."""
    kept = {value for site in sites for value in (*site.saved, *site.call.operands)}
    returns = (op for op in function.operations() if isinstance(op, mir.ReturnOp))
    kept.update(value for op in returns for value in op.operands)
    for op in function.operations():
        if isinstance(op, mir.AllocOp) and kept & {op.result, *views_of(op.result)}:
            what, remedy = describe(op)
            raise error_at(
                op,
                f"{what} is in use across a recursive call",
                remedy or "make it outside the recursion, and pass it in",
            )
