"""`tn.ops.matmul`: checks its arguments, and hands them to the planner.

docs/matmul.md says how a product runs.
"""

from functools import partial
from typing import Any

from tenorite.errors import CompileError, LaunchError
from tenorite.ops import functions, host, recording
from tenorite.ops.axes import broadcast_shapes
from tenorite.ops.captures import Captures
from tenorite.ops.gemm import backward, pipelined, scaling
from tenorite.ops.gemm.costs import MMA
from tenorite.ops.gemm.planner import plan_product
from tenorite.ops.gemm.tiling import count_tiles
from tenorite.ops.gemm.units import choose_unit
from tenorite.ops.plans import Passed, Schedule, View
from tenorite.ops.type_aliases import Epilogue, Function, Shape
from tenorite.runtime.torch_private import torch_module
from tenorite.types.core import BF16, F8E4M3FN, F8E5M2, F32, F64, I8, I32, I64, U8

_FLOAT8, _INT8 = (F8E4M3FN, F8E5M2), (I8, U8)
_OPERANDS = *host.FLOATS, *_FLOAT8, *_INT8
_Names = tuple[str, ...]


@recording.operator
def matmul(
    a: Any,
    b: Any,
    *,
    out: Any = None,
    epilogue: Epilogue = None,
    a_scale: Any = None,
    b_scale: Any = None,
) -> Any:
    """Return `a @ b`, as NumPy defines it. Floats accumulate in at least `f32`.

    The result has the operands' dtype, but is `i32` for 8-bit integers, and `bf16` for 8-bit floats
    or with a scale.

    out: where to write the result. It may be of another dtype.
    epilogue: a function `(value, row, column)` that computes each element from its scaled sum.
    a_scale: for 8-bit operands, a factor for all of `a`, or an array of one for each of its rows.
    b_scale: a factor for all of `b`, or an array of one for each of its columns.
    """
    a = host.check_array("matmul", "a", a, _OPERANDS)
    b = host.check_array("matmul", "b", b, _OPERANDS)
    if a.element is not b.element and {a.element, b.element} not in ({*_FLOAT8}, {*_INT8}):
        a, b = autocast(a), autocast(b)
        host.check_same_dtype("matmul", a, b)
    arrays, numbers = scaling.check(a, a_scale=a_scale, b_scale=b_scale)
    objects: list[Any] = []
    if epilogue is not None:
        epilogue = functions.prepare("matmul", "epilogue", epilogue, objects)
    inputs, shape = [a, b, *arrays.values()], _result_shape(a.shape, b.shape)
    sums, default, allowed = _result_types(a.element, bool(arrays or numbers))
    result = host.prepare_output("matmul", out, shape, inputs, allowed, default.dtype)
    names, operands = tuple(arrays), (*inputs, result)
    if recording.may_be_needed(operands, objects) and recording.can_carry_gradient(result):
        captured = [] if epilogue is None else Captures(epilogue, *_check(epilogue, sums)).tensors
        if recording.is_needed(operands, captured):
            record = partial(_record, epilogue)
            if a.element.size == 1:
                record = partial(_record_bytes, {"epilogue": epilogue, **numbers}, names, captured)
            return recording.run("matmul", record, inputs, result, captured)
    passed = numbers if epilogue is None else {"epilogue": epilogue, **numbers}
    try:
        planner = partial(
            _plan, None if epilogue is None else Passed("epilogue"), names, (*numbers,)
        )
        host.run("matmul", planner, inputs, [result], passed)
    except CompileError:
        # Type-check the epilogue alone, so that its fault is not reported as the kernel's.
        if epilogue is not None:
            _check(epilogue, sums)
        raise
    return result.value


def _result_types(operand: Any, is_scaled: bool) -> tuple[Any, Any, tuple[Any, ...]]:
    """Return the type of the sums, that of a new result, and those that `out` may have."""
    if operand.size > 1:
        return F64 if operand is F64 else F32, operand, host.FLOATS
    if operand.is_float or is_scaled:
        return F32, BF16, (*host.FLOATS, *_FLOAT8)
    return I32, I32, (I32, I64, *_INT8, *host.FLOATS)


def _check(epilogue: Function, sums: Any) -> tuple[Any, ...]:
    """Check that an epilogue gives a number, and return the dtypes of its arguments."""
    dtypes = sums.dtype, int, int
    functions.number_dtype("matmul", "epilogue(value, row, column)", epilogue, *dtypes)
    return dtypes


