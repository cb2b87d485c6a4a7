"""The tensor cores. Each lane works out its own results, from what the warp's lanes have posted.

An instruction's products are added exactly, and the sum is rounded once.
"""

import math
from typing import Any

from tenorite.lang.arrays import local
from tenorite.lang.numbers import bitcast
from tenorite.lang.scalars import f16, f32, f64, i8, u16, u32
from tenorite.simulator.engine.async_agents import act_as, join_in_group, mailbox, own_unit, scratch
from tenorite.simulator.engine.async_copies import load_by_proxy, swizzle
from tenorite.simulator.engine.faults import fail
from tenorite.simulator.engine.memory import held, load, offset_of, store
from tenorite.simulator.engine.native import WORD, nth, peek, poke, routine
from tenorite.simulator.engine.state import OFFSET_BITS, PRODUCT, WRONG_WAY, Region, sim
from tenorite.simulator.engine.warps import MEET, offer

TYPES = TF32, F16, BF16, S8, U8, E4M3, E5M2 = range(7)
K_MAJOR, MN_MAJOR, REGISTERS = range(3)

_REGION_SHIFT = 46
"""A descriptor's bits from here to its swizzle mode are ours, and hold the region."""


@routine
def meet(site: int, a: int, b: int, c: int, d: int, e: int, f: int) -> None:
    """Post words for the other lanes. The thread pauses next.

    There are two mailboxes, since one lane may come to its next meeting while others still read.
    """
    unit = own_unit()
    unit.parity ^= 1
    box = mailbox(sim.current.id & 31, unit.parity)
    for at, word in enumerate((a, b, c, d, e, f)):
        poke(box + at * WORD, WORD, word)
    offer(MEET + site, site, 2**32 - 1, True, 0, 0, 0)


def _posted(lane: int, at: int) -> int:
    return peek(mailbox(lane, own_unit().parity) + at * WORD, WORD)


def _half(matrix: int, half: int, transposed: int) -> int:
    """Where half of the thread's word of an 8 x 8 matrix lies."""
    row, column = sim.current.id >> 2 & 7, (sim.current.id & 3) * 2 + half
    if transposed:
        row, column = column, row
    return _posted(8 * matrix + row, 0) + 2 * column


@routine
def load_matrix(matrix: int, transposed: int, site: int) -> int:
    low, high = _half(matrix, 0, transposed), _half(matrix, 1, transposed)
    return load(low, 2, site) | load(high, 2, site) << 16 if transposed else load(low, 4, site)


@routine
def store_matrix(matrix: int, transposed: int, word: int, site: int) -> None:
    for half in range(2):
        store(_half(matrix, half, transposed), 2, site, word >> 16 * half & 0xFFFF)


@routine
def to_tf32(bits: int) -> int:
    is_nan = bits & 0x7FFFFFFF > 0x7F800000
    return 0x7FFFFFFF if is_nan else bits + 0x1000 & -0x2000


def _size(of: int) -> int:
    return 4 if of == TF32 else 2 if of <= BF16 else 1


def _float(bits: int) -> float:
    return float(bitcast(u32(bits), f32))


def _number(bits: int, of: int) -> float:
    if of in (TF32, BF16):
        return _float(bits & -0x2000 if of == TF32 else bits << 16)
    if of in (S8, U8):
        return float(i8(bits)) if of == S8 else float(bits & 0xFF)
    if of != E4M3:
        return float(bitcast(u16(bits if of == F16 else bits << 8), f16))
    half = (bits & 0x80) << 8 | (bits & 0x7F) << 7
    return math.nan if bits & 0x7F == 0x7F else 256 * float(bitcast(u16(half), f16))


def _in_registers(row: int, k: int, first: int, step: int, of: int) -> float:
    """From one of eight rows, whose two registers were posted `step` apart."""
    byte = k * _size(of)
    return _number(
        _posted(4 * row + (byte >> 2 & 3), first + (byte >> 4) * step) >> 8 * (byte & 3), of
    )


