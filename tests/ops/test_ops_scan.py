"""tn.ops.scan and tn.ops.cumsum, against NumPy."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operator_support import (
    LAYOUTS,
    affine_maps,
    assert_equal,
    compose,
    compose_prefixes,
    derandomised,
    integers,
    lengths,
    with_layout,
)

import tenorite as tn


@derandomised
@given(length=lengths, layout=st.sampled_from(LAYOUTS[:2]), exclusive=st.booleans())
def test_scan_keeps_the_order(device, length, layout, exclusive):
    maps, initial = affine_maps(length), tn.u32(0x30005)
    actual, expected = (
        tn.ops.scan(compose, with_layout(maps, layout), initial, exclusive=exclusive),
        compose_prefixes(maps, initial),
    )
    assert_equal(actual, expected[:-1] if exclusive else expected[1:])


def test_scan_in_place_over_many_tiles(device):
    maps, initial = affine_maps(1_300_001 if device == "sim" else 20_000_001), tn.u32(0x30005)
    x = tn.to_device(maps)
    assert tn.ops.scan(compose, x, initial, out=x) is x
    assert_equal(x, compose_prefixes(maps, initial)[1:])


@pytest.mark.parametrize("dtype", [tn.i8, tn.f16, np.complex128])
@pytest.mark.usually(dtype=[tn.i8])
def test_cumsum_flattens_and_has_numpys_dtype(device, dtype):
    x = integers((130, 131), dtype)
    expected = x.cumsum(dtype=tn.f32).astype(dtype) if dtype is tn.f16 else x.cumsum()
    assert_equal(tn.ops.cumsum(with_layout(x, "transposed")), expected)


def test_cumsum_adds_as_floats_for_an_out_of_floats(device):
    assert tn.ops.cumsum(np.full(3, 2**62), out=np.ones(3))[-1] == 3 * 2.0**62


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


@pytest.mark.parametrize(("length", "kernels"), [(24_576, 1), (24_577, 2)])
def test_a_short_scan_is_one_kernel(device, launched, length, kernels):
    maps, initial = affine_maps(length), tn.u32(0x30005)
    assert_equal(tn.ops.scan(compose, maps, initial), compose_prefixes(maps, initial)[1:])
    assert len(launched) == kernels


def assert_scans(shape, axis, exclusive=False, layout="dense", in_place=False):
    maps, initial = affine_maps(shape), tn.u32(0x30005)
    prefixes, x = compose_prefixes(np.moveaxis(maps, axis, -1), initial), with_layout(maps, layout)
    expected = np.moveaxis(prefixes[..., :-1] if exclusive else prefixes[..., 1:], -1, axis)
    out = x if in_place else None
    assert_equal(
        tn.ops.scan(compose, x, initial, axis=axis, exclusive=exclusive, out=out), expected
    )


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("length", [1, 4, 7, 100, 1001, 2048, 2052, 9001, 40_000, 30_001, 600_000])
@pytest.mark.usually(length=[4, 100, 2052, 40_000], exclusive=[True])
def test_rows_are_scanned_apart(device, length, exclusive):
    assert_scans((3 + 1000 // length, length), -1, exclusive)


def test_a_warp_carries_its_total_along_a_row(device):
    assert_scans((600, 260), -1, exclusive=True)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("shape", [(2, 9, 8), (3, 131, 4), (2, 9000, 12), (1, 300, 7)])
@pytest.mark.usually(shape=[(2, 9, 8), (3, 131, 4)])
def test_columns_are_scanned_in_place(device, shape, exclusive):
    assert_scans(shape, 1, exclusive, in_place=True)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.usually(layout=["transposed"], axis=[2], in_place=[False])
def test_a_scan_along_an_axis_takes_any_strides(device, layout, axis, in_place):
    assert_scans((5, 6, 12), axis, layout=layout, in_place=in_place)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [bool, tn.i8, tn.f16, tn.f64, np.complex128])
@pytest.mark.usually(dtype=[tn.f16], axis=[1])
def test_cumsum_along_an_axis_has_numpys_dtype(device, dtype, axis):
    x = integers((130, 136), dtype)
    expected = x.cumsum(axis, tn.f32).astype(dtype) if dtype is tn.f16 else x.cumsum(axis)
    assert_equal(tn.ops.cumsum(x, axis=axis), expected)
