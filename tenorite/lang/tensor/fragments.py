"""Matrices in registers, spread over a warp or a warpgroup as the tensor cores want them.

Rows come in bands of eight. Lane `4 * g + t` holds row `g` of each band, and of every four runs of
neighbours along it, run `t`. In a warpgroup the warps take turns at sixteen rows.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tenorite.lang import warp
from tenorite.lang.arrays import load, local, store
from tenorite.lang.control import Const, unchecked
from tenorite.lang.numbers import bitcast
from tenorite.lang.scalars import u32, u64
from tenorite.lang.tensor.primitives import (
    for_rows,
    require,
    result_dtype,
    row_warps,
    sizes,
    thread_number,
    unpacked,
)
from tenorite.lang.vector import MAX_WIDTH, Vector


class Spread(NamedTuple):
    dtype: Any
    run: int
    """Neighbours that one thread holds: 2 in a sum, and a register's worth in an operand."""
    warps: int

    def row(self, band: Any) -> Any:
        """From the thread's first."""
        return band // 2 * (16 * self.warps) + band % 2 * 8

    def column(self, number: Any) -> Any:
        return number // self.run * (4 * self.run) + number % self.run

    def corner(self) -> Any:
        """The row and column of the thread's first number."""
        thread = int(thread_number())
        return thread // 32 % self.warps * 16 + thread // 4 % 8, thread % 4 * self.run


