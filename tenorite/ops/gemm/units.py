"""Chooses the instructions that multiply, from the operands' dtype and layout, and the GPU."""

from tenorite.ops.gemm.costs import MMA, WGMMA, Unit
from tenorite.ops.gemm.planner import transposed, with_aligned_rows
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
WGMMA_FLOAT8 = WGMMA_INT8._replace(flops_per_ns=11000, spare_registers=112)
"""Its short sums take registers of their own."""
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
_UNPIPELINED_TILES = (64, 8, 4), (64, 64, 4), (128, 64, 8)


def choose_unit(capability: int, a: View) -> Unit:
    size = a.element.size
    if capability < 80:
        return Unit(size, 200, _UNPIPELINED_TILES, max_sm=75, edge=20)
    if size == 1 and capability == 90:
        return WGMMA_FLOAT8 if a.element in (F8E4M3FN, F8E5M2) else WGMMA_INT8
    if size == 2:
        return WGMMA if capability == 90 else MMA
    unit = MMA_BYTES if size == 1 else MMA_F64 if a.element is F64 else FMA_F32
    return unit._replace(max_sm=capability)


def along_inner_axis(schedule: Schedule, a: View, b: View) -> tuple[View, View]:
    """Copy each operand that is not contiguous along the inner axis, as tensor cores need bytes."""
    x, y = (
        x if x.strides[-1] == 1 or x.shape[-1] <= 1 else with_aligned_rows(schedule, x)
        for x in (a, transposed(b))
    )
    return x, transposed(y)
