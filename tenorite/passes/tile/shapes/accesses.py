"""The rules that turn reads and writes of views into loads and stores of boxes."""

from collections.abc import Hashable
from functools import partial, reduce

from xdsl.ir import SSAValue

from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.passes.tile.builder import TileBuilder
from tenorite.passes.tile.hardware import Hardware
from tenorite.passes.tile.shapes.boxes import Box, BoxAnalysis, box_of
from tenorite.passes.tile.shapes.sized import Extent, Sizer, dimension
from tenorite.passes.tile.shapes.windows import load_windows


class Accesses:
    """Emits loads and stores. A block loads a box only once, unless its array may have changed."""

    def __init__(self, sizer: Sizer, boxes: BoxAnalysis, hardware: Hardware) -> None:
        self._sizer, self._boxes, self._hardware = sizer, boxes, hardware
        self._in_loops = {block for _, body in sizer.analysis.cfg.loops() for block in body}
        ops = sizer.analysis.cfg.operations()
        products = [op for op in ops if isinstance(op, tile.MatmulOp)] if hardware.has_tma else []
        self._has_products = bool(products)
        operands = (v for op in products if op.parent in self._in_loops for v in op.operands)
        self._kept_operands = {value.owner for value in reachable(operands, _transposed)}
        """The ops that give the products in loops their operands, which a producer may copy."""
        self._invariant_loads: dict[Hashable, SSAValue] = {}
        self._other_loads: dict[Hashable, SSAValue] = {}

    def forget_changing_loads(self) -> None:
        self._other_loads.clear()

    def read(self, out: TileBuilder, op: tile.ReadOp) -> None:
        sizer, box, extents = self._sizer, box_of(op.array), self._extents(out, op.array)

        def load(shape: tile.Shape) -> SSAValue:
            is_invariant = sizer.aliasing.is_invariant(op.array)
            loads = self._invariant_loads if is_invariant else self._other_loads
            starts = tuple(self._boxes.origin(box, axis) for axis in range(len(box.starts)))
            exprs = sizer.analysis.shapes[op.array]
            # An earlier block's copy would hold its registers for all the time between.
            if (key := (sizer.block, box.array, box.axes, starts, exprs)) not in loads:
                has_tma = self._hardware.has_tma
                may_prefetch = sizer.block in self._in_loops or op in self._kept_operands
                properties = self._boxes.fetch(
                    box, op.array, shape, is_invariant and may_prefetch, has_tma
                )
                dense = properties["dense"] if "mappable" in properties else None
                origin = self._origin(out, box, box.axes[dense] if isinstance(dense, int) else None)
                operands = [box.array, *origin, *(extent.value for extent in extents)]
                ty = tile.tile_type(shape, tile.tile_of(op.result).element)
                loads[key] = out.tile_op(
                    tile.LoadOp, operands, [ty], None, invariant=is_invariant, **properties
                ).result
                sizer.loaded[loads[key]] = exprs
            return loads[key]

        sizer.define(op, extents, load)

    def read_windows(self, out: TileBuilder, op: tile.Im2colOp) -> None:
        load_windows(self._sizer, self._boxes, self._hardware, out, op)

    def write(self, out: TileBuilder, op: tile.WriteOp) -> None:
        sizer, box, extents = self._sizer, box_of(op.array), self._extents(out, op.array)
        source = sizer.tiles[op.operands[0]]
        sizer.require_spreads(out, source.extents, extents)
        operands = [sizer.spread(out, source, extents), box.array, *self._origin(out, box)]
        shape = sizer.shape(sizer.analysis.shapes[op.array])
        properties = self._boxes.store(box, op.array, shape, self._has_products)
        properties["adds"] = op.adds
        out.tile_op(tile.StoreOp, [*operands, *(e.value for e in extents)], (), None, **properties)

    def _extents(self, out: TileBuilder, view: SSAValue) -> list[Extent]:
        return [
            self._sizer.computed(out, expr, partial(dimension, out, view, axis))
            for axis, expr in enumerate(self._sizer.analysis.shapes[view])
        ]

    def _origin(self, out: TileBuilder, box: Box, mapped: int | None = None) -> list[SSAValue]:
        """An empty box may start anywhere, unless TMA is to fill it with zeros.

        `mapped` is then the array's dense axis, along which the box must start on 16 bytes.
        """
        is_mapped = mapped is not None
        origin, add = [], partial(out.binary, mir.AddOp)
        for axis, starts in enumerate(box.starts):
            expr = self._boxes.origin(box, axis)
            may_wrap = self._sizer.algebra.upper(expr) >= 2**63
            must_clamp = is_mapped and axis in box.axes and not self._boxes.fits_tma(box, axis)
            size = dimension(out, box.array, axis) if must_clamp else None
            if size and axis == mapped and not self._boxes.has_aligned_end(box, axis):
                slack = tile.CHUNK_BYTES - 1
                size = out.binary(mir.AndOp, add(size, slack), ~slack)
            if may_wrap:
                index = reduce(add, [out.extreme("lt", n, size) if size else n for n in starts])
            else:
                index = self._sizer.computed(out, expr, partial(reduce, add, starts)).value
            origin.append(out.extreme("lt", index, size) if size else index)
        return origin


def _transposed(value: SSAValue) -> list[SSAValue]:
    return [value.owner.operands[0]] if isinstance(value.owner, tile.TransposeOp) else []
