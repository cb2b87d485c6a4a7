"""`tn.ops.attention`: checks its arguments, and picks one of two kernels."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tenorite.errors import LaunchError
from tenorite.ops import host
from tenorite.ops.flash import pipelined, warp_specialised
from tenorite.ops.flash.softmax import ROWS, Scale
from tenorite.ops.plans import Limits, Placement, Plan
from tenorite.runtime.entry_point import entry_point
from tenorite.types.core import BF16, F16, F32

_HALVES, _DIMS = (F16, BF16), (64, 128)


@entry_point
def attention(
    q: Any, k: Any, v: Any, *, causal: bool = False, scale: float | None = None, out: Any = None
) -> Any:
    """`softmax(scale * q @ k.T) @ v`, for arrays of shape (batch, heads, length, dim).

    causal: query `i` sees only keys 0 to `i`.
    scale: by default `dim ** -0.5`.
    out: where to write the result, which has the shape of `q`. It may also be of `f32`.
    """
    named = ("q", q), ("k", k), ("v", v)
    inputs = [host.read("attention", name, each, _HALVES) for name, each in named]
    host.same_dtype("attention", *inputs)
    _check_shapes(*(each.shape for each in inputs))
    causal = host.flag("attention", "causal", causal)
    factor = _scale(inputs[0].shape[-1] ** -0.5 if scale is None else scale)
    target = host.result("attention", out, inputs[0].shape, inputs, (*_HALVES, F32))
    with host.Staged("attention", inputs, [target]) as (sources, targets):
        host.launch(partial(_choose, causal), sources + targets, factor)
    return target.value


@lru_cache(maxsize=1024)
def _check_shapes(q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...]) -> None:
    shapes = f"attention: q has shape {q}, k has {k} and v has {v}"
    if not len(q) == len(k) == len(v) == 4:
        raise LaunchError(f"{shapes}, but each must be (batch, heads, length, dim)")
    if k != v or (q[0], q[3]) != (k[0], k[3]):
        raise LaunchError(f"{shapes}; k and v need one shape, with the batch and the dim of q")
    if q[1] != k[1] and (not k[1] or q[1] % k[1]):
        raise LaunchError(f"{shapes}; the heads of q must be a multiple of those of k")
    if q[3] not in _DIMS:
        can_pad = 0 < q[3] < _DIMS[-1]
        hint = f"; pad q, k and v with zeros, and pass scale={q[3]} ** -0.5 to keep the default"
        raise LaunchError(f"{shapes}, but dim must be 64 or 128{hint * can_pad}")


def _scale(given: Any) -> Scale:
    for_exp2 = np.float32(host.finite("attention", "scale", given) * math.log2(math.e))
    return Scale(None, for_exp2) if for_exp2 > 0 else Scale(for_exp2, np.float32(1))


@lru_cache(maxsize=1024)
def _choose(causal: bool, limits: Limits, *arrays: Placement) -> Plan:
    if limits.capability < 80:
        raise LaunchError(f"attention needs sm_80, but this GPU is sm_{limits.capability}")
    *inputs, out = arrays
    batch, heads, length, dim = out.shape
    tiles = batch * heads * -(-length // ROWS)
    if limits.capability == 90 and all(each.suits_tma() for each in inputs):
        # Causal tiles differ in length, which the GPU's own scheduler evens out best.
        blocks = tiles if causal else min(tiles, limits.multiprocessors)
        launch = warp_specialised.attend[blocks, warp_specialised.THREADS]
        return Plan(launch, (causal, dim, out.takes_tma_stores))
    aligned = all(each.is_aligned and not each.is_transposed for each in inputs)
    return Plan(pipelined.attend[tiles, pipelined.THREADS], (causal, dim, aligned))
