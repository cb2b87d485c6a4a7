"""Has a warp of its own, the producer, start a kernel's copies by TMA.

The producer runs a slice of the whole kernel, as far ahead of the other warps as the rings allow.
So a ring runs on from one loop to the next and across the trips of an outer loop, and its copies
may depend on branches and on numbers from memory.
"""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block, successors, terminator
from tenorite.analysis.queries.liveness import liveness
from tenorite.analysis.queries.loops import Loop, failing_blocks, loops
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.builder import attribute, named_block
from tenorite.ir.effects import effects_of
from tenorite.passes import edit
from tenorite.passes.context import remark
from tenorite.passes.gate import should_rewrite
from tenorite.passes.tile.aliasing import Aliasing
from tenorite.passes.tile.builder import TileBuilder, inserting_before, users
from tenorite.passes.tile.hardware import OFF, Hardware, options_of, warps_of
from tenorite.passes.tile.memory import bytes_of, bytes_outside_arena
from tenorite.passes.tile.occupancy import (
    RegisterPlan,
    blocks_by_registers,
    plan_registers,
    registers_needed,
)
from tenorite.passes.tile.pipelining.exits import hoist_checks, split_edge, split_exits
from tenorite.passes.tile.pipelining.feeds import (
    as_copy,
    buffer_for,
    claim_and_fill,
    clear_padding,
    erase_copy,
    is_awaited,
    readers_of,
    reuse_copies,
    sizes_read,
)
from tenorite.passes.tile.pipelining.multicast import share_copies
from tenorite.passes.tile.pipelining.overlap import Deferral, leave_in_flight, take_turns
from tenorite.passes.tile.pipelining.slicing import ProducerSlice
from tenorite.passes.tile.pipelining.trips import Trips
from tenorite.passes.tile.products import can_copy

_RESERVED_BYTES = 1024
"""The shared memory that is left for mbarriers and small reductions."""
_USUAL_STAGES, _MOST_STAGES, _BYTES_IN_FLIGHT = 4, 8, 192 * 1024
"""A ring has more than the usual stages only until a multiprocessor's rings hold so many bytes."""
_SMALL_LOAD_BYTES = 2048
"""A load in a loop that TMA cannot make is left to the consumers, if it is no larger than this."""


@dataclass(eq=False)
class _Ring:
    """A queue of stages, which groups of copies share if none is held while another is."""

    footprints: tuple[tuple[int, int], ...]
    streams: bool
    """Whether innermost loops fill it. Otherwise it holds operands that they keep."""
    groups: list["_Group"]
    stages: int = 1

    @property
    def stage_bytes(self) -> int:
        return sum(nbytes for nbytes, _ in self.footprints)


@dataclass(eq=False)
class _Group:
    """The copies that fill one stage together."""

    copies: list[tile.CopyOp]
    anchor: Operation
    """The op before which the consumers wait for the stage."""
    loop: Loop | None


