"""Sorts the copies that a producer makes into rings, and connects the consumers to those."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, defining_block, parent_block, successors, terminator
from tenorite.analysis.queries.liveness import liveness
from tenorite.analysis.queries.loops import Loop, failing_blocks
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.passes.tile.builder import inserting_before, users
from tenorite.passes.tile.pipelining.exits import split_edge
from tenorite.passes.tile.pipelining.feeds import (
    claim_and_fill,
    clear_padding,
    readers_of,
    replace_copy,
    sizes_read,
)
from tenorite.passes.tile.pipelining.overlap import leave_in_flight


@dataclass(eq=False)
class Group:
    """The copies that fill one stage together."""

    anchor: Operation
    """The op before which the consumers wait for the stage."""
    loop: Loop | None
    copies: list[tile.CopyOp] = field(default_factory=list)
    views: list[SSAValue] = field(default_factory=list)
    """The stage of each buffer, once the copies have been replaced."""


@dataclass(eq=False)
class Queue:
    """The plan of a ring, which groups of copies share if none is held while another is."""

    footprints: tuple[tuple[int, int], ...]
    streams: bool
    """Whether the loops of products fill it. Otherwise it holds operands that they keep."""
    groups: list[Group]
    stages: int = 1

    @property
    def stage_bytes(self) -> int:
        return sum(nbytes for nbytes, _ in self.footprints)


def _footprint(copy: tile.CopyOp) -> tuple[int, int]:
    """Return the size of a copy's buffer, and that of its rows, which decides its alignment."""
    buffer = tile.buffer_of(copy.buffer)
    return buffer.nbytes, buffer.swizzle.panel_bytes


def _group(copies: Iterable[tile.CopyOp], loop_of: Mapping[Block, Loop | None]) -> list[Group]:
    """Put the copies together that have the same first and last readers in their own block."""
    groups: dict[tuple[Operation, ...], Group] = {}
    for copy in sorted(copies, key=_footprint):
        block, readers = parent_block(copy), readers_of(copy)
        key: tuple[Operation, ...] = (copy,)
        if readers and all(op.parent is block for op in readers):
            readers.sort(key=block.get_operation_index)
            key = readers[0], readers[-1]
        groups.setdefault(key, Group(key[0], loop_of[block])).copies.append(copy)
    return [*groups.values()]


def plan_queues(
    kernel: mir.FuncOp,
    copies: Iterable[tile.CopyOp],
    loop_of: Mapping[Block, Loop | None],
    fed: Sequence[Loop],
) -> list[Queue]:
    """Return as few rings as will do for some copies, of which those in the `fed` loops stream."""
    cfg, live, queues = Cfg(kernel.body), liveness(kernel), list[Queue]()

    def is_optional(group: Group) -> bool:
        latches = group.loop.latches if group.loop else ()
        return not any(cfg.dominates(parent_block(group.anchor), latch) for latch in latches)

    def may_hold(group: Group, other: Group) -> bool:
        """A stage that each trip fills may be held into the next."""
        if group.loop and other.anchor.parent in group.loop.blocks and not is_optional(group):
            return True
        is_live = any(
            copy.buffer in other.anchor.operands or live.is_live_after(copy.buffer, other.anchor)
            for copy in group.copies
        )
        return is_live or group.anchor.parent is other.anchor.parent

    for group in _group(copies, loop_of):
        key = tuple(map(_footprint, group.copies)), group.loop in fed
        for queue in queues:
            is_free = not any(may_hold(group, g) or may_hold(g, group) for g in queue.groups)
            if (queue.footprints, queue.streams) == key and is_free:
                queue.groups.append(group)
                break
        else:
            queues.append(Queue(*key, [group]))
    return queues


