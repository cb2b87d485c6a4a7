"""The `tile-products` pass: chooses each product's instruction, and puts operands in buffers."""

from collections import defaultdict
from itertools import takewhile

from xdsl.context import Context
from xdsl.ir import BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, defining_block, parent_block, terminator
from tenorite.analysis.edges import incoming_values
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.value_ops import constant_value
from tenorite.passes import edit
from tenorite.passes.context import remark
from tenorite.passes.gate import should_rewrite
from tenorite.passes.loops.editing import preheader_of
from tenorite.passes.tile.builder import (
    TileBuilder,
    erase_unused,
    inserting_after,
    inserting_before,
    users,
)
from tenorite.passes.tile.hardware import Hardware, options_of, warps_of
from tenorite.passes.tile.hoisting import Slice
from tenorite.passes.tile.operand_layouts import instruction_depth
from tenorite.passes.tile.sharing import share_copies
from tenorite.types.core import F16, F32, F64

_NAMES = {"wgmma": "wgmma", "mma": "mma.sync", "fma": "plain multiplies and adds"}


def unit_for(kernel: mir.FuncOp, op: tile.DotOp, warps: int) -> str:
    hardware, a = Hardware.of(kernel), tile.contents_of(op.operands[0])
    is_small = a.element.is_half or a.element.bits == 8
    if is_small and hardware.has_wgmma and a.rank == 2 and a.shape[0] >= 64 and warps % 4 == 0:
        return "wgmma"
    has_tensor_cores = (
        is_small or a.element is F64 or (a.element is F32 and options_of(kernel).tf32)
    )
    return "mma" if has_tensor_cores and hardware.sm >= 80 else "fma"


def is_promoted(kernel: mir.FuncOp, op: tile.DotOp) -> bool:
    """Return whether a product is taken in short sums, which plain additions then accumulate.

    The tensor cores keep only about 14 bits of a sum of 8-bit floats, and truncate the rest.
    """
    is_float8 = tile.contents_of(op.operands[0]).element.is_storage_only
    return op.unit != "fma" and is_float8 and not (kernel.options.fastmath or op.in_flight)


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    for op in _dots(kernel):
        _absorb_addition(op)
    if kernel.shadows:
        _merge_pads(kernel)
    for op in _dots(kernel):
        _share_padding(op)
        _prepare(kernel, op)
    _hoist_invariant_operands(kernel)
    buffers: dict[tuple[SSAValue, int | None], SSAValue] = {}
    for op in _dots(kernel, prepared=True):
        remark(ctx, op, f"this product uses {_NAMES[op.unit]}")
        rank = tile.tile_of(op.result).rank
        for index, axis in (0, rank - 1), (1, rank - 2):
            if tile.is_tile(value := op.operands[index]) and not (
                index == 0 and _stays_in_registers(op, warps_of(kernel))
            ):
                # wgmma cannot transpose 8-bit operands.
                dense = (
                    axis if op.unit == "wgmma" and tile.tile_of(value).element.size == 1 else None
                )
                if (value, dense) not in buffers:
                    buffers[value, dense] = _to_buffer(kernel, op, value, dense)
                op.operands[index] = buffers[value, dense]
    share_copies(kernel)
    erase_unused(kernel)


def _dots(kernel: mir.FuncOp, prepared: bool = False) -> list[tile.DotOp]:
    ops = Cfg(kernel.body).operations()
    return [op for op in ops if isinstance(op, tile.DotOp) and bool(op.unit) == prepared]


def _absorb_addition(op: tile.DotOp) -> None:
    """Turn `total + a @ b` into a product that starts from the total."""
    add, *others = users(op.result) or [op]
    if others or op.total or not isinstance(add, tile.MapOp) or add.parent is not op.parent:
        return
    inner, *rest = add.entry.ops
    is_sum = isinstance(inner, mir.AddOp) and {*inner.operands} == {*add.entry.args}
    if not (is_sum and len(rest) == 1 and rest[0].operands[:] == inner.results):
        return
    totals = [value for value in add.operands if value is not op.result]
    if len(totals) == 1 and should_rewrite(op, "made a sum the accumulator of"):
        new = tile.DotOp.make([*op.operands, *totals], op.result_types, op.location)
        new.columns, new.depth = op.columns, op.depth
        new.result.name_hint = add.result.name_hint
        edit.insert_before(add, [new])
        edit.replace(add, new.result)
        edit.erase(op)


