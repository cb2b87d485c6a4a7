"""Lowers products to wgmma, to `mma.sync`, or to plain multiplies and adds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.locations import error_at
from tenorite.passes.tile.lower import registers
from tenorite.passes.tile.lower.buffers import fetch
from tenorite.passes.tile.lower.code import WORD, Code, Word
from tenorite.passes.tile.lower.context import Lowering, lowers
from tenorite.passes.tile.lower.registers import Registers, Runs, numbers_of
from tenorite.passes.tile.operand_layouts import Product, computed_columns, computed_depth
from tenorite.passes.tile.products import is_promoted
from tenorite.types.core import F32, F64, U64

_PTX_TYPES = {"f32": "tf32", "i8": "s8", "f8e4m3fn": "e4m3", "f8e5m2": "e5m2"}
_MAX_PINNED = 128
_PROMOTED_STEPS, _PROMOTED_REGISTERS = 4, 64
"""The wgmmas in one short sum, and the registers for the short sums that run together."""
_MAX_PROMOTED_COLUMNS = 192
"""A wider sum would not fit a thread's registers beside its total."""


@lowers(tile.DotOp)
def _dot(state: Lowering, op: tile.DotOp) -> Registers:
    _view_transposes(state, op)
    product, layout, a = Product.of(op), tile.layout_of(op.result), op.operands[0]
    if not (op.unit and product.suits(layout)) or (
        tile.is_tile(a) and tile.layout_of(a) != product.left(layout)
    ):
        raise error_at(
            op, "this product's unit cannot take these layouts", "run tile-layouts first"
        )
    if op.unit == "wgmma":
        return _wgmma(state, op, product)
    code, element = state.code, product.result.element
    zero = code.constant(0, mir.encode(element))
    start = state[op.total] if op.total else Registers(layout.registers, element, lambda n: zero)
    total = registers.copy(
        code, registers.allocate(code, layout.registers, element, op.result.name_hint), start
    )
    (a_layout, a_steps), (b_layout, b_steps) = (
        product.fragment(True, layout),
        product.fragment(False, layout),
    )
    left = registers.stored(code, state[a]) if tile.is_tile(a) else None
    for step in code.repeat(_count_steps(op, a_steps), is_unrolled=op.unit == "mma"):
        a_part = (
            _part(code, left, a_layout.registers, step)
            if left
            else fetch(state, a, a_layout, step, a_steps)
        )
        b_part = fetch(state, op.operands[1], b_layout, step, b_steps)
        parts = (
            registers.reordered(code, a_part, a_layout.registers),
            registers.reordered(code, b_part, b_layout.registers),
        )
        if op.unit == "mma":
            _mma_step(code, product, total, *parts, is_promoted(state.kernel, op))
        else:
            _fma_step(code, product, total, *parts)
    return total


def _count_steps(op: tile.DotOp, step_bits: tile.Bits) -> int:
    return (computed_depth(op) << len(step_bits)) // op.factor(0).shape[-1]


def _view_transposes(state: Lowering, op: tile.DotOp) -> None:
    """A buffer's bytes are also those of the transpose's buffer, whose other axis is dense."""
    for index in op.transposed:
        buffer = tile.buffer_of(value := op.operands[index])
        flipped = buffer._replace(shape=buffer.shape[::-1], dense_axis=1 - buffer.dense_axis)
        view = op.operands[index] = tile.BufferOp.make(
            [], [tile.BufferType(flipped)], op.location
        ).result
        state.buffers[view] = state.buffers[value]
    op.transposed = ()


def _part(code: Code, whole: Registers, bits: tile.Bits, step: Word) -> Registers:
    """Return the registers of one step, which are numbered after those of the steps before."""
    first = code.linear(step, [1 << n for n in range(len(bits), len(whole.bits))])
    return Registers(bits, whole.element, lambda number: whole.get(code.add(first, number)))