def specialise(ctx: Context, kernel: mir.FuncOp) -> bool:
    """Give a kernel a producer, if it has loops to feed and TMA can feed all of them."""
    options, hardware = options_of(kernel), Hardware.of(kernel)
    is_allowed = options.producer and not options.debug and "producer" not in OFF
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
        if any(isinstance(op, tile.CopyOp) or not _is_small(op) for op in left):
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
        copies = [as_copy(op) if isinstance(op, tile.LoadOp) else op for op in fetches]
        rings = self._share_rings(self._group(reuse_copies(copies, self._cfg, self._streams)))
        if not (plan := self._plan(rings, needed, any(wanted.values()))):
            return False
        self._count_stages(rings, plan.blocks)
        for loop in self._loops:
            if loop.bounds and len(loop.latches) == 1 and (trips := Trips(loop)).is_counted:
                hoist_checks(trips, self._cfg)
        exits = {loop: split_exits(loop) for loop in self._loops}
        self._shared = TileBuilder(Block(), self._kernel.location)
        self._connect(rings, exits)
        self._fork(plan)
        edit.erase_dead_ops(self._kernel)
        stages = max(ring.stages for ring in rings if ring.streams)
        for loop in self._loops:
            text = f"this loop is pipelined by TMA, in {stages} stages, from a producer warp"
            text += ", with multicast" * bool(self._shared_rings)
            if 0 < wanted[loop] <= plan.consumer and deferrals[loop].apply(exits[loop]):
                text += "; its last product overlaps the next iteration"
            else:
                take_turns(self._kernel, loop)
            remark(self._ctx, terminator(loop.header), text)
        return True

    def _room(self, rings: Sequence[_Ring], blocks: int) -> tuple[int, int]:
        """Return the bytes that are left for the rings that stream, and those of one stage."""
        kept = sum(ring.stage_bytes for ring in rings if not ring.streams)
        size = sum(ring.stage_bytes for ring in rings) - kept
        return self._hardware.bytes_for(blocks) - self._fixed - kept, size

    def _plan(
        self, rings: Sequence[_Ring], needed: int | None, defers: bool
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

    def _is_simple(self, rings: Sequence[_Ring]) -> bool:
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
                    others = {*live.live_after(op)} - own - {*op.results}
                    buffers = (v for v in others if isinstance(v.type, tile.BufferType))
                    most = max(most, size + sum(tile.buffer_of(v).nbytes for v in buffers))
        return most + bytes_outside_arena(self._kernel) + _RESERVED_BYTES

    def _group(self, copies: Iterable[Operation]) -> list[_Group]:
        """Put the copies together that have the same first and last readers in their own block."""
        groups: dict[tuple[Operation, ...], _Group] = {}
        for copy in copies:
            assert isinstance(copy, tile.CopyOp)
            block, readers = parent_block(copy), readers_of(copy)
            key: tuple[Operation, ...] = (copy,)
            if readers and all(op.parent is block for op in readers):
                readers.sort(key=block.get_operation_index)
                key = readers[0], readers[-1]
            groups.setdefault(key, _Group([], key[0], self._loop_of[block])).copies.append(copy)
        return [*groups.values()]

    def _share_rings(self, groups: Sequence[_Group]) -> list[_Ring]:
        live, rings = liveness(self._kernel), list[_Ring]()

        def is_held(group: _Group, other: _Group) -> bool:
            return any(live.is_live_after(copy.buffer, other.anchor) for copy in group.copies)

        def is_optional(group: _Group) -> bool:
            block, latches = (parent_block(group.anchor), group.loop.latches if group.loop else ())
            return not any(self._cfg.dominates(block, latch) for latch in latches)

        def can_share(a: _Group, b: _Group) -> bool:
            if a.anchor.parent is b.anchor.parent or is_held(a, b) or is_held(b, a):
                return False
            return a.loop is not b.loop or (is_optional(a) and is_optional(b))

        for group in groups:
            group.copies.sort(key=_footprint)
            key = tuple(map(_footprint, group.copies)), group.loop in self._loops
            alike = (ring for ring in rings if (ring.footprints, ring.streams) == key)
            if ring := next((r for r in alike if all(can_share(group, g) for g in r.groups)), None):
                ring.groups.append(group)
            else:
                rings.append(_Ring(*key, [group]))
        return rings

    def _count_stages(self, rings: Sequence[_Ring], blocks: int) -> None:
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

    def _connect(self, rings: Sequence[_Ring], exits: dict[Loop, list[Block]]) -> None:
        """Put each stage's copies, the wait for it and its release among the consumers' ops."""
        shared, views = self._shared, dict[_Group, list[SSAValue]]()
        made = [shared.tile_op(tile.RingOp, [], [tile.RingType(r.stages)]).result for r in rings]
        ring_of = {g: value for r, value in zip(rings, made, strict=True) for g in r.groups}
        stages_of: dict[SSAValue, SSAValue] = {}
        for ring in rings:
            buffers = []
            for copy in ring.groups[0].copies:
                shared.location = copy.location
                staged = tile.buffer_of(copy.buffer)._replace(stages=ring.stages)
                buffers.append(shared.tile_op(tile.BufferOp, [], [tile.BufferType(staged)]).result)
            for group in ring.groups:
                views[group] = _pop(group, ring_of[group], buffers)
                stages_of |= zip(views[group], buffers, strict=True)
        edit.splice_before(self._kernel.entry.first_op, shared.block)
        self._declared = [*made, *dict.fromkeys(stages_of.values())]
        kept = set[_Group]()
        for loop in self._loops:
            own = [g for g in views if g.loop is loop and g.anchor not in g.copies]
            ready = {view: stages_of[view] for group in own for view in views[group]}
            dots = leave_in_flight(self._kernel, loop, exits[loop], ready)
            for group in own:
                if any(op in dots for view in views[group] for op in users(view)):
                    kept.add(group)
                    with inserting_before(terminator(exits[loop][0])) as out:
                        out.tile_op(tile.DrainOp, [ring_of[group], *map(ready.get, views[group])])  # type: ignore[list-item]
        places = {group: _ends_of(self._kernel, values) for group, values in views.items()}
        edges: dict[tuple[Block, int], Block] = {}
        for group, ends in places.items():
            readers = (op for view in views[group] for op in users(view))
            fence = any(
                getattr(op, "unit", "") != "wgmma" and type(op) not in (tile.SettleOp, tile.ClearOp)
                for op in readers
            )
            for end in ends:
                if isinstance(end, tuple) and end not in edges:
                    target = successors(end[0])[end[1]]
                    edges[end] = target if target.has_one_use() else split_edge(*end)
                anchor = edges[end].first_op if isinstance(end, tuple) else end.next_op
                with inserting_before(anchor) as out:
                    keep = int(group in kept)
                    out.tile_op(tile.ReleaseOp, [ring_of[group]], keep=keep, fence=fence)

    def _fork(self, plan: RegisterPlan) -> None:
        """Move the claims and the copies to the producer's own copy of the blocks."""
        kernel, entry = self._kernel, self._kernel.entry
        ops = Cfg(kernel.body).operations()
        copies = [op for op in ops if isinstance(op, tile.ClaimOp | tile.TmaOp)]
        code = ProducerSlice(kernel, self._aliasing)
        is_complete = code.add(copies)
        assert is_complete
        skips_checks = not code.add_checks(copies)
        consumer, producer, done = map(named_block, ("consumer", "producer", "produced"))
        kernel.body.add_block([producer, done])
        start = code.emit(done)
        blocks = options_of(kernel).cluster or 1
        self._shared_rings = share_copies(start, blocks) if blocks > 1 else []
        for op in reversed(copies):
            edit.erase(op)
        kernel.body.insert_block_after(consumer, entry)
        out = TileBuilder(consumer, kernel.location)
        out.tile_op(tile.RoleOp, registers=plan.consumer if plan.producer else 0)
        declared = {value.owner for value in self._declared}
        consumer.add_ops([edit.detach(op) for op in [*entry.ops] if op not in declared])
        out.block = entry
        fork = out.tile_op(
            tile.ForkOp,
            [],
            [mir.BOOL],
            warps=plan.warps,
            skips_checks=skips_checks or bool(self._shared_rings),
        )
        entry.add_op(mir.CondBrOp.branch_on(fork.result, [producer, consumer], out.location))
        out.block = producer
        role = out.tile_op(tile.RoleOp, [], [mir.BOOL], registers=plan.producer)
        kernel.body.add_block(idle := named_block("idle"))
        producer.add_op(mir.CondBrOp.branch_on(role.result, [start, idle], out.location))
        out.block = done
        for ring in self._shared_rings:
            out.tile_op(tile.CloseOp, [ring])
        for out.block in done, idle:
            out.emit(mir.ReturnOp)
        # Bands would number the blocks of a cluster apart.
        kernel.attributes.pop(mir.BANDS if self._shared_rings else "cluster", None)
        for op in [*kernel.operations()]:
            if isinstance(op, mir.CoordinateOp) and op.which.data == "block_dim.x":
                with inserting_before(op) as out:
                    threads = out.constant(32 * warps_of(kernel))
                edit.replace(op, threads)
        if plan.limit:
            kernel.attributes["max_registers"] = attribute(plan.limit)
        edit.erase_unreachable_blocks(kernel.body)


def _footprint(copy: tile.CopyOp) -> tuple[int, int]:
    """Return the size of a copy's buffer, and that of its rows, which decides its alignment."""
    buffer = tile.buffer_of(copy.buffer)
    return buffer.nbytes, buffer.swizzle.panel_bytes


def _is_small(op: Operation) -> bool:
    contents = tile.tile_of(op.results[0])
    return contents.size * contents.element.size <= _SMALL_LOAD_BYTES


def _pop(group: _Group, ring: SSAValue, buffers: Sequence[SSAValue]) -> list[SSAValue]:
    """Replace a group's copies with a claim, copies by TMA and a pop. Return their new buffers."""
    views = []
    with inserting_before(group.anchor) as out:
        boxes, buffers = [copy.operands[1:] for copy in group.copies], [*buffers]
        for n, copy in enumerate(group.copies):
            own = tile.buffer_of(copy.buffer)._replace(stages=tile.buffer_of(buffers[n]).stages)
            if own != tile.buffer_of(buffers[n]):
                buffers[n] = out.tile_op(tile.RecastOp, [buffers[n]], [tile.BufferType(own)]).result
        runs, sizes = out.constant(1, mir.BOOL), [*map(sizes_read, group.copies)]
        claim_and_fill(out, ring, runs, group.copies, buffers, boxes, sizes)
        stage = out.tile_op(tile.PopOp, [ring], [tile.STAGE]).result
        for copy, buffer, read in zip(group.copies, buffers, sizes, strict=True):
            views.append(out.tile_op(tile.StageOp, [buffer, stage], [copy.buffer.type]).result)
            clear_padding(out, copy, views[-1], read)
    for copy, view in zip(group.copies, views, strict=True):
        old = copy.buffer
        erase_copy(copy)
        edit.replace(old.owner, view)  # type: ignore[arg-type]
    return views


def _ends_of(kernel: mir.FuncOp, views: Sequence[SSAValue]) -> list[Operation | tuple[Block, int]]:
    """Return the ops after which, and the edges on which, a stage stops being in use."""
    cfg = Cfg(kernel.body)
    failing, home = failing_blocks(cfg), parent_block(views[0].owner)  # type: ignore[arg-type]
    uses = {op for view in views for op in (view.owner, *users(view))}

    def earlier(block: Block) -> list[Block]:
        return [] if block is home else cfg.predecessors[block]

    holding = {*reachable((parent_block(op) for op in uses), earlier)}  # type: ignore[arg-type]
    ends: list[Operation | tuple[Block, int]] = []
    for block in (b for b in cfg.reverse_postorder if b in holding and b not in failing):
        targets = successors(block)
        leaving = [n for n, target in enumerate(targets) if target not in holding - {home}]
        if len(leaving) == len(targets):
            ends.append(next(op for op in reversed(block.ops) if op in uses))
        else:
            ends += ((block, n) for n in leaving if targets[n] not in failing)
    return ends
