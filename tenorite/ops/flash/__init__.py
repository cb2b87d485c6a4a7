"""`tn.ops.attention`, by FlashAttention: the scores come a tile at a time, and are never stored.

arguments, planning   check a call, and describe it as the `Problem` that all the kernels take
forward, costs        choose between `tiled` and `warp_specialised`, the kernels for many queries
decoding              plans `decoding_kernels`, which take few queries
backward              plans `backward_kernels`, which compute the gradients
blocks, intervals     list the blocks of a mask that a kernel must visit
unpaging              copies the keys and values out of small pages
exact                 recomputes the rare queries that the tensor cores get wrong
gradients             records a call for torch's autograd
"""

from functools import partial
from typing import Any, Literal

from tenorite.errors import LaunchError
from tenorite.ops import host, recording
from tenorite.ops.flash import arguments, decoding, forward, gradients
from tenorite.ops.flash.backward import attention_backward
from tenorite.ops.flash.planning import Settings, describe, result_order
from tenorite.ops.plans import Schedule
from tenorite.ops.type_aliases import Function
from tenorite.types.core import BF16, F16, F32


@recording.operator
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool | Literal["end"] = False,
    scale: float | None = None,
    mask: Any = None,
    score: Function | None = None,
    lengths: Any = None,
    query_lengths: Any = None,
    pages: Any = None,
    return_lse: bool = False,
    out: Any = None,
) -> Any:
    """Return `softmax(scale * q @ k.T) @ v`, for arrays of shape (batch, heads, length, dim).

    causal: if True, query `i` sees only keys 0 to `i`. "end" aligns the last query and key.
    scale: by default `dim ** -0.5`.
    mask: booleans, or a function `(batch, head, query, key)`, true where the key is seen.
    score: a function `(score, batch, head, query, key)` that changes each scaled score.
    lengths, query_lengths: the number of keys, and of queries, in each sequence.
    pages: each sequence's pages, if `k` and `v` have the shape (pages, heads, page size, dim).
    return_lse: also return the logarithm of each query's sum of exponentials.
    out: where to write the result. It may also be of `f32`.
    """
    sequences = {"lengths": lengths, "query_lengths": query_lengths, "pages": pages}
    call = arguments.check(q, k, v, causal=causal, scale=scale, mask=mask, score=score, **sequences)
    return_lse = host.check_flag("attention", "return_lse", return_lse)
    inputs, order = call.inputs, result_order(call.inputs[0].shape, call.inputs[0].strides)
    shape = *inputs[0].shape[:3], inputs[2].shape[3]
    like = next((x for x in inputs[:3] if x.arg.device), inputs[0])
    results = [host.prepare_output("attention", out, shape, [like], (F16, BF16, F32), order=order)]
    if return_lse:
        results.append(like.new_result(shape[:3], F32.dtype))
    values = gradients.record(
        attention, attention_backward, call, results, causal=causal, scale=scale
    )
    if values is None:
        host.run(
            "attention", partial(_plan, call.settings, return_lse), inputs, results, call.passed
        )
        values = tuple(result.value for result in results)
    return values if return_lse else values[0]


def _plan(settings: Settings, return_lse: bool, schedule: Schedule) -> None:
    (q, k, v, *optional), device = schedule.inputs, schedule.device
    if device.capability < 80:
        raise LaunchError(f"attention needs sm_80, but this GPU is sm_{device.capability}")
    problem = describe(settings, q, k, v, optional)
    shapes = [(*q.shape[:3], v.shape[3]), q.shape[:3]][: 1 + return_lse]
    out, lse, *_ = *schedule.results(*shapes, orders=[result_order(q.shape, q.strides)]), None
    arrays = forward.Arrays(q, k, v, out, lse)
    plan = decoding.plan if decoding.suits(schedule, problem, arrays) else forward.plan
    plan(schedule, problem, arrays)
