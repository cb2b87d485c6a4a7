"""Lowers the ops in which no element leaves its thread."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.passes.tile.builder import POSITION, is_speculatable
from tenorite.passes.tile.lower import idioms, registers
from tenorite.passes.tile.lower.code import WORD, Code, Word
from tenorite.passes.tile.lower.context import Lowering, lowers
from tenorite.passes.tile.lower.gathers import map_guarded
from tenorite.passes.tile.lower.registers import Registers
from tenorite.types.core import F32, I32

_MANY_REGISTERS = 32
"""With this many, a region that must skip padding gets a second copy for threads that have none."""
_DIVIDEND_RANGE, _DIVISOR_RANGE = 2.0**90, 2.0**30
"""With sizes between these and their reciprocals, no step of a quotient leaves the range."""


@lowers(tile.SplatOp)
def _splat(state: Lowering, op: tile.SplatOp) -> Registers:
    bits, element = tile.layout_of(op.result).registers, tile.tile_of(op.result).element
    return Registers(bits, element, lambda number: op.operands[0])


@lowers(tile.IotaOp)
def _iota(state: Lowering, op: tile.IotaOp) -> Registers:
    code, layout = state.code, tile.layout_of(op.result)
    position = state.positions(
        tile.tile_of(op.result).shape, op.axis, layout.threads, layout.registers
    )
    return Registers(
        layout.registers, I32, lambda n: code.convert(code.word(position(n)), POSITION)
    )


@lowers(tile.MapOp)
def _map(state: Lowering, op: tile.MapOp) -> Sequence[Registers]:
    code, sources = state.code, [state[value] for value in op.tiles]
    shape, layout = tile.tile_of(op.tiles[0]).shape, tile.layout_of(op.tiles[0])
    elements = [tile.tile_of(result).element for result in op.results]
    if not state.fastmath and op.results and (quotient := _divide_by_few(state, op.result)):
        return [quotient]
    if op.guarded:
        return map_guarded(state, op)
    if source := idioms.widened_load(op):
        return [_widen_pairs(code, state.tiles[source])]

    def compute(number: Word) -> Sequence[SSAValue]:
        return code.inline(op.body, [source.get(number) for source in sources])

    if len(op.results) == 1 and is_speculatable(op.body) and not op.once:
        return [Registers(layout.registers, elements[0], lambda n: compute(n)[0], is_costly=True)]
    names = (result.name_hint for result in op.results)
    results = [
        registers.allocate(code, layout.registers, *pair)
        for pair in zip(elements, names, strict=True)
    ]
    mask = state.masks(shape, dict(enumerate(op.extents)), layout.threads, layout.registers)
    owners = state.owners(layout) if op.once else []
    # With no branch round each, a thread's elements share the loads and checks that they repeat.
    last = mask(layout.register_count - 1) if layout.register_count >= _MANY_REGISTERS else []
    for is_whole in code.either(*last) if last else [False]:
        for number in code.repeat(layout.register_count):
            conditions = owners if is_whole else [*owners, *mask(number)]
            for result in results if conditions else ():
                registers.put(code, result, number, code.constant(0, mir.encode(result.element)))
            with code.when(*conditions):
                for result, value in zip(results, compute(number), strict=True):
                    registers.put(code, result, number, value)
    return results


def _widen_pairs(code: Code, source: Registers) -> Registers:
    """Convert `bf16` to `f32` by masking the words that were loaded, which need no unpacking."""

    def get(number: Word) -> SSAValue:
        assert source.array is not None
        half = code.binary(mir.AndOp, code.word(number), 1)
        pair = code.read(source.array, [code.index(code.xor(number, half))], 2)
        scale = code.select(code.compare("eq", half, 0), code.word(1 << 16), code.word(1))
        bits = code.binary(mir.MulOp, code.bitcast(pair, WORD), scale)
        return code.bitcast(code.binary(mir.AndOp, bits, 0xFFFF0000), mir.encode(F32))

    return Registers(source.bits, F32, get, is_costly=True)


def _divide_by_few(state: Lowering, value: SSAValue) -> Registers | None:
    """Divide by a divisor that repeats, through its reciprocal. The result is still exact.

    The method is from Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point
    division when the divisor is known in advance" (2004). A thread that has an operand out of its
    range, such as zero, divides in the usual way.
    """
    match idioms.operands_of(value, mir.DivOp):
        case (SSAValue() as dividend, divisor) if tile.layout_of(value).register_count >= 4:
            if not (few := idioms.repeated(divisor)):
                return None
        case _:
            return None
    code, ty = state.code, mir.encode(F32)
    dividends = registers.stored(code, state[dividend])
    if isinstance(few, idioms.Uniform):
        number = few.emit(code)
        distinct = divisors = Registers((), F32, lambda n: number)
    else:
        distinct, divisors = state[few], state[divisor]  # type: ignore[index]
    tests = (
        *_are_within(code, dividends, _DIVIDEND_RANGE),
        *_are_within(code, distinct, _DIVISOR_RANGE),
    )
    result, fma = (
        registers.allocate(code, dividends.bits, F32),
        partial(code.value, mir.MathOp, ty, function="fma"),
    )
    for is_in_range in code.either(*tests):
        for n in code.repeat(result.count):
            a, b = dividends.get(n), divisors.get(n)
            if is_in_range:
                reciprocal = code.binary(mir.DivOp, code.constant(1, ty), b)
                guess = code.binary(mir.MulOp, a, reciprocal)
                quotient = fma(fma(code.value(mir.NegOp, ty, b), guess, a), reciprocal, guess)
            else:
                quotient = code.binary(mir.DivOp, a, b)
            registers.put(code, result, n, quotient)
    return result


def _are_within(code: Code, source: Registers, limit: float) -> tuple[SSAValue, SSAValue]:
    """Emit whether each size, but for NaN's, is between a limit and its reciprocal."""
    ty, ends = mir.encode(F32), registers.allocate(code, (1,), F32, "ends")
    for end in range(2):
        registers.put(code, ends, end, code.constant(1, ty))
    for number in code.repeat(source.count):
        size = code.value(mir.MathOp, ty, source.get(number), function="abs")
        for end, name in enumerate(("fmin", "fmax")):
            registers.put(
                code, ends, end, code.value(mir.MathOp, ty, ends.get(end), size, function=name)
            )
    return code.compare("ge", ends.get(0), 1 / limit), code.compare("le", ends.get(1), limit)


