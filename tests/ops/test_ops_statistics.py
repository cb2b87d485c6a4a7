"""tn.ops.mean, max, min, argmax and argmin, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operator_support import LAYOUTS, assert_equal, derandomised, integers, rng, with_layout

import tenorite as tn

EXTREMES = "max", "min", "argmax", "argmin"
REALS = [bool, tn.i8, tn.u8, tn.i16, tn.u32, tn.i64, tn.u64, tn.f16, tn.bf16, tn.f32, tn.f64]


def check(name, host, axis, layout="dense"):
    actual = np.asarray(getattr(tn.ops, name)(with_layout(host, layout), axis=axis))
    if name != "mean":
        with np.errstate(invalid="ignore"):
            expected = np.asarray(getattr(np, name)(host, axis))
        assert actual.dtype == expected.dtype and actual.shape == expected.shape
        return np.testing.assert_array_equal(actual.astype(float), expected.astype(float))
    dtype = np.dtype(float) if host.dtype.kind in "biu" else host.dtype
    expected, size = host.astype(complex).mean(axis), np.abs(host.astype(complex)).max()
    assert actual.dtype == dtype and actual.shape == expected.shape
    epsilon = 1e-14 if dtype in (float, complex) else {1: 0.1, 2: 4e-3}.get(dtype.itemsize, 1e-6)
    np.testing.assert_allclose(actual.astype(complex), expected, 0, epsilon * size)


@derandomised
@given(
    name=st.sampled_from(["mean", *EXTREMES]),
    shape=st.lists(st.sampled_from([1, 2, 3, 8, 49, 130]), max_size=3).filter(
        lambda sizes: math.prod(sizes) < 30_000
    ),
    dtype=st.sampled_from(REALS),
    layout=st.sampled_from(LAYOUTS),
    data=st.data(),
)
@pytest.mark.thorough
def test_any_axes_of_any_array(device, name, shape, dtype, layout, data):
    axes = st.sampled_from(range(-len(shape), 0)) if shape else st.nothing()
    tuples = st.nothing() if "arg" in name or not shape else st.lists(axes, unique=True).map(tuple)
    check(name, integers(shape, dtype), data.draw(st.none() | axes | tuples), layout)


# Several rows in a warp, chunks of a row, chunks of columns, several matrices, and a whole array.
SHAPES = [((70, 7), 1), ((2, 17_001), 1), ((2100, 40), 0), ((90, 3, 4), 1), ((3, 50, 4), None)]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("name", ["mean", *EXTREMES])
@pytest.mark.usually(name=["argmax"])
def test_each_kind_of_tile(device, name, shape, axis):
    check(name, integers(shape, tn.f32, 9), axis, "transposed" if axis is None else "dense")


def test_axes_that_do_not_merge(device):
    host = integers((5, 6, 7, 8), tn.i16)
    check("min", host, (0, 2, 3), "gapped")
    check("mean", host, ())


@pytest.mark.parametrize("name", EXTREMES)
@pytest.mark.parametrize("length", [9, 17_001])
@pytest.mark.usually(name=["max", "argmin"])
def test_nan_wins_and_infinities_tie(device, name, length):
    host = rng.standard_normal((5, length), tn.f32)
    host[0, [5, -1]], host[1], host[2] = math.nan, math.inf, -math.inf
    host[3, -1], host[3, 2], host[4, 3] = math.nan, math.inf, -math.inf
    check(name, host, 1)


@pytest.mark.parametrize("dtype", [*REALS, tn.f8e4m3fn, tn.f8e5m2])
@pytest.mark.parametrize("name", ["mean", "min", "argmax"])
@pytest.mark.usually(dtype=[bool])
def test_each_real_dtype(device, name, dtype):
    check(name, integers((3, 50), dtype, 9), 1)


def test_integers_keep_all_their_bits(device):
    check("argmax", np.array([2**64 - 2, 2**64 - 1, 0, 2**64 - 1], tn.u64), None)


@pytest.mark.parametrize("dtype", [tn.c64, tn.c128])
@pytest.mark.usually(dtype=[tn.c64])
def test_the_mean_of_complex_numbers(device, dtype):
    check("mean", (integers((2, 9000)) + 1j * integers((2, 9000))).astype(dtype), 1)


def test_the_mean_of_halves_does_not_overflow(device):
    assert_equal(tn.ops.mean(np.full(100, 60_000, tn.f16)), tn.f16(60_000))


def test_empty_arrays(device):
    empty = np.zeros((3, 0), tn.f32)
    assert np.isnan(tn.ops.mean(empty, axis=1)).tolist() == [True] * 3
    assert np.isnan(tn.ops.mean(empty))
    assert_equal(tn.ops.argmax(empty, axis=0), empty.argmax(0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tn.ops.max(np.zeros((3, 0))), ValueError, "axis 1 must not be empty"),
        (lambda: tn.ops.argmin(np.zeros((0, 0)), axis=0), ValueError, "axis 0 must not be empty"),
        (lambda: tn.ops.argmax(np.zeros((2, 2)), axis=(0, 1)), TypeError, "one axis or None"),
        (lambda: tn.ops.min(np.zeros(2, complex)), tn.LaunchError, "x is of c128"),
        (lambda: tn.ops.mean(np.zeros(2), axis=1), tn.LaunchError, "1 is no axis"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, tn.LaunchError)


@pytest.mark.parametrize(("shape", "axes"), [((3, 40), (1,)), ((2, 3, 9000), (0, 2))])
@pytest.mark.usually(shape=[(3, 40)])
def test_ties_share_the_gradient(device, shape, axes):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(integers(shape, tn.f32, 5)).requires_grad_()
    seed = torch.tensor([1.0, 2, 3])
    (actual,) = torch.autograd.grad(tn.ops.max(x, axis=axes), x, seed)
    torch.testing.assert_close(actual, torch.autograd.grad(x.amax(axes), x, seed)[0])
