"""Pipelines copies by `cp.async`, in a ring that a barrier in each trip protects."""

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from tenorite.analysis.cfg import terminator
from tenorite.analysis.edges import branch_trait, outgoing_edges
from tenorite.dialects import mir, tile
from tenorite.passes.tile.builder import TileBuilder, inserting_before
from tenorite.passes.tile.hoisting import guard
from tenorite.passes.tile.pipelining.feeds import (
    Feed,
    redirect,
    stage_of,
)
from tenorite.passes.tile.pipelining.trips import Trips

_MOST_PENDING = 7


def pipeline_by_groups(
    trips: Trips, exits: Sequence[Block], feeds: Sequence[Feed], stages: int, distance: int
) -> None:
    """Keep `distance` groups of `cp.async` in flight."""

    def start(out: TileBuilder, counters: dict[SSAValue, SSAValue], stage: SSAValue) -> None:
        runs = trips.runs(out, counters)
        for feed in feeds:
            values = feed.code.emit(out, counters) | {feed.copy.buffer: stage_of(out, feed, stage)}
            guard(out, copy := feed.copy.clone(values), runs)
            out.block.add_op(copy)
        out.tile_op(tile.CommitOp)

    entering, back, header = (
        terminator(trips.preheader),
        terminator(trips.latch),
        trips.loop.header,
    )
    with inserting_before(entering) as out:
        for trip in range(distance):
            start(out, trips.first_counters(out, trip), out.constant(trip, tile.STAGE))
        first = [out.constant(n, tile.STAGE) for n in (0, distance)]
    current, free = (header.insert_arg(tile.STAGE, len(header.args)) for _ in first)
    current.name_hint, free.name_hint = "stage", "free_stage"
    buffers = [feed.stages for feed in feeds]
    with inserting_before(feeds[0].copy) as out:
        out.tile_op(tile.AwaitOp, buffers, pending=min(distance - 1, _MOST_PENDING))
        start(out, trips.later_counters(out, distance), free)
        for feed in feeds:
            redirect(feed.copy, stage_of(out, feed, current))
    with inserting_before(back) as out:
        # With a remainder here, LLVM would make dozens of induction variables.
        zero = out.constant(0, tile.STAGE)
        following = [
            out.select(out.compare("eq", n, stages - 1), zero, out.binary(mir.AddOp, n, 1))
            for n in (current, free)
        ]
    for branch, values in (entering, first), (back, following):
        edges = [[*old, *values * (target is header)] for target, old in outgoing_edges(branch)]
        branch_trait(branch).set_arguments(branch, edges)
    for block in exits:
        with inserting_before(terminator(block)) as out:
            out.tile_op(tile.AwaitOp, buffers)
