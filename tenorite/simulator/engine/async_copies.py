"""Runs cp.async and TMA copies, and checks the fences between the generic and async proxies."""

from typing import Any

from tenorite.lang.scalars import i32
from tenorite.simulator.engine import async_agents, atomics, counting_barriers, faults, races, state
from tenorite.simulator.engine.async_agents import set_channel
from tenorite.simulator.engine.hazards import record_hazard
from tenorite.simulator.engine.memory import begin_access, load, offset_of, peer_pointer, store
from tenorite.simulator.engine.native import get_word, peek, routine
from tenorite.simulator.engine.state import Access, AsyncState, Block, TensorMap, sim
from tenorite.simulator.engine.vector_clocks import agent_clock, covers, happens_before, tick


@routine
def cp_async(target: int, source: int, size: int, source_size: int, site: int) -> None:
    """Copy `source_size` bytes, and fill the rest of the target's `size` bytes with zeros."""
    if not (region := begin_access(target, size, site)):
        return
    set_channel(state.CP_ASYNC)
    for offset in range(0, size, step := 1 << region.log_granule):
        bits = load(source + offset, step, site) if offset < source_size else 0
        store(target + offset, step, site, bits)
    set_channel(0)


def swizzle(pointer: int, width: int) -> int:
    """Apply the swizzle for rows of `width` bytes. Regions are as aligned as any pattern needs."""
    return pointer ^ pointer >> 3 & width - 16


def _is_before_proxy_fence(access: Access, fencer: AsyncState) -> bool:
    if access.agent >> state.CHANNEL_SHIFT:  # A cp.async must be waited for before the fence.
        return covers(fencer.proxy_fence_clock, access)
    return fencer.proxy_fence_time > access.time


@routine
def _check_fenced(access: Access, block: Block, pointer: int, site: int) -> None:
    """Check for a proxy fence after each listed generic-proxy access, by its thread or this one."""
    while access:
        channel, thread_id = divmod(access.agent, 1 << state.CHANNEL_SHIFT)
        if (
            channel <= state.CP_ASYNC
            and thread_id >> state.THREAD_BITS == block.number
            and not _is_before_proxy_fence(access, async_agents.async_state_of(block, thread_id))
            and not _is_before_proxy_fence(access, async_agents.async_state())
            and happens_before(access, sim.current)  # Otherwise it is reported as a plain race.
        ):
            kind = faults.MISSING_PROXY_FENCE
            record_hazard(kind, sim.current.id, site, pointer, thread_id, races.site_of(access))
        access = access.earlier


@routine
def _check_async_proxy(pointer: int, size: int, is_write: int, site: int) -> None:
    """Check an access to shared memory through the async proxy, which TMA and wgmma use."""
    if (region := begin_access(pointer, size, site)) and region.has_shadow:
        cell, block = races.shadow_cell(region, offset_of(pointer)), races.owner_of(region)
        _check_fenced(cell.writes, block, pointer, site)
        if is_write:
            _check_fenced(cell.reads, block, pointer, site)


def load_through_async_proxy(pointer: int, size: int, site: int) -> int:
    _check_async_proxy(pointer, size, False, site)
    return load(pointer, size, site)


def _coordinate(axis: int) -> int:
    return int(i32(peek(async_agents.scratch() + 4 * axis, 4)))


@routine
def _window_pointer(tensor: TensorMap, element: int) -> int:
    """Like `_global_pointer`, in im2col mode. The offsets in a window follow the coordinates."""
    carry, channel = divmod(element, tensor.box_columns)
    pointer = tensor.first_element
    for axis in range(4):
        index = _coordinate(axis) + (channel if axis == 0 else carry * (axis == 3))
        size = get_word(tensor.sizes, axis)
        if 0 < axis < 3:
            slide = 6 - 3 * axis
            stride, lower = get_word(tensor.windows, slide), get_word(tensor.windows, slide + 1)
            count = (size + get_word(tensor.windows, slide + 2) - lower - 1) // stride + 1
            carry, window = divmod((index - lower) // stride + carry, max(count, 1))
            index = lower + window * stride + _coordinate(axis + 3)
        if not 0 <= index < size:
            return 0
        pointer += index * get_word(tensor.strides, axis)
    return pointer


def _global_pointer(tensor: TensorMap, element: int) -> Any:
    """Return where an element of a box is in the tensor, or 0 if it is out of bounds.

    The coordinates of the box's corner are in the scratch area.
    """
    if tensor.windows:
        return _window_pointer(tensor, element)
    pointer = tensor.first_element
    row, column = divmod(element, tensor.box_columns)
    for axis in range(tensor.axis_count):
        index = _coordinate(axis) + (column if axis == 0 else row * (axis == 1))
        if not 0 <= index < get_word(tensor.sizes, axis):
            return 0
        pointer += index * get_word(tensor.strides, axis)
    return pointer


def _shared_pointer(tile: int, tensor: TensorMap, element: int) -> int:
    return swizzle(tile + element * tensor.item_size, tensor.box_columns * tensor.item_size)


@routine
def tma_load(tile: int, mbarrier: int, tensor: TensorMap, site: int) -> None:
    if not (barrier := counting_barriers.load_mbarrier(mbarrier, site)):
        return
    size, count = tensor.item_size, tensor.box_rows * tensor.box_columns
    set_channel(barrier.channel)
    for element in range(count):
        source, target = _global_pointer(tensor, element), _shared_pointer(tile, tensor, element)
        _check_async_proxy(target, size, True, site)
        store(target, size, site, source and load(source, size, site))
    set_channel(0)
    clock = agent_clock(async_agents.agent_for(barrier.channel), tick())
    counting_barriers.update_mbarrier(barrier, 0, -count * size, clock, site)


@routine
def tma_multicast(tile: int, mbarrier: int, tensor: TensorMap, mask: int, site: int) -> None:
    for rank in range(sim.cluster_size):
        if mask >> rank & 1:
            tma_load(peer_pointer(tile, rank), peer_pointer(mbarrier, rank), tensor, site)


@routine
def tma_store(tile: int, tensor: TensorMap, adds: int, site: int) -> None:
    size = tensor.item_size
    for element in range(tensor.box_rows * tensor.box_columns):
        if target := _global_pointer(tensor, element):
            set_channel(state.TMA_STORE_READ)
            bits = load_through_async_proxy(_shared_pointer(tile, tensor, element), size, site)
            set_channel(state.TMA_STORE_WRITE)
            if adds:
                atomics.atomic(target, size, site, atomics.FLOAT_ADD, atomics.DEVICE_SCOPE, bits, 0)
            else:
                store(target, size, site, bits)
    set_channel(0)
