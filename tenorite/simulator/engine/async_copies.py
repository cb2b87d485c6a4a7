"""cp.async and TMA."""

from typing import Any

from tenorite.lang.scalars import i32
from tenorite.simulator.engine.async_agents import act_as, agent_for, own_unit, scratch, unit_of
from tenorite.simulator.engine.counting_barriers import gate_at, report
from tenorite.simulator.engine.faults import fail_with
from tenorite.simulator.engine.memory import load, offset_of, peer_pointer, region_of, store
from tenorite.simulator.engine.native import WORD, peek, routine
from tenorite.simulator.engine.races import cell_at, owner_of, site_of
from tenorite.simulator.engine.state import (
    CHANNEL_SHIFT,
    COPY,
    STORE_SOURCE,
    STORE_TARGET,
    THREAD_BITS,
    UNFENCED,
    Access,
    Block,
    TensorMap,
    Unit,
    sim,
)
from tenorite.simulator.engine.vector_clocks import covers, precedes, tick, until


@routine
def copy_async(target: int, source: int, size: int, filled: int, site: int) -> None:
    if not (region := region_of(target, size, site)):
        return
    act_as(COPY)
    for at in range(0, size, step := 1 << region.granule):
        store(target + at, step, site, load(source + at, step, site) if at < filled else 0)
    act_as(0)


def swizzle(pointer: int, width: int) -> int:
    """Where a byte lies, in rows of so many bytes. Regions are as aligned as any pattern needs."""
    return pointer ^ pointer >> 3 & width - 16


def _is_fenced(access: Access, unit: Unit) -> bool:
    if access.by >> CHANNEL_SHIFT:  # the copy must have been waited for
        return bool(unit.known_at_fence and covers(unit.known_at_fence, access))
    return unit.proxy_fenced > access.when


@routine
def _check_fenced(access: Access, block: Block, pointer: int, site: int) -> None:
    """TMA and wgmma follow other kinds of access only through a fence, by either thread."""
    while access:
        channel, by = divmod(access.by, 1 << CHANNEL_SHIFT)
        if channel <= COPY and by >> THREAD_BITS == block.number:
            if not (_is_fenced(access, unit_of(block, by)) or _is_fenced(access, own_unit())):
                if precedes(access, sim.current):  # or else it is a plain race
                    fail_with(UNFENCED, site, pointer, by, site_of(access))
        access = access.earlier


@routine
def _check_proxy(pointer: int, size: int, overwrites: int, site: int) -> None:
    if (region := region_of(pointer, size, site)) and region.watched:
        cell, block = cell_at(region, offset_of(pointer)), owner_of(region)
        _check_fenced(cell.writes, block, pointer, site)
        if overwrites:
            _check_fenced(cell.reads, block, pointer, site)


def load_by_proxy(pointer: int, size: int, site: int) -> int:
    """A read by TMA or wgmma."""
    _check_proxy(pointer, size, False, site)
    return load(pointer, size, site)


def _element(tensor: TensorMap, row: int, column: int) -> Any:
    """The pointer to one of a box's, or 0 if it is outside. The corner is in the scratch area."""
    pointer, corner = tensor.first_element, scratch()
    for axis in range(tensor.axis_count):
        index = int(i32(peek(corner + 4 * axis, 4))) + (column if axis == 0 else row * (axis == 1))
        if not 0 <= index < peek(tensor.sizes + axis * WORD, WORD):
            return 0
        pointer += index * peek(tensor.strides + axis * WORD, WORD)
    return pointer


def _in_tile(tile: int, tensor: TensorMap, at: int) -> int:
    return swizzle(tile + at * tensor.item_size, tensor.box_columns * tensor.item_size)


@routine
def load_box(tile: int, barrier: int, tensor: TensorMap, site: int) -> None:
    if not (gate := gate_at(barrier, site)):
        return
    size, count = tensor.item_size, tensor.box_rows * tensor.box_columns
    act_as(gate.channel)
    for at in range(count):
        source = _element(tensor, at // tensor.box_columns, at % tensor.box_columns)
        _check_proxy(target := _in_tile(tile, tensor, at), size, True, site)
        store(target, size, site, source and load(source, size, site))
    act_as(0)
    report(gate, 0, -count * size, until(agent_for(gate.channel), tick()), site)


@routine
def multicast_box(tile: int, barrier: int, tensor: TensorMap, mask: int, site: int) -> None:
    for rank in range(sim.cluster_size):
        if mask >> rank & 1:
            load_box(peer_pointer(tile, rank), peer_pointer(barrier, rank), tensor, site)


@routine
def store_box(tile: int, tensor: TensorMap, site: int) -> None:
    for at in range(tensor.box_rows * tensor.box_columns):
        if target := _element(tensor, at // tensor.box_columns, at % tensor.box_columns):
            act_as(STORE_SOURCE)
            bits = load_by_proxy(_in_tile(tile, tensor, at), tensor.item_size, site)
            act_as(STORE_TARGET)
            store(target, tensor.item_size, site, bits)
    act_as(0)
