"""Asynchronous warpgroup-level matrix products, by `wgmma.mma_async`, for sm_90a.

A warpgroup is 128 consecutive threads, the first of which is a multiple of 128. All of them make
each call. One instruction multiplies 64 rows of A by all of B, over 32 bytes of the inner axis, k.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenorite.lang import warp
from tenorite.lang.control import Const
from tenorite.lang.scalars import f32, i32, u64
from tenorite.lang.tensor import mma
from tenorite.lang.tensor.fragments import Fragment, zero_accumulator
from tenorite.lang.tensor.primitives import element, instruction, require, thread_rank
from tenorite.lang.tensor.tiles import CHUNK_BYTES, Tile, as_matrix

__all__ = [
    "Product",
    "group",
    "grow_registers",
    "left",
    "multiply",
    "shrink_registers",
    "wait",
    "zeros",
]


@dataclass(frozen=True)
class Product:
    """An accumulator that the tensor cores may still be writing."""

    _accumulator: Any

    @property
    def shape(self) -> Any:
        return self._accumulator.shape

    def result(self, pending: Const[int] = 0) -> Fragment:
        """Wait for the product. `pending` is how many later products may stay in flight."""
        wait(pending)
        return _pin(self._accumulator)


def group() -> int:
    """Return the warpgroup's index in its block."""
    # After a shuffle ptxas knows that all lanes agree, and keeps descriptors in uniform registers.
    return int(warp.shuffle(thread_rank() // 128, 0)) & 7


def zeros(shape: Const[tuple[int, int]], dtype: Const[Any] = f32) -> Product:
    """Return an accumulator of zeros: of `f32`, or of `i32` for 8-bit integer operands."""
    return Product(zero_accumulator(shape, np.dtype(dtype), 4))


def left(tile: Tile) -> Fragment:
    """Load a tile into the warpgroup's registers, to be the A operand of products."""
    rows, columns = as_matrix(tile).shape
    require(rows % 64 == 0, "a warpgroup holds a multiple of 64 rows, not {}", rows)
    first = thread_rank() // 32 % 4
    parts = [mma.left(tile.part((16, columns), first + n, 0)) for n in range(0, rows // 16, 4)]
    bands = tuple(band for part in parts for band in part.bands)
    return Fragment(bands, parts[0].layout._replace(warps=4))


def multiply(a: Tile | Fragment, b: Tile, total: Product | Fragment | None = None) -> Product:
    """Start `total + a @ b`. The tiles must not change until the product has been waited for."""
    require(isinstance(b, Tile), "the second operand is a tile, not {}", b)
    shape, dtype = mma.check_operands(a, b, 4), a.dtype
    message = "wgmma multiplies f16, bf16 and 8-bit numbers, not {}; use tn.mma.multiply"
    require(dtype.itemsize < 4, message, dtype)
    initial = total._accumulator if isinstance(total, Product) else total
    mma.check_accumulator(initial, shape, mma.accumulator_dtype(dtype), 4)
    a_mode, b_mode = "registers" if isinstance(a, Fragment) else _major(a), _major(b.T)
    require(
        dtype.itemsize == 2 or "mn_major" not in (a_mode, b_mode),
        "with 8-bit numbers, the inner axis of both operands must lie along memory; "
        "make the second with transposed=True",
    )

    name, types = _instruction_name(dtype, b.dtype), (dtype, b.dtype)
    spans = _column_spans(shape[1], dtype)

    def issue(acc: Any, a_operand: Any, b_descriptors: Any) -> Any:
        """With no accumulator registers, the instruction overwrites its result."""
        how = "add" if acc else "replace"
        parts = [
            instruction(name, *operands, type=types, n=n, sum=how, a=a_mode, b=b_mode)
            for (start, n), b_operand in zip(spans, b_descriptors)
            for operands in [(*acc[start // 2 : (start + n) // 2], *a_operand, *b_operand)]
        ]
        return parts[0] + parts[1] if len(parts) == 2 else parts[0]

    layout = zero_accumulator(shape, mma.accumulator_dtype(dtype), 4).layout
    a_steps, b_steps = _a_operands(a), _descriptors(b.T, spans[0][1])
    accs = [()] * (shape[0] // 64) if initial is None else mma.to_registers(_pin(initial))
    instruction("wgmma.fence")
    for a_step, b_step in zip(a_steps, b_steps):
        accs = [issue(acc, a_operand, b_step) for acc, a_operand in zip(accs, a_step)]
    instruction("wgmma.commit_group")
    return Product(mma.from_registers(accs, layout))


def wait(pending: Const[int] = 0) -> None:
    """Wait until all but the latest `pending` products have finished reading their tiles."""
    instruction("wgmma.wait_group", pending=pending)


def shrink_registers(count: Const[int]) -> None:
    """Keep `count` registers per thread, and release the rest to the block's other warpgroups."""
    instruction("setmaxnreg", change="dec", count=count)


def grow_registers(count: Const[int]) -> None:
    """Take `count` registers per thread, waiting until other warpgroups have released enough."""
    instruction("setmaxnreg", change="inc", count=count)


def _instruction_name(a_dtype: Any, b_dtype: Any) -> str:
    if a_dtype.kind in "iu":
        return "wgmma.mma_async.int8" if a_dtype == b_dtype else "wgmma.mma_async.int8.mixed"
    return "wgmma.mma_async.fp8" if a_dtype.itemsize == 1 else "wgmma.mma_async"


def _column_spans(columns: Const[int], dtype: Any) -> Any:
    """Return the first column and the width of each instruction that a row of the result needs.

    Above 32 columns, the instructions for integers come only in multiples of 16.
    """
    if dtype.kind in "iu" and columns > 32 and columns % 16:
        return (0, columns - 8), (columns - 8, 8)
    return ((0, columns),)


def _major(tile: Tile) -> str:
    return "mn_major" if tile.layout.transposed else "k_major"


def _a_operands(a: Any) -> Any:
    """For each step along k and each 64 rows, return A's descriptor or its four registers."""
    if isinstance(a, Tile):
        return _descriptors(a, 64)
    steps = _pin(a).split(mma.K_BYTES // a.dtype.itemsize)
    return [mma.a_registers(step.bands) for step in steps]


def _descriptors(tile: Tile, height: Const[int]) -> Any:
    """For each step along k and each `height` rows, return a matrix descriptor in a tuple."""
    layout, size = tile.layout, tile.dtype.itemsize
    panel = layout.panel_width
    panel_bytes = panel * size
    # These are the descriptor's fields, as the PTX manual names them. Offsets count 16-byte chunks.
    leading_offset = layout.panel_stride * size // CHUNK_BYTES if layout.transposed else 1
    stride_offset = 8 * panel_bytes // CHUNK_BYTES
    swizzle_mode = 1 if panel_bytes == 128 else 2 if panel_bytes == 64 else 3
    fields = swizzle_mode << 62 | stride_offset << 32 | leading_offset << 16
    corner = element(tile.memory, tile.start + tile.first_column)
    first = instruction("wgmma.descriptor", corner, u64(fields))
    (rows, depth), k_step = tile.shape, mma.K_BYTES // size
    outers = _chunk_offsets(layout, size, rows, height, not layout.transposed)
    steps = _chunk_offsets(layout, size, depth, k_step, layout.transposed)
    return [[(first + (step + outer),) for outer in outers] for step in steps]


def _chunk_offsets(
    layout: Const[Any], size: Const[int], count: Const[int], step: Const[int], down: Const[bool]
) -> Any:
    """Return the offset in chunks of every `step`th row in memory if `down`, or else column."""
    unit = CHUNK_BYTES // size
    panel, stride = layout.panel_width // unit, layout.panel_stride // unit
    if down:
        return tuple(range(0, count * panel, step * panel))
    return [n // panel * stride + n % panel for n in range(0, count // unit, step // unit)]


def _pin(fragment: Any) -> Fragment:
    """Stop LLVM from moving the reads and writes of these registers across a fence or a wait."""
    ty = "f32" if fragment.dtype == f32 else "s32" if fragment.dtype == i32 else "b32"
    count = len(fragment.bands[0])
    bands = [instruction("wgmma.pin", *band, type=ty, count=count) for band in fragment.bands]
    return Fragment(tuple(bands), fragment.layout)
