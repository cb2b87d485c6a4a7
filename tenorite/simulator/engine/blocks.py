"""The beginning and end of blocks and threads. Their records are used again."""

from typing import Any

from tenorite.simulator.engine.arena import allocate, empty
from tenorite.simulator.engine.barriers import count_in
from tenorite.simulator.engine.native import NULL, WORD, clear, nth, peek, poke, routine
from tenorite.simulator.engine.queue import wake
from tenorite.simulator.engine.races import forget_all
from tenorite.simulator.engine.state import (
    DONE,
    THREAD_BITS,
    Block,
    Cell,
    Moment,
    Thread,
    Warp,
    sim,
)
from tenorite.simulator.engine.warps import after_exit

THREAD_INDEX, BLOCK_SHAPE, BLOCK_INDEX, GRID_SHAPE, LANE = range(5)

_THREAD_BYTES = Thread.SIZE + 2 * Moment.SIZE


def bytes_for_block(threads: int, storage: int) -> int:
    return Block.SIZE + threads * _THREAD_BYTES + 32 * Warp.SIZE + storage + 16


def _new_block() -> Block:
    block: Block = allocate(sim.heap, bytes_for_block(sim.block_size, sim.storage_size))
    block.warps = nth(block, 1, Block.SIZE)
    block.threads = nth(block.warps, 32, Warp.SIZE)
    block.storage = nth(block.threads, sim.block_size, _THREAD_BYTES) + 15 & -16
    block.older, sim.blocks = sim.blocks, block
    return block


@routine
def admit() -> None:
    """Start the next block."""
    if not sim.resident and not sim.published:
        empty(sim.clock_heap)  # only finished threads can have held these clocks
    if block := sim.free_blocks:
        sim.free_blocks = block.next_free
        clear(block.warps, 32 * Warp.SIZE + sim.block_size * _THREAD_BYTES)
        clear(block.storage, sim.first_shared_cell)
    else:
        block = _new_block()
    block.number, block.unfinished = sim.started, sim.block_size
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
    if not block.unfinished:
        for offset in range(sim.first_shared_cell, sim.storage_size, Cell.SIZE):
            cell = nth(block.storage, offset, 1)
            if cell.reads or cell.writes or cell.signal:
                forget_all(cell)
        block.next_free, sim.free_blocks = sim.free_blocks, block
        sim.resident -= 1
        sim.age = sim.futile = 0


@routine
def dynamic_shared_size() -> int:
    return sim.dynamic_shared


@routine
def coordinate(which: int, axis: int) -> int:
    thread = sim.current
    if which == LANE:
        return thread.id & 31
    in_block = which <= BLOCK_SHAPE
    sizes = sim.block_shape if in_block else sim.grid
    size = peek(sizes + axis * WORD, WORD)
    if which in (BLOCK_SHAPE, GRID_SHAPE):
        return size
    index = thread.id & (1 << THREAD_BITS) - 1 if in_block else thread.block.number
    for inner in range(axis):
        index //= peek(sizes + inner * WORD, WORD)
    return index if index < size else index % size
