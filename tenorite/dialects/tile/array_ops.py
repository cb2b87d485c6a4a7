"""The ops that have NumPy's meaning, on tiles whose sizes are not yet known.

The frontend emits them, and `tile-shapes` replaces them. A tile's *extent* along an axis is what
NumPy calls its size there.
"""

from xdsl.ir import SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import NoMemoryEffect, Pure

from tenorite.dialects import mir
from tenorite.dialects.tile.base import (
    Property,
    TileOp,
    element_types,
    require_alike,
    require_axis,
    require_indices,
    require_unbounded,
)
from tenorite.dialects.tile.types import tile_of, unbounded_type
from tenorite.ir.constraints import require, require_types
from tenorite.ir.effects import MayFail, Reads, Writes
from tenorite.types.core import BOOL, F32, I32, I64, ArrayType, Scalar


def _require_view_of(array: SSAValue, tile: SSAValue) -> None:
    view = mir.array_of(array)
    require(isinstance(view.element, Scalar), "needs an array of real numbers")
    assert isinstance(view.element, Scalar)
    require_types("tile", [tile.type], [unbounded_type(view.rank, view.element)])


class ReadOp(TileOp):
    """Reads a whole view of an array.

    `merged` says that the kernel asked for no copy: the view only met a tile where paths join.
    """

    name = "tile.read"
    traits = traits_def(Reads("array"))

    merged = Property(False)

    @property
    def array(self) -> SSAValue:
        return self.operands[0]

    def check(self) -> None:
        self.require_counts(1, 1)
        _require_view_of(self.array, self.result)


class Im2colOp(TileOp):
    """Reads a row for each of some windows over a batch of images, with zeros outside the images.

    It takes the images, whose last axis is the channel, the first window's number, how many windows
    to read, and how far down and across in each. `windows` is a stride, a lower margin and an upper
    one for the rows, and then for the columns. Windows start in
    `range(lower, size + upper, stride)`. `is_far` says that an offset may be too large for TMA.
    """

    name = "tile.im2col"
    traits = traits_def(Reads("array"))

    windows = Property[tuple[int, ...]]((), required=True)
    is_far = Property(False)

    @property
    def array(self) -> SSAValue:
        return self.operands[0]

    @property
    def first(self) -> SSAValue:
        return self.operands[1]

    @property
    def count(self) -> SSAValue:
        return self.operands[2]

    @property
    def offsets(self) -> tuple[SSAValue, ...]:
        return tuple(self.operands[3:])

    def check(self) -> None:
        self.require_counts(5, 1)
        view = mir.array_of(self.array)
        require_windows(self.windows, view)
        require_types("tile", self.result_types, [unbounded_type(2, tile_of(self.result).element)])
        require(view.element is tile_of(self.result).element, "the array holds no such tile")
        require_indices(self.operands[1:])


def require_windows(windows: tuple[int, ...], view: ArrayType) -> None:
    require(view.rank == 4 and view.space == "global", "windows need a global array of rank 4")
    require(len(windows) == 6 and min(windows[::3]) > 0, "needs two strides, with their margins")


class WriteOp(TileOp):
    """Broadcasts a tile to the shape of a view, and writes it there.

    With `adds`, it adds each element atomically instead.
    """

    name = "tile.write"
    traits = traits_def(Writes("array"), MayFail())

    adds = Property(False)

    @property
    def array(self) -> SSAValue:
        return self.operands[1]

    def check(self) -> None:
        self.require_counts(2, 0)
        _require_view_of(self.array, self.operands[0])


class FullOp(TileOp):
    """Gives a tile that is filled with a number. The other operands are its extents."""

    name = "tile.full"
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_some(1, 1)
        require_unbounded(self.result)
        self.require_counts(1 + tile_of(self.result).rank, 1)
        require_types("number", self.operand_types[:1], element_types(self.results))
        require_indices(self.operands[1:])


class ArangeOp(TileOp):
    """Takes a start, a count and a step, and gives that many evenly spaced integers."""

    name = "tile.arange"
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_counts(3, 1)
        require_indices(self.operands)
        require_types("result", self.result_types, [unbounded_type(1, I64)])


