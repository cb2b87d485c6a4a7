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
from tenorite.lang.tensor import axes
from tenorite.lang.tensor.primitives import (
    checked_shape,
    is_integer,
    require,
    result_dtype,
    thread_rank,
    unpack_register,
)
from tenorite.lang.tensor.tiles import Tile, as_matrix
from tenorite.lang.vector import MAX_WIDTH, Vector

_BOOL = np.dtype(bool)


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
            if dtype.itemsize >= 4 or dtype == _BOOL:
                return tuple(dtype.type(value) for value in row)
            starts = range(0, len(row), run)
            return tuple(bitcast(Vector(*row[n : n + run]).astype(dtype), u32) for n in starts)

        return Fragment(tuple(registers(row) for row in rows), self)


def _apply(function: Any, *operands: Any, **options: Any) -> "Fragment":
    """Apply a function to each element. Unlike in `map`, the result has the function's own type."""
    fragments = [operand for operand in operands if isinstance(operand, Fragment)]
    require(fragments, "pass a fragment by position, not by keyword")
    first = fragments[0]

    def call(*values: Any) -> Any:
        return function(*values, **options)

    spread = [first._broadcast(operand) for operand in operands]
    rows = [[call(*values) for values in zip(*band)] for band in zip(*spread)]
    narrowest = first.layout._replace(dtype=_BOOL)
    return narrowest.widened(call, *[operand[0][0] for operand in spread]).pack(rows)


