"""Has a warp of its own, the producer, start a kernel's copies by TMA.

The producer runs a slice of the whole kernel, as far ahead of the other warps as the rings allow.
So a ring runs on from one loop to the next and across the trips of an outer loop, and its copies
may depend on branches and on numbers from memory.
"""

import operator
import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from xdsl.context import Context
from xdsl.ir import Operation

from tenorite.analysis.cfg import Cfg, parent_block, terminator
from tenorite.analysis.queries.liveness import liveness
from tenorite.analysis.queries.loops import failing_blocks, loops
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.builder import attribute, named_block
from tenorite.ir.effects import effects_of
from tenorite.passes import edit
from tenorite.passes.context import remark
from tenorite.passes.gate import should_rewrite
from tenorite.passes.tile.aliasing import Aliasing
from tenorite.passes.tile.builder import TileBuilder, inserting_before, users
from tenorite.passes.tile.hardware import Hardware, options_of, warps_of
from tenorite.passes.tile.memory import bytes_of, bytes_outside_arena
from tenorite.passes.tile.occupancy import (
    RegisterPlan,
    blocks_by_registers,
    plan_registers,
    registers_needed,
)
from tenorite.passes.tile.pipelining.deferral import Deferral
from tenorite.passes.tile.pipelining.exits import hoist_checks, split_exits
from tenorite.passes.tile.pipelining.feeds import (
    as_copy,
    buffer_for,
    bytes_read,
    is_awaited,
    reuse_copies,
)
from tenorite.passes.tile.pipelining.multicast import mark_multicasts
from tenorite.passes.tile.pipelining.queues import Queue, connect, plan_queues
from tenorite.passes.tile.pipelining.slicing import ProducerSlice
from tenorite.passes.tile.pipelining.trips import Trips
from tenorite.passes.tile.products import can_copy

_RESERVED_BYTES = 1024
"""The shared memory that is left for mbarriers and small reductions."""
_USUAL_STAGES, _MOST_STAGES, _BYTES_IN_FLIGHT = 4, 8, 192 * 1024
"""A ring has more than the usual stages only until a multiprocessor's rings hold so many bytes."""
_SMALL_LOAD_BYTES = 2048
"""A load in a loop that TMA cannot make is left to the consumers, if it is no larger than this."""


def specialise(ctx: Context, kernel: mir.FuncOp) -> bool:
    """Give a kernel a producer, if it has loops to feed and TMA can feed all of them."""
    options, hardware = options_of(kernel), Hardware.of(kernel)
    is_allowed = options.producer and not options.debug
    if not (is_allowed and hardware.has_tma and loops(kernel)):
        return False
    code = (op for op in kernel.operations() if op.parent_region() is not kernel.body)
    return not any(map(_sees_block, code)) and _Specialiser(ctx, kernel).run()


def _sees_block(op: Operation) -> bool:
    """Return whether an op of thread code could tell that the block has a producer."""
    if isinstance(op, mir.CoordinateOp):
        return op.which.data.startswith("global")
    if isinstance(op, mir.AsmOp):
        return bool(re.search(r"\bbar|%ntid|%nwarpid|setmaxnreg", op.template.data))
    return isinstance(op, mir.BarrierOp | mir.InstructionOp) or (
        isinstance(op, mir.CallOp) and effects_of(op).synchronises
    )


