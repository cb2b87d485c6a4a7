"""Memory that lasts until the launch ends."""

from typing import Any

from tenorite.simulator.engine.faults import note
from tenorite.simulator.engine.native import WORD, peek, poke, reserve, routine, unreserve
from tenorite.simulator.engine.state import OUT_OF_MEMORY, Arena, sim

CHUNK = 1 << 20
_HEADER = 2 * WORD


@routine
def allocate(arena: Arena, size: int) -> Any:
    """Zeroed memory, on a 16-byte boundary."""
    size = (size + 15) & -16
    if arena.top + size > arena.end:
        wanted = _HEADER + max(size, CHUNK)
        used = sim.heap.reserved + sim.clock_heap.reserved
        chunk = reserve(wanted) if used + wanted <= sim.memory_limit else 0
        if not chunk:
            note(sim.failure, OUT_OF_MEMORY, 0, 0, used + wanted)
            sim.quantum = 0
            sim.spare += size
            return sim.spare - size
        poke(chunk, WORD, arena.chunks)
        arena.chunks, arena.top, arena.end = chunk, chunk + _HEADER, chunk + wanted
        arena.reserved += wanted
    arena.top += size
    return arena.top - size


@routine
def empty(arena: Arena) -> None:
    while chunk := arena.chunks:
        arena.chunks = peek(chunk, WORD)
        unreserve(chunk)
    arena.top = arena.end = arena.reserved = 0
