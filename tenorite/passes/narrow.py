"""Does in 32 bits the arithmetic on `int`s that is known to fit: a GPU is a 32-bit machine."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis import intervals
from tenorite.analysis.edges import edges
from tenorite.analysis.intervals import I32, I64, U32, Interval
from tenorite.analysis.ranges import Ranges
from tenorite.analysis.small_arrays import accessed
from tenorite.dialects import mir
from tenorite.ir.builder import UNIT, Builder
from tenorite.ir.value_ops import number
from tenorite.passes.edit import erase_dead, insert_after
from tenorite.types import core

_SI32, _UI32, _UI64 = map(mir.encode, (core.I32, core.U32, core.U64))


@dataclass(frozen=True)
class Narrow(ModulePass):
    """Retype integers, and mark the accesses and tests whose indices fit 32 bits."""

    name = "narrow"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.kernels(op):
            _Plan(kernel).carry_out()
            erase_dead(kernel)


def _holding(*spans: Interval) -> Attribute | None:
    for limits, narrow in ((I32, _SI32), (U32, _UI32)):
        if all(each.within(limits) for each in spans):
            return narrow
    return None


class _Plan:
    def __init__(self, kernel: mir.FuncOp) -> None:
        self._ranges = ranges = Ranges(kernel)
        self._values: dict[SSAValue, Attribute] = {}
        self._ops: dict[Operation, Attribute] = {}
        """The type that these take their `int` operands in."""
        self._casts: dict[tuple[SSAValue, int], SSAValue] = {}
        for op in ranges.walk():
            if op.prev_op is None and op.parent is not kernel.entry:
                for arg in op.parent.args:  # type: ignore[union-attr]
                    if self._is_int(arg) and (narrow := _holding(ranges.at_definition(arg))):
                        self._values[arg] = narrow
            self._decide(op)

    def _is_int(self, value: SSAValue) -> bool:
        return self._ranges.limits(value) == I64

    def _decide(self, op: Operation) -> None:
        ranges = self._ranges
        if array := accessed(op):
            if ranges.extents.is_small(array) and mir.array_of(array).rank:
                op.attributes[mir.NARROW] = UNIT
        elif isinstance(op, mir.InBoundsOp):
            # A negative index is then above any size, as it is in 64 bits.
            index, size = ranges.of(op.index), ranges.of(op.size)
            if _holding(index) and size.within(intervals.SMALL_SIZE):
                op.attributes[mir.NARROW] = UNIT
        elif isinstance(op, mir.CmpOp):
            if all(map(self._is_int, op.operands)):
                if narrow := _holding(*map(ranges.of, op.operands)):
                    self._ops[op] = narrow
        elif isinstance(op, mir.SelectOp):
            if self._is_int(op.result) and (narrow := _holding(*map(ranges.of, op.operands[1:]))):
                self._ops[op] = self._values[op.result] = narrow
        elif (rule := intervals.BINARY.get(type(op))) and self._is_int(op.results[0]):
            a, b = map(ranges.of, op.operands)
            if exact := rule(a, b):
                self._decide_binary(op, a, b, exact)

    def _decide_binary(self, op: Operation, a: Interval, b: Interval, exact: Interval) -> None:
        if isinstance(op, mir.ShiftOp):
            narrow = _holding(a, exact) if b.within(Interval(0, 31)) else None
        elif isinstance(op, mir.FloorDivOp | mir.ModOp) and a.low >= 0 and b.low >= 0:
            # Unsigned division needs no correction towards the floor.
            narrow = _UI32 if a.hull(b).within(U32) else _UI64 if b.low != b.high else None
        else:
            narrow = _holding(a, b, exact)
        if isinstance(op, mir.AddOp | mir.SubOp | mir.MulOp | mir.AdvanceOp):
            if narrow or (isinstance(op, mir.AdvanceOp) and exact.within(I64)):
                op.attributes[mir.NO_WRAP] = UNIT
        if narrow:
            self._ops[op] = self._values[op.results[0]] = narrow

    def carry_out(self) -> None:
        ops = [op for block in self._ranges.cfg.reverse_postorder for op in block.ops]
        wanted = {op: self._wanted(op) for op in ops}
        for value, narrow in self._values.items():
            # In place: xDSL's own way makes a new value, and moves every use.
            value._type = narrow
        for op in ops:
            for at, to in wanted[op]:
                op.operands[at] = self._cast(op.operands[at], to, op)

    def _wanted(self, op: Operation) -> list[tuple[int, Attribute]]:
        """The operands that may need a cast, and the type that each must have."""
        takes: list[Attribute | None] = [None] * len(op.operands)
        if op in self._ops:
            takes = [self._ops[op]] * len(op.operands)
        elif op.successors:
            passed = [self._values.get(arg) for target, _ in edges(op) for arg in target.args]
            takes[len(takes) - len(passed) :] = passed
        return [
            (at, to or mir.INDEX)
            for at, (value, to) in enumerate(zip(op.operands, takes, strict=True))
            if value in self._values or (to and self._is_int(value))
        ]

    def _cast(self, value: SSAValue, to: Attribute, user: Operation) -> SSAValue:
        if self._values.get(value, mir.INDEX) is to:
            return value
        if (key := (value, id(to))) not in self._casts:
            owner = value.owner
            out = Builder(Block(), user.location if isinstance(owner, Block) else owner.location)
            if isinstance(owner, mir.ConstantOp):
                cast: Operation = out.make(mir.ConstantOp, (), [to], value=number(owner.number, to))
            else:
                cast = out.make(mir.ConvertOp, (value,), [to])
            insert_after(value, cast)
            self._casts[key] = cast.results[0]
        return self._casts[key]
