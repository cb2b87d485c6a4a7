"""Finds the integers that may have overflowed, and how many of their bits the kernel needs.

A `checked` op stands for Python's unbounded arithmetic, but computes only the low 64 bits. Sums,
products and bitwise operations keep low bits right, so an overflow does no harm until some use
depends on a higher bit. A mask, `%` by a power of two and a conversion to a sized integer do not.
"""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue, Use

from tenorite.analysis import intervals
from tenorite.analysis.edges import edges
from tenorite.analysis.intervals import I64, Interval
from tenorite.analysis.ranges import Ranges
from tenorite.dialects import mir

WORD = 64
ALL_BITS = WORD + 1

_KEEP_LOW_BITS = (
    *(mir.AddOp, mir.SubOp, mir.MulOp, mir.NegOp),
    *(mir.AndOp, mir.OrOp, mir.XorOp, mir.NotOp),
)
_MOVES = mir.VectorOp, mir.ExtractOp, mir.ReadOp, mir.WriteOp, mir.SaveOp, mir.RestoreOp
"""These carry a value's bits, but have no room for an overflow flag beside it."""


class Demand(NamedTuple):
    bits: int = 0
    """How many low bits must be right. `ALL_BITS` asks for the exact value."""
    flag: bool = False
    """Whether some use decides only at run time if it needs the rest, as `x % n` does."""

    def join(self, other: "Demand") -> "Demand":
        bits = max(self.bits, other.bits)
        return Demand(bits, bits < ALL_BITS and (self.flag or other.flag))


EXACT, FLAG = Demand(ALL_BITS), Demand(0, flag=True)


def may_recover(op: object) -> bool:
    """Whether the result can be exact although an operand is not, so that it is tested itself."""
    is_cast = isinstance(op, mir.ConvertOp) and mir.element_of(op.value).is_integer
    return is_cast or isinstance(op, mir.AndOp | mir.SelectOp)


