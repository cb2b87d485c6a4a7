"""Builds a function's control-flow graph, and tracks its variables' types along each path.

A variable has a stack slot for each type that it takes, which mem2reg later turns into SSA values.
A path's last block stays open until all the paths that meet are known. Then each path converts its
variables to the joined types, and jumps to the block where they meet.

Slots for the hundreds of registers in a fragment would be most of a tensor-core kernel's ops. So
in the library, and for any wide value, a variable that has only one value gets no slots, and a load
in the block of the latest store takes the stored value.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import foreign
from tenorite.frontend.core.emitter import Emitter, Unreachable
from tenorite.frontend.core.values import (
    UNSET,
    Aggregate,
    Dynamic,
    Value,
    assemble,
    dynamic_leaves,
    flatten,
    has_array,
    ir_types,
    renamed,
    type_of,
)
from tenorite.frontend.syntax.name_analysis import ALL, Live, Names
from tenorite.frontend.visit.tidy import name_counter, tidy
from tenorite.ir.builder import SLOT_SUFFIX, copy_name, named_block, set_name
from tenorite.types.aggregates import MAYBE_UNASSIGNED, Closure, Partial, enum_kind_of
from tenorite.types.core import (
    BOOL,
    INT,
    U64,
    AggregateType,
    AnyLeaf,
    Static,
    Type,
    leaves,
    number_type,
)


class Binding(NamedTuple):
    """The type of a variable on one path."""

    type: Type
    is_definite: bool = True
    """Whether it is definitely assigned. If not, a flag in another slot tells at run time."""


@dataclass(frozen=True)
class Conflict:
    """Marks a variable whose types have no join. That is an error only if it is read."""

    reason: str = field(compare=False)


Variables = dict[str, Binding | Conflict]


class OpenBlock(NamedTuple):
    """A block that lacks its terminator, and the variables at its end."""

    block: Block
    variables: Variables


_WIDE_LEAVES = 16
"""The number of leaves from which a value counts as wide."""

COUNTER_PREFIX = "for."
"""Starts the name under which a loop's counters are stored."""

Recorder = Callable[[str, Value], None]
"""Tells a debugger the new value of a variable."""

Branches = tuple[list[OpenBlock], list[OpenBlock]]
"""The paths on which a condition holds, and those on which it does not."""


