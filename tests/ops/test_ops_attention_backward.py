"""The gradients of tn.ops.attention, against float64."""

import numpy as np
import pytest
from dense_attention import (
    Reference,
    Sizes,
    assert_agrees,
    capped,
    rng,
    seen_keys,
    spoil_unseen_keys,
    window,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_support import derandomised

import tenorite as tn

torch = pytest.importorskip("torch")


@pytest.fixture
def tensor(hopper, device):
    """A function that copies an array to a tensor on the device."""
    if device == "gpu" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")

    def convert(array):
        if not isinstance(array, np.ndarray):
            return array
        is_bf16 = array.dtype == tn.bf16
        copy = torch.tensor(array.astype(np.float32)).bfloat16() if is_bf16 else torch.tensor(array)
        return copy.to("cuda" if device == "gpu" else "cpu")

    return convert


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def to_numpy(tensor):
    return tensor.detach().double().cpu().numpy()


def check(tensor, sizes, dtype=np.float16, **options):
    """Compare the gradients through both results, with NaN in the keys that no query sees."""
    arrays = sizes.draw(dtype)
    reference = Reference(*arrays, **options)
    spoil_unseen_keys(*arrays, **options)
    leaves = [tensor(x).requires_grad_() for x in arrays]
    keywords = {name: tensor(value) for name, value in options.items()}
    results = tn.ops.attention(*leaves, return_lse=True, **keywords)
    seeds = [torch.randn_like(x) for x in results]
    gradients = [*map(to_numpy, torch.autograd.grad(results, leaves, seeds))]
    for actual, expected in zip(gradients, reference.gradients(*map(to_numpy, seeds)), strict=True):
        assert_agrees(actual, expected, dtype)
    seen = seen_keys((*sizes[:2], sizes.queries, sizes.keys), **options)
    unseen = ~seen.reshape(sizes.batch, sizes.key_heads, -1, sizes.keys).any(axis=2)
    assert not gradients[0][~seen.any(axis=3)].any()
    assert not gradients[1][unseen].any() and not gradients[2][unseen].any()


@pytest.mark.thorough
@settings(derandomised, max_examples=2)
@given(st.sampled_from([67, 131, 261]), st.sampled_from([69, 133, 263]))
def test_causal_gradients_at_any_length(tensor, queries, keys):
    check(tensor, Sizes(1, 4, 2, queries, keys, 128, 128), tn.bf16, causal=True)


RAGGED = {"lengths": np.array([250, 20]), "query_lengths": np.array([190, 70])}
CASES = {
    "plain": (Sizes(2, 2, 2, 256, 128, 64, 64), {}),
    "few keys": (Sizes(1, 2, 1, 1100, 77, 64, 64), {"scale": -0.2}),
    "one query": (Sizes(2, 4, 1, 1, 150, 64, 64), {}),
    "one of each": (Sizes(1, 1, 1, 1, 1, 1, 1), {}),
    "odd sizes": (Sizes(1, 2, 1, 70, 150, 7, 19), {"causal": "end"}),
    "between powers of two": (Sizes(1, 1, 1, 150, 150, 96, 80), {"causal": True}),
    "wide": (Sizes(1, 1, 1, 150, 70, 256, 256), {"causal": "end"}),
    "wide and masked": (
        Sizes(2, 1, 1, 200, 256, 256, 256),
        {"mask": rng.random((200, 256)) < 0.5, "score": capped, **RAGGED},
    ),
    "wide keys": (Sizes(1, 1, 1, 130, 130, 192, 128), {"causal": True}),
    "lengths": (Sizes(2, 2, 1, 200, 300, 64, 64), {"causal": True, **RAGGED}),
    "mask array": (
        Sizes(2, 2, 1, 150, 300, 128, 128),
        {"mask": rng.random((2, 1, 150, 300)) < 0.01},
    ),
    "everything": (
        Sizes(2, 2, 1, 200, 300, 40, 24),
        {"causal": "end", "mask": window, "score": capped, **RAGGED},
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.usually(case=["everything"])
def test_gradients_with_every_option(tensor, case):
    sizes, options = CASES[case]
    check(tensor, sizes, **options)


@pytest.mark.thorough
@pytest.mark.parametrize("case", ["plain", "between powers of two", "mask array", "everything"])
def test_deterministic_gradients(tensor, deterministic, case):
    sizes, options = CASES[case]
    check(tensor, sizes, **options)


@pytest.mark.thorough
def test_deterministic_gradients_take_no_atomics(tensor, deterministic, monkeypatch):
    kernels, launch = [], tn.ops.plans.Step.launch

    def record(step):
        kernels.append(step.kernel.__name__)
        return launch(step)

    monkeypatch.setattr(tn.ops.plans.Step, "launch", record)
    check(tensor, Sizes(1, 4, 2, 131, 69, 128, 128), tn.bf16, causal=True)
    assert "differentiate_queries" in kernels


@pytest.mark.thorough
@pytest.mark.parametrize("dim", [64, 128, 256])
def test_gradients_on_an_older_gpu(tensor, pretend, dim):
    pretend(80)
    check(tensor, Sizes(1, 2, 1, 70, 70, dim, dim), causal=True)


@pytest.mark.thorough
@pytest.mark.parametrize("wanted", [0, 2])
def test_one_gradient_of_a_sum_keeps_its_inputs_order(tensor, wanted):
    arrays = Sizes(1, 2, 2, 70, 70, 64, 64).draw(np.float16)
    inputs = [tensor(x.swapaxes(1, 2).copy()).transpose(1, 2) for x in arrays]
    inputs[wanted].requires_grad_()
    (gradient,) = torch.autograd.grad(tn.ops.attention(*inputs).sum(), inputs[wanted])
    reference = Reference(*arrays)
    expected = reference.gradients(np.ones_like(reference.out))[wanted]
    assert_agrees(to_numpy(gradient), expected, np.float16)
    assert gradient.stride()[1:] == inputs[wanted].stride()[1:]


LAYOUTS = {
    "skewed": lambda x: torch.nn.functional.pad(x, (1, 0))[..., 1:],
    "transposed": lambda x: x.mT.contiguous().mT,
    "broadcast": lambda x: x[:1, :1].expand_as(x),
}


@pytest.mark.thorough
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dim", [128, 256])
def test_gradients_take_any_strides(tensor, layout, dim):
    arrays = Sizes(2, 2, 1, 70, 90, dim, dim).draw(np.float16)
    leaves = [LAYOUTS[layout](tensor(x)).requires_grad_() for x in arrays]
    out = tn.ops.attention(*leaves, causal=True)
    seed, reference = torch.randn_like(out), Reference(*map(to_numpy, leaves), causal=True)
    gradients = torch.autograd.grad(out, leaves, LAYOUTS[layout](seed))
    expected = reference.gradients(to_numpy(LAYOUTS[layout](seed)))
    for actual, wanted in zip(gradients, expected, strict=True):
        assert_agrees(to_numpy(actual), wanted, np.float16)


def test_no_queries_give_zero_gradients(tensor):
    q, k, v = (tensor(x).requires_grad_() for x in Sizes(1, 1, 1, 0, 4, 8, 8).draw(np.float16))
    tn.ops.attention(q, k, v).sum().backward()
    assert q.grad.shape == q.shape and not k.grad.any() and not v.grad.any()


@pytest.mark.thorough
def test_pages_have_no_gradient(tensor):
    q, k, v = (tensor(x).requires_grad_() for x in Sizes(1, 1, 1, 1, 16, 8, 8).draw(np.float16))
    out = tn.ops.attention(q, k, v, pages=tensor(np.zeros((1, 1), np.int32)))
    with pytest.raises(NotImplementedError, match="with pages has no gradient"):
        out.sum().backward()
