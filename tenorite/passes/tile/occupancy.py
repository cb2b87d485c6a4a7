"""Estimates the registers that a thread needs, and so how many blocks share a multiprocessor."""

from xdsl.ir import Operation, SSAValue

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.queries.liveness import liveness
from tenorite.dialects import mir, tile
from tenorite.ir.builder import attribute
from tenorite.passes.tile.hardware import warps_of
from tenorite.types.core import F64
from tenorite.types.options import REGISTERS

REGISTERS_PER_BLOCK = 65536
_SPARE, _STEP = 28, 8
"""A thread needs some registers beyond its tiles. The hardware hands them out in steps."""
_MOST_OPS_PER_ELEMENT = 24
"""A longer region may need any number of registers of its own."""


def _words(value: SSAValue) -> int:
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
    return spare + max((sum(map(_words, live.live_after(op))) for op in makers), default=0)


def blocks_by_registers(kernel: mir.FuncOp) -> int:
    """Return how many blocks the registers of one multiprocessor could hold."""
    needed = registers_needed(kernel) or 255
    needed = min(needed + -needed % _STEP, kernel.options.max_registers or 256)
    return max(REGISTERS_PER_BLOCK // (32 * warps_of(kernel) * needed), 1)


def limit_registers(kernel: mir.FuncOp, blocks_by_memory: int) -> None:
    """Keep ptxas from taking a few more registers at the cost of a large block's only neighbour."""
    options, limit = kernel.options, REGISTERS_PER_BLOCK // (2 * 32 * warps_of(kernel))
    if options.max_registers is None and not options.debug and limit in REGISTERS:
        if blocks_by_memory > 1 and blocks_by_registers(kernel) > 1:
            kernel.attributes["max_registers"] = attribute(limit)
