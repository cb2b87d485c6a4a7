"""Pipelines copies by TMA, in a ring that has mbarriers."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import parent_block, terminator
from tenorite.dialects import mir, tile
from tenorite.passes.tile.builder import TileBuilder, inserting_before
from tenorite.passes.tile.pipelining.feeds import (
    Feed,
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
        self._sizes = {feed.copy: sizes_read(feed.copy) for feed in feeds}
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
        runs, nbytes = self._trips.runs(out, counters), 0
        for feed in self._feeds:
            swizzle = tile.buffer_of(feed.stages).swizzle
            rows, panels = swizzle.cover(self._sizes[feed.copy])
            nbytes += rows * panels * swizzle.panel_bytes
        operands = self._ring, runs, *(feed.stages for feed in self._feeds if is_first)
        stage = out.tile_op(tile.ClaimOp, operands, [tile.STAGE], nbytes=nbytes).result
        for copy, code, stages in self._feeds:
            values, outer = code.emit(out, counters), out.location
            box = [values.get(operand, operand) for operand in copy.operands[1:]]
            out.location = copy.location
            properties = {name: getattr(copy, name) for name in tile.Access.PROPERTIES}
            properties["sizes"] = self._sizes[copy]
            out.tile_op(tile.TmaOp, [self._ring, runs, stage, stages, *box], **properties)
            out.location = outer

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
        for copy, view in zip(copies, views, strict=True):
            with inserting_before(copy if start is copies[0] else start) as out:
                for axis in sorted({*copy.zeroed} - {*copy.edges}):
                    extent = copy.extents[axis]
                    if sizes := self._sizes[copy]:  # padding that no product reads can stay
                        whole = out.constant(tile.buffer_of(view).shape[axis])
                        extent = out.select(out.compare("lt", extent, sizes[axis]), extent, whole)
                    out.tile_op(tile.ClearOp, [view, extent], axis=axis)
            redirect(copy, view)
        fence = is_cleared or any(getattr(op, "unit", "") != "wgmma" for op in self._readers)
        with inserting_before(self._last_use.next_op or self._last_use) as out:
            out.tile_op(tile.ReleaseOp, [self._ring], keep=int(self._keeps_stage), fence=fence)
            self.push(out, self._trips.later_counters(out, self.distance))
        for block in exits:
            with inserting_before(terminator(block)) as out:
                operands = [self._ring, *(feed.stages for feed in self._feeds)]
                out.tile_op(tile.DrainOp, operands, early=not self._trips.runs_out_at(block))
