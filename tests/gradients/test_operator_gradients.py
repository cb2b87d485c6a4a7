"""The operators under torch's autograd: the right gradient, or an error from `backward()`."""

import gc
import math
import operator
import re
import runpy
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from toolchain import ROOT

import tenorite as tn
from tenorite import ops

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
functional, forward_ad = torch.nn.functional, torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")

GAIN = 2.0
MODEL = SimpleNamespace(weight=None)


@pytest.fixture
def leaf(device):
    """A function that makes a random tensor which requires a gradient."""
    if device == "gpu" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    torch.manual_seed(0)

    def make(*shape, dtype=torch.float64):
        where = "cuda" if device == "gpu" else "cpu"
        return torch.randn(shape, dtype=dtype, device=where, requires_grad=True)

    return make


def assert_same_gradients(ours, theirs, inputs, tolerance=1e-9):
    """Compare a function with torch's version of it, which runs in `f64`."""
    wide = [x.detach().double().requires_grad_(x.requires_grad) for x in inputs]
    actual, expected = ours(*inputs), theirs(*wide)
    seed = torch.randn_like(actual)
    actual.backward(seed)
    expected.backward(seed.double())
    pairs = [(x.grad, y.grad) for x, y in zip(inputs, wide, strict=True) if x.requires_grad]
    for got, wanted in (actual, expected), *pairs:
        limit = tolerance * wanted.abs().max().item()
        torch.testing.assert_close(got.double(), wanted, rtol=0, atol=limit)


def product(a, b):
    return math.sin(a) * b


def newton(v, steps):
    root = square = v * v + 1
    for _ in range(steps):
        root = (root + square / root) / 2
    return root


def gathering(table):
    return lambda v, index: math.tanh(v) * table[index]


def biased(bias):
    return lambda value, row, column: math.tanh(value + bias[column]) * (row + 1)


def positions(like):
    return torch.tensor([2, 0, 2, 1], device=like.device)


CASES = {
    "map": (lambda a, b: ops.map(product, a, b), (2, 3), (2, 3)),
    "map broadcasts": (lambda a, b: ops.map(product, a, b), (2, 1), (3,)),
    "map of a 0-d tensor": (lambda a, b: ops.map(product, a, b), (), (3,)),
    "map of one tensor twice": (lambda a: ops.map(product, a, a), (2, 3)),
    "map of views": (lambda a: ops.map(product, a.T[::2], a[0]), (3, 3)),
    "map of a number": (lambda a: ops.map(product, 0.5, a), (5,)),
    "map of a NumPy array": (lambda a: ops.map(product, np.arange(6.0), a), (6,)),
    "map of a builtin": (lambda a, b: ops.map(max, a, b), (4,), (4,)),
    "map of a loop": (lambda a: ops.map(newton, a, 9 * positions(a)), (4,)),
    "map of a ufunc": (lambda a: ops.map(np.tanh, a), (4,)),
    "sum": (ops.sum, (2, 3)),
    "sum along axes": (lambda x: ops.sum(x, axis=(0, -1)), (2, 3, 2)),
    "sum along none": (lambda x: ops.sum(x, axis=()), (3,)),
    "reduce by addition": (lambda x: ops.reduce(lambda a, b: a + b, x, 1.0, axis=0), (2, 3)),
    "reduce of a transform": (lambda x: ops.reduce(np.add, x, 0, transform=math.sin), (2, 3)),
    "reduce by max": (lambda x: ops.reduce(max, x, 0.1, axis=1), (4, 2)),
    "cumsum": (ops.cumsum, (2, 3)),
    "scan by addition": (lambda x: ops.scan(operator.add, x, 1.0, exclusive=True), (5,)),
    "cumsum along an axis": (lambda x: ops.cumsum(x, axis=-1), (2, 3)),
    "scan down": (lambda x: ops.scan(operator.add, x, 1.0, axis=0, exclusive=True), (3, 2)),
    "sort along an axis": (lambda keys, values: ops.sort(keys, values, axis=0), (3, 2), (3, 2)),
    "topk": (lambda x: ops.topk(x, 2)[0], (2, 4)),
    "sort": (lambda keys, values: ops.sort(keys, values, descending=True), (5,), (5,)),
    "mean": (lambda x: ops.mean(x, axis=(0, -1)), (2, 3, 2)),
    "max": (lambda x: ops.max(x, axis=1), (2, 3, 2)),
    "min": (ops.min, (2, 3)),
    "cross_entropy": (lambda x: ops.cross_entropy(x, positions(x), ignore_index=1), (4, 3)),
    "smoothed cross_entropy": (
        lambda x: ops.cross_entropy(x, positions(x), reduction="none", label_smoothing=0.2),
        (4, 3),
    ),
    "softmax": (ops.softmax, (2, 3)),
    "softmax of a view": (lambda x: ops.softmax(x.mT), (2, 3, 2)),
    "softmax of a vector": (ops.softmax, (1,)),
    "layer_norm": (ops.layer_norm, (2, 3), (3,), (3,)),
    "layer_norm alone": (lambda x: ops.layer_norm(x, None, None, 0), (2, 2, 3)),
    "layer_norm's bias": (lambda b: ops.layer_norm(b.new_ones(2, 3), None, b), (3,)),
    "rms_norm": (ops.rms_norm, (2, 3), (3,)),
    "rms_norm alone": (lambda x: ops.rms_norm(x, None, 0.5), (3,)),
    "matmul": (ops.matmul, (2, 3), (3, 2)),
    "matmul of transposes": (lambda a, b: ops.matmul(a.T, b.T), (3, 2), (4, 3)),
    "matmul of a batch": (ops.matmul, (2, 2, 3), (3, 2)),
    "matmul broadcasts": (ops.matmul, (2, 1, 2, 3), (3, 3, 2)),
    "matmul of vectors": (ops.matmul, (3,), (3,)),
    "matmul of a row": (ops.matmul, (3,), (2, 3, 2)),
    "matmul of a column": (ops.matmul, (2, 2, 3), (3,)),
}
BY_LAUNCH = {
    "map's capture": (lambda x, t: ops.map(gathering(t), x, positions(x)), (2, 4), (3,)),
    "map of complex numbers": (lambda a: ops.map(lambda z: z * z, a * (1 + 2j)), (3,)),
    "only map's capture": (lambda t: ops.map(gathering(t), 0.5, positions(t)), (3,)),
    "reduce's capture": (
        lambda x, w: ops.reduce(operator.add, x, 0, transform=lambda v: v * v * w[0]),
        (3,),
        (1,),
    ),
    "epilogue": (lambda a, b, c: ops.matmul(a, b, epilogue=biased(c)), (2, 3), (3, 2), (2,)),
    "epilogue of a batch": (
        lambda a, b, c: ops.matmul(a, b, epilogue=biased(c)),
        (2, 2, 3),
        (3,),
        (1,),
    ),
}
USUAL = ["map", "sum", "cumsum", "softmax", "layer_norm", "matmul"]


