"""Matrices in shared memory, swizzled so that reads by row or by column have no bank conflicts.

The columns are cut into panels of 32, 64 or 128 bytes, which are stored one after another. Within a
row of a panel, the index of each 16-byte chunk is XORed with bits of the row's index. These are the
32B, 64B and 128B swizzle modes that TMA and wgmma expect.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tenorite.lang.arrays import load, store
from tenorite.lang.control import Const, unchecked
from tenorite.lang.scalars import u32
from tenorite.lang.tensor import spans
from tenorite.lang.tensor.primitives import (
    aligned_shared,
    as_tuple,
    checked_index,
    checked_shape,
    is_integer,
    require,
)

CHUNK_BYTES = 16
"""The unit that swizzling permutes, which is also a row of one of `ldmatrix`'s 8 x 8 matrices."""


class TileLayout(NamedTuple):
    """The compile-time layout of a tile. Sizes and strides are in elements.

    `rows` and `columns` are those in memory, which a transposed tile shows the other way round.
    """

    stack: tuple[int, ...]
    """The sizes of the leading axes, such as the number of stages."""
    rows: int
    columns: int
    transposed: bool
    panel_width: int
    panel_stride: int
    matrix_stride: int

    def orient(self, first: Any, second: Any) -> Any:
        """Convert a (row, column) pair from the tile's view to memory order, or back."""
        return (second, first) if self.transposed else (first, second)


