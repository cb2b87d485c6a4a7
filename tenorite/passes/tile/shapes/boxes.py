"""Traces a view back to a box of its array, and finds how the hardware can access that box."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from tenorite.abi.assumptions import MAX_MAPPED_SIZE
from tenorite.dialects import mir, tile
from tenorite.ir.builder import Plain
from tenorite.ir.value_ops import constant_value
from tenorite.passes.tile.shapes.expressions import ONE, ZERO, Expr
from tenorite.passes.tile.shapes.extents import ExtentAnalysis
from tenorite.passes.tile.shapes.facts import Facts


class Box(NamedTuple):
    array: SSAValue
    starts: tuple[tuple[SSAValue, ...], ...]
    """For each axis of the array, the numbers whose sum is the origin's index."""
    axes: tuple[int, ...]
    """For each axis of the view, the array's axis, or -1 for one that None has added."""

    def moved(self, axis: int, start: SSAValue) -> "Box":
        if (own := self.axes[axis]) == -1:
            return self
        starts = *self.starts[:own], (*self.starts[own], start), *self.starts[own + 1 :]
        return self._replace(starts=starts)


def box_of(view: SSAValue) -> Box:
    """Follow unit-step slices, indices and transposes. Any other view is an array of its own."""
    steps = []
    while isinstance(
        op := view.owner,
        mir.SliceOp | mir.SubarrayOp | mir.PermuteOp | mir.ForgetOp | mir.ReinterpretOp,
    ):
        is_strided = isinstance(op, mir.SliceOp) and constant_value(op.step) != 1
        if is_strided or (isinstance(op, mir.ReinterpretOp) and kept_axes(op) is None):
            break
        steps.append(op)
        view = op.operands[0]
    rank = mir.array_of(view).rank
    box = Box(view, ((),) * rank, tuple(range(rank)))
    for op in reversed(steps):
        order: Sequence[int] = range(len(box.axes))
        if isinstance(op, mir.SliceOp):
            box = box.moved(op.axis.value.data, op.start)
        elif isinstance(op, mir.SubarrayOp):
            for axis, index in enumerate(op.indices):
                box = box.moved(axis, index)
            order = order[len(op.indices) :]
        elif isinstance(op, mir.PermuteOp):
            order = op.order
        elif isinstance(op, mir.ReinterpretOp):
            order = kept_axes(op) or ()
        box = box._replace(axes=tuple(-1 if axis == -1 else box.axes[axis] for axis in order))
    return box


def kept_axes(op: mir.ReinterpretOp) -> list[int] | None:
    """Return the old axis for each new one, or -1, if the view only adds axes of one element."""
    source, axes = mir.array_of(op.array), []
    for size, stride in zip(op.sizes, op.strides, strict=True):
        if constant_value(size) == 1 and constant_value(stride) == 0:
            axes.append(-1)
            continue
        step, length = stride.owner, size.owner
        if not (isinstance(step, mir.StrideOp) and step.array is op.array):
            return None
        axes.append(axis := step.axis.value.data)
        is_read = isinstance(length, mir.DimOp) and (length.array, length.axis) == (
            op.array,
            step.axis,
        )
        if not is_read and constant_value(size) != (source.shape[axis] or -1):
            return None
    is_same = mir.array_of(op.result).element == source.element
    return axes if is_same and [n for n in axes if n != -1] == [*range(source.rank)] else None


