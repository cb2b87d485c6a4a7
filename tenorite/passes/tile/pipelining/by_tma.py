"""Pipelines copies by TMA, in a ring that has mbarriers."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import parent_block, terminator
from tenorite.dialects import mir, tile
from tenorite.passes.tile.builder import TileBuilder, inserting_before
from tenorite.passes.tile.pipelining.feeds import (
    Feed,
    claim_and_fill,
    clear_padding,
    readers_of,
    redirect,
    sizes_read,
    stage_of,
)
from tenorite.passes.tile.pipelining.trips import Trips


class Ring:
    """The copies by TMA that have the same last reader, and so share their barriers."""

    def __init__(
        self,
        trips: Trips,
        feeds: Sequence[Feed],
        last_use: Operation,
        stages: int,
        in_flight: set[Operation],
    ) -> None:
        self._trips, self._feeds, self._last_use = trips, feeds, last_use
        self._readers = [op for feed in feeds for op in readers_of(feed.copy)]
        self._sizes = [sizes_read(feed.copy) for feed in feeds]
        self._keeps_stage = any(op in in_flight for op in self._readers)
        # A trip refills the stage of the one before, so as not to wait for the slower warps.
        self.distance = stages - 1 if stages > 2 or self._keeps_stage else stages
        function = feeds[0].copy.parent_op()
        assert isinstance(function, mir.FuncOp)
        with inserting_before(function.entry.first_op) as out:
            out.location = feeds[0].copy.location
            self._ring = out.tile_op(tile.RingOp, [], [tile.RingType(stages)]).result

    def push(
        self, out: TileBuilder, counters: dict[SSAValue, SSAValue], is_first: bool = False
    ) -> None:
        runs, boxes = self._trips.runs(out, counters), []
        for copy, code, _ in self._feeds:
            values = code.emit(out, counters)
            boxes.append([values.get(operand, operand) for operand in copy.operands[1:]])
        copies, _, buffers = zip(*self._feeds, strict=True)
        claim_and_fill(out, self._ring, runs, copies, buffers, boxes, self._sizes, is_first)

    def connect(self, exits: Sequence[Block]) -> None:
        """Have each trip wait for its stage, release it, and start a later trip's copies."""
        copies = [feed.copy for feed in self._feeds]
        is_cleared = any({*copy.zeroed} - {*copy.edges} for copy in copies)
        start: Operation = copies[0]
        if len({op.parent for op in (*copies, *self._readers)}) == 1 and self._readers:
            start = next(op for op in parent_block(start).ops if op in self._readers)
        with inserting_before(start) as out:
            stage = out.tile_op(tile.PopOp, [self._ring], [tile.STAGE]).result
            views = [stage_of(out, feed, stage) for feed in self._feeds]
        for copy, view, sizes in zip(copies, views, self._sizes, strict=True):
            with inserting_before(copy if start is copies[0] else start) as out:
                clear_padding(out, copy, view, sizes)
            redirect(copy, view)
        fence = is_cleared or any(getattr(op, "unit", "") != "wgmma" for op in self._readers)
        with inserting_before(self._last_use.next_op or self._last_use) as out:
            out.tile_op(tile.ReleaseOp, [self._ring], keep=int(self._keeps_stage), fence=fence)
            self.push(out, self._trips.later_counters(out, self.distance))
        for block in exits:
            with inserting_before(terminator(block)) as out:
                operands = [self._ring, *(feed.stages for feed in self._feeds)]
                out.tile_op(tile.DrainOp, operands, early=not self._trips.runs_out_at(block))