def connect(
    kernel: mir.FuncOp, queues: Sequence[Queue], exits: Mapping[Loop, Sequence[Block]]
) -> list[Operation]:
    """Put each stage's copies, the wait for it and its release among the consumers' ops.

    Return the ops that make the rings and their buffers, at the start of the kernel.
    """
    with inserting_before(kernel.entry.first_op) as out:
        rings = [out.tile_op(tile.RingOp, [], [tile.RingType(q.stages)]).result for q in queues]
        buffers: list[list[SSAValue]] = [[] for _ in queues]
        for queue, own in zip(queues, buffers, strict=True):
            for copy in queue.groups[0].copies:
                out.location = copy.location
                staged = tile.buffer_of(copy.buffer)._replace(stages=queue.stages)
                own.append(out.tile_op(tile.BufferOp, [], [tile.BufferType(staged)]).result)
        declarations = [*out.block.ops]
    ring_of, stages_of = dict[Group, SSAValue](), dict[SSAValue, SSAValue]()
    for queue, ring, own in zip(queues, rings, buffers, strict=True):
        for group in queue.groups:
            _pop(group, ring, own)
            ring_of[group] = ring
            stages_of |= zip(group.views, own, strict=True)
    kept = set[Group]()
    for loop, blocks in exits.items():
        local = [g for g in ring_of if g.loop is loop and g.anchor not in g.copies]
        ready = {view: stages_of[view] for group in local for view in group.views}
        dots = leave_in_flight(kernel, loop, blocks, ready)
        for group in local:
            if any(op in dots for view in group.views for op in users(view)):
                kept.add(group)
                with inserting_before(terminator(blocks[0])) as out:
                    out.tile_op(tile.DrainOp, [ring_of[group], *(ready[v] for v in group.views)])
    for group, ring in ring_of.items():
        _release(kernel, group, ring, keep=int(group in kept))
    return declarations


def _pop(group: Group, ring: SSAValue, shared: Sequence[SSAValue]) -> None:
    """Replace a group's copies with a claim, copies by TMA and a pop."""
    copies, buffers = group.copies, []
    with inserting_before(group.anchor) as out:
        for copy, buffer in zip(copies, shared, strict=True):
            own = tile.buffer_of(copy.buffer)._replace(stages=tile.buffer_of(buffer).stages)
            if own != tile.buffer_of(buffer):
                buffer = out.tile_op(tile.RecastOp, [buffer], [tile.BufferType(own)]).result
            buffers.append(buffer)
        boxes, sizes = [copy.operands[1:] for copy in copies], [*map(sizes_read, copies)]
        claim_and_fill(out, ring, out.constant(1, mir.BOOL), copies, buffers, boxes, sizes)
        stage = out.tile_op(tile.PopOp, [ring], [tile.STAGE]).result
        for copy, buffer, read in zip(copies, buffers, sizes, strict=True):
            view = out.tile_op(tile.StageOp, [buffer, stage], [copy.buffer.type]).result
            clear_padding(out, copy, view, read)
            group.views.append(view)
    for copy, view in zip(copies, group.views, strict=True):
        replace_copy(copy, view)


def _release(kernel: mir.FuncOp, group: Group, ring: SSAValue, keep: int) -> None:
    """Release a stage after the op, or on the edge, where it stops being in use."""
    cfg, home = Cfg(kernel.body), defining_block(group.views[0])
    readers = {op for view in group.views for op in users(view)}
    fence = any(
        isinstance(op, tile.GetOp) or (isinstance(op, tile.DotOp) and op.unit != "wgmma")
        for op in readers
    )
    blocks = home, *map(parent_block, readers)
    holding = {*reachable(blocks, lambda b: () if b is home else cfg.predecessors[b])}
    failing, anchors = failing_blocks(cfg), list[Operation | None]()
    for block in (b for b in cfg.reverse_postorder if b in holding and b not in failing):
        targets = [*successors(block)]
        leaving = [n for n, target in enumerate(targets) if target not in holding - {home}]
        if len(leaving) == len(targets):
            uses = (
                op for op in reversed(block.ops) if op in readers or op is group.views[-1].owner
            )
            anchors.append(next(uses).next_op)
            continue
        for n in (n for n in leaving if targets[n] not in failing):
            edge = targets[n] if targets[n].has_one_use() else split_edge(block, n)
            anchors.append(edge.first_op)
    for anchor in anchors:
        with inserting_before(anchor) as out:
            out.tile_op(tile.ReleaseOp, [ring], keep=keep, fence=fence)
