"""`tn.ops.cross_entropy`.

The forward pass keeps two numbers for each row, and for a mean the count of its targets, so the
backward pass is elementwise.
"""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tenorite.errors import LaunchError
from tenorite.ops import host, recording, row_tiles
from tenorite.ops.host import Operand
from tenorite.ops.losses import kernels
from tenorite.ops.plans import Schedule, View
from tenorite.ops.row_tiles import Tiling
from tenorite.ops.type_aliases import Shape
from tenorite.runtime.torch_private import torch_module
from tenorite.types.core import F32, F64, SIZED, Scalar

_INTEGERS = tuple(element for element in SIZED if element.kind in ("i", "u"))
_REDUCTIONS = "mean", "sum", "none"
_THREAD_BYTES, _MAX_THREADS = 128, 256
_MERGING = Tiling(16, None, 4)
"""The tiling of the kernel that finishes rows whose chunks have been summarised."""


class Options(NamedTuple):
    reduction: str = "mean"
    ignore_index: int = -100
    label_smoothing: float = 0.0

    def shapes(self, rows: Shape) -> list[Shape]:
        """Return the shapes of the loss, and of what the backward pass needs."""
        loss = rows if self.reduction == "none" else ()
        return [loss, (*rows, 2), *[(1,)] * (self.reduction == "mean")]

    def constants(self, real: Scalar) -> kernels.Loss:
        smoothing = real.dtype.type(self.label_smoothing) if self.label_smoothing else None
        return kernels.Loss(self.ignore_index, smoothing, real.dtype.type)


