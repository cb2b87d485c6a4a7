"""The ops that compute tiles from tiles.

Once the sizes are known, the elements past an extent are *padding*. They may hold anything, and no
op lets them reach a result or memory.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import NoMemoryEffect, Pure, RecursiveMemoryEffect

from tenorite.dialects import mir
from tenorite.dialects.tile.base import (
    Property,
    TileOp,
    element_types,
    require_alike,
    require_axis,
    require_bounded,
    require_indices,
)
from tenorite.dialects.tile.layouts import Bits, Layout, all_bits, axis_bits, combine, log2
from tenorite.dialects.tile.types import tile_of
from tenorite.ir.constraints import require, require_types
from tenorite.ir.effects import Convergent
from tenorite.types.core import I32


class ScratchUser(TileOp):
    """An op that may pass elements between threads through shared memory.

    `scratch` is the offset of its bytes in the block's arena, or -1 if it has none.
    """

    scratch = Property(-1)


class SplatOp(TileOp):
    """Gives a tile that has one number everywhere."""

    name = "tile.splat"
    traits = traits_def(Pure())

    def check(self) -> None:
        self.require_counts(1, 1)
        require_bounded(self.result)
        require_types("number", self.operand_types, element_types(self.results))


class IotaOp(TileOp):
    """Gives a tile in which each element is its position along an axis, as an `si32`."""

    name = "tile.iota"
    traits = traits_def(Pure())

    axis = Property(0, required=True)

    def check(self) -> None:
        self.require_counts(0, 1)
        require_bounded(self.result)
        require_axis(self.axis, tile_of(self.result).rank)
        require(tile_of(self.result).element is I32, "its elements are si32")


class MapOp(TileOp):
    """Runs its region, which is thread code, for each element of its tiles.

    Tiles of unknown sizes are broadcast against each other, or raise `ValueError`. Tiles of known
    sizes may be followed by an extent for each axis, and the region then skips the padding. With
    `once`, only the first of the threads that hold an element runs the region, and has its results.
    With `guarded`, the region is one block, and a read outside its array gives any value.
    """

    name = "tile.map"
    traits = traits_def(RecursiveMemoryEffect())
    HAS_REGION = True

    once = Property(False)
    guarded = Property(False)

    @property
    def tiles(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.entry.args)]

    @property
    def extents(self) -> Sequence[SSAValue]:
        return self.operands[len(self.entry.args) :]

    def check(self) -> None:
        require(self.tiles, "needs a tile")
        tile = require_alike((*self.tiles, *self.results))
        require(len(self.extents) in (0, tile.rank * tile.is_bounded), "has too many operands")
        require(not self.guarded or len(self.body.blocks) == 1, "a guarded region is one block")
        require_indices(self.extents)
        self.require_region(element_types(self.tiles), element_types(self.results))


class Combining(ScratchUser):
    """An op on tiles of one shape, whose region takes an element of each, and then a second.

    The tiles are followed by a number for each, which the padding is filled with.
    """

    traits = traits_def(RecursiveMemoryEffect())
    HAS_REGION = True

    @property
    def tiles(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.results)]

    @property
    def fillers(self) -> Sequence[SSAValue]:
        return self.operands[len(self.results) :]

    def check_tiles(self, axes: Sequence[int]) -> None:
        self.require_counts(2 * len(self.results), len(self.results))
        tile, result = require_alike(self.tiles), require_alike(self.results)
        require(tile.rank == result.rank, "it keeps the rank")
        for axis in axes:
            require_axis(axis, tile.rank)
        types = element_types(self.tiles)
        require_types("results", element_types(self.results), types)
        require_types("numbers", (value.type for value in self.fillers), types)


class ReduceOp(Combining):
    """Combines the elements along some axes, in any order, and leaves those axes with one element.

    The region takes two tuples of elements and gives one. The numbers are its identity.
    """

    name = "tile.reduce"

    axes = Property[tuple[int, ...]]((), required=True)

    def check(self) -> None:
        self.check_tiles(self.axes)
        tile, result = tile_of(self.tiles[0]), tile_of(self.result)
        shape = tuple(min(size, 1) if n in self.axes else size for n, size in enumerate(tile.shape))
        require(result.shape == shape, "the result has the wrong shape")
        layout = tile.layout and tile.layout.mapped(self.image)
        require(result.layout == layout, "the result's layout must follow from the operand's")
        self.require_region(element_types(self.tiles) * 2, element_types(self.tiles))

    def image(self, bit: int) -> int:
        """Return the bit of the result's index for one of the operand's, or 0 if it is reduced."""
        shape, result = tile_of(self.tiles[0]).shape, tile_of(self.result).shape
        for axis in range(len(shape)):
            if axis not in self.axes and bit in (bits := axis_bits(shape, axis)):
                return axis_bits(result, axis)[bits.index(bit)]
        return 0


class ScanOp(Combining):
    """Gives the inclusive prefixes along an axis. Its region and numbers are as for a reduction."""

    name = "tile.scan"

    axis = Property(0, required=True)

    def check(self) -> None:
        self.check_tiles([self.axis])
        require_alike((*self.tiles, *self.results))
        self.require_region(element_types(self.tiles) * 2, element_types(self.tiles))


class SortOp(Combining):
    """Sorts along an axis. The region tells whether one tuple of elements comes before another.

    Nothing comes after the numbers. The results have the operands' layout, but with the bits of the
    axis in order: the lowest in a register's number, and the highest in a warp's.
    """

    name = "tile.sort"

    axis = Property(0, required=True)

    def check(self) -> None:
        self.check_tiles([self.axis])
        tile, result = tile_of(self.tiles[0]), tile_of(self.result)
        require(result.shape == tile.shape, "it keeps the shape")
        layout = tile.layout and self.sorted_layout(tile.layout)
        require(result.layout == layout, "the result's layout must follow from the operand's")
        self.require_region(element_types(self.tiles) * 2, [mir.BOOL])

    def sorted_layout(self, layout: Layout) -> Layout:
        """Return the results' layout, given the operands'."""
        along = axis_bits(tile_of(self.result).shape, self.axis)
        places = [bit for bit in (*layout.registers, *layout.threads) if bit in along]
        return layout.mapped(lambda bit: along[places.index(bit)] if bit in along else bit)


class PadOp(TileOp):
    """Takes a tile, its extent along an axis and a number, and puts the number in that padding."""

    name = "tile.pad"
    traits = traits_def(Pure())

    axis = Property(0, required=True)

    def check(self) -> None:
        self.require_counts(3, 1)
        require_bounded(self.result)
        require_axis(self.axis, tile_of(self.result).rank)
        expected = *self.result_types, mir.INDEX, *element_types(self.results)
        require_types("operands", self.operand_types, expected)


class TakeOp(ScratchUser):
    """Gathers from a tile. It is followed by a tile of `si32` positions for each of its axes.

    Those have the extents of the result, and are in range.
    """

    name = "tile.take"
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_some(1, 1)
        source, indices = tile_of(self.operands[0]), self.operands[1:]
        self.require_counts(1 + source.rank, 1)
        result = require_alike((self.result, *indices))
        require_types("positions", element_types(indices), [mir.encode(I32)] * source.rank)
        require(source.element is result.element, "it keeps the element type")
        require(source.is_bounded == result.is_bounded, "all its sizes are known, or none")


class ItemOp(TileOp):
    """Gives every thread the element of a tile that has only one."""

    name = "tile.item"
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_counts(1, 1)
        require(tile_of(self.operands[0]).size < 2, "the tile must have one element")
        require_types("result", self.result_types, element_types(self.operands))


class ThreadsOp(TileOp):
    """Runs its region once on each thread of the block, and gives it the thread's index."""

    name = "tile.threads"
    traits = traits_def(RecursiveMemoryEffect(), Convergent())
    HAS_REGION = True

    def check(self) -> None:
        self.require_counts(0, 0)
        self.require_region([mir.INDEX], [])


