"""The `tile-warps` pass, which chooses the number of warps in a block."""

from xdsl.context import Context

from tenorite.dialects import mir, tile
from tenorite.ir.builder import attribute
from tenorite.passes.tile.hardware import options_of
from tenorite.passes.tile.products import unit_for

_USUAL, _MOST = 4, 32
_LARGE = 8
"""A block of more warps leaves room for few others, so its threads first take more elements."""
_ELEMENTS_PER_THREAD, _WITH_REDUCTIONS = 8, 32
"""Each thread of a reduction has a fixed cost, which only many elements repay."""
_BESIDE_PRODUCTS = 256
"""The products choose the warps, unless a thread would then have more elements of another tile."""
_ACCUMULATORS_PER_WARP = {"wgmma": 4096, "mma": 4096, "fma": 2048}


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    if not (options := options_of(kernel)).block:
        kernel.attributes["block"] = attribute((32 * (options.warps or _choose(kernel)), 1, 1))


def _choose(kernel: mir.FuncOp) -> int:
    ops = [*kernel.operations()]
    sizes = [tile.tile_of(value).size for op in ops for value in op.results if tile.is_tile(value)]
    if dots := [op for op in ops if isinstance(op, tile.DotOp)]:
        to_hold = min(max(sizes) // (32 * _BESIDE_PRODUCTS), _MOST)
        return max(to_hold, *(_for_product(kernel, op, len(dots)) for op in dots))
    has_reduction = any(isinstance(op, tile.ReduceOp | tile.ScanOp) for op in ops)
    warps = max(sizes, default=0) // 32
    loads = (tile.tile_of(op.result) for op in ops if isinstance(op, tile.LoadOp))
    largest = max(loads, key=lambda contents: contents.size, default=None)
    elements = _ELEMENTS_PER_THREAD * (2 if largest and largest.element.size < 4 else 1)
    usual = min(warps // (_WITH_REDUCTIONS if has_reduction else elements), _LARGE)
    least = _USUAL if any(isinstance(op, tile.ThreadsOp) for op in ops) else 1
    return min(max(usual, warps // (2 * _WITH_REDUCTIONS if has_reduction else 32), least), _MOST)


def _for_product(kernel: mir.FuncOp, op: tile.DotOp, count: int) -> int:
    """Give each thread up to 128 registers of accumulators, which several products must share."""
    result, unit = tile.tile_of(op.result), unit_for(kernel, op, _USUAL)
    words = result.size * max(result.element.size // 4, 1) * min(count, 2)
    warps = words // _ACCUMULATORS_PER_WARP[unit]
    if unit == "wgmma" and count > 1:  # the rows of a chain of products stay in one warpgroup
        warps = max(min(warps, result.shape[0] // 16), warps // 2)
    return min(max(warps, _USUAL), 8 if unit == "wgmma" else 16)
