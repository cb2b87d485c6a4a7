"""Edits at the edges of a loop, which every kind of pipeline needs."""

from xdsl.ir import Block

from tenorite.analysis.cfg import Cfg, parent_block, terminator
from tenorite.analysis.edges import branch_trait, outgoing_edges
from tenorite.analysis.queries.loops import Loop
from tenorite.dialects import mir
from tenorite.ir.builder import named_block
from tenorite.passes import edit
from tenorite.passes.tile.builder import TileBuilder, inserting_before
from tenorite.passes.tile.pipelining.feeds import end_of_code
from tenorite.passes.tile.pipelining.trips import Trips


def split_edge(source: Block, index: int) -> Block:
    """Put a block on one of a block's outgoing edges, and return it."""
    branch = terminator(source)
    edges = [*outgoing_edges(branch)]
    target, operands = edges[index]
    assert source.parent is not None
    source.parent.insert_block_before(block := named_block("drain"), target)
    TileBuilder(block, branch.location).branch(target, *operands)
    passed = [() if n == index else old for n, (_, old) in enumerate(edges)]
    branch.successors[index] = block
    branch_trait(branch).set_arguments(branch, passed)
    return block


def split_exits(loop: Loop) -> list[Block]:
    """Give each edge that leaves a loop a block, unless it leads to a failed check."""
    return [
        split_edge(source, index)
        for source in loop.blocks
        for index, target in enumerate([*terminator(source).successors])
        if target not in loop.blocks and target not in loop.failing
    ]


def ends_at_its_test(loop: Loop) -> bool:
    """Return whether only the header's test, or a failed check, leaves a loop."""
    return all(e.source is loop.header for e in loop.exits if e.target not in loop.failing)


def hoist_checks(trips: Trips, cfg: Cfg) -> None:
    """Make the checks that every trip repeats before any copy has started."""
    for op in trips.loop.operations() if ends_at_its_test(trips.loop) else ():
        is_check = isinstance(op, mir.AssertOp) and op.parent in trips.loop.blocks
        if is_check and cfg.dominates(parent_block(op), trips.latch):
            if code := trips.invariant_code(op.operands):
                with inserting_before(end_of_code(trips.preheader)) as out:
                    out.location = op.location
                    runs = trips.runs(out, trips.first_counters(out, 0))
                    copy = op.clone(code.emit(out))
                    is_skipped = out.value(mir.NotOp, mir.BOOL, runs)
                    copy.operands[0] = out.binary(mir.OrOp, is_skipped, copy.operands[0])
                    out.block.add_op(copy)
                edit.erase(op)
