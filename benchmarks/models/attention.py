"""The cases of `attention`: forward, backward, and with a window and a cap."""

import math
from functools import cache, partial

import torch
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import tenorite as tn
from benchmarks.models import shapes
from benchmarks.models.measure import OURS, Case

BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
MAX_REFERENCE_SCORES = 1 << 27


def make_inputs(shape, dtype=torch.bfloat16):
    batch, heads, key_heads, queries, keys, dim, v_dim, _ = shape
    sizes = (heads, queries, dim), (key_heads, keys, dim), (key_heads, keys, v_dim)
    return tuple(torch.randn(batch, *size, dtype=dtype) for size in sizes)


def count_flops(shape, window=math.inf):
    batch, heads, _, queries, keys, dim, v_dim, causal = shape
    seen = sum(min(i + 1, keys, window) for i in range(queries)) if causal else queries * keys
    return 2 * batch * heads * seen * (dim + v_dim)


def _exact(q, k, v, causal, window=None, cap=None):
    """Return attention for queries of shape (key heads, group, length, dim)."""
    scores = (q.flatten(1, 2) @ k.mT).unflatten(1, q.shape[1:3]) / math.sqrt(q.shape[-1])
    if cap:
        scores = cap * torch.tanh(scores / cap)
    if causal:
        gap = torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])
        scores = scores.masked_fill((gap < 0) | (gap >= (window or math.inf)), -math.inf)
    return (scores.softmax(-1).flatten(1, 2) @ v).unflatten(1, q.shape[1:3])


def _in_parts(function, q, k, v, *like_q):
    """Apply a function to a few key heads at a time, in `f64`, and join its results."""
    step = max(MAX_REFERENCE_SCORES * k.shape[1] // (math.prod(q.shape[1:3]) * k.shape[2]), 1)
    q, *like_q = (x.unflatten(1, (k.shape[1], -1)) for x in (q, *like_q))
    parts = zip(*(x.detach().flatten(0, 1).split(step) for x in (q, k, v, *like_q)), strict=True)
    results = zip(*(function(*(x.double() for x in part)) for part in parts), strict=True)
    return tuple(torch.cat(pieces).view(len(q), -1, *pieces[0].shape[-2:]) for pieces in results)


def reference(q, k, v, **options):
    return _in_parts(lambda *part: [_exact(*part, **options)], q, k, v)


def _torch_attention(back_end, causal, q, k, v):
    with sdpa_kernel(back_end):
        grouped = q.shape[1] != k.shape[1]
        return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped)


def forward_case(name, shape):
    causal = shape[-1]
    return Case(
        "attention",
        name,
        partial(make_inputs, shape),
        {OURS: lambda q, k, v: tn.ops.attention(q, k, v, causal=causal)},
        {who: partial(_torch_attention, back_end, causal) for who, back_end in BACK_ENDS.items()},
        partial(reference, causal=causal),
        count_flops(shape),
    )


def backward_case(name, shape):
    """Time the backward pass alone, which counts as 2.5 forward ones."""
    forward = forward_case(name, shape)

    def make():
        q, k, v = (x.requires_grad_() for x in make_inputs(shape))
        return q, k, v, torch.randn(*q.shape[:-1], v.shape[-1], dtype=q.dtype)

    def prepare(function, q, k, v, gradient):
        out = function(q, k, v)
        return lambda: torch.autograd.grad(out, (q, k, v), gradient, retain_graph=True)

    def gradients(q, k, v, gradient):
        inputs = [x.requires_grad_() for x in (q, k, v)]
        return torch.autograd.grad(_exact(*inputs, shape[-1]), inputs, gradient)

    functions = forward.ours, forward.baselines, partial(_in_parts, gradients)
    return Case("backward", name, make, *functions, 2.5 * forward.flops, 3e-2, prepare)


def windowed_case(name, shape, window, cap):
    def is_seen(batch, head, query, key):
        return (query >= key) & (query - key < window)

    def ours(q, k, v):
        def capped(score, batch, head, query, key):
            return cap * math.tanh(score / cap)

        return tn.ops.attention(q, k, v, mask=is_seen, score=capped)

    @cache
    def compiled():
        def capped(score, batch, head, query, key):
            return cap * torch.tanh(score / cap)

        blocks = flex_attention.create_block_mask(is_seen, None, None, *shape[3:5])
        attend = torch.compile(flex_attention.flex_attention, dynamic=False)
        return partial(attend, score_mod=capped, block_mask=blocks, enable_gqa=True)

    return Case(
        "windowed",
        name,
        partial(make_inputs, shape),
        {OURS: ours},
        {"FlexAttention": lambda *inputs: compiled()(*inputs)},
        partial(reference, causal=True, window=window, cap=cap),
        count_flops(shape, window),
    )


def cases():
    yield from (windowed_case(name, *settings) for name, settings in shapes.WINDOWED.items())
    yield from (backward_case(name, shapes.ATTENTION[name]) for name in shapes.ATTENTION_BACKWARD)
    yield from (forward_case(*item) for item in shapes.ATTENTION.items())
