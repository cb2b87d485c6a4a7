"""The block's barrier."""

from tenorite.simulator.engine import sync_edges
from tenorite.simulator.engine.faults import fail_with
from tenorite.simulator.engine.native import nth, routine
from tenorite.simulator.engine.queue import wake
from tenorite.simulator.engine.state import AT_BARRIER, SPLIT_BARRIER, Block, Thread, sim
from tenorite.simulator.engine.vector_clocks import clock_of, join, tick


@routine
def barrier(site: int) -> None:
    thread = sim.current
    block = thread.block
    if not block.arrived:
        block.first_arrival = thread
    elif sim.finds_barriers and (first := block.first_arrival).site != site:
        fail_with(SPLIT_BARRIER, site, 0, first.id, first.site)
    thread.status, thread.site = AT_BARRIER, site
    block.arrived += 1
    count_in(thread)


def count_in(thread: Thread) -> None:
    """A thread has arrived or returned, and may be the last that the others wait for."""
    block = thread.block
    if thread.known:
        block.pooled = join(block.pooled, thread.known)
    if block.arrived and block.arrived == block.unfinished:
        _release(block)


def _release(block: Block) -> None:
    block.arrived, block.block_synced = 0, tick()
    if hands_over := sim.finds_races and (sim.fenced or sim.published):
        _gather(block)
    for index in range(sim.block_size):
        thread = nth(block.threads, index, Thread.SIZE)
        if thread.status == AT_BARRIER:
            thread.known = block.pooled
            if hands_over:
                sync_edges.take(thread)
            wake(thread)


@routine
def _gather(block: Block) -> None:
    everyone = True
    for index in range(sim.block_size):
        thread = nth(block.threads, index, Thread.SIZE)
        everyone &= sync_edges.is_fenced(thread) or not thread.accesses
    sync_edges.begin()
    if everyone and sim.fenced:  # the usual case, and one entry in place of a thousand
        sim.met_fenced = clock_of(block.threads.id, block.pooled, 0, 0, block.block_synced)
    for index in range(sim.block_size):
        sync_edges.bring(nth(block.threads, index, Thread.SIZE), not everyone)
