"""Chooses a layout for each tile. It cannot fail, as any two layouts can be converted.

Products come first, and then the accesses to memory from the largest down. Each passes its layout
on to every tile that it can reach without moving an element between threads.
"""

from collections import deque
from collections.abc import Iterator, Sequence

from xdsl.ir import BlockArgument, Operation, SSAValue

from tenorite.analysis.edges import incoming_values, receiving_arguments
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.dialects.tile import Layout
from tenorite.ir.effects import has_no_effects
from tenorite.passes.tile.builder import users
from tenorite.passes.tile.exchanges import layout_for_sort
from tenorite.passes.tile.operand_layouts import Product

_MAX_FORMULA_OPS = 16
_MIN_ADJACENT_LANES, _SECTOR_BYTES = 4, 32
_MAX_GROWTH_BITS = 2
"""A tile stacked at most four times passes its layout on, with the new axis in registers."""


def tiles_of(op: Operation) -> list[SSAValue]:
    return [*filter(tile.is_tile, (*op.operands, *op.results))]


def stacked_with(op: tile.StackAccess) -> list[SSAValue]:
    """Return the tiles that an op's stack gives, and then those that it takes."""
    accesses = sorted(users(op.stack), key=lambda user: not user.results)
    return [value for user in accesses for value in tiles_of(user)]


def pulled_back(op: tile.Remap, layout: Layout) -> Layout:
    """Return the source's layout from which a remap's result can have one with no move."""
    source = layout.mapped(op.index_map().image)
    used = {*source.registers, *source.threads}
    return source.with_registers(
        b for b in tile.all_bits(tile.tile_of(op.source).shape) if b not in used
    )


def _pushed_forward(op: tile.Remap, layout: Layout) -> Layout | None:
    """Return the result's layout that a remap gives with no move, if that is a good one."""
    images = op.index_map().images
    bits = {image: 1 << n for n, image in enumerate(images) if image}
    new = [1 << n for n, image in enumerate(images) if not image]
    if any(bit and bit not in bits for bit in layout.threads):
        return None
    if new and (len(new) > _MAX_GROWTH_BITS or 0 in layout.threads):
        return None
    return layout.mapped(lambda bit: bits.get(bit, 0)).with_registers(new)


class LayoutInference:
    def __init__(self, ops: Sequence[Operation], arguments: Sequence[SSAValue], warps: int) -> None:
        self._warps = warps
        self.layouts: dict[SSAValue, Layout] = {}
        self.formulas: dict[SSAValue, int] = {}
        """The tiles that follow from positions and numbers alone, with the ops that each takes.

        They have no layout of their own, but are computed again in each one that is wanted."""
        for op in ops:
            self._note_formula(op)
        dots = [op for op in ops if isinstance(op, tile.DotOp)]
        self._is_chained = any(tile.is_tile(op.operands[0]) for op in dots)
        for op in dots:
            self._spread(op.result, self.accumulator(op))
        for op in (op for op in dots if tile.is_tile(op.operands[0])):
            self._spread(op.operands[0], Product.of(op).left(self.accumulator(op)))
        values = *filter(tile.is_tile, (result for op in ops for result in op.results)), *arguments
        for value in sorted(values, key=_priority, reverse=True):
            if value not in self.layouts and value not in self.formulas:
                self._spread(value, self.preferred(value))

    def accumulator(self, op: tile.DotOp) -> Layout:
        return Product.of(op).accumulator(self._warps, self._is_chained)

    def _note_formula(self, op: Operation) -> None:
        is_plain = isinstance(op, tile.MapOp) and has_no_effects(op) and len(op.results) == 1
        if is_plain or isinstance(op, tile.SplatOp | tile.IotaOp | tile.Remap | tile.PadOp):
            operands = filter(tile.is_tile, op.operands)
            cost = 1 + sum(self.formulas.get(value, _MAX_FORMULA_OPS) for value in operands)
            if cost <= _MAX_FORMULA_OPS:
                self.formulas[op.results[0]] = cost

    def _spread(self, seed: SSAValue, layout: Layout) -> None:
        queue = deque[tuple[SSAValue, Layout | None]]([(seed, layout)])
        while queue:
            value, chosen = queue.popleft()
            if chosen and value not in self.layouts and value not in self.formulas:
                self.layouts[value] = chosen
                queue += ((other, chosen) for other in self._alike(value))
                queue += _related(value, chosen)

    def _alike(self, value: SSAValue) -> Iterator[SSAValue]:
        """Yield the tiles that an op or an edge wants in the same layout as this one."""
        neighbours = [*users(value)]
        if isinstance(value, BlockArgument):
            yield from (source for _, source in incoming_values(value))
        else:
            neighbours.append(value.owner)  # type: ignore[arg-type]
        for op in neighbours:
            groups: Sequence[Sequence[SSAValue]] = ()
            if isinstance(op, tile.MapOp | tile.PadOp | tile.ScanOp):
                groups = [tiles_of(op)]
            elif isinstance(op, tile.StackAccess):
                groups = [stacked_with(op)]
            elif isinstance(op, tile.ReduceOp | tile.SortOp):
                groups = op.tiles, op.results
            elif isinstance(op, tile.TakeOp | tile.DotOp):
                groups = [
                    tiles_of(op)[1:]
                    if isinstance(op, tile.TakeOp)
                    else [*op.operands[2:], op.result]
                ]
            yield from (
                v for group in groups if value in group for v in group if v not in self.formulas
            )
            yield from receiving_arguments(op, value)

    def preferred(self, value: SSAValue) -> Layout:
        """Return the layout that suits the accesses of a tile and of those that are like it."""
        shape, members = tile.tile_of(value).shape, [*reachable([value], self._alike)]
        ops = (op for member in members for op in (member.owner, *users(member)))
        accesses = [
            op for op in ops if isinstance(op, tile.LoadOp | tile.StoreOp) and op.dense != -1
        ]
        # Atomics go to a wider type, whose shorter runs should not narrow the other accesses.
        accesses = [op for op in accesses if not getattr(op, "adds", False)] or accesses
        puts = (op for member in members for op in users(member) if isinstance(op, tile.PutOp))
        buffer = next((tile.buffer_of(op.buffer) for op in puts), None)
        dense = accesses[0].dense if accesses else len(shape) - 1
        run = min((op.width for op in accesses if op.dense == dense), default=1)
        crossed = buffer and _for_transposing(buffer, dense, run, self._warps)
        layout = crossed or tile.coalesced(shape, dense, run, self._warps)
        reductions = [op for m in members for op in users(m) if isinstance(op, tile.ReduceOp)]
        if buffer or not (accesses and reductions):
            return layout
        size = min(mir.array_of(op.array).element.size for op in accesses)
        return _for_reducing(layout, reductions, run, size)

    def for_access(self, op: tile.Access, contents: tile.Tile, layout: Layout | None) -> Layout:
        """Return a layout if a load or a store is efficient in it, and else one where it is."""
        best = tile.coalesced(contents.shape, op.dense, op.width, self._warps)
        if (
            layout is None
            or op.dense == -1
            or contents.size <= 32 * self._warps
            or 0 in layout.threads
        ):
            return layout or best
        bits, sector = tile.axis_bits(contents.shape, op.dense), 32 // contents.element.size
        run = min(layout.run(bits), op.width)
        covered = bits[tile.log2(run) : tile.log2(sector)]
        is_wide = run * contents.element.size == tile.CHUNK_BYTES
        return layout if is_wide or {*covered} <= {*layout.lanes} else best


