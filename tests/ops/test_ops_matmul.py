"""tn.ops.matmul, against float64.

The shapes are ragged, so these are also tests to run under compute-sanitizer.
"""

from functools import partial
from typing import NamedTuple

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
    to_padded,
    with_layout,
    zeros,
)

import tenorite as tn
from tenorite.ops.gemm import planner
from tenorite.ops.gemm.costs import WGMMA, Tiling, choose_tiling
from tenorite.ops.gemm.tiling import find_tile

TILINGS = {
    "large": Tiling(128, 256, 64, 8, 4),
    "uneven": Tiling(128, 80, 64, 8, 4),
    "few rows": Tiling(16, 64, 128, 4, 4, is_swapped=True),
    "split": Tiling(48, 128, 64, 4, 3, splits=3, is_swapped=True),
    "misaligned": Tiling(64, 32, 64, 4, 1, splits=2, repacks=False),
}


@pytest.fixture
def force(monkeypatch, forget_replays):
    """A function that overrules the cost model."""
    return lambda tiling: monkeypatch.setattr(planner, "choose_tiling", lambda *fields: tiling)


@pytest.mark.usually(name=["uneven", "split"], capability=[90], transposed=[(False, True)])
@pytest.mark.parametrize("transposed", [(False, True), (True, False)])
@pytest.mark.parametrize("capability", [90, 80])
@pytest.mark.parametrize("name", TILINGS)
def test_each_tiling_at_a_ragged_shape(pretend, force, name, capability, transposed):
    pretend(capability, multiprocessors=2)
    force(TILINGS[name])
    m, n, k = 131, 261, 327
    a, b = normal((m, k), tn.bf16), normal((k, n), tn.bf16)
    padded = tn.to_device(np.ones((m + 1, 264), tn.bf16))
    tn.ops.matmul(*map(to_padded, (a, b), transposed), out=padded[:m, :n])
    expected = np.pad(reference_matmul(a, b), ((0, 1), (0, 264 - n)), constant_values=1)
    assert_close(padded.numpy(), expected, tn.bf16)


