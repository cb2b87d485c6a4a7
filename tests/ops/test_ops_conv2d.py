"""`tn.ops.conv2d`, against sums in `f64`. Small integers make those exact in any order."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from operator_support import LAYOUTS, derandomised, integers, rng, with_layout

import tenorite as tn
from tenorite.ops.convolution import planner
from tenorite.ops.convolution.costs import Tiling

conv2d = tn.ops.conv2d


def reference(x, w, stride=1, padding=0, dilation=1, groups=1):
    stride, dilation = np.broadcast_to(stride, 2), np.broadcast_to(dilation, 2)
    reach = (np.array(w.shape[2:]) - 1) * dilation
    if isinstance(padding, str):
        ends = [(n // 2, n - n // 2) if padding == "same" else (0, 0) for n in reach]
    else:
        ends = [(n, n) for n in np.broadcast_to(padding, 2)]
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *ends])
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach + 1, axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    windows = windows.reshape(len(x), groups, w.shape[1], *windows.shape[2:])
    filters = w.astype(float).reshape(groups, len(w) // groups, *w.shape[1:])
    result = np.einsum("ngcpqrs,gkcrs->ngkpq", windows, filters)
    return result.reshape(len(x), len(w), *result.shape[3:])


def on_device(array, layout):
    if layout == "last":
        return tn.to_device(array.transpose(0, 2, 3, 1).copy()).transpose(0, 3, 1, 2)
    return with_layout(array, layout)


def operands(x_shape, w_shape, dtype=tn.f16):
    return integers(x_shape, dtype, 3), integers(w_shape, dtype, 3)


def check(x_shape, w_shape, layout="last", dtype=tn.f16, has_epilogue=False, **options):
    x, w = operands(x_shape, w_shape, dtype)
    expected, epilogue = reference(x, w, **options), None
    if has_epilogue:
        bias = tn.to_device(np.arange(len(w), dtype=np.float32))

        def epilogue(value, image, channel, row, column):
            return value + bias[channel] + 2 * image + 3 * row - column

        expected += np.tensordot([2, 1, 3, -1], np.indices(expected.shape), 1)
    result = conv2d(on_device(x, layout), on_device(w, layout), epilogue=epilogue, **options)
    assert result.dtype == dtype
    np.testing.assert_array_equal(
        result.numpy().astype(float), expected.astype(dtype).astype(float)
    )


CASES = {
    "3 x 3": ((3, 32, 7, 6), (24, 32, 3, 3), {"padding": 1}),
    "stem": ((2, 3, 11, 9), (16, 3, 7, 7), {"stride": 2, "padding": 3}),
    "narrow groups": ((2, 32, 5, 6), (32, 8, 3, 3), {"padding": 1, "groups": 4}),
    "depthwise": ((2, 24, 5, 8), (24, 1, 3, 3), {"padding": 1, "groups": 24}),
    "odd channels": ((2, 21, 7, 8), (5, 21, 2, 3), {"stride": (2, 1), "dilation": (1, 2)}),
    "pointwise": ((3, 40, 4, 6), (72, 40, 1, 1), {}),
    "strided pointwise": ((3, 16, 7, 7), (8, 16, 1, 1), {"stride": 2}),
    "patches": ((2, 3, 32, 48), (16, 3, 16, 16), {"stride": 16}),
    "same": ((1, 16, 5, 5), (8, 16, 4, 2), {"padding": "same", "dilation": (1, 3)}),
    "odd groups": ((2, 3 * 67, 3, 4), (9, 67, 2, 2), {"padding": "valid", "groups": 3}),
    "ragged groups": ((1, 3 * 72, 3, 4), (48, 72, 2, 2), {"groups": 3}),
    "multiplier": ((2, 6, 5, 5), (12, 1, 3, 3), {"groups": 6}),
    "strided depthwise": ((2, 5, 9, 11), (5, 1, 5, 5), {"stride": 2, "padding": 2, "groups": 5}),
    "dilated depthwise": ((1, 8, 6, 6), (8, 1, 3, 3), {"dilation": 2, "padding": 2, "groups": 8}),
    "wide padding": ((1, 16, 2, 2), (8, 16, 2, 1), {"padding": (130, 0), "dilation": (257, 1)}),
    "one pixel": ((5, 16, 1, 1), (8, 16, 3, 3), {"padding": 1}),
}


@pytest.mark.usually(name=[*CASES][:5], layout=["last"])
@pytest.mark.parametrize("layout", ["last", "dense"])
@pytest.mark.parametrize("name", CASES)
def test_kinds_of_convolution_with_an_epilogue(device, name, layout):
    x_shape, w_shape, options = CASES[name]
    check(x_shape, w_shape, layout, has_epilogue=True, **options)


@pytest.mark.usually(dtype=[tn.f32])
@pytest.mark.parametrize("dtype", [tn.f32, tn.bf16])
def test_other_dtypes(device, dtype):
    check((2, 16, 6, 5), (16, 16, 3, 3), "dense", dtype, padding=2, dilation=2)


@pytest.mark.usually(tiling=[Tiling(64, 32, 32, 4, 3, splits=3)])
@pytest.mark.parametrize(
    "tiling", [Tiling(64, 32, 32, 4, 3, splits=3), Tiling(128, 16, 16, 4, 4, is_staged=True)]
)
def test_sums_that_go_through_scratch(device, monkeypatch, tiling):
    monkeypatch.setattr(planner, "choose_tiling", lambda *_: tiling)
    check((3, 32, 5, 6), (32, 32, 3, 3), "dense", has_epilogue=True)


@pytest.mark.thorough
@derandomised
@given(st.data())
def test_any_geometry_and_strides(sim, data):
    def pair(low, high):
        return data.draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    groups, depth, filters = (data.draw(st.sampled_from([1, 2, 3, 8, 17])) for _ in range(3))
    size, sides, dilation, padding = pair(1, 3), pair(1, 7), pair(1, 2), pair(0, 2)
    axes = zip(size, sides, dilation, padding, strict=True)
    assume(all((n - 1) * step < side + 2 * zeros for n, side, step, zeros in axes))
    shapes = (2, groups * depth, *sides), (groups * filters, depth, *size)
    layout, options = data.draw(st.sampled_from(["last", *LAYOUTS])), {"stride": pair(1, 3)}
    check(*shapes, layout, padding=padding, dilation=dilation, groups=groups, **options)


def test_an_infinity_stays_in_its_own_group(device):
    x_shape, w_shape, options = CASES["narrow groups"]
    x, w = operands(x_shape, w_shape)
    x[1, 9, 2, 3] = np.inf
    result = conv2d(on_device(x, "last"), on_device(w, "last"), **options)
    np.testing.assert_array_equal(result.numpy(), reference(x, w, **options))


def test_f32_keeps_all_of_its_bits(device):
    x, w = (
        rng.standard_normal((2, 16, 6, 5), np.float32),
        rng.standard_normal((16, 16, 3, 3), np.float32),
    )
    options = {"padding": 2, "dilation": 2}
    np.testing.assert_allclose(conv2d(x, w, **options), reference(x, w, **options), atol=5e-5)


def test_an_unbatched_image_and_an_out_with_gaps(device):
    x, w = operands((1, 32, 7, 6), (24, 32, 3, 3))
    out = tn.zeros((24, 9, 8), tn.f32)
    conv2d(tn.to_device(x[0]), tn.to_device(w), padding=1, out=out[:, 1:-1, 1:-1])
    assert (out.numpy() == np.pad(reference(x, w, padding=1)[0], [(0, 0), (1, 1), (1, 1)])).all()


def test_out_may_be_the_input(device):
    x, w = operands((3, 32, 7, 6), (32, 32, 3, 3))
    images = on_device(x, "last")
    conv2d(images, on_device(w, "last"), padding=1, out=images)
    assert (images.numpy() == reference(x, w, padding=1)).all()


def test_empty_arrays(device):
    assert conv2d(*operands((0, 8, 5, 5), (4, 8, 3, 3))).shape == (0, 4, 3, 3)
    assert conv2d(*operands((2, 8, 5, 5), (0, 8, 3, 3))).shape == (2, 0, 3, 3)
    ones = conv2d(*operands((2, 0, 5, 5), (4, 0, 3, 3)), epilogue=lambda value, *_: value + 1)
    assert ones.shape == (2, 4, 3, 3) and (ones == 1).all()


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options", "message"),
    [
        ((8, 5), (4, 8, 3, 3), {}, "x needs three or four axes"),
        ((1, 6, 5, 5), (4, 8, 3, 3), {}, "x must have 8 channels"),
        ((1, 9, 5, 5), (4, 3, 3, 3), {"groups": 3}, "groups=3 must divide the 4 filters"),
        ((1, 8, 2, 5), (4, 8, 3, 3), {}, "the window of w is larger"),
        ((1, 8, 5, 5), (4, 8, 0, 3), {}, "cannot be empty"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"stride": 0}, "stride must be from 1"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"padding": -1}, "padding must be from 0"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"dilation": (1, 1, 1)}, "dilation must be an integer or"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"padding": "full"}, "padding must be numbers"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"padding": "same", "stride": 2}, "needs a stride of 1"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"groups": np.ones(2, int)}, "groups must be a positive"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"groups": 0.5}, "groups must be a positive integer"),
        ((1, 8, 5, 5), (4, 8, 3, 3), {"out": np.zeros((1, 4, 5, 5), tn.f16)}, "out has shape"),
    ],
)
def test_mismatches_name_the_argument(x_shape, w_shape, options, message):
    with pytest.raises(tn.LaunchError, match=message):
        conv2d(*operands(x_shape, w_shape), **options)


def test_a_bias_that_is_too_short_is_an_error(sim):
    bias, (x, w) = tn.zeros(23, tn.f32), operands((3, 32, 7, 6), (24, 32, 3, 3))
    with pytest.raises(IndexError, match="index 23 is out of bounds"):
        conv2d(x, w, epilogue=lambda value, image, channel, row, column: value + bias[channel])


def tensors(x_shape, w_shape, dtype=tn.f16):
    torch = pytest.importorskip("torch")
    return torch, *(torch.tensor(array) for array in operands(x_shape, w_shape, dtype))


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("formats", ["ll", "lc", "cl", "cc"])
def test_the_memory_format_is_that_of_torch(monkeypatch, formats, size):
    torch, *arrays = tensors((2, 8, 4, 4), (8, 8, size, size), tn.f32)
    orders = {"l": torch.channels_last, "c": torch.contiguous_format}
    x, w = (t.to(memory_format=orders[f]) for t, f in zip(arrays, formats, strict=True))
    monkeypatch.setattr(planner, "plan_product", lambda *_: None)
    for images in x, x[0]:
        assert conv2d(images, w).stride() == torch.nn.functional.conv2d(images, w).stride()


GRADIENTS = {
    "strided": ((2, 16, 8, 7), (16, 16, 3, 3), {"stride": 2, "padding": 1}),
    "padded past the window": ((16, 4, 4), (8, 16, 1, 2), {"padding": 2, "stride": (1, 3)}),
    **{name: CASES[name] for name in ("stem", "narrow groups", "depthwise", "odd groups", "same")},
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.usually(name=["strided"])
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(device, name):
    *shapes, options = GRADIENTS[name]
    torch, x, w = tensors(*shapes)
    wide = [t.double().requires_grad_() for t in (x, w)]
    expected = torch.nn.functional.conv2d(*wide, **options)
    seed = torch.tensor(integers(expected.shape, tn.f16, 2))
    result = conv2d(x.requires_grad_(), w.requires_grad_(), **options)
    pairs = torch.autograd.grad(result, (x, w), seed), torch.autograd.grad(expected, wide, seed)
    assert all(torch.equal(ours, exact.half()) for ours, exact in zip(*pairs, strict=True))


@pytest.mark.thorough
def test_gradients_through_an_epilogue(device):
    torch, x, w = tensors((2, 16, 5, 5), (8, 16, 3, 3), tn.f32)
    leaves = [t.to("cuda" if device == "gpu" else "cpu") for t in (x, w, torch.arange(8.0) + 0.5)]
    x, w, bias = leaves = [t.requires_grad_() for t in leaves]
    result = conv2d(x, w, epilogue=lambda value, n, c, i, j: max(value + bias[c], 0))
    expected = torch.nn.functional.conv2d(*(t.double() for t in leaves)).relu()
    pairs = (torch.autograd.grad(y.sum(), leaves) for y in (result, expected))
    assert all(torch.equal(*pair) for pair in zip(*pairs, strict=True))


@pytest.mark.thorough
def test_second_derivatives(device):
    torch, *leaves = tensors((1, 8, 4, 4), (8, 8, 2, 2), tn.f32)

    def second(function, x, w):
        firsts = torch.autograd.grad(function(x, w).square().sum(), (x, w), create_graph=True)
        return torch.autograd.grad(sum(first.sum() for first in firsts), (x, w))

    x, w = (t.requires_grad_() for t in leaves)
    pairs = second(conv2d, x, w), second(torch.nn.functional.conv2d, x, w)
    assert all(torch.equal(*pair) for pair in zip(*pairs, strict=True))


@pytest.mark.thorough
def test_torch_compile_knows_the_shape_the_format_and_the_gradients(sim):
    torch, x, w = tensors((2, 16, 8, 7), (16, 16, 3, 3))
    x, w = x.to(memory_format=torch.channels_last).requires_grad_(), w.requires_grad_()

    def layer(x, w):
        return conv2d(x, w, stride=2, padding=1).relu()

    results = layer(x, w), torch.compile(layer, backend="aot_eager", fullgraph=True)(x, w)
    assert torch.equal(*results) and results[0].stride() == results[1].stride()
    pairs = (torch.autograd.grad(y.sum(), (x, w)) for y in results)
    assert all(torch.equal(*pair) for pair in zip(*pairs, strict=True))
