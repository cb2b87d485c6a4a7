"""Has the blocks of a cluster share the copies that all of them make, by TMA's multicast.

A block's *rank* in its cluster is the low bits of `block_idx.x`. If no branch of the producer
depends on the rank, every block fills its rings in the same order. A box that does not depend on
some of those bits is then the same in several blocks, and each of them copies a part for all.
"""

from collections import defaultdict

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.analysis.edges import outgoing_edges
from tenorite.dialects import mir, tile
from tenorite.ir.value_ops import constant_value

_LEAST_ROWS = 8
"""A part has a multiple of these rows, after which the swizzle repeats."""


def share_copies(start: Block, blocks: int) -> list[SSAValue]:
    """Mark the copies that a producer can share with its cluster, and return their rings."""
    ops = [op for block in blocks_in_reverse_postorder(start) for op in block.ops]
    depends = _rank_bits(ops, blocks - 1)
    if any(isinstance(op, mir.CondBrOp) and depends[op.condition] for op in ops):
        return []
    rings: dict[SSAValue, None] = {}
    for op in ops:
        if isinstance(op, tile.TmaOp) and not op.windows:
            same = blocks - 1
            for value in op.origin:
                same &= ~depends[value]
            height, _ = tile.buffer_of(op.buffer).swizzle.cover(op.sizes)
            if same and height % (_LEAST_ROWS << same.bit_count()) == 0:
                op.shared_ranks, rings[op.ring] = same, None
    for ring in rings:
        assert isinstance(ring.owner, tile.RingOp)
        ring.owner.blocks = blocks
    return [*rings]


def _rank_bits(ops: list[Operation], rank: int) -> dict[SSAValue, int]:
    """Return, for each value, the bits of the rank on which it may depend."""
    depends, shifts = defaultdict[SSAValue, int](int), dict[SSAValue, int]()
    while True:
        before = sum(depends.values())
        for op in ops:
            for target, passed in outgoing_edges(op) if op.successors else ():
                for arg, value in zip(target.args, passed, strict=True):
                    depends[arg] |= depends[value]
            for result in op.results:
                depends[result] = _bits_of(op, depends, shifts, rank)
        if sum(depends.values()) == before:
            return depends


def _bits_of(
    op: Operation, depends: dict[SSAValue, int], shifts: dict[SSAValue, int], rank: int
) -> int:
    """`shifts` has the values that are `block_idx.x` with so many of its low bits dropped."""
    if isinstance(op, mir.CoordinateOp) and op.which.data == "block_idx.x":
        shifts[op.results[0]] = 0
        return rank
    bits = 0
    for operand in op.operands:
        bits |= depends[operand]
    if not op.operands or (shift := shifts.get(op.operands[0])) is None:
        return bits
    if isinstance(op, mir.ConvertOp | mir.BitcastOp):
        element = mir.element_of(op.results[0])
        if element.is_integer and element.size >= 4:
            shifts[op.results[0]] = shift
    elif isinstance(op, mir.FloorDivOp | mir.ModOp) and (number := constant_value(op.rhs)):
        twos = int(number) & -int(number)
        if isinstance(op, mir.ModOp):
            return bits & (twos << shift) - 1 if twos == number else bits
        if twos == number:
            shifts[op.results[0]] = shift + tile.log2(twos)
        return bits & -(twos << shift) if number > 0 else bits
    return bits
