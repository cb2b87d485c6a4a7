"""Turns the stores of a product's results into `tile.send`s, which need no barrier.

Each warp writes one *piece* of its elements after another to its own *slots* of shared memory. TMA
takes a piece from there while the warp goes on, or else the warp reads it back in whole rows.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block, successors, terminator
from tenorite.analysis.queries.loops import Loop, failing_blocks, loops
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.dialects.tile import Bits
from tenorite.passes import edit
from tenorite.passes.gate import should_rewrite
from tenorite.passes.loops.editing import preheader_of
from tenorite.passes.tile.aliasing import Aliasing, leaf_effects, touches_anything
from tenorite.passes.tile.builder import inserting_before, users
from tenorite.passes.tile.exchanges import plan_for
from tenorite.passes.tile.hardware import Hardware, warps_of
from tenorite.passes.tile.pipelining.exits import split_exits
from tenorite.types.core import F32, U8

SLOT_BYTES = 2048
_MOST_SLOTS, _MOST_WARPS = 4, 16
_LEAST_ROW_BYTES, _MOST_ROW_BYTES, _LEAST_ROWS = 32, 128, 8


class Piece(NamedTuple):
    """The bits of an element's index that give its column and its row in a piece."""

    columns: Bits
    rows: Bits
    across: int
    """The tile's axis along which the rows follow each other."""

    @property
    def bits(self) -> Bits:
        return self.columns + self.rows

    @property
    def shape(self) -> tile.Shape:
        return 1 << len(self.rows), 1 << len(self.columns)


