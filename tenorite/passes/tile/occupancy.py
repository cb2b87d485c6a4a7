"""Estimates the registers that a thread needs, and so how many blocks share a multiprocessor."""

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.queries.liveness import liveness
from tenorite.dialects import mir, tile
from tenorite.ir.builder import attribute
from tenorite.passes.tile.hardware import Hardware, warps_of
from tenorite.passes.tile.operand_layouts import computed_columns
from tenorite.passes.tile.products import is_promoted
from tenorite.types.core import F64
from tenorite.types.options import REGISTERS

REGISTERS_PER_BLOCK = 65536
_SPARE, _STEP = 28, 8
"""A thread needs some registers beyond its tiles. The hardware hands them out in steps."""
_MARGIN = 32
"""An estimate may be short by so many registers."""
_PROMOTED_REGISTERS = 64
_PARTITIONS, _REGISTERS_PER_LANE = 4, 512
"""A multiprocessor deals its warps out to partitions, each with its own registers."""
_MOST_OPS_PER_ELEMENT = 24
"""A longer region may need any number of registers of its own."""


def words_of(value: SSAValue) -> int:
    """Return how many registers a value takes in each thread, if it is a tile."""
    if not tile.is_tile(value) or isinstance(value.owner, tile.SplatOp | tile.IotaOp):
        return 0
    count = tile.layout_of(value).register_count
    if isinstance(value.owner, tile.ResizeOp):  # its copies share a register
        count = min(count, tile.layout_of(value.owner.source).register_count)
    return -(-count * tile.tile_of(value).element.size // 4)


def _is_plain(op: Operation) -> bool:
    """Return whether an op needs few registers besides those of its tiles."""
    inner = [*op.walk()][1:]
    is_wide = any(ty == mir.encode(F64) for part in inner for ty in part.result_types)
    is_open = (
        isinstance(op, tile.ThreadsOp)
        or getattr(op, "stretched", False)
        or any(isinstance(i, mir.CallOp) for i in inner)
    )
    return not (is_wide or is_open or len(inner) > _MOST_OPS_PER_ELEMENT)


def _is_fused(op: Operation) -> bool:
    """Return whether an op's elements are computed one by one, where they are used."""
    if not isinstance(op, tile.MapOp | tile.PadOp) or not (use := op.result.get_unique_use()):
        return False
    return isinstance(use.operation, tile.MapOp | tile.PadOp | tile.ReduceOp)


def registers_needed(kernel: mir.FuncOp) -> int | None:
    """Return about how many registers a thread needs, if its tiles decide that."""
    if not all(map(_is_plain, ops := Cfg(kernel.body).operations())):
        return None
    live = liveness(kernel)
    makers = (op for op in ops if any(map(tile.is_tile, op.results)) and not _is_fused(op))
    # A product's operands stay in shared memory, and its addresses in the uniform registers.
    spare = _SPARE - 4 * any(getattr(op, "unit", "") == "wgmma" for op in ops)
    promoted = (op for op in ops if isinstance(op, tile.DotOp) and is_promoted(kernel, op))
    spare += max((min(words_of(op.result), _PROMOTED_REGISTERS) for op in promoted), default=0)
    return spare + max((sum(map(words_of, live.live_after(op))) for op in makers), default=0)


def blocks_by_registers(kernel: mir.FuncOp) -> int:
    """Return how many blocks the registers of one multiprocessor could hold."""
    for op in kernel.entry.ops:
        if isinstance(op, tile.ForkOp):
            warps, registers = warps_of(kernel) + op.warps, kernel.options.max_registers or 256
            return max(_REGISTERS_PER_LANE // registers * _PARTITIONS // warps, 1)
    needed = registers_needed(kernel) or 255
    needed = min(needed + -needed % _STEP, kernel.options.max_registers or 256)
    return max(REGISTERS_PER_BLOCK // (32 * warps_of(kernel) * needed), 1)


def limit_registers(kernel: mir.FuncOp, blocks_by_memory: int) -> None:
    """Keep ptxas from taking a few more registers at the cost of a large block's only neighbour."""
    if any(isinstance(op, tile.ForkOp) for op in kernel.entry.ops):
        return
    options, limit = kernel.options, REGISTERS_PER_BLOCK // (2 * 32 * warps_of(kernel))
    if options.max_registers is None and not options.debug and limit in REGISTERS:
        if blocks_by_memory > 1 and blocks_by_registers(kernel) > 1:
            kernel.attributes["max_registers"] = attribute(limit)


class RegisterPlan(NamedTuple):
    """How a block with a producer shares out its registers."""

    blocks: int
    """The blocks on one multiprocessor."""
    warps: int
    """The producer's warps. It takes a whole warpgroup to give up registers."""
    limit: int
    """The registers with which each thread starts, or 0 for as many as ptxas likes."""
    consumer: int
    producer: int
    """The registers that a producer's thread keeps, or 0 if it gives up none."""


def plan_registers(kernel: mir.FuncOp, needed: int | None, most_blocks: int) -> RegisterPlan | None:
    """Plan for consumers that need so many registers. A producer must not make them spill."""
    warps, given = warps_of(kernel), kernel.options.max_registers
    if warps > 16:
        return None
    for blocks in range(most_blocks if needed or given else 1, 0, -1):
        lone = _registers_each(blocks * (warps + 1))
        if given:
            if given <= lone:
                return RegisterPlan(blocks, 1, given, given, 0)
            continue
        plan = RegisterPlan(blocks, 1, lone * (blocks > 1), lone, 0)
        is_tight = (needed or 255) + _MARGIN > lone
        if (
            is_tight
            and blocks < 3
            and lone < 255
            and Hardware.of(kernel).has_wgmma
            and warps % 4 == 0
        ):
            start = _registers_each(blocks * (warps + 4))
            for kept in (40, 24) if start >= _registers_for_wgmma(kernel) else ():
                grown = min((start * (warps + 4) - 4 * kept) // warps & -_STEP, 248)
                if grown > plan.consumer and (plan.warps == 1 or (needed or 0) > plan.consumer):
                    plan = RegisterPlan(blocks, 4, start, grown, kept)
        unspecialised = _registers_each(warps)
        if plan.consumer >= (needed if blocks > 1 else min(needed or 255, unspecialised - 24)):  # type: ignore[operator]
            return plan
    return None


def _registers_for_wgmma(kernel: mir.FuncOp) -> int:
    """Return the registers that ptxas needs a kernel to start with, whatever it takes later."""
    dots = (op for op in kernel.operations() if isinstance(op, tile.DotOp) and op.unit == "wgmma")
    return _SPARE + max(
        (min(computed_columns(op) // 2, words_of(op.result)) for op in dots), default=0
    )


def _registers_each(warps: int) -> int:
    """Return the most registers that a thread can have, with so many warps on a multiprocessor."""
    return min(_REGISTERS_PER_LANE // -(-warps // _PARTITIONS) & -_STEP, 255)
