"""Narrows 64-bit integer arithmetic to 32 bits, where the range analysis shows that it fits.

A GPU is a 32-bit machine, on which a 64-bit operation takes several instructions and registers.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis import intervals
from tenorite.analysis.cfg import parent_block
from tenorite.analysis.edges import outgoing_edges
from tenorite.analysis.intervals import I32, I64, U32, Interval, is_i64
from tenorite.analysis.ranges import ValueRanges
from tenorite.analysis.small_arrays import accessed_array
from tenorite.dialects import mir
from tenorite.ir.builder import UNIT
from tenorite.ir.nodes import operands_of
from tenorite.passes import edit
from tenorite.passes.flat import require_flat
from tenorite.passes.gate import should_rewrite
from tenorite.passes.mir_builder import make_constant
from tenorite.types import core

_SI32, _UI32, _UI64 = map(mir.encode, (core.I32, core.U32, core.U64))


@dataclass(frozen=True)
class Narrow(ModulePass):
    """Compute integers in 32 bits where they fit, and mark the accesses whose indices do."""

    name = "narrow"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_flat(ctx, op, self.name)
        for kernel in mir.optimised_kernels(op):
            _Narrower(kernel).rewrite()
            edit.erase_dead_ops(kernel)


def _narrow_type(*ranges: Interval) -> Attribute | None:
    """Return a 32-bit type that holds all of these ranges, if there is one."""
    for limits, ty in ((I32, _SI32), (U32, _UI32)):
        if all(interval.within(limits) for interval in ranges):
            return ty
    return None


def _mark_narrow(op: Operation) -> None:
    if should_rewrite(op, "narrowed the index of"):
        op.attributes[mir.NARROW] = UNIT


class _Narrower:
    """Chooses all the new types first, since the analysis needs the old ones; then rewrites."""

    def __init__(self, kernel: mir.FuncOp) -> None:
        self._ranges = ranges = ValueRanges(kernel)
        self._value_types: dict[SSAValue, Attribute] = {}
        self._operand_types: dict[Operation, Attribute] = {}
        """The type in which each narrowed op takes its `int` operands."""
        self._casts: dict[tuple[SSAValue, int], SSAValue] = {}
        for op in ranges.walk():
            if op.prev_op is None and op.parent is not kernel.entry:
                for arg in filter(is_i64, parent_block(op).args):
                    ty = _narrow_type(ranges.argument_intervals[arg])
                    if ty and should_rewrite(op, "narrowed an argument of the block of"):
                        self._value_types[arg] = ty
            self._plan(op)

    def _plan(self, op: Operation) -> None:
        interval = self._ranges.interval
        if array := accessed_array(op):
            if array in self._ranges.small_arrays and mir.array_of(array).rank:
                _mark_narrow(op)
        elif isinstance(op, mir.InBoundsOp):
            # Read as unsigned, a negative index is then above any size, as it is in 64 bits.
            if _narrow_type(interval(op.index)) and interval(op.size).within(intervals.SMALL_SIZE):
                _mark_narrow(op)
        elif isinstance(op, mir.CmpOp):
            if all(map(is_i64, op.operands)) and (ty := _narrow_type(*map(interval, op.operands))):
                if should_rewrite(op, "narrowed"):
                    self._operand_types[op] = ty
        elif isinstance(op, mir.SelectOp):
            if is_i64(op.result) and (ty := _narrow_type(*map(interval, op.operands[1:]))):
                if should_rewrite(op, "narrowed"):
                    self._operand_types[op] = self._value_types[op.result] = ty
        elif (transfer := intervals.TRANSFER_FUNCTIONS.get(type(op))) and is_i64(op.results[0]):
            a, b = map(interval, operands_of(op))
            if exact := transfer(a, b):
                self._plan_binary(op, a, b, exact)

    def _plan_binary(self, op: Operation, a: Interval, b: Interval, exact: Interval) -> None:
        if isinstance(op, mir.ShiftOp):
            ty = _narrow_type(a, exact) if b.within(Interval(0, 31)) else None
        elif isinstance(op, mir.FloorDivOp | mir.ModOp) and a.low >= 0 and b.low >= 0:
            # Unsigned division needs no correction towards the floor, even in 64 bits.
            ty = _UI32 if a.union(b).within(U32) else _UI64 if b.low != b.high else None
        else:
            ty = _narrow_type(a, b, exact)
        if not (ty or (isinstance(op, mir.AdvanceOp) and exact.within(I64))):
            return
        if not should_rewrite(op, "narrowed" if ty else "marked {} as never wrapping"):
            return
        if isinstance(op, mir.AddOp | mir.SubOp | mir.MulOp | mir.AdvanceOp):
            op.attributes[mir.NO_WRAP] = UNIT
        if ty:
            self._operand_types[op] = self._value_types[op.results[0]] = ty

    def rewrite(self) -> None:
        users = {use.operation for value in self._value_types for use in value.uses}
        ops = self._ranges.cfg.operations()
        affected = (
            op for op in ops if op in users or op in self._operand_types or op.next_op is None
        )
        required = {op: self._required_types(op) for op in affected}
        for value, ty in self._value_types.items():
            # xDSL's public way to retype a value makes a new one, and moves every use.
            value._type = ty
        for op, types in required.items():
            for index, ty in types.items():
                op.operands[index] = self._cast(op.operands[index], ty, op)

    def _required_types(self, op: Operation) -> dict[int, Attribute]:
        """Return the type that each operand must have, by index, for those that may need a cast."""
        operands, own_type = operands_of(op), self._operand_types.get(op)
        if not (own_type or op.successors) and self._value_types.keys().isdisjoint(operands):
            return {}
        types = [own_type] * len(operands)
        if op.successors:
            passed = [
                self._value_types.get(arg)
                for target, _ in outgoing_edges(op)
                for arg in target.args
            ]
            types[len(types) - len(passed) :] = passed
        return {
            index: ty or mir.INDEX
            for index, (operand, ty) in enumerate(zip(operands, types, strict=True))
            if operand in self._value_types or (ty and is_i64(operand))
        }

    def _cast(self, value: SSAValue, ty: Attribute, user: Operation) -> SSAValue:
        """Return the value in a type. All users share one cast, just after the definition."""
        if self._value_types.get(value, mir.INDEX) is ty:
            return value
        if (key := (value, id(ty))) not in self._casts:
            owner = value.owner
            location = (user if isinstance(owner, Block) else owner).location
            if isinstance(owner, mir.ConstantOp):
                cast: Operation = make_constant(owner.number, ty, location)
            else:
                cast = mir.ConvertOp.create(operands=[value], result_types=[ty], location=location)
            edit.insert_after_definition(value, cast)
            self._casts[key] = cast.results[0]
        return self._casts[key]
