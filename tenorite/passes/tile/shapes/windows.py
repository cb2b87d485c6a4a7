"""The rule that turns `tile.im2col` into a load whose rows are windows."""

from functools import partial

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.builder import Plain
from tenorite.lang.slides import slides_of, suit_tma
from tenorite.passes.mir_builder import MirBuilder
from tenorite.passes.tile.builder import TileBuilder, inserting_after
from tenorite.passes.tile.hardware import Hardware
from tenorite.passes.tile.shapes.boxes import Box, BoxAnalysis, box_of
from tenorite.passes.tile.shapes.expressions import Expr
from tenorite.passes.tile.shapes.sized import Sizer, dimension

_MAX_BOX_ROWS = 256


def count_windows(out: MirBuilder, array: SSAValue, windows: tuple[int, ...]) -> list[SSAValue]:
    """Emit the number of windows down and across an image. Each is at least 1, to divide by."""
    counts = []
    for axis, slide in enumerate(slides_of(windows), 1):
        side = out.value(mir.DimOp, mir.INDEX, array, axis=axis)
        last = out.binary(mir.AddOp, side, slide.upper - slide.lower - 1)
        last = out.select(out.compare("gt", last, 0), last, out.constant(0))
        counts.append(out.binary(mir.AddOp, out.binary(mir.FloorDivOp, last, slide.stride), 1))
    return counts


def _first_window(out: TileBuilder, op: tile.Im2colOp, array: SSAValue) -> list[SSAValue]:
    """Emit the image, the row and the column of the first window."""
    number, place = out.extreme("gt", op.first, 0), list[SSAValue]()
    for count in reversed(count_windows(out, array, op.windows)):
        quotient = out.binary(mir.FloorDivOp, number, count)
        place.insert(0, out.binary(mir.SubOp, number, out.binary(mir.MulOp, quotient, count)))
        number = quotient
    return [out.extreme("lt", number, dimension(out, array, 0)), *place]


def load_windows(
    sizer: Sizer, boxes: BoxAnalysis, hardware: Hardware, out: TileBuilder, op: tile.Im2colOp
) -> None:
    shapes, box = sizer.analysis.shapes, box_of(op.array)
    has_whole_images = box.axes == (0, 1, 2, 3) and shapes[box.array][:3] == shapes[op.array][:3]
    if not has_whole_images or any(boxes.origin(box, axis) != Expr(0) for axis in range(3)):
        box = Box(op.array, ((),) * 4, (0, 1, 2, 3))
    channels = sizer.computed(out, shapes[op.array][3], partial(dimension, out, op.array, 3))
    extents = sizer.extent(out, shapes[op.result][0], op.count), channels

    def load(shape: tile.Shape) -> SSAValue:
        is_invariant = sizer.aliasing.is_invariant(op.array)
        suits_tma = suit_tma(op.windows) and not op.is_far and shape[0] <= _MAX_BOX_ROWS
        # Only the channels decide how wide an access can be, so ask about those of one pixel.
        found = boxes.fetch(
            box, op.array, (1, 1, 1, shape[1]), is_invariant, hardware.has_tma and suits_tma
        )
        properties: dict[str, Plain] = {
            "axes": (0, 3),
            "windows": op.windows,
            "invariant": is_invariant,
        }
        if found.get("dense") == 3:
            properties |= {"dense": 1, "width": found["width"], "chunked": "chunked" in found}
            if isinstance(found_edges := found.get("edges"), tuple):
                edges = extents[0].expr == Expr(shape[0]), 3 in found_edges
                properties |= {"mappable": True, "edges": tuple(n for n in (0, 1) if edges[n])}
        # An empty box is moved back to the channels' end, and must still start on 16 bytes there.
        channel, slack = out.constant(0), tile.CHUNK_BYTES - 1
        size = out.binary(mir.AddOp, dimension(out, box.array, 3), slack)
        size = out.binary(mir.AndOp, size, ~slack)
        for start in box.starts[3]:
            channel = out.binary(mir.AddOp, channel, out.extreme("lt", start, size))
        # The divisions go where the span is made, which is outside a loop over the taps.
        if box.array in sizer.analysis.cfg.entry.args:
            with inserting_after(op.first, op) as early:
                first = _first_window(early, op, box.array)
        else:
            first = _first_window(out, op, box.array)
        origin = *first, out.extreme("lt", channel, size), *op.offsets
        operands = box.array, *origin, *(extent.value for extent in extents)
        ty = tile.tile_type(shape, tile.tile_of(op.result).element)
        return out.tile_op(tile.LoadOp, operands, [ty], None, **properties).result

    sizer.define(op, extents, load)
