"""`tn.ops.attention`: checks its arguments, and picks one of two FlashAttention kernels."""

import math
from functools import partial
from typing import Any

import tenorite as tn
from tenorite.errors import LaunchError
from tenorite.ops import host, recording
from tenorite.ops.flash import pipelined, warp_specialised
from tenorite.ops.flash.softmax import TILE_QUERIES, Scale
from tenorite.ops.plans import Schedule
from tenorite.ops.type_aliases import Shape
from tenorite.types.core import BF16, F16, F32


@recording.operator
def attention(
    q: Any, k: Any, v: Any, *, causal: bool = False, scale: float | None = None, out: Any = None
) -> Any:
    """Return `softmax(scale * q @ k.T) @ v`, for arrays of shape (batch, heads, length, dim).

    causal: query `i` sees only keys 0 to `i`.
    scale: by default `dim ** -0.5`.
    out: where to write the result, which has the shape of `q`. It may also be of `f32`.
    """
    inputs = [host.check_array("attention", *pair, (F16, BF16)) for pair in zip("qkv", (q, k, v))]
    host.check_same_dtype("attention", *inputs)
    _check_shapes(*[x.shape for x in inputs])
    shape, causal = inputs[0].shape, host.check_flag("attention", "causal", causal)
    scale = None if scale is None else host.check_finite("attention", "scale", scale)
    result = host.prepare_output("attention", out, shape, inputs, (F16, BF16, F32))
    if recording.is_needed([*inputs, result]) and recording.can_carry_gradient(result):
        return recording.run("attention", partial(_record, causal, scale), inputs, result)
    host.run("attention", partial(_plan, causal, scale), inputs, [result])
    return result.value


def _record(causal: bool, scale: float | None, target: Any, *tensors: Any) -> Any:
    forward = partial(attention, *tensors, causal=causal, scale=scale, out=target)
    remedy = "write it as a tile kernel, use torch's scaled_dot_product_attention"
    return recording.with_no_backward("tn.ops.attention", remedy, forward, tensors)


def _check_shapes(q: Shape, k: Shape, v: Shape) -> None:
    shapes = f"attention: q has shape {q}, k has {k} and v has {v}"
    if not len(q) == len(k) == len(v) == 4:
        raise LaunchError(f"{shapes}, but each must be (batch, heads, length, dim)")
    batch, heads, _, dim = q
    if k != v or (batch, dim) != (k[0], k[3]):
        raise LaunchError(f"{shapes}; k and v need one shape, with the batch and the dim of q")
    if heads != k[1] and (not k[1] or heads % k[1]):
        raise LaunchError(f"{shapes}; the heads of q must be a multiple of those of k")
    if dim not in (64, 128):
        hint = f"; pad q, k and v with zeros, and pass scale={dim} ** -0.5 to keep the default"
        raise LaunchError(f"{shapes}, but dim must be 64 or 128{hint if 0 < dim < 128 else ''}")


def _split_scale(scale: float) -> Scale:
    for_exp2 = tn.f32(scale * math.log2(math.e))
    return Scale(None, for_exp2) if for_exp2 > 0 else Scale(for_exp2, tn.f32(1))


def _plan(causal: bool, scale: float | None, schedule: Schedule) -> None:
    inputs, device = schedule.inputs, schedule.device
    if device.capability < 80:
        raise LaunchError(f"attention needs sm_80, but this GPU is sm_{device.capability}")
    _check_shapes(*[x.shape for x in inputs])
    (out,) = schedule.results(inputs[0].shape)
    batch, heads, length, _ = out.shape
    dim = 64 if out.shape[-1] == 64 else 128
    tiles = batch * heads * tn.cdiv(length, TILE_QUERIES)
    args = *inputs, out, _split_scale(dim**-0.5 if scale is None else scale), causal, dim
    if device.capability == 90 and all(x.suits_tma() for x in inputs):
        # Blocks are persistent, unless the attention is causal. Tiles then differ in length, which
        # the GPU's own scheduler balances best.
        blocks = tiles if causal else min(tiles, device.multiprocessors)
        kernel, threads = warp_specialised.attend, warp_specialised.THREADS
        schedule.launch(kernel, blocks, threads, *args, out.suits_tma_epilogue)
    else:
        aligned = all(x.is_aligned and not x.is_transposed for x in inputs)
        schedule.launch(pipelined.attend, tiles, pipelined.THREADS, *args, aligned)
