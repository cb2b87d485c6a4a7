"""The rules by which torch's tracers know the operators' shapes and backward passes.

A rule sees only calls that have passed the operator's checks. Its sizes may be symbolic.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

from tenorite.jit.tracing.callees import RULES, Gradients, Pullback, Rule
from tenorite.ops import (
    convolution,
    elementwise,
    flash,
    functions,
    gemm,
    losses,
    normalise,
    reducing,
    scanning,
    sorting,
)
from tenorite.ops.convolution import windows
from tenorite.ops.gemm import grouped
from tenorite.ops.normalise.backward import norm_backward, softmax_backward
from tenorite.ops.reducing import statistics
from tenorite.ops.reducing.backward import mean_backward, sum_backward
from tenorite.ops.sorting.top import topk
from tenorite.runtime.interop.libraries import is_tensor
from tenorite.runtime.torch_private import torch_module

Sizes = Sequence[Any]


def _same_shape(x: Any, *args: object, **kwargs: object) -> Sizes:
    return x.shape  # type: ignore[no-any-return]


def _broadcast(*shapes: Sizes) -> Sizes:
    return torch_module().broadcast_shapes(*shapes)  # type: ignore[no-any-return]


def _product_shape(a: Any, b: Any, **kwargs: object) -> Sizes:
    return *_broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:]


def _axes_of(x: Any, axis: Any) -> tuple[int, ...]:
    axes = range(x.ndim) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    return tuple(sorted(operator.index(axis) % x.ndim for axis in axes))


def _reduced_shape(x: Any, axis: Any = None) -> Sizes:
    return [size for n, size in enumerate(x.shape) if n not in _axes_of(x, axis)]


def _map_backward(pull: Pullback, f: Any, *arrays: Any, out: None = None) -> Gradients | None:
    objects: list[Any] = []
    functions.prepare("map", "f", f, objects)
    if objects or any(x.is_complex() for x in (pull.gradient, *filter(is_tensor, arrays))):
        return None
    return zip(arrays, elementwise.map_backward(pull.gradient, pull.needs(*arrays), f, *arrays))


def _matmul_backward(
    pull: Pullback, a: Any, b: Any, out: None = None, epilogue: Any = None, **scales: Any
) -> Gradients | None:
    if epilogue is not None or a.element_size() == 1:
        return None
    return zip((a, b), gemm.matmul_backward(pull.gradient, pull.needs(a, b), a, b))


def _grouped_backward(pull: Pullback, a: Any, b: Any, ends: Any, out: None = None) -> Gradients:
    return zip((a, b), grouped.grouped_backward(pull.gradient, pull.needs(a, b), a, b, ends))


def _convolved_shape(
    x: Any, w: Any, epilogue: Any = None, out: Any = None, **options: Any
) -> Sizes:
    return windows.traced_shape(windows.check_settings(**options), x.shape, w.shape)


def _conv2d_backward(
    pull: Pullback, x: Any, w: Any, epilogue: Any = None, out: None = None, **options: Any
) -> Gradients | None:
    if epilogue is not None:
        return None
    settings, needs = windows.check_settings(**options), pull.needs(x, w)
    return zip((x, w), convolution.conv2d_backward(settings, pull.gradient, needs, x, w))


def _softmax_backward(pull: Pullback, x: Any, out: None = None) -> Gradients:
    return [(x, softmax_backward(pull.gradient, pull.result, x.dtype))]


def _norm_backward(pull: Pullback, inputs: Sequence[Any], eps: Any, centred: bool) -> Gradients:
    x, weight, bias = inputs
    needs = pull.needs(*inputs)
    return zip(inputs, norm_backward(pull.gradient, needs, x, weight, bias, float(eps), centred))


def _sum_backward(pull: Pullback, x: Any, axis: Any = None) -> Gradients:
    return [(x, sum_backward(pull.gradient, x.shape, _axes_of(x, axis), x.dtype))]


def _mean_backward(pull: Pullback, x: Any, axis: Any = None) -> Gradients:
    return [(x, mean_backward(pull.gradient, x.shape, _axes_of(x, axis)))]


def _extreme_backward(pull: Pullback, x: Any, axis: Any = None) -> Gradients:
    return [(x, statistics.extreme_backward(pull.gradient, x, pull.result, _axes_of(x, axis)))]


def _cross_entropy_backward(pull: Pullback, logits: Any, targets: Any, **named: Any) -> Gradients:
    tensors, options = (logits, targets, *pull.saved), losses.Options(**named)
    return [(logits, losses.cross_entropy_backward(pull.gradient, options, *tensors))]


def _cumsum_backward(pull: Pullback, x: Any, axis: Any = None, out: None = None) -> Gradients:
    return [(x, scanning.cumsum_backward(pull.gradient, x.shape, x.dtype, axis))]


def _flat_without_axis(x: Any, axis: Any = None, **kwargs: object) -> Sizes:
    return [math.prod(x.shape)] if axis is None else [*x.shape]


def _topk_shape(x: Any, k: Any, axis: Any = -1, largest: Any = True) -> Sizes:
    return [k if n in _axes_of(x, axis) else size for n, size in enumerate(x.shape)]


def _attention_shapes(q: Any, k: Any, v: Any, return_lse: bool = False, **_: object) -> Sizes:
    return [(*q.shape[:3], v.shape[3]), q.shape[:3]][: 1 + bool(return_lse)]


def _attention_order(q: Any, *args: object, **_: object) -> Sizes:
    return flash.planning.result_order(q.shape, q.stride())


_RULES = (
    Rule(
        elementwise.map,
        lambda f, *arrays, **_: _broadcast(*(x.shape for x in arrays if is_tensor(x))),
        _map_backward,
    ),
    Rule(
        convolution.conv2d,
        _convolved_shape,
        _conv2d_backward,
        autocasts=True,
        order=lambda x, w, **_: windows.result_order(x.shape, x.stride(), w.shape, w.stride()),
    ),
    Rule(gemm.matmul, _product_shape, _matmul_backward, autocasts=True),
    Rule(
        grouped.grouped_matmul,
        lambda a, b, ends, **_: (a.shape[0], b.shape[2]),
        _grouped_backward,
        autocasts=True,
    ),
    Rule(flash.attention, _attention_shapes, order=_attention_order),
    Rule(normalise.softmax, _same_shape, _softmax_backward, saves_result=True),
    Rule(
        normalise.layer_norm,
        _same_shape,
        lambda pull, x, weight, bias, eps=1e-5, out=None: _norm_backward(
            pull, (x, weight, bias), eps, True
        ),
    ),
    Rule(
        normalise.rms_norm,
        _same_shape,
        lambda pull, x, weight, eps=1e-5, out=None: _norm_backward(
            pull, (x, weight, None), eps, False
        ),
    ),
    Rule(
        losses.cross_entropy,
        lambda logits, targets, **options: losses.Options(**options).shapes(targets.shape),
        _cross_entropy_backward,
        saves_result=True,
        with_saved=losses.with_statistics,
    ),
    Rule(statistics.mean, _reduced_shape, _mean_backward),
    Rule(statistics.max, _reduced_shape, _extreme_backward, saves_result=True),
    Rule(statistics.min, _reduced_shape, _extreme_backward, saves_result=True),
    Rule(statistics.argmax, _reduced_shape),
    Rule(statistics.argmin, _reduced_shape),
    Rule(reducing.sum, _reduced_shape, _sum_backward),
    Rule(reducing.reduce, lambda op, x, initial, axis=None, **_: _reduced_shape(x, axis)),
    Rule(scanning.cumsum, _flat_without_axis, _cumsum_backward),
    Rule(scanning.scan, lambda op, x, initial, axis=None, **_: _flat_without_axis(x, axis)),
    Rule(sorting.sort, lambda keys, *args, axis=-1, **_: _flat_without_axis(keys, axis)),
    Rule(topk, _topk_shape),
)
RULES.update({rule.function.__name__: rule for rule in _RULES})