@pytest.mark.parametrize("name", CASES | BY_LAUNCH)
@pytest.mark.usually(name=[*USUAL, "rms_norm", "map's capture", "epilogue"])
def test_gradcheck(leaf, name):
    function, *shapes = (CASES | BY_LAUNCH)[name]
    assert torch.autograd.gradcheck(function, [leaf(*shape) for shape in shapes])


@pytest.mark.parametrize("name", CASES | BY_LAUNCH)
@pytest.mark.usually(name=["softmax", "matmul"])
def test_forward_mode(leaf, name):
    function, *shapes = (CASES | BY_LAUNCH)[name]
    inputs = [leaf(*shape) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.usually(name=["softmax", "layer_norm", "matmul"])
def test_second_derivatives(leaf, name):
    function, *shapes = CASES[name]
    inputs = [leaf(*shape) for shape in shapes]
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True)


def test_a_second_derivative_through_a_captured_tensor_raises(leaf):
    function, *shapes = BY_LAUNCH["map's capture"]
    x, table = (leaf(*shape) for shape in shapes)
    with pytest.raises(tn.TenoriteError, match=r"second|twice|double"):
        (gradient,) = torch.autograd.grad(function(x, table).sum(), x, create_graph=True)
        (gradient + x).sum().backward()


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.usually(name=["softmax"])
def test_a_tangent_is_differentiable(leaf, name):
    function, *shapes = CASES[name]

    def tangent(first, direction, *others):
        with forward_ad.dual_level():
            result = function(forward_ad.make_dual(first, direction), *others)
            return forward_ad.unpack_dual(result).tangent

    inputs = [leaf(*shape) for shape in (shapes[0], *shapes)]
    assert torch.autograd.gradcheck(tangent, inputs, fast_mode=True)


REFERENCES = {
    "map": (lambda a, b: ops.map(product, a, b), lambda a, b: a.sin() * b),
    "sum": (lambda x, _: ops.sum(x, axis=0), lambda x, _: x.sum(0)),
    "cumsum": (lambda x, _: ops.cumsum(x), lambda x, _: x.flatten().cumsum(0)),
    "softmax": (lambda x, _: ops.softmax(x), lambda x, _: x.softmax(-1)),
    "layer_norm": (
        lambda x, w: ops.layer_norm(x, w, w),
        lambda x, w: functional.layer_norm(x, w.shape, w, w),
    ),
    "rms_norm": (ops.rms_norm, lambda x, w: functional.rms_norm(x, w.shape, w, 1e-5)),
}
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 3e-3, "bfloat16": 2e-2}


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "rms_norm"])
def test_rows_of_f64_match_torch(leaf, name):
    x, weight = leaf(2, 3), leaf(3)
    weight.requires_grad = name != "softmax"
    assert_same_gradients(*REFERENCES[name], [x, weight], 1e-12)