def _merge_pads(kernel: mir.FuncOp) -> None:
    """Pad a gradient along both axes where it is made, so that its two products share a buffer."""
    order: dict[object, int] = {op: n for n, op in enumerate(Cfg(kernel.body).operations())}
    by_source = defaultdict[SSAValue, dict[tile.PadOp, None]](dict)
    for pad in (value.owner for op in _dots(kernel) for value in op.operands[:2]):
        if isinstance(pad, tile.PadOp) and constant_value(pad.operands[2]) == 0:
            by_source[pad.operands[0]][pad] = None
    for value, pads in by_source.items():
        position = order.get(value.owner, -1)
        are_ready = all(order.get(pad.operands[1].owner, position) < position for pad in pads)
        if are_ready and len({pad.axis for pad in pads}) == len(pads) == 2:
            with inserting_after(value, next(iter(pads))) as out:
                padded = value
                for pad in pads:
                    padded = out.pad(padded, pad.axis, pad.operands[1], out.zero(value))
            for pad in pads:
                edit.replace(pad, padded)


def _share_padding(op: tile.DotOp) -> None:
    """Pad a left operand before it is narrowed, in one op with any other such padding of it.

    After the narrowing, two elements share a register, and each would have to be unpacked.
    """
    pad = op.operands[0].owner
    if not (isinstance(pad, tile.PadOp) and constant_value(pad.operands[2]) == 0):
        return
    narrowing = pad.operands[0].owner
    if not isinstance(narrowing, tile.MapOp) or len(narrowing.operands) != 1:
        return
    (convert, *rest), wide = narrowing.entry.ops, narrowing.operands[0]
    is_cast = isinstance(convert, mir.ConvertOp) and convert.value is narrowing.entry.args[0]
    if not (is_cast and len(rest) == 1 and rest[0].operands[:] == convert.results):
        return
    if tile.tile_of(wide).element.size > tile.tile_of(pad.result).element.size:
        twins = (twin for twin in parent_block(op).ops if isinstance(twin, tile.PadOp))
        for twin in takewhile(lambda twin: twin is not pad, twins):
            is_same = (*twin.operands[:2], twin.axis) == (wide, pad.operands[1], pad.axis)
            if is_same and constant_value(twin.operands[2]) == 0:
                padded = twin.result
                break
        else:
            with inserting_before(op) as out:
                padded = out.pad(wide, pad.axis, pad.operands[1], out.zero(wide))
        with inserting_before(op) as out:
            op.operands[0] = out.cast(padded, tile.tile_of(pad.result).element)


def _prepare(kernel: mir.FuncOp, op: tile.DotOp) -> None:
    """Choose the unit, and grow the tiles to the least that its instruction takes."""
    unit, (a, b) = unit_for(kernel, op, warps_of(kernel)), op.operands[:2]
    result, old_depth = tile.tile_of(op.result), tile.tile_of(a).shape[-1]
    *batch, rows, columns = result.shape
    with inserting_before(op) as out:
        if (
            unit == "mma"
            and tile.tile_of(a).element.is_storage_only
            and Hardware.of(kernel).sm < 89
        ):
            a, b = out.cast(a, F16), out.cast(b, F16)
        depth = old_depth
        if unit != "fma":
            rows, columns = max(rows, 16), max(columns, 8)
            depth = max(depth, instruction_depth(tile.tile_of(a).element))
        operands, shape, extent = [], (*batch, rows, columns), out.constant(old_depth)
        for value, sizes, axis in (a, (rows, depth), 1), (b, (depth, columns), 0):
            grown = out.resize(value, (*batch, *sizes))
            operands.append(out.pad(grown, len(batch) + axis, extent, out.zero(grown)))
        operands += [out.resize(op.total, shape)] if op.total else []
        new = out.tile_op(tile.DotOp, operands, [tile.tile_type(shape, result.element)], unit=unit)
        new.result.name_hint, new.columns, new.depth = op.result.name_hint, op.columns, op.depth
        value = out.resize(new.result, result.shape)
    edit.replace(op, value)


def _hoist_invariant_operands(kernel: mir.FuncOp) -> None:
    """Load an operand that a loop does not change before that loop, innermost loops first."""
    for header, _ in reversed([*Cfg(kernel.body).loops()]):
        cfg = Cfg(kernel.body)
        body = cfg.loop_body(header)
        blocks = [block for block in cfg.reverse_postorder if block in body]
        for op in (op for block in blocks for op in block.ops if isinstance(op, tile.DotOp)):
            for index, value in enumerate(op.operands[:2]):
                code = Slice.of([value], blocks) if defining_block(value) in body else None
                if code and not code.arguments and should_rewrite(op, "hoisted an operand of"):
                    with inserting_before(terminator(preheader_of(header, body))) as out:
                        op.operands[index] = hoisted = code.emit(out)[value]
                    if kernel.shadows:  # a gradient's other product shares the buffer
                        for user in (user for user in users(value) if isinstance(user, tile.DotOp)):
                            user.operands = [hoisted if v is value else v for v in user.operands]


def _loaded(value: SSAValue) -> tuple[tile.LoadOp | None, set[int]]:
    """Return the load that a tile is, but for its padding, and the axes whose padding is zero."""
    pads = []
    while not isinstance(op := value.owner, tile.LoadOp):
        if isinstance(op, tile.PadOp) and constant_value(op.operands[2]) == 0:
            pads.append(op)
        elif not (isinstance(op, tile.ResizeOp) and _only_pads(op)):
            return None, set()
        value = op.operands[0]
    is_whole = not op.stretched and all(_keeps_loaded_elements(pad, op) for pad in pads)
    return (op if is_whole else None), {pad.axis for pad in pads}


