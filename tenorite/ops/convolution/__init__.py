"""`tn.ops.conv2d`: checks its arguments, and has them convolved. See docs/convolution.md."""

from functools import partial
from typing import Any

from tenorite.errors import CompileError
from tenorite.ops import functions, host, recording
from tenorite.ops.captures import Captures
from tenorite.ops.convolution import backward, planner
from tenorite.ops.convolution.windows import Settings, check_settings, result_order, result_shape
from tenorite.ops.gemm import autocast
from tenorite.ops.plans import Passed
from tenorite.ops.type_aliases import Function
from tenorite.runtime.torch_private import torch_module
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
    if x.element is not w.element:
        x, w = autocast(x), autocast(w)
        host.check_same_dtype("conv2d", x, w)
    settings, objects = check_settings(stride, padding, dilation, groups), list[Any]()
    if epilogue is not None:
        epilogue = functions.prepare("conv2d", "epilogue", epilogue, objects)
    shape = result_shape(settings, x.shape, w.shape)
    order = result_order(x.shape, x.strides, w.shape, w.strides)
    result = host.prepare_output("conv2d", out, shape, (x, w), _ELEMENTS, order=order)
    if recording.may_be_needed((x, w, result), objects) and recording.can_carry_gradient(result):
        captured = [] if epilogue is None else Captures(epilogue, *_check(epilogue)).tensors
        if recording.is_needed((x, w, result), captured):
            record = partial(_record, settings, epilogue)
            return recording.run("conv2d", record, (x, w), result, captured)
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


def _check(epilogue: Function) -> tuple[Any, ...]:
    """Check that an epilogue gives a number, and return the dtypes of its arguments."""
    dtypes, name = (F32.dtype, int, int, int, int), "epilogue(value, image, channel, row, column)"
    functions.number_dtype("conv2d", name, epilogue, *dtypes)
    return dtypes


def _record(settings: Settings, epilogue: Function | None, target: Any, x: Any, w: Any) -> Any:
    """Convolve differentiably. An epilogue runs apart, as its gradient needs the accumulators."""
    if epilogue is None:
        forward = partial(conv2d, x, w, out=target, **settings.keywords)
        return recording.with_backward(
            forward, partial(conv2d_backward, settings), (x, w), "inputs"
        )
    torch = torch_module()
    values = _record(settings, None, torch.empty_like(target, dtype=torch.float32), x, w)
    return backward.apply_epilogue(epilogue, values, target.dtype)


def conv2d_backward(
    settings: Settings, gradient: Any, needs: recording.Needs, x: Any, w: Any
) -> tuple[Any, Any]:
    """Return the gradients of the tensors `x` and `w`, for a convolution with no epilogue."""
    return backward.gradients(conv2d, settings, gradient, needs, x, w)
