"""Lowers loads, stores and the copies that `cp.async` makes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.function_ops import Function, Global
from tenorite.ir.symbols import SymbolNames
from tenorite.ir.value_ops import constant_value
from tenorite.passes.tile.builder import replaced
from tenorite.passes.tile.lower import registers, windows
from tenorite.passes.tile.lower.code import WORD, Code, Word
from tenorite.passes.tile.lower.context import Lowering, lowers, ragged
from tenorite.passes.tile.lower.registers import Registers, Runs
from tenorite.types.core import U64, ArrayType

_MANY_RUNS, _NARROW_RUN = 16, 2


def box_view(code: Code, op: tile.Access) -> tuple[SSAValue, list[int]]:
    """Return the view that starts at a box's origin, and the tile's axis for each of its axes.

    The dense axis comes last, as a vector lies along that.
    """
    order = sorted((n for n, axis in enumerate(op.axes) if axis != -1), key=lambda n: n == op.dense)
    view = op.array
    for axis, start in enumerate(op.origin):
        view = code.offset_view(view, axis, start)
    fixed = [axis for axis in range(len(op.origin)) if axis not in op.axes]
    if (axes := (*fixed, *(op.axes[n] for n in order))) != tuple(range(len(axes))):
        view = code.value(
            mir.PermuteOp, mir.encode(mir.permuted_type(mir.array_of(view), axes)), view, axes=axes
        )
    if fixed:
        ty = replace(mir.array_of(view), shape=mir.array_of(view).shape[len(fixed) :])
        view = code.value(mir.SubarrayOp, mir.encode(ty), view, *[code.constant(0)] * len(fixed))
    return view, order


def _runs(op: tile.Access, value: SSAValue) -> Runs:
    bits = tile.axis_bits(tile.tile_of(value).shape, op.dense) if op.dense != -1 else ()
    return Runs.along(tile.layout_of(value), bits, op.width)


def box_indexer(
    state: Lowering,
    shape: tile.Shape,
    order: Sequence[int],
    threads: Sequence[int],
    steps: Sequence[int],
) -> Callable[[Word], list[SSAValue]]:
    """Return a function from a run's number to its indices in a view, with no limit on them."""
    indices = [
        state.code.addresses(
            [tile.coordinate(shape, axis, bit) for bit in threads],
            [tile.coordinate(shape, axis, bit) for bit in steps],
        )
        for axis in order
    ]
    return lambda number: [index(number) for index in indices]


def _has_many_narrow_runs(runs: Runs) -> bool:
    """Return whether an access's masks and addresses would cost more than its elements do."""
    return runs.count >= _MANY_RUNS and runs.width <= _NARROW_RUN


def _addressing(
    state: Lowering, op: tile.Access, value: SSAValue, runs: Runs
) -> Callable[[Word], tuple[SSAValue, list[SSAValue]]]:
    """Return a function from a run's number to a view, and the run's indices there."""
    code, shape, threads = state.code, tile.tile_of(value).shape, tile.layout_of(value).threads
    view, order = box_view(code, op)
    if not _has_many_narrow_runs(runs):
        indices = box_indexer(state, shape, order, threads, runs.others)
        return lambda number: (view, indices(number))
    # A thread's runs in one row are then at constant distances from one address.
    for axis, index in enumerate(box_indexer(state, shape, order, threads, ())(0)):
        view = code.offset_view(view, axis, index)
    steps = box_indexer(state, shape, order, (), runs.others)

    def find(number: Word) -> tuple[SSAValue, list[SSAValue]]:
        row, (*outer, column) = view, steps(number)
        for axis, index in enumerate(outer):
            row = code.offset_view(row, axis, index)
        return row, [*[code.constant(0)] * len(outer), column]

    return find


def _masks(
    state: Lowering, op: tile.Access, value: SSAValue, runs: Runs
) -> Iterator[Callable[[Word], list[SSAValue]]]:
    """Yield the masks for each version of an access, while that version is being emitted.

    With many runs, one branch skips the masks of the axes that are cut into spans, along which a
    thread is likely to have no padding.
    """
    shape, layout = tile.tile_of(value).shape, tile.layout_of(value)
    extents = ragged(shape, dict(enumerate(op.extents)))
    likely = [
        axis
        for axis in extents
        if op.axes[axis] == -1 or constant_value(op.origin[op.axes[axis]]) is None
    ]
    varies = any(tile.coordinate(shape, axis, bit) for axis in likely for bit in runs.others)
    if not (varies and _has_many_narrow_runs(runs)):
        yield state.masks(shape, extents, layout.threads, runs.others)
        return
    tests = [state.has_no_padding(value, axis, extents[axis]) for axis in likely]
    for is_whole in state.code.either(*tests):
        masked = {axis: n for axis, n in extents.items() if not (is_whole and axis in likely)}
        yield state.masks(shape, masked, layout.threads, runs.others)


