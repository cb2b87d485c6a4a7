"""Recognises the regions of sums and extremes, and finds the permutation that a sort makes."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tenorite.analysis.cfg import terminator
from tenorite.dialects import mir, tile
from tenorite.passes.autodiff.tiles.code import TileCode
from tenorite.passes.tile.builder import POSITION, TileBuilder, apply_region
from tenorite.types.core import I32


def is_sum(op: tile.Combining) -> bool:
    """Return whether an op adds up each of its tiles on its own."""
    args, count = op.entry.args, len(op.tiles)
    sums = (value.owner for value in terminator(op.entry).operands)
    return all(
        isinstance(inner, mir.AddOp) and {*inner.operands} == {*args[index::count]}
        for index, inner in enumerate(sums)
    )


def losing_test(op: tile.Combining) -> str | None:
    """If an op reduces to a maximum or a minimum, return how another element compares with that."""
    inner = terminator(op.entry).operands[0].owner
    if isinstance(op, tile.ReduceOp) and len(op.tiles) == 1 and isinstance(inner, mir.MathOp):
        if {*inner.operands} == {*op.entry.args}:
            return {"maximum": "lt", "minimum": "gt"}.get(inner.function.data)
    return None


def winners(out: TileCode, op: tile.ReduceOp, source: SSAValue, extreme: SSAValue) -> SSAValue:
    """Return a mask of the elements that equal an extreme. They all do if it is NaN."""
    predicate = losing_test(op)
    assert predicate is not None

    def wins(inner: TileBuilder, *pair: SSAValue) -> SSAValue:
        return inner.value(mir.NotOp, mir.BOOL, inner.compare(predicate, *pair))

    return out.map(wins, source, extreme)


def sorted_positions(
    out: TileCode, op: tile.SortOp, operands: Sequence[SSAValue]
) -> list[SSAValue]:
    """Return where each element of a sort comes from, along each axis. Ties keep their order."""
    count = len(op.tiles)
    positions = out.positions(out.sizes(operands[0]))
    tiles = *operands[:count], positions[op.axis]

    def precedes(inner: TileBuilder, *args: SSAValue) -> list[SSAValue]:
        (*first, early), (*second, late) = args[: count + 1], args[count + 1 :]
        (wins,) = apply_region(inner, op.body, [*first, *second])
        (loses,) = apply_region(inner, op.body, [*second, *first])
        tests = inner.value(mir.NotOp, mir.BOOL, loses), inner.compare("lt", early, late)
        return [inner.binary(mir.OrOp, wins, inner.conjunction(tests))]

    region, _ = out.region(tile.element_types(tiles) * 2, precedes)
    fillers, types = (
        (*operands[count:], out.constant(I32.limits[1], POSITION)),
        [t.type for t in tiles],
    )
    sort = out.tile_op(tile.SortOp, [*tiles, *fillers], types, region, axis=op.axis)
    positions[op.axis] = sort.results[-1]
    return positions
