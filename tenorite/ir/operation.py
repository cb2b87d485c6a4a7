"""The base classes of Tenorite's ops, which avoid some costs of xDSL's by subclassing alone.

The figures are the extra instructions that the Python half of a compile runs without each one,
counted by cachegrind. They are for examples/vecadd.py as a process's first kernel, for the same
again, and for the kernel of `ops.scan`. Tenorite patches none of xDSL's classes.
"""

from abc import ABCMeta
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Self

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpSuccessors, Region, SSAValue, Use
from xdsl.irdl import IRDLOperation, VarIRConstruct, traits_def
from xdsl.irdl.operations import BeforeVariadicSingleAccessor
from xdsl.traits import NoMemoryEffect, Pure

from tenorite.ir.nodes import UNKNOWN_LOCATION, Operands, Result, Values

_NO_VALUES = Values()
_new = object.__new__
_type_of = attrgetter("_type")


class _OperandAccessor(BeforeVariadicSingleAccessor):
    def __get__(self, obj: Operation, objtype: object = None) -> SSAValue:
        return tuple.__getitem__(obj._operands, self.idx)


class _ResultAccessor(BeforeVariadicSingleAccessor):
    def __get__(self, obj: Operation, objtype: object = None) -> SSAValue:
        return tuple.__getitem__(obj.results, self.idx)


_ACCESSORS = {VarIRConstruct.OPERAND: _OperandAccessor, VarIRConstruct.RESULT: _ResultAccessor}


class OpMeta(ABCMeta):
    """Skips the search for virtual subclasses in `isinstance`, as no op has any: 22%, 6%, 5%."""

    __instancecheck__ = type.__instancecheck__

    def __setattr__(cls, name: str, value: object) -> None:
        """Have a named operand or result, such as `op.lhs`, read in one call instead of six."""
        if type(value) is BeforeVariadicSingleAccessor and value.construct in _ACCESSORS:
            value = _ACCESSORS[value.construct](value.construct, value.idx)
        super().__setattr__(name, value)


class FastOp(Operation, metaclass=OpMeta):
    """An op that is created, read and erased in fewer calls than xDSL's own."""

    def __post_init__(self) -> None:
        """Skip xDSL's search for default values to fill in: 1.0%, 1.4%, 1.5%."""

    if not TYPE_CHECKING:
        __hash__, __eq__ = object.__hash__, object.__eq__
        operands = property(Operands, Operation.operands.fset)
        next_op, prev_op = property(attrgetter("_next_op")), property(attrgetter("_prev_op"))

        @Operation.successors.getter
        def successors(self):
            return self._successors and OpSuccessors(self)

    @property
    def operand_types(self) -> Sequence[Attribute]:
        return tuple(map(_type_of, self._operands))

    @property
    def result_types(self) -> Sequence[Attribute]:
        return tuple(map(_type_of, self.results))

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        """Create an op as xDSL does, in a third of the time. See `nodes.py`."""
        # The fields are set here, because a call of `__init__` costs more than its body.
        op = _new(cls)
        op.parent = op._next_op = op._prev_op = None
        op._operands = values = Values(operands) if operands else _NO_VALUES
        uses: list[Use] = []
        for value in values:
            use, following = _new(Use), value.first_use
            use._operation, use._index = op, len(uses)
            use._prev_use, use._next_use = None, following
            value.first_use = use
            if following is not None:
                following._prev_use = use
            uses.append(use)
        op._operand_uses = tuple(uses)
        results: list[Result] = []
        for ty in result_types:
            result = _new(Result)
            result.first_use = result._name = None
            result._type, result.op, result.index = ty, op, len(results)
            results.append(result)
        op.results = Values(results) if results else _NO_VALUES
        op.properties, op.attributes = {**properties}, {**attributes}
        op.location = UNKNOWN_LOCATION if location is None else location
        op.regions = op._successors = op._successor_uses = ()
        if successors:
            op._successors = tuple(successors)
            op._successor_uses = tuple([Use(op, index) for index in range(len(op._successors))])
            for successor, use in zip(op._successors, op._successor_uses, strict=True):
                successor.add_use(use)
        for region in regions:
            op.add_region(region)
        op.__post_init__()
        return op

    def drop_all_references(self) -> None:
        for value, use in zip(self._operands, self._operand_uses):  # noqa: B905 (it may run twice)
            preceding, following = use._prev_use, use._next_use
            if preceding is None:
                value.first_use = following
            else:
                preceding._next_use = following
            if following is not None:
                following._prev_use = preceding
        self.parent, self._operand_uses = None, ()
        if self._successors or self.regions:
            super().drop_all_references()


class BaseOp(FastOp, IRDLOperation):
    """An IRDL op whose properties and attributes have no default values."""


class PureOp(BaseOp):
    """An op with no effects, which is safe to run with any operands."""

    traits = traits_def(Pure())


class GuardedOp(BaseOp):
    """An op with no effects, which may rely on a test before it and so cannot be speculated."""

    traits = traits_def(NoMemoryEffect())


def clone_flat(
    op: Operation, values: dict[SSAValue, SSAValue], blocks: Mapping[Block, Block]
) -> Operation:
    """Clone an op that has no regions, as `clone_without_regions` does, and map its results."""
    clone = op.create(
        operands=[*map(values.get, op._operands, op._operands)],
        result_types=[*map(_type_of, op.results)],
        properties=op.properties,
        attributes=op.attributes,
        location=op.location,
        successors=op._successors and [blocks.get(block, block) for block in op._successors],
    )
    for old, new in zip(op.results, clone.results, strict=True):
        values[old], new._name = new, old._name
    return clone
