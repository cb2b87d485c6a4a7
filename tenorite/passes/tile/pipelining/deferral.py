"""Puts off the last products of a trip, as in FlashAttention-3 (Shah et al., 2024).

In a loop like attention's, the *early* products have both operands in buffers, and the *late* ones
accumulate an operand that the trip has computed. The late ones start only after the next trip's
early ones, and so overlap that trip's arithmetic. They have a condition that is false on the first
trip, so that no trip has to be peeled.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block, terminator
from tenorite.analysis.edges import branch_trait, outgoing_edges
from tenorite.analysis.queries.loops import Loop
from tenorite.dialects import mir, tile
from tenorite.passes import edit
from tenorite.passes.loops.editing import preheader_of
from tenorite.passes.tile.builder import TileBuilder, inserting_before, is_speculatable, users
from tenorite.passes.tile.occupancy import words_of
from tenorite.passes.tile.pipelining.exits import ends_at_its_test
from tenorite.passes.tile.pipelining.overlap import (
    carrier,
    is_wgmma,
    may_call,
    ops_of,
    pin_start,
    replace_outside,
    ring_of,
    runs_once_a_trip,
)
from tenorite.passes.tile.products import is_promoted

_SPARE_REGISTERS, _MOST_REGISTERS = 40, 240
"""A thread needs some registers beyond the tiles of the products that run together."""


class _Late(NamedTuple):
    dot: tile.DotOp
    total: BlockArgument
    """The loop's argument that the result goes to."""
    scaling: tile.MapOp | None
    """The op, if any, that changes that argument before the product adds to it."""

    @classmethod
    def of(cls, op: tile.DotOp, loop: Loop) -> "_Late | None":
        """Return None if something needs the result before the same place in the next trip."""
        if (total := carrier(op, loop)) is None or op.total is None:
            return None
        places = {*loop.blocks, *loop.failing}
        needing, maker = [user for user in users(total) if user.parent in places], op.total.owner
        if op.total is total:
            return cls(op, total, None) if needing == [op] else None
        if not (isinstance(maker, tile.MapOp) and is_speculatable(maker.body)):
            return None
        is_own = len(maker.results) == 1 and op.total.has_one_use() and maker.parent is op.parent
        return cls(op, total, maker) if is_own and needing == [maker] else None

    @property
    def stage(self) -> tile.StageOp:
        stage = self.dot.operands[1].owner
        assert isinstance(stage, tile.StageOp)
        return stage


