"""Asynchronous warpgroup-level matrix products, by `wgmma.mma_async`, for sm_90a.

A warpgroup is 128 consecutive threads, the first of which is a multiple of 128. All of them make
each call. One instruction multiplies 64 rows of A by all of B, over 32 bytes of the inner axis, k.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenorite.lang import warp
from tenorite.lang.control import Const
from tenorite.lang.scalars import f32, u64
from tenorite.lang.tensor import mma
from tenorite.lang.tensor.fragments import Fragment, zero_accumulator
from tenorite.lang.tensor.primitives import element, instruction, require, thread_rank
from tenorite.lang.tensor.tiles import CHUNK_BYTES, Tile

__all__ = ["Product", "group", "grow_registers", "multiply", "shrink_registers", "wait", "zeros"]

_F32 = np.dtype(f32)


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


def zeros(shape: Const[tuple[int, int]]) -> Product:
    """Return an `f32` accumulator of zeros."""
    return Product(zero_accumulator(shape, _F32, 4))


def multiply(a: Tile | Fragment, b: Tile, total: Product | Fragment | None = None) -> Product:
    """Start `total + a @ b`. The tiles must not change until the product has been waited for."""
    require(isinstance(b, Tile), "the second operand is a tile, not {}", b)
    shape, dtype = mma.check_operands(a, b, 4), a.dtype
    message = "wgmma multiplies f16, bf16 and 8-bit floats, not {}"
    require(dtype.itemsize < 4 and dtype.kind not in "iu", message, dtype)
    initial = total._accumulator if isinstance(total, Product) else total
    mma.check_accumulator(initial, shape, _F32, 4)
    a_mode, b_mode = "registers" if isinstance(a, Fragment) else _major(a), _major(b.T)
    require(
        dtype.itemsize == 2 or "mn_major" not in (a_mode, b_mode),
        "with 8-bit floats, the inner axis of both operands must lie along memory; "
        "make the second with transposed=True",
    )

    def issue(acc: Any, *operands: Any) -> Any:
        """With no accumulator registers, the instruction overwrites its result."""
        args, how, n = (*acc, *operands), "add" if acc else "replace", shape[1]
        if dtype.itemsize == 1:
            return instruction("wgmma.mma_async.fp8", *args, type=dtype, n=n, sum=how, a=a_mode)
        return instruction("wgmma.mma_async", *args, type=dtype, n=n, sum=how, a=a_mode, b=b_mode)

    layout = zero_accumulator(shape, _F32, 4).layout
    a_steps, b_steps = _a_operands(a), _descriptors(b.T, shape[1])
    accs = [()] * (shape[0] // 64) if initial is None else mma.to_registers(_pin(initial))
    instruction("wgmma.fence")
    for a_step, (b_operand,) in zip(a_steps, b_steps):
        accs = [issue(acc, *a_operand, *b_operand) for acc, a_operand in zip(accs, a_step)]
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

    def descriptor(row: Const[int], column: Const[int]) -> Any:
        offset = row * panel + column // panel * layout.panel_stride + column % panel
        return first + offset * size // CHUNK_BYTES

    return [
        [(descriptor(*layout.orient(row, k)),) for row in range(0, tile.shape[0], height)]
        for k in range(0, tile.shape[1], mma.K_BYTES // size)
    ]


def _pin(fragment: Any) -> Fragment:
    """Stop LLVM from moving the reads and writes of these registers across a fence or a wait."""
    ty, count = "f32" if fragment.dtype == f32 else "b32", len(fragment.bands[0])
    bands = [instruction("wgmma.pin", *band, type=ty, count=count) for band in fragment.bands]
    return Fragment(tuple(bands), fragment.layout)
