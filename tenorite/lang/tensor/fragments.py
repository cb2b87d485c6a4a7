"""Matrices in registers, distributed over a warp or a warpgroup as the tensor cores require.

This is the fragment layout of PTX's `mma` and `wgmma`. Rows come in *bands* of eight, and each row
is cut into *runs* of adjacent elements. Lane `4 * g + t` holds row `g` of every band, and run `t`
of every four along it. In a warpgroup, each warp holds 16 of every 64 rows.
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
    as_row_vector,
    checked_shape,
    require,
    result_dtype,
    row_warps,
    thread_rank,
    unpack_register,
)
from tenorite.lang.vector import MAX_WIDTH, Vector


class FragmentLayout(NamedTuple):
    """The compile-time part of a fragment: its dtype, and which thread holds which element."""

    dtype: Any
    run: int
    """The elements in a run: 2 in an accumulator, and a register's worth in an operand."""
    warps: int

    def row(self, band: Any) -> Any:
        """Return how far the thread's row in a band is below its first row."""
        return band // 2 * (16 * self.warps) + band % 2 * 8

    def column(self, index: Any) -> Any:
        """Return how far one of the thread's elements in a row is to the right of its first."""
        return index // self.run * (4 * self.run) + index % self.run

    def first_element(self, origin: Any = (0, 0)) -> Any:
        """Return the row and column of the thread's first element, for a fragment at `origin`."""
        thread = int(thread_rank())
        row, column = thread // 32 % self.warps * 16 + thread // 4 % 8, thread % 4 * self.run
        return origin[0] + row, origin[1] + column

    def widened(self, function: Any, *arguments: Any) -> "FragmentLayout":
        """Return this layout with a dtype that also holds the result of `function(*arguments)`."""
        return self._replace(dtype=result_dtype(self.dtype, self.run, function, *arguments))

    def pack(self, rows: Any) -> "Fragment":
        """Make a fragment with this layout from the thread's elements in each band."""
        dtype, run = self.dtype, self.run

        def registers(row: Any) -> Any:
            if dtype.itemsize >= 4:
                return tuple(dtype.type(value) for value in row)
            starts = range(0, len(row), run)
            return tuple(bitcast(Vector(*row[n : n + run]).astype(dtype), u32) for n in starts)

        return Fragment(tuple(registers(row) for row in rows), self)