class DemandedBits:
    def __init__(self, kernel: mir.FuncOp) -> None:
        self.ranges = Ranges.ignoring_branches(kernel)
        ops = (op for block in self.ranges.cfg.reverse_postorder for op in block.ops)
        self.overflowing = {
            op: None for op in ops if mir.CHECKED in op.attributes and self._may_overflow(op)
        }
        """The checked ops whose own result may not fit, in order."""
        self.demands: dict[SSAValue, Demand] = {}
        """For each value that an overflow may reach."""
        self.lost_bits: dict[SSAValue, int] = {}
        """How many high bits of an overflowed value are wrong, because it has been shifted down."""
        self._spread_overflow()
        self._spread_demands()
        self._count_lost_bits()

    def is_exact(self, value: SSAValue) -> bool:
        """Whether it cannot have overflowed, once the checks are in place."""
        return self.demands.get(value, EXACT).bits == ALL_BITS

    def constant(self, value: SSAValue) -> int | None:
        low, high = self.ranges.of(value)
        return low if low == high and value not in self.demands else None

    def right_shift(self, op: object) -> Interval | None:
        """The bits that the op drops, if it is `>>` or `//` by a power of two."""
        if isinstance(op, mir.ShrOp):
            counts = self.ranges.of(op.count)
            return counts if counts.within(Interval(0, WORD)) else Interval(0, WORD)
        bits = self._logarithm(op.rhs) if isinstance(op, mir.FloorDivOp) else None
        return None if bits is None else Interval(bits, bits)

    def shift_is_tested(self, op: object) -> bool:
        """Whether only the run-time count of a `>>` tells if the bits in demand are all there."""
        if not isinstance(op, mir.ShrOp) or not (counts := self.right_shift(op)):
            return False
        bits = self.demands.get(op.result, EXACT).bits
        return bits > 0 and bits + counts.low <= WORD < bits + counts.high

    def _logarithm(self, value: SSAValue) -> int | None:
        """Of a constant power of two."""
        low, high = self.ranges.of(value)
        return low.bit_length() - 1 if low == high > 0 and low.bit_count() == 1 else None

    def _may_overflow(self, op: Operation) -> bool:
        ranges, limits = self.ranges, self.ranges.limits(op.results[0])
        if limits is None:
            return False
        if not all(map(ranges.limits, op.operands)):
            return True
        spans = [*map(ranges.of, op.operands)]
        if rule := intervals.BINARY.get(type(op)):
            exact = rule(*spans)
            return exact is None or not exact.within(limits)
        return not spans[0].within(limits) if may_recover(op) else spans[0].low == I64.low

    def _mask(self, use: Use) -> int | None:
        """How many bits an `and` keeps of this operand, if the other is known to be a mask."""
        op = use.operation
        if not isinstance(op, mir.AndOp) or not self.ranges.limits(op.result):
            return None
        other = op.operands[1 - use.index]
        low, high = self.ranges.of(other)
        return high.bit_length() if low >= 0 and other not in self.demands else None

    def _destinations(self, use: Use) -> list[SSAValue]:
        """The values whose low bits follow from the low bits of this operand."""
        op, index = use.operation, use.index
        if op.successors:
            arguments = [argument for target, _ in edges(op) for argument in target.args]
            return [arguments[index - len(op.operands) + len(arguments)]]
        if isinstance(op, mir.WriteOp):
            return [op.array] if index == 0 and _is_variable(op.array) else []
        if isinstance(op, mir.SaveOp):
            return [op.stack] if index == 0 else []
        if isinstance(op, mir.ConvertOp):
            keeps = mir.CHECKED in op.attributes and may_recover(op)
        elif isinstance(op, mir.ShiftOp | mir.FloorDivOp | mir.ReadOp | mir.RestoreOp):
            is_division = isinstance(op, mir.FloorDivOp) and not self.ranges.limits(op.result)
            is_division |= isinstance(op, mir.FloorDivOp) and self.right_shift(op) is None
            keeps = index == 0 and not is_division
        else:
            keeps = isinstance(op, (*_KEEP_LOW_BITS, *_MOVES, mir.SelectOp))
            keeps = keeps and self._mask(use) is None
        return [*op.results] if keeps else []

    def _uses(self, value: SSAValue) -> Iterator[Use]:
        """Its uses in reachable code. A write to a variable's memory does not use what it held."""
        is_memory = isinstance(value.type, mir.Array | mir.StackType)
        for use in value.uses:
            is_write = is_memory and isinstance(use.operation, mir.WriteOp | mir.SaveOp)
            if not is_write and use.operation.parent in self.ranges.cfg.predecessors:
                yield use

    def _spread_overflow(self) -> None:
        pending: list[SSAValue] = [op.results[0] for op in self.overflowing]
        while pending:
            if (value := pending.pop()) not in self.demands:
                self.demands[value] = Demand()
                for use in self._uses(value):
                    pending += self._destinations(use)

    def _spread_demands(self) -> None:
        feeding: dict[SSAValue, list[tuple[SSAValue, Use]]] = {value: [] for value in self.demands}
        pending: list[tuple[SSAValue, Demand]] = []
        for value in self.demands:
            for use in self._uses(value):
                if destinations := self._destinations(use):
                    feeding[destinations[0]].append((value, use))
                else:
                    pending.append((value, self._final_demand(use)))
        while pending:
            value, demand = pending.pop()
            if demand.flag and (isinstance(value.owner, _MOVES) or not self.ranges.limits(value)):
                demand = EXACT
            if (joined := self.demands[value].join(demand)) != self.demands[value]:
                self.demands[value] = joined
                for source, use in feeding[value]:
                    pending.append((source, self._passed_demand(use.operation, joined)))

    def _final_demand(self, use: Use) -> Demand:
        """What a use needs if no overflow gets past it."""
        op = use.operation
        if (kept := self._mask(use)) is not None:
            return Demand(kept)
        if isinstance(op, mir.BitcastOp):
            return Demand(max(map(_bits_used, op.result.uses), default=0))
        if isinstance(op, mir.ModOp) and use.index == 0:
            if self.constant(op.rhs) is None:
                return FLAG
            if (bits := self._logarithm(op.rhs)) is not None:
                return Demand(bits)
        return EXACT

    def _passed_demand(self, op: Operation, demand: Demand) -> Demand:
        """What an op needs of an operand, given what is needed of its result."""
        if demand == EXACT:
            return FLAG if may_recover(op) and self.ranges.limits(op.results[0]) else EXACT
        if isinstance(op, mir.ShlOp):
            return demand._replace(bits=max(demand.bits - max(self.ranges.of(op.count).low, 0), 0))
        if demand.bits and (counts := self.right_shift(op)):
            if self.shift_is_tested(op):
                return FLAG
            return Demand(min(demand.bits + counts.high, ALL_BITS)).join(demand)
        return demand

    def _count_lost_bits(self) -> None:
        pending = [(value, 0) for value, demand in self.demands.items() if demand.flag]
        while pending:
            value, lost = pending.pop()
            if lost > self.lost_bits.get(value, -1) and self.demands[value].flag:
                self.lost_bits[value] = lost
                for use in self._uses(value):
                    dropped = counts.high if (counts := self.right_shift(use.operation)) else 0
                    pending += ((to, min(lost + dropped, WORD)) for to in self._destinations(use))


def _bits_used(use: Use) -> int:
    """Of a sized integer."""
    op = use.operation
    narrows = isinstance(op, mir.ConvertOp) and mir.element_of(op.result).is_integer
    return mir.element_of(op.results[0]).bits if narrows else WORD


def _is_variable(array: SSAValue) -> bool:
    """Whether it holds an assigned field or a `nonlocal`, and is only read and written."""
    return (
        isinstance(array.owner, mir.AllocOp)
        and "." in array.owner.label.data
        and all(isinstance(use.operation, mir.ReadOp | mir.WriteOp) for use in array.uses)
    )
