"""tn.ops.cross_entropy and its gradient, against torch's in float64."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operator_support import LAYOUTS, ROW_EPSILON, derandomised, rng, with_layout

import tenorite as tn

torch = pytest.importorskip("torch")
EPSILON = {**ROW_EPSILON, tn.f64: 1e-13}


def reference(logits, targets, **options):
    rows = logits.reshape(targets.numel(), logits.shape[-1])
    loss = torch.nn.functional.cross_entropy(rows, targets.reshape(-1).long(), **options)
    return loss.reshape(targets.shape) if options.get("reduction") == "none" else loss


def assert_matches_torch(logits, targets, tolerance=3e-6, **options):
    """Compare the losses and the gradients, in which NaN and infinities must agree too."""
    ours, theirs = logits.clone().requires_grad_(), logits.double().requires_grad_()
    actual = tn.ops.cross_entropy(ours, targets, **options)
    expected = reference(theirs, targets, **options)
    assert actual.dtype == logits.dtype
    actual.backward(seed := torch.rand_like(actual) + 1)
    expected.backward(seed.double())
    for got, wanted in (actual, expected), (ours.grad, theirs.grad):
        limit = tolerance * max(wanted.nan_to_num(0, 0, 0).abs().flatten().tolist(), default=0)
        torch.testing.assert_close(got.double(), wanted, rtol=0, atol=limit, equal_nan=True)


def random_problem(rows, classes, dtype=torch.float32):
    torch.manual_seed(classes)
    return 3 * torch.randn(*rows, classes, dtype=dtype), torch.randint(classes, rows)


@derandomised
@given(
    rows=st.sampled_from([(), (1,), (70,), (2, 3)]),
    classes=st.sampled_from([1, 2, 10, 1000, 8200]) | st.integers(1, 3000),
    dtype=st.sampled_from(list(EPSILON)),
    target_dtype=st.sampled_from([tn.i64, tn.i32, tn.u16, tn.u64]),
    layout=st.sampled_from(LAYOUTS),
    reduction=st.sampled_from(["mean", "sum", "none"]),
    label_smoothing=st.sampled_from([0, 0.1, 1]),
)
@pytest.mark.thorough
def test_any_logits(device, rows, classes, dtype, target_dtype, layout, **options):
    logits = rng.normal(0, 3, (*rows, classes)).astype(dtype)
    targets = np.asarray(rng.integers(classes, size=rows))
    arrays = with_layout(logits, layout), with_layout(targets.astype(target_dtype), layout)
    actual = np.asarray(tn.ops.cross_entropy(*arrays, **options))
    expected = reference(torch.tensor(logits.astype(float)), torch.tensor(targets), **options)
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    np.testing.assert_allclose(actual.astype(float), expected, EPSILON[dtype], EPSILON[dtype])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize(("rows", "classes"), [((3, 50), 10), ((4,), 9001), ((2,), 270_000)])
@pytest.mark.usually(reduction=["mean"], classes=[10, 9001])
def test_losses_and_gradients(device, rows, classes, smoothing, reduction):
    logits, targets = random_problem(rows, classes)
    targets[0], targets[-1] = -100, classes - 1
    assert_matches_torch(logits + 1e4, targets, reduction=reduction, label_smoothing=smoothing)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("bfloat16", 8e-3), ("float16", 1e-3), ("float64", 1e-13)]
)
@pytest.mark.usually(dtype=["bfloat16"])
def test_other_dtypes(device, dtype, tolerance):
    logits, targets = random_problem((5,), 1001, getattr(torch, dtype))
    assert_matches_torch(logits, targets.short(), tolerance, ignore_index=int(targets[1]))


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("classes", [10, 9001])
@pytest.mark.usually(smoothing=[0])
def test_infinite_logits(device, classes, smoothing):
    logits, targets = random_problem((8,), classes)[0], torch.full((8,), classes - 1)
    logits[0, :-2] = logits[1, -1] = logits[2] = logits[6, 1:] = -math.inf
    logits[3, 0], logits[4, 0], logits[5, :-1], targets[6] = math.inf, math.nan, -1e30, -100
    assert_matches_torch(logits[:5], targets[:5], reduction="none", label_smoothing=smoothing)
    assert_matches_torch(logits[5:], targets[5:], reduction="none", label_smoothing=smoothing)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("rows", [(3, 50), (0,)])
@pytest.mark.usually(reduction=["mean"])
def test_a_batch_with_no_target(device, rows, reduction):
    logits, targets = random_problem(rows, 10)
    assert_matches_torch(logits, torch.full_like(targets, -100), reduction=reduction)


@pytest.mark.parametrize("target", [-1, 10, 2**40])
def test_a_target_out_of_range_raises(device, target):
    logits, targets = np.zeros((150, 10), tn.f32), np.zeros(150, int)
    targets[77] = target
    with pytest.raises(IndexError, match=f"targets has {target}, but logits has 10 classes"):
        tn.ops.cross_entropy(logits, targets)
    assert tn.ops.cross_entropy(logits, targets, ignore_index=target) == pytest.approx(math.log(10))


LOGITS, TARGETS = np.zeros((2, 3)), np.zeros(2, int)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((LOGITS, LOGITS), {}, "targets is of f64"),
        ((TARGETS, TARGETS), {}, "logits is of i64"),
        ((LOGITS.T, TARGETS), {}, r"targets must have \(3,\), not \(2,\)"),
        ((LOGITS[0, 0, ...], TARGETS), {}, "logits has no axis"),
        ((LOGITS, TARGETS), {"reduction": "max"}, "reduction must be"),
        ((LOGITS, TARGETS), {"ignore_index": 0.5}, "ignore_index must be"),
        ((LOGITS, TARGETS), {"label_smoothing": 1.5}, "label_smoothing must be from 0 to 1"),
    ],
)
def test_mistakes(arrays, options, message):
    with pytest.raises(tn.LaunchError, match=message):
        tn.ops.cross_entropy(*arrays, **options)
