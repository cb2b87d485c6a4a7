"""The state of lowering one tile kernel, and the table of rules."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.value_ops import constant_value
from tenorite.passes.tile.builder import POSITION
from tenorite.passes.tile.hardware import Hardware, warps_of
from tenorite.passes.tile.lower import registers
from tenorite.passes.tile.lower.code import Code, Word
from tenorite.passes.tile.lower.registers import Registers
from tenorite.passes.tile.memory import BUFFER_ALIGNMENT, place_of
from tenorite.types.core import U64, ArrayType, Scalar


class Ring(NamedTuple):
    stages: int
    barriers: SSAValue
    """The mbarrier that says that each stage is full, and then those that say that it is empty."""
    counters: SSAValue
    """How many stages have been claimed, popped and released."""
    blocks: int


class Lowering:
    def __init__(self, kernel: mir.FuncOp) -> None:
        self.fork = next((op for op in kernel.entry.ops if isinstance(op, tile.ForkOp)), None)
        self.kernel, self.code = kernel, Code(kernel, 32 * warps_of(kernel) if self.fork else 0)
        self.warps, self.hardware, self.fastmath = (
            warps_of(kernel),
            Hardware.of(kernel),
            kernel.options.fastmath,
        )
        self.tiles: dict[SSAValue, Registers] = {}
        self.scalar_arguments: dict[SSAValue, Sequence[SSAValue]] = {}
        """For each block argument that wgmma accumulates in, an argument for each register."""
        self.packed_arguments: dict[SSAValue, Sequence[SSAValue]] = {}
        """For each block argument that is only wgmma's left operand, one for each 32 bits."""
        self.buffers: dict[SSAValue, SSAValue] = {}
        """The 1-D array that each buffer, or stage of one, starts."""
        self.rings: dict[SSAValue, Ring] = {}
        self.stacks: dict[SSAValue, SSAValue] = {}
        """The local array of each stack of tiles."""
        ops = [*kernel.operations()]
        self.has_teams = any(isinstance(op, tile.SendOp) and op.team > 1 for op in ops)
        self.inner_rings = {op.prev_op for op in ops if isinstance(op, tile.RingOp)}
        """The ops that a ring follows at once. One barrier serves a row of rings."""
        self.masked_on_use = {
            op.result for op in ops if isinstance(op, tile.PadOp) and _is_reduced(op)
        }
        """The padded tiles that only a reduction uses, which then has the branch."""
        accesses = (op for op in ops if isinstance(op, tile.Access) and op.width > 1)
        self._grains = {op.extents[op.dense]: op.width for op in accesses}
        """For some extents, a power of two that divides them."""
        self.zeros: mir.TableOp | None = None
        """A table that an empty load reads in place of its array."""
        places = {op: place for op in ops if (place := place_of(op))}
        if places:
            size = max(place.stop for place in places.values())
            has_buffers = any(isinstance(op, tile.BufferOp) for op in places)
            alignment = BUFFER_ALIGNMENT if has_buffers else None
            self._arena = self.code.allocate(U64, -(-size // 8), "tiles", "shared", alignment)

    def __getitem__(self, value: SSAValue) -> Registers:
        """Return a tile's registers, in the order of its layout."""
        return registers.reordered(self.code, self.tiles[value], tile.layout_of(value).registers)

    def shared(self, offset: int, element: Scalar, count: int) -> SSAValue:
        """Return an array in the arena, which starts at an offset in bytes."""
        code = self.code
        start = code.offset_view(self._arena, 0, code.constant(offset // 8))
        ty = mir.encode(ArrayType(element, (count,), "contiguous", "shared"))
        return code.value(mir.ReinterpretOp, ty, start, code.constant(count), code.constant(1))

    @cached_property
    def warp(self) -> SSAValue:
        """The warp's index. A shuffle tells ptxas that it is uniform, as descriptors must be."""
        code, block = self.code, self.code.block
        code.block = code.prologue.block
        warp = code.shuffle("idx", code.binary(mir.FloorDivOp, code.any_thread, 32), 0)
        code.block, warp.name_hint = block, "warp"
        return warp

    def owners(self, layout: tile.Layout) -> list[SSAValue]:
        """Return the condition, if there is any, that a thread is the first of its replicas."""
        return self.code.thread_is(sum(1 << n for n, bit in enumerate(layout.threads) if not bit))

    def positions(
        self, shape: tile.Shape, axis: int, threads: Sequence[int], steps: Sequence[int]
    ) -> Callable[[Word], Word]:
        """Return a function from a register's or a run's number to its position along an axis."""
        code, along = self.code, partial(tile.coordinate, shape, axis)
        first = code.linear(code.thread, [*map(along, threads)])
        return lambda number: code.add(first, code.linear(number, [*map(along, steps)]))

    def masks(
        self,
        shape: tile.Shape,
        extents: dict[int, SSAValue],
        threads: Sequence[int],
        steps: Sequence[int],
    ) -> Callable[[Word], list[SSAValue]]:
        """Return a function from a register's number to the conditions that it is no padding."""
        code = self.code
        tests = []
        for axis, extent in ragged(shape, extents).items():
            kept = -self._grains.get(extent, 1)  # the elements of one run share a test
            own, images = (
                [tile.coordinate(shape, axis, bit) & kept for bit in bits]
                for bits in (threads, steps)
            )
            first = code.word(code.linear(code.thread, own))
            # Once the loop is unrolled, each test compares what is left with a constant.
            left = code.binary(mir.SubOp, *(code.convert(n, POSITION) for n in (extent, first)))
            tests.append((images, left))
        return lambda number: [
            code.compare("gt", left, code.convert(code.word(code.linear(number, images)), POSITION))
            for images, left in tests
        ]

    def has_no_padding(self, value: SSAValue, axis: int, extent: SSAValue) -> SSAValue:
        """Emit a condition under which a thread has none of a tile's padding along an axis."""
        shape, layout = tile.tile_of(value).shape, tile.layout_of(value)
        if not any(tile.coordinate(shape, axis, bit) for bit in layout.warps):
            return self.code.compare("eq", extent, shape[axis])
        mask = self.masks(shape, {axis: extent}, layout.threads, layout.registers)
        return next(iter(mask(layout.register_count - 1)), self.code.constant(1, mir.BOOL))


def _is_reduced(op: Operation) -> bool:
    while isinstance(op, tile.PadOp) and (use := op.result.get_unique_use()):
        op = use.operation
    return isinstance(op, tile.ReduceOp)


def ragged(shape: tile.Shape, extents: dict[int, SSAValue]) -> dict[int, SSAValue]:
    """Return those of some extents that may leave padding."""
    return {
        axis: extent for axis, extent in extents.items() if constant_value(extent) != shape[axis]
    }


Rule = Callable[[Lowering, Any], Registers | Sequence[Registers] | SSAValue | None]
"""A rule emits what one op becomes, and returns its tiles, or its one number."""

RULES: dict[type[Operation], Rule] = {}


def lowers(*op_types: type[Operation]) -> Callable[[Rule], None]:
    return lambda rule: RULES.update(dict.fromkeys(op_types, rule))
