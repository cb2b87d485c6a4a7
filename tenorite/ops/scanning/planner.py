"""Chooses the kernels of a scan, from the number of lines, their length and their strides."""

from typing import Any, NamedTuple

from tenorite import cdiv
from tenorite.ops.axes import MAX_ACCESS_BYTES, allocate_zeros, dividing_width, next_power_of_2
from tenorite.ops.lines import count_lines, only_line, swap_axes
from tenorite.ops.plans import Passed, Schedule, View
from tenorite.ops.scanning.long_lines import THREADS, scan_in_one_block, scan_tiles
from tenorite.ops.scanning.short_lines import (
    BATCH,
    COLUMN_THREADS,
    scan_columns,
    scan_rows,
    total_segments,
)
from tenorite.ops.type_aliases import BinaryOp
from tenorite.types.core import U64, element_for_dtype

_FEW_LOADS, _MANY_LOADS = 2, 8
"""The runs that a lane loads. Many hide more latency, and few are far quicker to compile."""
_MAX_SERIAL_TILES = 6
"""One block scans this many tiles in about the time that it takes to clear their statuses."""
_MAX_SMALL_TILES = 128
_WARP_ROWS = (256, 0), (2048, 4), (1 << 62, 32)
"""A row up to each length gets at most a warp, if each multiprocessor has that many rows."""
_BUSY_BLOCKS = 2
"""With this many rows for each multiprocessor, a row of any length gets only one block."""
_SECTOR_BYTES, _MAX_WIDTH = 32, 8
_BUSY_BYTES = 1 << 14
"""A multiprocessor must be loading about this much to keep memory busy."""
_MIN_SEGMENT, _MAX_UNSPLIT_LENGTH = 32, 128


class Scan(NamedTuple):
    op: BinaryOp | Passed
    initial: Any
    exclusive: bool


def add_scan(schedule: Schedule, scan: Scan, x: View, out: View) -> None:
    """Scan along the last axis of views from `lines_along`."""
    lines, length, processors = count_lines(x), x.shape[-1], schedule.device.multiprocessors
    if lines == 1:
        return _add_long_lines(schedule, scan, only_line(x), only_line(out))
    if abs(out.strides[-2]) < abs(out.strides[-1]) or length == 1:
        x, out = (
            swap_axes(v if len(v.shape) > 2 else v.with_new_axis(-3), -1, -2) for v in (x, out)
        )
        return _add_columns(schedule, scan, x, out)
    if any(length <= longest and lines >= least * processors for longest, least in _WARP_ROWS):
        return _add_rows(schedule, scan, x, out)
    _add_long_lines(schedule, scan, x, out)


def _widest_run(scan: Scan, x: View, out: View) -> int:
    """Return how many elements of the last axis one access takes."""
    if out.strides[-1] != 1:
        return 1
    size = max(x.element.size, out.element.size, scan.initial.itemsize // 2)
    return dividing_width(min(MAX_ACCESS_BYTES // size, _MAX_WIDTH), x.shape[-1])


def _add_rows(schedule: Schedule, scan: Scan, x: View, out: View) -> None:
    width = _widest_run(scan, x, out)
    run_bytes, runs = width * out.element.size, x.shape[-1] // width
    loads = _FEW_LOADS if run_bytes >= MAX_ACCESS_BYTES else 2 * _FEW_LOADS
    # A row's lanes write whole sectors, if it has any.
    lanes = min(max(cdiv(runs, loads), min(runs, _SECTOR_BYTES // run_bytes)), 32)
    lanes, rows = next_power_of_2(lanes), count_lines(x)
    args = x, out, rows, lanes.bit_length() - 1, scan.exclusive, width, loads
    schedule.launch_over(scan_rows, rows * lanes, scan.op, scan.initial, *args)


def _add_long_lines(schedule: Schedule, scan: Scan, x: View, out: View) -> None:
    op, initial, exclusive = scan
    lines, length, loads = count_lines(x), x.shape[-1], _FEW_LOADS
    width = MAX_ACCESS_BYTES // max(initial.itemsize, x.element.size, 4)
    if lines > 1 and length % width:  # most rows are not aligned
        width, loads = 1, loads * width
    tiles = cdiv(length, THREADS * loads * width)
    if tiles <= _MAX_SERIAL_TILES or lines >= _BUSY_BLOCKS * schedule.device.multiprocessors:
        args = op, initial, x, out, exclusive, width, loads
        return schedule.launch(scan_in_one_block, lines, THREADS, *args)
    if tiles > _MAX_SMALL_TILES:
        tiles = cdiv(length, THREADS * (loads := _MANY_LOADS) * width)
    status = allocate_zeros(schedule, U64, lines * tiles * cdiv(initial.itemsize, 4))
    schedule.launch(
        scan_tiles, lines * tiles, THREADS, op, initial, x, out, status, exclusive, width, loads
    )


def _add_columns(schedule: Schedule, scan: Scan, x: View, out: View) -> None:
    """Scan down the columns of a stack of matrices. If they are few, each is cut into segments."""
    op, initial, exclusive = scan
    *outer, length, columns = x.shape
    width, lines = _widest_run(scan, x, out), x.size // length
    busy = cdiv(_BUSY_BYTES * schedule.device.multiprocessors, lines * x.element.size * BATCH)
    segment, parts, prefixes = length, 1, None
    if busy > 1 and length > _MAX_UNSPLIT_LENGTH:
        segment = max(BATCH * cdiv(length, 4 * busy * BATCH), _MIN_SEGMENT)
        parts, element = cdiv(length, segment), element_for_dtype(initial.dtype)
        assert element is not None
        prefixes = schedule.allocate(element, (*outer, parts, columns))
        blocks = cdiv(lines // width * parts, COLUMN_THREADS)
        schedule.launch(
            total_segments, blocks, COLUMN_THREADS, op, initial, x, prefixes, segment, width
        )
        _add_columns(schedule, scan._replace(exclusive=True), prefixes, prefixes)
    args = op, initial, x, out, prefixes, segment, exclusive, width
    schedule.launch(
        scan_columns, cdiv(lines // width * parts, COLUMN_THREADS), COLUMN_THREADS, *args
    )