def piece_of(value: SSAValue, dense: int, team: int = 1) -> Piece | None:
    """Return the largest box of a matrix that a team of warps holds, and has slots for."""
    (shape, element, _), layout = tile.tile_of(value), tile.layout_of(value)
    others = [axis for axis, size in enumerate(shape) if size > 1 and axis != dense]
    if dense == -1 or len(others) != 1 or 0 in layout.threads or element.kind == "b":
        return None
    threads = layout.threads[: tile.LANE_BITS + tile.log2(team)]
    held = {*layout.registers, *threads}
    columns, rows = (
        tuple(takewhile(held.__contains__, tile.axis_bits(shape, axis)))
        for axis in (dense, *others)
    )
    columns = columns[: tile.log2(_MOST_ROW_BYTES // element.size)]
    row_bytes = element.size << len(columns)
    piece = Piece(columns, rows[: tile.log2(team * SLOT_BYTES // row_bytes)], others[0])
    is_large = row_bytes >= _LEAST_ROW_BYTES and piece.shape[0] >= _LEAST_ROWS
    return piece if is_large and {*threads} <= {*piece.bits} else None


def _choose_team(value: SSAValue, dense: int, warps: int) -> int:
    """A warpgroup stores together if that makes the rows longer, as it does for a transpose."""
    alone, together = piece_of(value, dense), piece_of(value, dense, 4) if warps >= 4 else None
    return 4 if alone and together and together.shape[1] > alone.shape[1] else 1


def slot_count(buffer: SSAValue, warps: int) -> int:
    return tile.buffer_of(buffer).nbytes // (warps * SLOT_BYTES)


def buffer_type(slots: int, warps: int) -> tile.BufferType:
    shape = slots * warps * SLOT_BYTES // _MOST_ROW_BYTES, _MOST_ROW_BYTES
    return tile.BufferType(tile.Buffer(shape, U8, 1))


def useful_slots(buffer: SSAValue) -> int:
    """Return the most slots that would help the sends through a buffer, or 0 if it has none."""
    counts = [0]
    for op in users(buffer):
        if isinstance(op, tile.SendOp) and (piece := piece_of(op.operands[1], op.dense, op.team)):
            size = 32 * op.team * tile.layout_of(op.operands[1]).register_count
            counts.append(size >> len(piece.bits) if op.mappable else 1)
    return min(max(counts), _MOST_SLOTS)


def stage_stores(kernel: mir.FuncOp) -> None:
    cfg, warps = Cfg(kernel.body), warps_of(kernel)
    ops = cfg.operations()
    has_products = any(isinstance(op, tile.DotOp) and op.unit != "fma" for op in ops)
    if not (has_products and Hardware.of(kernel).has_tma) or warps > _MOST_WARPS:
        return
    failing, nest, aliasing = failing_blocks(cfg), loops(kernel), Aliasing(kernel)
    is_open = any(map(touches_anything, leaf_effects(kernel)))  # others may wait for the stores
    places: dict[Loop | Block, list[tuple[tile.StoreOp, SSAValue, bool]]] = {}
    for op in ops:
        if isinstance(op, tile.StoreOp) and op.parent not in failing:
            value, maker = op.operands[0], op.operands[0].owner
            is_moved = isinstance(maker, tile.ConvertOp) and bool(plan_for(maker).nbytes)
            if isinstance(maker, tile.ConvertOp) and is_moved and not maker.from_owners:
                value = maker.source
            by_tma = op.mappable and not is_open
            by_tma &= not op.adds or tile.tile_of(value).element is F32
            if (by_tma or value is not op.operands[0]) and piece_of(value, op.dense):
                if should_rewrite(op, "staged"):
                    outermost = next((loop for loop in nest.outermost if op in loop), None)
                    places.setdefault(outermost or parent_block(op), []).append((op, value, by_tma))
    for op, _, by_tma in (store for stores in places.values() for store in stores):
        if by_tma:
            _order_others(op, cfg, aliasing)
    has_own_barriers = any(map(_may_name_a_barrier, kernel.operations()))
    for place, stores in places.items():
        first: Operation = stores[0][0]
        if isinstance(place, Loop):
            first = terminator(preheader_of(place.header, place.blocks))
        with inserting_before(first) as out:
            out.location = stores[0][0].location
            buffer = out.tile_op(tile.BufferOp, [], [buffer_type(1, warps)]).result
        for op, value, by_tma in stores:
            properties = {name: getattr(op, name) for name in tile.StoreOp.PROPERTIES}
            properties |= {"mappable": by_tma, "repeats": isinstance(place, Loop)}
            if by_tma and not has_own_barriers:
                properties["team"] = _choose_team(value, op.dense, warps)
            with inserting_before(op) as out:
                last = out.tile_op(tile.SendOp, [buffer, value, *op.operands[1:]], **properties)
            converted = op.operands[0]
            edit.erase(op)
            if not converted.uses:
                edit.erase(converted.owner)  # type: ignore[arg-type]
        ends = map(terminator, split_exits(place)) if isinstance(place, Loop) else [last.next_op]
        for end in ends:
            with inserting_before(end) as out:
                out.tile_op(tile.FlushOp, [buffer])


def _may_name_a_barrier(op: Operation) -> bool:
    return isinstance(op, mir.InstructionOp) or (
        isinstance(op, mir.AsmOp) and "bar" in op.template.data
    )


def free_slots_early(kernel: mir.FuncOp) -> None:
    """Have each send wait for its own pieces, so that its slots can share the bytes of a ring."""
    for op in [*kernel.operations()]:
        if isinstance(op, tile.SendOp):
            old = op.buffer
            with inserting_before(op) as out:
                op.operands[0] = out.tile_op(tile.BufferOp, [], [old.type]).result
            edit.insert_before(op.next_op, [tile.FlushOp.make([op.buffer], [], op.location)])
        elif isinstance(op, tile.FlushOp):
            edit.erase(op)


def _order_others(store: tile.StoreOp, cfg: Cfg, aliasing: Aliasing) -> None:
    """Keep the block's other accesses to an array in order with a store by TMA."""
    block = parent_block(store)
    later = {*reachable(successors(block), successors)}
    earlier = {*reachable(cfg.predecessors[block], cfg.predecessors.__getitem__)}

    def overlap(values: Iterable[SSAValue]) -> bool:
        arrays = (value for value in values if isinstance(value.type, mir.Array))
        return any(aliasing.memory.may_alias(store.array, array) for array in arrays)

    for op in cfg.operations():
        is_add = isinstance(op, tile.StoreOp) and op.adds
        if op is store or (store.adds and is_add) or isinstance(op, tile.LandOp):
            continue
        writes = overlap(value for effects in leaf_effects(op) for value in effects.writes)
        if writes or overlap(value for effects in leaf_effects(op) for value in effects.reads):
            follows = op.parent is block and store.is_before_in_block(op)
            anchors = [op] if follows or op.parent in later else []
            if writes and (op.parent in earlier or (op.parent is block and not follows)):
                anchors.append(op.next_op)  # type: ignore[arg-type]
            for anchor in anchors:
                edit.insert_before(anchor, [tile.LandOp.make([store.array], [], op.location)])
