"""The ops that move tiles between global memory, shared memory and registers, and multiply them."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import NoMemoryEffect

from tenorite.dialects import mir
from tenorite.dialects.tile.array_ops import can_multiply, product_type, require_windows
from tenorite.dialects.tile.base import (
    Property,
    TileOp,
    require_axis,
    require_bounded,
    require_indices,
)
from tenorite.dialects.tile.layouts import CHUNK_BYTES
from tenorite.dialects.tile.types import (
    BufferType,
    RingType,
    Tile,
    buffer_of,
    contents_of,
    tile_of,
)
from tenorite.ir.constraints import require, require_types
from tenorite.ir.effects import Allocates, Convergent, Reads, Synchronises, Writes
from tenorite.types.core import U32

STAGE = mir.encode(U32)
"""The type of a stage's index."""


class Access(TileOp):
    """An op on a box of an array. Its last operands are the array, an origin and the extents.

    The origin has an index for each axis of the array. `axes` has the array's axis for each of the
    tile's, or -1 for an axis of one element. Along the tile's axis `dense`, if it is not -1, the
    stride is 1, and runs of `width` elements are aligned and end with the extent.

    With `windows`, the tile's rows are as for `tile.im2col`. The origin is then the first window's
    image, row and column, the first channel, and the offsets down and across in a window.
    """

    LEADING: ClassVar[int] = 0
    """How many operands come before the array."""

    axes = Property[tuple[int, ...]]((), required=True)
    dense = Property(-1)
    width = Property(1)
    windows = Property[tuple[int, ...]](())

    @property
    def array(self) -> SSAValue:
        return self.operands[self.LEADING]

    @property
    def origin(self) -> Sequence[SSAValue]:
        return self.operands[self.LEADING + 1 : -len(self.axes)]

    @property
    def extents(self) -> Sequence[SSAValue]:
        return self.operands[-len(self.axes) :]

    def check_access(self, tile: Tile) -> None:
        self.require_some(self.LEADING + 1, len(self.results))
        array = mir.array_of(self.array)
        if self.windows:
            require_windows(self.windows, array)
            is_read = self.axes == (0, 3) and not isinstance(self, StoreOp)
            require(is_read and self.dense != 0, "windows are read, as rows of channels")
        origin = array.rank + 2 * bool(self.windows)
        self.require_counts(self.LEADING + 1 + origin + tile.rank, len(self.results))
        require(tile.is_bounded and array.element is tile.element, "the array holds no such tile")
        used = [axis for axis in self.axes if axis != -1]
        is_valid = len({*used} & {*range(array.rank)}) == len(used) and len(self.axes) == tile.rank
        require(is_valid, "needs a different axis of the array for each of the tile's")
        require_indices(self.operands[self.LEADING + 1 :])
        require(-1 <= self.dense < tile.rank, f"has no axis {self.dense}")
        is_dense = self.dense != -1 and self.axes[self.dense] != -1
        most = min(tile.shape[self.dense], CHUNK_BYTES // tile.element.size) if is_dense else 1
        require(self.width.bit_count() == 1 and 0 < self.width <= most, "has a bad width")


class Fetch(Access):
    """An access that reads.

    `invariant` says that the array does not change during the launch, and `mappable` that TMA can
    copy the box. Along the axes in `edges`, the extent is short only where the array ends.
    `chunked` says that the rows start on 16 bytes, though they may end anywhere.
    """

    invariant = Property(False)
    mappable = Property(False)
    chunked = Property(False)
    edges = Property[tuple[int, ...]](())

    def check_access(self, tile: Tile) -> None:
        super().check_access(tile)
        for axis in (*self.edges, *getattr(self, "zeroed", ())):
            require_axis(axis, tile.rank)


class LoadOp(Fetch):
    """Reads a box of an array.

    With `stretched`, the padding repeats the last element that counts, as a broadcast may need.
    """

    name = "tile.load"
    traits = traits_def(Reads("array"))

    stretched = Property(False)

    def check(self) -> None:
        self.require_some(1, 1)
        self.check_access(tile_of(self.result))


class StoreOp(Access):
    """Writes a tile, but for its padding, to a box of an array. With `adds`, it adds atomically.

    `mappable` says that TMA can write the array, and `edges` is as for a load.
    """

    name = "tile.store"
    traits = traits_def(Writes("array"))
    LEADING = 1

    adds = Property(False)
    mappable = Property(False)
    edges = Property[tuple[int, ...]](())

    def check(self) -> None:
        self.require_some(1, 0)
        self.check_access(tile_of(self.operands[0]))


class BufferOp(TileOp):
    """Allocates a buffer. `offset` is its place in the block's arena, or -1 until it has one."""

    name = "tile.buffer"
    traits = traits_def(Allocates())

    offset = Property(-1)

    def check(self) -> None:
        self.require_counts(0, 1)
        buffer_of(self.result)


class StageOp(TileOp):
    """Gives one stage of a buffer."""

    name = "tile.stage"
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_counts(2, 1)
        stage = BufferType(buffer_of(self.operands[0])._replace(stages=1))
        require_types("values", (self.operand_types[1], *self.result_types), [STAGE, stage])


class RecastOp(TileOp):
    """Gives a buffer's bytes as a buffer of another type, which has as many bytes and stages."""

    name = "tile.recast"
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_counts(1, 1)
        old, new = buffer_of(self.operands[0]), buffer_of(self.result)
        require((old.nbytes, old.stages) == (new.nbytes, new.stages), "keeps the size and stages")


class OnBuffer(TileOp):
    """An op whose first operand is a buffer of one stage."""

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    def check_buffer(self, tile: SSAValue | None = None) -> None:
        require(self.operands and buffer_of(self.buffer).stages == 1, "needs one stage of a buffer")
        if tile is not None:
            require(
                tile_of(tile)[:2] == buffer_of(self.buffer)[:2], "the buffer holds no such tile"
            )


class PutOp(OnBuffer):
    """Writes a tile to a buffer."""

    name = "tile.put"
    traits = traits_def(Writes("buffer"))

    def check(self) -> None:
        self.require_counts(2, 0)
        self.check_buffer(self.operands[1])


class GetOp(OnBuffer):
    """Reads a tile from a buffer."""

    name = "tile.get"
    traits = traits_def(Reads("buffer"))

    def check(self) -> None:
        self.require_counts(1, 1)
        self.check_buffer(self.result)


class ClearOp(OnBuffer):
    """Takes a buffer and its extent along an axis, and writes zeros to that padding.

    If there is any, the block's threads then wait for each other.
    """

    name = "tile.clear"
    traits = traits_def(Writes("buffer"), Convergent())

    axis = Property(0, required=True)

    def check(self) -> None:
        self.require_counts(2, 0)
        self.check_buffer()
        require_axis(self.axis, len(buffer_of(self.buffer).shape))
        require_indices(self.operands[1:])


class CopyOp(OnBuffer, Fetch):
    """Starts to fill a buffer from a box of an array by `cp.async`, with zeros for the padding.

    `zeroed` lists the axes whose padding a product relies on.
    """

    name = "tile.copy"
    traits = traits_def(Reads("array"), Writes("buffer"))
    LEADING = 1

    zeroed = Property[tuple[int, ...]](())

    def check(self) -> None:
        self.check_buffer()
        require(not self.results, "has no results")
        self.check_access(tile := contents_of(self.buffer))
        is_wide = self.chunked or self.width * tile.element.size >= 4
        require(
            is_wide and self.dense == buffer_of(self.buffer).dense_axis, "its runs are too short"
        )
        require(mir.array_of(self.array).space == "global", "needs an array in global memory")


class CommitOp(TileOp):
    """Makes a group of the copies that have been started since the last one."""

    name = "tile.commit"
    traits = traits_def(Convergent())

    def check(self) -> None:
        self.require_counts(0, 0)


class AwaitOp(TileOp):
    """Waits for all but the latest `pending` groups of copies, which fill its buffers."""

    name = "tile.await"
    traits = traits_def(Convergent())

    pending = Property(0)

    def check(self) -> None:
        require(not self.results and 0 <= self.pending < 8, "leaves 0 to 7 groups pending")
        for operand in self.operands:
            buffer_of(operand)


UNITS = "wgmma", "mma", "fma"


class DotOp(TileOp):
    """Gives `total + a @ b`. The operands are `a`, `b`, and `total` unless it is zero.

    The padding along the inner axis is zero. `unit` is `wgmma`, `mma` or `fma` once it has been
    chosen, and `b`, and perhaps `a`, are then buffers. With `in_flight`, the op waits only for the
    product before it, and its result may go only to the next such op or to a `tile.settle`.
    With `runs_on` it does not wait at all. A fourth operand is a condition, without which the op
    gives `total` and reads nothing.
    `transposed` lists the operands, 0 or 1, whose buffers hold their transposes. If `columns` is
    not 0, the result's columns from there on are always padding, and need not be computed. `depth`
    says the same of the inner axis.
    """

    name = "tile.dot"
    traits = traits_def(Reads("buffers"), Convergent())

    unit = Property("")
    in_flight = Property(False)
    runs_on = Property(False)
    transposed = Property[tuple[int, ...]](())
    columns = Property(0)
    depth = Property(0)

    def factor(self, index: int) -> Tile:
        """Return what `a` or `b` is, whether or not its buffer holds the transpose."""
        contents = contents_of(self.operands[index])
        is_transposed = index in self.transposed
        return contents._replace(shape=contents.shape[::-1]) if is_transposed else contents

    @property
    def buffers(self) -> list[SSAValue]:
        return [value for value in self.operands if isinstance(value.type, BufferType)]

    @property
    def total(self) -> SSAValue | None:
        return self.operands[2] if len(self.operands) > 2 else None

    def check(self) -> None:
        self.require_counts(min(max(len(self.operands), 2), 4), 1)
        require_bounded(self.result)
        a, b, result = self.factor(0), self.factor(1), tile_of(self.result)
        in_buffers = {n for n in (0, 1) if self.operands[n] in self.buffers and a.rank == 2}
        require({*self.transposed} <= in_buffers, "only a matrix in a buffer can be transposed")
        require(a.rank == b.rank == result.rank and a.rank in (2, 3), "takes tiles of rank 2 or 3")
        shapes = (*result.shape[:-1], a.shape[-1]), (*a.shape[:-2], a.shape[-1], result.shape[-1])
        require((a.shape, b.shape) == shapes, "the shapes do not match")
        is_typed = can_multiply(a.element, b.element) and result.element is product_type(a.element)
        require(is_typed, "the element types do not match")
        require_types("total", self.operand_types[2:3], self.result_types[: self.total is not None])
        require_types("condition", self.operand_types[3:], [mir.BOOL] * len(self.operands[3:]))
        require(self.unit in ("", *UNITS), f"the unit is one of {', '.join(UNITS)}")
        needed = self.operands[self.unit != "fma" : 2] if self.unit else ()
        require({*needed} <= {*self.buffers} and (self.unit or not self.buffers), "needs buffers")
        require(all(buffer_of(value).stages == 1 for value in self.buffers), "takes single stages")
        fits = 0 <= self.columns <= result.shape[-1] and 0 <= self.depth <= a.shape[-1]
        require(fits, "its columns and its depth must fit the tiles")
        is_plain = not (self.in_flight or self.runs_on or self.operands[3:])
        require(self.unit == "wgmma" or is_plain, "only wgmma can stay in flight")


class SettleOp(TileOp):
    """Waits for a product that is in flight, and gives it. The buffers that it reads follow it.

    The latest `pending` products may run on.
    """

    name = "tile.settle"
    traits = traits_def(Convergent())

    pending = Property(0)

    def check(self) -> None:
        require(0 <= self.pending < 8, "leaves 0 to 7 products pending")
        self.require_some(1, 1)
        require_bounded(self.result)
        require_types("result", self.result_types, self.operand_types[:1])
        for operand in self.operands[1:]:
            buffer_of(operand)


class RingOp(TileOp):
    """Makes a ring, which has no stage in use. A stage is free once so many `blocks` release it."""

    name = "tile.ring"
    traits = traits_def(Allocates(), Convergent())

    blocks = Property(1)

    def check(self) -> None:
        require(self.blocks in (1, 2), "is for one block or two")
        self.require_counts(0, 1)
        require(isinstance(self.result.type, RingType), "gives a ring")


class OnRing(TileOp):
    """An op whose first operand is a ring."""

    traits = traits_def(Convergent())

    @property
    def ring(self) -> SSAValue:
        return self.operands[0]

    def check_ring(self) -> None:
        require(self.operands and isinstance(self.ring.owner, RingOp), "needs a tile.ring")


class ClaimOp(OnRing):
    """If its second operand holds, waits until the ring's next stage is free, to fill it.

    It gives the stage's index. The stage is full once TMA has copied `nbytes`. Any further operands
    are buffers that the ring is about to use for the first time.
    """

    name = "tile.claim"

    nbytes = Property(0, required=True)

    def check(self) -> None:
        self.require_some(2, 1)
        self.check_ring()
        require_types("values", (self.operand_types[1], *self.result_types), [mir.BOOL, STAGE])
        require(0 < self.nbytes < 1 << 20, "a stage has under 2^20 bytes")
        for operand in self.operands[2:]:
            buffer_of(operand)


class TmaOp(OnRing, Access):
    """Takes a ring, a condition, a stage that it has claimed, and a buffer with the ring's stages.

    If the condition holds, it starts to fill the stage from a box of one of the kernel's arrays.
    What lies outside the array is zero, and the extents are not used. If there are `sizes`, only
    so much of each axis needs to be filled. With `multicasts`, both blocks of the cluster have the
    same box, and each copies half of its rows for the two.
    """

    name = "tile.tma"
    traits = traits_def(Reads("array"), Writes("buffer"), Convergent())
    LEADING = 4

    sizes = Property[tuple[int, ...]](())
    multicasts = Property(False)

    @property
    def buffer(self) -> SSAValue:
        return self.operands[3]

    def check(self) -> None:
        self.require_some(5, 0)
        self.check_ring()
        require_types("operands", self.operand_types[1:3], [mir.BOOL, STAGE])
        buffer = buffer_of(self.buffer)
        require(RingType(buffer.stages) == self.ring.type, "the buffer must have the ring's stages")
        self.check_access(tile := contents_of(self.buffer))
        is_matrix = sum(size > 1 for n, size in enumerate(tile.shape) if n != self.dense) < 2
        require(is_matrix and self.dense == buffer.dense_axis, "TMA copies dense matrices")
        require(2 <= mir.array_of(self.array).rank <= 5, "TMA needs an array of rank 2 to 5")
        fits = [0 < size <= most for size, most in zip(self.sizes, tile.shape, strict=False)]
        require(not self.sizes or fits == [True] * tile.rank, "its sizes must fit the buffer")


class PopOp(OnRing):
    """Waits until the ring's next stage is full, and gives its index."""

    name = "tile.pop"

    def check(self) -> None:
        self.require_counts(1, 1)
        self.check_ring()
        require_types("result", self.result_types, [STAGE])


class ReleaseOp(OnRing):
    """Frees the oldest stage that has been popped, unless only `keep` are held.

    `fence` is for a stage that threads have read, and not only the tensor cores. A second operand
    is a condition, without which the op does nothing.
    """

    name = "tile.release"

    keep = Property(0)
    fence = Property(False)

    def check(self) -> None:
        self.require_counts(min(max(len(self.operands), 1), 2), 0)
        self.check_ring()
        require_types("condition", self.operand_types[1:], [mir.BOOL] * len(self.operands[1:]))
        require(self.keep in (0, 1), "keeps one stage or none")


class DrainOp(OnRing):
    """Waits for all the stages that have been claimed, and frees them. Their buffers follow.

    Without `early`, the loop has run out, so that every stage has been popped.
    """

    name = "tile.drain"

    early = Property(False)

    def check(self) -> None:
        self.require_some(1, 0)
        self.check_ring()
        for operand in self.operands[1:]:
            buffer_of(operand)


class BarrierOp(TileOp):
    """Waits for the block. With `fence`, TMA and wgmma then see the threads' shared accesses."""

    name = "tile.barrier"
    traits = traits_def(Synchronises(), Convergent())

    fence = Property(False)

    def check(self) -> None:
        self.require_counts(0, 0)