class IndexMap(NamedTuple):
    """An affine map over GF(2), from the index of a result's element to that of its source."""

    images: Bits
    """For each bit of the result's index: a bit of the source's, or 0 if the source repeats."""
    offset: int = 0

    def image(self, bits: int) -> int:
        return combine(self.images, bits)


class Remap(ScratchUser):
    """An op that only moves elements.

    With layouts, that costs nothing if each thread has what it needs, and otherwise takes shuffles
    or a trip through shared memory.
    """

    traits = traits_def(Pure())

    @property
    def source(self) -> SSAValue:
        return self.operands[0]

    @abstractmethod
    def index_map(self) -> IndexMap:
        """Return where each element comes from. The sizes must be known."""

    def check_remap(self, operands: int = 1) -> None:
        self.require_counts(operands, 1)
        source, result = tile_of(self.source), tile_of(self.result)
        require(source.element is result.element, "it keeps the element type")
        require(source.is_bounded == result.is_bounded, "all its sizes are known, or none")


class TransposeOp(Remap):
    """Reorders the axes. Axis `i` of the result is axis `axes[i]` of the operand."""

    name = "tile.transpose"

    axes = Property[tuple[int, ...]]((), required=True)

    def index_map(self) -> IndexMap:
        shape = tile_of(self.source).shape
        return IndexMap(tuple(bit for axis in self.axes[::-1] for bit in axis_bits(shape, axis)))

    def check(self) -> None:
        self.check_remap()
        shape = tile_of(self.source).shape
        require(sorted(self.axes) == [*range(len(shape))], "needs each axis once")
        expected = tuple(shape[axis] for axis in self.axes)
        require(tile_of(self.result).shape == expected, "the result has the wrong shape")


