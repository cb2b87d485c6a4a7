"""tn.ops.sort, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operator_support import (
    KEY_TYPES,
    assert_equal,
    awkward_keys,
    derandomised,
    lengths,
    rng,
    with_layout,
)

import tenorite as tn


def stable_order(keys, descending=False, axis=-1):
    is_float = keys.dtype.kind not in "biu"
    with np.errstate(invalid="ignore"):
        wide = keys.astype(float) if is_float else keys
        return np.argsort((-wide if is_float else ~wide) if descending else wide, axis, "stable")


def assert_sorts(keys, descending=False, axis=-1, layout="dense"):
    """Check a sort of pairs, whose values tell every key from its equals."""
    values, order = np.arange(keys.size, dtype=tn.i32), stable_order(keys, descending, axis)
    pair = keys, values.reshape(keys.shape)
    actual = tn.ops.sort(*(with_layout(x, layout) for x in pair), axis=axis, descending=descending)
    for result, x in zip(actual, pair, strict=True):
        assert_equal(result, np.take_along_axis(x, order, axis))


@derandomised
@given(length=lengths, spread=st.sampled_from([1, 50, 50_000]))
def test_sort_agrees_with_numpy(device, length, spread):
    keys = awkward_keys(length, tn.f32, spread)
    assert_equal(tn.ops.sort(keys), keys[stable_order(keys)])


@pytest.mark.parametrize(
    ("dtype", "descending", "value_dtype"),
    [
        (tn.i32, True, tn.i16),
        (tn.u32, False, np.complex128),
        (tn.f64, True, tn.i32),
        (tn.i64, False, tn.f32),
        (tn.u64, True, bool),
    ],
)
@pytest.mark.usually(dtype=[tn.f64])
def test_sort_is_stable(device, dtype, descending, value_dtype):
    keys = awkward_keys(20_001 if device == "sim" else 3_000_001, dtype, 2000)
    values, order = (
        rng.integers(0, 2 if value_dtype is bool else 30_000, len(keys)).astype(value_dtype),
        stable_order(keys, descending),
    )
    x = with_layout(keys, "reversed" if dtype is tn.u32 else "dense")
    actual = tn.ops.sort(x, with_layout(values, "skewed"), descending=descending)
    assert_equal(actual[0], keys[order])
    assert_equal(actual[1], values[order])
    assert_equal(x, keys)


@pytest.mark.parametrize("descending", [False, True])
def test_a_short_sort_is_one_stable_kernel(device, launched, descending):
    keys = awkward_keys(1001, tn.f32, 50)
    actual = tn.ops.sort(keys, np.arange(1001), descending=descending)
    assert_equal(actual[1], order := stable_order(keys, descending))
    assert_equal(actual[0], keys[order])
    assert len(launched) == 1


@pytest.mark.thorough
def test_large_tiles_are_stable(device, as_if_large):
    keys = awkward_keys(30_001, tn.i32, 2000)
    assert_equal(tn.ops.sort(keys, np.arange(len(keys)))[1], stable_order(keys))


@pytest.mark.parametrize("length", [1, 3, 32, 100, 1000, 4096, 4097])
@pytest.mark.usually(length=[1000])
def test_rows_are_sorted_apart(device, length):
    assert_sorts(awkward_keys((2 + 3000 // length, length), tn.f32, 50), descending=length == 1000)


@pytest.mark.parametrize("layout", ["dense", "skewed", "transposed", "reversed"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 20, 70), 1), ((70, 5, 2), -2), ((4100, 3), 0), ((4, 5, 6), None)]
)
@pytest.mark.usually(layout=["transposed"], axis=[1, None])
def test_sort_takes_any_axis(device, shape, axis, layout):
    assert_sorts(awkward_keys(shape, tn.f32, 50), axis=axis, layout=layout)


@pytest.mark.parametrize("shape", [(300,), (5, 60), (2, 5000)])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", KEY_TYPES)
@pytest.mark.usually(dtype=[tn.bf16], descending=[True], shape=[(5, 60)])
def test_each_type_of_key_has_numpys_order(device, dtype, descending, shape):
    assert_sorts(awkward_keys(shape, dtype, 300), descending)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.usually(descending=[True])
def test_rows_of_integers_need_no_values(device, descending):
    keys = awkward_keys((9, 50), tn.i16, 30)
    expected = np.take_along_axis(keys, stable_order(keys, descending), 1)
    assert_equal(tn.ops.sort(keys, descending=descending), expected)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [bool, tn.f8e5m2, np.complex128])
def test_rows_carry_values_of_any_type(device, dtype):
    keys, values = awkward_keys((9, 50), tn.i16, 30), rng.integers(0, 2, (9, 50)).astype(dtype)
    assert_equal(tn.ops.sort(keys, values)[1], np.take_along_axis(values, stable_order(keys), 1))


@pytest.mark.parametrize(("dtype", "passes"), [(bool, 1), (tn.bf16, 2)])
@pytest.mark.usually(passes=[2])
def test_a_radix_sort_has_a_pass_for_each_byte(device, launched, dtype, passes):
    assert_sorts(awkward_keys((2, 5000), dtype, 300), descending=True)
    assert launched.count("onesweep") == 1 + passes


@pytest.mark.thorough
@pytest.mark.parametrize(("dtype", "length"), [(tn.u8, 1100), (tn.f64, 2500)])
def test_many_rows_of_middling_length_take_a_radix_sort(device, launched, dtype, length):
    assert_sorts(awkward_keys((2 if device == "sim" else 300, length), dtype, 300))
    assert "onesweep" in launched


@pytest.mark.thorough
def test_many_keys_in_long_rows_are_stable(device):
    assert_sorts(awkward_keys((3, 90_001) if device == "sim" else (40, 128_256), tn.f16, 3000))
