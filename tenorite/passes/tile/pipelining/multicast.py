"""Has the two blocks of a cluster share the copies that both make, by TMA's multicast.

A block's *rank* in its cluster is `block_idx.x % 2`. If no branch of the producer depends on the
rank, both blocks fill their rings in the same order. A box that does not depend on it either is
then the same in both, and each copies half of its rows for the two.
"""

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.analysis.edges import receiving_arguments
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.value_ops import constant_value
from tenorite.passes.tile.builder import users

_LEAST_ROWS = 8
"""A half has a multiple of these rows, after which the swizzle repeats."""


def mark_multicasts(start: Block) -> list[SSAValue]:
    """Mark the copies that a producer can share with its cluster, and return their rings."""
    ops = [op for block in blocks_in_reverse_postorder(start) for op in block.ops]
    coordinates = (op for op in ops if isinstance(op, mir.CoordinateOp))
    indices = list[SSAValue](op.results[0] for op in coordinates if op.which.data == "block_idx.x")
    exact = {*reachable(indices, _casts_of)}

    def dependents(value: SSAValue) -> list[SSAValue]:
        found: list[SSAValue] = []
        for op in users(value):
            if not (value in exact and _drops_rank(op)):
                found += *op.results, *receiving_arguments(op, value)
        return found

    differing = {*reachable(exact, dependents)}
    if any(isinstance(op, mir.CondBrOp) and op.condition in differing for op in ops):
        return []
    rings: dict[SSAValue, None] = {}
    for op in ops:
        if isinstance(op, tile.TmaOp) and not op.windows and differing.isdisjoint(op.origin):
            height, _ = tile.buffer_of(op.buffer).swizzle.cover(op.sizes)
            if height % (2 * _LEAST_ROWS) == 0:
                assert isinstance(op.ring.owner, tile.RingOp)
                op.multicasts, op.ring.owner.blocks, rings[op.ring] = True, 2, None
    return [*rings]


def _casts_of(index: SSAValue) -> list[SSAValue]:
    """Return the conversions of a block's index that keep its value."""
    casts = (op.results[0] for op in users(index) if isinstance(op, mir.ConvertOp | mir.BitcastOp))
    return [v for v in casts if mir.element_of(v).is_integer and mir.element_of(v).size >= 4]


def _drops_rank(op: Operation) -> bool:
    return (
        isinstance(op, mir.FloorDivOp)
        and (divisor := constant_value(op.rhs) or 1) % 2 == 0 < divisor
    )