def test_a_product_of_f64_matches_torch(leaf):
    assert_same_gradients(ops.matmul, torch.matmul, [leaf(17, 35), leaf(35, 20)], 1e-12)


@pytest.mark.thorough
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("bfloat16", (70, 200)),
        ("float64", (2, 5000)),
        ("float16", (9, 1025)),
        ("float32", (6, 8192)),
        ("float32", (2, 9000)),
    ],
)
def test_other_dtypes_and_long_rows(leaf, name, dtype, shape):
    x, weight = (leaf(*sizes, dtype=getattr(torch, dtype)) for sizes in (shape, shape[1:]))
    weight.requires_grad = name in ("map", "layer_norm", "rms_norm")
    assert_same_gradients(*REFERENCES[name], [x, weight], TOLERANCES[dtype])


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize(("scale", "mean"), [(1e30, 0), (1e-30, 0), (1, 1e4)])
def test_norms_of_extreme_rows(leaf, name, scale, mean):
    x = (leaf(3, 40, dtype=torch.float32) * scale + mean).detach().requires_grad_()
    assert_same_gradients(*REFERENCES[name], [x, leaf(40, dtype=torch.float32)], 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_tensors(leaf, name, shape):
    x, weight = leaf(*shape), leaf(shape[1])
    (REFERENCES[name][0](x, weight).sum() + weight.sum()).backward()
    assert x.grad.shape == shape and weight.grad.tolist() == [1] * shape[1]


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_a_product_with_an_epilogue(leaf, dtype):
    def ours(a, b, bias):
        return ops.matmul(a, b.T, epilogue=lambda v, _, column: max(v + bias[column], 0))

    inputs = [leaf(*shape, dtype=getattr(torch, dtype)) for shape in ((2, 24, 16), (8, 16), (8,))]
    assert_same_gradients(ours, lambda a, b, c: (a @ b.T + c).relu(), inputs, TOLERANCES[dtype])


@pytest.mark.thorough
def test_autocast(leaf):
    def model(matmul, norm, x, a, b, weight):
        with torch.autocast(x.device.type, torch.bfloat16):
            return norm(matmul(x @ a, b), weight)

    inputs = [leaf(*shape, dtype=torch.float32) for shape in ((8, 8), (8, 16), (16, 8), (8,))]
    assert model(ops.matmul, ops.rms_norm, *inputs).dtype == torch.bfloat16
    assert_same_gradients(
        lambda *inputs: model(ops.matmul, ops.rms_norm, *inputs),
        lambda *inputs: model(torch.matmul, REFERENCES["rms_norm"][1], *inputs),
        inputs,
        4e-2,
    )


@pytest.mark.thorough
def test_the_manuals_example(sim, tmp_path):
    (block,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/ops.md").read_text("utf-8"), re.S)
    (script := tmp_path / "page.py").write_text(block, "utf-8")
    runpy.run_path(str(script), {"tn": tn})


def test_integer_results_carry_no_derivative(leaf):
    x = leaf(4)
    with forward_ad.dual_level():
        mask = ops.map(lambda v: v > 0, forward_ad.make_dual(x, torch.ones_like(x)))
    assert torch.equal(mask, x > 0)


# Writes, and what is kept for the backward pass


def test_out_may_be_a_view_or_an_input(leaf):
    def function(a, b):
        whole = torch.cat([a, b]) * 2
        assert ops.map(product, a, b, out=(part := whole[:2])) is part
        ops.map(product, whole[2:], b, out=whole[2:])
        ops.softmax(whole[1:3], out=whole[1:3])
        return ops.matmul(whole[:2], whole[1:].T, out=whole[2:]), whole

    assert torch.autograd.gradcheck(function, [leaf(2, 3), leaf(2, 3)], fast_mode=True)


def test_overwritten_values_get_no_gradient(leaf):
    x, constant = leaf(2, 3), leaf(2, 3).detach()
    ops.map(product, constant, constant, out=x * 2).sum().backward()
    assert not x.grad.any()


def test_out_cannot_be_a_leaf(leaf):
    with pytest.raises(RuntimeError, match=r"tn\.ops\.softmax writes a leaf tensor"):
        ops.softmax(leaf(2, 3), out=leaf(2, 3))


def test_a_changed_input_is_noticed(leaf):
    a, b = leaf(2, 3), leaf(2, 3).detach()
    result = ops.map(product, a, b)
    b += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.usually(reentrant=[False])
def test_checkpointing_frees_the_activations(leaf, reentrant):
    storages = []

    def block(x, weight):
        hidden = ops.softmax(ops.rms_norm(x * 2, weight))
        storages.append(weakref.ref(hidden.untyped_storage()))
        return ops.map(product, hidden, x)

    def checkpointed(*inputs):
        result = checkpoint(block, *inputs, use_reentrant=reentrant)
        gc.collect()
        assert storages[0]() is None
        return result

    assert_same_gradients(checkpointed, block, [leaf(2, 3), leaf(3)])


def test_backward_runs_where_forward_did(one_gpu):
    x = torch.ones(2, 3, dtype=torch.float64, requires_grad=True)
    with tn.use_device("sim"):
        result = ops.cumsum(x)
    result.sum().backward()
    assert x.grad.tolist() == [[6, 5, 4], [3, 2, 1]]


# What a function reads


def test_a_rebound_variable_keeps_its_old_value(leaf):
    x, total = leaf(4), 0
    for gain in 1.0, 10.0:
        total += ops.map(lambda v: v * gain, x).sum()  # noqa: B023
    total.backward()
    assert x.grad.tolist() == [11] * 4


@dataclass
class Scaling:
    gain: float

    def __call__(self, v):
        return v * self.gain


def test_changed_host_state_is_noticed(leaf, monkeypatch):
    scaling = Scaling(2.0)
    results = [ops.map(f, leaf(4)) for f in (lambda v: v * GAIN, scaling)]
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    scaling.gain = 3.0
    for result in results:
        with pytest.raises(tn.LaunchError, match="has changed since the forward pass"):
            result.sum().backward()


@pytest.mark.thorough
def test_a_tensor_that_is_reached_through_an_object(leaf, monkeypatch):
    monkeypatch.setattr(MODEL, "weight", leaf(1))
    x = leaf(4).detach()
    ops.map(lambda v: v * MODEL.weight[0], x).sum().backward()
    torch.testing.assert_close(MODEL.weight.grad[0], x.sum())
    result = ops.scan(lambda a, b: a + b + MODEL.weight[0], x, 0)
    with pytest.raises(tn.LaunchError, match="scan with this op has no gradient"):
        result.sum().backward()
    with torch.no_grad(), forward_ad.dual_level():
        MODEL.weight = forward_ad.make_dual(x[:1], torch.ones_like(x[:1]))
        result = ops.map(lambda v: v * MODEL.weight[0], x)
        assert torch.equal(forward_ad.unpack_dual(result).tangent, x)


def test_an_object_with_no_tensor_needs_no_gradient(leaf, monkeypatch):
    monkeypatch.setattr(MODEL, "weight", 2.0)
    assert not ops.map(lambda v: v * MODEL.weight, leaf(4).detach()).requires_grad


@tn.custom_gradient
def straight_through(v):
    return np.floor(v), lambda gradient: gradient


def test_a_custom_rule_is_used(leaf):
    ops.map(lambda v: 3 * straight_through(v), x := leaf(4)).sum().backward()
    assert x.grad.tolist() == [3] * 4


# What has no gradient


def test_a_function_with_no_derivative_raises_at_its_line(leaf):
    result = ops.map(lambda v: (v.view(tn.u64) ^ tn.u64(1 << 63)).view(tn.f64), x := leaf(4))
    assert torch.equal(result, -x)
    with pytest.raises(tn.CompileError, match=r"(?s)operator_gradients\.py.*tn\.custom_gradient"):
        result.sum().backward()


REFUSED = {
    "reduce": lambda x: ops.reduce(operator.mul, x, 1),
    "tuples": lambda x: ops.reduce(
        lambda a, b: (a[0] + b[0], a[1] + b[1]), x, (0.0, 0), transform=lambda v: (v, 1)
    )[0],
    "scan": lambda x: ops.scan(max, x, 0),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.usually(name=["reduce"])
def test_other_operators_run_and_raise_in_backward(leaf, name):
    result = REFUSED[name](x := leaf(4))
    assert torch.equal(result, REFUSED[name](x.detach()))
    message = r"operator_gradients\.py:\d+: tn\.ops\..* has no gradient.*tn\.custom_gradient"
    with pytest.raises(NotImplementedError, match=message):
        (result.sum() + x.sum()).backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match=message):
        REFUSED[name](forward_ad.make_dual(x.detach(), x.detach()))