class _Specialiser:
    def __init__(self, ctx: Context, kernel: mir.FuncOp) -> None:
        self._ctx, self._kernel, self._hardware = ctx, kernel, Hardware.of(kernel)
        self._cfg, self._nest = Cfg(kernel.body), loops(kernel)
        self._failing, self._aliasing = failing_blocks(self._cfg), Aliasing(kernel)
        self._ops = [op for op in self._cfg.operations() if op.parent not in self._failing]
        self._loop_of = {block: self._nest.loop_of(block) for block in self._cfg.reverse_postorder}
        works = tile.LoadOp | tile.DotOp if options_of(kernel).stages else tile.DotOp
        busy = {self._loop_of[parent_block(op)] for op in self._ops if isinstance(op, works)}
        with_dots = {self._loop_of[parent_block(op)] for op in self._ops if type(op) is tile.DotOp}
        self._loops = [
            loop
            for loop in self._nest
            if loop in busy
            and not any(other and other is not loop and other.header in loop for other in with_dots)
        ]
        """The loops to feed, inside which no other has a product."""

    def _streams(self, op: Operation) -> bool:
        return self._loop_of[parent_block(op)] in self._loops

    def _can_map(self, op: Operation) -> bool:
        if not (isinstance(op, tile.Fetch) and op.invariant and op.mappable):
            return False
        if isinstance(op, tile.LoadOp):
            return self._streams(op) and not op.stretched and can_copy(op, self._hardware)
        return isinstance(op, tile.CopyOp) and is_awaited(op)

    def run(self) -> bool:
        fetches = [*filter(self._can_map, self._ops)]
        streamed = [op for op in self._ops if isinstance(op, tile.Fetch) and self._streams(op)]
        left = [op for op in streamed if op not in fetches and op.invariant]
        if any(isinstance(op, tile.CopyOp) or bytes_read(op) > _SMALL_LOAD_BYTES for op in left):
            return False
        if not any(map(self._streams, fetches)):
            return False
        if not ProducerSlice(self._kernel, self._aliasing).add(fetches):
            return False
        self._loops = [loop for loop in self._loops if any(op in loop for op in fetches)]
        deferrals = {loop: Deferral(self._kernel, loop) for loop in self._loops}
        wanted = {loop: deferral.registers() for loop, deferral in deferrals.items()}
        self._fixed = self._fixed_bytes(fetches)
        largest = max(
            sum(buffer_for(op).nbytes for op in fetches if op in loop) for loop in self._loops
        )
        if self._fixed + 2 * largest > self._hardware.shared_bytes:
            return False
        if not should_rewrite(terminator(self._loops[0].header), "gave a producer to the loop of"):
            return False
        needed = max(registers_needed(self._kernel) or 0, *wanted.values()) or None
        copies = reuse_copies([*map(as_copy, fetches)], self._cfg, self._streams)
        rings = plan_queues(self._kernel, copies, self._loop_of, self._loops)
        if not (plan := self._plan(rings, needed, any(wanted.values()))):
            return False
        self._count_stages(rings, plan.blocks)
        for loop in self._loops:
            if loop.bounds and len(loop.latches) == 1 and (trips := Trips(loop)).is_counted:
                hoist_checks(trips, self._cfg)
        exits = {loop: split_exits(loop) for loop in self._loops}
        _fix_block_size(self._kernel)
        multicasts = self._fork(plan, connect(self._kernel, rings, exits))
        stages = max(ring.stages for ring in rings if ring.streams)
        for loop in self._loops:
            text = f"this loop is pipelined by TMA, in {stages} stages, from a producer warp"
            text += ", with multicast" * multicasts
            if 0 < wanted[loop] <= plan.consumer and deferrals[loop].apply(exits[loop]):
                text += "; its last product overlaps the next iteration"
            remark(self._ctx, terminator(loop.header), text)
        return True

    def _room(self, rings: Sequence[Queue], blocks: int) -> tuple[int, int]:
        """Return the bytes that are left for the rings that stream, and those of one stage."""
        kept = sum(ring.stage_bytes for ring in rings if not ring.streams)
        size = sum(ring.stage_bytes for ring in rings) - kept
        return self._hardware.bytes_for(blocks) - self._fixed - kept, size

    def _plan(
        self, rings: Sequence[Queue], needed: int | None, defers: bool
    ) -> RegisterPlan | None:
        """Choose how many blocks share a multiprocessor, unless the rings would not fit one."""
        stages = options_of(self._kernel).stages
        fitting = {blocks: operator.floordiv(*self._room(rings, blocks)) for blocks in (1, 2, 3, 4)}
        if fitting[1] < (stages if stages and not self._kernel.shadows else 2):
            return None
        # The arithmetic between two products wants many warps, more than it does many stages.
        choices = [
            n for n in ((4, 3, 2) if defers else (2,)) if fitting[n] >= (stages or 3 - defers)
        ]
        plan = plan_registers(self._kernel, needed, max(choices, default=1))
        costs_a_block = plan and plan.blocks == 1 and fitting[2] >= (stages or 3)
        if costs_a_block and blocks_by_registers(self._kernel) > 1 and self._is_simple(rings):
            return None
        return plan

    def _is_simple(self, rings: Sequence[Queue]) -> bool:
        """Return whether one counted loop, which runs once, makes all its copies on every trip."""
        loop, *others = self._loops
        if others or loop.parent or len(loop.latches) > 1 or not loop.bounds:
            return False
        trips, streamed = Trips(loop), (g for ring in rings if ring.streams for g in ring.groups)
        return trips.is_counted and all(
            self._cfg.dominates(parent_block(op), trips.latch) and trips.trip_code(op.operands[2:])
            for group in streamed
            for op in group.copies
        )

    def _fixed_bytes(self, fetches: Sequence[Operation]) -> int:
        """Return the most other shared memory that is in use while the rings are."""
        own = {op.operands[0] if isinstance(op, tile.CopyOp) else op.results[0] for op in fetches}
        blocks = [parent_block(op) for op in fetches]
        blocks += (parent_block(user) for value in own for user in users(value))
        during = {*reachable(blocks, self._cfg.predecessors.__getitem__)}
        live, most = liveness(self._kernel), 0
        for op in self._ops:
            if op.parent in during and own.isdisjoint((*op.operands, *op.results)):
                if size := bytes_of(op):
                    # A product that is waited for late may hold its buffers to its block's end.
                    earlier = takewhile(partial(operator.is_not, op), parent_block(op).ops)
                    held = (v for dot in earlier if type(dot) is tile.DotOp for v in dot.buffers)
                    others = {*live.live_after(op), *held} - own - {*op.results}
                    buffers = (v for v in others if isinstance(v.type, tile.BufferType))
                    most = max(most, size + sum(tile.buffer_of(v).nbytes for v in buffers))
        return most + bytes_outside_arena(self._kernel) + _RESERVED_BYTES

    def _count_stages(self, rings: Sequence[Queue], blocks: int) -> None:
        (room, size), stages = self._room(rings, blocks), options_of(self._kernel).stages
        if not stages or self._kernel.shadows:  # a derivative loads more than its kernel
            enough = max(-(-_BYTES_IN_FLIGHT // (blocks * size)), _USUAL_STAGES)
            stages = max(min(stages or enough, room // size, _MOST_STAGES), 2)
        room -= stages * size
        for ring in rings:
            if ring.streams:
                ring.stages = stages
            elif any(group.loop for group in ring.groups) and ring.stage_bytes <= room:
                ring.stages, room = 2, room - ring.stage_bytes

    def _fork(self, plan: RegisterPlan, declarations: Sequence[Operation]) -> bool:
        """Move the claims and the copies to the producer's blocks. Return whether any multicast."""
        kernel, entry = self._kernel, self._kernel.entry
        ops = Cfg(kernel.body).operations()
        copies = [op for op in ops if isinstance(op, tile.ClaimOp | tile.TmaOp)]
        code = ProducerSlice(kernel, self._aliasing)
        is_complete = code.add(copies)
        assert is_complete
        has_all_checks = code.add_checks(copies)
        names = "consumer", "producer", "produced", "idle"
        consumer, producer, done, idle = map(named_block, names)
        kernel.body.add_block([producer, done, idle])
        start = code.emit(done)
        for op in reversed(copies):
            edit.erase(op)
        shared = mark_multicasts(start) if options_of(kernel).cluster == 2 else []
        kernel.body.insert_block_after(consumer, entry)
        out = TileBuilder(consumer, kernel.location)
        out.tile_op(tile.RoleOp, registers=plan.consumer if plan.producer else 0)
        consumer.add_ops([edit.detach(op) for op in [*entry.ops] if op not in declarations])
        out.block, skips = entry, bool(shared) or not has_all_checks
        fork = out.tile_op(tile.ForkOp, [], [mir.BOOL], warps=plan.warps, skips_checks=skips)
        entry.add_op(mir.CondBrOp.branch_on(fork.result, [producer, consumer], out.location))
        out.block = producer
        role = out.tile_op(tile.RoleOp, [], [mir.BOOL], registers=plan.producer)
        producer.add_op(mir.CondBrOp.branch_on(role.result, [start, idle], out.location))
        out.block = done
        for ring in shared:
            out.tile_op(tile.CloseOp, [ring])
        for block in done, idle:
            TileBuilder(block, out.location).emit(mir.ReturnOp)
        # Bands would number the blocks of a cluster apart.
        kernel.attributes.pop(mir.BANDS if shared else "cluster", None)
        if plan.limit:
            kernel.attributes["max_registers"] = attribute(plan.limit)
        edit.erase_unreachable_blocks(kernel.body)
        edit.erase_dead_ops(kernel)
        return bool(shared)


def _fix_block_size(kernel: mir.FuncOp) -> None:
    """Have `block_dim.x` count only the consumers."""
    for op in [*kernel.operations()]:
        if isinstance(op, mir.CoordinateOp) and op.which.data == "block_dim.x":
            with inserting_before(op) as out:
                threads = out.constant(32 * warps_of(kernel))
            edit.replace(op, threads)