class ReshapeOp(Remap):
    """Gives a tile another shape, and keeps the row-major order of its elements.

    While the sizes are unknown, the new extents follow the tile. One may be the constant -1, and
    they raise `ValueError` unless they have the product of the old ones.
    """

    name = "tile.reshape"
    traits = traits_def(NoMemoryEffect())

    def index_map(self) -> IndexMap:
        return IndexMap(all_bits(tile_of(self.source).shape))

    def check(self) -> None:
        self.require_some(1, 1)
        result = tile_of(self.result)
        self.check_remap(1 if result.is_bounded else 1 + result.rank)
        require(tile_of(self.source).size == result.size, "it keeps the number of elements")
        require_indices(self.operands[1:])


class ResizeOp(Remap):
    """Changes a tile's sizes. Where one grows, the tile is repeated, as in broadcasting.

    Where one shrinks, the result starts at that axis's entry in `starts`, a multiple of its size.
    """

    name = "tile.resize"

    starts = Property[tuple[int, ...]](())

    def index_map(self) -> IndexMap:
        shape, result = tile_of(self.source).shape, tile_of(self.result).shape
        images: list[int] = []
        for axis in reversed(range(len(shape))):
            count = log2(result[axis])
            images += (*axis_bits(shape, axis), *[0] * count)[:count]
        offset = sum(n * math.prod(shape[axis + 1 :]) for axis, n in enumerate(self.starts))
        return IndexMap(tuple(images), offset)

    def check(self) -> None:
        self.check_remap()
        require_bounded(self.result)
        shape, result = tile_of(self.source).shape, tile_of(self.result).shape
        require(len(shape) == len(result), "it keeps the rank")
        require(len(self.starts) in (0, len(shape)), "needs a start for each axis")
        for start, old, new in zip(self.starts, shape, result, strict=False):
            require(0 <= start < old and start % new == 0, f"cannot start at {start}")


class ConvertOp(Remap):
    """Gives a tile another layout.

    `from_owners` says that of the threads that hold an element, only the first has its value.
    """

    name = "tile.convert"

    from_owners = Property(False)

    def index_map(self) -> IndexMap:
        return IndexMap(all_bits(tile_of(self.source).shape))

    def check(self) -> None:
        self.check_remap()
        require_bounded(self.result)
        require(tile_of(self.result).shape == tile_of(self.source).shape, "it keeps the shape")
