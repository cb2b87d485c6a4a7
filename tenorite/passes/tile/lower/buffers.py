"""Lowers buffers, and the moves between them and registers."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.dialects.tile import Bits, Layout
from tenorite.passes.tile.lower import registers
from tenorite.passes.tile.lower.code import WORD, Word, vector_type
from tenorite.passes.tile.lower.context import Lowering, lowers
from tenorite.passes.tile.lower.registers import Registers, Runs
from tenorite.passes.tile.memory import allocation_of


@lowers(tile.BufferOp, tile.RecastOp)
def _buffer(state: Lowering, op: tile.BufferOp | tile.RecastOp) -> None:
    buffer = tile.buffer_of(op.result)
    state.buffers[op.result] = state.shared(
        allocation_of(op.result).offset, buffer.element, buffer.nbytes // buffer.element.size
    )


def stage_of(state: Lowering, buffer: SSAValue, index: SSAValue) -> SSAValue:
    code = state.code
    start = code.index(code.binary(mir.MulOp, index, tile.buffer_of(buffer).swizzle.size))
    return code.offset_view(state.buffers[buffer], 0, start)


@lowers(tile.StageOp)
def _stage(state: Lowering, op: tile.StageOp) -> None:
    state.buffers[op.result] = stage_of(state, *op.operands)


@lowers(tile.BarrierOp)
def _barrier(state: Lowering, op: tile.BarrierOp) -> None:
    state.code.barrier(op.fence)


def _chunk_bits(buffer: tile.Buffer) -> Bits:
    """Return the bits of an element's index that stay within 16 adjacent bytes."""
    count = tile.log2(tile.CHUNK_BYTES // buffer.element.size)
    return tile.axis_bits(buffer.shape, buffer.dense_axis)[:count]


def _offsets(buffer: tile.Buffer, bits: Sequence[int]) -> list[int]:
    return [*map(buffer.swizzle.offset, bits)]


@lowers(tile.PutOp)
def _put(state: Lowering, op: tile.PutOp) -> None:
    buffer, value = tile.buffer_of(op.buffer), op.operands[1]
    layout = tile.layout_of(value)
    deposit(state, state.buffers[op.buffer], buffer, layout, state[value], state.owners(layout))


def deposit(
    state: Lowering,
    array: SSAValue,
    buffer: tile.Buffer,
    layout: Layout,
    source: Registers,
    conditions: Sequence[SSAValue] = (),
) -> None:
    """Write a tile to an array that is arranged as a buffer, if some conditions hold."""
    code = state.code
    matrices = _as_matrices(buffer, layout) if state.hardware.has_tma else None
    runs, threads = (
        matrices[1:]
        if matrices
        else (Runs.along(layout, _chunk_bits(buffer), tile.CHUNK_BYTES), layout.threads)
    )
    per_word = 4 // buffer.element.size if matrices else runs.width
    bits = runs.run + runs.others
    get_run = Runs.of(bits, bits[: tile.log2(per_word)]).reader(code, source)
    with code.when(*conditions):
        address = code.addresses(_offsets(buffer, threads), _offsets(buffer, runs.others))
        for number in code.repeat(runs.count):
            if not matrices:
                code.write(array, [address(number)], get_run(number))
                continue
            count = runs.width // per_word
            first = code.linear(number, [count << n for n in range(len(runs.others))])
            words = [code.bitcast(get_run(code.add(first, n)), WORD) for n in range(count)]
            row = code.offset_view(array, 0, address(number))
            code.instruction("stmatrix", row, *words, count=f"x{count}", order=matrices[0])


@lowers(tile.GetOp)
def _get(state: Lowering, op: tile.GetOp) -> Registers:
    return fetch(state, op.buffer, tile.layout_of(op.result))


def fetch(
    state: Lowering, value: SSAValue, layout: Layout, step: Word = 0, step_bits: Bits = ()
) -> Registers:
    """Read part of a buffer. The bits that the layout lacks are those of a step's number."""
    code, buffer, array = state.code, tile.buffer_of(value), state.buffers[value]
    matrices = _as_matrices(buffer, layout)
    runs, threads = (
        matrices[1:]
        if matrices
        else (Runs.along(layout, _chunk_bits(buffer), tile.CHUNK_BYTES), layout.threads)
    )
    address = code.addresses(
        _offsets(buffer, threads), _offsets(buffer, (*runs.others, *step_bits))
    )
    first = code.linear(step, [runs.count << n for n in range(len(step_bits))])
    if not matrices:
        return runs.collect(
            code,
            buffer.element,
            lambda n: code.read(array, [address(code.add(first, n))], runs.width),
        )
    result, per_word = (
        registers.allocate(code, runs.run + runs.others, buffer.element),
        4 // buffer.element.size,
    )
    for number in code.repeat(runs.count):
        row = code.offset_view(array, 0, address(code.add(first, number)))
        words = code.instruction(
            "ldmatrix", row, count=f"x{runs.width // per_word}", order=matrices[0]
        )
        start = code.linear(number, [runs.width << n for n in range(len(runs.others))])
        for index, word in enumerate(words):
            elements = code.bitcast(word, vector_type(buffer.element, per_word))
            registers.put(code, result, code.add(start, index * per_word), elements)
    return result


def _as_matrices(buffer: tile.Buffer, layout: Layout) -> tuple[str, Runs, Bits] | None:
    """Return how `ldmatrix` can give a layout: its order, its runs, and each thread's row.

    A register gets 4 bytes of a row of 16, or with `trans`, a 16-bit element from each of two rows.
    """
    chunk, size, lanes = _chunk_bits(buffer), buffer.element.size, layout.lanes
    spare = [bit for bit in layout.registers if bit not in chunk]
    if (
        size > 4
        or size << len(chunk) < tile.CHUNK_BYTES
        or buffer.element.kind == "b"
        or 0 in lanes
    ):
        return None
    if chunk[-2:] == lanes[:2] and {*chunk[:-2]} <= {*layout.registers}:
        order, word, rows = "rows", chunk[:-2], lanes[2:]
    elif size == 2 and chunk == lanes[2:] and spare:
        order, word, rows = "trans", (spare[0],), (spare.pop(0), *lanes[:2])
    else:
        return None
    runs = Runs.of(layout.registers, (*word, *spare[:2]))
    return order, runs, (*rows, *(*spare, 0, 0)[:2], *layout.warps)


@lowers(tile.ClearOp)
def _clear(state: Lowering, op: tile.ClearOp) -> None:
    code, buffer, extent = state.code, tile.buffer_of(op.buffer), op.operands[1]
    layout = tile.coalesced(buffer.shape, buffer.dense_axis, 1, state.warps)
    with code.when(code.compare("lt", extent, buffer.shape[op.axis])):
        mask = state.masks(buffer.shape, {op.axis: extent}, layout.threads, layout.registers)
        address = code.addresses(
            _offsets(buffer, layout.threads), _offsets(buffer, layout.registers)
        )
        zero, owners = code.constant(0, mir.encode(buffer.element)), state.owners(layout)
        for number in code.repeat(layout.register_count, is_unrolled=False):
            for counts in mask(number):
                with code.when(*owners, code.value(mir.NotOp, mir.BOOL, counts)):
                    code.write(state.buffers[op.buffer], [address(number)], zero)
        code.barrier(fence=True)
