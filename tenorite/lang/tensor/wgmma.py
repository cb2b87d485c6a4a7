"""A warpgroup's asynchronous products, for sm_90a.

A warpgroup is 128 threads, from a multiple of 128 on. All of them make each call.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenorite.lang import warp
from tenorite.lang.control import Const
from tenorite.lang.scalars import f32, u64
from tenorite.lang.tensor.fragments import Fragment, zero_sum
from tenorite.lang.tensor.mma import check_sum, pairs, product_shape
from tenorite.lang.tensor.primitives import element, instruction, require, thread_number
from tenorite.lang.tensor.tiles import CHUNK, Tile

__all__ = ["Product", "group", "grow_registers", "multiply", "shrink_registers", "wait", "zeros"]


@dataclass(frozen=True)
class Product:
    """A sum that the tensor cores may still be adding to."""

    _total: Any

    @property
    def shape(self) -> Any:
        return self._total.shape

    def result(self, pending: Const[int] = 0) -> Fragment:
        """Wait for it. `pending` is how many products were started after it and may go on."""
        wait(pending)
        return _pinned(self._total)


def group() -> int:
    """The warpgroup's number in its block."""
    # After a shuffle ptxas knows that all lanes agree, and keeps descriptors in uniform registers.
    return int(warp.shuffle(thread_number() // 128, 0)) & 7


def zeros(shape: Const[tuple[int, int]]) -> Product:
    """A sum of `f32` to add products to."""
    return Product(zero_sum(shape, f32, 4))


def multiply(a: Tile | Fragment, b: Tile, total: Product | Fragment | None = None) -> Product:
    """Start `total + a @ b`. The tiles must stay as they are until it has been waited for."""
    require(isinstance(a, (Tile, Fragment)), "the first factor is a tile or a fragment, not {}", a)
    require(isinstance(b, Tile), "the second factor is a tile, not {}", b)
    shape, dtype = product_shape(a, b, 4), a.dtype
    message = "wgmma multiplies f16, bf16 and 8-bit floats, not {}"
    require(dtype.itemsize < 4 and dtype.kind not in "iu", message, dtype)
    start = total._total if isinstance(total, Product) else total
    check_sum(start, shape, np.dtype(f32), 4)
    modes = "registers" if isinstance(a, Fragment) else _major(a), _major(b.T)
    require(
        dtype.itemsize == 2 or "mn_major" not in modes,
        "with 8-bit floats, the inner axis of both factors must lie along memory; "
        "make the second with transposed=True",
    )
    zero = zero_sum(shape, f32, 4)
    firsts, seconds = _first_factors(a), [each for (each,) in _descriptors(b.T, shape[1])]
    sums = [None] * (shape[0] // 64) if start is None else _registers(_pinned(start))
    instruction("wgmma.fence")
    for x, y in zip(firsts, seconds):
        sums = [_step(own, words, y, dtype, shape[1], modes) for own, words in zip(sums, x)]
    instruction("wgmma.commit_group")
    bands = [
        tuple(n for pair in pairs(own)[half::2] for n in pair) for own in sums for half in (0, 1)
    ]
    return Product(Fragment(tuple(bands), zero._spread))


def wait(pending: Const[int] = 0) -> None:
    """Wait until all but the latest `pending` products are done with their tiles."""
    instruction("wgmma.wait_group", pending=pending)


def shrink_registers(count: Const[int]) -> None:
    """Keep this many registers a thread, and leave the rest for the block's other warpgroups."""
    instruction("setmaxnreg", change="dec", count=count)


def grow_registers(count: Const[int]) -> None:
    """Wait until other warpgroups have left enough for this one to have so many a thread."""
    instruction("setmaxnreg", change="inc", count=count)


def _major(tile: Any) -> str:
    return "mn_major" if tile._layout.transposed else "k_major"


def _step(own: Any, a: Any, b: Any, dtype: Any, n: Const[int], modes: Any) -> Any:
    operands, how = (*(own or ()), *a, b), "add" if own else "replace"
    if dtype.itemsize == 1:
        return instruction("wgmma.mma_async.fp8", *operands, type=dtype, n=n, sum=how, a=modes[0])
    return instruction(
        "wgmma.mma_async", *operands, type=dtype, n=n, sum=how, a=modes[0], b=modes[1]
    )


def _first_factors(a: Any) -> Any:
    """For each step along k, the operands for each 64 rows."""
    if isinstance(a, Tile):
        return [[(each,) for each in step] for step in _descriptors(a, 64)]
    steps = _pinned(a).split(2 * CHUNK // a.dtype.itemsize)
    return [[(x[0], y[0], x[1], y[1]) for x, y in pairs(step._bands)] for step in steps]


def _descriptors(tile: Any, height: Const[int]) -> Any:
    """For each step along its columns, one for each `height` rows."""
    laid, size = tile._layout, tile.dtype.itemsize
    width = laid.panel * size
    between_panels = laid.panel_stride * size if laid.transposed else CHUNK
    swizzle = 1 if width == 128 else 2 if width == 64 else 3
    fields = swizzle << 62 | 8 * width // CHUNK << 32 | between_panels // CHUNK << 16
    corner = element(tile._memory, tile._start + tile._column)
    first = instruction("wgmma.descriptor", corner, u64(fields))
    return [
        [
            first
            + (x * laid.panel + y // laid.panel * laid.panel_stride + y % laid.panel)
            * size
            // CHUNK
            for row in range(0, tile.shape[0], height)
            for x, y in [(column, row) if laid.transposed else (row, column)]
        ]
        for column in range(0, tile.shape[1], 2 * CHUNK // size)
    ]


def _registers(total: Any) -> Any:
    """For each 64 rows, in the instruction's order."""
    return [
        tuple(n for high, low in zip(pairs(upper), pairs(lower)) for n in (*high, *low))
        for upper, lower in pairs(total._bands)
    ]


def _pinned(fragment: Any) -> Fragment:
    of, count = "f32" if fragment.dtype == f32 else "b32", len(fragment._bands[0])
    bands = [instruction("wgmma.pin", *band, type=of, count=count) for band in fragment._bands]
    return Fragment(tuple(bands), fragment._spread)
