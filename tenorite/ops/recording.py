"""Records a call of an operator in torch's autograd graph.

An operator checks its arguments, and then asks `is_needed`. If so, it hands `run` a function that
computes the result from tensors. That function uses `with_backward`, which calls the operator again
with gradients off, and pairs it with a plain function for its backward pass.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import compress
from typing import Any, Literal, NoReturn

from tenorite.arrays.device_array import to_device
from tenorite.errors import LaunchError, combined_error_class
from tenorite.jit import tracing
from tenorite.ops import captures, host, replay
from tenorite.ops.host import Operand
from tenorite.runtime import devices, streams, torch_private
from tenorite.runtime.entry_point import entry_point
from tenorite.runtime.interop import torch_autograd
from tenorite.runtime.torch_private import torch_module

Needs = tuple[bool, ...]
"""For each input of an operator, whether its gradient is wanted."""
Saved = Literal["inputs", "result", "both", "nothing"]
"""What a backward function is given of the forward call's tensors."""

_follows_tangents = ContextVar("tenorite_operator_follows_tangents", default=False)


def operator(function: tracing.F) -> tracing.F:
    """Make an operator's entry point.

    Reading a tensor with a forward-mode tangent raises, and the call is then made again to follow
    it. So other calls do not pay for looking.
    """

    @entry_point
    def with_tangents(*args: object, **kwargs: object) -> object:
        token = _follows_tangents.set(True)
        try:
            with torch_autograd.accepting_tangents():
                return function(*args, **kwargs)
        finally:
            _follows_tangents.reset(token)

    def divert(error: Exception) -> Callable[..., object] | None:
        may_be_tangent = isinstance(error, NotImplementedError) and "torch" in sys.modules
        return with_tangents if may_be_tangent and torch_private.may_have_tangents() else None

    return replay.with_fast_path(function, lambda full_path: tracing.operator(full_path, divert))


def inner_operator(function: tracing.F) -> tracing.F:
    """Give the fast path to a part of an operator, such as its backward pass.

    Its arguments have been checked, and torch neither records nor traces it.
    """
    return replay.with_fast_path(function, entry_point)


def is_needed(operands: Sequence[Operand], captured: Sequence[Any] = ()) -> bool:
    """Return whether torch follows the derivative of an operand, or of a captured tensor."""
    may_have_tangent = _follows_tangents.get()
    for operand in operands:
        if (tensor := operand.arg.tensor) is not None:
            if (may_have_tangent or tensor.requires_grad) and is_followed(tensor):
                return True
    return bool(captured) and any(map(is_followed, captured))


def may_be_needed(operands: Sequence[Operand], objects: Sequence[Any]) -> bool:
    """Return whether `is_needed` could be true, from the objects that `functions.prepare` found."""
    if objects and (captures.may_need_gradient(objects) or _follows_tangents.get()):
        has_tensor = any(operand.arg.tensor is not None for operand in operands)
        return has_tensor and (_is_recording() or torch_private.may_have_tangents())
    return is_needed(operands)


def is_followed(tensor: Any) -> bool:
    return (tensor.requires_grad and _is_recording()) or torch_autograd.has_tangent(tensor)


def _is_recording() -> bool:
    # The replays of a `tn.Graph` would not repeat torch's part of the work.
    return bool(sys.modules["torch"].is_grad_enabled()) and not streams.recording()


def is_tensor_result(result: Operand) -> bool:
    """Return whether a result is a tensor, or is the operator's to choose and so can be one."""
    return result.arg.tensor is not None or host.is_new(result)


def can_carry_gradient(result: Operand) -> bool:
    return is_tensor_result(result) and result.element.dtype.kind not in "biu"


def as_tensors(inputs: Sequence[Operand], *others: Operand) -> list[Any]:
    """Return the inputs as tensors on one device. Other libraries' arrays are copied."""
    tensors = [x.value for x in (*inputs, *others) if x.arg.tensor is not None]
    like = next((tensor for tensor in tensors if not tensor.is_cpu), tensors[0])

    def convert(x: Operand) -> Any:
        if x.arg.tensor is not None:
            return x.value.to(like.device) if x.value.is_cpu else x.value
        copy = like.new_empty(x.shape, dtype=host.torch_dtype(x.element.dtype))
        to_device(x.value).copy_to(copy)
        return copy

    return [*map(convert, inputs)]


def run(
    op_name: str,
    compute: Callable[..., Any],
    inputs: Sequence[Operand],
    result: Operand,
    captured: Sequence[Any] = (),
) -> Any:
    """Return `compute(target, *tensors)`, or copy that to `result` if the caller gave it as `out`.

    `target` is a new tensor with the result's shape and dtype, which `compute` may fill and return.
    """
    tensors, out = as_tensors(inputs, result), result.value
    like = tensors[0] if tensors else out
    if host.is_new(result) and result.arg.tensor is not None and out.device == like.device:
        return compute(out, *tensors)
    target = like.new_empty(result.shape, dtype=host.torch_dtype(result.element.dtype))
    if host.is_new(result):
        return compute(target, *tensors)
    if _is_recording():
        torch_autograd.refuse_leaf(f"tn.ops.{op_name}", out)
    with _saving_copies(out, [*tensors, *captured]):
        value = compute(target, *tensors)
    try:
        return out.copy_(value)
    except RuntimeError as error:
        raise combined_error_class(LaunchError, RuntimeError)(
            f"tn.ops.{op_name} cannot write out: {error}"
        ) from None


