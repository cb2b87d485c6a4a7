"""How tn.ops.attention is recorded by torch's autograd, and traced by its compiler."""

import math

import pytest
from dense_attention import Reference, Sizes, assert_agrees, window

import tenorite as tn

torch = pytest.importorskip("torch")


@pytest.fixture
def inputs(sim):
    return [torch.tensor(x, requires_grad=True) for x in Sizes(1, 2, 1, 5, 9, 16, 8).draw(tn.f16)]


def test_a_tensor_that_score_captures_gets_an_error_and_not_a_lost_gradient(inputs):
    slopes, inputs = torch.ones(2, requires_grad=True), [x.detach() for x in inputs]
    out = tn.ops.attention(*inputs, score=lambda x, batch, head, query, key: x * slopes[head])
    with pytest.raises(NotImplementedError, match="a tensor that score has captured"):
        out.sum().backward()


@pytest.mark.thorough
def test_a_nan_in_a_key_that_score_hides_spoils_no_gradient(inputs):
    inputs[1].data[0, 0, 3] = torch.nan
    out = tn.ops.attention(*inputs, score=lambda x, b, h, query, key: -math.inf if key == 3 else x)
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(out.sum(), inputs))


REACH = 3


@pytest.mark.thorough
@pytest.mark.parametrize("convert", [torch.nn.Parameter, torch.Tensor.numpy])
def test_a_mask_may_read_a_parameter_but_its_globals_must_not_change(inputs, monkeypatch, convert):
    gates = convert(torch.tensor([1.0, -1, 1, 1, 1, 1, 1, 1, 1]))
    out = tn.ops.attention(*inputs, mask=lambda b, h, query, key: gates[key] > 0 and key < REACH)
    (gradient,) = torch.autograd.grad(out.sum(), inputs[2], retain_graph=True)
    assert gradient[0, 0].any(dim=1).nonzero().tolist() == [[0], [2]]
    monkeypatch.setitem(globals(), "REACH", 5)
    with pytest.raises(RuntimeError, match="has changed since the forward pass"):
        out.sum().backward()


@pytest.mark.thorough
def test_a_second_derivative_is_refused(inputs):
    out = tn.ops.attention(*inputs)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(out.sum(), inputs, create_graph=True)


@pytest.mark.thorough
def test_forward_mode_is_refused(inputs):
    (q, k, v), forward_ad = [x.detach() for x in inputs], torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward-mode one"):
        tn.ops.attention(forward_ad.make_dual(q, q), k, v)


@pytest.mark.thorough
def test_lengths_may_not_change_before_the_backward_pass(inputs):
    out = tn.ops.attention(*inputs, lengths=(lengths := torch.tensor([4])))
    lengths += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_meta_tensors_give_both_shapes(sim):
    q, k, v = (
        torch.empty((2, n, 4, d), device="meta").half() for n, d in [(7, 16), (9, 16), (9, 8)]
    )
    out, lse = tn.ops.attention(*(x.transpose(1, 2) for x in (q, k, v)), return_lse=True)
    assert (out.shape, lse.shape, lse.dtype) == ((2, 4, 7, 8), (2, 4, 7), torch.float32)
    assert out.transpose(1, 2).is_contiguous()


@pytest.mark.thorough
def test_torch_compile_keeps_a_masked_call_and_its_gradient(inputs):
    @torch.compile(fullgraph=True, backend="aot_eager")
    def attend(q, k, v, lengths):
        return tn.ops.attention(
            q, k, v, mask=window, lengths=lengths, causal="end", return_lse=True
        )

    out, lse = attend(*inputs, lengths := torch.tensor([7]))
    (out.float().sum() + lse.sum()).backward()
    arrays = [x.detach().numpy() for x in inputs]
    expected = Reference(*arrays, mask=window, lengths=lengths.numpy(), causal="end")
    assert_agrees(out.detach().numpy(), expected.out, tn.f16)
    for x, gradient in zip(inputs, expected.gradients(expected.out * 0 + 1, 1), strict=True):
        assert_agrees(x.grad.numpy(), gradient, tn.f16)
