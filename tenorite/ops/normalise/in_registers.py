"""Softmax and norms for rows that fit in registers, and so are read only once."""

import math
import operator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.axes import unravel
from tenorite.ops.type_aliases import Array, Array1, Function, Vector

_MIN_MEAN_SQUARE = 2.0**-100
"""Below this, squares that underflowed in `f32` may have mattered."""


def is_accurate(mean_square: tn.f32) -> bool:
    """Return whether a mean of squares, plus `eps`, has neither overflowed nor underflowed."""
    return bool((_MIN_MEAN_SQUARE <= mean_square) & (mean_square < math.inf))


class RowPartition(NamedTuple):
    """A row has `lanes` threads, a power of two. Each holds `runs` vectors of `width` elements."""

    lanes: tn.Const[int]
    runs: tn.Const[int]
    width: tn.Const[int]


class Row(NamedTuple):
    """The row that a thread works on, in the input and in the output."""

    x: Array1
    out: Array1
    is_surplus: bool
    """Whether the thread is past the last row. It joins the shuffles, but writes nothing."""
    partition: RowPartition

    @staticmethod
    def of_thread(x: Array, out: Array, partition: RowPartition) -> "Row":
        row, last = tn.global_idx.x // partition.lanes, max(math.prod(x.shape[:-1]) - 1, 0)
        index = unravel(min(row, last), x.shape[:-1])
        return Row(x[*index, :], out[*index, :], row > last, partition)

    def run_starts(self) -> list[int]:
        """Return the first column of each of the thread's runs."""
        lanes, runs, width = self.partition
        return [(n * lanes + tn.thread_idx.x % lanes) * width for n in range(runs)]

    def has(self, column: int) -> bool:
        return column < len(self.x) and not self.is_surplus

    def load(self, padding: Any) -> list[Vector]:
        """Load the thread's runs as `f32`, with `padding` past the end of the row."""
        blank = tn.Vector(*[tn.f32(padding)] * self.partition.width)
        return [self._load_run(self.x, n) if self.has(n) else blank for n in self.run_starts()]

    def _load_run(self, line: Array1, column: int) -> Vector:
        return tn.load(line, column, self.partition.width).astype(tn.f32)

    def all_reduce(self, runs: Any, op: Function, mask: Any = None) -> Any:
        """Combine the whole row's values, and return the result to each of its threads."""
        lanes = self.partition.lanes
        value = _butterfly_reduce(reduce(op, tuple(reduce(op, runs))), op, min(lanes, 32), mask)
        if lanes <= 32:
            return value
        warps = tn.shared(lanes // 32, value.dtype)
        if tn.thread_idx.x % 32 == 0:
            warps[tn.thread_idx.x // 32] = value
        tn.barrier()
        return _butterfly_reduce(warps[tn.thread_idx.x % (lanes // 32)], op, lanes // 32)

    def mean(self, runs: Any, mask: Any = None) -> Any:
        return self.all_reduce(runs, operator.add, mask) / len(self.x)

    def store(self, runs: Any, weight: Array1 | None = None, bias: Array1 | None = None) -> None:
        for column, run in zip(self.run_starts(), runs):
            if self.has(column):
                scaled = run if weight is None else run * self._load_run(weight, column)
                result = scaled if bias is None else scaled + self._load_run(bias, column)
                tn.store(self.out, column, result)

    def normalise_in_f64(self, weight: Any, bias: Any, eps: Any, centred: tn.Const[bool]) -> None:
        """Normalise a row whose statistics leave the range of `f32`. Only its threads call this."""
        lanes = self.partition.lanes
        columns = range(tn.thread_idx.x % lanes, len(self.x), lanes)
        mask: Any = tn.u32(2**lanes - 1) << (tn.warp.lane() & -lanes) if lanes < 32 else None

        def mean_of(term: Function) -> Any:
            total = sum(term(tn.f64(self.x[column])) for column in columns)
            return self.mean([tn.Vector(total)], mask)

        mean = mean_of(lambda value: value) if centred else 0
        rstd = tn.rsqrt(mean_of(lambda value: (value - mean) ** 2) + eps)
        # In place, a lane is about to overwrite elements that other lanes have read.
        tn.warp.sync(mask)
        for column in columns:
            value = (tn.f64(self.x[column]) - mean) * rstd
            scaled = value if weight is None else value * weight[column]
            self.out[column] = scaled if bias is None else scaled + bias[column]


def _butterfly_reduce(value: Any, op: Function, lanes: tn.Const[int], mask: Any = None) -> Any:
    for step in tn.unroll(range(lanes.bit_length() - 1)):
        value = op(value, tn.warp.shuffle_xor(value, 1 << step, mask))
    return value


@tn.kernel(checks=False, max_registers=64)
def softmax(x: Array, out: Array, partition: RowPartition) -> None:
    row = Row.of_thread(x, out, partition)
    runs = row.load(-math.inf)
    row_max = row.all_reduce(runs, np.fmax)
    # The error of the fast exponential is far below the precision of a 16-bit result.
    exp: Function = math.exp if out.dtype == tn.f32 else tn.fast.exp
    weights = [exp(run - row_max) for run in runs]
    scale = 1 / row.all_reduce(weights, operator.add)
    row.store([run * scale for run in weights])


@tn.kernel(checks=False, max_registers=64)
def layer_norm(
    x: Array, out: Array, weight: Any, bias: Any, eps: tn.f64, partition: RowPartition
) -> None:
    """This is the corrected two-pass algorithm for the variance, on shifted data."""
    row = Row.of_thread(x, out, partition)
    # Shifted by one of its own elements, a row loses no accuracy to a mean that dwarfs its spread.
    shift = tn.f32(0 if row.is_surplus else row.x[0])
    runs = row.load(shift)
    mean = shift + row.mean([run - shift for run in runs])
    deltas = [run - (mean if row.has(n) else shift) for n, run in zip(row.run_starts(), runs)]
    # No element is nearer to the true mean than `mean` is, so this subtraction does not cancel.
    residual, mean_square = row.mean(deltas), row.mean([delta * delta for delta in deltas])
    variance = max(mean_square - residual * residual, 0) + tn.f32(eps)
    # In place, no lane may write the first element while another has yet to read it.
    tn.warp.sync()
    if is_accurate(variance):
        rstd = 1 / math.sqrt(variance)
        row.store([delta * rstd - residual * rstd for delta in deltas], weight, bias)
    elif not row.is_surplus:
        row.normalise_in_f64(weight, bias, eps, centred=True)


@tn.kernel(checks=False, max_registers=64)
def rms_norm(x: Array, out: Array, weight: Any, eps: tn.f64, partition: RowPartition) -> None:
    row = Row.of_thread(x, out, partition)
    runs = row.load(0)
    mean_square = row.mean([run * run for run in runs]) + tn.f32(eps)
    if is_accurate(mean_square):
        rstd = 1 / math.sqrt(mean_square)
        row.store([run * rstd for run in runs], weight)
    elif not row.is_surplus:
        row.normalise_in_f64(weight, None, eps, centred=False)
