"""A kernel's loads and stores."""

from typing import Any

from tenorite.simulator.engine.faults import fail, note
from tenorite.simulator.engine.native import NULL, clear, nth, peek, poke, routine
from tenorite.simulator.engine.races import cell_at, on_read, on_write, owner_of
from tenorite.simulator.engine.state import (
    ABANDONED,
    GLOBAL,
    OFFSET_BITS,
    SHARED,
    UNWRITTEN,
    WILD_ACCESS,
    Region,
    sim,
)


def offset_of(pointer: int) -> int:
    return pointer & (1 << OFFSET_BITS) - 1


def region_of(pointer: int, size: int, site: int) -> Any:
    """The region that an access is in; or NULL if it must not happen."""
    if sim.failure.fault:
        return NULL
    sim.current.accesses += 1
    # The kernel has checked its indices already. This guards the process against our own faults.
    if 0 < (number := pointer >> OFFSET_BITS) <= sim.region_count:
        region = nth(sim.regions, number - 1, Region.SIZE)
        if region.peer_rank and not owner_of(region).unfinished:
            fail(ABANDONED, site, pointer)
        elif offset_of(pointer) + size <= region.extent and not pointer & size - 1:
            return region
    fail(WILD_ACCESS, site, pointer)
    return NULL


def _origin(region: Region) -> int:
    if region.space == GLOBAL:
        return 0
    return owner_of(region).storage if region.space == SHARED else sim.current.workspace


def ones(size: int) -> int:
    return (1 << 8 * size) - 1


def held(region: Region, offset: int, size: int) -> int:
    return peek(_origin(region) + region.data + offset, size)


def note_read(region: Region, pointer: int, size: int, site: int) -> None:
    sim.current.last_read = pointer
    sim.current.read_count += 1
    if region.written and sim.finds_unwritten:
        if peek(_origin(region) + region.written + offset_of(pointer), size) != ones(size):
            if region.watched:
                note(sim.suspicion, UNWRITTEN, sim.current.id, site, pointer)
            else:
                fail(UNWRITTEN, site, pointer)


def put(region: Region, offset: int, size: int, bits: int) -> None:
    if held(region, offset, size) != bits:
        poke(_origin(region) + region.data + offset, size, bits)
        sim.version += 1
    if region.written:
        poke(_origin(region) + region.written + offset, size, -1)


@routine
def peer_pointer(pointer: int, rank: int) -> int:
    """The same place in another block of the cluster."""
    return pointer + (sim.first_peer_region + rank * sim.regions_per_peer << OFFSET_BITS)


@routine
def renew(pointer: int) -> None:
    """A local array is being made, perhaps not for the first time."""
    region = nth(sim.regions, (pointer >> OFFSET_BITS) - 1, Region.SIZE)
    clear(sim.current.workspace + region.written, region.extent)
    sim.quantum -= region.extent >> 8


@routine
def load(pointer: int, size: int, site: int) -> int:
    if not (region := region_of(pointer, size, site)):
        return 0
    offset = offset_of(pointer)
    if region.watched:
        for part in range(offset, offset + size, 1 << region.granule):
            on_read(cell_at(region, part), pointer, site)
    note_read(region, pointer, size, site)
    return held(region, offset, size)


@routine
def store(pointer: int, size: int, site: int, bits: int) -> None:
    if not (region := region_of(pointer, size, site)):
        return
    offset = offset_of(pointer)
    if region.watched:
        changes = held(region, offset, size) != bits
        for part in range(offset, offset + size, 1 << region.granule):
            on_write(cell_at(region, part), pointer, site, changes)
    put(region, offset, size, bits)
