"""The beginning and end of blocks and threads. Their records are used again."""

from typing import Any

from tenorite.simulator.engine.arena import allocate, empty
from tenorite.simulator.engine.async_agents import UNIT_BYTES, unit_of
from tenorite.simulator.engine.barriers import count_in
from tenorite.simulator.engine.counting_barriers import count_in_cluster
from tenorite.simulator.engine.faults import note
from tenorite.simulator.engine.native import NULL, WORD, clear, nth, peek, poke, routine
from tenorite.simulator.engine.queue import wake
from tenorite.simulator.engine.races import forget_all, site_of
from tenorite.simulator.engine.state import (
    ABANDONED,
    CHANNEL_SHIFT,
    DONE,
    NO_REGISTERS,
    PART_OF_GROUP,
    STORE_SOURCE,
    THREAD_BITS,
    Access,
    Block,
    Cell,
    Gate,
    Moment,
    Thread,
    Warp,
    sim,
)
from tenorite.simulator.engine.vector_clocks import covers
from tenorite.simulator.engine.warps import after_exit

THREAD_INDEX, BLOCK_SHAPE, BLOCK_INDEX, GRID_SHAPE, LANE, CLUSTER_RANK, CLUSTER_SIZE = range(7)

_THREAD_BYTES = Thread.SIZE + 2 * Moment.SIZE


def bytes_for_block(threads: int, storage: int) -> int:
    return Block.SIZE + threads * _THREAD_BYTES + 32 * Warp.SIZE + storage + 16


def _bytes_for_units() -> int:
    return 16 * Gate.SIZE + (sim.block_size + 31 & -32) * UNIT_BYTES


def _new_block() -> Block:
    block: Block = allocate(sim.heap, bytes_for_block(sim.block_size, sim.storage_size))
    block.warps = nth(block, 1, Block.SIZE)
    block.threads = nth(block.warps, 32, Warp.SIZE)
    block.storage = nth(block.threads, sim.block_size, _THREAD_BYTES) + 15 & -16
    if sim.has_units:
        block.gates = allocate(sim.heap, _bytes_for_units())
        block.units = nth(block.gates, 16, Gate.SIZE)
    block.older, sim.blocks = sim.blocks, block
    return block


@routine
def admit() -> None:
    """Start the next cluster."""
    if not sim.resident and not sim.published:
        empty(sim.clock_heap)  # only finished threads can have held these clocks
    cluster = sim.started // sim.cluster_size
    leader = last = _start_block(_number_of(cluster, 0))
    leader.leader, leader.rank, leader.blocks_left = leader, 0, sim.cluster_size
    for rank in range(1, sim.cluster_size):
        block = _start_block(_number_of(cluster, rank))
        block.leader, block.rank, last.next_peer, last = leader, rank, block, block
    if sim.has_units:
        leader.gates.expected = leader.gates.missing = sim.cluster_size * sim.block_size


