"""tn.ops.attention, against float64.

The shapes are ragged, so these are also tests to run under compute-sanitizer.
"""

import math

import numpy as np
import pytest
from operator_support import assert_close, normal, reference_attention, to_padded, zeros

import tenorite as tn
from tenorite.ops import flash


@pytest.mark.parametrize(
    ("kernel", "capability", "dtype", "dim", "causal"),
    [
        ("warp_specialised", 90, tn.bf16, 128, False),
        ("warp_specialised", 90, tn.f16, 64, True),
        ("pipelined", 80, tn.f16, 64, False),
        ("pipelined", 80, tn.bf16, 128, True),
    ],
)
@pytest.mark.usually(causal=[True])
def test_attention_at_any_length(pretend, launched, kernel, capability, dtype, dim, causal):
    pretend(capability, multiprocessors=1)
    for batch, heads, kv_heads, queries, keys in (
        (1, 1, 1, 257, 400),
        (2, 4, 2, 1, 1),
        (1, 2, 2, 131, 70),
    ):
        q = normal((batch, heads, queries, dim), dtype)
        k, v = (normal((batch, kv_heads, keys, dim), dtype) for _ in range(2))
        # Scores that grow from key to key, so that the maximum keeps moving.
        k *= np.linspace(0.5, 4, keys).astype(dtype)[:, None]
        out = tn.ops.attention(*map(tn.to_device, (q, k, v)), causal=causal)
        assert_close(out, reference_attention(q, k, v, causal), dtype, slack=2)
    assert set(launched) == {kernel}


def test_attention_on_awkward_input(hopper, launched):
    q, k, v = (normal((1, 2, length, 64), tn.f16) for length in (40, 150, 150))
    by_length = [tn.to_device(x.swapaxes(1, 2)).transpose(0, 2, 1, 3) for x in (q, k, v)]
    for scale in 0, -0.3:
        out = tn.ops.attention(*by_length, scale=scale, out=np.zeros(q.shape, tn.f32))
        assert_close(out, reference_attention(q, k, v, scale=scale), tn.f16, slack=2)
    for scale in 1e8, 1e30:  # the shift's rounding would be more than f16 can hold
        assert_close(
            tn.ops.attention(*by_length, scale=scale, out=out),
            reference_attention(q, k, v, scale=scale),
            tn.f16,
        )
    assert set(launched) == {"warp_specialised"}
    q[..., 0], k[:, :, :100, 0] = 1, -np.inf
    x, y, z = to_padded(q, skew=1), to_padded(k), to_padded(v)
    assert_close(
        tn.ops.attention(x, y, z, scale=30), reference_attention(q, k, v, scale=30), tn.f16, slack=2
    )
    assert not tn.ops.attention(x, y[:, :, :0], z[:, :, :0]).numpy().any()
    assert tn.ops.attention(x[:, :, :0], y, z).shape == (1, 2, 0, 64)
    assert launched[-1] == "pipelined"


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(2, 4, 64)] * 3, {}, r"must be \(batch, heads, length, dim\)"),
        ([(1, 2, 4, 96)] * 3, {}, "dim must be 64 or 128"),
        ([(1, 2, 4, 64), (1, 2, 4, 64), (1, 2, 5, 64)], {}, "k and v need one shape"),
        ([(2, 2, 4, 64), (1, 2, 4, 64), (1, 2, 4, 64)], {}, "with the batch"),
        ([(1, 3, 4, 64), (1, 2, 4, 64), (1, 2, 4, 64)], {}, "a multiple of those of k"),
        ([(1, 2, 4, 64)] * 3, {"scale": math.nan}, "scale must be a finite number"),
        ([(1, 2, 4, 64)] * 3, {"scale": 10**400}, "scale must be a finite number"),
        ([(1, 2, 4, 64)] * 3, {"causal": "yes"}, "causal must be True or False"),
        ([(1, 2, 4, 64)] * 3, {"out": zeros(1, 2, 4)}, "out has shape"),
    ],
)
def test_attention_refuses(sim, shapes, options, message):
    with pytest.raises(tn.LaunchError, match=message):
        tn.ops.attention(*(zeros(*shape) for shape in shapes), **options)


def test_attention_refuses_f32_and_old_gpus(pretend):
    with pytest.raises(tn.LaunchError, match="q is of f32, but the choices are f16, bf16"):
        tn.ops.attention(*[zeros(1, 1, 4, 64, dtype=tn.f32)] * 3)
    pretend(75)
    with pytest.raises(tn.LaunchError, match="needs sm_80"):
        tn.ops.attention(*[zeros(1, 1, 4, 64)] * 3)


def causal_attention(q, k, v):
    q, k, v = (x[0, 0].astype(float) for x in (q, k, v))
    rows = []
    for row, query in enumerate(q):
        scores = k[: row + 1] @ query / 8
        weights = np.exp(scores - scores.max())
        rows.append((weights[:, None] * v[: row + 1]).sum(0) / weights.sum())
    return np.array(rows)


def masked_nan(q, k, v):
    v[0, 0, 20, 3], v[0, 0, 30, 5] = np.nan, np.inf


def huge_scores(q, k, v):
    q *= 2.0**70
    k *= 2.0**70


def only_hugely_negative_scores(q, k, v):
    q[...] = 2.0**70
    k[...] = -(2.0**70)


def huge_values(q, k, v):
    v[...] = 3e38


@pytest.mark.parametrize("by_wgmma", [False, True])
def test_attention_is_right_where_the_tensor_cores_give_no_finite_result(hopper, by_wgmma):
    def launch(*arrays):
        scale = flash.softmax.Scale(None, tn.f32(np.log2(np.e) / 8))
        flash.pipelined.attend[1, flash.pipelined.THREADS](*arrays, scale, True, 64, True)

    for spoil in (masked_nan, huge_scores, only_hugely_negative_scores, huge_values):
        q, k, v = np.random.default_rng(0).normal(size=(3, 1, 1, 40, 64)).astype(tn.bf16)
        spoil(q, k, v)
        out = np.zeros_like(q)
        if by_wgmma:
            tn.ops.attention(q, k, v, causal=True, out=out)
        else:
            launch(q, k, v, out)
        expected = causal_attention(q, k, v)
        np.testing.assert_allclose(
            out[0, 0].astype(float), expected, 0.02, 0.02, err_msg=spoil.__name__
        )
