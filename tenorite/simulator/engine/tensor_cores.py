"""Runs `ldmatrix`, `stmatrix`, `mma` and `wgmma`, with the fragment layouts of the PTX ISA.

The lanes of a warp post their operands in mailboxes and wait for each other. Then each lane
computes its own results. An instruction's products are added exactly, and the sum is rounded once.
"""

import math
from typing import Any

from tenorite.lang.arrays import local
from tenorite.lang.numbers import bitcast, fma
from tenorite.lang.scalars import f16, f32, f64, i8, i64, u16, u32
from tenorite.simulator.engine import warpgroups, warps
from tenorite.simulator.engine.async_agents import async_state, mailbox, scratch, set_channel
from tenorite.simulator.engine.async_copies import load_through_async_proxy, swizzle
from tenorite.simulator.engine.memory import load, offset_of, read_raw, region_at, store
from tenorite.simulator.engine.native import get_word, peek, poke, routine, set_word
from tenorite.simulator.engine.state import OFFSET_BITS, WGMMA, sim

TF32, F16, BF16, S8, U8, E4M3, E5M2 = range(7)
"""The element types of the operands."""
K_MAJOR, MN_MAJOR, REGISTERS = range(3)
"""The layouts of a wgmma operand: two in shared memory, and one in registers."""

_REGION_SHIFT = 46
"""The simulator keeps the region in a matrix descriptor's bits from here up to the swizzle mode."""


@routine
def post_operands(site: int, a: int, b: int, c: int, d: int, e: int, f: int) -> None:
    """Post six words for the other lanes, and wait for all 32. The thread must suspend next.

    Each lane alternates between two mailboxes, as it may reach its next op while others still read.
    """
    async_state().mailbox_parity ^= 1
    words = mailbox(sim.current.lane)
    for index, word in enumerate((a, b, c, d, e, f)):
        set_word(words, index, word)
    warps.begin_warp_op(warps.RENDEZVOUS + site, site, warps.FULL_MASK, True, 0, 0, 0)


def _half_pointer(matrix: int, half: int, transposed: int) -> int:
    """Return where one 16-bit half of the thread's fragment of an 8 x 8 matrix is in memory."""
    row, column = sim.current.lane >> 2, (sim.current.lane & 3) * 2 + half
    if transposed:
        row, column = column, row
    return get_word(mailbox(8 * matrix + row), 0) + 2 * column


@routine
def load_matrix(matrix: int, transposed: int, site: int) -> int:
    low, high = _half_pointer(matrix, 0, transposed), _half_pointer(matrix, 1, transposed)
    return load(low, 2, site) | load(high, 2, site) << 16 if transposed else load(low, 4, site)


@routine
def store_matrix(matrix: int, transposed: int, word: int, site: int) -> None:
    for half in range(2):
        store(_half_pointer(matrix, half, transposed), 2, site, word >> 16 * half & 0xFFFF)


@routine
def to_tf32(bits: int) -> int:
    is_nan = bits & 0x7FFFFFFF > 0x7F800000
    return 0x7FFFFFFF if is_nan else bits + 0x1000 & -0x2000


def _size_of(ty: int) -> int:
    return 4 if ty == TF32 else 2 if ty <= BF16 else 1


def _decode_f32(bits: int) -> float:
    return float(bitcast(u32(bits), f32))


def _encode_f32(value: float) -> int:
    return int(bitcast(f32(value), u32))


def _decode(bits: int, ty: int) -> float:
    """Return the value of the element of type `ty` that is in the low bits of a word."""
    if ty in (TF32, BF16):
        return _decode_f32(bits & -0x2000 if ty == TF32 else bits << 16)
    if ty in (S8, U8):
        return float(i8(bits)) if ty == S8 else float(bits & 0xFF)
    if ty != E4M3:
        return float(bitcast(u16(bits if ty == F16 else bits << 8), f16))
    half = (bits & 0x80) << 8 | (bits & 0x7F) << 7
    return math.nan if bits & 0x7F == 0x7F else 256 * float(bitcast(u16(half), f16))


def _read_fragment(row: int, k: int, first: int, step: int, ty: int) -> float:
    """Return an element of one of eight rows, from the posted words `first` and `first + step`."""
    byte = k * _size_of(ty)
    word = get_word(mailbox(4 * row + (byte >> 2 & 3)), first + (byte >> 4) * step)
    return _decode(word >> 8 * (byte & 3), ty)