@dataclass(frozen=True, eq=False)
class Fragment:
    """A matrix in the registers of a warp or a warpgroup. Each thread holds a part of it.

    Arithmetic, comparisons, logic, `np.where` and the ufuncs work elementwise, with any operand
    that `map` takes. The fields are for the other modules of this package, not for kernels.
    """

    bands: Any
    """The thread's registers in each band. Numbers of 8 or 16 bits are packed into `u32`s."""
    layout: Const[FragmentLayout]

    _operator_hint = "use .map() for a function of each element, and multiply() for a product"
    _apply = staticmethod(_apply)
    """What the compiler calls when a function such as `np.where` is given a fragment."""

    @property
    def dtype(self) -> Any:
        return self.layout.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns, which are compile-time constants."""
        rows, dtype = 8 * len(self.bands) * self.layout.warps, self.layout.dtype
        return rows, 4 * len(self.bands[0]) * (1 if dtype == _BOOL else max(4 // dtype.itemsize, 1))

    def map(self, function: Callable[..., Any], *others: Any) -> "Fragment":
        """Apply a function to each element. The new dtype holds both this one and the results.

        Each further argument is a fragment like this one, a number, a vector for its rows or its
        columns, or an array that broadcasts to its shape.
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
        run, count = layout.run, self.shape[1] // 4
        columns = [left + (start + n) for start in range(0, 4 * count, 4 * run) for n in range(run)]
        rows = [
            [function(value, row, column) for value, column in zip(values, columns)]
            for band, values in enumerate(self._elements())
            for row in [top + layout.row(band)]
        ]
        return layout.pack(rows)

    def astype(self, dtype: Const[Any]) -> "Fragment":
        """Convert the elements. An accumulator in 8 or 16 bits can be a product's A operand."""
        target, run = np.dtype(dtype), self.layout.run
        if run == 2 and target.itemsize == 1 and target != _BOOL:
            return self._to_bytes(target)
        message = "a fragment of {} cannot become {}, whose elements other threads would hold"
        require(target.itemsize in (8, 4, 4 // run) or target == _BOOL, message, self.dtype, target)
        return FragmentLayout(target, run, self.layout.warps).pack(self._elements())

    def reduce(
        self, op: Callable[[Any, Any], Any], axis: Const[int] = 1, *, barrier: int | None = None
    ) -> Any:
        """Reduce each row, or with `axis=0` each column, in any order.

        The result is a vector with a number for each of this thread's rows or columns. For its
        columns, warpgroup `g` waits at the named barrier `barrier`, which is `15 - g` by default.
        """
        message = "the axis is 0 to reduce each column, or 1 to reduce each row; not {}"
        require(is_integer(axis) and -2 <= axis < 2, message, axis)
        if axis % 2:
            return axes.reduce_rows(self.layout, self._elements(), op)
        return axes.reduce_columns(self.layout, self._elements(), op, barrier)

    def load_rows(self, array: Any, start: int = 0, fill: Any = 0) -> Any:
        """Return a vector with `array[start + i]` for each row `i`, or `fill` outside the array."""
        return axes.load_along(self.layout, self.shape, axes.ROWS, array, start, fill)

    def load_columns(self, array: Any, start: int = 0, fill: Any = 0) -> Any:
        """Return a vector with `array[start + j]` for each column `j`, or `fill` outside it."""
        return axes.load_along(self.layout, self.shape, axes.COLUMNS, array, start, fill)

    def store_rows(self, array: Any, vector: Any, start: int = 0, *, update: Any = None) -> None:
        """Write the vector's number for each row `i` to `array[start + i]`, if that exists.

        With `update`, such as `tn.atomic.add`, it calls `update(array, index, number)` instead.
        """
        axes.store_along(self.layout, self.shape, axes.ROWS, array, vector, start, update)

    def store_columns(self, array: Any, vector: Any, start: int = 0, *, update: Any = None) -> None:
        """Do as `store_rows` does, for a vector with a number for each column."""
        axes.store_along(self.layout, self.shape, axes.COLUMNS, array, vector, start, update)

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
        """Write the fragment to a 2-D array or a tile at `origin`, skipping what falls outside."""
        rank = len(as_matrix(array).shape) if isinstance(array, Tile) else getattr(array, "ndim", 0)
        require(rank == 2, "store() needs a 2-D array or a tile, not {}", array)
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

    def __floordiv__(self, other: Any) -> "Fragment":
        return self.map(operator.floordiv, other)

    def __mod__(self, other: Any) -> "Fragment":
        return self.map(operator.mod, other)

    def __lshift__(self, other: Any) -> "Fragment":
        return self.map(operator.lshift, other)

    def __rshift__(self, other: Any) -> "Fragment":
        return self.map(operator.rshift, other)

    def __neg__(self) -> "Fragment":
        return self.map(operator.neg)

    def __pos__(self) -> "Fragment":
        return self

    def __abs__(self) -> "Fragment":
        return self.map(abs)

    def __invert__(self) -> "Fragment":
        return self.map(operator.invert)

    def __and__(self, other: Any) -> "Fragment":
        return self.map(operator.and_, other)

    def __or__(self, other: Any) -> "Fragment":
        return self.map(operator.or_, other)

    def __xor__(self, other: Any) -> "Fragment":
        return self.map(operator.xor, other)

    def __lt__(self, other: Any) -> "Fragment":
        return _apply(operator.lt, self, other)

    def __le__(self, other: Any) -> "Fragment":
        return _apply(operator.le, self, other)

    def __gt__(self, other: Any) -> "Fragment":
        return _apply(operator.gt, self, other)

    def __ge__(self, other: Any) -> "Fragment":
        return _apply(operator.ge, self, other)

    def __eq__(self, other: Any) -> "Fragment":  # type: ignore[override]
        return _apply(operator.eq, self, other)

    def __ne__(self, other: Any) -> "Fragment":  # type: ignore[override]
        return _apply(operator.ne, self, other)

    def __bool__(self) -> bool:
        message = "the truth of a fragment is ambiguous; use np.where, &, | and ~, or .reduce()"
        require(False, message)
        return False

    def __rsub__(self, other: Any) -> "Fragment":
        return self.map(lambda right, left: left - right, other)

    def __rtruediv__(self, other: Any) -> "Fragment":
        return self.map(lambda right, left: left / right, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def _to_bytes(self, dtype: Any) -> "Fragment":
        """Convert to 8 bits. A run grows from two elements to four, so lanes exchange them."""
        message = "a fragment of {} cannot become {} unless it has a multiple of 16 columns"
        require(self.shape[1] % 16 == 0, message, self.dtype, dtype)
        layout, lane = FragmentLayout(dtype, 4, self.layout.warps), thread_rank() % 32
        # Each word has a pair from the left eight of 16 columns, and a pair from the right eight.
        source, shift = lane & 28 | lane % 2 * 2, lane // 2 % 2 * 16

        def exchange(word: Any) -> Any:
            low, high = [warp.shuffle(word, source + n) >> shift for n in (0, 1)]
            return low & 0xFFFF | high << 16

        bands = layout.pack(self._elements()).bands
        return Fragment(tuple(tuple(exchange(word) for word in band) for band in bands), layout)

    def _elements(self) -> Any:
        """Return the thread's elements in each band, unpacked from their registers."""
        dtype = self.layout.dtype
        if dtype.itemsize >= 4 or dtype == _BOOL:
            return self.bands
        return [[x for word in band for x in unpack_register(word, dtype)] for band in self.bands]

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
            return axes.broadcast_vector(self.layout, self.shape, other)
        if getattr(other, "ndim", 0) > 0:
            return axes.broadcast_array(self.layout, self.shape, other)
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
    require(dtype.name in ("float32", "int32"), "an accumulator is of f32 or i32, not {}", dtype)
    rows, columns = checked_shape(shape)
    fits = rows % (16 * warps) == columns % 8 == 0 and columns <= 4 * MAX_WIDTH
    message = "this fragment needs a multiple of {} rows, and of 8 columns up to 256; not {}"
    require(fits, message, 16 * warps, shape)
    band = (dtype.type(0),) * (columns // 4)
    return Fragment((band,) * (rows // 8 // warps), FragmentLayout(dtype, 2, warps))