@lowers(tile.PadOp)
def _pad(state: Lowering, op: tile.PadOp) -> Registers:
    """One branch skips the threads that have no padding."""
    code, (value, extent, filler) = state.code, op.operands
    shape, layout, source = tile.tile_of(value).shape, tile.layout_of(value), state[value]
    if op.result in state.masked_on_use:
        mask = state.masks(shape, {op.axis: extent}, layout.threads, layout.registers)

        def get(number: Word) -> SSAValue:
            element = source.get(number)
            return reduce(lambda x, counts: code.select(counts, x, filler), mask(number), element)

        return replace(source, get=get, array=None, is_costly=False)
    result = registers.copy(code, registers.allocate(code, source.bits, source.element), source)
    for is_whole in code.either(state.has_no_padding(value, op.axis, extent)):
        if is_whole:
            continue
        mask = state.masks(shape, {op.axis: extent}, layout.threads, layout.registers)
        for number in code.repeat(result.count):
            for counts in mask(number):
                registers.put(code, result, number, code.select(counts, result.get(number), filler))
    return result


@lowers(tile.ItemOp)
def _item(state: Lowering, op: tile.ItemOp) -> SSAValue:
    # Lanes may have rounded a sum differently, but must all take the same branches on it.
    return state.code.shuffle("idx", state[op.operands[0]].get(0), 0)


@lowers(tile.ThreadsOp)
def _threads(state: Lowering, op: tile.ThreadsOp) -> None:
    state.code.inline(op.body, [state.code.thread_index])
