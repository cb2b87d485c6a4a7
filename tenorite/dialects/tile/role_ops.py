"""The ops by which the warps of a block take different parts, or go their own ways for a while."""

from xdsl.ir import SSAValue
from xdsl.irdl import traits_def

from tenorite.dialects import mir
from tenorite.dialects.tile.base import Property, TileOp
from tenorite.dialects.tile.memory_ops import Access, OnRing
from tenorite.dialects.tile.types import buffer_of, tile_of
from tenorite.ir.constraints import require, require_types
from tenorite.ir.effects import Convergent, Writes


class ForkOp(TileOp):
    """Adds `warps` warps to the block, and tells whether the thread is in one of those.

    They are the producer, which starts all the copies of the rings. The others are the consumers,
    which hold the tiles and meet at the barriers. `skips_checks` says that a consumer may fail a
    check that the producer does not make.
    """

    name = "tile.fork"
    traits = traits_def(Convergent())

    warps = Property(1, required=True)
    skips_checks = Property(False)

    def check(self) -> None:
        self.require_counts(0, 1)
        require_types("result", self.result_types, [mir.BOOL])
        require(self.warps in (1, 4), "adds a warp or a warpgroup")


class RoleOp(TileOp):
    """Starts one side of a `tile.fork`, whose threads each get so many `registers`, unless it is 0.

    On the producer's side it has a result, which holds in the one thread that has work to do.
    """

    name = "tile.role"
    traits = traits_def(Convergent())

    registers = Property(0)

    def check(self) -> None:
        self.require_counts(0, min(len(self.results), 1))
        require_types("result", self.result_types, [mir.BOOL] * len(self.results))
        require(self.registers in (0, *range(24, 257, 8)), "sets 24 to 256 registers, in eights")


class CloseOp(OnRing):
    """Waits until every stage of a ring is free, so that no other block will arrive at it again."""

    name = "tile.close"

    def check(self) -> None:
        self.require_counts(1, 0)
        self.check_ring()


class SendOp(Access):
    """Takes a buffer of bytes and a tile, and is otherwise like `tile.store`.

    Each `team` of warps passes its elements through its part of the buffer. With `mappable`, TMA
    may go on reading them there until a `tile.flush`. `repeats` says that the op may run again, and
    write the same elements.
    """

    name = "tile.send"
    traits = traits_def(Writes("buffer", "array"), Convergent())
    LEADING = 2

    adds = Property(False)
    mappable = Property(False)
    edges = Property[tuple[int, ...]](())
    repeats = Property(False)
    team = Property(1)

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    def check(self) -> None:
        self.require_some(3, 0)
        buffer_of(self.buffer)
        require(self.team in (1, 4), "a team is a warp or a warpgroup")
        self.check_access(tile_of(self.operands[1]))


class FlushOp(TileOp):
    """Waits until the warp's `tile.send`s have read a buffer."""

    name = "tile.flush"
    traits = traits_def(Convergent())

    def check(self) -> None:
        self.require_counts(1, 0)
        buffer_of(self.operands[0])


class LandOp(TileOp):
    """Orders the thread's accesses to an array with the writes that TMA makes for its warp."""

    name = "tile.land"
    traits = traits_def(Writes("array"), Convergent())

    @property
    def array(self) -> SSAValue:
        return self.operands[0]

    def check(self) -> None:
        self.require_counts(1, 0)
        mir.array_of(self.array)
