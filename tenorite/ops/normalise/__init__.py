"""`tn.ops.softmax`, `tn.ops.layer_norm` and `tn.ops.rms_norm`, which normalise rows."""

from functools import partial
from itertools import compress
from typing import Any

from tenorite.errors import LaunchError
from tenorite.ops import host, recording, row_tiles
from tenorite.ops.normalise import exponentials, moments
from tenorite.ops.normalise.backward import norm_backward, softmax_backward
from tenorite.ops.plans import Schedule, View
from tenorite.ops.row_tiles import Tiling
from tenorite.ops.type_aliases import Function, Shape
from tenorite.types.core import Scalar

_THREAD_BYTES, _MAX_THREADS = 128, 1024
"""The bytes of a thread's elements once they are widened, and the threads of the longest tile."""
_REGISTERS = 64
"""With no more, 1,024 threads fit a multiprocessor."""


@recording.operator
def softmax(x: Any, *, out: Any = None) -> Any:
    """Return the softmax along the last axis, computed in `f32`, or in `f64` for `f64`."""
    return _normalise_rows("softmax", x, out, {})


@recording.operator
def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5, *, out: Any = None) -> Any:
    """Return `(x - mean) / sqrt(variance + eps) * weight + bias` along the last axis.

    `weight` and `bias` have a number for each column, or are None. It is computed in at least
    `f32`.
    """
    return _normalise_rows("layer_norm", x, out, {"weight": weight, "bias": bias}, eps)


@recording.operator
def rms_norm(x: Any, weight: Any, eps: float = 1e-5, *, out: Any = None) -> Any:
    """Return `x / sqrt(mean(x * x) + eps) * weight` along the last axis.

    It is computed in at least `f32`. `weight` has a number for each column, or is None.
    """
    return _normalise_rows("rms_norm", x, out, {"weight": weight}, eps)


_OPERATORS: dict[str, Function] = {f.__name__: f for f in (softmax, layer_norm, rms_norm)}


def _normalise_rows(op_name: str, x: Any, out: Any, affine: dict[str, Any], *eps: float) -> Any:
    """Run the operator `op_name`. `affine` has the optional arrays for the columns, by name."""
    scalars = [host.check_finite(op_name, "eps", value) for value in eps]
    inputs = [host.check_array(op_name, "x", x, host.FLOATS)]
    given = {name: array is not None for name, array in affine.items()}
    names = [name for name in affine if given[name]]
    inputs += [host.check_array(op_name, name, affine[name], host.FLOATS) for name in names]
    shape = _result_shape(op_name, given, *[x.shape for x in inputs])
    result = host.prepare_output(op_name, out, shape, inputs[:1], host.FLOATS)
    if recording.is_needed([*inputs, result]) and recording.can_carry_gradient(result):
        return recording.run(op_name, partial(_record, op_name, given, scalars), inputs, result)
    host.run(op_name, partial(_plan, op_name, given, scalars), inputs, [result], in_place=True)
    return result.value


def _result_shape(op_name: str, given: dict[str, bool], x: Shape, *others: Shape) -> Shape:
    if not x:
        raise LaunchError(f"{op_name}: x has no axis")
    for name, shape in zip(compress(given, given.values()), others):
        if shape != x[-1:]:
            raise LaunchError(f"{op_name}: x has shape {x}, but {name} has {shape}")
    return x


def _record(
    op_name: str, given: dict[str, bool], eps: list[float], target: Any, x: Any, *tensors: Any
) -> Any:
    """Normalise differentiably. `given` says which of the weight and the bias are in `tensors`."""
    remaining, dtype = iter(tensors), x.dtype
    affine = {name: next(remaining) if is_given else None for name, is_given in given.items()}
    forward = partial(_OPERATORS[op_name], x, *affine.values(), *eps, out=target)
    if op_name == "softmax":
        return recording.with_backward(
            forward, lambda gradient, _, y: [softmax_backward(gradient, y, dtype)], [x], "result"
        )
    backward = partial(norm_backward, eps=eps[0], centred=op_name == "layer_norm")
    inputs = x, affine["weight"], affine.get("bias")
    return recording.with_backward(forward, backward, inputs, "inputs")


def _plan(op_name: str, given: dict[str, bool], eps: list[float], schedule: Schedule) -> None:
    x, *arrays = schedule.inputs
    (out,) = schedule.results(_result_shape(op_name, given, *[x.shape for x in schedule.inputs]))
    real = row_tiles.accumulator_for(schedule.given)
    x, out = row_tiles.as_rows(x, out)
    # A norm of misaligned rows needs too many registers to wait for a cluster.
    is_resident = op_name == "softmax" or x.shape[-1] % 8 == 0
    choose = row_tiles.choose_resident_tiling if is_resident else row_tiles.choose_tiling
    tiling = choose(schedule, x.shape, _THREAD_BYTES // real.size, _MAX_THREADS)
    x = row_tiles.coalesced(schedule, x, tiling)
    if op_name == "softmax":
        return _add_softmax(schedule, x, out, real, tiling)
    affine = {name: arrays.pop(0) for name in compress(given, given.values())}
    norm = moments.Norm.with_eps(eps[0], op_name == "layer_norm", real.dtype.type)
    summaries = row_tiles.add_summaries(
        schedule, norm, moments.merge_moments, [x], [real] * moments.FORWARD_FIELDS, tiling
    )
    args = x, affine.get("weight"), affine.get("bias"), out, summaries, norm
    # A chunk's weight and bias are loaded early, and fit beside it only as pairs of 16 bits.
    is_tight = tiling.width and len(affine) == 2 and (x.element.size > 2 or x.shape[-1] % 8)
    registers = 2 * _REGISTERS if is_tight else _REGISTERS
    tiling.launch(schedule, moments.normalise, x.shape, *args, max_registers=registers)


def _add_softmax(schedule: Schedule, x: View, out: View, real: Scalar, tiling: Tiling) -> None:
    # The error of the fast exponential is far below the precision of a 16-bit result.
    fastmath, dtype = out.element.size == 2, real.dtype.type
    summary_of, merge = exponentials.Exponentials(dtype), exponentials.merge_exponentials
    summaries = row_tiles.add_summaries(
        schedule, summary_of, merge, [x], [real] * 2, tiling, fastmath=fastmath
    )
    args, options = (x, out, summaries, dtype), {"fastmath": fastmath, "max_registers": _REGISTERS}
    tiling.launch(schedule, exponentials.softmax, x.shape, *args, **options)
