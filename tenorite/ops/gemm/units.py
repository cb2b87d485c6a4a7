"""Chooses the instructions that multiply, from the operands' dtype and layout, and the GPU."""

import math

from tenorite.ops.gemm.costs import MMA, WGMMA, Unit
from tenorite.ops.gemm.planner import has_aligned_rows, transposed, with_aligned_rows
from tenorite.ops.plans import Schedule, View
from tenorite.types.core import F8E4M3FN, F8E5M2, F64

_BYTE_WIDTHS = 8, 16, 32, *range(48, 257, 16)
WGMMA_INT8 = Unit(
    1,
    12000,
    (
        *((64, width, 4) for width in _BYTE_WIDTHS),
        *((128, width, 4 if width <= 64 else 8) for width in _BYTE_WIDTHS),
    ),
)
WGMMA_FLOAT8 = Unit(
    1,
    11000,
    (
        *((64, width, 4) for width in _BYTE_WIDTHS if width <= 64),
        *((128, width, 4 if width < 32 else 8) for width in _BYTE_WIDTHS if width <= 192),
        (128, 256, 8),  # a wider tile is summed in two parts, which should be equal
    ),
    spare_registers=112,
)
"""Its short sums take registers, and a wide tile needs two warpgroups, to add them in turn."""
MMA_BYTES = MMA._replace(item_size=1, flops_per_ns=7600)
MMA_F64 = Unit(
    8,
    500,
    (*((64, width, 4) for width in (8, 16, 32, 64)), (128, 64, 8), (128, 128, 8)),
    edge=11,
)
FMA_F32 = Unit(
    4,
    480,
    (*((64, width, 4) for width in (2, 8, 16, 32, 64)), *((128, width, 4) for width in (64, 128))),
    edge=20,
)
FMA_F32_MIXED = FMA_F32._replace(tiles=FMA_F32.tiles[:-1])
"""With just one operand dense along the inner axis, the largest tile has bank conflicts."""
_FEW_ROWS = 32
MMA_FEW_BYTES = MMA_BYTES._replace(tiles=((16, 128, 4), (_FEW_ROWS, 128, 4)))
"""`mma.sync` takes bytes in any layout, at a rate that is enough for few rows."""
_UNPIPELINED_TILES = (64, 8, 4), (64, 64, 4), (128, 64, 8)


def choose_unit(schedule: Schedule, a: View, b: View) -> tuple[Unit, View, View]:
    """Return the unit and its operands, which are copies if it cannot take the given layouts."""
    size, capability = a.element.size, schedule.device.capability
    if capability < 80:
        return Unit(size, 200, _UNPIPELINED_TILES, max_sm=75, edge=20), a, b
    if size == 2:
        return WGMMA if capability == 90 else MMA, a, b
    if size > 2:
        is_mixed = _is_k_major(a) != _is_k_major(transposed(b))
        unit = MMA_F64 if a.element is F64 else FMA_F32_MIXED if is_mixed else FMA_F32
        return unit._replace(max_sm=capability), a, b
    a = a if _is_k_major(a) else with_aligned_rows(schedule, a)
    if not _is_k_major(transposed(b)):
        if math.prod(a.shape[:-1]) <= _FEW_ROWS and b.strides[-1] == 1 and has_aligned_rows(b):
            return MMA_FEW_BYTES._replace(max_sm=capability), a, b
        b = transposed(with_aligned_rows(schedule, transposed(b)))
    if capability == 90:
        return WGMMA_FLOAT8 if a.element in (F8E4M3FN, F8E5M2) else WGMMA_INT8, a, b
    return MMA_BYTES._replace(max_sm=capability), a, b


def _is_k_major(x: View) -> bool:
    """Return whether a left operand, or the transpose of a right one, has contiguous rows."""
    return x.strides[-1] == 1 or x.shape[-1] <= 1