def _accumulate(accumulator: int, total: float, ty: int) -> int:
    """Add a sum of products of type `ty` to the bits of an accumulator."""
    if ty in (S8, U8):
        return accumulator + int(total)
    return _encode_f32(_decode_f32(accumulator) + total)


@routine
def mma(a_type: int, b_type: int, index: int, accumulator: int) -> int:
    """Compute one of the thread's four results. Each lane posted four words of A, then two of B."""
    row, column, total = sim.current.lane >> 2, (sim.current.lane & 3) * 2 + (index & 1), 0.0
    for k in range(32 // _size_of(a_type)):
        factor = _read_fragment(row, k, index >> 1, 2, a_type)
        total += factor * _read_fragment(column, k, 4, 1, b_type)
    return _accumulate(accumulator, total, a_type)


@routine
def double_mma(index: int, accumulator: int) -> int:
    """Compute one of the thread's four results in `f64`, where each posted word is one element."""
    row, column = sim.current.lane >> 2, (sim.current.lane & 3) * 2 + (index & 1)
    total = bitcast(accumulator, f64)
    for k in range(8):
        a = get_word(mailbox(4 * row + (k & 3)), (index >> 1) + (k >> 2) * 2)
        b = get_word(mailbox(4 * column + (k & 3)), 4 + (k >> 2))
        total = fma(bitcast(a, f64), bitcast(b, f64), total)
    return int(bitcast(total, i64))


@routine
def make_descriptor(pointer: int, fields: int) -> int:
    """Add a tile's address and region to the other fields of a wgmma matrix descriptor."""
    return fields | offset_of(pointer) >> 4 & 0x3FFF | pointer >> OFFSET_BITS << _REGION_SHIFT


def _read_tile(tile: int, layout: int, row: int, k: int, ty: int, checked: bool, site: int) -> Any:
    """Return an element of the operand whose matrix descriptor is `tile`.

    Several lanes read each element, and only one of them makes a `checked` read.
    """
    size, swizzle_mode = _size_of(ty), tile >> 62 & 3
    width = 256 >> swizzle_mode
    # These are the descriptor's leading-dimension and stride-dimension byte offsets.
    leading, stride = (tile >> 16 & 0x3FFF) << 4, (tile >> 32 & 0x3FFF) << 4
    if layout == K_MAJOR:
        offset = (row >> 3) * stride + (row & 7) * width + k * size
    else:
        panel = row * size >> 8 - swizzle_mode
        offset = panel * leading + (row * size & width - 1) + (k >> 3) * stride + (k & 7) * width
    offset = swizzle(offset + ((tile & 0x3FFF) << 4), width)
    number = tile >> _REGION_SHIFT & 0xFFFF
    if checked:
        return _decode(load_through_async_proxy((number << OFFSET_BITS) + offset, size, site), ty)
    region = region_at(number)
    in_bounds = 0 < number <= sim.region_count and offset + size <= region.nbytes
    return _decode(read_raw(region, offset, size), ty) if in_bounds else 0.0


@routine
def wgmma(
    a_type: int,
    b_type: int,
    n: int,
    accumulates: int,
    a: int,
    a_layout: int,
    b: int,
    b_layout: int,
    site: int,
) -> None:
    """Compute the thread's part of a 64 x n result. Its accumulators are in the scratch area."""
    depth, a_rows, accumulators = 32 // _size_of(a_type), local((2, 32), f64), scratch()
    row, quad_lane = divmod(sim.current.lane, 4)
    warpgroups.count_warpgroup_op(site)
    set_channel(WGMMA)
    for index in range(2 * depth):
        half, k = index & 1, index >> 1
        if a_layout == REGISTERS:
            a_rows[half, k] = _read_fragment(row, k, half, 2, a_type)
        else:
            tile_row = (sim.current.id >> 5 & 3) * 16 + 8 * half + row
            a_rows[half, k] = _read_tile(a, a_layout, tile_row, k, a_type, k & 3 == quad_lane, site)
    for index in range(n // 4):
        upper = lower = 0.0
        for k in range(depth):
            column = (index >> 1) * 8 + 2 * quad_lane + (index & 1)
            factor = _read_tile(b, b_layout, column, k, b_type, k & 7 == row, site)
            upper, lower = upper + a_rows[0, k] * factor, lower + a_rows[1, k] * factor
        for half, total in enumerate((upper, lower)):
            slot = accumulators + 4 * ((index >> 1) * 4 + 2 * half + (index & 1))
            poke(slot, 4, _accumulate(peek(slot, 4) if accumulates else 0, total, a_type))
    set_channel(0)
