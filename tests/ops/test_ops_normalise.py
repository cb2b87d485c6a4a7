"""tn.ops.softmax, layer_norm and rms_norm, against float64."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operator_support import (
    LAYOUTS,
    ROW_EPSILON,
    assert_rows_close,
    derandomised,
    rng,
    softmax,
    with_layout,
)

import tenorite as tn


def rms_norm(x, weight=1, eps=1e-5):
    x = x.astype(float)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * np.asarray(weight, float)


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    x = x.astype(float)
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + np.asarray(bias, float)


@derandomised
@given(
    outer=st.sampled_from([(), (1,), (5,), (2, 3)]),
    length=st.sampled_from([1, 2, 8, 100, 512, 4096]) | st.integers(1, 3000),
    dtype=st.sampled_from(list(ROW_EPSILON)),
    layout=st.sampled_from(LAYOUTS),
)
def test_rows_of_any_length(device, outer, length, dtype, layout):
    host, weight, bias = (
        rng.normal(0, 3, s).astype(dtype) for s in ((*outer, length), length, length)
    )
    x = with_layout(host, layout)
    assert_rows_close(tn.ops.softmax(x), softmax(host), dtype)
    assert_rows_close(tn.ops.layer_norm(x, weight, bias), layer_norm(host, weight, bias), dtype)
    assert_rows_close(tn.ops.rms_norm(x, weight, 0.5), rms_norm(host, weight, 0.5), dtype)


LONG = [7, 1000, 32_768, 40_000, 40_003]


@pytest.mark.parametrize("length", LONG)
@pytest.mark.usually(length=[1000, 40_003])
def test_softmax_of_infinite_and_huge_scores(device, length):
    x = rng.normal(0, 3, (8, length)).astype(tn.f32)
    x[0, : length - 2] = x[1, 1:] = x[2] = x[6, length // 2 :] = -math.inf
    x[3] *= 1e30
    x[4, 5], x[5, 5], x[6, length // 2 - 1] = math.nan, math.inf, math.nan
    actual = tn.ops.softmax(out := tn.to_device(x), out=out).numpy()
    for row, expected in zip(actual, softmax(x), strict=True):
        assert_rows_close(row, expected, tn.f32)
    assert not actual[0, : length - 2].any() and np.isnan(actual[[2, 4, 5, 6]]).all()


@pytest.mark.parametrize("length", LONG)
@pytest.mark.usually(length=[40_000])
def test_norms_of_rows_whose_mean_dwarfs_their_spread(device, length):
    x = (rng.normal(0, 1, (3, length)) + np.array([[1e6], [-3e4], [1e12]])).astype(tn.f32)
    weight = rng.normal(1, 0.1, length).astype(tn.f16)
    assert_rows_close(tn.ops.rms_norm(x, weight), rms_norm(x, weight), tn.f32)
    assert_rows_close(
        tn.ops.layer_norm(y := tn.to_device(x), None, weight, out=y),
        layer_norm(x, 1, weight),
        tn.f32,
    )


@pytest.mark.parametrize("length", LONG[1:])
@pytest.mark.usually(length=[1000, 40_003])
def test_an_outlier_costs_the_rest_of_its_row_no_accuracy(device, length):
    x = rng.normal(0, 1, (3, length)).astype(tn.f32)
    x[0, 0], x[1, 1], x[2] = 1e4, -1e4, 0.1
    actual = tn.ops.layer_norm(x, None, weight := np.zeros(length, tn.f16))
    assert_rows_close(actual[:, 2:], layer_norm(x, 1, weight)[:, 2:], tn.f32)
    assert not actual[2].any()


PATTERN = np.array([1, -1, 0.5, 0.75, -0.25])


def extreme_rows(length, dtype):
    ramp = np.resize(PATTERN, length)
    sizes = [1e20, 1, 3e38, 1e-25, 1e-39 if dtype is tn.bf16 else 1e-44]
    rows = [size * ramp for size in sizes]
    rows += [2e38 + 1e37 * ramp, np.full(length, 3e38), np.where(np.arange(length), 1, -3e38)]
    return np.array(rows).astype(dtype)


def reference_norm(x, eps, centred):
    wide = x.astype(float)
    if centred:
        wide -= wide.mean(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + eps)


# Several rows in a warp, a warp for each row, a block for each, and a cluster for each.
@pytest.mark.parametrize(
    ("length", "dtype"), [(2, tn.f32), (256, tn.bf16), (1100, tn.f32), (32776, tn.f32)]
)
@pytest.mark.parametrize("centred", [False, True], ids=["rms_norm", "layer_norm"])
def test_the_norms_are_right_for_every_finite_row(device, centred, length, dtype):
    x, weight = extreme_rows(length, dtype), np.linspace(1, 2, length, dtype=tn.f32)
    norm, bias = (tn.ops.layer_norm, [weight]) if centred else (tn.ops.rms_norm, [])
    for eps in (1e-5, 0):
        actual = norm(x, weight, *bias, eps, out=np.empty(x.shape, tn.f32))
        expected = reference_norm(x, eps, centred) * weight + sum(bias)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_the_norms_of_huge_rows_can_be_written_in_place(device):
    rows = np.array([[1e20, -1e20], [3, -3], [np.inf, 0]], tn.f32)
    x, y = tn.to_device(rows), tn.to_device(rows)
    tn.ops.layer_norm(x, None, None, out=x)
    tn.ops.rms_norm(y, None, out=y)
    np.testing.assert_allclose(x.numpy(), [[1, -1], [1, -1], [np.nan, np.nan]], 1e-5)
    np.testing.assert_allclose(y.numpy(), [[1, -1], [1, -1], [np.nan, 0]], 1e-5)


@pytest.mark.thorough
def test_rows_whose_chunks_are_merged_twice(device):
    x = (rng.normal(0, 1, (2, 270_001)) * np.geomspace(1e-9, 3, 270_001) + 5).astype(tn.f32)
    assert_rows_close(tn.ops.softmax(x), softmax(x), tn.f32)
    assert_rows_close(tn.ops.layer_norm(x, None, None), layer_norm(x), tn.f32)


@pytest.mark.thorough
def test_leading_axes_that_do_not_merge(device):
    host = rng.normal(0, 3, (70, 3, 2, 9)).astype(tn.f32)
    x = tn.to_device(host)[:, :2].transpose(0, 2, 1, 3)
    assert_rows_close(tn.ops.softmax(x), softmax(x.numpy()), tn.f32)


def test_long_rows_of_a_column_major_array(device):
    host = rng.normal(0, 3, (70, 1030)).astype(tn.f32)
    assert_rows_close(tn.ops.softmax(with_layout(host, "transposed")), softmax(host), tn.f32)


@pytest.mark.parametrize("length", [33, 48, 1000, 5120])
@pytest.mark.usually(length=[33])
def test_tiles_that_are_cut_to_the_length_of_many_rows(pretend, length):
    pretend(multiprocessors=1)
    x = rng.normal(0, 3, (20_001 // length, length)).astype(tn.bf16)
    assert_rows_close(tn.ops.layer_norm(x, x[0], None), layer_norm(x, x[0]), tn.bf16)


@pytest.mark.parametrize("capability", [75, 80])
@pytest.mark.usually(capability=[80])
def test_long_rows_with_no_clusters(pretend, capability):
    pretend(capability)
    x = rng.normal(1e4, 3, (2, 20_001)).astype(tn.f32)
    assert_rows_close(tn.ops.softmax(x), softmax(x), tn.f32)
    assert_rows_close(tn.ops.layer_norm(x, None, None), layer_norm(x), tn.f32)
