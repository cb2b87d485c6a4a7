"""Chooses which copies of a loop to start early, and in how many stages."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.ir import Operation

from tenorite.analysis.cfg import Cfg, defining_block, parent_block, terminator
from tenorite.analysis.queries.liveness import liveness
from tenorite.analysis.queries.loops import Loop, loops
from tenorite.dialects import mir, tile
from tenorite.passes.context import PassContext, remark
from tenorite.passes.gate import should_rewrite
from tenorite.passes.tile.bands import choose_bands
from tenorite.passes.tile.builder import erase_unused, inserting_before
from tenorite.passes.tile.exchanges import plan_for
from tenorite.passes.tile.hardware import Hardware, options_of
from tenorite.passes.tile.memory import bytes_outside_arena
from tenorite.passes.tile.occupancy import blocks_by_registers
from tenorite.passes.tile.pipelining.by_groups import pipeline_by_groups
from tenorite.passes.tile.pipelining.by_producer import specialise
from tenorite.passes.tile.pipelining.by_tma import Ring
from tenorite.passes.tile.pipelining.exits import hoist_checks, split_exits
from tenorite.passes.tile.pipelining.feeds import (
    Feed,
    as_copy,
    buffer_for,
    bytes_read,
    end_of_code,
    erase_copy,
    is_awaited,
    readers_of,
)
from tenorite.passes.tile.pipelining.overlap import (
    leave_in_flight,
    ops_of,
    runs_once_a_trip,
    wait_late,
)
from tenorite.passes.tile.pipelining.trips import Trips
from tenorite.passes.tile.products import can_copy
from tenorite.passes.tile.staging import free_slots_early, stage_stores

_MOST_STAGES = 4
_RESERVED_BYTES = 512
"""The shared memory that is left for mbarriers and small reductions."""


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    options = options_of(kernel)
    if not (isinstance(ctx, PassContext) and ctx.simulated):  # whose reports name blocks itself
        ops = [op for loop in loops(kernel).innermost for op in loop.operations()]
        fetches = (op for op in ops if isinstance(op, tile.CopyOp | tile.LoadOp))
        if any(isinstance(op, tile.DotOp) for op in ops):
            choose_bands(kernel, [(op, bytes_read(op)) for op in fetches])
    stage_stores(kernel)
    if options.stages == 1 or not Hardware.of(kernel).has_cp_async:
        return
    if specialise(ctx, kernel):
        for block in kernel.body.blocks:
            wait_late(kernel, block)
        return erase_unused(kernel)
    if options.stages:  # which may leave no room
        free_slots_early(kernel)
    for header in [loop.header for loop in loops(kernel).innermost]:
        loop = next(loop for loop in loops(kernel) if loop.header is header)
        # With no product to feed, other blocks hide a load's latency at less cost.
        is_wanted = options.stages or any(isinstance(op, tile.DotOp) for op in loop.operations())
        if is_wanted and loop.bounds and len(loop.latches) == 1:
            _Pipeliner(ctx, kernel, loop).run()
    erase_unused(kernel)


class _Pipeliner:
    def __init__(self, ctx: Context, kernel: mir.FuncOp, loop: Loop) -> None:
        self._ctx, self._kernel, self._loop, self._hardware = ctx, kernel, loop, Hardware.of(kernel)
        self._cfg, self._latch = Cfg(kernel.body), loop.latches[0]
        self._trips, self._branch = Trips(loop), terminator(loop.header)

    def _can_prefetch(self, op: Operation) -> bool:
        if not (isinstance(op, tile.LoadOp | tile.CopyOp) and op.invariant):
            return False
        if isinstance(op, tile.LoadOp) and (op.stretched or not can_copy(op, self._hardware)):
            return False
        if isinstance(op, tile.CopyOp) and not is_awaited(op):
            return False
        is_fixed = defining_block(op.array) not in self._loop.blocks
        is_known = bool(self._trips.trip_code([*op.origin, *op.extents]))
        return is_fixed and runs_once_a_trip(op, self._loop, self._cfg) and is_known

    def run(self) -> None:
        ops = ops_of(self._loop) if self._trips.is_counted else []
        fetches = [*filter(self._can_prefetch, ops)]
        if not fetches or (stages := self._count_stages(fetches)) < 2:
            return
        if not should_rewrite(self._branch, "pipelined the loop of"):
            return
        copies = [*map(as_copy, fetches)]
        self._preheader = self._trips.preheader
        self._exits = split_exits(self._loop)
        hoist_checks(self._trips, self._cfg)
        feeds = [self._feed(op, stages) for op in copies]
        by_tma = [feed for feed in feeds if feed.copy.mappable and self._hardware.has_tma]
        groups: dict[Operation, list[Feed]] = {}
        ready = {feed.copy.buffer: feed.stages for feed in (feeds if stages > 2 else by_tma)}
        in_flight = leave_in_flight(self._kernel, self._loop, self._exits, ready)
        for feed in by_tma:
            groups.setdefault(self._last_use(feed), []).append(feed)
        rings = [
            Ring(self._trips, group, last, stages, in_flight) for last, group in groups.items()
        ]
        rest = [feed for feed in feeds if feed not in by_tma]
        with inserting_before(end_of_code(self._preheader)) as out:
            for trip in range(stages):
                for ring in (ring for ring in rings if trip < ring.distance):
                    ring.push(out, self._trips.first_counters(out, trip), is_first=trip == 0)
        for ring in rings:
            ring.connect(self._exits)
        if rest:
            is_held = any(op in in_flight for feed in rest for op in readers_of(feed.copy))
            pipeline_by_groups(self._trips, self._exits, rest, stages, stages - 1 - is_held)
        for feed in feeds:
            erase_copy(feed.copy)
        means = " and ".join(["TMA"] * bool(by_tma) + ["cp.async"] * bool(rest))
        remark(self._ctx, self._branch, f"this loop is pipelined by {means}, in {stages} stages")

    def _count_stages(self, fetches: Sequence[Operation]) -> int:
        stages = options_of(self._kernel).stages
        if stages and not self._kernel.shadows:
            return stages
        ops, own = ops_of(self._loop), {op.operands[0] for op in fetches}
        used = {v for op in ops for v in op.operands if isinstance(v.type, tile.BufferType)}
        live = liveness(self._kernel).live_after(fetches[0])
        used |= {value for value in live if isinstance(value.type, tile.BufferType)}
        fixed = sum(tile.buffer_of(buffer).nbytes for buffer in used - own)
        fixed += bytes_outside_arena(self._kernel)
        moved = {op.results[0] for op in fetches if op.results}
        trips = (plan_for(op).nbytes for op in ops if not moved & {*op.operands})
        fixed += max(trips, default=0) + _RESERVED_BYTES
        size = sum(buffer_for(op).nbytes for op in fetches)
        whole, half = ((self._hardware.bytes_for(n) - fixed) // size for n in (1, 2))
        if stages:  # a derivative loads more than the kernel for which they were chosen
            return min(stages, whole)
        # A second block on the multiprocessor is worth more than a fourth stage.
        is_shared = half >= 3 and blocks_by_registers(self._kernel) > 1
        return min(half if is_shared else whole, _MOST_STAGES)

    def _feed(self, copy: tile.CopyOp, stages: int) -> Feed:
        code = self._trips.trip_code([*copy.origin, *copy.extents])
        assert code is not None
        with inserting_before(end_of_code(self._preheader)) as out:
            out.location, ty = copy.location, tile.buffer_of(copy.buffer)._replace(stages=stages)
            return Feed(copy, code, out.tile_op(tile.BufferOp, [], [tile.BufferType(ty)]).result)

    def _last_use(self, feed: Feed) -> Operation:
        """Return the op after which a trip no longer needs its stage, or the trip's last branch."""
        readers, block = readers_of(feed.copy), parent_block(feed.copy)
        if readers and all(op.parent is block for op in readers):
            return max(readers, key=block.get_operation_index)
        return terminator(self._latch)
