"""Lowers the accesses whose rows are windows: for threads, and for TMA's im2col mode."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.lang.slides import Slide, slides_of
from tenorite.passes.tile.builder import POSITION
from tenorite.passes.tile.lower.code import WORD, Code, Word
from tenorite.passes.tile.lower.context import Lowering
from tenorite.passes.tile.shapes.windows import count_windows
from tenorite.types.core import U16


def _corner(code: Code, slide: Slide, window: SSAValue) -> SSAValue:
    """Return where a window starts along an axis of its image, which may be in the padding."""
    scaled = code.binary(mir.MulOp, code.convert(window, POSITION), slide.stride)
    return code.binary(mir.AddOp, scaled, slide.lower)


def locate(
    state: Lowering,
    op: tile.Access,
    shape: tile.Shape,
    threads: Sequence[int],
    steps: Sequence[int],
) -> Callable[[Word], tuple[SSAValue, SSAValue]]:
    """Return a function from a run's number to the view that it starts, and whether it is real."""
    code, (image, row, column, channel, *offsets) = state.code, op.origin
    rows, channels = (state.positions(shape, axis, threads, steps) for axis in (0, 1))
    mask = state.masks(shape, dict(enumerate(op.extents)), threads, steps)
    counts = [code.convert(count, WORD) for count in count_windows(code, op.array, op.windows)]
    sizes = [code.value(mir.DimOp, mir.INDEX, op.array, axis=axis) for axis in range(3)]

    def find(number: Word) -> tuple[SSAValue, SSAValue]:
        view = code.offset_view(
            code.offset_view(op.array, 3, channel), 3, code.index(channels(number))
        )
        carry, tests = code.word(rows(number)), mask(number)
        for axis, first in (2, column), (1, row):
            window = code.binary(mir.AddOp, code.convert(first, WORD), carry)
            carry = code.binary(mir.FloorDivOp, window, counts[axis - 1])
            window = code.binary(mir.SubOp, window, code.binary(mir.MulOp, carry, counts[axis - 1]))
            corner = _corner(code, slides_of(op.windows)[axis - 1], window)
            view = code.offset_view(view, axis, code.index(corner))
            place = code.binary(
                mir.AddOp, *(code.convert(n, WORD) for n in (corner, offsets[axis - 1]))
            )
            tests.append(code.compare("lt", place, code.convert(sizes[axis], WORD)))
        own_image = code.binary(mir.AddOp, image, code.index(carry))
        tests.append(code.compare("lt", own_image, sizes[0]))
        view = code.offset_view(view, 0, own_image)
        # The tap's offset comes last, so that all taps share the rest of the address.
        for axis, offset in enumerate(offsets, 1):
            view = code.offset_view(view, axis, offset)
        return view, code.conjunction(tests)

    return find


def start_tma(code: Code, op: tile.TmaOp, target: SSAValue, barrier: SSAValue) -> None:
    """Start to fill a stage. One instruction takes all of the tile's windows."""
    swizzle, (image, row, column, channel, down, across) = (
        tile.buffer_of(op.buffer).swizzle,
        op.origin,
    )
    rows, panels = swizzle.cover(op.sizes)
    tensor_map = code.value(
        mir.TensorMapOp,
        mir.encode(mir.TENSOR_MAP),
        op.array,
        rows=rows,
        columns=swizzle.panel_width,
        windows=op.windows,
    )
    top, left = (
        _corner(code, *pair) for pair in zip(slides_of(op.windows), (row, column), strict=True)
    )
    offsets = [code.convert(offset, mir.encode(U16)) for offset in (across, down)]
    for panel in range(panels):
        start = code.offset_view(target, 0, code.constant(panel * swizzle.panel_stride))
        first = code.add(code.convert(channel, POSITION), panel * swizzle.panel_width)
        corner = code.word(first), left, top, code.convert(image, POSITION)
        code.instruction(
            "cp.async.bulk.tensor.im2col", start, barrier, tensor_map, *corner, *offsets
        )