def _for_reducing(
    layout: Layout, reductions: Sequence[tile.ReduceOp], run: int, item_size: int
) -> Layout:
    """Move the bits that are reduced into registers, where they need no shuffle and no barrier.

    The lanes and the warps take bits that are kept in their place. A thread keeps its run, and
    enough neighbouring lanes keep theirs for the accesses to be efficient. The registers get the
    highest bits, so that all threads share the padding, and any that is certain costs nothing.
    """
    adjacent = tile.log2(max(_MIN_ADJACENT_LANES, _SECTOR_BYTES // (run * item_size)))
    registers, threads = [*layout.registers], [*layout.threads]

    def is_reduced(bit: int) -> bool:
        return bool(bit) and not any(op.image(bit) for op in reductions)

    spread = [n for n in range(adjacent, len(threads)) if is_reduced(threads[n])]
    movable = range(tile.log2(run), len(registers))
    for n in reversed(movable):
        if spread and all(op.image(registers[n]) for op in reductions):
            thread = spread.pop()
            threads[thread], registers[n] = registers[n], threads[thread]
    held = [n for n in movable if is_reduced(registers[n])]
    bits = iter(sorted([*(threads[n] for n in spread), *(registers[n] for n in held)]))
    for places, positions in (threads, spread), (registers, held):
        for n in positions:
            places[n] = next(bits)
    lanes, warps = threads[: tile.LANE_BITS], threads[tile.LANE_BITS :]
    return Layout(tuple(registers), tuple(lanes), tuple(warps))


def _for_transposing(buffer: tile.Buffer, dense: int, run: int, warps: int) -> Layout | None:
    """Return a layout for bytes that are read along one axis and put in a buffer along the other.

    A thread reads four rows, and so writes whole words. A warp's lanes go down the rows, as those
    of a coalesced layout would all write to one bank.
    """
    if len(buffer.shape) != 2 or buffer.dense_axis == dense or run != tile.CHUNK_BYTES:
        return None
    along, across = (tile.axis_bits(buffer.shape, axis) for axis in (dense, buffer.dense_axis))
    registers, rest = (*along[:4], *across[:2]), (*along[4:5], *across[2:], *along[5:])
    if len(rest) < (count := tile.LANE_BITS + tile.log2(warps)):
        return None
    return Layout((*registers, *rest[count:]), rest[: tile.LANE_BITS], rest[tile.LANE_BITS : count])


def _priority(value: SSAValue) -> tuple[int, int]:
    """A load also comes before the larger tiles that it could pass its layout on to."""
    is_load = isinstance(value.owner, tile.LoadOp)
    is_stored = any(isinstance(op, tile.StoreOp | tile.PutOp) for op in users(value))
    return tile.tile_of(value).size << _MAX_GROWTH_BITS * is_load, 2 * is_load + is_stored


def _related(value: SSAValue, layout: Layout) -> Iterator[tuple[SSAValue, Layout | None]]:
    """Yield the tiles of other shapes whose layouts follow from this one's."""
    if (
        isinstance(op := value.owner, tile.Remap)
        and not isinstance(op, tile.ConvertOp)
        and tile.tile_of(op.source).size <= tile.tile_of(value).size
    ):
        yield op.source, pulled_back(op, layout)
    for user in users(value):
        if isinstance(user, tile.Remap) and not isinstance(user, tile.ConvertOp):
            yield user.result, _pushed_forward(user, layout)
        elif isinstance(user, tile.ReduceOp):
            yield user.result, layout.mapped(user.image)
        elif isinstance(user, tile.SortOp):
            yield user.result, user.sorted_layout(layout_for_sort(user, layout))
