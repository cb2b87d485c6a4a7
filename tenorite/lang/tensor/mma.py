"""Warp-level matrix products on the tensor cores, by `mma.sync`, for sm_80 and newer.

All 32 lanes make each call. One instruction multiplies 16 rows of A by 8 columns of B, over 32
bytes of the inner axis, k. B is held as a fragment of its transpose, so both operands run along k.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenorite.lang.control import Const, unchecked
from tenorite.lang.numbers import bitcast
from tenorite.lang.scalars import f32, i32, u32
from tenorite.lang.tensor.fragments import Fragment, FragmentLayout, zero_accumulator
from tenorite.lang.tensor.primitives import element, instruction, interleaved, require, thread_rank
from tenorite.lang.tensor.tiles import CHUNK_BYTES, Tile, as_matrix

__all__ = ["Fragment", "RightOperand", "left", "multiply", "right", "store", "zeros"]

K_BYTES = 2 * CHUNK_BYTES
"""How much of the inner axis one `mma.sync` or wgmma instruction covers."""
_FP8_DTYPES = "float8_e4m3fn", "float8_e5m2"
_OPERAND_DTYPES = "float16", "bfloat16", "float32", "int8", "uint8", *_FP8_DTYPES
_MIXES = ("int8", "uint8"), _FP8_DTYPES
"""The pairs of different dtypes that one instruction multiplies."""


@dataclass(frozen=True)
class RightOperand:
    """A matrix in a warp's registers that can only be the B operand of a product."""

    _transposed: Any

    @property
    def dtype(self) -> Any:
        return self._transposed.dtype

    @property
    def shape(self) -> Any:
        return self._transposed.shape[::-1]


def zeros(shape: Const[tuple[int, int]], dtype: Const[Any] = f32) -> Fragment:
    """Return an accumulator of zeros: of `f32`, or of `i32` for 8-bit integer operands."""
    return zero_accumulator(shape, np.dtype(dtype), 1)


def left(tile: Tile) -> Fragment:
    """Load a tile into registers, to be the A operand of several products."""
    return _load(as_matrix(tile), False)


def right(tile: Tile) -> RightOperand:
    """Load a tile into registers, to be the B operand of several products."""
    return RightOperand(_load(as_matrix(tile).T, True))


def multiply(a: Tile | Fragment, b: Tile | RightOperand, total: Fragment | None = None) -> Fragment:
    """Return `total + a @ b`. Operands of `f32` are first rounded to tf32 (10 bits of fraction)."""
    message = "the second operand is a tile, or comes from tn.mma.right(); not {}"
    require(isinstance(b, (Tile, RightOperand)), message, b)
    shape = check_operands(a, b, 1)
    dtype, types = accumulator_dtype(a.dtype), (a.dtype, b.dtype)
    check_accumulator(total, shape, dtype, 1)
    k_step = K_BYTES // a.dtype.itemsize
    b_transposed = b.T if isinstance(b, Tile) else b._transposed
    acc = zero_accumulator(shape, dtype, 1) if total is None else total
    for a_slice, b_slice in zip(a.split(k_step), b_transposed.split(k_step)):
        acc = _mma_step(acc, _registers(a_slice, False), _registers(b_slice, True), types)
    return acc