class BoxAnalysis:
    def __init__(self, extents: ExtentAnalysis, facts: Facts) -> None:
        self._extents, self._algebra, self._facts = extents, extents.algebra, facts

    def origin(self, box: Box, axis: int) -> Expr:
        """Return the origin's index along one of the array's axes."""
        total = ZERO
        for start in box.starts[axis]:
            total = total.plus(self._extents.integer(start))
        return total

    def _parameter(self, array: SSAValue) -> int | None:
        """Return the index of an array that the facts can be asked about."""
        return self._facts.indices.get(array) if None in mir.array_of(array).shape else None

    def access(self, box: Box, view: SSAValue, shape: tile.Shape) -> dict[str, Plain]:
        """Return the properties that a load or a store of a view has."""
        ty, index = mir.array_of(box.array), self._parameter(box.array)
        candidates = sorted((axis for axis in box.axes if axis != -1), reverse=True)
        if ty.layout != "strided" or index is None:
            candidates = [ty.rank - 1] * (ty.layout != "strided" and ty.rank - 1 in candidates)
        else:
            candidates = [axis for axis in candidates if self._facts.ask("dense", index, axis)][:1]
        if not candidates:
            return {"axes": box.axes}
        dense = box.axes.index(candidates[0])
        width = min(shape[dense], tile.CHUNK_BYTES // ty.element.size)
        while width > 1 and not self._is_aligned(box, view, dense, width):
            width //= 2
        return {"axes": box.axes, "dense": dense, "width": width}

    def _is_aligned(self, box: Box, view: SSAValue | None, dense: int, width: int) -> bool:
        """Return whether rows start on multiples of `width`, and, given a view, end on them."""
        axis, divides = box.axes[dense], self._algebra.divides
        if not (self._starts_aligned(box.array) and divides(width, self.origin(box, axis))):
            return False
        if view and not divides(width, self._extents.shapes[view][dense]):
            return False
        if (ty := mir.array_of(box.array)).rank == 1:
            return True
        if (index := self._parameter(box.array)) is not None:
            return bool(self._facts.ask("pitch", index, axis, width))
        return ty.layout == "contiguous" and divides(width, self._extents.shapes[box.array][-1])

    def _starts_aligned(self, array: SSAValue) -> bool:
        while isinstance(op := array.owner, mir.ReshapeOp | mir.ReinterpretOp | mir.ForgetOp):
            array = op.operands[0]
        if array in self._facts.indices:
            return self._facts.is_aligned[self._facts.indices[array]]
        is_ours = isinstance(op, mir.AllocOp | mir.GetTableOp | mir.DynamicSharedOp)
        return is_ours and mir.array_of(array).space != "local"

    def fetch(
        self, box: Box, view: SSAValue, shape: tile.Shape, may_prefetch: bool, has_tma: bool
    ) -> dict[str, Plain]:
        """Return the properties that a load has, with those for copies if a loop may make them."""
        properties, ty = self.access(box, view, shape), mir.array_of(box.array)
        index, dense = self._parameter(box.array), properties.get("dense")
        width = tile.CHUNK_BYTES // ty.element.size
        if not (may_prefetch and isinstance(dense, int)) or index is None or ty.rank < 2:
            return properties
        if properties["width"] != width:
            if shape[dense] < width or not self._is_aligned(box, None, dense, width):
                return properties
            properties["chunked"] = True
        if not has_tma or ty.rank > 5:
            return properties
        others = [axis for n, axis in enumerate(box.axes) if n != dense and shape[n] > 1]
        if len(others) < 2 and self._facts.ask("mappable", index):
            edges = (
                axis for axis in range(len(shape)) if self._ends_at_edge(box, view, shape, axis)
            )
            properties |= {"mappable": True, "edges": tuple(edges)}
        return properties

    def store(
        self, box: Box, view: SSAValue, shape: tile.Shape, wants_tma: bool
    ) -> dict[str, Plain]:
        """Return the properties that a store has, with those for TMA if it is wanted."""
        properties, ty = self.access(box, view, shape), mir.array_of(box.array)
        index, dense = self._parameter(box.array), properties.get("dense")
        is_wide = properties.get("width") == tile.CHUNK_BYTES // ty.element.size
        if not (wants_tma and is_wide and isinstance(dense, int)) or index is None:
            return properties
        is_whole = 2 <= ty.rank <= 5 and self.has_aligned_end(box, box.axes[dense])
        if is_whole and self._facts.ask("mappable", index):
            edges = (n for n in range(len(shape)) if self._ends_at_edge(box, view, shape, n))
            properties |= {"mappable": True, "edges": tuple(edges)}
        return properties

    def has_aligned_end(self, box: Box, axis: int) -> bool:
        """Return whether the array's length along an axis is a multiple of 16 bytes."""
        width = tile.CHUNK_BYTES // mir.array_of(box.array).element.size
        return self._algebra.divides(width, self._extents.shapes[box.array][axis])

    def fits_tma(self, box: Box, axis: int) -> bool:
        """Return whether the origin fits a 32-bit coordinate. That of an empty box may not."""
        origin, size = self.origin(box, axis), self._extents.shapes[box.array][axis]
        return self._algebra.upper(origin) < MAX_MAPPED_SIZE or self._algebra.is_at_least(
            size, origin
        )

    def _ends_at_edge(self, box: Box, view: SSAValue, shape: tile.Shape, axis: int) -> bool:
        """Return whether a box of the tile's size has nothing of the array past the extent."""
        extent, bound = self._extents.shapes[view][axis], Expr(shape[axis])
        if extent == bound or box.axes[axis] == -1:
            return extent in (bound, ONE)
        origin = self.origin(box, box.axes[axis])
        size = self._extents.shapes[box.array][box.axes[axis]]
        room, is_at_least = size.minus(origin), self._algebra.is_at_least
        return all(
            is_at_least(arm, bound) or is_at_least(arm, room) for arm in self._algebra.arms(extent)
        )
