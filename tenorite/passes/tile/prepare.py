"""The `tile-inline` pass: makes a tile kernel one function, and refuses what a block cannot do."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import incoming_values
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.dialects.tile.marks import INFERRED_AXIS, REPLACES_ATOMICS, SHARES_BYTES
from tenorite.ir.builder import attribute
from tenorite.ir.effects import effects_of
from tenorite.ir.function_ops import ops_in
from tenorite.ir.locations import error_at
from tenorite.ir.traits import Branch, trait_of
from tenorite.passes import edit
from tenorite.passes.inline import Inline
from tenorite.passes.mem2reg import promote_slots
from tenorite.passes.simplify import merge_blocks
from tenorite.passes.standard.blocks import erase_arguments
from tenorite.passes.tile.aliasing import Aliasing
from tenorite.passes.tile.builder import inserting_before, is_speculatable
from tenorite.passes.tile.views import check_views
from tenorite.types.core import Scalar

_IN_THREADS = "put it in the body of `for t in tn.threads():`"
_DERIVATIVES = mir.CustomGradientOp | mir.StopGradientOp | mir.ReturnOp
_MOVES = mir.SelectOp | mir.UndefOp | mir.SaveOp | mir.RestoreOp | _DERIVATIVES
_PER_THREAD = "thread_idx", "global_idx", "lane"


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    module = kernel.parent_op()
    assert isinstance(module, ModuleOp)
    Inline().apply(ctx, module)
    settle(kernel)


def settle(kernel: mir.FuncOp) -> None:
    """Do all but the inlining. Differentiation needs this done before it starts."""
    promote_slots(kernel.body)
    merge_blocks(kernel)
    _promote_cells(kernel)
    _choose_atomics(kernel)
    aliasing = Aliasing(kernel)
    for op in Cfg(kernel.body).operations():
        _check(op, aliasing)
    check_views(kernel, aliasing)
    for op in Cfg(kernel.body).operations():
        if isinstance(op, tile.UpdateOp):
            op.operands[1].name_hint = op.result.name_hint
            edit.replace(op, op.operands[1])
        elif isinstance(op, tile.ReadOp | tile.WriteOp):
            _reshape_in_registers(op)
    for op in [*kernel.operations()]:
        op.attributes.pop(INFERRED_AXIS, None)
        op.attributes.pop(SHARES_BYTES, None)
    for op in Cfg(kernel.body).operations():
        if isinstance(op, tile.SliceOp) and _is_formula(op.operands[0]):
            edit.replace(op, _sliced_formula(op, op.operands[0]))


def _choose_atomics(kernel: mir.FuncOp) -> None:
    """Add whole tiles to a global array, unless the kernel uses the elements' old values."""
    for write in [*kernel.operations()]:
        if isinstance(write, tile.WriteOp) and REPLACES_ATOMICS in write.attributes:
            del write.attributes[REPLACES_ATOMICS]
            atomics = write.prev_op
            is_unused = isinstance(atomics, tile.MapOp) and not atomics.result.uses
            is_global = mir.array_of(write.array).space == "global"
            edit.erase(atomics if atomics and is_unused and is_global else write)


def _check(op: Operation, aliasing: Aliasing) -> None:
    """Refuse an op of the block's own code that needs a thread, or whose regions do wrong."""
    if not isinstance(op, tile.TileOp):
        moves_tiles = isinstance(op, _MOVES) or trait_of(op, Branch)
        for inner in op.walk():
            if any(map(tile.is_tile, (*inner.operands, *inner.results))) and not moves_tiles:
                hint = (
                    "a recursive function, and a region of another dialect, can take only numbers"
                )
                subject = "this call" if isinstance(inner, mir.CallOp) else inner.name
                raise error_at(inner, f"{subject} cannot hold a tile", hint)
            if _is_per_thread(inner) or (
                _is_collective(inner) and not isinstance(op, mir.BarrierOp)
            ):
                message = "this needs a thread, but a tile kernel's body runs once for each block"
                raise error_at(inner, message, _IN_THREADS)
        return
    if any(
        mir.array_of(array).space in ("local", "generic") for array in aliasing.outer_writes(op)
    ):
        message = (
            "each thread has its own copy of this local array or variable, so this cannot set it"
        )
        raise error_at(op, message, "use an array from tn.shared")
    for inner in (inner for region in op.regions for inner in ops_in(region)):
        if isinstance(inner, mir.StoreOp) and not op.is_ancestor(inner.operands[1].owner):
            message = "this variable is used outside the body of tn.threads(), which sets it"
            raise error_at(inner, message, "write to an array from tn.shared, or use another name")
        if any(map(tile.is_tile, inner.operands)):
            raise error_at(inner, "thread code cannot use a tile", "store it in a tn.shared array")
        is_warp_op = _is_collective(inner) and not isinstance(inner, mir.AsmOp | mir.CallOp)
        if not isinstance(op, tile.ThreadsOp) and (_is_per_thread(inner) or is_warp_op):
            raise error_at(inner, "this needs a thread, but it runs for each element", _IN_THREADS)


