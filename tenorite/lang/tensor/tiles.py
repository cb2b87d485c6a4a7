"""Matrices in shared memory, laid out so that no way of reading them meets a bank conflict.

Columns are cut into panels of 32, 64 or 128 bytes, which lie one after another. Within a row of a
panel, the 16-byte chunks are permuted by the row's number, as TMA and wgmma expect.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tenorite.lang.control import Const, unchecked
from tenorite.lang.scalars import u32
from tenorite.lang.tensor.primitives import (
    aligned_shared,
    element,
    is_integer,
    position,
    require,
    sizes,
)

CHUNK = 16
"""Bytes."""


class Layout(NamedTuple):
    """Rows and columns are those in memory, which a transposed tile shows the other way round."""

    stack: tuple[int, ...]
    """The leading axes."""
    rows: int
    columns: int
    transposed: bool
    panel: int
    """The columns in one."""
    panel_stride: int
    matrix_stride: int


@dataclass(frozen=True)
class Tile:
    """A matrix in shared memory, or a stack of them. `tn.swizzled` makes one."""

    _memory: Any
    _start: Any
    """The first row, in the panel that has the first column."""
    _column: Any
    """The first, within that panel."""
    _layout: Const[Any]

    @property
    def dtype(self) -> Any:
        return self._memory.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Unlike an array's, it is a constant."""
        laid = self._layout
        return (*laid.stack, *self._turned(laid.rows, laid.columns))

    @property
    def nbytes(self) -> Any:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def T(self) -> "Tile":
        """A view with the last two axes exchanged."""
        turned = self._layout._replace(transposed=not self._layout.transposed)
        return Tile(self._memory, self._start, self._column, turned)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """An element, or a view with fewer leading axes."""
        indices, laid = index if isinstance(index, tuple) else (index,), self._layout
        if len(indices) > len(laid.stack):
            offset = self._place(indices)
            with unchecked():
                return self._memory[offset]
        if not indices:
            return self
        at = position(indices[0], laid.stack[0], "index {} is out of bounds for {} matrices")
        start = self._start + at * (math.prod(laid.stack[1:]) * laid.matrix_stride)
        inner = Tile(self._memory, start, self._column, laid._replace(stack=laid.stack[1:]))
        return inner[indices[1:]]

    def __setitem__(self, index: Any, value: Any) -> None:
        offset = self._place(index if isinstance(index, tuple) else (index,))
        with unchecked():
            self._memory[offset] = value

    def part(self, shape: Const[tuple[int, int]], row: Any, column: Any) -> "Tile":
        """Cut a matrix into parts of a constant shape, and give a view of one of them."""
        laid, (height, width) = matrix(self)._layout, sizes(shape)
        rows, columns = self._turned(height, width)
        require(
            laid.rows % rows == 0 and laid.columns % columns == 0,
            "parts of shape {} do not divide a tile of shape {}",
            shape,
            self.shape,
        )
        fits = columns % laid.panel == 0 or laid.panel % columns == 0
        require(
            fits and rows % 8 == 0 and columns * self.dtype.itemsize % CHUNK == 0,
            "parts of shape {} would cut through this tile's pattern: in memory they need a "
            "multiple of 8 rows, and of 16 bytes that divides or is a multiple of {} columns",
            shape,
            laid.panel,
        )
        down, across = self._turned(
            position(row, self.shape[0] // height, "row {} is out of bounds for {} parts"),
            position(column, self.shape[1] // width, "column {} is out of bounds for {} parts"),
        )
        first = self._column + across * columns
        start = self._start + down * (rows * laid.panel) + first // laid.panel * laid.panel_stride
        within = first % laid.panel if columns < laid.panel else u32(0)
        return Tile(self._memory, start, within, laid._replace(rows=rows, columns=columns))

    def split(self, columns: Const[int]) -> Any:
        """Its parts of so many columns, from left to right."""
        rows, width = matrix(self).shape
        require(columns > 0, "a part needs some columns, not {}", columns)
        return tuple(self.part((rows, columns), 0, n) for n in range(-(-width // columns)))

    def _turned(self, first: Any, second: Any) -> Any:
        return (second, first) if self._layout.transposed else (first, second)

    def _place(self, indices: Any) -> Any:
        shape = self.shape
        message = "an element of a tile of shape {} takes {} indices; for a view, use .part()"
        require(len(indices) == len(shape), message, shape, len(shape))
        row = position(indices[-2], shape[-2], "index {} is out of bounds for {} rows")
        column = position(indices[-1], shape[-1], "index {} is out of bounds for {} columns")
        return self[indices[:-2]]._offset(*self._turned(row, column))

    def _offset(self, row: Any, column: Any) -> Any:
        """Of an element, by its row and column in memory."""
        laid, size = self._layout, self.dtype.itemsize
        width = laid.panel * size
        twist = row // (128 // width) % (width // CHUNK) * (CHUNK // size)
        if laid.columns <= laid.panel:
            return self._start + row * laid.panel + (self._column + column ^ twist)
        panel = column // laid.panel * laid.panel_stride
        return self._start + panel + row * laid.panel + (column % laid.panel ^ twist)

    def _at(self, row: Any, column: Any) -> Any:
        return element(self._memory, self._offset(row, column))


def matrix(tile: Any) -> Any:
    """The tile, which must be just one matrix."""
    require(isinstance(tile, Tile), "this needs a tile from tn.swizzled, not {}", tile)
    require(not tile._layout.stack, "this tile has shape {}; index it for one matrix", tile.shape)
    return tile


def swizzled(
    shape: Const[tuple[int, ...]], dtype: Const[Any], *, transposed: Const[bool] = False
) -> Tile:
    """An uninitialised matrix in shared memory, or with more axes a stack of them.

    Its rows lie along memory; or, if `transposed`, its columns.
    """
    require(
        isinstance(shape, tuple)
        and len(shape) >= 2
        and all([is_integer(n) and n > 0 for n in shape]),
        "the shape of a tile is two or more positive integers, not {}",
        shape,
    )
    of, stack = np.dtype(dtype), tuple(int(n) for n in shape[:-2])
    rows, columns = sizes((shape[-1], shape[-2]) if transposed else (shape[-2], shape[-1]))
    length = columns * of.itemsize
    require(
        rows % 8 == 0 and length % 32 == 0,
        "in memory a tile has a multiple of 8 rows, and of 32 bytes in each; not {} and {}",
        rows,
        length,
    )
    width = min(length & -length, 128)
    panel = width // of.itemsize
    tile = aligned_shared(math.prod(stack) * rows * columns, of, 8 * width)
    layout = Layout(stack, rows, columns, transposed, panel, rows * panel, rows * columns)
    return Tile(tile, u32(0), u32(0), layout)