def _words(code: Code, source: Registers) -> Callable[[Word], SSAValue]:
    """Return a function that emits the register of an operand that has a given number."""
    if source.element is F64:
        return source.get
    runs = Runs.of(source.bits, source.bits[: tile.log2(4 // source.element.size)])
    get_run = runs.reader(code, source)
    if source.element is F32:
        return lambda number: code.instruction("cvt.tf32", get_run(number))[0]
    return lambda number: code.value(mir.BitcastOp, WORD, get_run(number))


def _ptx_type(product: Product) -> str:
    names = dict.fromkeys(operand.element.name for operand in (product.a, product.b))
    return ".".join(_PTX_TYPES.get(name, name) for name in names)


def _mma_step(
    code: Code, product: Product, total: Registers, a: Registers, b: Registers, promotes: bool
) -> None:
    """Issue an `mma.sync` for each block of 16 x 8, which takes four accumulator registers."""
    packed, blocks = tile.log2(max(4 // a.element.size, 1)), total.bits[2:]
    name = "mma.sync" + (".fp8" if a.element.is_storage_only else ".f64" * (a.element is F64))
    readers = _words(code, a), _words(code, b)
    for block in code.repeat(1 << len(blocks)):
        operands: list[SSAValue] = []
        for is_left, part, get_word in zip((True, False), (a, b), readers, strict=True):
            own = [*map(partial(product.in_operand, is_left), blocks)]
            first = code.linear(block, numbers_of(own, part.bits[packed:]))
            operands += (get_word(code.add(first, n)) for n in range(4 if is_left else 2))
        first = code.linear(block, [4 << n for n in range(len(blocks))])
        numbers = [code.add(first, n) for n in range(4)]
        old = [*map(total.get, numbers)]
        start = [code.constant(0, old[0].type)] * 4 if promotes else old
        sums = code.instruction(name, *operands, *start, type=_ptx_type(product))
        for number, value in zip(
            numbers, _added(code, old, sums) if promotes else sums, strict=True
        ):
            registers.put(code, total, number, value)


def _added(code: Code, old: Sequence[SSAValue], new: Sequence[SSAValue]) -> list[SSAValue]:
    return [code.binary(mir.AddOp, *pair) for pair in zip(old, new, strict=True)]


def _fma_step(code: Code, product: Product, total: Registers, a: Registers, b: Registers) -> None:
    """Go down and up the columns in turn, so that each multiply reuses an operand of the last."""
    ty, inner = mir.encode(total.element), len({*a.bits} & {*product.bits(product.a, -1)})
    across = [bit for bit in total.bits if bit in product.bits(product.result, -1)]
    order = numbers_of([*(bit for bit in total.bits if bit not in across), *across], total.bits)
    if across:
        order[-len(across)] ^= sum(order[: -len(across)])
    for k in code.repeat(1 << inner):
        for position in code.repeat(total.count):
            number, factors = code.linear(position, order), []
            for is_left, part in (True, a), (False, b):
                own = numbers_of(
                    [*map(partial(product.in_operand, is_left), total.bits)], part.bits
                )
                factors.append(code.convert(part.get(code.add(k, code.linear(number, own))), ty))
            term = code.binary(mir.MulOp, *factors)
            registers.put(code, total, number, code.binary(mir.AddOp, total.get(number), term))


def _pinned(code: Code, values: Sequence[SSAValue]) -> list[SSAValue]:
    """Stop LLVM from moving the reads and writes of some registers across a fence or a wait."""
    ty = {"f32": "f32", "i32": "s32", "u32": "b32"}[mir.element_of(values[0]).name]
    groups = (values[n : n + _MAX_PINNED] for n in range(0, len(values), _MAX_PINNED))
    return [
        v
        for group in groups
        for v in code.instruction("wgmma.pin", *group, type=ty, count=len(group))
    ]


def left_words(code: Code, source: Registers) -> list[SSAValue]:
    """Emit the 32-bit registers in which wgmma takes a left operand."""
    count = source.count * source.element.size // 4
    return _pinned(code, [*map(_words(code, source), range(count))])


def _elements(code: Code, source: Registers) -> list[SSAValue]:
    return _pinned(code, registers.elements(code, source))


def _collected(code: Code, like: SSAValue, values: Sequence[SSAValue]) -> Registers:
    result = registers.allocate(
        code, tile.layout_of(like).registers, tile.tile_of(like).element, like.name_hint
    )
    return registers.fill(code, result, values)


class _Chain(NamedTuple):
    """The wgmmas that add to one block of a result, at some steps along the inner axis."""

    block: int
    steps: range
    start: Sequence[SSAValue]
    """The registers that they add to, if any."""


def _wgmma(state: Lowering, op: tile.DotOp, product: Product) -> Registers:
    """One instruction multiplies 64 rows of A by up to 256 columns of B, over 32 bytes."""
    code, layout, element, (a, b) = (
        state.code,
        tile.layout_of(op.result),
        product.a.element,
        op.operands[:2],
    )
    columns = sum(bit in product.bits(product.result, -1) for bit in layout.registers[2:])
    promotes = is_promoted(state.kernel, op)
    is_halved = element.is_integer or (promotes and computed_columns(op) > _MAX_PROMOTED_COLUMNS)
    own = 2 + min(columns, 4 if is_halved else 5)
    count, blocks = 1 << own, layout.registers[own:]
    a_layout, a_steps = product.fragment(True, layout)
    b_steps = product.fragment(False, layout)[1]
    get_b = _descriptors(state, product, False, b, layout, b_steps)
    if tile.is_tile(a):
        packed = tile.log2(4 // element.size)
        word_bits = (*a_layout.registers, *a_steps)[packed:]
        words = state.packed_arguments.get(a) or left_words(code, state[a])
        block_words = numbers_of([product.in_operand(True, bit) for bit in blocks], word_bits)

        def get_a(block: int, step: int) -> Sequence[SSAValue]:
            first = tile.combine(block_words, block) | tile.combine(
                numbers_of(a_steps, word_bits), step
            )
            return words[first : first + 4]
    else:
        descriptor = _descriptors(state, product, True, a, layout, a_steps)

        def get_a(block: int, step: int) -> Sequence[SSAValue]:
            return [descriptor(tile.combine(blocks, block), step)]

    values = _elements(code, state[op.total]) if op.total else []
    sums: list[Sequence[SSAValue]] = [
        values[n * count : (n + 1) * count] for n in range(1 << len(blocks))
    ]
    name = "wgmma.mma_async" + (
        "" if element.size == 2 else ".int8" if element.is_integer else ".fp8"
    )
    name += ".mixed" * (element.is_integer and element is not product.b.element)
    modes = {"a": _major(a, 1), "b": _major(b, 0), "type": _ptx_type(product)}
    zero = code.constant(0, mir.encode(product.result.element))

    def width_of(block: int) -> int:
        """Return how many of a block's columns are computed. Each two take one register."""
        first = tile.coordinate(product.result.shape, 1, tile.combine(blocks, block))
        return min(max(computed_columns(op) - first, 0), 2 * count)

    def multiply(chains: Sequence[_Chain]) -> list[Sequence[SSAValue]]:
        """Run some chains as one group, and return the registers that each has computed."""
        work = [
            (n, (*get_a(block, step), get_b(tile.combine(blocks, block), step)))
            for step in steps
            for n, (block, own_steps, _) in enumerate(chains)
            if step in own_steps
        ]
        results = [chain.start for chain in chains]

        def start() -> list[SSAValue]:
            code.instruction("wgmma.fence")
            for n, factors in work:
                how, width = "add" if results[n] else "replace", width_of(chains[n].block)
                results[n] = code.instruction(
                    name, *results[n], *factors, sum=how, n=width, **modes
                )
            code.instruction("wgmma.commit_group")
            return [value for result in results for value in result]

        def skip() -> list[SSAValue]:
            # With one commit after the branch, ptxas would count the other arm's group twice.
            code.instruction("wgmma.commit_group")
            return old

        old = [value for result in results for value in result]
        types = [value.type for value in old]
        new = iter(code.choose(op.operands[3], types, start, skip) if op.operands[3:] else start())
        results = [[next(new) for _ in result] for result in results]
        if op.runs_on:
            return results
        code.instruction("wgmma.wait_group", pending=int(op.in_flight))
        return results if op.in_flight else [_pinned(code, result) for result in results]

    steps = range(_count_steps(op, a_steps))
    live = {n: start[: width_of(n) // 2] for n, start in enumerate(sums) if width_of(n)}
    if promotes:
        runs = [steps[first : first + _PROMOTED_STEPS] for first in steps[::_PROMOTED_STEPS]]
        chains = [_Chain(block, run, ()) for run in runs for block in live]
        together = max(_PROMOTED_REGISTERS // count, 1)
        for first in range(0, len(chains), together):
            group = chains[first : first + together]
            for (block, *_), part in zip(group, multiply(group), strict=True):
                # Unless the additions stay before the next group, that needs registers of its own.
                old = live[block]
                live[block] = _pinned(code, _added(code, old, part)) if old else part
    else:
        chains = [_Chain(block, steps, start) for block, start in live.items()]
        live = dict(zip(live, multiply(chains), strict=True))
    values = values or [zero] * layout.register_count
    for block, part in live.items():
        values[block * count : block * count + len(part)] = part
    return _collected(code, op.result, values)


def _major(operand: SSAValue, inner_axis: int) -> str:
    if tile.is_tile(operand):
        return "registers"
    return "k_major" if tile.buffer_of(operand).dense_axis == inner_axis else "mn_major"


def _descriptors(
    state: Lowering,
    product: Product,
    is_left: bool,
    value: SSAValue,
    layout: tile.Layout,
    steps: tile.Bits,
) -> Callable[[int, int], SSAValue]:
    """Return a function that emits a descriptor, for an index in the result and a step's number."""
    code, swizzle = state.code, tile.buffer_of(value).swizzle
    # These are the descriptor's fields, as the PTX manual names them. Offsets count 16-byte chunks.
    is_transposed = _major(value, int(is_left)) == "mn_major"
    leading_offset = (
        swizzle.panel_stride * swizzle.item_size // tile.CHUNK_BYTES if is_transposed else 1
    )
    stride_offset = 8 * swizzle.panel_bytes // tile.CHUNK_BYTES
    mode = {128: 1, 64: 2, 32: 3}[swizzle.panel_bytes]
    fields = code.constant(mode << 62 | stride_offset << 32 | leading_offset << 16, mir.encode(U64))
    groups = [
        0,
        0,
        *(swizzle.plain_offset(product.in_operand(is_left, bit)) for bit in layout.warps[2:]),
    ]
    start = code.index(code.linear(state.warp, groups)) if any(groups) else code.constant(0)
    (first,) = code.instruction(
        "wgmma.descriptor", code.offset_view(state.buffers[value], 0, start), fields
    )

    def descriptor(index: int, step: int) -> SSAValue:
        own = sum(product.in_operand(is_left, bit) for bit in layout.registers if bit & index)
        offset = swizzle.plain_offset(own | tile.combine(steps, step)) * swizzle.item_size
        return code.binary(mir.AddOp, first, offset // tile.CHUNK_BYTES) if offset else first

    return descriptor


@lowers(tile.SettleOp)
def _settle(state: Lowering, op: tile.SettleOp) -> Registers:
    state.code.instruction("wgmma.wait_group", pending=op.pending)
    return _collected(state.code, op.result, _elements(state.code, state[op.operands[0]]))
