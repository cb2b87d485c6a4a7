"""`tn.ops.grouped_matmul`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_support import (
    LAYOUTS,
    assert_close,
    derandomised,
    normal,
    reference_matmul,
    rng,
    with_layout,
    zeros,
)

import tenorite as tn
from tenorite import ops
from tenorite.ops.gemm import grouped


def reference(a, b, ends):
    result = np.zeros((len(a), b.shape[2]))
    for matrix, start, stop in zip(b, [0, *ends], ends, strict=False):
        result[start:stop] = reference_matmul(a[start:stop], matrix)
    return result


def check(ends, rows, dtype=tn.bf16, n=40, k=72, layout="dense", index=tn.i32):
    a, b, ends = normal((rows, k), dtype), normal((len(ends), k, n), dtype), np.array(ends, index)
    out = tn.to_device(np.full((rows, n), np.nan, dtype))
    assert ops.grouped_matmul(*(with_layout(x, layout) for x in (a, b, ends)), out=out) is out
    assert_close(out, reference(a, b, ends), dtype)


@pytest.mark.usually(capability=[90], dtype=[tn.bf16])
@pytest.mark.parametrize("capability", [90, 80, 75])
@pytest.mark.parametrize("dtype", [tn.bf16, tn.f32])
def test_ragged_and_empty_groups_and_the_rows_after_them(pretend, capability, dtype):
    pretend(capability)
    check([0, 3, 3, 290, 301], 330, dtype)


def test_hundreds_of_tiny_groups(hopper):
    check(np.sort(rng.integers(0, 61, 600)), 60, tn.f16, n=16, k=16, index=tn.i64)


@pytest.mark.thorough
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(derandomised, max_examples=4)
@given(sizes=st.lists(st.integers(0, 40), min_size=2, max_size=6), spare=st.integers(0, 20))
def test_any_groups_in_any_layout(hopper, layout, sizes, spare):
    check(np.cumsum(sizes), sum(sizes) + spare, tn.f16, 33, 67, layout)


@pytest.mark.thorough
@pytest.mark.parametrize(("ends", "rows", "k"), [([], 5, 8), ([2, 5], 5, 0), ([0, 0], 0, 8)])
def test_empty_arrays(hopper, ends, rows, k):
    check(ends, rows, k=k)


@pytest.mark.thorough
def test_a_row_is_not_spoilt_by_its_neighbours_group(hopper):
    a, b = np.ones((24, 16), tn.f16), np.ones((2, 16, 16), tn.f16)
    a[10:], b[1] = np.nan, np.inf
    result = ops.grouped_matmul(a, b, np.array([10, 20]))
    assert (result[:10] == 16).all() and np.isnan(result[10:20]).all() and not result[20:].any()


@pytest.mark.parametrize("ends", [[-1, 5], [5, 4], [5, 61], [5, 2**32 + 6], [5, -(2**63)]], ids=str)
def test_bad_ends_raise_and_leave_the_device_usable(hopper, ends):
    a, b = np.ones((60, 16), tn.f16), np.ones((600, 16, 16), tn.f16)
    with pytest.raises(ValueError, match="ends must rise from 0"):
        ops.grouped_matmul(a, b, np.array([0] * 598 + ends))
    assert (ops.grouped_matmul(a, b, np.full(600, 60)) == 16).all()


def test_blocks_that_take_the_tiles_in_turn(pretend, monkeypatch):
    pretend(multiprocessors=2)
    monkeypatch.setattr(grouped, "_PRODUCTS_PER_VISIT", 0)
    check([130, 130, 300], 310, n=264, k=16)
    with pytest.raises(ValueError, match="ends must rise from 0"):
        check([130, 129, 300], 310, n=264, k=16)
    check([0, 1, 310], 310, n=264, k=16)


@pytest.mark.parametrize(
    ("a", "b", "ends", "message"),
    [
        (zeros(8), zeros(2, 8, 4), [0, 0], "a has shape .* must have 2 axes"),
        (zeros(3, 8), zeros(8, 4), [0, 0], "b has shape .* must have 3 axes"),
        (zeros(3, 8), zeros(2, 8, 4), [[0, 0]], "ends has shape .* must have one axis"),
        (zeros(3, 8), zeros(2, 9, 4), [0, 0], "inner sizes, 8 and 9"),
        (zeros(3, 8), zeros(2, 8, 4), [0], "ends has 1 elements, but b has 2 groups"),
        (zeros(3, 8), zeros(2, 8, 4), [0.0, 0.0], "ends is of f64"),
        (zeros(3, 8), zeros(2, 8, 4, dtype=tn.f32), [0, 0], "a is of f16 and b of f32"),
    ],
)
def test_grouped_matmul_refuses(sim, a, b, ends, message):
    with pytest.raises(tn.LaunchError, match=message):
        ops.grouped_matmul(a, b, np.array(ends))


def in_torch(torch, a, b, ends):
    *parts, rest = a.tensor_split(ends.tolist())
    products = [part @ matrix for part, matrix in zip(parts, b, strict=True)]
    return torch.cat([*products, rest.new_zeros(len(rest), b.shape[2])])


@pytest.mark.thorough
@pytest.mark.parametrize("is_transposed", [False, True])
def test_gradients(hopper, is_transposed):
    torch = pytest.importorskip("torch")
    a, b = torch.randn(200, 72).half(), torch.randn(4, 72, 80).half()
    a[190:], ends, seed = torch.nan, torch.tensor([5, 5, 150, 190]), torch.randn(200, 80).half()
    b = b.mT.contiguous().mT if is_transposed else b
    inputs, wide = (
        [x.to(ty).requires_grad_() for x in (a, b)] for ty in (torch.half, torch.double)
    )
    actual = torch.autograd.grad(ops.grouped_matmul(*inputs, ends), inputs, seed)
    expected = torch.autograd.grad(in_torch(torch, *wide, ends), wide, seed.double())
    for got, wanted in zip(actual, expected, strict=True):
        assert_close(got.cpu().numpy(), wanted.cpu().numpy(), tn.f16)
    assert actual[1].stride() == b.stride()


@pytest.mark.thorough
def test_second_derivatives(hopper):
    torch = pytest.importorskip("torch")
    a, b = (torch.randn(shape).double().requires_grad_() for shape in ((6, 4), (2, 4, 2)))
    ends = torch.tensor([2, 5])
    product = lambda a, b: ops.grouped_matmul(a, b, ends)  # noqa: E731
    assert torch.autograd.gradgradcheck(product, (a, b), fast_mode=True)


@pytest.mark.thorough
def test_gradients_under_torch_compile(hopper):
    torch = pytest.importorskip("torch")
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((20, 16), (3, 16, 8))]
    ends = torch.tensor([4, 4, 18])
    loss = lambda a, b: ops.grouped_matmul(a, b, ends).sum()  # noqa: E731
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    expected = torch.autograd.grad(in_torch(torch, *inputs, ends).sum(), inputs)
    torch.testing.assert_close(torch.autograd.grad(compiled(*inputs), inputs), expected)
