"""Computes a loop's counters, and what follows from them, for any of its trips."""

from collections.abc import Sequence
from functools import cached_property

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import terminator
from tenorite.analysis.queries.loops import Loop
from tenorite.dialects import mir
from tenorite.ir.value_ops import constant_value
from tenorite.passes.loops.editing import preheader_of
from tenorite.passes.tile.aliasing import Aliasing
from tenorite.passes.tile.builder import TileBuilder
from tenorite.passes.tile.hoisting import Slice


class Trips:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.latch, self.branch = loop, loop.latches[0], terminator(loop.header)
        self._steps = {
            variable.value: variable.step
            for variable in loop.induction_variables
            if not variable.is_subtracted and self.invariant_code([variable.step])
        }
        self._test = self.trip_code([self.branch.operands[0]])
        self.is_counted = self._test is not None
        """Whether the counters alone tell if a trip takes place."""

    @cached_property
    def preheader(self) -> Block:
        """The block before the loop, which is made on first use."""
        return preheader_of(self.loop.header, self.loop.blocks)

    @cached_property
    def _aliasing(self) -> Aliasing:
        kernel = self.branch.parent_op()
        assert isinstance(kernel, mir.FuncOp)
        return Aliasing(kernel)

    def invariant_code(self, values: Sequence[SSAValue]) -> Slice | None:
        code = Slice.of(values, self.loop.blocks)
        return code if code and not code.arguments else None

    def trip_code(self, values: Sequence[SSAValue]) -> Slice | None:
        """Return the code that computes some values for any trip, from the loop's counters."""
        code = Slice.of(values, self.loop.blocks, lambda array: self._aliasing.is_invariant(array))
        return code if code and code.arguments <= self._steps.keys() else None

    def first_counters(self, out: TileBuilder, trip: int) -> dict[SSAValue, SSAValue]:
        """Emit the loop's counters for one of its first trips."""
        starts = terminator(self.preheader).operands
        return self._advanced(out, {arg: starts[arg.index] for arg in self._steps}, trip)

    def later_counters(self, out: TileBuilder, distance: int) -> dict[SSAValue, SSAValue]:
        return self._advanced(out, {arg: arg for arg in self._steps}, distance)

    def _advanced(
        self, out: TileBuilder, counters: dict[SSAValue, SSAValue], trips: int
    ) -> dict[SSAValue, SSAValue]:
        for arg, step in self._steps.items() if trips else ():
            code, kind = (
                self.invariant_code([step]),
                type(terminator(self.latch).operands[arg.index].owner),
            )
            assert code is not None and issubclass(kind, Operation)
            number, distance = constant_value(step), code.emit(out).get(step, step)
            is_small = number is not None and abs(number) < 1 << 24 and arg.type == mir.INDEX
            for _ in range(1 if is_small else trips):
                amount = int(number or 0) * trips if is_small else distance
                counters[arg] = out.binary(kind, counters[arg], amount)
        return counters

    def runs(self, out: TileBuilder, counters: dict[SSAValue, SSAValue]) -> SSAValue:
        """Emit whether the trip with these counters takes place, unless the loop is left early."""
        assert self._test is not None
        condition = self.branch.operands[0]
        holds = self._test.emit(out, counters).get(condition, condition)
        stays = self.branch.successors[0] in self.loop.blocks
        return holds if stays else out.value(mir.NotOp, mir.BOOL, holds)

    def runs_out_at(self, exit_block: Block) -> bool:
        """Return whether an exit is the one that the loop's own test takes."""
        return exit_block in self.branch.successors
