"""Takes the divisions by one number out of a longer region, as a whole tile divides for less.

Left in the region, each element's exact quotient has a branch of its own, which also keeps the
elements' other instructions from overlapping.
"""

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.effects import can_speculate
from tenorite.passes import edit
from tenorite.passes.tile.builder import TileBuilder, inserting_before
from tenorite.types.core import F32

_MIN_REGISTERS = 16
"""For fewer elements in a thread, the branches cost too little to repay the longer code."""


def split_off_divisions(op: tile.MapOp) -> None:
    """Give each such division a map of its own, whose result becomes another of the op's tiles."""
    if op.once or tile.layout_of(op.tiles[0]).register_count < _MIN_REGISTERS:
        return
    for division in [inner for inner in op.entry.ops if isinstance(inner, mir.DivOp)]:
        if division.result.type != mir.encode(F32) or _is_alone(op, division):
            continue
        dividend, divisor = (_code_for(op, value) for value in division.operands)
        if dividend is None or divisor is None:
            continue
        if _reads_tiles(op, division.lhs, dividend) and not _reads_tiles(op, division.rhs, divisor):
            _split_off(op, division, dividend, divisor)


def _is_alone(op: tile.MapOp, division: mir.DivOp) -> bool:
    """Return whether the region only divides an element, which is the form that is sought."""
    return isinstance(division.next_op, tile.YieldOp) and division.lhs in op.entry.args


def _code_for(op: tile.MapOp, value: SSAValue) -> list[Operation] | None:
    """Return the region's ops that compute a value, or None if they may not run on padding."""

    def inputs(part: SSAValue) -> Iterable[SSAValue]:
        owner = part.owner
        return owner.operands if isinstance(owner, Operation) and owner.parent is op.entry else ()

    owners = {part.owner for part in reachable([value], inputs)}
    ops = [inner for inner in op.entry.ops if inner in owners]
    return ops if all(map(can_speculate, ops)) else None


def _reads_tiles(op: tile.MapOp, value: SSAValue, code: Sequence[Operation]) -> bool:
    used = {value, *(operand for inner in code for operand in inner.operands)}
    return not used.isdisjoint(op.entry.args)


def _split_off(
    op: tile.MapOp, division: mir.DivOp, dividend: Sequence[Operation], divisor: Sequence[Operation]
) -> None:
    def copy(
        out: TileBuilder, code: Sequence[Operation], value: SSAValue, *args: SSAValue
    ) -> SSAValue:
        values: dict[SSAValue, SSAValue] = dict(zip(op.entry.args, args, strict=False))
        out.block.add_ops([inner.clone(values) for inner in code])
        return values.get(value, value)

    tiles, types = op.tiles, [tile.TileType(tile.tile_of(op.tiles[0])._replace(element=F32))]
    with inserting_before(op) as out:
        region, _ = out.region(
            tile.element_types(tiles), lambda out, *args: [copy(out, dividend, division.lhs, *args)]
        )
        dividends = out.tile_op(tile.MapOp, tiles, types, region).result
        region, _ = out.region(
            division.result_types,
            lambda out, x: [out.binary(mir.DivOp, x, copy(out, divisor, division.rhs))],
        )
        quotients = out.tile_op(tile.MapOp, [dividends], types, region).result
    op.operands = [*tiles, quotients, *op.extents]
    edit.replace(division, op.entry.insert_arg(division.result.type, len(tiles)))
