"""Rows that fit in registers, and so are read only once."""

import math
import operator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.axes import unravel
from tenorite.ops.normalise.ranges import is_accurate


class Share(NamedTuple):
    """A row has `lanes` threads, a power of two. Each takes `runs` runs of `width` neighbours."""

    lanes: tn.Const[int]
    runs: tn.Const[int]
    width: tn.Const[int]


class Row(NamedTuple):
    x: Any
    out: Any
    is_surplus: bool
    share: Share

    @staticmethod
    def own(x: Any, out: Any, share: Share) -> "Row":
        """Surplus threads repeat the last row, since they must still join the shuffles."""
        number, last = tn.global_idx.x // share.lanes, max(math.prod(x.shape[:-1]) - 1, 0)
        index = unravel(min(number, last), x.shape[:-1])
        return Row(x[*index, :], out[*index, :], number > last, share)

    def firsts(self) -> Any:
        lanes, runs, width = self.share
        return [(n * lanes + tn.thread_idx.x % lanes) * width for n in range(runs)]

    def read(self, padding: Any) -> Any:
        """A vector for each run."""
        blank = tn.Vector(*[tn.f32(padding)] * self.share.width)
        return [self.at(self.x, n) if self.has(n) else blank for n in self.firsts()]

    def has(self, first: int) -> bool:
        return first < len(self.x) and not self.is_surplus

    def at(self, line: Any, first: int) -> Any:
        return tn.load(line, first, self.share.width).astype(tn.f32)

    def combine(self, runs: Any, op: Any, mask: Any = None) -> Any:
        """The whole row's numbers, for each of its threads."""
        lanes = self.share.lanes
        value = _across(reduce(op, tuple(reduce(op, runs))), op, min(lanes, 32), mask)
        if lanes <= 32:
            return value
        warps = tn.shared(lanes // 32, value.dtype)
        if tn.thread_idx.x % 32 == 0:
            warps[tn.thread_idx.x // 32] = value
        tn.barrier()
        return _across(warps[tn.thread_idx.x % (lanes // 32)], op, lanes // 32)

    def mean(self, runs: Any) -> Any:
        return self.combine(runs, operator.add) / len(self.x)

    def write(self, runs: Any, weight: Any = None, bias: Any = None) -> None:
        for first, run in zip(self.firsts(), runs):
            if self.has(first):
                scaled = run if weight is None else run * self.at(weight, first)
                tn.store(self.out, first, scaled if bias is None else scaled + self.at(bias, first))

    def normalise_in_f64(self, weight: Any, bias: Any, eps: Any, centred: tn.Const[bool]) -> None:
        """A norm for a row whose statistics leave the range of `f32`. Only its threads call it."""
        lanes = self.share.lanes
        columns = range(tn.thread_idx.x % lanes, len(self.x), lanes)
        mask: Any = tn.u32(2**lanes - 1) << (tn.warp.lane() & -lanes) if lanes < 32 else None

        def average(term: Any) -> Any:
            total = sum(term(tn.f64(self.x[column])) for column in columns)
            return self.combine([tn.Vector(total)], operator.add, mask) / len(self.x)

        mean = average(lambda value: value) if centred else 0
        factor = tn.rsqrt(average(lambda value: (value - mean) ** 2) + eps)
        # In place, a lane now writes elements that others have read.
        tn.warp.sync(mask)
        for column in columns:
            value = (tn.f64(self.x[column]) - mean) * factor
            scaled = value if weight is None else value * weight[column]
            self.out[column] = scaled if bias is None else scaled + bias[column]


def _across(value: Any, op: Any, lanes: tn.Const[int], mask: Any = None) -> Any:
    for step in tn.unroll(range(lanes.bit_length() - 1)):
        value = op(value, tn.warp.shuffle_xor(value, 1 << step, mask))
    return value


@tn.kernel(checks=False, max_registers=64)
def softmax(x: Any, out: Any, share: Share) -> None:
    row = Row.own(x, out, share)
    runs = row.read(-math.inf)
    peak = row.combine(runs, np.fmax)
    # The approximation is well within what 16 bits can show.
    exp = math.exp if out.dtype == tn.f32 else tn.fast.exp
    weights = [exp(run - peak) for run in runs]
    factor = 1 / row.combine(weights, operator.add)
    row.write([each * factor for each in weights])


@tn.kernel(checks=False, max_registers=64)
def layer_norm(x: Any, out: Any, weight: Any, bias: Any, eps: Any, share: Share) -> None:
    row = Row.own(x, out, share)
    # Counted from one of its own elements, a row loses nothing to a mean that dwarfs its spread.
    origin = tn.f32(0 if row.is_surplus else row.x[0])
    runs = row.read(origin)
    rough = origin + row.mean([run - origin for run in runs])
    gaps = [run - (rough if row.has(n) else origin) for n, run in zip(row.firsts(), runs)]
    # No element is nearer to the mean than `rough`, so the difference does not cancel.
    rest, squares = row.mean(gaps), row.mean([gap * gap for gap in gaps])
    variance = max(squares - rest * rest, 0) + tn.f32(eps)
    # In place, no lane may write the first element while another has yet to read it.
    tn.warp.sync()
    if is_accurate(variance):
        factor = 1 / math.sqrt(variance)
        row.write([gap * factor - rest * factor for gap in gaps], weight, bias)
    elif not row.is_surplus:
        row.normalise_in_f64(weight, bias, eps, centred=True)


@tn.kernel(checks=False, max_registers=64)
def rms_norm(x: Any, out: Any, weight: Any, eps: Any, share: Share) -> None:
    row = Row.own(x, out, share)
    runs = row.read(0)
    mean_square = row.mean([run * run for run in runs]) + tn.f32(eps)
    if is_accurate(mean_square):
        factor = 1 / math.sqrt(mean_square)
        row.write([run * factor for run in runs], weight)
    elif not row.is_surplus:
        row.normalise_in_f64(weight, None, eps, centred=False)
