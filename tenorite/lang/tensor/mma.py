"""A warp's products on the tensor cores, for sm_80 and newer. All 32 lanes make each call."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenorite.lang.control import Const, unchecked
from tenorite.lang.numbers import bitcast
from tenorite.lang.scalars import f32, i32, u32
from tenorite.lang.tensor.fragments import Fragment, Spread, holding, zero_sum
from tenorite.lang.tensor.primitives import instruction, require, thread_number
from tenorite.lang.tensor.tiles import CHUNK, Tile, matrix

__all__ = ["Fragment", "RightOperand", "left", "multiply", "right", "store", "zeros"]

_SMALL_FLOATS = "float8_e4m3fn", "float8_e5m2"
_OPERANDS = "float16", "bfloat16", "float32", "int8", "uint8", *_SMALL_FLOATS


@dataclass(frozen=True)
class RightOperand:
    """A matrix in a warp's registers that can only be the second factor of a product."""

    _transposed: Any

    @property
    def dtype(self) -> Any:
        return self._transposed.dtype

    @property
    def shape(self) -> Any:
        return self._transposed.shape[::-1]


def zeros(shape: Const[tuple[int, int]], dtype: Const[Any] = f32) -> Fragment:
    """A sum to add products to: of `f32`, or of `i32` for 8-bit integers."""
    of = np.dtype(dtype)
    require(of in (np.dtype(f32), np.dtype(i32)), "a sum is of f32 or i32, not {}", of)
    return zero_sum(shape, of, 1)


def left(tile: Tile) -> Fragment:
    """Read a tile into registers, to be the first factor of several products."""
    return _read(matrix(tile), False)


def right(tile: Tile) -> RightOperand:
    """Read a tile into registers, to be the second factor of several products."""
    return RightOperand(_read(matrix(tile).T, True))


def multiply(a: Tile | Fragment, b: Tile | RightOperand, total: Fragment | None = None) -> Fragment:
    """`total + a @ b`. Factors of `f32` are first rounded to tf32, with 10 bits of fraction."""
    require(isinstance(a, (Tile, Fragment)), "the first factor is a tile or a fragment, not {}", a)
    message = "the second factor is a tile, or comes from tn.mma.right(); not {}"
    require(isinstance(b, (Tile, RightOperand)), message, b)
    shape = product_shape(a, b, 1)
    of = np.dtype(i32 if a.dtype.kind in "iu" else f32)
    check_sum(total, shape, of, 1)
    depth = 2 * CHUNK // a.dtype.itemsize
    turned = b.T if isinstance(b, Tile) else b._transposed
    result = zero_sum(shape, of, 1) if total is None else total
    for x, y in zip(a.split(depth), turned.split(depth)):
        result = _add_product(result, _operand(x, False), _operand(y, True), a.dtype)
    return result