def _number_of(cluster: int, rank: int) -> int:
    """A block's, in the grid."""
    if sim.cluster_size == 1:
        return cluster
    number, stride = 0, 1
    for at in range(0, 3 * WORD, WORD):
        size, part = peek(sim.grid + at, WORD), peek(sim.cluster_shape + at, WORD)
        number += (cluster % (size // part) * part + rank % part) * stride
        cluster, rank, stride = cluster // (size // part), rank // part, stride * size
    return number


@routine
def _start_block(number: int) -> Block:
    if block := sim.free_blocks:
        sim.free_blocks = block.next_free
        clear(block.warps, 32 * Warp.SIZE + sim.block_size * _THREAD_BYTES)
        clear(block.storage, sim.first_shared_cell)
        if sim.has_units:
            clear(block.gates, _bytes_for_units())
    else:
        block = _new_block()
    block.number, block.unfinished = number, sim.block_size
    block.next_peer, block.register_debt = NULL, 0
    block.block_synced, block.pooled = 0, NULL
    moments = nth(block.threads, sim.block_size, Thread.SIZE)
    for index in range(sim.block_size):
        thread, warp = (
            nth(block.threads, index, Thread.SIZE),
            nth(block.warps, index >> 5, Warp.SIZE),
        )
        thread.id, thread.block, thread.warp = block.number << THREAD_BITS | index, block, warp
        thread.block_fence = nth(moments, 2 * index, Moment.SIZE)
        thread.device_fence = nth(moments, 2 * index + 1, Moment.SIZE)
        warp.lanes = warp.lanes or thread
        warp.existing = warp.alive = warp.alive | 1 << (index & 31)
        wake(thread)
    sim.started += 1
    sim.resident += 1
    sim.live += sim.block_size
    sim.idle = sim.age = sim.futile = 0
    sim.chores += sim.storage_size
    return block


def give_workspace(thread: Thread) -> None:
    if reused := sim.free_workspaces:
        sim.free_workspaces = peek(reused, WORD)
        clear(reused, sim.workspace_size)
    sim.chores += sim.workspace_size
    thread.workspace = reused or allocate(sim.heap, sim.workspace_size)


@routine
def new_frame(size: int, alignment: int) -> Any:
    """Memory for the running thread's coroutine."""
    if reused := sim.free_frames:
        sim.free_frames = peek(reused, WORD)
    sim.current.frame = reused or allocate(sim.heap, size + alignment) + alignment - 1 & -alignment
    return sim.current.frame


@routine
def finish() -> None:
    """The running thread has returned."""
    sim.current.status = DONE


def retire(thread: Thread) -> None:
    poke(thread.frame, WORD, sim.free_frames)
    poke(thread.workspace, WORD, sim.free_workspaces)
    sim.free_frames, sim.free_workspaces = thread.frame, thread.workspace
    block = thread.block
    sim.live -= 1
    block.unfinished -= 1
    thread.warp.alive &= ~(1 << (thread.id & 31))
    after_exit(thread.warp)
    count_in(thread)
    if sim.has_units:
        count_in_cluster(block, thread.known, True)
    if not block.unfinished:
        _end_block(block)


def _end_block(block: Block) -> None:
    for offset in range(sim.first_shared_cell, sim.storage_size, Cell.SIZE):
        cell = nth(block.storage, offset, 1)
        if cell.reads or cell.writes or cell.signal:
            if sim.has_units:
                _check_over(cell.reads, block)
                _check_over(cell.writes, block)
                if cell.signal:
                    _check_over(cell.signal.atomic_reads, block)
                    _check_over(cell.signal.atomic_writes, block)
            forget_all(cell)
    if sim.has_units:
        _check_groups(block)
    if block.register_debt > 0:
        note(sim.failure, NO_REGISTERS, block.borrower, block.borrower_site, 0)
    sim.resident -= 1
    sim.age = sim.futile = 0
    block = block.leader
    block.blocks_left -= 1
    if not block.blocks_left:
        while block:
            block.next_free, sim.free_blocks, block = sim.free_blocks, block, block.next_peer


@routine
def _check_groups(block: Block) -> None:
    """Each thread has made as many of a warpgroup's operations as the other 127."""
    for index in range(sim.block_size):
        unit, other = unit_of(block, index), index & -128 | index + 1 & 127
        if unit.group_ops > (unit_of(block, other).group_ops if other < sim.block_size else 0):
            thread = block.number << THREAD_BITS | index
            note(sim.failure, PART_OF_GROUP, thread, unit.group_site, other)


@routine
def _check_over(access: Access, block: Block) -> None:
    """A block must outlast what TMA and other blocks do with its shared memory."""
    while access:
        channel, by = divmod(access.by, 1 << CHANNEL_SHIFT)
        if channel >= STORE_SOURCE or by >> THREAD_BITS != block.number:
            if not (block.pooled and covers(block.pooled, access)):
                note(sim.failure, ABANDONED, by, site_of(access), 0)
        access = access.earlier


@routine
def dynamic_shared_size() -> int:
    return sim.dynamic_shared


@routine
def coordinate(which: int, axis: int) -> int:
    thread = sim.current
    if which == LANE:
        return thread.id & 31
    if which >= CLUSTER_RANK:
        return thread.block.rank if which == CLUSTER_RANK else sim.cluster_size
    in_block = which <= BLOCK_SHAPE
    sizes = sim.block_shape if in_block else sim.grid
    size = peek(sizes + axis * WORD, WORD)
    if which in (BLOCK_SHAPE, GRID_SHAPE):
        return size
    index = thread.id & (1 << THREAD_BITS) - 1 if in_block else thread.block.number
    for inner in range(axis):
        index //= peek(sizes + inner * WORD, WORD)
    return index if index < size else index % size