class SizeOp(TileOp):
    """Gives a tile's extent along an axis."""

    name = "tile.size"
    traits = traits_def(Pure())

    axis = Property(0, required=True)

    def check(self) -> None:
        self.require_counts(1, 1)
        require_unbounded(*self.operands)
        require_axis(self.axis, tile_of(self.operands[0]).rank)
        require_indices(self.results)


class ClipOp(TileOp):
    """Takes a slice's start and stop, and an axis's size. Gives the first index and the length.

    As in Python, a negative bound counts from the end, and the slice ends at the axis's edges.
    The first index of an empty slice may be past the end.
    """

    name = "tile.clip"
    traits = traits_def(Pure())

    def check(self) -> None:
        self.require_counts(3, 2)
        require_indices((*self.operands, *self.results))


class PieceOp(TileOp):
    """Gives `min(size, stop - start)`, the length of one of `tn.spans`. The start is the lower."""

    name = "tile.piece"
    traits = traits_def(NoMemoryEffect())

    size = Property(0, required=True)

    def check(self) -> None:
        self.require_counts(2, 1)
        require_indices((*self.operands, *self.results))
        require(self.size > 0, "the size must be positive")


class BroadcastToOp(TileOp):
    """Broadcasts a tile to the extents that follow it, or raises `ValueError`."""

    name = "tile.broadcast_to"
    traits = traits_def(MayFail())

    def check(self) -> None:
        self.require_some(1, 1)
        require_unbounded(self.result)
        self.require_counts(1 + tile_of(self.result).rank, 1)
        require_types("result", self.result_types, self.operand_types[:1])
        require_indices(self.operands[1:])


class SliceOp(TileOp):
    """Takes a tile, a start, a count and a step, and selects those positions along an axis.

    All of them are in range.
    """

    name = "tile.slice"
    traits = traits_def(NoMemoryEffect())

    axis = Property(0, required=True)

    def check(self) -> None:
        self.require_counts(4, 1)
        require_unbounded(self.result)
        require_axis(self.axis, tile_of(self.result).rank)
        require_types("result", self.result_types, self.operand_types[:1])
        require_indices(self.operands[1:])


class ConcatenateOp(TileOp):
    """Joins tiles along an axis. It raises `ValueError` unless their other extents are equal."""

    name = "tile.concatenate"
    traits = traits_def(MayFail())

    axis = Property(0, required=True)

    def check(self) -> None:
        self.require_some(1, 1)
        require_unbounded(self.result)
        require_axis(self.axis, tile_of(self.result).rank)
        require_types("operands", self.operand_types, [*self.result_types] * len(self.operands))


def product_type(operand: Scalar) -> Scalar:
    """Return the type of a matrix product of operands of one type."""
    if operand.is_float:
        return F32 if operand.bits < 32 else operand
    return I32 if operand.bits == 8 else operand


def can_multiply(a: Scalar, b: Scalar) -> bool:
    """Return whether a product takes operands of two types as they are."""
    is_alike = (a.is_float and b.is_float) or (a.is_integer and b.is_integer)
    return a is b or (a.bits == b.bits == 8 and is_alike)


class MatmulOp(TileOp):
    """Multiplies two matrices, or two stacks of them, of one element type or two 8-bit ones.

    It raises `ValueError` unless their extents match.
    """

    name = "tile.matmul"
    traits = traits_def(MayFail())

    def check(self) -> None:
        self.require_counts(2, 1)
        require_unbounded(self.result)
        rank, element = (
            require_alike((*self.operands, self.result)).rank,
            tile_of(self.operands[0])[1],
        )
        require(rank in (2, 3) and element is not BOOL, "takes numbers, in tiles of rank 2 or 3")
        other = tile_of(self.operands[1]).element
        elements = element, other if can_multiply(element, other) else element
        expected = [unbounded_type(rank, ty) for ty in (*elements, product_type(element))]
        require_types("tiles", (*self.operand_types, *self.result_types), expected)


class UpdateOp(TileOp):
    """Gives its second operand, as the new contents of the first after `+=` or the like.

    It is an error if the old contents are used afterwards, as NumPy would have changed them.
    """

    name = "tile.update"
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_counts(2, 1)
        require_unbounded(self.result)
        require_types("operands", self.operand_types, [*self.result_types] * 2)
