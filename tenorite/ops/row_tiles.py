"""Cuts the rows of an array into tiles, for the kernels that work along its last axis.

A tile holds several short rows, one longer row, or a *chunk* of a row that is longer still. What a
kernel needs to know of a whole row, such as its maximum, is a *summary*: a tuple of numbers. The
chunks of a long row each have one, and a kernel merges them. If the row fits a cluster, its blocks
exchange them. Otherwise an earlier kernel, which `add_summaries` adds, leaves them in memory.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import tenorite as tn
from tenorite.jit.kernel import Kernel
from tenorite.ops import plans
from tenorite.ops.axes import merge_axes, next_power_of_2
from tenorite.ops.plans import Schedule, View
from tenorite.ops.type_aliases import Array, Arrays, Function, Shape
from tenorite.types.core import F32, F64, Scalar

MAX_CHUNKS = 32
"""A warp merges this many summaries of a row, with no barrier."""
_MAX_CLUSTER = 8
_FINE_BOUND = 32
"""From this bound on, a tile may be cut down to a multiple of an eighth of it."""
_SECTOR_BYTES, _SHORT_ROW = 32, 16
_CHUNK_THREADS, _MAX_THREADS = 256, 1024
_FEW_ELEMENTS, _BUSY_THREADS = 8, 512
"""A thread takes few elements, unless each multiprocessor would still have this many threads."""


class Part(NamedTuple):
    """Where a tile is in an array."""

    outer: Any
    rows: Any
    columns: Any
    chunk: int
    start: int
    """The first column."""
    chunks: int
    """How many chunks a row has."""

    @property
    def index(self) -> Any:
        return *self.outer, self.rows, self.columns

    def column(self, position: int) -> Any:
        """Return the index of one column, in an array that has some numbers for each row."""
        return *self.outer, self.rows, position, None

    def summaries(self, arrays: Arrays) -> Any:
        """Return the summaries of all the chunks of these rows."""
        return [array[*self.outer, self.rows, :MAX_CHUNKS] for array in arrays]

    def exchange(self, *summary: Any) -> Any:
        """Return the summaries of all of a cluster's chunks, given this block's own."""
        count, dtype = len(summary), summary[0].dtype
        own: Any = tn.shared((count, 1), dtype)
        gathered: Any = tn.shared((count, _MAX_CLUSTER), dtype)
        for n, number in enumerate(summary):
            own[n, None] = number
        for thread in tn.threads():
            field, rank = divmod(thread, _MAX_CLUSTER)
            tn.cluster.sync()
            if field < count and rank < self.chunks:
                gathered[field, rank] = tn.cluster.peer(own, rank)[field, 0]
            tn.cluster.sync()
        return [gathered[n, None, : self.chunks] for n in range(count)]


class Tiling(NamedTuple):
    """The shape of a tile. Its methods serve both planners and kernels."""

    height: tn.Const[int]
    width: tn.Const[Any]
    """The length of a chunk, or None for whole rows."""
    warps: tn.Const[int]
    depth: tn.Const[int] = 1
    """With more than 1, a tile has a third axis, which spans this many matrices."""
    by_columns: tn.Const[bool] = False
    """Whether neighbouring blocks take other rows, which suits a column-major array."""
    is_clustered: tn.Const[bool] = False
    """Whether the blocks of each row form a cluster."""
    lengths: tn.Const[Any] = None
    """The least and the greatest length of a whole row, if the kernel is to rely on them.

    It then needs no masks below the first, and no registers above the second."""

    def chunks(self, shape: Shape) -> int:
        return 1 if self.width is None else tn.cdiv(shape[-1], self.width)

    def _group_counts(self, shape: Shape) -> Any:
        if self.depth == 1:
            return *shape[:-2], tn.cdiv(shape[-2], self.height)
        return *shape[:-3], tn.cdiv(shape[-3], self.depth), tn.cdiv(shape[-2], self.height)

    def groups(self, shape: Shape) -> int:
        """Return the number of groups of rows, each of which has a tile for each chunk."""
        return math.prod(self._group_counts(shape))

    def part_of_group(self, shape: Shape, group: int, chunk: int) -> Part:
        *outer, rows = _unravel(group, self._group_counts(shape))
        if self.depth > 1:
            outer = [*outer[:-1], tn.span(outer[-1], self.depth)]
        if self.width is None:
            return Part(tuple(outer), tn.span(rows, self.height), self._whole(shape[-1]), 0, 0, 1)
        columns, chunks = tn.span(chunk, self.width), self.chunks(shape)
        return Part(tuple(outer), tn.span(rows, self.height), columns, chunk, columns.start, chunks)

    def _whole(self, length: int) -> slice:
        if self.lengths is None:
            return slice(None)
        if length < self.lengths[0]:
            raise ValueError("these rows are too short for their tiling")
        return slice(self.lengths[1])

    def part(self, shape: Shape, block: int) -> Part:
        if self.width is None:
            return self.part_of_group(shape, block, 0)
        if self.by_columns:
            chunk, group = _unravel(block, (self.chunks(shape), self.groups(shape)))
        else:
            group, chunk = _unravel(block, (self.groups(shape), self.chunks(shape)))
        return self.part_of_group(shape, group, chunk)

    def last_first(self, shape: Shape, block: int) -> Part:
        """Like `part`, but chunks are taken from the end, which the L2 cache may still hold."""
        if self.width is None:
            return self.part(shape, block)
        return self.part(shape, max(tn.grid_dim.x - 1 - block, 0))

    def cluster(self, shape: Shape) -> int | None:
        return plans.decide(tn.cdiv, shape[-1], self.width) if self.is_clustered else None

    def launch(
        self, schedule: Schedule, kernel: Kernel, shape: Shape, *args: object, **options: object
    ) -> None:
        """Add a launch with a block for each tile. The tiling is the kernel's last argument."""
        grid = (self.groups(shape) * self.chunks(shape),)
        options |= {"warps": self.warps, "cluster": self.cluster(shape)}
        schedule.launch_tiles(kernel, grid, *args, self, **options)


