"""Variables, and the paths through a function along which they have types.

A variable has a slot for each type that it takes. Paths stay open until all that meet are known;
then each converts its variables to the types of the join, and jumps there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, literal
from tenorite.frontend.core.values import (
    UNSET,
    Aggregate,
    Dynamic,
    Value,
    assemble,
    flatten,
    type_of,
)
from tenorite.frontend.syntax.name_analysis import ALL, Live, Names
from tenorite.ir.builder import named_block, set_name
from tenorite.types.aggregates import MAYBE_UNASSIGNED, Closure, Partial, enum_kind_of
from tenorite.types.core import (
    BOOL,
    INT,
    U64,
    AggregateType,
    ArrayType,
    Leaf,
    Static,
    Type,
    leaves,
    number_type,
)


class Binding(NamedTuple):
    type: Type
    certain: bool = True
    """If not, a flag in a slot of its own says whether the variable has been assigned."""


@dataclass(frozen=True)
class Conflict:
    """No one type holds what reaches here. That is an error only if the variable is read."""

    reason: str = field(compare=False)


Variables = dict[str, Binding | Conflict]


class OpenBlock(NamedTuple):
    """A block that lacks its terminator, and the variables at its end."""

    block: Block
    variables: Variables


Branches = tuple[list[OpenBlock], list[OpenBlock]]
"""Where a condition holds, and where it does not."""


class CfgBuilder:
    def __init__(self, emitter: Emitter, names: Names) -> None:
        self._e, self._names = emitter, names
        self._slots: dict[tuple[str, int, Leaf], mir.AllocaOp] = {}
        self._blocks = {emitter.block: None}
        self.variables: Variables = {}
        self.reachable = True

    def finish(self) -> list[Block]:
        blocks = list(self._blocks)
        assert blocks[0].first_op is not None
        used = [op for op in self._slots.values() if op.results[0].uses]
        blocks[0].insert_ops_before(used, blocks[0].first_op)
        return blocks

    def _slot(self, name: str, index: int, leaf: Leaf) -> SSAValue:
        if (name, index, leaf) not in self._slots:
            op = self._slots[name, index, leaf] = self._e.make(
                mir.AllocaOp, (), [mir.slot_of(leaf)]
            )
            set_name(op.results[0], f"{name}.{index}" if index else name)
        return self._slots[name, index, leaf].results[0]

    def store(self, name: str, value: Value) -> None:
        parts = zip(leaves(type_of(value)), flatten(value), strict=True)
        for index, (leaf, part) in enumerate(parts):
            self._e.emit(mir.StoreOp, (part, self._slot(name, index, leaf)))

    def load(self, name: str, of: Type) -> Value:
        parts = [
            self._e.value(mir.LoadOp, mir.encode(leaf), self._slot(name, index, leaf))
            for index, leaf in enumerate(leaves(of))
        ]
        return assemble(of, iter(parts), name)

    def assign(self, name: str, value: Value) -> None:
        if not self._names.may_be_constant(name):
            value = self._e.make_dynamic(value)
        self.hold(name, value)

    def hold(self, name: str, value: Value) -> None:
        """Assign, and leave a constant one."""
        self.store(name, value)
        self.variables[name] = Binding(type_of(value))

    def read(self, name: str) -> Value | None:
        """A variable's value, or None if no path to here assigns it."""
        binding = self.variables.get(name)
        if binding is None:
            return None
        if isinstance(binding, Conflict) and not self._names.is_local(name):
            raise CompileError(
                binding.reason, "for a sum or a product, give a start of the items' type"
            )
        if isinstance(binding, Conflict):
            raise CompileError(
                f"'{name}' has no single type here: {binding.reason}",
                "give it one type on every path, or use two variables",
            )
        # Where other variables would be zero, one that has no zero is checked even if unchecked.
        if not binding.certain and (self._e.checks or self._e.hooks.zeroes_unassigned):
            is_set, message = (
                self._e.materialise(self.load(f"{name}.set", BOOL)),
                unassigned(literal(name)),
            )
            self._e.emit(mir.AssertOp, [is_set.ssa], error="UnboundLocalError", message=message)
            self.variables[name] = Binding(binding.type)
        return self.load(name, binding.type)

    def capture(self, name: str) -> Value | None:
        """Like `read`, but the check is left to whichever line of the closure reads it."""
        if isinstance(binding := self.variables.get(name), Binding) and not binding.certain:
            return Aggregate(
                (self.load(f"{name}.set", BOOL), self.load(name, binding.type)), MAYBE_UNASSIGNED
            )
        return self.read(name)

    def leave(self) -> list[OpenBlock]:
        """Set the current path aside, if there is one."""
        reachable, self.reachable = self.reachable, False
        return [OpenBlock(self._e.block, self.variables)] if reachable else []

    def resume(self, path: OpenBlock) -> None:
        self._e.block, self.variables, self.reachable = path.block, path.variables, True
        self._blocks[path.block] = None

    def fork(self, condition: Value, names: tuple[str, str]) -> Branches:
        """The paths on which a bool is true and false. A constant has only one."""
        if isinstance(condition, Static):
            return (self.leave(), []) if condition.value else ([], self.leave())
        assert isinstance(condition, Dynamic)
        (path,), targets = self.leave(), [named_block(name) for name in names]
        path.block.add_op(mir.CondBrOp.on(condition.ssa, targets, self._e.location))
        return [OpenBlock(targets[0], path.variables)], [
            OpenBlock(targets[1], dict(path.variables))
        ]

    def join(self, paths: Sequence[OpenBlock], name: str, live: Live = ALL) -> bool:
        """Go on where the paths meet. False if there are none."""
        if len(paths) > 1:
            meeting = OpenBlock(
                named_block(name), self.merge([each.variables for each in paths], live)
            )
            for path in paths:
                self.jump(path, meeting)
            paths = [meeting]
        if paths:
            self.resume(paths[0])
        return bool(paths)

    def choose(self, outcomes: Sequence[tuple[OpenBlock, Value]]) -> Value:
        """Join paths that each bring a value."""
        if len(outcomes) == 1:
            self.resume(outcomes[0][0])
            return outcomes[0][1]
        of = self._e.join([type_of(value) for _, value in outcomes])
        block = named_block("chosen", [mir.encode(leaf) for leaf in leaves(of)])
        meeting = OpenBlock(block, self.merge([path.variables for path, _ in outcomes], ALL))
        for path, value in outcomes:
            self.resume(path)
            self.jump(path, meeting, flatten(self._e.coerce(value, of)))
        self.resume(meeting)
        return assemble(of, iter(block.args))

    def merge(self, states: Sequence[Variables], live: Live) -> Variables:
        if live == ALL and all(each == states[0] for each in states[1:]):
            return dict(states[0])
        merged: Variables = {}
        for name in dict.fromkeys(name for state in states for name in state):
            if self._names.is_live(name, live):
                merged[name] = self._merge(name, [state.get(name) for state in states])
        return merged

    def _merge(self, name: str, found: Sequence[Binding | Conflict | None]) -> Binding | Conflict:
        if conflict := next((each for each in found if isinstance(each, Conflict)), None):
            return conflict
        bindings = [each for each in found if isinstance(each, Binding)]
        certain = len(bindings) == len(found) and all(each.certain for each in bindings)
        try:
            joined = self._e.join([each.type for each in bindings])
        except CompileError as error:
            return Conflict(error.message)
        zeroes = self._e.hooks.zeroes_unassigned and self._names.is_local(name)
        if not certain and zeroes and _has_zero(joined):
            return Binding(_holding_zero(joined))
        return Binding(joined, certain)

    def jump(self, path: OpenBlock, target: OpenBlock, arguments: Sequence[SSAValue] = ()) -> None:
        e, block = self._e, path.block
        e.block, self.reachable = block, False
        for name, wanted in target.variables.items():
            had = path.variables.get(name)
            if had == wanted or isinstance(wanted, Conflict) or isinstance(had, Conflict):
                continue
            if had and had.type != wanted.type:
                self.store(name, e.coerce(self.load(name, had.type), wanted.type))
            if had is None and wanted.certain:
                self.store(name, e.coerce(UNSET, wanted.type))
            if not wanted.certain and (had is None or had.certain):
                self.store(f"{name}.set", e.materialise(Static(had is not None)))
        if block.is_empty and not arguments and not block.args and (use := block.get_unique_use()):
            # Nothing happens on this edge, so it needs no block.
            use.operation.successors[use.index] = target.block
            self._blocks.pop(block, None)
        else:
            self._blocks[block] = None
            e.emit(mir.BrOp, arguments, successors=[target.block])

    def mark(self) -> int:
        return len(self._blocks)

    def keeps(self, path: OpenBlock) -> bool:
        """False for one from a try at a loop that has been discarded."""
        return path.block in self._blocks

    def discard_since(self, mark: int) -> None:
        """Forget the blocks that were begun after `mark`."""
        while len(self._blocks) > mark:
            self._blocks.popitem()[0].drop_all_references()


def _has_zero(of: Type) -> bool:
    return not any(isinstance(leaf, ArrayType) for leaf in leaves(of))


def _holding_zero(of: Type) -> Type:
    """The type with run-time numbers in the place of constant ones."""
    if isinstance(of, AggregateType) and not isinstance(of.kind, Closure | Partial):
        return AggregateType(tuple(map(_holding_zero, of.items)), of.kind)
    if isinstance(of, Static) and (number := number_type(of)) and not enum_kind_of(of.value):
        return U64 if number is INT and of.value >= 2**63 else number
    return of


def unassigned(name: str) -> str:
    return f"'{name}' is read before it is assigned"
