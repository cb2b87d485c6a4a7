"""The norms and attention, on inputs whose intermediate results leave the range of `f32`."""

import math
import operator

import numpy as np
import pytest

import tenorite as tn
from tenorite.ops import flash

PATTERN = np.array([1, -1, 0.5, 0.75, -0.25])


def extreme_rows(length, dtype):
    ramp = np.resize(PATTERN, length)
    sizes = [1e20, 1, 3e38, 1e-25, 1e-39 if dtype is tn.bf16 else 1e-44]
    rows = [size * ramp for size in sizes]
    rows += [2e38 + 1e37 * ramp, np.full(length, 3e38), np.where(np.arange(length), 1, -3e38)]
    return np.array(rows).astype(dtype)


def normalised(x, eps, centred):
    wide = x.astype(float)
    if centred:
        wide -= wide.mean(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + eps)


# Several rows in a warp, a warp for each row, a block for each, and rows that are read twice.
@pytest.mark.parametrize(
    ("length", "dtype"), [(2, tn.f32), (256, tn.bf16), (1100, tn.f32), (32770, tn.f32)]
)
@pytest.mark.parametrize("centred", [False, True], ids=["rms_norm", "layer_norm"])
def test_the_norms_are_right_for_every_finite_row(device, centred, length, dtype):
    x, weight = extreme_rows(length, dtype), np.linspace(1, 2, length, dtype=tn.f32)
    norm, bias = (tn.ops.layer_norm, [weight]) if centred else (tn.ops.rms_norm, [])
    for eps in (1e-5, 0):
        found = norm(x, weight, *bias, eps, out=np.empty(x.shape, tn.f32))
        expected = normalised(x, eps, centred) * weight + sum(bias)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_the_norms_of_huge_rows_can_be_written_in_place(device):
    rows = np.array([[1e20, -1e20], [3, -3], [np.inf, 0]], tn.f32)
    x, y = tn.to_device(rows), tn.to_device(rows)
    tn.ops.layer_norm(x, None, None, out=x)
    tn.ops.rms_norm(y, None, out=y)
    np.testing.assert_allclose(x.numpy(), [[1, -1], [1, -1], [np.nan, np.nan]], 1e-5)
    np.testing.assert_allclose(y.numpy(), [[1, -1], [1, -1], [np.nan, 0]], 1e-5)


def causal_attention(q, k, v):
    q, k, v = (each[0, 0].astype(float) for each in (q, k, v))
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


def test_a_reduction_of_ints_does_not_wrap(device):
    def product(n):
        return tn.ops.reduce(operator.mul, np.arange(1, n + 1), 1, transform=int)

    assert product(20) == math.factorial(20)
    with pytest.raises(OverflowError):
        product(21)
    with pytest.raises(OverflowError):
        tn.ops.reduce(
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
            np.ones(4),
            (0.0, 0),
            transform=lambda v: (v, 2**62),
        )


def test_a_scan_of_ints_does_not_wrap(device):
    with pytest.raises(OverflowError):
        tn.ops.scan(lambda a, b: int(a) * int(b), np.arange(1, 23), 1)


def test_a_scan_stores_as_an_assignment_does(device):
    with pytest.raises(ValueError, match="NaN"):
        tn.ops.cumsum(np.array([1, np.nan]), out=np.zeros(2, tn.i32))


def test_a_total_of_halves_that_starts_as_a_python_number_keeps_counting(device):
    ones = np.ones(4096, tn.bf16)
    running = tn.ops.scan(operator.add, ones, 0.0)
    assert running.dtype == tn.bf16
    assert running.tolist() == np.arange(1, 4097).astype(tn.bf16).tolist()
    tall = np.ones((400, 64), tn.bf16) * tn.bf16(1 + 2**-7)
    assert (tn.ops.reduce(operator.add, tall, 0.0, axis=0) == tn.bf16(403.125)).all()