def _is_per_thread(op: Operation) -> bool:
    return isinstance(op, mir.CoordinateOp) and op.which.data.partition(".")[0] in _PER_THREAD


def _is_collective(op: Operation) -> bool:
    is_call = isinstance(op, mir.CustomGradientOp | mir.DerivativeOp)  # checked once it is inlined
    return not (op.regions or is_call) and effects_of(op).is_convergent


def _promote_cells(kernel: mir.FuncOp) -> None:
    """Promote the slots of the tiles in fields and `nonlocal` variables, which helpers took."""
    while _drop_slot_arguments(kernel):
        promote_slots(kernel.body)
    for op in kernel.operations():
        if isinstance(op, mir.LoadOp | mir.StoreOp) and op.parent_op() is kernel:
            if any(map(tile.is_tile, (*op.operands, *op.results))):
                message = "which instance or closure holds this tile is known only at run time"
                hint = "make one instance and assign its fields, or use a frozen dataclass"
                raise error_at(op, message, hint)


def _drop_slot_arguments(kernel: mir.FuncOp) -> bool:
    """Replace the block arguments that are always one slot. Return whether there were any."""
    blocks, dead = [*kernel.body.blocks], set[SSAValue]()
    for arg in (arg for block in blocks for arg in block.args):
        if isinstance(arg.type, mir.SlotType):
            sources = reachable([arg], _passed_to)
            slots = [value for value in sources if not isinstance(value, BlockArgument)]
            if len(slots) == 1:
                arg.replace_all_uses_with(slots[0])
                dead.add(arg)
    erase_arguments(blocks, dead)
    return bool(dead)


def _passed_to(value: SSAValue) -> list[SSAValue]:
    edges = incoming_values(value) if isinstance(value, BlockArgument) else ()
    return [source for _, source in edges]


def _reshape_in_registers(op: tile.ReadOp | tile.WriteOp) -> None:
    """Access a reshaped view's source, whose alignment is known, and reshape the tile instead."""
    if not isinstance(reshape := op.array.owner, mir.ReshapeOp):
        return
    source, sizes = mir.array_of(reshape.array), [*reshape.sizes]
    if not (source.rank and isinstance(source.element, Scalar)):
        return
    types = [tile.unbounded_type(source.rank, source.element)]
    with inserting_before(op) as out:
        if isinstance(op, tile.ReadOp):
            if (inferred := reshape.attributes.get(INFERRED_AXIS)) is not None:
                sizes = [
                    out.constant(-1) if attribute(n) == inferred else size
                    for n, size in enumerate(sizes)
                ]
            access: tile.ReadOp | tile.WriteOp = out.tile_op(tile.ReadOp, [reshape.array], types)
            results = out.tile_op(tile.ReshapeOp, [access.result, *sizes], op.result_types).results
        else:
            value = op.operands[0]
            whole = out.tile_op(tile.BroadcastToOp, [value, *sizes], [value.type]).result
            axes = range(source.rank)
            sizes = [out.value(mir.DimOp, mir.INDEX, reshape.array, axis=axis) for axis in axes]
            flat = out.tile_op(tile.ReshapeOp, [whole, *sizes], types).result
            access = out.tile_op(tile.WriteOp, [flat, reshape.array], adds=op.adds)
            results = access.results
    edit.replace(op, *results)
    _reshape_in_registers(access)


def _is_formula(value: SSAValue) -> bool:
    """Return whether each element follows from its position alone, as in `np.arange(n) * 2`."""
    while isinstance(op := value.owner, tile.MapOp) and len(op.tiles) == 1:
        if not is_speculatable(op.body) and any(map(_has_memory_effects, ops_in(op.body))):
            return False
        value = op.tiles[0]
    return isinstance(op, tile.ArangeOp | tile.FullOp)


def _has_memory_effects(op: Operation) -> bool:
    return any(effects_of(op)._replace(may_fail=False))


def _sliced_formula(op: tile.SliceOp, value: SSAValue) -> SSAValue:
    """Compute only a slice of a formula. The whole may be far too large for a tile."""
    maps = []
    while isinstance(source := value.owner, tile.MapOp):
        maps.append((source, value.index))  # type: ignore[attr-defined]
        value = source.tiles[0]
    assert not isinstance(source, Block)
    start, count, step = op.operands[1:]
    with inserting_before(op) as out:
        operands = [*source.operands]
        if isinstance(source, tile.FullOp):
            operands[1 + op.axis] = count
        else:
            first, _, distance = operands
            first = out.binary(mir.AddOp, first, out.binary(mir.MulOp, start, distance))
            operands = [first, count, out.binary(mir.MulOp, distance, step)]
        out.block.add_op(copy := edit.recreate(source, operands, source.result_types))
        result = copy.results[0]
        for outer, index in reversed(maps):
            out.block.add_op(copy := outer.clone({outer.tiles[0]: result}))
            result = copy.results[index]
    return result
