"""Lowers the ops that pass elements between threads: remaps, gathers from tiles, and reductions."""

import math
from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.passes.tile.exchanges import Trip, partials_bytes, plan_for, reduced_warp_bits
from tenorite.passes.tile.lower import idioms, registers
from tenorite.passes.tile.lower.code import WORD, Word
from tenorite.passes.tile.lower.context import Lowering, lowers
from tenorite.passes.tile.lower.registers import Registers, Runs, numbers_of
from tenorite.types.core import I32, U32


@lowers(tile.TransposeOp, tile.ReshapeOp, tile.ResizeOp, tile.ConvertOp)
def _remap(state: Lowering, op: tile.Remap) -> Registers:
    code, source, index_map = state.code, state[op.source], op.index_map()
    layout, flip = tile.layout_of(op.result), index_map.offset
    images = [*map(index_map.image, layout.registers)]
    if (trip := plan_for(op)).nbytes:
        source, flip = _through_shared_memory(state, op, trip), 0
    elif 0 in images and source.is_costly:
        source = registers.stored(code, source)
    own = _number_for(flip, source.bits)
    result = registers.renamed(code, source, layout.registers, numbers_of(images, source.bits), own)
    if lanes := _number_for(flip, tile.layout_of(op.source).lanes):
        shuffled = replace(
            result, get=lambda n: code.shuffle("xor", result.get(n), lanes), array=None
        )
        return registers.stored(code, shuffled)
    return result


def _number_for(index: int, bits: Sequence[int]) -> int:
    """Return the number of the register, lane or thread whose bits spell part of an index."""
    return sum(1 << n for n, bit in enumerate(bits) if bit & index)


