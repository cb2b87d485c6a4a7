"""One pass of a reduction along the last axis: a block, some lanes or a thread for each chunk."""

from functools import reduce
from typing import Any, NamedTuple

import tenorite as tn
from tenorite.ops.accumulators import like
from tenorite.ops.axes import neighbours, unravel

LOADS = 8
"""That each thread has in flight."""


class Fold(NamedTuple):
    op: Any
    transform: Any
    initial: Any
    """It is also the model for the values' type."""
    commutes: tn.Const[bool]

    def combine(self, a: Any, b: Any) -> Any:
        return like(self.initial, self.op(a, b))

    def join(self, a: Any, b: Any) -> Any:
        """Where there is no element, there is no value: `op` need not have an identity."""
        return b if a is None else a if b is None else self.combine(a, b)

    def read(self, lines: Any, first: int, count: tn.Const[int]) -> Any:
        """Neighbours, combined. A tuple's parts are in an array each."""
        values = [
            like(self.initial, self._value(each))
            for each in zip(*[neighbours(line, first, count) for line in lines])
        ]
        return reduce(self.combine, values)

    def _value(self, stored: Any) -> Any:
        if self.transform is not None:
            return self.transform(stored[0])
        return stored if isinstance(self.initial, tuple) else stored[0]

    def write(self, outs: Any, index: Any, total: Any, is_last: tn.Const[bool]) -> None:
        value = self.join(self.initial, total) if is_last else total
        with tn.unchecked():
            for out, part in zip(outs, parts(value)):
                out[index] = part


@tn.kernel(max_registers=64)
def by_blocks(
    fold: Fold, xs: Any, outs: Any, is_last: tn.Const[bool], width: tn.Const[int]
) -> None:
    """Each warp takes a stretch of the chunk, and reads it a run for each lane at a time."""
    warp, lane = divmod(tn.thread_idx.x, 32)
    with tn.unchecked():
        index = unravel(tn.block_idx.x, outs[0].shape)
        lines = [x[*index[:-1], :] for x in xs]
    length, stretch = len(lines[0]), LOADS * 32 * width
    start = (index[-1] * (tn.block_dim.x // 32) + warp) * stretch
    if start + stretch <= length:
        runs = [fold.read(lines, start + (32 * n + lane) * width, width) for n in range(LOADS)]
        total = _in_warp(fold, runs)
    else:
        total = _to_end(fold, lines, start, width)
    totals = [tn.shared(32, each.dtype) for each in parts(fold.initial)]
    with tn.unchecked():
        if lane == 0 and total is not None:
            for held, part in zip(totals, parts(like(fold.initial, total))):
                held[warp] = part
    tn.barrier()
    if warp == 0:
        own = None
        if lane < tn.block_dim.x // 32 and start + lane * stretch < length:
            own = fold._replace(transform=None).read(totals, lane, 1)
        total = tn.warp.reduce(own, fold.join)
        if lane == 0:
            with tn.unchecked():
                present = like(fold.initial, total)
            fold.write(outs, index, present, is_last)


def parts(value: Any) -> Any:
    return value if isinstance(value, tuple) else (value,)


def _in_warp(fold: Fold, runs: Any) -> Any:
    if fold.commutes:
        return tn.warp.reduce(reduce(fold.combine, runs), fold.combine)
    return reduce(fold.combine, [tn.warp.reduce(each, fold.combine) for each in runs])


def _to_end(fold: Fold, lines: Any, start: int, width: tn.Const[int]) -> Any:
    total, length = None, len(lines[0])
    for row in range(start, length, 32 * width):
        first = row + tn.thread_idx.x % 32 * width
        is_whole = first + width <= length
        run = fold.read(lines, first, width) if is_whole else _serial(fold, lines, first, length)
        total = fold.join(total, run if fold.commutes else tn.warp.reduce(run, fold.join))
    return tn.warp.reduce(total, fold.join) if fold.commutes else total


def _serial(fold: Fold, lines: Any, start: int, stop: int) -> Any:
    if start >= stop:
        return None
    total = fold.read(lines, start, 1)
    for at in range(start + 1, stop):
        total = fold.combine(total, fold.read(lines, at, 1))
    return total


@tn.kernel
def by_threads(fold: Fold, xs: Any, outs: Any, is_last: tn.Const[bool], count: int) -> None:
    *outer, chunks = outs[0].shape
    with tn.unchecked():
        chunk, *line = unravel(tn.global_idx.x, (chunks, *outer))
        if chunk >= chunks:
            return
        lines = [x[*line, :] for x in xs]
        start, stop, total = chunk * count, min((chunk + 1) * count, len(lines[0])), None
    while start <= stop - LOADS:
        batch = [fold.read(lines, start + n, 1) for n in range(LOADS)]
        start, total = start + LOADS, fold.join(total, reduce(fold.combine, batch))
    total = fold.join(total, _serial(fold, lines, start, stop))
    # Only a last pass can have a chunk with no element.
    fold.write(
        outs, (*line, chunk), total if is_last or total is not None else fold.initial, is_last
    )


@tn.kernel(block=256, max_registers=64)
def by_lanes(
    fold: Fold, xs: Any, outs: Any, is_last: tn.Const[bool], width: tn.Const[int], lanes: int
) -> None:
    """Whole lines, each with a power of two of lanes. `width` divides their length."""
    number, lane = tn.global_idx.x >> 31 - tn.clz(tn.u32(lanes)), tn.thread_idx.x & lanes - 1
    with tn.unchecked():
        # Surplus threads repeat the last line, since they must still join the shuffles.
        index = unravel(min(number, outs[0].size - 1), outs[0].shape[:-1])
        lines = [x[*index, :] for x in xs]
    count = len(lines[0]) // width

    def across(value: Any, place: int) -> Any:
        """For a line's lowest lane: the values of those that have one."""
        step = 1
        while step < lanes:
            above = tn.warp.shuffle_down(value, step)
            if lane & 2 * step - 1 == 0 and place + step < count:
                value = fold.combine(value, above)
            step *= 2
        return value

    places = [n * lanes + lane for n in range(LOADS)]
    # Reading the last run again costs less than a branch round each load.
    runs = [fold.read(lines, min(each, count - 1) * width, width) for each in places]
    if not fold.commutes:
        runs = [across(*each) for each in zip(runs, places)]
    total = runs[0]
    for run, place in zip(runs[1:], places[1:]):
        if place < count:
            total = fold.combine(total, run)
    if fold.commutes:
        total = across(total, lane)
    if lane == 0 and number < outs[0].size:
        fold.write(outs, (*index, 0), total, is_last)
