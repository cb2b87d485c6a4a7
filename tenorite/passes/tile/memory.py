"""The `tile-memory` pass: places buffers and scratch space in one arena of shared memory.

Two of them may overlap unless one is in use where the other is made.
"""

from typing import NamedTuple

from xdsl.context import Context
from xdsl.ir import Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block
from tenorite.analysis.queries.liveness import liveness
from tenorite.analysis.queries.loops import failing_blocks
from tenorite.dialects import mir, tile
from tenorite.ir.locations import error_at, too_large_at
from tenorite.passes.context import remark
from tenorite.passes.tile.builder import retype, users
from tenorite.passes.tile.exchanges import plan_for
from tenorite.passes.tile.hardware import Hardware, warps_of
from tenorite.passes.tile.occupancy import blocks_by_registers, limit_registers
from tenorite.passes.tile.staging import buffer_type, slot_count, useful_slots

BUFFER_ALIGNMENT = 1024
"""The hardware derives the swizzle from the address, and it repeats after this many bytes."""
_SMALL_BYTES, _PRIVATE_BYTES = 256, 512
"""Small scratch spaces do not overlap, up to this total. Each then needs one barrier less."""
_RING_BYTES_PER_STAGE = 16
_LINGERING = tile.StageOp | tile.RecastOp | tile.SendOp
"""The ops on buffers that copies may still be using later."""


class Extent(NamedTuple):
    start: int
    stop: int

    def overlaps(self, other: "Extent") -> bool:
        return self.start < other.stop and other.start < self.stop


def bytes_of(op: Operation) -> int:
    return (
        tile.buffer_of(op.result).nbytes if isinstance(op, tile.BufferOp) else plan_for(op).nbytes
    )


def allocation_of(buffer: SSAValue) -> tile.BufferOp:
    while isinstance(op := buffer.owner, tile.StageOp | tile.RecastOp):
        buffer = op.operands[0]
    if not isinstance(op, tile.BufferOp):
        user = next(iter(buffer.uses)).operation
        raise error_at(user, "a buffer must come from tile.buffer or tile.stage")
    return op


def place_of(op: Operation) -> Extent | None:
    """Return the bytes of the arena that an op has been given, if it needs any."""
    if not isinstance(op, tile.BufferOp | tile.ScratchUser) or not (size := bytes_of(op)):
        return None
    start = op.offset if isinstance(op, tile.BufferOp) else op.scratch
    if start < 0 or start % _alignment(op):
        raise error_at(
            op, f"{op.name} has no aligned place in shared memory", "run tile-memory first"
        )
    return Extent(start, start + size)


def _alignment(op: Operation) -> int:
    if isinstance(op, tile.BufferOp):
        return min(8 * tile.buffer_of(op.result).swizzle.panel_bytes, BUFFER_ALIGNMENT)
    return tile.CHUNK_BYTES


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    ops = Cfg(kernel.body).operations()
    sizes = {op: size for op in ops if (size := bytes_of(op))}
    for op, size in sizes.items():
        if isinstance(op, tile.Remap | tile.TakeOp):
            what = "a conversion between layouts of" if type(op) is tile.ConvertOp else "moving"
            contents = tile.tile_of(op.operands[0])
            remark(ctx, op, f"{what} {contents} goes through {size:,} bytes of shared memory")
    neighbours = _interference(kernel, sizes)
    _add_slots(kernel, sizes, neighbours)
    places = _place(sizes, neighbours)
    for op, place in places.items():
        setattr(op, "offset" if isinstance(op, tile.BufferOp) else "scratch", place.start)
    total = _end_of(places) + bytes_outside_arena(kernel)
    if places and total > (limit := Hardware.of(kernel).shared_bytes):
        raise _too_large(max(places, key=sizes.__getitem__), total, limit)
    limit_registers(kernel, Hardware.of(kernel).blocks_with(total))


