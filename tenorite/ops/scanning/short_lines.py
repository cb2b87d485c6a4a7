"""Scans in which no line needs a second warp: some lanes take a row, or one thread a column.

These are not tile kernels, as a tile's scan needs an identity, and a function that cannot fail.
"""

from functools import reduce
from typing import Any

import tenorite as tn
from tenorite.ops.accumulators import cast_like
from tenorite.ops.axes import load_run, store_run, unravel
from tenorite.ops.lines import line_of
from tenorite.ops.scanning.long_lines import serial_scan, wrapped
from tenorite.ops.type_aliases import Array, BinaryOp, Function

COLUMN_THREADS = 128
BATCH = 8
"""The rows that a thread loads at once, on its way down its columns."""


@tn.kernel(block=256)
def scan_rows(
    op: BinaryOp,
    initial: Any,
    x: Array,
    out: Array,
    rows: int,
    lane_bits: tn.u32,
    exclusive: tn.Const[bool],
    width: tn.Const[int],
    loads: tn.Const[int],
) -> None:
    """Each row has `2 ** lane_bits` lanes, which load `loads` runs at a time.

    A run has `width` elements, and that divides the length of a row.
    """

    def combine(a: Any, b: Any) -> Any:
        return cast_like(initial, op(a, b))

    lanes, row = tn.i32(1) << lane_bits, tn.global_idx.x >> int(lane_bits)
    lane, last_lane = tn.i32(tn.thread_idx.x) & lanes - 1, tn.i32(tn.thread_idx.x) | lanes - 1
    source, target = [line_of(array, min(row, rows - 1)) for array in (x, out)]
    length = len(source) if row < rows else 0  # the spare lanes still take part in the shuffles

    def load(first: int) -> Any:
        if first >= length:
            return [initial] * width
        return [cast_like(initial, value) for value in load_run(source, first, width)]

    def extend(total: Any, distance: tn.i32) -> Any:
        lower = tn.warp.shuffle_up(total, int(distance))
        return combine(lower, total) if lane >= distance else total

    carry = initial
    for start in range(0, len(source), lanes * width * loads):
        firsts = [start + (n * lanes + lane) * width for n in range(loads)]
        runs = [load(first) for first in firsts]
        totals, distance = [reduce(combine, run) for run in runs], tn.i32(1)
        while distance < lanes:
            totals, distance = [extend(total, distance) for total in totals], 2 * distance
        for first, run, total in zip(firsts, runs, totals):
            lower_lanes = tn.warp.shuffle_up(total, 1)
            results = serial_scan(combine(carry, lower_lanes) if lane else carry, run, combine)
            if first < length:
                store_run(target, first, wrapped(results[:-1] if exclusive else results[1:], out))
            carry = tn.warp.shuffle(results[-1], last_lane)


@tn.kernel(block=COLUMN_THREADS)
def scan_columns(
    op: BinaryOp,
    initial: Any,
    x: Array,
    out: Array,
    prefixes: Array | None,
    segment: int,
    exclusive: bool,
    width: tn.Const[int],
) -> None:
    """Each thread scans `width` columns of `segment` rows, from the segment's prefix if given."""
    plane, part, column = _own_columns(x, segment, width)
    if plane[0] >= len(x):
        return

    def scan_row(row: int, before: Any, values: Any) -> Any:
        after = [cast_like(initial, op(*pair)) for pair in zip(before, values)]
        results = wrapped(before if exclusive else after, out)
        store_run(_row_of(out, plane, row), column, results)
        return after

    first = (
        [initial] * width
        if prefixes is None
        else _load(initial, _row_of(prefixes, plane, part), column, width)
    )
    _fold_down(scan_row, first, x, plane, part * segment, (part + 1) * segment, column)


@tn.kernel(block=COLUMN_THREADS)
def total_segments(
    op: BinaryOp, initial: Any, x: Array, totals: Array, segment: int, width: tn.Const[int]
) -> None:
    """Each thread combines `width` columns of `segment` rows. `initial` only gives the type."""
    plane, part, column = _own_columns(x, segment, width)
    if plane[0] >= len(x):
        return

    def add_row(row: int, before: Any, values: Any) -> Any:
        return [cast_like(initial, op(*pair)) for pair in zip(before, values)]

    first = _load(initial, _row_of(x, plane, part * segment), column, width)
    total = _fold_down(add_row, first, x, plane, part * segment + 1, (part + 1) * segment, column)
    store_run(_row_of(totals, plane, part), column, total)


def _own_columns(x: Array, segment: int, width: tn.Const[int]) -> tuple[Any, int, int]:
    """Return the index of this thread's matrix, its segment of the rows, and its first column."""
    *outer, length, columns = x.shape
    with tn.unchecked():
        shape = *outer, tn.cdiv(length, segment), columns // width
        *plane, part, run = unravel(tn.global_idx.x, shape)
    return plane, part, run * width


def _row_of(array: Array, plane: Any, row: int) -> Any:
    with tn.unchecked():
        return array[*plane, row, :]


def _load(model: Any, line: Any, column: int, width: tn.Const[int]) -> Any:
    return [cast_like(model, value) for value in load_run(line, column, width)]


def _fold_down(
    step: Function, state: Any, x: Array, plane: Any, start: int, stop: int, column: int
) -> Any:
    """Give `step` each row's number, the last state and the row's elements, for the next state."""
    stop = min(stop, x.shape[-2])
    for first in range(start, stop, BATCH):
        lines = [_row_of(x, plane, min(first + n, stop - 1)) for n in range(BATCH)]
        for n, run in enumerate([load_run(line, column, len(state)) for line in lines]):
            if first + n < stop:
                state = step(first + n, state, [cast_like(state[0], value) for value in run])
    return state