@recording.operator
def cross_entropy(
    logits: Any,
    targets: Any,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    """Return `-log(softmax(logits))` at each target class, along the last axis, as torch does.

    The loss has the dtype of the logits, and is computed in at least `f32`.

    reduction: "mean" over the targets that are not ignored, "sum", or "none".
    ignore_index: a target whose row has no loss and no gradient.
    label_smoothing: the share of each target that is spread evenly over the classes.
    """
    inputs, options = _check(logits, targets, Options(reduction, ignore_index, label_smoothing))
    if recording.is_needed(inputs):
        return _record(inputs, options)[0]
    loss = _placed(inputs).new_result(options.shapes(inputs[1].shape)[0], inputs[0].element.dtype)
    host.run("cross_entropy", partial(_plan, options, False), inputs, [loss])
    return loss.value


def with_statistics(logits: Any, targets: Any, **options: Any) -> tuple[Any, ...]:
    """Return the loss, and then the arrays that `cross_entropy_backward` needs."""
    inputs, checked = _check(logits, targets, Options(**options))
    if recording.is_needed(inputs):
        return _record(inputs, checked)
    return _forward(logits, targets, *checked)


def _check(logits: Any, targets: Any, options: Options) -> tuple[list[Operand], Options]:
    inputs = [
        host.check_array("cross_entropy", "logits", logits, host.FLOATS),
        host.check_array("cross_entropy", "targets", targets, _INTEGERS),
    ]
    _check_shapes(inputs[0].shape, inputs[1].shape)
    reduction, ignored, smoothing = options
    if not (isinstance(reduction, str) and reduction in _REDUCTIONS):
        message = f'reduction must be "mean", "sum" or "none", not {reduction!r}'
        raise LaunchError(f"cross_entropy: {message}")
    if not (isinstance(ignored, int | np.integer) and -(2**63) <= ignored < 2**63):
        raise LaunchError(f"cross_entropy: ignore_index must be a 64-bit integer, not {ignored!r}")
    smoothing = host.check_finite("cross_entropy", "label_smoothing", smoothing)
    if not 0 <= smoothing <= 1:
        raise LaunchError(f"cross_entropy: label_smoothing must be from 0 to 1, not {smoothing}")
    return inputs, Options(reduction, operator.index(ignored), smoothing)


def _check_shapes(logits: Shape, targets: Shape) -> None:
    if not logits:
        raise LaunchError("cross_entropy: logits has no axis")
    if targets != logits[:-1]:
        raise LaunchError(
            f"cross_entropy: logits has shape {logits}, with the classes last, so targets must "
            f"have {logits[:-1]}, not {targets}"
        )


def _placed(inputs: list[Operand]) -> Operand:
    """Return the input whose library and device the results take."""
    return next((x for x in inputs if x.arg.device), inputs[0])


def _record(inputs: list[Operand], options: Options) -> tuple[Any, ...]:
    logits, targets = recording.as_tensors(inputs)
    loss, *saved = _forward(logits.detach(), targets, *options)

    def backward(gradient: Any, needs: recording.Needs, *tensors: Any) -> list[Any]:
        return [cross_entropy_backward(gradient, options, *tensors), *[None] * len(tensors[1:])]

    tensors = logits, targets, *saved
    return recording.with_backward(lambda: loss, backward, tensors, "inputs"), *saved


@recording.inner_operator
def _forward(
    logits: Any, targets: Any, reduction: str, ignore_index: int, label_smoothing: float
) -> tuple[Any, ...]:
    inputs = [host.as_operand("logits", logits), host.as_operand("targets", targets)]
    options, element = Options(reduction, ignore_index, label_smoothing), inputs[0].element
    shape, *others = options.shapes(inputs[1].shape)
    real = (F64 if element is F64 else F32).dtype
    results = [inputs[0].new_result(shape), *(inputs[0].new_result(s, real) for s in others)]
    host.run("cross_entropy", partial(_plan, options, True), inputs, results)
    return tuple(result.value for result in results)


def _plan(options: Options, keeps_statistics: bool, schedule: Schedule) -> None:
    logits, targets = schedule.inputs
    _check_shapes(logits.shape, targets.shape)
    real, shapes = row_tiles.accumulator_for([logits]), options.shapes(targets.shape)
    if keeps_statistics:
        out, statistics, *divisors = schedule.results(*shapes)
    else:
        (out,) = schedule.results(shapes[0])
        statistics, *divisors = (schedule.allocate(real, shape) for shape in shapes[1:])
    losses = [_as_column(out)] * (options.reduction == "none")
    logits, targets, statistics, *losses = row_tiles.as_rows(
        logits, _as_column(targets), statistics, *losses
    )
    # The error of the fast exponential is far below the precision of 16-bit logits.
    loss, fastmath = options.constants(real), logits.element.size == 2
    tiling = _choose_tiling(schedule, logits, real)
    logits = row_tiles.coalesced(schedule, logits, tiling)
    fields = [real] * (2 if loss.smoothing is None else 4)
    summaries = row_tiles.add_summaries(
        schedule, loss, kernels.merge, [logits], fields, tiling, fastmath=fastmath
    )
    tiling = _MERGING if summaries else tiling
    sums = None if losses else schedule.allocate(real, (2, tiling.groups(logits.shape)))
    args = logits, targets, statistics, next(iter(losses), None), sums, summaries, loss
    tiling.launch(schedule, kernels.row_losses, logits.shape, *args, fastmath=fastmath)
    if sums:
        divisor = next(iter(divisors), None)
        schedule.launch_tiles(kernels.total_loss, (1,), sums, _as_column(out), divisor)


def _as_column(view: View) -> View:
    return view.with_axes((*view.shape, 1), (*view.strides, 1))


def _choose_tiling(schedule: Schedule, logits: View, real: Scalar) -> Tiling:
    return row_tiles.choose_tiling(schedule, logits.shape, _THREAD_BYTES // real.size, _MAX_THREADS)


def cross_entropy_backward(
    gradient: Any, options: Options, logits: Any, targets: Any, statistics: Any, divisor: Any = None
) -> Any:
    """Return the gradient of the logits, from the tensors that `with_statistics` has given."""
    if not recording.is_differentiated_again():
        return _gradient(logits, targets, statistics, gradient, divisor, *options[1:])
    torch, (_, ignored, smoothing), classes = torch_module(), options, logits.shape[-1]
    labels, seed = targets.long()[..., None], gradient.to(statistics.dtype)[..., None]
    counts = labels != ignored
    seed = (seed if divisor is None else seed / counts.sum().clamp(min=1)) * counts
    chosen = (torch.arange(classes, device=logits.device) == labels).to(seed.dtype)
    wanted = chosen * (1 - smoothing) + smoothing / max(classes, 1)
    return ((logits.to(seed.dtype).softmax(-1) - wanted) * seed).to(logits.dtype)


@recording.inner_operator
def _gradient(
    logits: Any,
    targets: Any,
    statistics: Any,
    seeds: Any,
    divisor: Any,
    ignore_index: int,
    label_smoothing: float,
) -> Any:
    names = "logits", "targets", "statistics", "seeds", "divisor"
    named = zip(names, (logits, targets, statistics, seeds, divisor), strict=True)
    inputs = [host.as_operand(name, x) for name, x in named if x is not None]
    options = Options(ignore_index=ignore_index, label_smoothing=label_smoothing)
    result = inputs[0].new_result(inputs[0].shape)
    host.run("cross_entropy", partial(_plan_gradient, options), inputs, [result])
    return result.value


def _plan_gradient(options: Options, schedule: Schedule) -> None:
    logits, targets, statistics, seeds, *divisors = schedule.inputs
    real, seeds = row_tiles.accumulator_for([logits]), seeds.broadcast(targets.shape)
    logits, *others = row_tiles.as_rows(
        logits, _as_column(targets), statistics, _as_column(seeds), *schedule.results(logits.shape)
    )
    tiling, fastmath = _choose_tiling(schedule, logits, real), logits.element.size == 2
    logits = row_tiles.coalesced(schedule, logits, tiling)
    args = logits, *others, next(iter(divisors), None), options.constants(real)
    tiling.launch(schedule, kernels.gradient, logits.shape, *args, fastmath=fastmath)