@dataclass(frozen=True)
class Fragment:
    """A matrix in the registers of a warp, or of a warpgroup. Each thread holds part of it.

    `+`, `-`, `*` and `/` work by element, with anything that `map` takes.
    """

    _bands: Any
    """The registers of each. One of 8- or 16-bit numbers is a `u32`."""
    _spread: Const[Any]

    _operator_hint = "use .map() for a function of each element, and multiply() for a product"

    @property
    def dtype(self) -> Any:
        return self._spread.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """A constant."""
        bands, spread = self._bands, self._spread
        return 8 * len(bands) * spread.warps, 4 * len(bands[0]) * _packed(spread.dtype)

    def map(self, function: Callable[..., Any], *others: Any) -> "Fragment":
        """Apply a function to each element. The new dtype holds both this one and the results.

        Each further argument is a fragment like this one, a number, or a vector from `reduce`.
        """
        tables = [_beside(self, each) for each in (self, *others)]
        rows = [[function(*each) for each in zip(*band)] for band in zip(*tables)]
        return holding(rows, _widened(self._spread, function, *[each[0][0] for each in tables]))

    def map_indexed(
        self,
        function: Callable[[Any, int, int], Any],
        origin: tuple[int, int] = (0, 0),
        shape: tuple[int, int] | None = None,
    ) -> "Fragment":
        """Apply `function(value, row, column)`, as if it lay at `origin` in a larger matrix.

        If that matrix's `shape` is given, the elements outside it stay as they are.
        """
        top, left = _corner(self._spread, origin)
        spread = _widened(self._spread, function, _numbers(self)[0][0], top, left)
        if shape is not None and not _is_inside(self.shape, origin, shape):
            return _map_inside(self, function, origin, shape, spread)
        rows = [
            [function(value, row, left + spread.column(n)) for n, value in enumerate(numbers)]
            for band, numbers in enumerate(_numbers(self))
            for row in [top + spread.row(band)]
        ]
        return holding(rows, spread)

    def astype(self, dtype: Const[Any]) -> "Fragment":
        """A sum that becomes `f16` or `bf16` can be the left operand of the next product."""
        to, run = np.dtype(dtype), self._spread.run
        message = "a fragment of {} cannot become {}, whose elements other threads would hold"
        require(to.itemsize in (8, 4, 4 // run), message, self.dtype, to)
        return holding(_numbers(self), self._spread._replace(dtype=to))

    def reduce(self, op: Callable[[Any, Any], Any]) -> Any:
        """Combine each row, in any order. The vector has a number for each row of this thread's."""
        totals = Vector(*[_across(reduce(op, numbers), op) for numbers in _numbers(self)])
        return for_rows(totals, self._spread.warps)

    def fold(self, op: Callable[[Any, Any], Any]) -> "Fragment":
        """The part of `reduce` that needs no other thread. It gives a narrow fragment."""
        run = self._spread.run
        rows = [[reduce(op, numbers[n::run]) for n in range(run)] for numbers in _numbers(self)]
        return holding(rows, _widened(self._spread, lambda result: result, rows[0][0]))

    def split(self, columns: Const[int]) -> Any:
        """Its parts of so many columns, from left to right."""
        spread, width = self._spread, self.shape[1]
        require(
            columns > 0 and width % columns == columns % (4 * spread.run) == 0,
            "{} columns cannot be split into parts of {}, which must be a multiple of {}",
            *(width, columns, 4 * spread.run),
        )
        words = columns // 4 // _packed(spread.dtype)
        return tuple(
            Fragment(tuple(band[n * words : (n + 1) * words] for band in bands), spread)
            for bands in [self._bands]
            for n in range(width // columns)
        )

    def store(self, array: Any, origin: tuple[int, int] = (0, 0)) -> None:
        """Write it to a 2-D array at `origin`, less the elements that would fall outside."""
        require(getattr(array, "ndim", 0) == 2, "store() needs a 2-D array, not {}", array)
        if array.dtype.kind in "iu" and array.dtype != self.dtype:
            _store(self, array, origin)  # the array's type may not hold an element
        else:
            with unchecked():
                _store(self, array, origin)

    def __add__(self, other: Any) -> "Fragment":
        return self.map(operator.add, other)

    def __sub__(self, other: Any) -> "Fragment":
        return self.map(operator.sub, other)

    def __mul__(self, other: Any) -> "Fragment":
        return self.map(operator.mul, other)

    def __truediv__(self, other: Any) -> "Fragment":
        return self.map(operator.truediv, other)

    def __neg__(self) -> "Fragment":
        return self.map(operator.neg)

    def __rsub__(self, other: Any) -> "Fragment":
        return self.map(lambda own, first: first - own, other)

    def __rtruediv__(self, other: Any) -> "Fragment":
        return self.map(lambda own, first: first / own, other)

    __radd__, __rmul__ = __add__, __mul__


def zero_sum(shape: Any, dtype: Any, warps: Const[int]) -> Fragment:
    rows, columns = sizes(shape)
    require(
        rows % (16 * warps) == columns % 8 == 0 and columns <= 4 * MAX_WIDTH,
        "this fragment needs a multiple of {} rows, and of 8 columns up to 256; not {}",
        16 * warps,
        shape,
    )
    band = (np.dtype(dtype).type(0),) * (columns // 4)
    return Fragment((band,) * (rows // 8 // warps), Spread(np.dtype(dtype), 2, warps))


def holding(rows: Any, spread: Any) -> Fragment:
    """From the thread's numbers in each band."""
    dtype = spread.dtype
    if dtype.itemsize >= 4:
        return Fragment(tuple(tuple(dtype.type(n) for n in row) for row in rows), spread)
    run = spread.run
    bands = tuple(
        tuple(
            bitcast(Vector(*row[n : n + run]).astype(dtype), u32) for n in range(0, len(row), run)
        )
        for row in rows
    )
    return Fragment(bands, spread)


def _packed(dtype: Any) -> Any:
    """Numbers in each item of a band."""
    return max(4 // dtype.itemsize, 1)


def _widened(spread: Any, function: Any, *arguments: Any) -> Any:
    """The spread of a fragment that holds what the function gives for such arguments."""
    return spread._replace(dtype=result_dtype(spread.dtype, spread.run, function, *arguments))


def _store(fragment: Any, array: Any, origin: Any) -> None:
    def write(value: Any, row: int, column: int) -> Any:
        array[row, column] = value
        return value

    spread = fragment._spread
    if not _is_inside(fragment.shape, origin, array.shape):
        _map_inside(fragment, write, origin, array.shape, spread)
        return
    top, left = _corner(spread, origin)
    for at, run in [
        ((row, spread.column(n)), Vector(*numbers[n : n + spread.run]))
        for band, numbers in enumerate(_numbers(fragment))
        for row in [spread.row(band)]
        for n in range(0, len(numbers), spread.run)
    ]:
        store(array, (u64(top + at[0]), u64(left + at[1])), run)


def _numbers(fragment: Any) -> Any:
    dtype = fragment._spread.dtype
    if dtype.itemsize >= 4:
        return fragment._bands
    return [[n for word in band for n in unpacked(word, dtype)] for band in fragment._bands]


def _beside(fragment: Any, other: Any) -> Any:
    """What stands beside each of the thread's numbers."""
    count, columns = len(fragment._bands), fragment.shape[1] // 4
    if isinstance(other, Fragment):
        require(
            other.shape == fragment.shape and other._spread[1:] == fragment._spread[1:],
            "a {}'s {} of {} and a {}'s {} of {} are not spread over the threads alike",
            *(*_described(fragment), *_described(other)),
        )
        return _numbers(other)
    if isinstance(other, Vector):
        require(
            row_warps(other) == fragment._spread.warps and len(other) == count,
            "a vector beside a fragment must come from .reduce() of one with the same rows; "
            "for a number that depends on the row or the column, use .map_indexed()",
        )
        return [(each,) * columns for each in other]
    return ((other,) * columns,) * count


def _described(fragment: Any) -> Any:
    spread = fragment._spread
    owner = "warp" if spread.warps == 1 else "warpgroup"
    return owner, "sum" if spread.run == 2 else "factor", fragment.shape


def _across(value: Any, op: Any) -> Any:
    value = op(value, warp.shuffle_xor(value, 1))
    return op(value, warp.shuffle_xor(value, 2))


def _corner(spread: Any, origin: Any) -> Any:
    top, left = spread.corner()
    return origin[0] + top, origin[1] + left


def _is_inside(own: Any, origin: Any, shape: Any) -> Any:
    return (0 <= origin[0] <= shape[0] - own[0]) & (0 <= origin[1] <= shape[1] - own[1])


def _map_inside(fragment: Any, function: Any, origin: Any, shape: Any, spread: Any) -> Fragment:
    """Only edges come here, so it is a loop through local memory, and the code stays small."""
    bands, count = len(fragment._bands), fragment.shape[1] // 4
    held = local((bands, count), spread.dtype)
    top, left = _corner(spread, origin)
    for band, numbers in enumerate(_numbers(fragment)):
        store(held, (band, 0), Vector(*numbers))
    for at in range(bands * count):
        band, n = at // count, at % count
        row, column = top + spread.row(band), left + spread.column(n)
        if 0 <= row < shape[0] and 0 <= column < shape[1]:
            held[band, n] = function(fragment.dtype.type(held[band, n]), row, column)
    return holding([tuple(load(held, (band, 0), count)) for band in range(bands)], spread)
