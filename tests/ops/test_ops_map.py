"""tn.ops.map, against NumPy. On the simulator every launch is also checked for races."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from operator_support import LAYOUTS, assert_equal, derandomised, integers, rng, with_layout

import tenorite as tn


@derandomised
@given(data=st.data())
def test_map_broadcasts_any_layouts(device, data):
    (*shapes,) = data.draw(
        mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=9)
    ).input_shapes
    stretch = data.draw(st.sampled_from([1, 4, 37]))
    a, b = (integers((*s[:-1], s[-1] * stretch) if s and s[-1] != 1 else s) for s in shapes)
    x, y, out = (
        with_layout(host, data.draw(st.sampled_from(LAYOUTS))) for host in (a, b, np.asarray(a + b))
    )
    assert tn.ops.map(lambda p, q: 3 * p - q, x, y, out=out) is out
    assert_equal(out, 3 * a - b)


@pytest.mark.parametrize(
    ("function", "dtypes"),
    [
        (operator.add, (tn.u8, tn.i16)),
        (operator.truediv, (tn.i32, tn.i64)),
        (operator.lt, (tn.f32, tn.f64)),
        (operator.mul, (tn.bf16, tn.bf16)),
        (operator.mul, (np.complex64, tn.f32)),
        (operator.xor, (bool, bool)),
    ],
)
def test_map_gives_numpys_dtype(device, function, dtypes):
    a, b = (rng.integers(dtype is not bool, 9, 1003).astype(dtype) for dtype in dtypes)
    assert_equal(tn.ops.map(function, a, b), function(a, b))


def test_map_takes_numbers_and_captures(device):
    x, table = integers(77, tn.f32), np.arange(200.0, dtype=tn.f32)
    for gain in 2.0, 0.25:
        assert_equal(tn.ops.map(lambda v, g, h: v * g + h, x, gain, tn.f32(1)), x * gain + 1)
    assert_equal(tn.ops.map(lambda v: table[int(v) + 100], x), x + 100)
    with pytest.raises(IndexError, match="out of bounds"):
        tn.ops.map(lambda v: table[int(v) + 200], x)


def test_map_reads_its_inputs_before_it_writes_over_them(device):
    x = tn.to_device(a := integers(5000))
    tn.ops.map(operator.neg, x, out=x)
    tn.ops.map(operator.add, x[1:], x[:-1], out=x[1:])
    assert_equal(x[1:], -a[1:] - a[:-1])


def test_a_function_may_capture_the_array_that_is_written(device):
    x = tn.to_device(host := np.arange(2, 9000.0))
    tn.ops.map(lambda v: v / x[0], x, out=x)
    assert_equal(x, host / 2)
    tn.ops.scan(lambda a, b: a + b + x[0], x, 0, out=x)
    assert_equal(x, (host / 2 + 1).cumsum())


def test_map_of_many_axes_or_no_array(sim):
    assert_equal(tn.ops.map(abs, x := np.ones((1,) * 40)), x)
    assert_equal(tn.ops.map(lambda: 3, out=np.zeros(5)), np.full(5, 3.0))
