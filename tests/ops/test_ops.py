"""tn.ops.matmul and tn.ops.attention, against float64.

The shapes are ragged, so these are also the tests to run under compute-sanitizer.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import tenorite as tn
from tenorite.ops import flash, gemm
from tenorite.runtime import devices

rng = np.random.default_rng(11)
EPSILON = {tn.f32: 2e-6, tn.f16: 1e-3, tn.bf16: 8e-3}


def normal(shape, dtype):
    return rng.standard_normal(shape).astype(dtype)


def placed(host, transposed=False, skew=0):
    """On the device, with rows that are aligned but for the skew, and NaN round about."""
    stored = host.swapaxes(-1, -2) if transposed else host
    width = stored.shape[-1]
    padded = np.full((*stored.shape[:-1], width + 16 & -8), np.nan, host.dtype)
    padded[..., skew : skew + width] = stored
    view = tn.to_device(padded)[..., skew : skew + width]
    return view.transpose(*range(host.ndim - 2), -1, -2) if transposed else view


def assert_close(found, expected, dtype, slack=1):
    found = np.asarray(found).astype(float)
    assert found.shape == expected.shape
    limit = slack * EPSILON[dtype] * np.abs(expected).max(initial=0)
    assert np.abs(found - expected).max(initial=0) <= limit


def exact(a, b):
    return a.astype(float) @ b.astype(float)


@pytest.fixture
def chosen(monkeypatch):
    """The modules of the kernels that were launched."""
    names = []

    def spy(choose):
        def plan(*arguments):
            found = choose(*arguments)
            names.append(found.launch._kernel.__module__.rpartition(".")[2])
            return found

        return plan

    for each in flash, gemm:
        monkeypatch.setattr(each, "_choose", spy(each._choose))
    return names


@pytest.fixture
def pretend(hopper, monkeypatch):
    def change(capability=90, multiprocessors=4):
        # With so few, each block of a persistent kernel takes several tiles.
        monkeypatch.setattr(devices.current(), "capability", capability)
        monkeypatch.setattr(devices.current(), "multiprocessors", multiprocessors)
        if capability == 86:
            monkeypatch.setattr(devices.current(), "max_shared_bytes", 99 * 1024)

    return change


@pytest.mark.parametrize(
    ("kernel", "capability", "dtype", "transposed"),
    [
        ("register_tiled", 90, tn.f32, (False, False)),
        ("register_tiled", 75, tn.f16, (True, True)),
        ("pipelined", 80, tn.bf16, (False, False)),
        ("pipelined", 86, tn.f16, (True, True)),
        ("warp_specialised", 90, tn.bf16, (False, False)),
        ("warp_specialised", 90, tn.f16, (True, True)),
    ],
)
@pytest.mark.usually(capability=[90, 80], dtype=[tn.f32, tn.bf16])
def test_each_kernel_at_ragged_shapes(pretend, chosen, kernel, capability, dtype, transposed):
    pretend(capability, multiprocessors=2)
    for m, n, k in (509, 248, 72), (131, 133, 327), (130, 129, 2):
        a, b, room = (
            normal((m, k), dtype),
            normal((k, n), dtype),
            tn.to_device(np.ones((m + 1, 256), dtype)),
        )
        x, y = map(placed, (a, b), transposed)
        tn.ops.matmul(x, y, out=room[:m, :n])
        assert_close(
            room.numpy(), np.pad(exact(a, b), ((0, 1), (0, 256 - n)), constant_values=1), dtype
        )
    assert set(chosen) == {kernel}


@pytest.mark.parametrize(("skews", "step"), [((1, 0), 1), ((0, 3), 1), ((0, 0), -1)])
@pytest.mark.usually(skews=[(0, 3)])
def test_operands_that_tma_cannot_take(hopper, chosen, skews, step):
    a, b = normal((70, 90), tn.bf16), normal((90, 50), tn.bf16)
    x, y = placed(a[::step], skew=skews[0])[::step], placed(b, skew=skews[1])
    out = placed(np.zeros((70, 50), tn.bf16))
    assert_close(tn.ops.matmul(x, y, out=out), exact(a, b), tn.bf16)
    assert set(chosen) == {"pipelined"}


@pytest.mark.parametrize("dtype", [tn.f32, tn.bf16])
@pytest.mark.usually(dtype=[tn.bf16])
def test_batches_broadcast(pretend, dtype):
    pretend()
    a, b = normal((2, 1, 70, 24), dtype), normal((3, 24, 136), dtype)
    assert_close(tn.ops.matmul(placed(a), placed(b, True)), exact(a, b), dtype)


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
        found = tn.ops.matmul(a, b)
        assert (type(found), found.dtype) == (np.ndarray, tn.f32)
        assert_close(found, np.asarray(exact(a, b)), tn.f32)


def test_an_empty_inner_axis_gives_zeros(hopper):
    out = tn.to_device(np.ones((3, 8), tn.bf16))
    tn.ops.matmul(zeros(3, 0, dtype=tn.bf16), zeros(0, 8, dtype=tn.bf16), out=out)
    assert not out.numpy().any()


def test_out_may_be_an_operand(device):
    a = normal((140, 140), tn.f32)
    x = tn.to_device(a)
    assert tn.ops.matmul(x, x, out=x) is x
    assert_close(x, exact(a, a), tn.f32)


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
        tn.ops.matmul(placed(a), placed(b), out=out, epilogue=fused(slope, seen))
        expected = np.maximum(exact(a, b) + bias.astype(float), slope * np.arange(140)[:, None])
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
            assert_close(out, exact(a, b) + bias, tn.f32)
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
        assert_close(tn.ops.matmul(Foreign(place(a)), Foreign(place(b))), exact(a, b), tn.f32)


def test_an_operator_cannot_be_called_in_a_kernel(sim):
    @tn.kernel
    def nested(x):
        tn.ops.matmul(x, x)

    with pytest.raises(tn.CompileError, match=r"matmul\(\) runs on the host"):
        nested[1, 1](np.ones((2, 2), tn.f32))


def zeros(*shape, dtype=tn.f16):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((zeros(2, 3), zeros(4, 5)), {}, "inner sizes, 3 and 4, must be equal"),
        ((zeros(2, 2, 3), zeros(3, 3, 5)), {}, "do not broadcast"),
        ((zeros(), zeros(3)), {}, "each needs an axis"),
        ((zeros(2, 2), [[1]]), {}, "b must be an array, not list"),
        ((zeros(2, 2, dtype="f8"),) * 2, {}, "a is of f64, but the choices are f32, f16, bf16"),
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


def attended(q, k, v, causal=False, scale=None):
    q, k, v = (np.repeat(each.astype(float), q.shape[1] // each.shape[1], 1) for each in (q, k, v))
    scores = q @ k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
    return weights / weights.sum(3, keepdims=True) @ v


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
def test_attention_at_any_length(pretend, chosen, kernel, capability, dtype, dim, causal):
    pretend(capability, multiprocessors=1)
    for batch, heads, shared, queries, keys in (
        (1, 1, 1, 257, 400),
        (2, 4, 2, 1, 1),
        (1, 2, 2, 131, 70),
    ):
        q = normal((batch, heads, queries, dim), dtype)
        k, v = (normal((batch, shared, keys, dim), dtype) for _ in range(2))
        # Scores that grow from key to key, so that the maximum keeps moving.
        k *= np.linspace(0.5, 4, keys).astype(dtype)[:, None]
        out = tn.ops.attention(*map(tn.to_device, (q, k, v)), causal=causal)
        assert_close(out, attended(q, k, v, causal), dtype, slack=2)
    assert set(chosen) == {kernel}


def test_attention_on_awkward_input(hopper, chosen):
    q, k, v = (normal((1, 2, length, 64), tn.f16) for length in (40, 150, 150))
    by_length = [tn.to_device(each.swapaxes(1, 2)).transpose(0, 2, 1, 3) for each in (q, k, v)]
    for scale in 0, -0.3:
        out = tn.ops.attention(*by_length, scale=scale, out=np.zeros(q.shape, tn.f32))
        assert_close(out, attended(q, k, v, scale=scale), tn.f16, slack=2)
    for scale in 1e8, 1e30:  # the shift's rounding would be more than f16 can hold
        assert_close(
            tn.ops.attention(*by_length, scale=scale, out=out),
            attended(q, k, v, scale=scale),
            tn.f16,
        )
    assert set(chosen) == {"warp_specialised"}
    q[..., 0], k[:, :, :100, 0] = 1, -np.inf
    x, y, z = placed(q, skew=1), placed(k), placed(v)
    assert_close(tn.ops.attention(x, y, z, scale=30), attended(q, k, v, scale=30), tn.f16, slack=2)
    assert not tn.ops.attention(x, y[:, :, :0], z[:, :, :0]).numpy().any()
    assert tn.ops.attention(x[:, :, :0], y, z).shape == (1, 2, 0, 64)
    assert chosen[-1] == "pipelined"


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
        tn.ops.attention(*(zeros(*each) for each in shapes), **options)


def test_attention_refuses_f32_and_old_gpus(pretend):
    with pytest.raises(tn.LaunchError, match="q is of f32, but the choices are f16, bf16"):
        tn.ops.attention(*[zeros(1, 1, 4, 64, dtype=tn.f32)] * 3)
    pretend(75)
    with pytest.raises(tn.LaunchError, match="needs sm_80"):
        tn.ops.attention(*[zeros(1, 1, 4, 64)] * 3)


def test_torch_tensors_in_and_out(torch):
    a, b = (
        torch.randn(each, device="cuda", dtype=torch.float16)
        for each in ((5, 300, 72), (1, 72, 264))
    )
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        for _ in range(2):
            c = tn.ops.matmul(a, b.expand(5, -1, -1))
            assert (type(c), c.dtype) == (torch.Tensor, torch.float16)
            assert_close(c.cpu(), (a.double() @ b.double()).cpu().numpy(), tn.f16)


@pytest.mark.parametrize("dtype", [tn.f16, tn.bf16])
@pytest.mark.parametrize("seed", range(3))
def test_large_random_shapes(gpu, dtype, seed):
    choose = np.random.default_rng(seed)
    for _ in range(4):
        m, n, k = choose.integers(1, (3000, 3000, 700))
        a, b = normal((m, k), dtype), normal((k, n), dtype)
        x, y = placed(a, seed == 1), placed(b, seed == 2)
        assert_close(tn.ops.matmul(x, y, out=placed(np.zeros((m, n), dtype))), exact(a, b), dtype)
    q, k, v = (
        normal((2, 12, choose.integers(1000, 1100) if n else 1000, 64 << seed % 2), dtype)
        for n in (1, 0, 0)
    )
    out = tn.ops.attention(*map(tn.to_device, (q, k, v)), causal=seed == 2)
    assert_close(out, attended(q, k, v, seed == 2), dtype, slack=2)