def _keeps_loaded_elements(pad: tile.PadOp, load: tile.LoadOp) -> bool:
    """Return whether the padding starts past what was loaded, which it need not after a slice."""
    start, extent = pad.operands[1], load.extents[pad.axis]
    most = constant_value(extent) or tile.tile_of(load.result).shape[pad.axis]
    return start is extent or (constant_value(start) or 0) >= most


def _only_pads(op: tile.ResizeOp) -> bool:
    """Return whether a resize adds padding, and not the copies that a broadcast needs."""
    pairs = zip(tile.tile_of(op.source).shape, tile.tile_of(op.result).shape, strict=True)
    return all(old == new or 1 < old < new for old, new in pairs)


def _stays_in_registers(op: tile.DotOp, warps: int) -> bool:
    """Return whether the left operand has just been computed, so that a buffer gains nothing.

    It does gain if the operand comes from an accumulator whose elements are in other warps: one
    that is transposed, or whose columns the warpgroups have shared out.
    """
    a = op.operands[0]
    owners = _makers([a])
    is_shared_out = op.unit == "wgmma" and tile.tile_of(a).shape[0] < 16 * warps
    flipped = [maker.source for maker in owners if isinstance(maker, tile.TransposeOp)]
    misplaced = _makers(flipped) + owners * is_shared_out
    if op.unit == "fma" or any(isinstance(maker, tile.DotOp) for maker in misplaced):
        return False
    return defining_block(a) is op.parent and _loaded(a)[0] is None


def _makers(values: list[SSAValue]) -> list[object]:
    """Return the owners of some tiles, and of all that lead to those element by element."""

    def sources(value: SSAValue) -> list[SSAValue]:
        if isinstance(value, BlockArgument):
            return [source for _, source in incoming_values(value)]
        op = value.owner
        is_alike = isinstance(op, tile.MapOp | tile.PadOp)
        return [*filter(tile.is_tile, op.operands)] if is_alike else []  # type: ignore[union-attr]

    return [value.owner for value in reachable(values, sources)]


def _to_buffer(kernel: mir.FuncOp, dot: Operation, value: SSAValue, dense: int | None) -> SSAValue:
    contents, (load, zeroed) = tile.tile_of(value), _loaded(value)
    if load and can_copy(load, Hardware.of(kernel)) and dense in (None, load.dense):
        with inserting_before(load) as out:
            return copy_to_buffer(out, load, contents.shape, tuple(sorted(zeroed)))
    axis = _natural_dense_axis(value) if dense is None else dense
    with inserting_after(value, dot) as out:
        ty = tile.BufferType(tile.Buffer(contents.shape, contents.element, axis))
        buffer = out.tile_op(tile.BufferOp, [], [ty]).result
        out.tile_op(tile.PutOp, [buffer, value])
    return buffer


def can_copy(load: tile.LoadOp, hardware: Hardware) -> bool:
    is_wide = load.dense != -1 and load.width * tile.tile_of(load.result).element.size >= 4
    is_global = mir.array_of(load.array).space == "global"
    return hardware.has_cp_async and (is_wide or load.chunked) and is_global


def copy_to_buffer(
    out: TileBuilder, load: tile.LoadOp, shape: tile.Shape, zeroed: tuple[int, ...] = ()
) -> SSAValue:
    """Emit a copy of what a load reads, and the wait for it. Return the buffer."""
    ty = tile.BufferType(tile.Buffer(shape, tile.tile_of(load.result).element, load.dense))
    buffer, old = out.tile_op(tile.BufferOp, [], [ty]).result, tile.tile_of(load.result).shape
    names = (name for name in tile.Fetch.PROPERTIES if name != "edges")
    properties = {name: getattr(load, name) for name in names}
    edges = tuple(axis for axis in load.edges if old[axis] == shape[axis])
    out.tile_op(tile.CopyOp, [buffer, *load.operands], edges=edges, zeroed=zeroed, **properties)
    out.tile_op(tile.CommitOp)
    out.tile_op(tile.AwaitOp, [buffer])
    return buffer


def _natural_dense_axis(value: SSAValue) -> int:
    """Return the axis along which a thread is likely to hold neighbouring elements of a matrix."""
    rank, axes = tile.tile_of(value).rank, [*range(tile.tile_of(value).rank)]
    while isinstance(op := value.owner, tile.MapOp | tile.PadOp | tile.ResizeOp | tile.TransposeOp):
        if isinstance(op, tile.TransposeOp):
            axes = [axes[op.axes.index(axis)] for axis in range(rank)]
        value = op.operands[0]
    dense = op.dense if isinstance(op, tile.LoadOp) else -1
    return max(axes[dense], rank - 2)