@dataclass(frozen=True)
class Fragment:
    """A matrix in the registers of a warp or a warpgroup. Each thread holds a part of it.

    `+`, `-`, `*` and `/` work elementwise, with any operand that `map` takes. The fields are for
    the other modules of this package, not for kernels.
    """

    bands: Any
    """The thread's registers in each band. Elements of 8 or 16 bits are packed into `u32`s."""
    layout: Const[FragmentLayout]

    _operator_hint = "use .map() for a function of each element, and multiply() for a product"

    @property
    def dtype(self) -> Any:
        return self.layout.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns, which are compile-time constants."""
        rows = 8 * len(self.bands) * self.layout.warps
        return rows, 4 * len(self.bands[0]) * max(4 // self.dtype.itemsize, 1)

    def map(self, function: Callable[..., Any], *others: Any) -> "Fragment":
        """Apply a function to each element. The new dtype holds both this one and the results.

        Each further argument is a fragment like this one, a number, or a vector from `reduce`.
        """
        operands = [self._broadcast(operand) for operand in (self, *others)]
        rows = [[function(*values) for values in zip(*band)] for band in zip(*operands)]
        layout = self.layout.widened(function, *[operand[0][0] for operand in operands])
        return layout.pack(rows)

    def map_indexed(
        self,
        function: Callable[[Any, int, int], Any],
        origin: tuple[int, int] = (0, 0),
        shape: tuple[int, int] | None = None,
    ) -> "Fragment":
        """Apply `function(value, row, column)`, as if the fragment lay at `origin` in a matrix.

        If that matrix's `shape` is given, the elements outside it stay as they are.
        """
        top, left = self.layout.first_element(origin)
        layout = self.layout.widened(function, self._elements()[0][0], top, left)
        if shape is not None and not self._is_inside(origin, shape):
            return self._map_clipped(function, origin, shape, layout)
        rows = [
            [function(value, row, left + layout.column(n)) for n, value in enumerate(values)]
            for band, values in enumerate(self._elements())
            for row in [top + layout.row(band)]
        ]
        return layout.pack(rows)

    def astype(self, dtype: Const[Any]) -> "Fragment":
        """Convert the elements. An accumulator in `f16` or `bf16` can be a product's A operand."""
        target, run = np.dtype(dtype), self.layout.run
        message = "a fragment of {} cannot become {}, whose elements other threads would hold"
        require(target.itemsize in (8, 4, 4 // run), message, self.dtype, target)
        return FragmentLayout(target, run, self.layout.warps).pack(self._elements())

    def reduce(self, op: Callable[[Any, Any], Any]) -> Any:
        """Reduce each row, in any order, to a vector with a number for each row of this thread."""

        def across_lanes(value: Any) -> Any:
            value = op(value, warp.shuffle_xor(value, 1))
            return op(value, warp.shuffle_xor(value, 2))

        totals = Vector(*[across_lanes(reduce(op, values)) for values in self._elements()])
        return as_row_vector(totals, self.layout.warps)

    def fold(self, op: Callable[[Any, Any], Any]) -> "Fragment":
        """Do the part of `reduce` that needs no shuffle. The result is a narrow fragment."""
        run = self.layout.run
        rows = [[reduce(op, values[n::run]) for n in range(run)] for values in self._elements()]
        return self.layout.widened(lambda result: result, rows[0][0]).pack(rows)

    def split(self, columns: Const[int]) -> Any:
        """Return a tuple of the parts that are `columns` wide, from left to right."""
        width, unit, registers = self.shape[1], 4 * self.layout.run, len(self.bands[0])
        message = "{} columns cannot be split into parts of {}, which must be a multiple of {}"
        fits = columns > 0 and width % columns == columns % unit == 0
        require(fits, message, width, columns, unit)
        count = registers * columns // width
        return tuple(
            Fragment(tuple(band[n : n + count] for band in self.bands), self.layout)
            for n in range(0, registers, count)
        )

    def store(self, array: Any, origin: tuple[int, int] = (0, 0)) -> None:
        """Write the fragment to a 2-D array at `origin`. Elements that fall outside are skipped."""
        require(getattr(array, "ndim", 0) == 2, "store() needs a 2-D array, not {}", array)
        if array.dtype.kind in "iu" and array.dtype != self.dtype:
            self._store(array, origin)  # with checks, since an element may not fit the dtype
        else:
            with unchecked():
                self._store(array, origin)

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
        return self.map(lambda right, left: left - right, other)

    def __rtruediv__(self, other: Any) -> "Fragment":
        return self.map(lambda right, left: left / right, other)

    __radd__, __rmul__ = __add__, __mul__

    def _elements(self) -> Any:
        """Return the thread's elements in each band, unpacked from their registers."""
        if self.dtype.itemsize >= 4:
            return self.bands
        return [
            [x for word in band for x in unpack_register(word, self.dtype)] for band in self.bands
        ]

    def _broadcast(self, other: Any) -> Any:
        """Return the value of an elementwise operand for each of the thread's elements."""
        bands, count = len(self.bands), self.shape[1] // 4
        if isinstance(other, Fragment):
            require(
                other.shape == self.shape and other.layout[1:] == self.layout[1:],
                "a {}'s {} of {} and a {}'s {} of {} are not spread over the threads alike",
                *self._description(),
                *other._description(),
            )
            return other._elements()
        if isinstance(other, Vector):
            require(
                row_warps(other) == self.layout.warps and len(other) == bands,
                "a vector beside a fragment must come from .reduce() of one with the same rows; "
                "for a number that depends on the row or the column, use .map_indexed()",
            )
            return [(value,) * count for value in other]
        return ((other,) * count,) * bands

    def _description(self) -> Any:
        owner = "warp" if self.layout.warps == 1 else "warpgroup"
        return owner, "accumulator" if self.layout.run == 2 else "operand", self.shape

    def _is_inside(self, origin: Any, shape: Any) -> Any:
        rows, columns = self.shape
        return (0 <= origin[0] <= shape[0] - rows) & (0 <= origin[1] <= shape[1] - columns)

    def _store(self, array: Any, origin: Any) -> None:
        def write(value: Any, row: int, column: int) -> Any:
            array[row, column] = value
            return value

        layout = self.layout
        if not self._is_inside(origin, array.shape):
            self._map_clipped(write, origin, array.shape, layout)
            return
        top, left = layout.first_element(origin)
        for row, column, run in [
            (layout.row(band), layout.column(n), Vector(*values[n : n + layout.run]))
            for band, values in enumerate(self._elements())
            for n in range(0, len(values), layout.run)
        ]:
            store(array, (u64(top + row), u64(left + column)), run)

    def _map_clipped(self, f: Any, origin: Any, shape: Any, layout: FragmentLayout) -> "Fragment":
        """Apply `f(value, row, column)` to the elements that lie inside `shape`.

        Only tiles at an edge come here, so this loops over local memory to keep the code small.
        """
        bands, count = len(self.bands), self.shape[1] // 4
        scratch = local((bands, count), layout.dtype)
        top, left = layout.first_element(origin)
        for band, values in enumerate(self._elements()):
            store(scratch, (band, 0), Vector(*values))
        for index in range(bands * count):
            band, n = index // count, index % count
            row, column = top + layout.row(band), left + layout.column(n)
            if 0 <= row < shape[0] and 0 <= column < shape[1]:
                scratch[band, n] = f(self.dtype.type(scratch[band, n]), row, column)
        return layout.pack([tuple(load(scratch, (band, 0), count)) for band in range(bands)])


def zero_accumulator(shape: Any, dtype: Any, warps: Const[int]) -> Fragment:
    rows, columns = checked_shape(shape)
    fits = rows % (16 * warps) == columns % 8 == 0 and columns <= 4 * MAX_WIDTH
    message = "this fragment needs a multiple of {} rows, and of 8 columns up to 256; not {}"
    require(fits, message, 16 * warps, shape)
    band = (dtype.type(0),) * (columns // 4)
    return Fragment((band,) * (rows // 8 // warps), FragmentLayout(dtype, 2, warps))
