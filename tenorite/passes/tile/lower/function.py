"""Applies the rules to a kernel's ops in order, and passes its tiles along its edges."""

from collections.abc import Iterable

from xdsl.context import Context
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, terminator
from tenorite.analysis.edges import branch_trait, incoming_values, outgoing_edges
from tenorite.analysis.queries.loops import failing_blocks
from tenorite.dialects import mir, tile
from tenorite.ir.builder import UNIT, attribute, named_block
from tenorite.ir.effects import effects_of
from tenorite.ir.function_ops import ops_in
from tenorite.ir.locations import error_at
from tenorite.passes import edit
from tenorite.passes.standard.blocks import erase_arguments
from tenorite.passes.tile.builder import TileBuilder, erase_unused
from tenorite.passes.tile.lower import (  # noqa: F401 (importing a family registers its rules)
    accesses,
    buffers,
    divisions,
    elementwise,
    exchanges,
    idioms,
    products,
    registers,
    rings,
    roles,
    scans,
    sends,
    sorts,
    stacks,
)
from tenorite.passes.tile.lower.code import WORD
from tenorite.passes.tile.lower.context import RULES, Lowering
from tenorite.passes.tile.lower.registers import Registers
from tenorite.passes.tile.occupancy import words_of


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    edit.erase_unreachable_blocks(kernel.body)
    _check(kernel, old := _tile_ops(kernel))
    for map_op in (op for op in old if isinstance(op, tile.MapOp)):
        if kernel.options.fastmath:
            idioms.use_fast_exponentials(map_op)
        else:
            divisions.split_off_divisions(map_op)
    if kernel.options.fastmath:
        erase_unused(kernel)
    old = _tile_ops(kernel)
    if _fails_together(kernel):
        kernel.attributes[mir.FAILS_TOGETHER] = UNIT
    _split_edges(kernel)
    blocks, state = Cfg(kernel.body).reverse_postorder, Lowering(kernel)
    arguments = [arg for block in blocks for arg in block.args if tile.is_tile(arg)]
    for arg in arguments:
        element, bits = tile.tile_of(arg).element, tile.layout_of(arg).registers
        state.tiles[arg] = registers.allocate(state.code, bits, element, arg.name_hint)
    for arg in filter(_is_accumulator, arguments):
        block, ty = arg.block, mir.encode(tile.tile_of(arg).element)
        added = (block.insert_arg(ty, len(block.args)) for _ in range(state.tiles[arg].count))
        state.scalar_arguments[arg] = [*added]
    for arg in filter(_is_deferred_operand, arguments):
        added = (arg.block.insert_arg(WORD, len(arg.block.args)) for _ in range(words_of(arg)))
        state.packed_arguments[arg] = [*added]
    stay_lazy = {op.result for op in old if len(op.results) == 1 and _has_one_near_use(op)}
    for block in blocks:
        _lower_block(state, block, stay_lazy)
    for op in old:
        op.drop_all_references()
    erase_arguments(blocks, {*arguments})
    edit.splice_before(kernel.entry.first_op, state.code.prologue.block)
    registers.erase_unread(state.code)
    edit.erase_unreachable_blocks(kernel.body)
    edit.erase_dead_ops(kernel)
    kernel.mark_tiles_lowered()
    if state.fork:
        kernel.attributes[mir.HAS_PRODUCER] = UNIT
        kernel.attributes["block"] = attribute((32 * (state.warps + state.fork.warps), 1, 1))


def _tile_ops(kernel: mir.FuncOp) -> list[tile.TileOp]:
    return [op for op in Cfg(kernel.body).operations() if isinstance(op, tile.TileOp)]


