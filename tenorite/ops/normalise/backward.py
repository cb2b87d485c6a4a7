"""The gradients of softmax and the norms, on torch's tensors.

Under `create_graph=True` they are composed of torch's operations, which it can differentiate again.
"""

from functools import partial
from itertools import compress
from typing import Any

from tenorite.ops import host, recording, row_tiles
from tenorite.ops.normalise import exponentials, moments
from tenorite.ops.plans import Schedule, View
from tenorite.ops.reducing import tiled
from tenorite.runtime.torch_private import torch_module

_THREAD_BYTES = 64
"""The bytes of a thread's elements of one array, once they are widened."""
_SOFTMAX_THREADS, _NORM_THREADS = 1024, 512
"""The threads of the longest tile. Those of a norm need more registers."""
_NORM_REGISTERS = 128
"""With no more, `_NORM_THREADS` fit a multiprocessor, and a norm's blocks all run at once."""


def softmax_backward(gradient: Any, result: Any, dtype: Any) -> Any:
    """Return the gradient of softmax's input, which is of `dtype`."""
    if recording.is_differentiated_again():
        weights, gradient = (x.to(_accumulator(result.dtype, dtype)) for x in (result, gradient))
        return (weights * (gradient - (weights * gradient).sum(-1, keepdim=True))).to(dtype)
    return _softmax_gradient(result, gradient, out=result.new_empty(result.shape, dtype=dtype))


@recording.inner_operator
def _softmax_gradient(y: Any, dy: Any, *, out: Any) -> Any:
    inputs = [host.as_operand("y", y), host.as_operand("dy", dy)]
    host.run("softmax", _plan_softmax, inputs, [host.as_operand("out", out)])
    return out


def _plan_softmax(schedule: Schedule) -> None:
    real = row_tiles.accumulator_for(schedule.given)
    y, dy, dx = row_tiles.as_rows(*schedule.given)
    tiling = row_tiles.choose_resident_tiling(
        schedule, y.shape, _THREAD_BYTES // real.size, _SOFTMAX_THREADS
    )
    y, dy = (row_tiles.coalesced(schedule, view, tiling) for view in (y, dy))
    summary_of, merge = exponentials.Products(real.dtype.type), exponentials.merge_products
    summaries = row_tiles.add_summaries(schedule, summary_of, merge, [y, dy], [real], tiling)
    args = y, dy, dx, summaries, real.dtype.type
    tiling.launch(schedule, exponentials.softmax_gradient, y.shape, *args)


def norm_backward(
    gradient: Any, needs: recording.Needs, x: Any, weight: Any, bias: Any, eps: float, centred: bool
) -> tuple[Any, ...]:
    """Return the gradients of `x`, `weight` and `bias`. `centred` is false for an RMS norm."""
    inputs = x, weight, bias
    if x.numel() and not recording.is_differentiated_again():
        found = iter(_norm_gradients(x, gradient, weight, bias, tuple(needs), eps, centred))
        return tuple(next(found) if is_needed else None for is_needed in needs)
    if x.numel():
        real = _accumulator(*[tensor.dtype for tensor in (gradient, *inputs) if tensor is not None])
        parts = _compose_norm(gradient.to(real), x, weight, eps, centred)
    else:
        parts = [x.new_zeros(shape) for shape in (x.shape, x.shape[-1:], x.shape[-1:])]
    results = zip(parts, inputs, needs)
    return tuple(part.to(like.dtype) if is_needed else None for part, like, is_needed in results)


@recording.inner_operator
def _norm_gradients(
    x: Any, dy: Any, weight: Any, bias: Any, needs: recording.Needs, eps: float, centred: bool
) -> tuple[Any, ...]:
    """Return those of the gradients of `x`, `weight` and `bias` that are needed."""
    named = {"x": x, "weight": weight, "bias": bias, "dy": dy}
    inputs = {name: host.as_operand(name, v) for name, v in named.items() if v is not None}
    results = [inputs[name].new_result(inputs[name].shape) for name in compress(named, needs)]
    planner = partial(_plan_norm, [*inputs], needs, eps, centred)
    host.run("the norm's gradient", planner, [*inputs.values()], results)
    return tuple(result.value for result in results)


def _plan_norm(
    names: list[str], needs: recording.Needs, eps: float, centred: bool, schedule: Schedule
) -> None:
    inputs = dict(zip(names, schedule.inputs, strict=True))
    wanted = [*compress(("x", "weight", "bias"), needs)]
    results = dict(zip(wanted, schedule.results(*[inputs[name].shape for name in wanted])))
    real, weight = row_tiles.accumulator_for(schedule.inputs), inputs.get("weight")
    x, dy, dx = row_tiles.as_rows(inputs["x"], inputs["dy"], results.get("x", inputs["x"]))
    # Rows that share a block also share a warp, so that summing their columns needs no barrier.
    elements = _THREAD_BYTES // real.size
    tiling = row_tiles.choose_tiling(schedule, x.shape, elements, _NORM_THREADS, min_threads=32)
    x, dy = (row_tiles.coalesced(schedule, view, tiling) for view in (x, dy))
    norm, fields = moments.Norm.with_eps(eps, centred, real.dtype.type), moments.BACKWARD_FIELDS
    summaries = row_tiles.add_summaries(
        schedule, norm, moments.merge_moments, [x, dy, weight], [real] * fields, tiling
    )
    resident = schedule.device.multiprocessors * _NORM_THREADS // (32 * tiling.warps)
    chunks = tiling.chunks(x.shape)
    stripes = min(tiling.groups(x.shape), max(resident // chunks, 1))
    sums: dict[str, View] = {
        name: schedule.allocate(real, (stripes, x.shape[-1])) for name in wanted if name != "x"
    }
    args = x, dy, weight, dx if needs[0] else None, sums.get("weight"), sums.get("bias"), summaries
    options = {"warps": tiling.warps, "max_registers": _NORM_REGISTERS}
    schedule.launch_tiles(moments.norm_gradients, (chunks, stripes), *args, norm, tiling, **options)
    for name, rows in sums.items():
        tiled.add_passes(schedule, tiled.Sum(None, real.dtype.type), rows, (0,), results[name])


def _compose_norm(gradient: Any, x: Any, weight: Any, eps: float, centred: bool) -> list[Any]:
    def centre(values: Any) -> Any:
        return values - values.mean(-1, keepdim=True) if centred else values

    def column_sums(values: Any) -> Any:
        return values.reshape(-1, values.shape[-1]).sum(0)

    # The square of any `f32` fits `f64`.
    values = centre(x.double())
    rstd = ((values * values).mean(-1, keepdim=True) + eps).rsqrt()
    normal, scaled = values * rstd, gradient if weight is None else gradient * weight
    dx = (centre(scaled) - normal * (scaled * normal).mean(-1, keepdim=True)) * rstd
    return [dx, column_sums(gradient * normal), column_sums(gradient)]


def _accumulator(*dtypes: Any) -> Any:
    torch = torch_module()
    return torch.float64 if torch.float64 in dtypes else torch.float32