@routine
def multiply_add(of: int, which: int, start: int) -> int:
    """One of the thread's four sums. Four registers of A were posted, then two of B."""
    row, column, total = sim.current.id >> 2 & 7, (sim.current.id & 3) * 2 + (which & 1), 0.0
    for k in range(32 // _size(of)):
        total += _in_registers(row, k, which >> 1, 2, of) * _in_registers(column, k, 4, 1, of)
    return start + int(total) if of in (S8, U8) else int(bitcast(f32(_float(start) + total), u32))


@routine
def describe(pointer: int, fields: int) -> int:
    return fields | offset_of(pointer) >> 4 & 0x3FFF | pointer >> OFFSET_BITS << _REGION_SHIFT


def _in_tile(descriptor: int, major: int, row: int, k: int, of: int, watch: bool, site: int) -> Any:
    """Several lanes need each element. Only the one that `watch`es makes a checked read."""
    size, width = _size(of), 256 >> (descriptor >> 62 & 3)
    panels, eights = (descriptor >> 16 & 0x3FFF) << 4, (descriptor >> 32 & 0x3FFF) << 4
    if major == K_MAJOR:
        offset = (row >> 3) * eights + (row & 7) * width + k * size
    else:
        panel = row * size >> 8 - (descriptor >> 62 & 3)
        offset = panel * panels + (row * size & width - 1) + (k >> 3) * eights + (k & 7) * width
    offset = swizzle(offset + ((descriptor & 0x3FFF) << 4), width)
    number = descriptor >> _REGION_SHIFT & 0xFFFF
    if watch:
        return _number(load_by_proxy((number << OFFSET_BITS) + offset, size, site), of)
    region = nth(sim.regions, number - 1, Region.SIZE)
    inside = 0 < number <= sim.region_count and offset + size <= region.extent
    return _number(held(region, offset, size), of) if inside else 0.0


@routine
def multiply_async(
    of: int, n: int, adds: int, a: int, a_major: int, b: int, b_major: int, site: int
) -> None:
    """The thread's sums are in the scratch area."""
    thread, depth, rows, sums = sim.current.id, 32 // _size(of), local((2, 32), f64), scratch()
    row, quarter = thread >> 2 & 7, thread & 3
    join_in_group(site)
    act_as(PRODUCT)
    for at in range(2 * depth):
        half, k = at & 1, at >> 1
        if a_major == REGISTERS:
            rows[half, k] = _in_registers(row, k, half, 2, of)
        else:
            down = (thread >> 5 & 3) * 16 + 8 * half + row
            rows[half, k] = _in_tile(a, a_major, down, k, of, k & 3 == quarter, site)
    for at in range(n // 4):
        upper = lower = 0.0
        for k in range(depth):
            column = (at >> 1) * 8 + 2 * quarter + (at & 1)
            factor = _in_tile(b, b_major, column, k, of, k & 7 == row, site)
            upper, lower = upper + rows[0, k] * factor, lower + rows[1, k] * factor
        for half, total in enumerate((upper, lower)):
            place = sums + 4 * ((at >> 1) * 4 + 2 * half + (at & 1))
            poke(
                place, 4, int(bitcast(f32(total + _float(peek(place, 4)) if adds else total), u32))
            )
    act_as(0)


@routine
def move_registers(first: int, count: int, grows: int, site: int) -> None:
    """Nothing waits here. A block that ends in debt would have waited for ever on a GPU."""
    unit, block = own_unit(), sim.current.block
    join_in_group(site)
    change = count - (unit.registers or first)
    if change < 0 if grows else change > 0:
        fail(WRONG_WAY, site, unit.registers or first)
    block.register_debt += change
    if change > 0:
        block.borrower, block.borrower_site = sim.current.id, site
    unit.registers = count