class CfgBuilder:
    """The blocks of one function. Its current path ends at the emitter's block, if `reachable`."""

    def __init__(
        self, emitter: Emitter, names: Names, is_library: bool, record: Recorder | None = None
    ) -> None:
        self._e, self._names, self._record = emitter, names, record
        self._allocas: dict[tuple[str, int, AnyLeaf], mir.AllocaOp] = {}
        self._loads: dict[SSAValue, mir.LoadOp] = {}
        self._is_library, self._is_tile_code = is_library, emitter.tiles is not None
        self._without_slots: dict[str, tuple[Type, Value]] = {}
        """The type and the value of each variable that has no slots."""
        self._stored: dict[str, tuple[Block, Type, Value]] = {}
        """The block, type and value of each variable's latest store, if loads may use it."""
        self._aliases: dict[str, str] = {}
        self._has_regions = False
        self._counters: set[SSAValue] = set()
        """The slots of the loop counters that are not yet named after a variable."""
        self._blocks = {emitter.block: None}
        self.variables: Variables = {}
        self.reachable = True

    def finish(self) -> list[Block]:
        """Tidy the blocks, allocate the slots that are still used, and return the blocks."""
        blocks = tidy(list(self._blocks), self._allocas.values())
        assert blocks[0].first_op is not None
        used = [op for op in self._allocas.values() if op.results[0].uses]
        blocks[0].insert_ops_before(used, blocks[0].first_op)
        return blocks

    def _slot(self, name: str, index: int, leaf: AnyLeaf) -> SSAValue:
        """Return the slot for one leaf of a variable."""
        if (key := (self._aliases.get(name, name), index, leaf)) not in self._allocas:
            op = self._allocas[key] = self._e.make(mir.AllocaOp, (), [mir.slot_of(leaf)])
            set_name(op.results[0], f"{name}.{index}" if index else name)
            copy_name(op.results[0], op.results[0], SLOT_SUFFIX)
            if name.startswith(COUNTER_PREFIX):
                self._counters.add(op.results[0])
        return self._allocas[key].results[0]

    @contextmanager
    def own_slots(self, names: Iterable[str]) -> Iterator[None]:
        """Give some variables other slots inside, so a region shares none with its function."""
        parts = (part for name in names for part in (name, f"{name}.set"))
        self._aliases = {part: f"{part}.{len(self._allocas)}." for part in parts}
        try:
            yield
        finally:
            self._aliases = {}

    def _avoids_slots(self, parts: Sequence[SSAValue]) -> bool:
        # The rules for tiles treat a value that has just been computed differently from a variable.
        return (self._is_library or len(parts) >= _WIDE_LEAVES) and not (
            self._e.debug or self._is_tile_code or self._e.facts.has_pinned_values
        )

    def store(self, name: str, value: Value) -> None:
        self._stored.pop(name, None)
        for index, leaf in enumerate(dynamic_leaves(value)):
            slot = self._slot(name, index, leaf.type)
            self._e.emit(mir.StoreOp, (leaf.ssa, slot))
            self._loads.pop(slot, None)
            if not leaf.ssa.name_hint:
                copy_name(slot, leaf.ssa)
            elif isinstance(load := leaf.ssa.owner, mir.LoadOp) and self._names.is_local(name):
                if (counter := load.operands[0]) in self._counters and name != "_":
                    self._counters.remove(counter)
                    name_counter(counter, slot)
        if self._record and self._names.is_local(name):
            self._record(name, value)

    def load(self, name: str, ty: Type) -> Value:
        if known := self._without_slots.get(name):
            known_type, value = known
            if known_type is ty or known_type == ty:
                return value
            return assemble(ty, iter(flatten(self._e.coerce(value, ty))), name)
        if stored := self._stored.get(name):
            if stored[0] is self._e.block and stored[1] is ty and not self._has_regions:
                return stored[2]
        loads = (self._load(name, index, leaf) for index, leaf in enumerate(leaves(ty)))
        return assemble(ty, loads, name)

    def _load(self, name: str, index: int, leaf: AnyLeaf) -> SSAValue:
        """Load a slot, unless this block has done so since the slot's last store."""
        e, slot = self._e, self._slot(name, index, leaf)
        op = self._loads.get(slot)
        # An op with a region, which may assign any variable, can follow its region's code.
        if op is None or op.parent is not e.block or self._has_regions:
            op = self._loads[slot] = e.emit(mir.LoadOp, (slot,), (mir.encode(leaf),))
            copy_name(slot, op.results[0])
        return op.results[0]

    def assign(self, name: str, value: Value) -> None:
        """Assign a variable. Only one that is assigned once may stay a constant."""
        if not self._names.may_be_constant(name):
            value = self._e.make_dynamic(value)
        self.bind(name, value)

    def bind(self, name: str, value: Value) -> None:
        """Assign a variable, and let a constant stay one."""
        if self._e.facts.has_pinned_values:
            value = foreign.pin(value)
        ty, parts = type_of(value), flatten(value)
        self.variables[name] = Binding(ty)
        if not self._avoids_slots(parts):
            return self.store(name, value)
        named = renamed(value, name)
        if name in self._names.single_valued:
            self._without_slots[name] = ty, named
            if len(parts) == 1 and not parts[0].name_hint:
                set_name(parts[0], name)
        else:
            self.store(name, value)
            self._stored[name] = self._e.block, ty, named

    def read(self, name: str) -> Value | None:
        """Return a variable's value, or None if no path to here assigns it."""
        e, binding = self._e, self.variables.get(name)
        if binding is None:
            return None
        if isinstance(binding, Conflict):
            if not self._names.is_local(name):  # it is a reduction's total
                hint = "for a sum or a product, give a start of the items' type"
                raise CompileError(binding.reason, hint)
            raise CompileError(
                f"'{name}' has no single type here: {binding.reason}",
                "give it one type on every path, or use two variables",
            )
        # If unassigned variables are zero, one that has no zero is checked even in unchecked code.
        if not binding.is_definite and (e.checks or e.hooks.zeroes_unassigned):
            is_set, message = self.load(f"{name}.set", BOOL), unassigned_message(name)
            e.emit(mir.AssertOp, flatten(is_set), error="UnboundLocalError", message=message)
            self.variables[name] = Binding(binding.type)
        return self._load_variable(name, binding)

    def _load_variable(self, name: str, binding: Binding) -> Value:
        value = self.load(name, binding.type)
        return foreign.unpin(value) if self._e.facts.has_pinned_values else value

    def capture(self, name: str) -> Value | None:
        """Like `read`, but leave the check that it is assigned to the closure that reads it."""
        if isinstance(binding := self.variables.get(name), Binding) and not binding.is_definite:
            items = self.load(f"{name}.set", BOOL), self._load_variable(name, binding)
            return Aggregate(items, MAYBE_UNASSIGNED)
        return self.read(name)

    def leave(self) -> list[OpenBlock]:
        """Suspend the current path, and return it in a list, which is empty if it is
        unreachable."""
        reachable, self.reachable = self.reachable, False
        return [OpenBlock(self._e.block, self.variables)] if reachable else []

    @contextmanager
    def catch_unreachable(self) -> Iterator[None]:
        """Catch `Unreachable`, which ends the current path but not the others."""
        try:
            yield
        except Unreachable:
            self.reachable = False

    def resume(self, path: OpenBlock) -> None:
        self._e.block, self.variables, self.reachable = path.block, path.variables, True
        self._blocks[path.block] = None

    def fork(self, condition: Value, names: tuple[str, str] = ("then", "else")) -> Branches:
        """Branch on a bool. A constant takes only one of the two sides."""
        paths = self.leave()
        if isinstance(condition, Static):
            return (paths, []) if condition.value else ([], paths)
        assert isinstance(condition, Dynamic)
        ((block, variables),) = paths
        if_true, if_false = map(named_block, names)
        block.add_op(mir.CondBrOp.branch_on(condition.ssa, [if_true, if_false], self._e.location))
        return [OpenBlock(if_true, variables)], [OpenBlock(if_false, dict(variables))]

    def join(self, paths: Sequence[OpenBlock], name: str, live: Live = ALL) -> bool:
        """Continue where some paths meet, in a block of this name. Return False if there are
        none."""
        if len(paths) > 1:
            variables = self.merge([path.variables for path in paths], live)
            target = OpenBlock(named_block(name), variables)
            for path in paths:
                self.jump(path, target)
            paths = [target]
        if paths:
            self.resume(paths[0])
        return bool(paths)

    def choose(self, outcomes: Sequence[tuple[OpenBlock, Value]]) -> Value:
        """Join paths that each bring a value, and return the value where they meet."""
        if not outcomes:
            raise Unreachable
        if len(outcomes) == 1:
            self.resume(outcomes[0][0])
            return outcomes[0][1]
        ty = self._e.join([type_of(value) for _, value in outcomes])
        block = named_block("chosen", ir_types(ty))
        target = OpenBlock(block, self.merge([path.variables for path, _ in outcomes], ALL))
        for path, value in outcomes:
            self.resume(path)
            self.jump(path, target, flatten(self._e.coerce(value, ty)))
        self.resume(target)
        return assemble(ty, iter(block.args))

    def merge(self, states: Sequence[Variables], live: Live) -> Variables:
        """Join the types of the live variables of several paths."""
        if live == ALL and all(state == states[0] for state in states[1:]):
            return dict(states[0])
        names = dict.fromkeys(name for state in states for name in state)
        return {
            name: self._merge_variable(name, states)
            for name in names
            if self._names.is_live(name, live)
        }

    def _merge_variable(self, name: str, states: Sequence[Variables]) -> Binding | Conflict:
        bindings = []
        for state in states:
            if isinstance(binding := state.get(name), Conflict):
                return binding
            if binding:
                bindings.append(binding)
        try:
            ty = self._e.join([binding.type for binding in bindings])
        except CompileError as error:
            return Conflict(error.message)
        if sum(binding.is_definite for binding in bindings) == len(states):
            return Binding(ty)
        if self._e.hooks.zeroes_unassigned and self._names.is_local(name) and not has_array(ty):
            return Binding(_holding_zero(ty))
        return Binding(ty, is_definite=False)

    def convert(self, path: OpenBlock, variables: Variables) -> None:
        """Convert a path's variables to the types that they have where it meets others."""
        e = self._e
        e.block = path.block
        for name, new in variables.items():
            old = path.variables.get(name)
            if old == new or isinstance(new, Conflict) or isinstance(old, Conflict):
                continue
            if old and old.type != new.type and name not in self._without_slots:
                self.store(name, e.coerce(self.load(name, old.type), new.type))
            if old is None and new.is_definite:
                self.store(name, e.coerce(UNSET, new.type))
            if not new.is_definite and (old is None or old.is_definite):
                self.store(f"{name}.set", e.materialise(Static(old is not None)))

    def jump(self, path: OpenBlock, target: OpenBlock, arguments: Sequence[SSAValue] = ()) -> None:
        """End a path with a jump, after converting its variables to the types of the target's."""
        e, block, self.reachable = self._e, path.block, False
        self.convert(path, target.variables)
        if block.is_empty and not arguments and not block.args and (use := block.get_unique_use()):
            # Nothing happens on this edge, so it needs no block.
            use.operation.successors[use.index] = target.block
            self._blocks.pop(block, None)
        else:
            self._blocks[block] = None
            e.emit(mir.BrOp, arguments, successors=[target.block])

    def mark(self) -> int:
        """Return a position for `discard_since`."""
        return len(self._blocks)

    def is_kept(self, path: OpenBlock) -> bool:
        """Return False for a path that belongs to a discarded attempt at a loop."""
        return path.block in self._blocks

    def blocks_since(self, mark: int) -> list[Block]:
        """Return the blocks that were begun after `mark`, in order."""
        return [*islice(reversed(self._blocks), len(self._blocks) - mark)][::-1]

    def take_since(self, mark: int) -> list[Block]:
        """Remove the blocks that were begun after `mark` from the function, and return them."""
        self._has_regions = True
        return [self._blocks.popitem()[0] for _ in range(len(self._blocks) - mark)][::-1]

    def discard_since(self, mark: int) -> None:
        """Forget the blocks that were begun after `mark`."""
        while len(self._blocks) > mark:
            self._blocks.popitem()[0].drop_all_references()


def _holding_zero(ty: Type) -> Type:
    """Return a type that can also hold zero: one with run-time numbers in place of constants."""
    if isinstance(ty, AggregateType) and not isinstance(ty.kind, Closure | Partial):
        return AggregateType(tuple(map(_holding_zero, ty.items)), ty.kind)
    if isinstance(ty, Static) and (number := number_type(ty)) and not enum_kind_of(ty.value):
        return U64 if number is INT and ty.value >= 2**63 else number
    return ty


def unassigned_message(name: str) -> str:
    return f"'{name}' is read before it is assigned"