def autocast(x: host.Operand) -> host.Operand:
    """Convert a tensor as `torch.autocast` would for a product, if that is on."""
    if (tensor := x.arg.tensor) is None or x.element is F64 or x.element.size == 1:
        return x
    torch, kind = torch_module(), tensor.device.type
    if not torch.is_autocast_enabled(kind):
        return x
    return host.as_operand(x.arg.parameter, tensor.to(torch.get_autocast_dtype(kind)))


def _record(epilogue: Epilogue, target: Any, a: Any, b: Any) -> Any:
    """Multiply differentiably. An epilogue runs apart, as its gradient needs the accumulators."""
    if epilogue is None:
        forward = partial(matmul, a, b, out=target)
        return recording.with_backward(forward, matmul_backward, (a, b), "inputs")
    torch = torch_module()
    values = a.new_empty(target.shape, dtype=torch.promote_types(a.dtype, torch.float32))
    values = _record(None, values, a, b)
    m, n = a.shape[-2] if a.ndim > 1 else 1, b.shape[-1] if b.ndim > 1 else 1
    return backward.apply_epilogue(epilogue, values, target, m, n)


def _record_bytes(
    options: dict[str, Any], names: _Names, captured: list[Any], target: Any, *tensors: Any
) -> Any:
    a, b, *scales = tensors
    forward = partial(matmul, a, b, out=target, **options, **dict(zip(names, scales, strict=True)))
    what, remedy = "matmul of 8-bit operands", "convert them to bf16"
    return recording.with_no_backward(what, remedy, forward, [*tensors, *captured])


def matmul_backward(gradient: Any, needs: recording.Needs, a: Any, b: Any) -> tuple[Any, Any]:
    """Return the gradients of the tensors `a` and `b`, for a product with no epilogue."""
    return backward.products(matmul, gradient, needs, a, b)


def _result_shape(a: Shape, b: Shape) -> Shape:
    shapes = f"matmul: a has shape {a} and b has {b}"
    if not (a and b):
        raise LaunchError(f"{shapes}, but each needs an axis")
    if a[-1] != (inner := b[-2] if b[1:] else b[0]):
        raise LaunchError(f"{shapes}; their inner sizes, {a[-1]} and {inner}, must be equal")
    if (batch := broadcast_shapes(a[:-2], b[:-2])) is None:
        raise LaunchError(f"{shapes}; their leading axes do not broadcast")
    return *batch, *a[-2:-1], *b[1:][-1:]


def _plan(epilogue: Passed | None, names: _Names, numbers: _Names, schedule: Schedule) -> None:
    """`names` are those of the scales that are arrays, and `numbers` those of the others."""
    a, b, *arrays = schedule.inputs
    (c,) = schedule.results(_result_shape(a.shape, b.shape))
    if len(b.shape) == 1:
        b, c = b.with_new_axis(-1), c.with_new_axis(-1)
    if len(a.shape) == 1:
        a, c = a.with_new_axis(-2), c.with_new_axis(-2)
    scales = scaling.describe(names, numbers, arrays, c) if names or numbers else None
    unit, a, b = choose_unit(schedule, a, b)
    if unit is MMA and _suits_pipelined(schedule, a, b, c):
        plan_pipelined(schedule, a, b, c, epilogue)
    else:
        plan_product(schedule, a, b, c, epilogue, unit, scales)


def _suits_pipelined(schedule: Schedule, a: View, b: View, c: View) -> bool:
    """Return whether the hand-written kernel for `mma.sync` has enough large tiles to be faster."""
    *_, m, n = c.shape
    if m < pipelined.TILE_M or n < pipelined.TILE_N or c.element is F64:
        return False
    is_full = c.size >= pipelined.TILE_M * pipelined.TILE_N * schedule.device.multiprocessors
    return is_full and a.is_aligned and b.is_aligned


def plan_pipelined(schedule: Schedule, a: View, b: View, c: View, epilogue: Any) -> None:
    tile = pipelined.TILE_M, pipelined.TILE_N
    tile_k, stages = 64, 3
    if 2 * sum(tile) * tile_k * stages > schedule.device.max_shared_bytes:
        tile_k, stages = 32, 4
    args = a, b, c, epilogue, a.is_transposed, b.is_transposed, tile_k, stages
    schedule.launch(pipelined.gemm, count_tiles(c.shape, *tile), pipelined.THREADS, *args)