@lowers(tile.LoadOp)
def _load(state: Lowering, op: tile.LoadOp) -> Registers:
    if op.windows:
        return _load_windows(state, op)
    if op.stretched:
        return _load_clamped(state, op)
    code, element, runs = state.code, tile.tile_of(op.result).element, _runs(op, op.result)
    find = _addressing(state, op, op.result, runs)
    result = registers.allocate(code, runs.run + runs.others, element, op.result.name_hint)
    for mask in _masks(state, op, op.result, runs):
        for number in code.repeat(runs.count):
            run = code.read_if(mask(number), *find(number), runs.width)
            runs.put(code, result, number, run)
    return result


def _load_windows(state: Lowering, op: tile.LoadOp) -> Registers:
    """With no branch round them, the loads overlap. One outside the images reads a table."""
    code, contents, runs = state.code, tile.tile_of(op.result), _runs(op, op.result)
    find = windows.locate(state, op, contents.shape, tile.layout_of(op.result).threads, runs.others)

    def get_run(number: Word) -> SSAValue:
        return code.read(_or_zeros(state, *find(number)), [code.constant(0)] * 4, runs.width)

    return runs.collect(code, contents.element, get_run, op.result.name_hint)


def _load_clamped(state: Lowering, op: tile.LoadOp) -> Registers:
    """Have the padding read the last run that counts."""
    code, contents, layout = state.code, tile.tile_of(op.result), tile.layout_of(op.result)
    (view, order), runs = box_view(code, op), _runs(op, op.result)
    extents = ragged(contents.shape, dict(enumerate(op.extents)))
    has_elements = [code.compare("gt", extent, 0) for extent in extents.values()]
    limits = {
        axis: code.binary(
            mir.SubOp, code.convert(extent, WORD), runs.width if axis == op.dense else 1
        )
        for axis, extent in extents.items()
    }
    if has_elements and mir.array_of(view).space == "global":
        # With no branch round it, this load overlaps with the next. An empty one reads a table.
        is_real, has_elements = code.conjunction(has_elements), []
        view = _or_zeros(state, view, is_real)
        limits = {axis: code.select(is_real, limit, code.word(0)) for axis, limit in limits.items()}
        if order and order[-1] not in limits and mir.array_of(view).layout != "strided":
            last = contents.shape[order[-1]] - runs.width
            limits[order[-1]] = code.select(is_real, code.word(last), code.word(0))
    plain = {
        axis: box_indexer(state, contents.shape, [axis], layout.threads, runs.others)
        for axis in order
        if axis not in limits
    }
    clamped = {
        axis: state.positions(contents.shape, axis, layout.threads, runs.others) for axis in limits
    }

    def index(axis: int, number: Word) -> SSAValue:
        if axis in plain:
            return plain[axis](number)[0]
        position = code.word(clamped[axis](number))
        return code.index(
            code.select(code.compare("lt", position, limits[axis]), position, limits[axis])
        )

    def get_run(number: Word) -> SSAValue:
        return code.read(view, [index(axis, number) for axis in order], runs.width)

    if not has_elements:
        return runs.collect(code, contents.element, get_run, op.result.name_hint)
    zero = code.constant(0, mir.encode(contents.element))
    result = registers.stored(
        code, Registers(runs.run + runs.others, contents.element, lambda n: zero)
    )
    with code.when(*has_elements):
        return registers.copy(code, result, runs.collect(code, contents.element, get_run))


