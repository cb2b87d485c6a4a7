"""A bump allocator for memory that lasts until the launch ends."""

from typing import Any

from tenorite.simulator.engine.faults import OUT_OF_MEMORY, record_fault
from tenorite.simulator.engine.native import WORD, calloc, free, get_word, routine, set_word
from tenorite.simulator.engine.state import Arena, sim

_CHUNK_BYTES = 1 << 20
_HEADER_BYTES = 2 * WORD
"""A chunk starts with the address of the previous chunk, padded to 16 bytes."""


@routine
def allocate(arena: Arena, size: int) -> Any:
    """Return zeroed memory on a 16-byte boundary. If memory has run out, also end the launch."""
    size = (size + 15) & -16
    if arena.top + size > arena.end:
        chunk_size = _HEADER_BYTES + max(size, _CHUNK_BYTES)
        total = sim.heap.reserved + sim.clock_heap.reserved + chunk_size
        chunk = calloc(chunk_size) if total <= sim.memory_limit else 0
        if not chunk:
            record_fault(sim.fault, OUT_OF_MEMORY, 0, 0, total)
            sim.quantum = 0
            sim.emergency_memory += size
            return sim.emergency_memory - size
        set_word(chunk, 0, arena.chunks)
        arena.chunks, arena.top, arena.end = chunk, chunk + _HEADER_BYTES, chunk + chunk_size
        arena.reserved += chunk_size
    arena.top += size
    return arena.top - size


@routine
def free_arena(arena: Arena) -> None:
    while chunk := arena.chunks:
        arena.chunks = get_word(chunk, 0)
        free(chunk)
    arena.top = arena.end = arena.reserved = 0