@dataclass(frozen=True)
class Tile:
    """A matrix in shared memory, or a stack of them. `tn.swizzled` makes one.

    The fields, `run` and `offset` are for the other modules of this package, not for kernels.
    """

    memory: Any
    """The whole allocation, as a 1-D shared array."""
    start: Any
    """The offset of the view's first row, in the panel that holds its first column."""
    first_column: Any
    """The index of the view's first column within that panel."""
    layout: Const[TileLayout]

    _overrides: ClassVar[Any] = {load: spans.load_from_tile, store: spans.store_to_tile}
    """What the compiler calls in place of these intrinsics, when they are given a tile."""

    @property
    def dtype(self) -> Any:
        return self.memory.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Unlike the shape of an array, this is a compile-time constant."""
        layout = self.layout
        return *layout.stack, *layout.orient(layout.rows, layout.columns)

    @property
    def nbytes(self) -> Any:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def T(self) -> "Tile":
        """A view with the last two axes exchanged."""
        layout = self.layout._replace(transposed=not self.layout.transposed)
        return Tile(self.memory, self.start, self.first_column, layout)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """Return an element, or a view with fewer leading axes."""
        indices, layout = as_tuple(index), self.layout
        if len(indices) > len(layout.stack):
            offset = self._checked_offset(indices)
            with unchecked():
                return self.memory[offset]
        if not indices:
            return self
        count, *stack = layout.stack
        matrix = checked_index(indices[0], count, "index {} is out of bounds for {} matrices")
        start = self.start + matrix * (math.prod(stack) * layout.matrix_stride)
        inner = Tile(self.memory, start, self.first_column, layout._replace(stack=tuple(stack)))
        return inner[indices[1:]] if len(indices) > 1 else inner

    def __setitem__(self, index: Any, value: Any) -> None:
        offset = self._checked_offset(as_tuple(index))
        with unchecked():
            self.memory[offset] = value

    def part(self, shape: Const[tuple[int, int]], row: Any, column: Any) -> "Tile":
        """Cut the matrix into equal parts of a constant shape, and return a view of one of them."""
        layout, (height, width) = as_matrix(self).layout, checked_shape(shape)
        (rows, columns), panel = layout.orient(height, width), layout.panel_width
        message = "parts of shape {} do not divide a tile of shape {}"
        require(layout.rows % rows == layout.columns % columns == 0, message, shape, self.shape)
        fits = columns % panel == 0 or panel % columns == 0
        require(
            fits and rows % 8 == columns * self.dtype.itemsize % CHUNK_BYTES == 0,
            "parts of shape {} would cut through this tile's swizzle pattern: in memory they need "
            "a multiple of 8 rows, and of 16 bytes that divides or is a multiple of {} columns",
            shape,
            panel,
        )
        i = checked_index(row, self.shape[0] // height, "row {} is out of bounds for {} parts")
        j = checked_index(column, self.shape[1] // width, "column {} is out of bounds for {} parts")
        down, across = layout.orient(i, j)
        first = self.first_column + across * columns
        start = self.start + down * (rows * panel) + first // panel * layout.panel_stride
        within = first % panel if columns < panel else u32(0)
        return Tile(self.memory, start, within, layout._replace(rows=rows, columns=columns))

    def split(self, columns: Const[int]) -> Any:
        """Return a tuple of the parts that are `columns` wide, from left to right."""
        rows, width = as_matrix(self).shape
        require(columns > 0, "a part needs some columns, not {}", columns)
        return tuple(self.part((rows, columns), 0, n) for n in range(-(-width // columns)))

    @property
    def run(self) -> int:
        """How many elements of a row are adjacent in memory, from each multiple of that number."""
        return 1 if self.layout.transposed else CHUNK_BYTES // self.dtype.itemsize

    def offset(self, row: Any, column: Any) -> Any:
        """Return the swizzled offset in `memory` of the element at a row and column in memory."""
        layout, size = self.layout, self.dtype.itemsize
        panel = layout.panel_width
        row_bytes = panel * size
        swizzle = row // (128 // row_bytes) % (row_bytes // CHUNK_BYTES) * (CHUNK_BYTES // size)
        if layout.columns <= panel:
            return self.start + row * panel + (self.first_column + column ^ swizzle)
        panel_start = column // panel * layout.panel_stride
        return self.start + panel_start + row * panel + (column % panel ^ swizzle)

    def _checked_offset(self, indices: Any) -> Any:
        shape = self.shape
        message = "an element of a tile of shape {} takes {} indices; for a view, use .part()"
        require(len(indices) == len(shape), message, shape, len(shape))
        row = checked_index(indices[-2], shape[-2], "index {} is out of bounds for {} rows")
        column = checked_index(indices[-1], shape[-1], "index {} is out of bounds for {} columns")
        return self[indices[:-2]].offset(*self.layout.orient(row, column))


def as_matrix(tile: Any) -> Any:
    """Return the argument, after checking that it is a tile with no leading axes."""
    require(isinstance(tile, Tile), "this needs a tile from tn.swizzled, not {}", tile)
    require(not tile.layout.stack, "this tile has shape {}; index it for one matrix", tile.shape)
    return tile


def swizzled(
    shape: Const[tuple[int, ...]], dtype: Const[Any], *, transposed: Const[bool] = False
) -> Tile:
    """Allocate an uninitialised matrix in shared memory, or with more axes a stack of them.

    It is row-major, or column-major if `transposed`.
    """
    is_shape = isinstance(shape, tuple) and all([is_integer(n) and n > 0 for n in shape])
    message = "the shape of a tile is two or more positive integers, not {}"
    require(is_shape and len(shape) >= 2, message, shape)
    *stack, height, width = [int(n) for n in shape]
    rows, columns = (width, height) if transposed else (height, width)
    size = np.dtype(dtype).itemsize
    row_bytes = columns * size
    message = "in memory a tile has a multiple of 8 rows, and of 32 bytes in each; not {} and {}"
    require(rows % 8 == row_bytes % 32 == 0, message, rows, row_bytes)
    panel_bytes = min(row_bytes & -row_bytes, 128)
    panel, matrix_size = panel_bytes // size, rows * columns
    # The swizzle pattern repeats every eight rows, and the hardware derives it from the address.
    tile = aligned_shared(math.prod(stack) * matrix_size, np.dtype(dtype), 8 * panel_bytes)
    layout = TileLayout(tuple(stack), rows, columns, transposed, panel, rows * panel, matrix_size)
    return Tile(tile, u32(0), u32(0), layout)
