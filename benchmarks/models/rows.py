"""The cases of the operators that work along rows."""

from functools import partial

import torch
from torch.nn import functional

import tenorite as tn
from benchmarks.models import shapes
from benchmarks.models.measure import OURS, Case


def _both_passes(loss, x, targets):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(loss(x, targets), x)


def _topk(k):
    return lambda x: tn.ops.topk(x, k)[0], lambda x: x.topk(k).values


OPERATORS = {
    "softmax": (lambda x: tn.ops.softmax(x), lambda x: x.softmax(-1)),
    "layer_norm": (
        lambda x, weight, bias: tn.ops.layer_norm(x, weight, bias),
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    ),
    "rms_norm": (
        lambda x, weight: tn.ops.rms_norm(x, weight),
        lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-5),
    ),
    "cross_entropy": (lambda x, y: tn.ops.cross_entropy(x, y), functional.cross_entropy),
    "cross_entropy_step": (
        partial(_both_passes, lambda x, y: tn.ops.cross_entropy(x, y)),
        partial(_both_passes, functional.cross_entropy),
    ),
    "mean": (lambda x: tn.ops.mean(x, axis=-1), lambda x: x.mean(-1)),
    "max": (lambda x: tn.ops.max(x, axis=-1), lambda x: x.amax(-1)),
    "argmax": (lambda x: tn.ops.argmax(x, axis=-1), lambda x: x.argmax(-1)),
    "topk8": _topk(8),
    "topk50": _topk(50),
    "sort": (lambda x: tn.ops.sort(x), lambda x: x.sort().values),
    "cumsum": (lambda x: tn.ops.cumsum(x, axis=-1), lambda x: x.cumsum(-1)),
}
"""Our call and torch's, for each operator."""
_PARAMETERS = {"layer_norm": 2, "rms_norm": 1}


def row_case(name, operator, rows, columns, dtype_name):
    dtype, (ours, eager) = getattr(torch, dtype_name), OPERATORS[operator]

    def make():
        x = torch.randn(rows, columns, dtype=dtype)
        if operator.startswith("cross_entropy"):
            return x, torch.randint(columns, (rows,))
        return x, *torch.randn(_PARAMETERS.get(operator, 0), columns, dtype=dtype)

    def reference(*inputs):
        return eager(*(x.double() if x.is_floating_point() else x for x in inputs))

    label = f"{operator.removesuffix('_step').rstrip('0123456789')}, {name}"
    return Case("rows", label, make, {OURS: ours}, {"torch": eager}, reference)


def cases():
    yield from (row_case(name, *settings) for name, settings in shapes.ROWS.items())
