"""`tn.ops.softmax`, `tn.ops.layer_norm` and `tn.ops.rms_norm`, which normalise rows."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tenorite import cdiv
from tenorite.abi.strides import StridedLayout
from tenorite.errors import LaunchError
from tenorite.ops import host
from tenorite.ops.axes import MAX_ACCESS_BYTES, merge_axes, next_power_of_2
from tenorite.ops.normalise import in_registers, streamed
from tenorite.runtime.entry_point import entry_point

_TARGET_THREAD_BYTES = 64
"""How much of a row one thread should read."""
_MAX_THREAD_ELEMENTS, _MAX_THREADS = 32, 1024
_MULTI_ROW_THREADS = 128
"""The size of a block that takes several rows."""


@entry_point
def softmax(x: Any, *, out: Any = None) -> Any:
    """Return the softmax along the last axis, of `f32`, `f16` or `bf16`, computed in `f32`."""
    return _normalise_rows("softmax", x, out, {})


@entry_point
def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5, *, out: Any = None) -> Any:
    """Return `(x - mean) / sqrt(variance + eps) * weight + bias` along the last axis.

    It is computed in `f32`. `weight` and `bias` have a number for each column, or are None.
    """
    return _normalise_rows("layer_norm", x, out, {"weight": weight, "bias": bias}, eps)


@entry_point
def rms_norm(x: Any, weight: Any, eps: float = 1e-5, *, out: Any = None) -> Any:
    """Return `x / sqrt(mean(x * x) + eps) * weight` along the last axis.

    It is computed in `f32`. `weight` has a number for each column, or is None.
    """
    return _normalise_rows("rms_norm", x, out, {"weight": weight}, eps)


def _normalise_rows(op_name: str, x: Any, out: Any, affine: dict[str, Any], *eps: float) -> Any:
    """Run the implementation called `op_name`: the one in registers, unless the rows are too long.

    `affine` has the optional arrays with a number for each column, by name.
    """
    scalars = [np.float64(host.check_finite(op_name, "eps", value)) for value in eps]
    inputs = [host.check_array(op_name, "x", x, host.FLOATS)]
    if not (shape := inputs[0].shape):
        raise LaunchError(f"{op_name}: x has no axis")
    for name, array in affine.items():
        if array is not None:
            inputs.append(operand := host.check_array(op_name, name, array, host.FLOATS))
            if operand.shape != shape[-1:]:
                raise LaunchError(f"{op_name}: x has shape {shape}, but {name} has {operand.shape}")
    result = host.prepare_output(op_name, out, shape, inputs[:1], host.FLOATS)
    with host.Staged(op_name, inputs, [result], in_place=True) as ((x, *staged), (target,)):
        args = [None if array is None else staged.pop(0).value for array in affine.values()]
        if plan := x.layout.size and _plan(x.layout, target.layout):
            launch = getattr(in_registers, op_name)[plan.blocks, plan.threads]
            launch(x.view(plan.x), target.view(plan.out), *args, *scalars, plan.partition)
        elif x.layout.size:
            getattr(streamed, op_name)(x, target, *args, *scalars)
    return result.value


class _Plan(NamedTuple):
    x: StridedLayout
    out: StridedLayout
    blocks: int
    threads: int
    partition: in_registers.RowPartition


@lru_cache(maxsize=1024)
def _plan(x: StridedLayout, out: StridedLayout) -> _Plan | None:
    """Divide the rows among threads. Return None if a row is too long for a block's registers."""
    *outer, length = x.shape
    if length > _MAX_THREAD_ELEMENTS * _MAX_THREADS:
        return None
    x, out = merge_axes([x, out], range(len(outer)), [len(outer)])
    width = math.gcd(length, MAX_ACCESS_BYTES // x.element.size) if x.strides[-1] == 1 else 1
    lanes = min(next_power_of_2(cdiv(length * x.element.size, _TARGET_THREAD_BYTES)), _MAX_THREADS)
    # The threads of a short row should still read whole 32-byte sectors.
    lanes = max(lanes, min(next_power_of_2(length // width), 32))
    # Only rows that fit in a warp, and so need no barrier, share a block.
    threads = lanes if lanes > 32 else _MULTI_ROW_THREADS
    partition = in_registers.RowPartition(lanes, cdiv(length, lanes * width), width)
    return _Plan(x, out, cdiv(math.prod(outer), threads // lanes), threads, partition)