def _saving_copies(out: Any, sources: Sequence[Any]) -> AbstractContextManager[Any]:
    """Make the backward pass keep copies, if writing `out` would spoil one of the sources."""
    address = out.untyped_storage().data_ptr()
    if all(source.untyped_storage().data_ptr() != address for source in sources):
        return nullcontext()
    hooks = torch_module().autograd.graph.saved_tensors_hooks
    return hooks(lambda saved: saved.detach().clone(), lambda copy: copy)  # type: ignore[no-any-return]


def with_backward(
    forward: Callable[[], Any], backward: Callable[..., Any], tensors: Sequence[Any], saved: Saved
) -> Any:
    """Return `forward()`, a new tensor or a tuple of them, as a function of `tensors`.

    `backward(*gradients, needs, *saved)` returns a gradient or None for each of `tensors`. It must
    be differentiable itself if `is_differentiated_again()`, which also gives forward mode. It must
    not hold a tensor of its own, which would escape torch's version checks and checkpointing.
    """
    return _node_class().apply(forward, backward, saved, *tensors)


@cache
def _node_class() -> Any:
    class TenoriteOperator(torch_module().autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, forward: Any, backward: Any, saved: Saved, *tensors: Any) -> Any:
            # CPU tensors do not say where they are computed on, and `use_device` may have ended.
            result, ctx.rule, ctx.device = forward(), backward, devices.requested()
            inputs = tensors if saved in ("inputs", "both") else ()
            ctx.save_for_backward(*(kept := [*inputs, *[result] * (saved in ("result", "both"))]))
            if torch_private.may_have_tangents():
                first = result[0] if isinstance(result, tuple) else result
                ctx.save_for_forward(first, *kept)
            return result

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            return _transpose(ctx.rule, tangents[3:], any(ctx.needs_input_grad), *ctx.saved_tensors)

        @staticmethod
        def backward(ctx: Any, *gradients: Any) -> Any:
            arguments = *map(_as_plain, gradients), ctx.needs_input_grad[3:], *ctx.saved_tensors
            with devices.using(ctx.device) if ctx.device else nullcontext():
                return None, None, None, *_call_rule(ctx.rule, *arguments)

    return TenoriteOperator


def _transpose(
    rule: Callable[..., Any], tangents: Sequence[Any], has_history: bool, result: Any, *saved: Any
) -> Any:
    """Return the result's tangent. A backward function is linear, so it is that one's gradient."""
    torch = torch_module()
    if not result.numel():
        return torch.zeros_like(result)
    needs = tuple(t is not None and (t.is_floating_point() or t.is_complex()) for t in tangents)
    tangents = [*compress(tangents, needs)]
    has_history = torch.is_grad_enabled() and (
        has_history or any(t.requires_grad for t in tangents)
    )
    with torch.enable_grad():
        seed = torch.zeros_like(result, requires_grad=True)
        pairs = zip(compress(rule(seed, needs, *saved), needs), tangents, strict=True)
        parts, tangents = zip(*(pair for pair in pairs if pair[0] is not None), strict=True)
        return torch.autograd.grad(parts, seed, tangents, create_graph=has_history)[0]


@entry_point
def _call_rule(rule: Callable[..., Any], *arguments: Any) -> Any:
    return rule(*arguments)


def _as_plain(gradient: Any) -> Any:
    """Return a gradient as a tensor that a kernel can read, which a sparse or lazy one is not."""
    return None if gradient is None else gradient.to_dense().resolve_conj().resolve_neg()


def with_no_backward(
    what: str, remedy: str, forward: Callable[[], Any], tensors: Sequence[Any]
) -> Any:
    """Return `forward()`, and make a backward pass through it raise, with the caller's line."""
    place = _callers_line()

    def refuse(*_: object) -> NoReturn:
        raise combined_error_class(LaunchError, NotImplementedError)(
            f"{place}: {what} has no gradient; {remedy}, detach its inputs, or give it a rule with "
            "a torch.autograd.Function (or in a kernel, with tn.custom_gradient)"
        )

    return with_backward(forward, refuse, tensors, "nothing")


def _callers_line() -> str:
    """Return the innermost line on the stack that is neither Tenorite's nor torch's."""
    frame: Any = inspect.currentframe()
    while frame.f_back and _package_of(frame) in ("tenorite", "torch"):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _package_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def converted(gradient: Any, dtype: Any) -> Any:
    """Convert a gradient to its input's dtype. A real input takes only the real part."""
    return (gradient if dtype.is_complex else gradient.real).to(dtype)


def is_differentiated_again() -> bool:
    """Return whether a backward function runs under `create_graph=True`, or in forward mode."""
    return bool(torch_module().is_grad_enabled()) or torch_private.may_have_tangents()
