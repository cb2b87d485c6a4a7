"""`tn.ops.softmax`, `tn.ops.layer_norm` and `tn.ops.rms_norm`."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tenorite.abi.strides import StridedLayout
from tenorite.errors import LaunchError
from tenorite.ops import host
from tenorite.ops.axes import WIDEST, merged
from tenorite.ops.host import FLOATS
from tenorite.ops.normalise import held, streamed
from tenorite.runtime.entry_point import entry_point

_USUAL_BYTES = 64
"""That a thread reads."""
_MOST_EACH = 32
"""Elements that a thread holds."""
_SHARING_THREADS, _MOST_THREADS = 128, 1024


@entry_point
def softmax(x: Any, *, out: Any = None) -> Any:
    """The softmax along the last axis, of `f32`, `f16` or `bf16`, computed in `f32`."""
    return _by_rows("softmax", held.softmax, streamed.softmax, x, out, {})


@entry_point
def layer_norm(x: Any, weight: Any, bias: Any, eps: float = 1e-5, *, out: Any = None) -> Any:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` along the last axis, computed in `f32`.

    `weight` and `bias` have a number for each column, or are None.
    """
    columns, eps = {"weight": weight, "bias": bias}, host.finite("layer_norm", "eps", eps)
    return _by_rows("layer_norm", held.layer_norm, streamed.layer_norm, x, out, columns, eps)


@entry_point
def rms_norm(x: Any, weight: Any, eps: float = 1e-5, *, out: Any = None) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight` along the last axis, computed in `f32`.

    `weight` has a number for each column, or is None.
    """
    eps = host.finite("rms_norm", "eps", eps)
    return _by_rows("rms_norm", held.rms_norm, streamed.rms_norm, x, out, {"weight": weight}, eps)


def _by_rows(
    op: str,
    kernel: Any,
    if_long: Callable[..., None],
    x: Any,
    out: Any,
    columns: dict[str, Any],
    *numbers: float,
) -> Any:
    inputs = [host.read(op, "x", x, FLOATS)]
    if not (shape := inputs[0].shape):
        raise LaunchError(f"{op}: x has no axis")
    for name, each in columns.items():
        if each is not None:
            inputs.append(host.read(op, name, each, FLOATS))
            if inputs[-1].shape != shape[-1:]:
                raise LaunchError(f"{op}: x has shape {shape}, but {name} has {inputs[-1].shape}")
    target = host.result(op, out, shape, inputs[:1], FLOATS)
    with host.Staged(op, inputs, [target], in_place=True) as ((source, *given), (written,)):
        present = iter(given)
        rest = [None if each is None else next(present).value for each in columns.values()]
        rest += map(np.float64, numbers)
        if plan := source.layout.size and _plan(source.layout, written.layout):
            arrays = source.view(plan.x), written.view(plan.out)
            kernel[plan.blocks, plan.threads](*arrays, *rest, plan.share)
        elif source.layout.size:
            if_long(source, written, *rest)
    return target.value


class _Plan(NamedTuple):
    x: StridedLayout
    out: StridedLayout
    blocks: int
    threads: int
    share: held.Share


@lru_cache(maxsize=1024)
def _plan(x: StridedLayout, out: StridedLayout) -> _Plan | None:
    """None if a row is too long for a block's registers."""
    *outer, length = x.shape
    if length > _MOST_EACH * _MOST_THREADS:
        return None
    x, out = merged([x, out], range(len(outer)), [len(outer)])
    width = math.gcd(length, WIDEST // x.element.size) if x.strides[-1] == 1 else 1
    lanes = min(1 << (-(-length * x.element.size // _USUAL_BYTES) - 1).bit_length(), _MOST_THREADS)
    # A short row's own threads should still read whole sectors.
    lanes = max(lanes, min(1 << (length // width - 1).bit_length(), 32))
    # Only rows that need no barrier share a block.
    threads = lanes if lanes > 32 else _SHARING_THREADS
    share = held.Share(lanes, -(-length // (lanes * width)), width)
    return _Plan(x, out, -(-math.prod(outer) // (threads // lanes)), threads, share)