def _check(kernel: mir.FuncOp, ops: Iterable[Operation]) -> None:
    """Refuse the IR that the earlier passes would not have left."""
    warps = tile.log2((kernel.options.block or (32,))[0] // 32)
    for op in ops:
        if type(op) not in RULES:
            raise error_at(op, f"cannot lower {op.name}", "run the earlier tile passes first")
        for value in filter(tile.is_tile, (*op.operands, *op.results)):
            if (layout := tile.tile_of(value).layout) is None or len(layout.warps) != warps:
                message = f"{value.type} has no layout for this kernel's warps"
                raise error_at(op, message, "run tile-layouts first")


def _may_fail(op: Operation) -> bool:
    return effects_of(op).may_fail or mir.CHECKED in op.attributes


def _outlasts_its_trip(op: Operation) -> bool:
    return isinstance(op, tile.PopOp) or (isinstance(op, tile.DotOp) and op.in_flight)


def _fails_together(kernel: mir.FuncOp) -> bool:
    """Return whether each check is one that all threads make, with no TMA or wgmma under way."""
    cfg = Cfg(kernel.body)
    failing, suspects = failing_blocks(cfg), list[Operation]()
    forks = [op for op in kernel.entry.ops if isinstance(op, tile.ForkOp)]
    if any(op.skips_checks for op in forks):
        return False
    # A producer stops where the consumers do, and they have waited for all its copies by then.
    for _, body in () if forks else cfg.loops():
        ops = [op for block in body for op in block.ops]
        is_innermost = not any(isinstance(op, tile.DrainOp | tile.SettleOp) for op in ops)
        if is_innermost and any(map(_outlasts_its_trip, ops)):
            if any(target in failing for op in ops for target in op.successors):
                return False
            suspects += ops
    suspects += (
        inner for op in cfg.operations() for region in op.regions for inner in ops_in(region)
    )
    return not any(map(_may_fail, suspects))


def _split_edges(kernel: mir.FuncOp) -> None:
    """Give each conditional edge that passes tiles a block, in which they can be copied."""
    for block in [*kernel.body.blocks]:
        branch = terminator(block)
        if len(branch.successors) > 1 and any(map(tile.is_tile, branch.operands)):
            for index, (target, operands) in enumerate([*outgoing_edges(branch)]):
                kernel.body.insert_block_after(edge := named_block("edge"), block)
                TileBuilder(edge, branch.location).branch(target, *operands)
                branch.successors[index] = edge
            branch_trait(branch).set_arguments(branch, [() for _ in branch.successors])


def _is_accumulator(arg: BlockArgument) -> bool:
    """Return whether a block argument passes from one wgmma in flight to the next.

    Its registers are separate values on both sides, so an array would cost hundreds of accesses.
    """
    owners = (value.owner for _, value in incoming_values(arg))
    return any(isinstance(op, tile.DotOp) and op.in_flight for op in owners)


def _is_deferred_operand(arg: BlockArgument) -> bool:
    """Return whether a block argument is only the left operand of products that were put off."""
    return bool(arg.uses) and all(
        isinstance(use.operation, tile.DotOp) and use.operation.operands[3:] and not use.index
        for use in arg.uses
    )


def _has_one_near_use(op: Operation) -> bool:
    """Return whether an op's result can be computed where it is used, as part of that op's loop."""
    use = op.results[0].get_unique_use()
    return use is not None and use.operation.parent is op.parent


def _lower_block(state: Lowering, block: Block, stay_lazy: set[SSAValue]) -> None:
    code, ops = state.code, [edit.detach(op) for op in [*block.ops]]
    code.block, code.location = block, ops[0].location
    for arg in filter(state.scalar_arguments.__contains__, block.args):
        registers.fill(code, state.tiles[arg], state.scalar_arguments[arg])
    for op in ops:
        code.location = op.location
        if isinstance(op, mir.BarrierOp) and state.fork:
            code.barrier()
        elif not isinstance(op, tile.TileOp):
            if isinstance(op, mir.BrOp):
                _pass_tiles(state, op)
            code.block.add_op(op)
        elif isinstance(results := RULES[type(op)](state, op), SSAValue):
            op.result.replace_all_uses_with(results)
        elif results:
            parts = [results] if isinstance(results, Registers) else results
            for result, part in zip(op.results, parts, strict=True):
                is_shared = part.is_costly and result not in stay_lazy
                state.tiles[result] = (
                    registers.stored(code, part, result.name_hint) if is_shared else part
                )


def _pass_tiles(state: Lowering, branch: mir.BrOp) -> None:
    """Copy tiles to a block's arguments. All are read first, as one may depend on an argument."""
    code, moves = state.code, []
    arrays = {state.tiles[arg].array for arg in branch.target.args if tile.is_tile(arg)}
    scalars, words = list[SSAValue](), list[SSAValue]()
    for arg, value in zip(branch.target.args, branch.operands, strict=False):
        if arg in state.scalar_arguments:
            source = registers.reordered(code, state[value], state.tiles[arg].bits)
            scalars += registers.elements(code, source)
        elif arg in state.packed_arguments:
            words += products.left_words(code, state[value])
        elif tile.is_tile(arg) and value is not arg:
            source = state[value]
            if (source.array is None or source.array in arrays) and not isinstance(
                value.owner, tile.SplatOp
            ):
                source = registers.copy(
                    code, registers.allocate(code, source.bits, source.element), source
                )
            moves.append((state.tiles[arg], source))
    for target, source in moves:
        registers.copy(code, target, source)
    if scalars or words:
        branch.operands = [*branch.operands, *scalars, *words]
