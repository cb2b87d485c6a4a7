"""Subclasses of xDSL's blocks, results and operand lists that do the same work in fewer calls.

Half of a compile's Python time went to creating, linking, hashing and walking these through several
layers of methods. Only this file and `operation.py` know how xDSL stores them. Each override
leaves exactly the state that xDSL's own method would, so the two kinds of node can be mixed.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    BlockOps,
    Operation,
    OpOperands,
    OpResult,
    SSAValue,
    SSAValues,
)

UNKNOWN_LOCATION = UnknownLoc()

operands_of: Callable[[Operation], tuple[SSAValue, ...]] = attrgetter("_operands")
"""Returns an op's operands as they are now. `op.operands` builds a view, which costs two calls."""
successors_of: Callable[[Operation], tuple[Block, ...]] = attrgetter("_successors")
"""Returns an op's successors as they are now."""

_item = tuple.__getitem__


class Values(SSAValues[Any]):
    def __getitem__(self, index: Any) -> Any:
        return Values(_item(self, index)) if type(index) is slice else _item(self, index)


class Operands(OpOperands):
    def __getitem__(self, index: Any) -> Any:
        values = self._op._operands
        return Values(_item(values, index)) if type(index) is slice else _item(values, index)

    def __setitem__(self, index: int, operand: SSAValue) -> None:
        op = self._op
        values, use = [*op._operands], op._operand_uses[index]
        values[index].remove_use(use)
        operand.add_use(use)
        values[index] = operand
        op._operands = Values(values)


def _replace_all_uses(old: SSAValue, value: SSAValue) -> None:
    if value is old:
        return
    use, old.first_use = old.first_use, None
    while use is not None:
        op, following = use._operation, use._next_use
        value.add_use(use)
        values = [*op._operands]
        values[use._index] = value
        op._operands, use = Values(values), following
    if value._name is None:
        value._name = old._name


class Result(OpResult[Any]):
    if not TYPE_CHECKING:
        __hash__, __eq__ = object.__hash__, object.__eq__
        type, owner = property(attrgetter("_type")), property(attrgetter("op"))
        name_hint = property(attrgetter("_name"), OpResult.name_hint.fset)
        replace_all_uses_with = _replace_all_uses


class Argument(BlockArgument[Any]):
    def __init__(self, ty: Attribute, block: Block, index: int, location: LocationAttr) -> None:
        self.first_use, self._name, self._type = None, None, ty
        self.block, self.index, self.location = block, index, location

    if not TYPE_CHECKING:
        __hash__, __eq__ = object.__hash__, object.__eq__
        type, owner = property(attrgetter("_type")), property(attrgetter("block"))
        name_hint = property(attrgetter("_name"), BlockArgument.name_hint.fset)
        replace_all_uses_with = _replace_all_uses


def add_arguments(block: Block, types: Iterable[Attribute]) -> list[BlockArgument]:
    """Append arguments to a block, and return them."""
    numbered = enumerate(types, len(block._args))
    added: list[BlockArgument] = [Argument(ty, block, n, UNKNOWN_LOCATION) for n, ty in numbered]
    block._args += tuple(added)
    return added


def _ops_from(op: Operation | None) -> Iterator[Operation]:
    while op is not None:
        following = op._next_op
        yield op
        op = following


def _ops_back_from(op: Operation | None) -> Iterator[Operation]:
    while op is not None:
        preceding = op._prev_op
        yield op
        op = preceding


class _Ops(BlockOps):
    def __len__(self) -> int:
        count, op = 0, self.block._first_op
        while op is not None:
            count, op = count + 1, op._next_op
        return count

    def __iter__(self) -> Any:
        return _ops_from(self.block._first_op)

    def __reversed__(self) -> Any:
        return _ops_back_from(self.block._last_op)


class BasicBlock(Block):
    """A block. An op that has regions or a parent takes xDSL's way in, with its checks."""

    if not TYPE_CHECKING:
        __hash__, __eq__ = object.__hash__, object.__eq__
        first_op, last_op = property(attrgetter("_first_op")), property(attrgetter("_last_op"))
        args, ops = property(attrgetter("_args")), property(_Ops)
        next_block = property(attrgetter("_next_block"))
        name_hint = property(attrgetter("_name"), Block.name_hint.fset)

    def __init__(
        self, ops: Iterable[Operation] = (), *, arg_types: Iterable[Attribute] = ()
    ) -> None:
        self._args = ()
        self.first_use = self._name = self._first_op = self._last_op = None
        self.parent = self._next_block = self._prev_block = None
        if arg_types:
            add_arguments(self, arg_types)
        for op in ops:
            self.add_op(op)

    def insert_arg(
        self, arg_type: Attribute, index: int, location: LocationAttr | None = None
    ) -> BlockArgument:
        if index != len(self._args) or location is not None:
            return super().insert_arg(arg_type, index, location)
        return add_arguments(self, [arg_type])[0]

    def add_op(self, operation: Operation) -> None:
        if operation.regions or operation.parent is not None:
            return super().add_op(operation)
        last = self._last_op
        operation.parent, operation._prev_op, operation._next_op = self, last, None
        if last is None:
            self._last_op = self._first_op = operation
        else:
            self._last_op = last._next_op = operation

    def insert_op_before(self, new_op: Operation, existing_op: Operation) -> None:
        if new_op.regions or new_op.parent is not None or existing_op.parent is not self:
            return super().insert_op_before(new_op, existing_op)
        preceding = existing_op._prev_op
        new_op.parent, new_op._prev_op, new_op._next_op = self, preceding, existing_op
        existing_op._prev_op = new_op
        if preceding is None:
            self._first_op = new_op
        else:
            preceding._next_op = new_op