def _place(
    sizes: dict[Operation, int], neighbours: dict[Operation, set[Operation]]
) -> dict[Operation, Extent]:
    places: dict[Operation, Extent] = {}
    for op in sorted(sizes, key=sizes.__getitem__, reverse=True):
        start = 0
        for other in sorted(places[other] for other in neighbours[op] if other in places):
            if other.overlaps(Extent(start, start + sizes[op])):
                start = other.stop + -other.stop % _alignment(op)
        places[op] = Extent(start, start + sizes[op])
    return places


def _end_of(places: dict[Operation, Extent]) -> int:
    return max((place.stop for place in places.values()), default=0)


def _add_slots(
    kernel: mir.FuncOp, sizes: dict[Operation, int], neighbours: dict[Operation, set[Operation]]
) -> None:
    """Give the buffers of sends more slots, while as many blocks still fit a multiprocessor."""
    wanted = {op: useful_slots(op.result) for op in sizes if isinstance(op, tile.BufferOp)}
    if max(wanted.values(), default=0) < 2:
        return
    hardware, outside, warps = Hardware.of(kernel), bytes_outside_arena(kernel), warps_of(kernel)
    blocks = hardware.blocks_with(_end_of(_place(sizes, neighbours)) + outside)
    room = hardware.bytes_for(min(blocks, blocks_by_registers(kernel))) - outside
    for op, most in wanted.items():
        while most and (slots := 2 * slot_count(op.result, warps)) <= most:
            if _end_of(_place(sizes | {op: 2 * sizes[op]}, neighbours)) > room:
                break
            sizes[op] *= 2
            retype(op.result, buffer_type(slots, warps))


def _interference(
    kernel: mir.FuncOp, sizes: dict[Operation, int]
) -> dict[Operation, set[Operation]]:
    neighbours: dict[Operation, set[Operation]] = {op: set() for op in sizes}
    has_buffers = any(isinstance(op, tile.BufferOp) for op in sizes)
    live, private = liveness(kernel) if has_buffers else None, list[Operation]()
    cfg = Cfg(kernel.body)
    failing = failing_blocks(cfg)
    buffers = (op for op in sizes if isinstance(op, tile.BufferOp))
    rings = [op for op in buffers if any(isinstance(u, _LINGERING) for u in users(op.result))]
    for op, size in sizes.items():
        values = live.live_after(op) if live else ()
        others: list[Operation] = [
            allocation_of(v) for v in values if isinstance(v.type, tile.BufferType)
        ]
        if (block := parent_block(op)) in failing:  # the way to a `raise` waits for no copies
            others += (ring for ring in rings if cfg.dominates(parent_block(ring), block))
        if size <= _SMALL_BYTES and sum(sizes[other] for other in private) + size <= _PRIVATE_BYTES:
            others += private
            private.append(op)
        for other in others:
            neighbours[op].add(other)
            neighbours[other].add(op)
    return neighbours


def _stages(op: Operation) -> int:
    return tile.buffer_of(op.result).stages if isinstance(op, tile.BufferOp) else 1


def bytes_outside_arena(kernel: mir.FuncOp) -> int:
    """Return the size of the kernel's own shared arrays, and of its mbarriers."""
    total = 0
    for op in kernel.operations():
        if isinstance(op, tile.RingOp):
            total += _RING_BYTES_PER_STAGE * op.result.type.data  # type: ignore[attr-defined]
        elif isinstance(op, mir.AllocOp) and (array := mir.array_of(op.result)).space == "shared":
            total += array.nbytes + -array.nbytes % tile.CHUNK_BYTES
    return total


def _too_large(op: Operation, total: int, limit: int) -> Exception:
    value = op.results[0] if isinstance(op, tile.BufferOp) else op.operands[0]
    contents, hint, suffix = tile.contents_of(value), "", ""
    if _stages(op) > 1:
        hint, suffix = "lower stages=, or ", f" in {_stages(op)} stages"
    return too_large_at(
        op,
        f"this kernel needs {total:,} bytes of shared memory, but a block has {limit:,}; "
        f"this tile of {contents} takes {bytes_of(op):,}{suffix}",
        f"{hint}shrink the span of axis {contents.shape.index(max(contents.shape))}",
    )