class Deferral:
    def __init__(self, kernel: mir.FuncOp, loop: Loop) -> None:
        self._kernel, self._loop, self._cfg = kernel, loop, Cfg(kernel.body)
        self._dots = [op for op in ops_of(loop) if isinstance(op, tile.DotOp)]
        self._early = [op for op in self._dots if len(op.buffers) == 2]
        rest = self._dots[len(self._early) :] if len(loop.latches) == 1 else ()
        found = (_Late.of(op, loop) for op in rest if op not in self._early)
        self._late = [*filter(None, found)]

    def registers(self) -> int:
        """Return about how many registers a thread would need, or 0 if this is no such loop."""
        early, late = self._early, [part.dot for part in self._late]
        if not (early and late) or early + late != self._dots:
            return 0
        for op in self._dots:
            is_plain = is_wgmma(op) and not is_promoted(self._kernel, op)
            if not (is_plain and runs_once_a_trip(op, self._loop, self._cfg)):
                return 0
        if len({op.parent for op in early}) > 1 or len({op.parent for op in late}) > 1:
            return 0
        if any(op.operands[1] in other.operands for op in late for other in early):
            return 0
        tiles = {op.result for op in self._dots} - {op.total for op in early}
        needed = sum(map(words_of, tiles | {op.operands[0] for op in late})) + _SPARE_REGISTERS
        return needed if needed <= _MOST_REGISTERS else 0

    def apply(self, exits: Sequence[Block]) -> bool:
        """Rewrite a loop whose rings are connected, if the late products have theirs alone."""
        ops, late = ops_of(self._loop), [part.dot for part in self._late]
        rings, end = {ring_of(op.operands[1]) for op in late}, terminator(parent_block(late[0]))
        readers = [
            op
            for op in ops
            if isinstance(op, tile.DotOp | tile.GetOp)
            and any(ring_of(value) in rings - {None} for value in op.operands)
        ]
        releases = [op for op in ops if isinstance(op, tile.ReleaseOp) and op.ring in rings]
        if readers != late or len(releases) != len(rings) or not ends_at_its_test(self._loop):
            return False
        if len(exits) != 1 or any(map(may_call, ops[ops.index(self._early[0]) : ops.index(end)])):
            return False
        self._rewrite(end, exits[0], releases)
        return True

    def _rewrite(self, end: Operation, leaving: Block, releases: Sequence[tile.ReleaseOp]) -> None:
        carried = [v for part in self._late for v in (part.dot.operands[0], part.stage.operands[1])]
        is_pending, held = self._carry([*dict.fromkeys(carried)])

        def start(out: TileBuilder, part: _Late) -> tile.DotOp:
            out.block.add_op(view := part.stage.clone(dict(held)))
            operands = held[part.dot.operands[0]], view.result, part.total, is_pending
            out.block.add_op(dot := edit.recreate(part.dot, operands, part.dot.result_types))
            assert isinstance(dot, tile.DotOp)
            return dot

        def release(out: TileBuilder) -> None:
            out.block.add_ops(edit.recreate(op, [op.ring, is_pending], []) for op in releases)

        early_releases = self._start_early()
        with inserting_before(self._early[-1].next_op) as out:
            started = [start(out, part) for part in self._late]
            self._settle_early(out)
            out.block.add_ops(early_releases)
        with inserting_before(end) as out:
            for part, dot in zip(self._late, started, strict=True):
                dot.runs_on, user = True, part.scaling or part.dot
                total = out.tile_op(tile.SettleOp, [dot.result, *dot.buffers], dot.result_types)
                user.operands = [total.result if v is part.total else v for v in user.operands]
            release(out)
            out.block.add_ops([edit.detach(part.scaling) for part in self._late if part.scaling])
        with inserting_before(
            next(op for op in leaving.ops if type(op) is not tile.ReleaseOp)
        ) as out:
            for part in self._late:
                last = start(out, part)
                replace_outside(self._loop, part.total, last.result, last)
            release(out)
        for part in self._late:
            edit.replace(part.dot, part.dot.operands[2])
            pin_start(self._loop, part.total)
        for op in releases:
            edit.erase(op)

    def _carry(self, values: Sequence[SSAValue]) -> tuple[SSAValue, dict[SSAValue, SSAValue]]:
        """Pass values on to the next trip. Return whether one came before, and its values."""
        header, back = self._loop.header, terminator(self._loop.latches[0])
        entering = terminator(preheader_of(header, self._loop.blocks))
        with inserting_before(entering) as out:
            first = [out.constant(0, mir.BOOL)]
            for value in values:
                if tile.is_tile(value):
                    first.append(out.tile_op(tile.SplatOp, [out.zero(value)], [value.type]).result)
                else:
                    first.append(out.constant(0, value.type))
        with inserting_before(back) as out:
            following = [out.constant(1, mir.BOOL), *values]
        is_pending, *args = (header.insert_arg(value.type, len(header.args)) for value in following)
        is_pending.name_hint = "is_pending"
        for branch, added in (entering, first), (back, following):
            edges = [[*old, *added * (target is header)] for target, old in outgoing_edges(branch)]
            branch_trait(branch).set_arguments(branch, edges)
        return is_pending, dict(zip(values, args, strict=True))

    def _start_early(self) -> list[Operation]:
        """Let the early products run on until the last has started. Take out their releases."""
        early, ops = self._early, [*parent_block(self._early[0]).ops]
        span = ops[ops.index(early[0]) : ops.index(early[-1]) + 1]
        for op in early:
            is_chained = op.result.has_one_use() and any(o.total is op.result for o in early)
            op.runs_on = is_chained or not any(user in span for user in users(op.result))
        rings = {ring_of(buffer) for op in early for buffer in op.buffers}
        readers = (op for op in ops if isinstance(op, tile.GetOp) and op not in span)
        rings -= {ring_of(op.buffer) for op in readers if early[-1].is_before_in_block(op)}
        return [
            edit.detach(op) for op in ops if isinstance(op, tile.ReleaseOp) and op.ring in rings
        ]

    def _settle_early(self, out: TileBuilder) -> None:
        buffers = [*dict.fromkeys(buffer for op in self._early for buffer in op.buffers)]
        for op in self._early:
            if op.runs_on and not any(other.total is op.result for other in self._early):
                uses, pending = [*op.result.uses], len(self._late)
                settle = out.tile_op(
                    tile.SettleOp, [op.result, *buffers], op.result_types, pending=pending
                )
                for use in uses:
                    use.operation.operands[use.index] = settle.result