def store(tile: Tile, fragment: Fragment) -> None:
    """Write a fragment of `f16` or `bf16` to a tile of its shape, by `stmatrix`. Needs sm_90."""
    require(isinstance(fragment, Fragment), "store() needs a fragment, not {}", fragment)
    require(
        matrix(tile).shape == fragment.shape and tile.dtype == fragment.dtype,
        "a fragment of {} {} does not fit a tile of {} {}",
        *(fragment.shape, fragment.dtype, tile.shape, tile.dtype),
    )
    message = "store() takes a 16-bit fragment with a multiple of 16 columns, not {} {}"
    fits = tile.dtype.itemsize == 2 and tile.shape[1] % 16 == 0
    require(fits, message, tile.shape, tile.dtype)
    spread, which = fragment._spread, thread_number() // 8 % 4
    top = thread_number() // 32 % spread.warps * 16 + which % 2 * 8
    for row, chunk, words in [
        (spread.row(2 * pair), n, (upper[n], lower[n], upper[n + 1], lower[n + 1]))
        for pair, (upper, lower) in enumerate(pairs(fragment._bands))
        for n in range(0, len(upper), 2)
    ]:
        place = _line(tile, top + u32(row), which // 2 + u32(chunk))
        instruction("stmatrix", place, *words, count="x4", order=_order(tile))


def product_shape(a: Any, b: Any, warps: Const[int]) -> Any:
    """The checks that a warp's and a warpgroup's products have in common."""
    message = "a factor has shape {}; index it for one matrix"
    require(len(a.shape) == len(b.shape) == 2, message, a.shape if len(a.shape) > 2 else b.shape)
    require(a.dtype == b.dtype, "the factors have two dtypes, {} and {}", a.dtype, b.dtype)
    (rows, depth), (inner, columns), size = a.shape, b.shape, a.dtype.itemsize
    require(depth == inner, "factors of shapes {} and {} do not match", a.shape, b.shape)
    _check_factor(a.dtype, rows, depth, 16 * warps)
    if isinstance(a, Fragment):
        message = "this fragment is spread over {} warps, but the product is made by {}"
        require(a._spread.warps == warps, message, a._spread.warps, warps)
        message = "a sum of {} cannot be a factor; convert it to f16 or bf16 with .astype()"
        require(a._spread.run * size == 4, message, a.dtype)
    return rows, columns


def check_sum(total: Any, shape: Any, dtype: Any, warps: Const[int]) -> None:
    if total is not None:
        require(isinstance(total, Fragment), "the total is a fragment, not {}", total)
        require(
            total.shape == shape and total._spread == Spread(dtype, 2, warps),
            "this product adds to a sum of {} {} from {}.zeros(), not to this one of {} {}",
            *(shape, dtype, "tn.mma" if warps == 1 else "tn.wgmma", total.shape, total.dtype),
        )


def pairs(items: Any) -> Any:
    return tuple(zip(items[::2], items[1::2]))


def _check_factor(dtype: Any, rows: Const[int], depth: Const[int], least_rows: Const[int]) -> None:
    message = "the tensor cores multiply f16, bf16, f32, i8, u8 and 8-bit floats, not {}"
    require(dtype.name in _OPERANDS, message, dtype)
    require(
        rows % least_rows == 0 and depth * dtype.itemsize % (2 * CHUNK) == 0,
        "this factor needs a multiple of {} along its outer axis and of {} along its inner one, "
        "not {} and {}",
        *(least_rows, 2 * CHUNK // dtype.itemsize, rows, depth),
    )


def _add_product(total: Any, a: Any, b: Any, dtype: Any) -> Fragment:
    name = "mma.sync.fp8" if dtype.name in _SMALL_FLOATS else "mma.sync"
    sums = [
        [
            instruction(name, x[0], y[0], x[1], y[1], *column, *high, *low, type=dtype)
            for column, high, low in zip(columns, pairs(upper), pairs(lower))
        ]
        for columns in [b]
        for (x, y), (upper, lower) in zip(pairs(a), pairs(total._bands))
    ]
    bands = [tuple(n for each in row for n in each[at : at + 2]) for row in sums for at in (0, 2)]
    return Fragment(tuple(bands), total._spread)


def _operand(factor: Any, is_right: Const[bool]) -> Any:
    """The two registers of each band, for one step along k."""
    bands = _read(factor, is_right)._bands if isinstance(factor, Tile) else factor._bands
    if factor.dtype == f32:
        return [[instruction("cvt.tf32", each) for each in band] for band in bands]
    return bands


def _read(tile: Any, is_right: Const[bool]) -> Fragment:
    (rows, columns), dtype = tile.shape, tile.dtype
    _check_factor(dtype, rows, columns, 8 if is_right else 16)
    spread = Spread(dtype, 4 // dtype.itemsize, 1)
    if tile._layout.transposed and dtype.itemsize != 2:  # ldmatrix can turn only 16-bit words
        top, first = spread.corner()
        with unchecked():
            numbers = [
                [tile[top + row, first + spread.column(n)] for n in range(columns // 4)]
                for row in range(0, rows, 8)
            ]
        return holding(numbers, spread)
    steps = [
        [band for row in range(0, rows, 16) for band in _read_step(tile, row, chunk, is_right)]
        for chunk in range(0, columns * dtype.itemsize // CHUNK, 2)
    ]
    bands = [[word for step in band for word in step] for band in zip(*steps)]
    if dtype.itemsize == 4:
        return Fragment(tuple(tuple(bitcast(n, dtype) for n in band) for band in bands), spread)
    return Fragment(tuple(tuple(band) for band in bands), spread)


def _read_step(tile: Any, row: Const[int], chunk: Const[int], is_right: Const[bool]) -> Any:
    """Up to two bands of two chunks, in the order that puts an operand's registers together."""
    which, order = thread_number() // 8 % 4, _order(tile)
    if tile.shape[0] - row == 8:
        place = _line(tile, u32(row), chunk + which % 2)
        return (instruction("ldmatrix", place, count="x2", order=order),)
    band, run = (which // 2, which % 2) if is_right else (which % 2, which // 2)
    words = instruction(
        "ldmatrix", _line(tile, row + 8 * band, chunk + run), count="x4", order=order
    )
    return (words[:2], words[2:]) if is_right else (words[::2], words[1::2])


def _order(tile: Any) -> str:
    return "trans" if tile._layout.transposed else "rows"


def _line(tile: Any, row: Any, chunk: Any) -> Any:
    """The 16 bytes that this lane names, of the 8 x 8 matrix at a row and a chunk."""
    line, column = thread_number() % 8, chunk * (CHUNK // tile.dtype.itemsize)
    return tile._at(column + line, row) if tile._layout.transposed else tile._at(row + line, column)