def _unravel(linear: int, counts: Shape) -> Any:
    if len(counts) == 1:
        return (linear,)
    return *_unravel(linear // counts[-1], counts[:-1]), linear % counts[-1]


def as_rows(*views: View) -> list[View]:
    """Merge the leading axes, which the views share, and put the longest next to the last axis."""
    leading = [view.with_axes(view.shape[:-1], view.strides[:-1]) for view in views]
    merged = merge_axes(leading, range(len(leading[0].shape)))
    order = [*range(len(sizes := merged[0].shape))]
    order.append(order.pop(max(reversed(order), key=lambda axis: sizes[axis])))
    return [
        view.with_axes(
            [*(sizes[axis] for axis in order), view.shape[-1]],
            [*(outer.strides[axis] for axis in order), view.strides[-1]],
        )
        for view, outer in zip(views, merged, strict=True)
    ]


def accumulator_for(views: Sequence[View]) -> Scalar:
    """Return the float to compute in."""
    return F64 if any(view.element is F64 for view in views) else F32


def choose_tiling(
    schedule: Schedule, shape: Shape, elements: int, max_threads: int, min_threads: int = 128
) -> Tiling:
    """Cut rows so that a thread has up to `elements`, and a whole row up to `max_threads`."""
    rows, multiprocessors = math.prod(shape[:-1]), schedule.device.multiprocessors
    return plans.decide(
        _tiling_for, rows, shape[-1], elements, (min_threads, max_threads), multiprocessors
    )


def choose_resident_tiling(
    schedule: Schedule, shape: Shape, elements: int, max_threads: int
) -> Tiling:
    """Like `choose_tiling`, but keep a long row in the registers of a cluster, if it fits one."""
    if schedule.device.capability >= 90 and shape[-1] > elements * 2 * _CHUNK_THREADS:
        # With the narrow accesses of a misaligned row, large blocks are slower than two kernels.
        for threads in (_CHUNK_THREADS, 2 * _CHUNK_THREADS)[: 1 if shape[-1] % 8 else 2]:
            if shape[-1] <= elements * threads * _MAX_CLUSTER:
                return Tiling(1, elements * threads, threads // 32, is_clustered=True)
    return choose_tiling(schedule, shape, elements, max_threads)


def _tiling_for(
    rows: int, length: int, elements: int, block_sizes: Shape, multiprocessors: int
) -> Tiling:
    bound, (min_threads, max_threads) = next_power_of_2(max(length, 1)), block_sizes
    if 2 * rows <= multiprocessors:  # a second launch costs less than one block's longest row
        max_threads = min(max_threads, 2 * _CHUNK_THREADS)
    if bound > elements * max_threads:
        return Tiling(1, elements * _CHUNK_THREADS, _CHUNK_THREADS // 32)
    lengths = None
    if length < bound <= _SHORT_ROW:  # each of a thread's elements has a row's cost of its own
        elements = min(elements, _FEW_ELEMENTS * 2)
    if rows * bound < multiprocessors * _BUSY_THREADS * elements:
        elements = max(min(elements, _FEW_ELEMENTS), bound // min(max_threads, _BUSY_THREADS))
    elif length < bound and bound >= _FINE_BOUND:  # so much work repays a few more variants
        most = length + -length % (step := bound // 8)
        lengths = most if length == most else most - step + 1, most
    threads = min(max(bound // elements, min_threads), _MAX_THREADS)
    return Tiling(max(threads * elements // bound, 1), None, threads // 32, lengths=lengths)


@tn.tile_kernel(checks=False)
def summarise(summary_of: Function, sources: Any, targets: Arrays, tiling: Tiling) -> None:
    """Store `summary_of(part, *sources)` for each tile, in a column of each of the targets."""
    part = tiling.part(sources[0].shape, tn.block_idx.x)
    for target, numbers in zip(targets, summary_of(part, *sources)):
        target[part.column(part.chunk)] = numbers


@tn.tile_kernel(checks=False)
def _copy(x: Array, out: Array, tiling: Tiling) -> None:
    part = tiling.part(x.shape, tn.block_idx.x)
    out[part.index] = x[part.index]


def coalesced(schedule: Schedule, x: View, tiling: Tiling) -> View:
    """Return `x`, or a row-major copy if it is column-major and a tile would waste its sectors."""
    *_, down, across = x.strides
    is_low = tiling.height * x.element.size < _SECTOR_BYTES <= x.shape[-2] * x.element.size
    if not (is_low and down == 1 and across > 1):
        return x
    Tiling(64, 64, 4).launch(
        schedule, _copy, x.shape, x, copy := schedule.allocate(x.element, x.shape)
    )
    return copy


class _Merging(NamedTuple):
    merge: Function

    def __call__(self, part: Part, *arrays: Array) -> Any:
        return self.merge(*[array[part.index] for array in arrays])


def add_summaries(
    schedule: Schedule,
    summary_of: Any,
    merge: Function,
    sources: Sequence[Any],
    elements: Sequence[Scalar],
    tiling: Tiling,
    **options: object,
) -> tuple[View, ...] | None:
    """Summarise the chunks, and merge them until each row has at most `MAX_CHUNKS` summaries.

    Return an array for each number of a summary, or None if the tiling needs none.
    """
    if tiling.width is None or tiling.is_clustered:
        return None
    shape = sources[0].shape
    counts = *shape[:-1], tiling.chunks(shape)
    targets = tuple(schedule.allocate(element, counts) for element in elements)
    tiling.launch(schedule, summarise, shape, summary_of, tuple(sources), targets, **options)
    if counts[-1] <= MAX_CHUNKS:
        return targets
    coarser = Tiling(4, MAX_CHUNKS, 4)
    return add_summaries(schedule, _Merging(merge), merge, targets, elements, coarser)