def store(tile: Tile, fragment: Fragment) -> None:
    """Write a fragment of `f16` or `bf16` to a tile of its shape, by `stmatrix`. Needs sm_90."""
    require(isinstance(fragment, Fragment), "store() needs a fragment, not {}", fragment)
    matches = as_matrix(tile).shape == fragment.shape and tile.dtype == fragment.dtype
    message = "a fragment of {} {} does not fit a tile of {} {}"
    require(matches, message, fragment.shape, fragment.dtype, tile.shape, tile.dtype)
    message = "stmatrix takes 16 bits and a multiple of 16 columns, not {} {}; use .store(tile)"
    require(tile.dtype.itemsize == 2 and tile.shape[1] % 16 == 0, message, tile.shape, tile.dtype)
    # Each group of eight lanes supplies the addresses of one quadrant of a 16 x 16 block.
    layout, quadrant = fragment.layout, thread_rank() // 8 % 4
    top = thread_rank() // 32 % layout.warps * 16 + quadrant % 2 * 8
    for row, chunk, words in [
        (layout.row(2 * pair), n, (upper[n], lower[n], upper[n + 1], lower[n + 1]))
        for pair, (upper, lower) in enumerate(_pairs(fragment.bands))
        for n in range(0, len(upper), 2)
    ]:
        address = _lane_address(tile, top + u32(row), quadrant // 2 + u32(chunk))
        instruction("stmatrix", address, *words, count="x4", order=_order(tile))


def check_operands(a: Any, b: Any, warps: Const[int]) -> Any:
    """Make the checks that `mma.sync` and wgmma share, and return the shape of `a @ b`."""
    require(isinstance(a, (Tile, Fragment)), "the first operand is a tile or a fragment, not {}", a)
    message = "an operand has shape {}; index it for one matrix"
    require(len(a.shape) == len(b.shape) == 2, message, a.shape if len(a.shape) > 2 else b.shape)
    require(
        a.dtype == b.dtype or any([a.dtype.name in mix and b.dtype.name in mix for mix in _MIXES]),
        "the operands have two dtypes, {} and {}; only i8 and u8 mix, and the two 8-bit floats",
        *(a.dtype, b.dtype),
    )
    require(a.shape[1] == b.shape[0], "operands of shapes {} and {} do not match", a.shape, b.shape)
    _check_operand(a, 16 * warps)
    if isinstance(a, Fragment):
        message = "this fragment is spread over {} warps, but the product is made by {}"
        require(a.layout.warps == warps, message, a.layout.warps, warps)
        require(
            a.layout.run * a.dtype.itemsize == 4,
            "an accumulator of {} cannot be an operand; convert it to 8 or 16 bits with .astype()",
            a.dtype,
        )
    return a.shape[0], b.shape[1]


def accumulator_dtype(operand_dtype: Any) -> Any:
    return np.dtype(i32 if operand_dtype.kind in "iu" else f32)


def check_accumulator(acc: Any, shape: Any, dtype: Any, warps: Const[int]) -> None:
    if acc is not None:
        require(isinstance(acc, Fragment), "the total is a fragment, not {}", acc)
        require(
            acc.shape == shape and acc.layout == FragmentLayout(dtype, 2, warps),
            "this product needs an accumulator of {} {} from {}.zeros(), not this one of {} {}",
            *(shape, dtype, "tn.mma" if warps == 1 else "tn.wgmma", acc.shape, acc.dtype),
        )


def a_registers(bands: Any) -> Any:
    """For each 16 rows of A, return the four registers that one instruction takes."""
    return [(upper[0], lower[0], upper[1], lower[1]) for upper, lower in _pairs(bands)]


def to_registers(acc: Fragment) -> Any:
    """For each two bands, return an accumulator's registers in the order of the instructions.

    For each eight columns, that is two registers of the upper band and then two of the lower.
    """
    return [
        interleaved(upper[::2], upper[1::2], lower[::2], lower[1::2])
        for upper, lower in _pairs(acc.bands)
    ]


def from_registers(rows: Any, layout: FragmentLayout) -> Fragment:
    """Undo `to_registers`."""
    bands = [interleaved(row[n::4], row[n + 1 :: 4]) for row in rows for n in (0, 2)]
    return Fragment(tuple(bands), layout)


def _pairs(items: Any) -> Any:
    return tuple(zip(items[::2], items[1::2]))


def _check_operand(operand: Any, min_rows: Const[int]) -> None:
    (rows, depth), dtype = operand.shape, operand.dtype
    message = "the tensor cores multiply f16, bf16, f32, i8, u8 and 8-bit floats, not {}"
    require(dtype.name in _OPERAND_DTYPES, message, dtype)
    k_step = K_BYTES // dtype.itemsize
    require(
        rows % min_rows == depth % k_step == 0,
        "this operand needs a multiple of {} along its outer axis and of {} along its inner one, "
        "not {} and {}",
        *(min_rows, k_step, rows, depth),
    )


def _mma_step(acc: Fragment, a: Any, b: Any, types: Any) -> Fragment:
    """Issue an `mma.sync` for each 16 x 8 block of the accumulator, for one step along k."""
    name = "mma.sync.fp8" if types[0].name in _FP8_DTYPES else "mma.sync"

    def issue(a_row: Any, c: Any) -> Any:
        blocks = [(*a_row, *b_band, *c[4 * n : 4 * n + 4]) for n, b_band in enumerate(b)]
        return [x for operands in blocks for x in instruction(name, *operands, type=types)]

    rows = [issue(*pair) for pair in zip(a_registers(a), to_registers(acc))]
    return from_registers(rows, acc.layout)


def _registers(operand: Any, is_b: Const[bool]) -> Any:
    """Return the two registers of each band, for an operand that is one step along k."""
    bands = (_load(operand, is_b) if isinstance(operand, Tile) else operand).bands
    if operand.dtype == f32:
        return [[instruction("cvt.tf32", value) for value in band] for band in bands]
    return bands


def _load(tile: Tile, is_b: Const[bool]) -> Fragment:
    """Load a tile whose columns run along k into the registers of an operand."""
    (rows, columns), dtype = tile.shape, tile.dtype
    _check_operand(tile, 8 if is_b else 16)
    layout = FragmentLayout(dtype, 4 // dtype.itemsize, 1)
    if tile.layout.transposed and dtype.itemsize != 2:  # ldmatrix transposes only 16-bit elements
        top, first = layout.first_element()
        with unchecked():
            elements = [
                [tile[top + row, first + layout.column(n)] for n in range(columns // 4)]
                for row in range(0, rows, 8)
            ]
        return layout.pack(elements)
    steps = [
        [band for row in range(0, rows, 16) for band in _ldmatrix(tile, row, chunk, is_b)]
        for chunk in range(0, columns * dtype.itemsize // CHUNK_BYTES, 2)
    ]
    bands = [
        tuple(bitcast(word, dtype) if dtype == f32 else word for step in band for word in step)
        for band in zip(*steps)
    ]
    return Fragment(tuple(bands), layout)


def _ldmatrix(tile: Tile, row: Const[int], chunk: Const[int], is_b: Const[bool]) -> Any:
    """Load two chunks of two bands, or of a last single band, and return each band's registers.

    The order of the quadrants puts the registers of one `mma.sync` operand next to each other.
    """
    quadrant, order = thread_rank() // 8 % 4, _order(tile)
    if tile.shape[0] - row == 8:
        address = _lane_address(tile, u32(row), chunk + quadrant % 2)
        return (instruction("ldmatrix", address, count="x2", order=order),)
    band, run = (quadrant // 2, quadrant % 2) if is_b else (quadrant % 2, quadrant // 2)
    address = _lane_address(tile, row + 8 * band, chunk + run)
    words = instruction("ldmatrix", address, count="x4", order=order)
    return (words[:2], words[2:]) if is_b else (words[::2], words[1::2])


def _order(tile: Tile) -> str:
    return "trans" if tile.layout.transposed else "rows"


def _lane_address(tile: Tile, row: Any, chunk: Any) -> Any:
    """Return the 16 bytes that this lane addresses, of the 8 x 8 matrix at a row and a chunk."""
    line, column = thread_rank() % 8, chunk * (CHUNK_BYTES // tile.dtype.itemsize)
    major, minor = tile.layout.orient(row, column)
    return element(tile.memory, tile.offset(major + line, minor))
