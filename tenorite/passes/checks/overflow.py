"""Raises `OverflowError` where a kernel needs more of an `int` than its 64 bits hold.

Most checks stand at the operation that overflows. Where only a run-time operand tells whether the
high bits matter, as in `x % n` or `x & mask`, an overflow flag travels beside the value, and is
tested there.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite.analysis.demanded_bits import WORD, DemandedBits, may_recover
from tenorite.analysis.edges import edges, incoming
from tenorite.analysis.intervals import Interval
from tenorite.dialects import mir
from tenorite.ir.function_ops import functions
from tenorite.passes.checks.overflow_tests import Test, Tests
from tenorite.passes.edit import erase, erase_dead, erase_unreachable, insert_first
from tenorite.passes.mem2reg import promote
from tenorite.types import core

_SYMBOLS: dict[type[Operation], str] = {
    mir.AddOp: "{} + {}",
    mir.SubOp: "{} - {}",
    mir.MulOp: "{} * {}",
    mir.FloorDivOp: "{} // {}",
    mir.ShlOp: "{} << {}",
    mir.NegOp: "-({})",
    mir.MathOp: "abs({})",
    mir.ConvertOp: "{}",
}


@dataclass(frozen=True)
class CheckOverflow(ModulePass):
    """Turn each `checked` op into a plain one, with a check if its high bits are needed."""

    name = "check-overflow"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op, mir.FuncOp):
            ops = list(function.operations())
            if checked := [each for each in ops if mir.CHECKED in each.attributes]:
                erase_unreachable(function.body)
                erase_dead(function)  # so that an unused comparison demands nothing
                _Checker(function).insert_checks()
            for each in checked:
                del each.attributes[mir.CHECKED]
            # `tn.u8(n)` starts with a bitcast that changes nothing but which bits are needed.
            for each in ops:
                if isinstance(each, mir.BitcastOp) and each.parent and each.parent.parent:
                    if each.value.type == each.result.type:
                        each.result.replace_all_uses_with(each.value)
                        erase(each)


def _is_signed(value: SSAValue) -> bool:
    return mir.element_of(value).kind == "i"


def _type_name(value: SSAValue) -> str:
    return "a 64-bit int" if _is_signed(value) else "an unsigned 64-bit int"


class _Checker:
    def __init__(self, function: mir.FuncOp) -> None:
        self._function, self._bits = function, DemandedBits(function)
        self._flags: dict[tuple[SSAValue, bool], SSAValue] = {}
        """For a value and a signedness, a slot that says if its bits, read so, are its value."""
        self._unwritten: list[tuple[SSAValue, bool]] = []

    def insert_checks(self) -> None:
        bits = self._bits
        ops = (
            [op for block in bits.ranges.cfg.reverse_postorder for op in block.ops]
            if bits.demands
            else []
        )
        for op in ops:
            if isinstance(op, mir.ModOp) and not bits.is_exact(op.lhs):
                self._check_remainder(op)
            elif bits.shift_is_tested(op):
                self._check_shift(op)
            elif len(op.results) == 1 and op.results[0] in bits.demands:
                self._check_result(op, op.results[0])
        while self._unwritten:
            self._write_flag(*self._unwritten.pop())
        for op in bits.overflowing:
            if _is_from_float(op) and not bits.is_exact(op.results[0]):
                with self._before(op) as out:
                    op.operands[0] = out.modulo_word(op.operands[0])
        if self._flags:
            promote(self._function.body)

    @contextmanager
    def _before(self, op: Operation | None, place: Operation | None = None) -> Iterator[Tests]:
        """Emit ops before `op`, at the source line of `place` or else its own."""
        assert op is not None and op.parent is not None
        out = Tests(Block(), (place or op).location, self._bits)
        yield out
        for made in list(out.block.ops):
            op.parent.insert_op_before(out.block.detach_op(made), op)

    # Checks

    def _check_result(self, op: Operation, result: SSAValue) -> None:
        bits = self._bits
        if not (bits.is_exact(result) and bits.ranges.limits(result)):
            return
        inexact = not all(map(bits.is_exact, op.operands))
        if op in bits.overflowing or (inexact and may_recover(op)):
            with self._before(op) as out:
                test = self._result_fits(out, op, _is_signed(result))
                if inexact:
                    out.check(test, f"this value does not fit {_type_name(result)}")
                else:
                    message = f"{_SYMBOLS[type(op)]} does not fit {_type_name(result)}"
                    out.check(test, message, *op.operands)

    def _check_remainder(self, op: mir.ModOp) -> None:
        if self._bits.constant(op.rhs) is None:
            with self._before(op) as out:
                kept = WORD - self._bits.lost_bits[op.lhs]
                fits = self._fits(out, op.lhs, _is_signed(op.lhs))
                message = f"the left operand of % does not fit {_type_name(op.lhs)}"
                out.check(out.either(fits, out.is_power_of_two(op.rhs, kept)), message)

    def _check_shift(self, op: Operation) -> None:
        (value, count), bits = op.operands, self._bits
        if not bits.is_exact(value):
            with self._before(op) as out:
                spare = WORD - bits.lost_bits[value] - bits.demands[op.results[0]].bits
                fits = self._fits(out, value, _is_signed(value))
                message = f"the left operand of >> does not fit {_type_name(value)}"
                out.check(out.either(fits, out.within(count, Interval(0, spare))), message)

    # Overflow flags

    def _fits(self, out: Tests, value: SSAValue, signed: bool) -> Test:
        """Whether a value's bits, read as signed or as unsigned, are the number that Python has."""
        if self._bits.is_exact(value):
            return signed == _is_signed(value) or out.top_bit_is_clear(value)
        if (value, signed) not in self._flags:
            self._flags[value, signed] = self._new_slot(out)
            self._unwritten.append((value, signed))
        return out.value(mir.LoadOp, mir.BOOL, self._flags[value, signed])

    def _new_slot(self, out: Tests) -> SSAValue:
        slot = out.make(mir.AllocaOp, (), [mir.slot_of(core.BOOL)])
        slot.slot.name_hint = "fits"
        insert_first(self._function.entry, slot)
        return slot.slot

    def _write_flag(self, value: SSAValue, signed: bool) -> None:
        flag = self._flags[value, signed]
        if isinstance(value, BlockArgument):
            with self._before(value.block.first_op) as out:
                # A branch may pass one argument's value to another, so edges get their own slot.
                passed = self._new_slot(out)
                out.store(out.value(mir.LoadOp, mir.BOOL, passed), flag)
            for source, operand in self._edges_into(value):
                with self._before(source.last_op) as out:
                    out.store(self._edge_test(out, source, value, operand, signed), passed)
            return
        op = value.owner
        assert isinstance(op, Operation)
        with self._before(op.next_op, op) as out:
            test = self._result_fits(out, op, signed)
            if signed != _is_signed(value) and not may_recover(op):
                own = out.both(self._result_fits(out, op, not signed), out.top_bit_is_clear(value))
                test = out.either(test, own)
            out.store(test, flag)

    def _edges_into(self, argument: BlockArgument) -> list[tuple[Block, SSAValue]]:
        """In an order that does not depend on that of use lists."""
        order = self._bits.ranges.cfg.predecessors[argument.block]
        passed = dict(incoming(argument))
        return [(source, passed[source]) for source in dict.fromkeys(order)]

    def _edge_test(
        self, out: Tests, source: Block, argument: BlockArgument, operand: SSAValue, signed: bool
    ) -> Test:
        fork = source.last_op
        if isinstance(fork, mir.CondBrOp) and fork.if_true is fork.if_false:
            arms = [passed[argument.index] for _, passed in edges(fork)]
            return out.choice(fork.condition, *(self._fits(out, arm, signed) for arm in arms))
        return self._fits(out, operand, signed)

    def _result_fits(self, out: Tests, op: Operation, signed: bool) -> Test:
        """Like `_fits`, from an op's operands. It may say no where the other reading says yes."""
        is_own_type = signed == _is_signed(op.results[0])
        if isinstance(op, mir.SelectOp):
            return out.choice(op.condition, *(self._fits(out, x, signed) for x in op.operands[1:]))
        if isinstance(op, mir.AndOp):
            return self._masked_fits(out, op, signed)
        if _is_from_float(op):
            return out.float_fits(op.operands[0], signed)
        if isinstance(op, mir.ConvertOp):
            return self._fits(out, op.value, signed)
        is_bitwise = isinstance(op, mir.OrOp | mir.XorOp)
        is_checked = mir.CHECKED in op.attributes
        in_both_types = isinstance(op, mir.AddOp | mir.SubOp | mir.MulOp | mir.ShlOp) and is_checked
        if not (is_own_type or is_bitwise or in_both_types):
            return False
        operands: Sequence[SSAValue] = op.operands[: 1 if isinstance(op, mir.ShiftOp) else None]
        test = out.both(*(self._fits(out, operand, signed) for operand in operands))
        if is_checked and (op in self._bits.overflowing or not is_own_type):
            return out.both(test, out.no_overflow(op, signed))
        return test

    def _masked_fits(self, out: Tests, op: mir.AndOp, signed: bool) -> Test:
        """Either operand makes the result exact if it is a mask that keeps only right bits."""
        test = out.both(*(self._fits(out, operand, signed) for operand in op.operands))
        for mask, other in (op.operands, op.operands[::-1]):
            if not self._bits.is_exact(other) or not signed:
                kept = min(WORD - self._bits.lost_bits.get(other, 0), WORD - signed)
                is_mask = self._fits(out, mask, signed), out.has_only_low_bits(mask, kept)
                test = out.either(test, out.both(*is_mask))
        return test


def _is_from_float(op: Operation) -> bool:
    return isinstance(op, mir.ConvertOp) and mir.element_of(op.value).is_float
