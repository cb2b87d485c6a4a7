"""`tn.ops.matmul` of 8-bit numbers with their scales, of `f32` and of `f64`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_support import (
    LAYOUTS,
    assert_close,
    assert_equal,
    derandomised,
    normal,
    reference_matmul,
    rng,
    to_padded,
    with_layout,
    zeros,
)

import tenorite as tn
from tenorite import ops

E4, E5 = tn.f8e4m3fn, tn.f8e5m2


def any_bytes(shape, dtype):
    return rng.integers(0, 256, shape, tn.u8).view(dtype)


def factors(*shape):
    return rng.uniform(0.5, 2, shape).astype(tn.f32)


def exact(a, b):
    return (a.astype(np.int64) @ b.astype(np.int64)).astype(tn.i32)


@pytest.mark.usually(dtypes=[(tn.u8, tn.i8)], capability=[90])
@pytest.mark.parametrize("capability", [90, 80, 75])
@pytest.mark.parametrize("dtypes", [(tn.i8, tn.i8), (tn.u8, tn.u8), (tn.u8, tn.i8)], ids=str)
def test_integers_are_exact(pretend, capability, dtypes):
    pretend(capability)
    a, b = any_bytes((70, 304), dtypes[0]), any_bytes((304, 90), dtypes[1])
    assert_equal(ops.matmul(a, b), exact(a, b))


@pytest.mark.thorough
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(derandomised, max_examples=3)
@given(m=st.integers(0, 80), n=st.integers(1, 80), k=st.integers(0, 600))
def test_integers_of_any_shape_and_layout(hopper, layout, m, n, k):
    a, b = any_bytes((m, k), tn.i8), any_bytes((k, n), tn.i8)
    assert_equal(ops.matmul(with_layout(a, layout), with_layout(b, layout)), exact(a, b))


@pytest.mark.thorough
def test_an_epilogue_may_turn_integers_into_floats(hopper):
    a, b, out = any_bytes((5, 64), tn.i8), any_bytes((64, 40), tn.i8), zeros(5, 40, dtype=tn.f32)
    ops.matmul(a, b, out=out, epilogue=lambda value, row, column: value / 8 + column)
    assert (out == exact(a, b) / 8 + np.arange(40)).all()


SCALES = {
    "rows and columns": ((3, 20, 1), (1, 40)),
    "vectors": ((20,), (40,)),
    "tensors": ((), (1,)),
    "matrices": ((3, 1, 1), (3, 1, 40)),
}


@pytest.mark.usually(name=["rows and columns"], k=[2048])
@pytest.mark.parametrize("k", [160, 2048], ids=["whole", "split"])
@pytest.mark.parametrize("name", SCALES)
def test_scales_come_before_the_epilogue(hopper, name, k):
    a, b = normal((3, 20, k), E4), normal((k, 40), E4)
    x, y = (factors(*shape) for shape in SCALES[name])
    result = ops.matmul(
        a, to_padded(b.T.copy()).T, a_scale=x, b_scale=y, epilogue=lambda v, row, column: v + row
    )
    expected = reference_matmul(a, b) * (x[:, None] if x.ndim == 1 else x) * y
    assert result.dtype == tn.bf16
    assert_close(result, expected + np.arange(20)[:, None], tn.bf16)


@pytest.mark.thorough
def test_each_matrix_of_one_row_keeps_its_own_columns_scales(hopper):
    a, b, y = normal((3, 1, 64), E4), normal((64, 40), E4), factors(3, 1, 40)
    assert_close(ops.matmul(a, b, b_scale=y), reference_matmul(a, b) * y, tn.bf16)


@pytest.mark.thorough
@pytest.mark.parametrize("capability", [90, 80, 75])
@pytest.mark.parametrize("dtypes", [(E5, E4), (tn.i8, tn.i8)], ids=str)
def test_numbers_as_scales(pretend, capability, dtypes):
    pretend(capability)
    a, b = (4 * normal((70, 96), float)).astype(dtypes[0]), normal(96, dtypes[1])
    out = ops.matmul(a, b, a_scale=0.25, b_scale=3, out=zeros(70, dtype=tn.f32))
    assert_close(out, reference_matmul(a, b) * 0.75, tn.f16)


@pytest.mark.thorough
def test_a_long_sum_of_8_bit_floats_keeps_its_low_bits(pretend):
    """The tensor cores alone would truncate at each step, and lose about a hundredth."""
    pretend(90, multiprocessors=1)
    a, b = (np.abs(normal((64, 8192), float)).astype(E4) for _ in "ab")
    out = ops.matmul(a, tn.to_device(b).T, out=zeros(64, 64, dtype=tn.f32))
    np.testing.assert_allclose(out, reference_matmul(a, b.T), 1e-3)


@pytest.mark.usually(dtype=[tn.f64], capability=[90], shape=[(70, 50, 101)])
@pytest.mark.parametrize("shape", [(70, 50, 101), (1, 200, 1500), (130, 140, 36)], ids=str)
@pytest.mark.parametrize("capability", [90, 75])
@pytest.mark.parametrize("dtype", [tn.f32, tn.f64])
def test_wide_floats_keep_all_their_bits(pretend, capability, dtype, shape):
    pretend(capability)
    m, n, k = shape
    a, b = normal((m, k), dtype), normal((n, k), dtype)
    result, expected = ops.matmul(a, tn.to_device(b).T), reference_matmul(a, b.T)
    assert result.dtype == dtype
    np.testing.assert_allclose(result, expected, 0, 16 * np.finfo(dtype).eps * abs(expected).max())


@pytest.mark.parametrize(
    ("dtypes", "options", "message"),
    [
        ((tn.f16, tn.f16), {"a_scale": 2.0}, "a_scale is for 8-bit operands"),
        ((E4, tn.i8), {}, "a is of f8e4m3fn and b of i8"),
        ((E4, E4), {"a_scale": factors(1, 4)}, r"a_scale has shape \(1, 4\)"),
        ((E4, E4), {"b_scale": factors(4)}, r"b_scale has shape \(4,\)"),
        ((E4, E4), {"b_scale": factors(2, 1, 8)}, r"b_scale has shape \(2, 1, 8\)"),
        ((E4, E4), {"b_scale": zeros(8, dtype=tn.i32)}, "b_scale is of i32"),
        ((E4, E4), {"a_scale": float("nan")}, "a_scale must be a finite number"),
        ((E4, E4), {"a_scale": "rows"}, "a_scale must be an array"),
        ((E4, E4), {"out": zeros(4, 8, dtype=tn.i32)}, "out is of i32"),
    ],
)
def test_8_bit_products_refuse(sim, dtypes, options, message):
    with pytest.raises(tn.LaunchError, match=message):
        ops.matmul(zeros(4, 32, dtype=dtypes[0]), zeros(32, 8, dtype=dtypes[1]), **options)


@pytest.mark.thorough
def test_a_scale_that_needs_a_gradient_is_not_silently_detached(hopper):
    torch = pytest.importorskip("torch")
    a, scale = torch.ones(32, 32).to(torch.float8_e4m3fn), torch.tensor(0.5, requires_grad=True)
    result = ops.matmul(a, a.T, a_scale=scale)
    assert result.dtype == torch.bfloat16 and (result == 16).all()
    with pytest.raises(NotImplementedError, match="8-bit operands has no gradient"):
        result.sum().backward()


@pytest.mark.thorough
def test_scales_under_torch_compile(hopper):
    torch = pytest.importorskip("torch")
    a, scale = torch.ones(4, 32).to(torch.float8_e4m3fn), torch.arange(4.0)
    product = lambda a, scale: ops.matmul(a, a.T, a_scale=scale, b_scale=0.5) + 1  # noqa: E731
    result = torch.compile(product, backend="aot_eager", fullgraph=True)(a, scale)
    assert result.tolist() == [[1 + 16 * row] * 4 for row in range(4)]


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [tn.i8, E4])
def test_few_rows_need_no_copy_of_a_row_major_b(hopper, launched, dtype):
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in ((20, 176), (176, 144)))
    assert (ops.matmul(a, b, out=zeros(20, 144, dtype=tn.f32)) == reference_matmul(a, b)).all()
    assert len(launched) == 1