def _or_zeros(state: Lowering, view: SSAValue, is_real: SSAValue) -> SSAValue:
    """Return a view, or one of a small table in which only the last index leads anywhere else."""
    code, ty = state.code, mir.array_of(view)
    if state.zeros is None:
        module = state.kernel.parent_block()
        assert module is not None
        taken = [op.sym_name.data for op in module.ops if isinstance(op, Function | Global)]
        content = mir.encode(ArrayType(U64, (2,), "contiguous"))
        name, data = SymbolNames(taken).fresh("zeros"), "00" * tile.CHUNK_BYTES
        state.zeros = code.prologue.make(mir.TableOp, sym_name=name, content=content, data=data)
        module.add_op(state.zeros)
    table = code.value(
        mir.GetTableOp, state.zeros.content, table=SymbolRefAttr(state.zeros.sym_name)
    )
    common = mir.encode(
        ArrayType(ty.element, (None,) * ty.rank, "strided" if ty.layout == "strided" else "unit")
    )
    strides = [
        code.constant(int(axis == ty.rank - 1 and ty.layout != "strided"))
        for axis in range(ty.rank)
    ]
    zeros = code.value(mir.ReinterpretOp, common, table, *[code.constant(1)] * ty.rank, *strides)
    return code.select(
        is_real, view if view.type == common else code.value(mir.ForgetOp, common, view), zeros
    )


@lowers(tile.StoreOp)
def _store(state: Lowering, op: tile.StoreOp) -> None:
    code, value = state.code, op.operands[0]
    get_run = (runs := _runs(op, value)).reader(code, state[value])
    find = _addressing(state, op, value, runs)
    owners = state.owners(tile.layout_of(value))
    for mask in _masks(state, op, value, runs):
        for number in code.repeat(runs.count):
            run = get_run(number)
            with code.when(*owners, *mask(number)):
                (code.atomic_add if op.adds else code.write)(*find(number), run)


def _locate(
    state: Lowering,
    op: tile.Access,
    shape: tile.Shape,
    threads: Sequence[int],
    steps: Sequence[int],
) -> Callable[[Word], tuple[SSAValue, SSAValue]]:
    """Return a function from a run's number to the view that it starts, and whether it is real."""
    code, (view, order) = state.code, box_view(state.code, op)
    indices = box_indexer(state, shape, order, threads, steps)
    mask = state.masks(shape, dict(enumerate(op.extents)), threads, steps)

    def find(number: Word) -> tuple[SSAValue, SSAValue]:
        source = view
        for axis, index in enumerate(indices(number)):
            source = code.offset_view(source, axis, index)
        return source, code.conjunction(mask(number) or [code.constant(1, mir.BOOL)])

    return find


@lowers(tile.CopyOp)
def _copy(state: Lowering, op: tile.CopyOp) -> None:
    code, buffer = state.code, tile.buffer_of(op.buffer)
    width = tile.CHUNK_BYTES // buffer.element.size if op.chunked else op.width
    shape, size = buffer.shape, width * buffer.element.size
    # Each run is one element of a coarser tile, which the threads share out.
    coarse = replaced(shape, op.dense, shape[op.dense] // width)
    run = tile.axis_bits(shape, op.dense)[: tile.log2(width)]
    bits = [bit for bit in tile.all_bits(shape) if bit not in run]
    layout = tile.coalesced(coarse, op.dense, 1, state.warps).mapped(
        lambda bit: bits[tile.log2(bit)]
    )
    steps = layout.registers
    find = (windows.locate if op.windows else _locate)(state, op, shape, layout.threads, steps)
    along, offset = state.positions(shape, op.dense, layout.threads, steps), buffer.swizzle.offset
    address = code.addresses([*map(offset, layout.threads)], [*map(offset, steps)])
    with code.when(*state.owners(layout)):
        for number in code.repeat(layout.register_count):
            target = code.offset_view(state.buffers[op.buffer], 0, address(number))
            source, counts = find(number)
            if size == tile.CHUNK_BYTES and not op.chunked:
                code.instruction("cp.async.if", target, source, counts)
            else:
                nbytes = code.word(size)
                if op.chunked:  # a row's last run may be short
                    left = code.binary(mir.SubOp, op.extents[op.dense], code.index(along(number)))
                    left = code.select(code.compare("lt", left, width), left, code.constant(width))
                    nbytes = code.binary(mir.MulOp, code.convert(left, WORD), buffer.element.size)
                nbytes = code.select(counts, nbytes, code.word(0))
                code.instruction("cp.async", target, source, nbytes, size=size)


@lowers(tile.CommitOp)
def _commit(state: Lowering, op: tile.CommitOp) -> None:
    state.code.instruction("cp.async.commit_group")


@lowers(tile.AwaitOp)
def _await(state: Lowering, op: tile.AwaitOp) -> None:
    state.code.instruction("cp.async.wait_group", pending=op.pending)