def _write_trip(state: Lowering, op: tile.ScratchUser, trip: Trip, offset: int = 0) -> SSAValue:
    """Write the kept part of an op's first operand to its scratch space, and wait for the block.

    The bits that are not kept must be as in `offset`.
    """
    code, source, layout = state.code, state[op.operands[0]], tile.layout_of(op.operands[0])
    scratch = state.shared(op.scratch, source.element, trip.nbytes // source.element.size)
    kept = tuple(bit for bit in source.bits if bit in trip.offsets)
    dropped = offset & ~sum(trip.offsets)
    source = registers.renamed(
        code, source, kept, numbers_of(kept, source.bits), _number_for(dropped, source.bits)
    )
    runs = Runs.of(kept, trip.run)
    get_run, threads = (
        runs.reader(code, source),
        [trip.offsets.get(bit, 0) for bit in layout.threads],
    )
    idle = sum(1 << n for n, image in enumerate(threads) if not image)
    with code.when(*code.thread_is(idle, _number_for(dropped, layout.threads))):
        address = code.addresses(threads, [trip.offsets[bit] for bit in runs.others])
        for number in code.repeat(runs.count):
            code.write(scratch, [address(number)], get_run(number))
    code.barrier()
    return scratch


def _through_shared_memory(state: Lowering, op: tile.Remap, trip: Trip) -> Registers:
    """Return the elements that the result needs, with the bits of the source's index."""
    code, index_map = state.code, op.index_map()
    scratch = _write_trip(state, op, trip, index_map.offset)
    wanted = tile.layout_of(op.result).mapped(index_map.image)
    runs, flipped = Runs.of(wanted.registers, trip.run), 0
    for bit, image in trip.offsets.items():
        flipped ^= image * bool(bit & index_map.offset)
    threads = [trip.offsets.get(bit, 0) for bit in wanted.threads]
    address = code.addresses(threads, [trip.offsets[bit] for bit in runs.others], flipped)
    element = tile.tile_of(op.result).element
    return runs.collect(code, element, lambda n: code.read(scratch, [address(n)], runs.width))


@lowers(tile.TakeOp)
def _take(state: Lowering, op: tile.TakeOp) -> Registers:
    code, (source, *positions) = state.code, op.operands
    scratch, shape = _write_trip(state, op, plan_for(op)), tile.tile_of(source).shape

    def element(number: Word) -> SSAValue:
        offset: Word = 0
        for axis, position in enumerate(positions):  # one in the padding may be any number
            word = code.convert(state[position].get(number), WORD)
            offset = code.xor(
                offset, code.linear(word, tile.axis_bits(shape, axis), is_exact=False)
            )
        return code.read(scratch, [code.index(offset)])

    runs = Runs((), tile.layout_of(op.result).registers)
    return runs.collect(code, tile.tile_of(source).element, element)


@lowers(tile.ReduceOp)
def _reduce(state: Lowering, op: tile.ReduceOp) -> Sequence[Registers]:
    """Combine a thread's own elements, then its warp's by shuffles, and then the warps'."""
    code, layout = state.code, tile.layout_of(op.tiles[0])
    kept = tuple(bit for bit in layout.registers if op.image(bit))
    summed = tuple(bit for bit in layout.registers if not op.image(bit))
    bits = tile.layout_of(op.result).registers
    totals = [
        registers.allocate(code, bits, tile.tile_of(r).element, r.name_hint) for r in op.results
    ]
    conditions, plain, factor = _shortcut(state, op)
    for is_short in code.either(*conditions) if conditions else [False]:
        tiles = plain if is_short else op.tiles
        _accumulate(
            state, op, totals, [registers.reordered(code, state[t], kept + summed) for t in tiles]
        )
        for number in code.repeat(totals[0].count) if is_short and factor else ():
            _assign(state, totals, number, [code.binary(mir.MulOp, totals[0].get(number), factor)])  # type: ignore[arg-type]
    lanes = [1 << n for n, bit in enumerate(layout.lanes) if bit and not op.image(bit)]
    if len(lanes) == tile.LANE_BITS and _adds_words(op):
        for number in code.repeat(totals[0].count):
            _assign(state, totals, number, [_sum_over_warp(state, totals[0].get(number))])
        lanes = []
    for lane in reversed(lanes):
        for number in code.repeat(totals[0].count):
            own = [total.get(number) for total in totals]
            others = [code.shuffle("xor", value, lane) for value in own]
            _assign(state, totals, number, code.inline(op.body, [*own, *others]))
    if reduced_warp_bits(op):
        _accumulate(state, op, totals, _partials(state, op, totals))
    return totals


def _adds_words(op: tile.ReduceOp) -> bool:
    """Return whether a reduction is a sum of 32-bit integers, which a warp takes in one step."""
    first, *rest = op.entry.ops
    return (
        isinstance(first, mir.AddOp)
        and tile.tile_of(op.result).element in (I32, U32)
        and {*first.operands} == {*op.entry.args}
        and rest[0].operands[:] == first.results
    )


def _sum_over_warp(state: Lowering, value: SSAValue) -> SSAValue:
    code = state.code
    return code.value(mir.ReduxOp, value.type, code.word(2**32 - 1), value, mode="add")


def _shortcut(
    state: Lowering, op: tile.ReduceOp
) -> tuple[list[SSAValue], list[SSAValue], SSAValue | None]:
    """Return some conditions, the tiles to reduce instead if they hold, and any factor to apply.

    A tile with no padding needs no mask, and a positive factor does not move a maximum.
    """
    code, plain, tests = state.code, [], dict[tuple[int, SSAValue], None]()
    for value in op.tiles:
        while value in state.masked_on_use and isinstance(pad := value.owner, tile.PadOp):
            value, tests[pad.axis, pad.operands[1]] = pad.operands[0], None
        plain.append(value)
    conditions = [state.has_no_padding(op.tiles[0], *test) for test in tests]
    first, *rest = op.entry.ops
    is_extreme = isinstance(first, mir.MathOp) and first.function.data in ("maximum", "minimum")
    is_plain = (
        {*first.operands} == {*op.entry.args} and rest[0].operands[:] == first.results
        if is_extreme
        else False
    )
    is_long = (
        tile.layout_of(op.tiles[0]).register_count >= 8 * tile.layout_of(op.result).register_count
    )
    if not (is_plain and is_long and (product := idioms.scaled(plain[0]))):
        return conditions, plain, None
    factor = product[1].emit(code)
    conditions += code.compare("gt", factor, 0), code.compare("lt", factor, math.inf)
    return conditions, [product[0]], factor


def _assign(
    state: Lowering, totals: Sequence[Registers], number: Word, values: Sequence[SSAValue]
) -> None:
    for total, value in zip(totals, values, strict=True):
        registers.put(state.code, total, number, value)


def _accumulate(
    state: Lowering, op: tile.ReduceOp, totals: Sequence[Registers], sources: Sequence[Registers]
) -> None:
    """Combine the registers of the sources whose numbers differ only above those of the totals."""
    code, count = state.code, totals[0].count
    for number in code.repeat(count):
        _assign(state, totals, number, [source.get(number) for source in sources])
    for step in code.repeat(sources[0].count - count) if sources[0].count > count else ():
        number = (
            step & count - 1 if isinstance(step, int) else code.binary(mir.AndOp, step, count - 1)
        )
        later = [source.get(code.add(step, count)) for source in sources]
        _assign(
            state, totals, number, code.inline(op.body, [*(t.get(number) for t in totals), *later])
        )


def _partials(state: Lowering, op: tile.ReduceOp, totals: Sequence[Registers]) -> list[Registers]:
    """Pass each warp's totals to the others. A register's highest bits say whose it is."""
    code, layout, warps = state.code, tile.layout_of(op.result), reduced_warp_bits(op)
    own = [bit << len(warps) for bit in layout.registers]
    readers = [bit << len(warps) for bit in layout.threads]
    writers = readers.copy()
    for order, position in enumerate(warps):
        writers[tile.LANE_BITS + position] = 1 << order
    offset, arrays = op.scratch, []
    for index, total in enumerate(totals):
        size = partials_bytes(op, index, len(warps))
        arrays.append(state.shared(offset, total.element, size // total.element.size))
        offset += size
    with code.when(*code.thread_is(sum(1 << n for n, image in enumerate(writers) if not image))):
        address = code.addresses(writers, own)
        for number in code.repeat(totals[0].count):
            for array, total in zip(arrays, totals, strict=True):
                code.write(array, [address(number)], total.get(number))
    code.barrier()
    steps = (*own, *(1 << n for n in range(len(warps))))
    source = code.addresses(readers, steps)

    def reader(array: SSAValue, total: Registers) -> Registers:
        return Registers(steps, total.element, lambda number: code.read(array, [source(number)]))

    return [*map(reader, arrays, totals)]
