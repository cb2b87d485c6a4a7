"""Plans how an op passes elements between threads: what it needs of shared memory, and where."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from xdsl.ir import Operation

from tenorite.dialects import tile
from tenorite.dialects.tile import Bits, Layout, log2
from tenorite.types.core import Scalar

_BANK_BYTES, _ROW_BYTES = 4, 128
"""The size of a bank of shared memory, and of all 32 side by side."""


class Trip(NamedTuple):
    """A trip through shared memory. An op that needs none has no bytes."""

    nbytes: int = 0
    offsets: Mapping[int, int] = {}
    """For each bit of the source's index that is kept, its image in an element's offset."""
    run: Bits = ()
    """The bits that one access covers, on both sides."""


class ScanGroup(NamedTuple):
    """Neighbouring bits of a scan's axis that all number registers, lanes or warps."""

    kind: str
    bits: Bits
    offsets: Mapping[int, int]
    """For warps, the image in shared memory of each bit that the lower groups have left."""
    scratch: int
    """Where its bytes start, within the op's."""

    def bytes_for(self, element: Scalar) -> int:
        return max(element.size << len(self.offsets), tile.CHUNK_BYTES) if self.offsets else 0

    def nbytes(self, op: tile.ScanOp) -> int:
        return sum(self.bytes_for(tile.tile_of(value).element) for value in op.tiles)


def scan_groups(op: tile.ScanOp) -> list[ScanGroup]:
    """Return the groups of a scan's bits, from the lowest up."""
    layout, groups, scratch = tile.layout_of(op.result), [], 0
    kinds = {bit: kind for kind, bits in layout._asdict().items() for bit in bits}
    left = [bit for bit in (*layout.threads, *layout.registers) if bit]
    for kind, members in groupby(
        tile.axis_bits(tile.tile_of(op.result).shape, op.axis), kinds.__getitem__
    ):
        offsets = {bit: 1 << n for n, bit in enumerate(left)} if kind == "warps" else {}
        groups.append(group := ScanGroup(kind, tuple(members), offsets, scratch))
        left, scratch = [bit for bit in left if bit not in group.bits], scratch + group.nbytes(op)
    return groups


def plan_for(op: Operation) -> Trip:
    if isinstance(op, tile.Remap):
        return Trip() if stays_in_warps(op) else _remap_trip(op)
    if isinstance(op, tile.TakeOp):
        source, layout = tile.tile_of(op.operands[0]), tile.layout_of(op.operands[0])
        bits = tile.all_bits(source.shape)
        run = min(layout.run(bits), tile.CHUNK_BYTES // source.element.size)
        return Trip(
            source.size * source.element.size, {bit: bit for bit in bits}, bits[: log2(run)]
        )
    if isinstance(op, tile.ReduceOp) and (warps := len(reduced_warp_bits(op))):
        return Trip(sum(partials_bytes(op, index, warps) for index in range(len(op.results))))
    if isinstance(op, tile.ScanOp):
        return Trip(sum(group.nbytes(op) for group in scan_groups(op)))
    if isinstance(op, tile.SortOp):
        layout = tile.layout_of(op.result)
        if _count_along(op, layout.warps):
            size = max(tile.tile_of(value).element.size for value in op.tiles)
            return Trip(size * layout.register_count << len(layout.threads))
    return Trip()


def _count_along(op: tile.SortOp, bits: Bits) -> int:
    return len({*bits} & {*tile.axis_bits(tile.tile_of(op.result).shape, op.axis)})


def layout_for_sort(op: tile.SortOp, layout: Layout) -> Layout:
    """Return a layout if a sort is efficient in it, and else one where it is.

    A step of a sort is cheapest between registers, and dearest between warps.
    """
    shape = tile.tile_of(op.result).shape
    best = tile.coalesced(shape, op.axis, shape[op.axis], 1 << len(layout.warps))
    has_registers = _count_along(op, layout.registers) + 1 >= _count_along(op, best.registers)
    is_near = _count_along(op, layout.warps) <= _count_along(op, best.warps)
    return layout if has_registers and is_near else best


def reduced_warp_bits(op: tile.ReduceOp) -> list[int]:
    """Return the positions, in a warp's number, of the bits that a reduction combines."""
    warps = tile.layout_of(op.tiles[0]).warps
    return [n for n, bit in enumerate(warps) if bit and not op.image(bit)]


def partials_bytes(op: tile.ReduceOp, index: int, warp_bits: int) -> int:
    """Return the size of the warps' partial results for one of a reduction's tiles."""
    result = tile.tile_of(op.results[index])
    return max(result.size * result.element.size << warp_bits, tile.CHUNK_BYTES)


def stays_in_warps(op: tile.Remap) -> bool:
    """Return whether each element of a remap's result is in its thread, or one shuffle away."""
    source, index_map = tile.layout_of(op.source), op.index_map()
    wanted = tile.layout_of(op.result).mapped(index_map.image)
    if wanted.threads != source.threads or (isinstance(op, tile.ConvertOp) and op.from_owners):
        return False
    return not index_map.offset & sum(source.warps)


def _remap_trip(op: tile.Remap) -> Trip:
    source, size = tile.layout_of(op.source), tile.tile_of(op.source).element.size
    wanted = tile.layout_of(op.result).mapped(op.index_map().image)
    kept = sorted(filter(None, (*wanted.registers, *wanted.threads)))
    shared = [bit for bit in kept if bit in source.registers and bit in wanted.registers]
    run = shared[: log2(tile.CHUNK_BYTES // size)]
    offsets = _without_conflicts(kept, run, size << len(run), source, wanted)
    return Trip(max(size << len(kept), tile.CHUNK_BYTES), offsets, tuple(run))


def _without_conflicts(
    bits: list[int], run: list[int], access_bytes: int, writer: Layout, reader: Layout
) -> dict[int, int]:
    """Arrange a tile so that the lanes of one access, on either side, use different banks.

    From the lowest up, an offset has the bits of one access, those that fill a bank, those that
    choose the bank, and the rest. The writer's lanes choose the bank. Each of the reader's that
    does not is XORed into a place that the reader's own lanes leave alone.
    """
    bank_count = log2(_ROW_BYTES // max(access_bytes, _BANK_BYTES))
    writes, reads = (
        [bit for bit in side.lanes[:bank_count] if bit in bits] for side in (writer, reader)
    )
    in_lanes = [*dict.fromkeys((*writes, *reads))]
    others = [bit for bit in bits if bit not in run and bit not in in_lanes]
    filler_count = log2(max(_BANK_BYTES // access_bytes, 1))
    order = [*run, *others[:filler_count], *in_lanes, *others[filler_count:]]
    offsets = {bit: 1 << n for n, bit in enumerate(order)}
    first_bank = len(run) + filler_count
    banks = order[first_bank : first_bank + bank_count]
    strays = [bit for bit in order[first_bank + bank_count :] if bit in reads]
    for stray, free in zip(strays, (bit for bit in banks if bit not in reads), strict=False):
        offsets[stray] |= offsets[free]
    return offsets