@pytest.mark.usually(layout=["skewed"], name=["uneven"])
@pytest.mark.parametrize("name", ["uneven", "misaligned"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_operands_that_tma_cannot_take(hopper, force, name, layout):
    force(TILINGS[name])
    a, b = normal((35, 530), tn.bf16), normal((530, 50), tn.bf16)
    x, y, out = (with_layout(array, layout) for array in (a, b, np.zeros((35, 50), tn.bf16)))
    assert_close(tn.ops.matmul(x, y, out=out), reference_matmul(a, b), tn.bf16)


@pytest.mark.usually(capability=[86])
@pytest.mark.parametrize("capability", [90, 86, 80, 75])
def test_the_chosen_tiling_suits_the_gpu(pretend, capability):
    pretend(capability)
    a, b = normal((200, 136), tn.f16), normal((136, 264), tn.f16)
    assert_close(tn.ops.matmul(a, b), reference_matmul(a, b), tn.f16)


@pytest.mark.usually(capability=[80])
@pytest.mark.parametrize(("capability", "transposed"), [(80, False), (86, True)])
def test_a_large_product_with_no_wgmma(pretend, launched, capability, transposed):
    pretend(capability, multiprocessors=1)
    a, b = normal((136, 200), tn.bf16), normal((200, 264), tn.bf16)
    x, y = (to_padded(array, transposed) for array in (a, b))
    actual = tn.ops.matmul(x, y, epilogue=lambda value, row, column: value + row)
    assert_close(actual, reference_matmul(a, b) + np.arange(136)[:, None], tn.bf16)
    assert launched == ["pipelined"]


@pytest.mark.thorough
@settings(derandomised, max_examples=12)
@given(
    sizes=st.tuples(*[st.sampled_from([1, 2, 8, 17, 64, 72, 200])] * 2, st.integers(0, 1500)),
    batches=st.tuples(*[st.sampled_from([(), (1,), (3,), (2, 1)])] * 2),
    layouts=st.tuples(*[st.sampled_from(LAYOUTS)] * 2),
)
def test_any_shapes_and_layouts(device, sizes, batches, layouts):
    m, n, k = sizes
    a, b = normal((*batches[0], m, k), tn.f16), normal((*batches[1], k, n), tn.f16)
    assert_close(tn.ops.matmul(*map(with_layout, (a, b), layouts)), reference_matmul(a, b), tn.f16)


def tiling_for(m, n, k, misaligned_bytes=0):
    return choose_tiling(WGMMA, 1, m, n, k, 2, misaligned_bytes, 132, 227 * 1024)


def test_few_rows_get_a_narrow_tile():
    assert tiling_for(3, 5000, 3000).tile_m <= 16


def test_only_a_small_result_is_split():
    assert tiling_for(192, 320, 100_000).splits > 4
    assert tiling_for(5000, 6000, 100_000).splits == 1


def test_only_a_large_product_repacks():
    assert tiling_for(3000, 3000, 3001, misaligned_bytes=4 * 3000 * 3001).repacks
    assert not tiling_for(30, 30, 31, misaligned_bytes=4 * 30 * 31).repacks


def test_a_split_sum_gets_its_epilogue_once_and_with_the_callers_rows(device, force):
    force(Tiling(8, 64, 64, 4, 3, splits=19, is_swapped=True))
    a, b = normal((3, 2, 1200), tn.f16), normal((1200, 24), tn.f16)
    seen = np.zeros((2, 24), tn.i32)

    def epilogue(value, row, column):
        tn.atomic.add(seen, (row, column), 1)
        return abs(value) + 100 * row

    first, second = (tn.ops.matmul(a, b, epilogue=epilogue) for _ in range(2))
    assert_close(first, abs(reference_matmul(a, b)) + np.array([[0], [100]]), tn.f16)
    assert_equal(second, first)
    assert (seen == 6).all()


@pytest.mark.parametrize("dtype", [tn.f32, tn.bf16])
@pytest.mark.usually(dtype=[tn.bf16])
def test_batches_broadcast(pretend, dtype):
    pretend()
    a, b = normal((2, 1, 70, 24), dtype), normal((3, 24, 136), dtype)
    assert_close(tn.ops.matmul(to_padded(a), to_padded(b, True)), reference_matmul(a, b), dtype)


def test_numpys_shapes(device):
    for left, right in [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((4, 5), (5,)),
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
        ((1, 1), (1, 1)),
    ]:
        a, b = normal(left, tn.f32), normal(right, tn.f32)
        actual = tn.ops.matmul(a, b)
        assert (type(actual), actual.dtype) == (np.ndarray, tn.f32)
        assert_close(actual, np.asarray(reference_matmul(a, b)), tn.f32)


def test_an_empty_inner_axis_gives_zeros(hopper):
    out = tn.to_device(np.ones((3, 8), tn.bf16))
    tn.ops.matmul(zeros(3, 0, dtype=tn.bf16), zeros(0, 8, dtype=tn.bf16), out=out)
    assert not out.numpy().any()


def test_out_may_be_an_operand(device):
    a = normal((140, 140), tn.f32)
    x = tn.to_device(a)
    assert tn.ops.matmul(x, x, out=x) is x
    assert_close(x, reference_matmul(a, a), tn.f32)


@pytest.mark.parametrize(("capability", "dtype"), [(90, tn.f32), (80, tn.f16), (90, tn.bf16)])
@pytest.mark.usually(dtype=[tn.bf16])
def test_an_epilogue_sees_each_element_once(pretend, capability, dtype):
    pretend(capability)
    a, b, bias = normal((140, 40), dtype), normal((40, 150), dtype), normal(150, dtype)

    def fused(slope, seen):
        def epilogue(value, row, column):
            seen[row, column] += 1
            return max(value + bias[column], slope * row)

        return epilogue

    for slope in 0.01, -0.02:
        seen, out = np.zeros((140, 150), tn.i32), tn.empty((140, 150), tn.f32)
        tn.ops.matmul(to_padded(a), to_padded(b), out=out, epilogue=fused(slope, seen))
        expected = np.maximum(
            reference_matmul(a, b) + bias.astype(float), slope * np.arange(140)[:, None]
        )
        assert_close(out, expected, tn.f32)
        assert (seen == 1).all()


def test_an_epilogue_reads_out_as_it_was(device):
    a, before = np.ones((70, 8), tn.f32), np.arange(4900, dtype=tn.f32).reshape(70, 70)
    out = tn.to_device(before)
    tn.ops.matmul(a, a.T, out=out, epilogue=lambda value, row, column: value + out[column, row])
    assert (out.numpy() == 8 + before.T).all()


BIAS = None


def add_bias(value, row, column):
    return value + BIAS[column]


def wrapping(function):
    return lambda value, row, column: function(value, row, column)


class Layer(NamedTuple):
    gain: float

    def finish(self, value, row, column):
        return self.gain * add_bias(value, row, column)


@pytest.mark.parametrize(
    "epilogue",
    [
        add_bias,
        lambda *args: add_bias(*args),
        partial(add_bias),
        wrapping(add_bias),
        Layer(1).finish,
    ],
)
def test_an_epilogue_may_name_a_global_array(device, monkeypatch, epilogue):
    a, b, out = normal((9, 4), tn.f32), normal((4, 6), tn.f32), tn.empty((9, 6), tn.f32)
    for make in np.array, tn.to_device, tn.to_device:
        monkeypatch.setitem(globals(), "BIAS", make(bias := normal(6, tn.f32)))
        for _ in range(2):
            tn.ops.matmul(a, b, out=out, epilogue=epilogue)
            assert_close(out, reference_matmul(a, b) + bias, tn.f32)
            BIAS[:] = bias = normal(6, tn.f32)
    monkeypatch.setitem(globals(), "BIAS", tn.zeros(5, tn.f32))
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        tn.ops.matmul(a, b, epilogue=epilogue)


@pytest.mark.parametrize(
    ("epilogue", "message"),
    [
        (lambda value: value, r"cannot call epilogue\(value, row, column\)"),
        (lambda value, row, column: None, "must give a number, not None"),
        (lambda value, row, column: (value, row), "must give a number, not a tuple"),
    ],
)
def test_a_wrong_epilogue_is_named(sim, epilogue, message):
    with pytest.raises(tn.LaunchError, match=message):
        tn.ops.matmul(*[np.ones((2, 2), tn.f32)] * 2, epilogue=epilogue)


def test_vectors_that_only_offer_dlpack(device):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    a, b = normal((2, 3), tn.f32), normal(3, tn.f32)
    for place in np.array, tn.to_device:
        assert_close(
            tn.ops.matmul(Foreign(place(a)), Foreign(place(b))), reference_matmul(a, b), tn.f32
        )


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((zeros(2, 3), zeros(4, 5)), {}, "inner sizes, 3 and 4, must be equal"),
        ((zeros(2, 2, 3), zeros(3, 3, 5)), {}, "do not broadcast"),
        ((zeros(), zeros(3)), {}, "each needs an axis"),
        ((zeros(2, 2), [[1]]), {}, "b must be an array, not list"),
        ((zeros(2, 2, dtype="i8"),) * 2, {}, "a is of i64, but the choices are f32, f16, bf16"),
        ((zeros(2, 2), zeros(2, 2, dtype="f4")), {}, "a is of f16 and b of f32"),
        ((zeros(2, 2),) * 2, {"out": zeros(2, 3)}, r"out has shape \(2, 3\)"),
        ((zeros(2, 2),) * 2, {"out": zeros(2, 2, dtype="i4")}, "out is of i32"),
        ((zeros(2, 2),) * 2, {"out": np.broadcast_to(zeros(2), (2, 2))}, "out is read-only"),
        ((zeros(2, 2),) * 2, {"epilogue": "gelu"}, "epilogue must be a function, not str"),
    ],
)
def test_matmul_refuses(sim, arguments, options, message):
    with pytest.raises(tn.LaunchError, match=message):
        tn.ops.matmul(*arguments, **options)


def test_torch_tensors_in_and_out(torch):
    a, b = (
        torch.randn(shape, device="cuda", dtype=torch.float16)
        for shape in ((5, 300, 72), (1, 72, 264))
    )
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        for _ in range(2):
            c = tn.ops.matmul(a, b.expand(5, -1, -1))
            assert (type(c), c.dtype) == (torch.Tensor, torch.float16)
            assert_close(c.cpu(), (a.double() @ b.double()).cpu().numpy(), tn.f16)


def test_the_tiles_of_a_very_wide_result_are_found():
    assert find_tile(2**23, (1, 2**31), 8, 128) == ((), 0, 2**23)
