"""A kernel as a PyTorch operator, with a backward pass, under `torch.compile`.

The operator is SwiGLU's gate, silu(a) * b, in one pass each way.
"""

import math

import torch

import tenorite as tn


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@tn.kernel
def forward(a, b, out):
    i = tn.global_idx.x
    if i < len(out):
        x = tn.f32(a[i])
        out[i] = x * sigmoid(x) * b[i]


@tn.kernel
def backward(a, b, grad, grad_a, grad_b):
    i = tn.global_idx.x
    if i < len(grad):
        x, g = tn.f32(a[i]), tn.f32(grad[i])
        s = sigmoid(x)
        grad_a[i] = g * b[i] * s * (1 + x * (1 - s))
        grad_b[i] = g * x * s


# torch does not trace into a custom op, so the launches in these see real tensors.
@torch.library.custom_op("example::swiglu", mutates_args=())
def swiglu(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out = a.new_empty(a.shape)
    forward.over(a.numel())(a.reshape(-1), b.reshape(-1), out.view(-1))
    return out


@torch.library.custom_op("example::swiglu_backward", mutates_args=())
def swiglu_backward(
    a: torch.Tensor, b: torch.Tensor, grad: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    grad_a, grad_b = a.new_empty(a.shape), b.new_empty(b.shape)
    backward.over(a.numel())(*(x.reshape(-1) for x in (a, b, grad, grad_a, grad_b)))
    return grad_a, grad_b


# What the compiler runs instead, to learn the results' shapes.
swiglu.register_fake(lambda a, b: a.new_empty(a.shape))
swiglu_backward.register_fake(lambda a, b, grad: (a.new_empty(a.shape), b.new_empty(b.shape)))

swiglu.register_autograd(
    lambda ctx, grad: swiglu_backward(*ctx.saved_tensors, grad),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def loss(gate, x, weights):
    return gate(*(x @ weights).chunk(2, dim=1)).square().mean()


def main(device, backend="inductor"):
    x = torch.randn(64, 32, device=device)
    weights = torch.randn(32, 96, device=device, requires_grad=True)
    actual = torch.compile(loss, fullgraph=True, backend=backend)(swiglu, x, weights)
    expected = loss(lambda a, b: torch.nn.functional.silu(a) * b, x, weights)
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(value, weights) for value in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    print(f"swiglu on {device}: the loss and its gradient match torch")


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
