"""Layouts, which say where each element of a tile is: in which thread, or at which shared address.

Every size of a tile is a power of two, so an element's row-major index is a string of bits, and
each bit belongs to one axis. A *bit* here is the integer that has only that bit set. Both kinds of
layout are linear over GF(2): they are defined by what they do to each bit, and the rest is XOR.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

Shape = tuple[int, ...]
Bits = tuple[int, ...]

LANE_BITS = 5
CHUNK_BYTES = 16
"""The widest access, and the unit that a swizzle permutes."""


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def next_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def axis_bits(shape: Shape, axis: int) -> Bits:
    """Return the bits of an axis in an element's index, lowest first."""
    stride = math.prod(shape[axis + 1 :])
    return tuple(stride << n for n in range(log2(shape[axis])))


def all_bits(shape: Shape) -> Bits:
    return tuple(1 << n for n in range(log2(math.prod(shape))))


def coordinate(shape: Shape, axis: int, index: int) -> int:
    """Return the position along an axis of the element that has a row-major index."""
    return index // math.prod(shape[axis + 1 :]) % shape[axis]


def combine(images: Sequence[int], number: int) -> int:
    """Apply a linear map, given the image of each bit: XOR the images of the number's set bits."""
    return reduce(xor, (image for n, image in enumerate(images) if number >> n & 1), 0)


class Layout(NamedTuple):
    """Says which thread holds each element, and in which register.

    Each bit of a register's, a lane's and a warp's number stands for one bit of the element's
    index. A lane's or a warp's may be 0 instead: threads that differ only there are *replicas*,
    which hold the same elements.
    """

    registers: Bits
    lanes: Bits
    warps: Bits

    @property
    def threads(self) -> Bits:
        """What each bit of a thread's index in its block stands for."""
        return self.lanes + self.warps

    @property
    def register_count(self) -> int:
        return 1 << len(self.registers)

    def mapped(self, image: Callable[[int], int]) -> "Layout":
        """Return the layout with each bit replaced by its image. Registers of no bit go."""
        registers, lanes, warps = (tuple(bit and image(bit) for bit in bits) for bits in self)
        return Layout(tuple(filter(None, registers)), lanes, warps)

    def with_registers(self, bits: Iterable[int]) -> "Layout":
        return self._replace(registers=(*self.registers, *bits))

    def run(self, bits: Bits) -> int:
        """Return how many consecutive elements a thread holds, of an axis that has these bits."""
        return 1 << next((n for n, bit in enumerate(bits) if bit not in self.registers), len(bits))


def coalesced(shape: Shape, dense_axis: int, run: int, warps: int) -> Layout:
    """Return the layout in which a warp's accesses to a dense axis are contiguous.

    Each thread has up to `run` consecutive elements. The warps take the highest bits, so that a row
    stays in one warp if there are enough rows.
    """
    order = sorted(range(len(shape)), key=lambda axis: (axis != dense_axis, -axis))
    bits = [bit for axis in order for bit in axis_bits(shape, axis)]
    spare = max(len(bits) - LANE_BITS - log2(warps), 0)
    first_lane = min(log2(run), spare)
    first_warp = LANE_BITS + spare
    bits += [0] * (first_warp + log2(warps) - len(bits))
    registers = *bits[:first_lane], *bits[first_lane + LANE_BITS : first_warp]
    lanes = bits[first_lane : first_lane + LANE_BITS]
    return Layout(registers, tuple(lanes), tuple(bits[first_warp:]))


class Swizzle(NamedTuple):
    """The arrangement of a tile in shared memory that TMA, wgmma and `ldmatrix` all expect.

    The dense axis is cut into *panels* of up to 128 bytes, which are stored one after another. The
    other axes are flattened into rows. In each row of a panel, the index of a 16-byte chunk is
    XORed with bits of the row's index. A small tile is padded to 8 rows of 32 bytes.
    """

    shape: Shape
    dense_axis: int
    item_size: int

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.shape[self.dense_axis]

    @property
    def panel_bytes(self) -> int:
        return min(max(self.shape[self.dense_axis] * self.item_size, 32), 128)

    @property
    def panel_width(self) -> int:
        return self.panel_bytes // self.item_size

    @property
    def panel_stride(self) -> int:
        """The distance between panels, in elements."""
        return max(self.rows, 8) * self.panel_width

    @property
    def panel_count(self) -> int:
        return max(self.shape[self.dense_axis] // self.panel_width, 1)

    @property
    def size(self) -> int:
        """The number of elements, padding included."""
        return self.panel_count * self.panel_stride

    def cover(self, sizes: Shape) -> tuple[int, int]:
        """Return how many rows and panels hold so much of each axis of a matrix, or all of it."""
        length = (sizes or self.shape)[self.dense_axis]
        return math.prod(sizes or self.shape) // length, -(-length // self.panel_width)

    def _row_and_column(self, index: int) -> tuple[int, int]:
        stride, length = math.prod(self.shape[self.dense_axis + 1 :]), self.shape[self.dense_axis]
        outer, inner = divmod(index, stride)
        return outer // length * stride + inner, outer % length

    def plain_offset(self, index: int) -> int:
        """Return an element's offset before the swizzle, which TMA and wgmma apply themselves."""
        row, column = self._row_and_column(index)
        panel, within = divmod(column, self.panel_width)
        return panel * self.panel_stride + row * self.panel_width + within

    def offset(self, index: int) -> int:
        """Return the offset, in elements, of the element that has a row-major index."""
        row, _ = self._row_and_column(index)
        chunk = row // (128 // self.panel_bytes) % (self.panel_bytes // CHUNK_BYTES)
        return self.plain_offset(index) ^ chunk * CHUNK_BYTES // self.item_size
