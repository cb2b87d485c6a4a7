"""`tn.ops.conv2d`: checks its arguments, and has them convolved. See docs/convolution.md."""

from functools import partial
from typing import Any

from tenorite.errors import CompileError
from tenorite.ops import functions, host, recording
from tenorite.ops.captures import Captures
from tenorite.ops.convolution import planner
from tenorite.ops.convolution.windows import check_settings, result_order, result_shape
from tenorite.ops.plans import Passed
from tenorite.ops.type_aliases import Function
from tenorite.types.core import BF16, F16, F32

_ELEMENTS = F32, F16, BF16


@recording.operator
def conv2d(
    x: Any,
    w: Any,
    *,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] | str = 0,
    dilation: int | tuple[int, int] = 1,
    groups: int = 1,
    epilogue: Function | None = None,
    out: Any = None,
) -> Any:
    """Return what torch's `conv2d` does with no bias. It accumulates in `f32`.

    x: images, with the axes (image, channel, row, column). The first may be left out.
    w: filters, with the axes (filter, channel in a group, row, column).
    padding: the zeros on each side of an image, or "same" or "valid".
    epilogue: a function `(value, image, channel, row, column)` that computes each element from its
        accumulator.
    out: where to write the result. It may be of another float dtype.
    """
    x = host.check_array("conv2d", "x", x, _ELEMENTS)
    w = host.check_array("conv2d", "w", w, _ELEMENTS)
    host.check_same_dtype("conv2d", x, w)
    settings, objects = check_settings(stride, padding, dilation, groups), list[Any]()
    if epilogue is not None:
        epilogue = functions.prepare("conv2d", "epilogue", epilogue, objects)
    shape = result_shape(settings, x.shape, w.shape)
    order = result_order(x.shape, _strides_of(x), w.shape, _strides_of(w))
    result = host.prepare_output("conv2d", out, shape, (x, w), _ELEMENTS, order=order)
    passed = {} if epilogue is None else {"epilogue": epilogue}
    try:
        plan = partial(planner.plan, settings, Passed("epilogue") if passed else None)
        host.run("conv2d", plan, [x, w], [result], passed)
    except CompileError:
        # Type-check the epilogue alone, so that its fault is not reported as the kernel's.
        if epilogue is not None:
            _check(epilogue)
        raise
    return result.value


def _strides_of(array: host.Operand) -> tuple[int, ...]:
    """Return an array's own strides in elements, and not those of its copy on the device."""
    if (source := array.arg.host) is None:
        return array.layout.strides
    return tuple(stride // source.itemsize for stride in source.strides)


def _check(epilogue: Function) -> tuple[Any, ...]:
    """Check that an epilogue gives a number, and return the dtypes of its arguments."""
    dtypes, name = (F32.dtype, int, int, int, int), "epilogue(value, image, channel, row, column)"
    functions.number_dtype("conv2d", name, epilogue, *dtypes)
    return dtypes
