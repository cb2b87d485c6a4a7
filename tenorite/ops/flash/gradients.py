"""Records a call of `attention` in torch's autograd graph."""

from collections.abc import Sequence
from typing import Any

from tenorite.errors import LaunchError, combined_error_class
from tenorite.ops import recording
from tenorite.ops.captures import Captures
from tenorite.ops.flash.arguments import PARAMETERS, Arguments
from tenorite.ops.host import Operand
from tenorite.ops.type_aliases import Function
from tenorite.runtime.torch_private import torch_module


def record(
    forward: Function,
    backward: Function,
    call: Arguments,
    results: Sequence[Operand],
    **options: Any,
) -> tuple[Any, ...] | None:
    """Return differentiable results, or None if torch needs no gradient.

    `forward` is the operator and `backward` its backward pass. `options` are `causal` and `scale`.
    """
    operands, returns_lse = [*call.inputs, results[0]], len(results) > 1
    if not (
        recording.may_be_needed(operands, call.objects) and recording.can_carry_gradient(results[0])
    ):
        return None
    captures = {name: Captures(f, *PARAMETERS[name]) for name, f in call.passed.items()}
    learnt = captures["score"].tensors if "score" in captures else []
    if not recording.is_needed(operands, learnt):
        return None
    # A mask gives bools, so no gradient flows to the tensors that it reads.
    steering = [x.detach() for x in captures["mask"].tensors] if "mask" in captures else []
    captured = [*learnt, *steering]
    options |= {name: capture.function for name, capture in captures.items()}
    names, lses = call.settings.names, []

    def pull_back(d_out: Any, *rest: Any) -> tuple[Any, ...]:
        d_lse, (needs, q, k, v, out, lse, *arrays) = (
            (rest[0], rest[1:]) if returns_lse else (None, rest)
        )
        _refuse_unless_supported(needs[5 + len(names) :], [*captures.values()])
        keywords = options | dict(zip(names, arrays, strict=False))
        gradients = backward(d_out, d_lse, needs[:3], q, k, v, out, lse, **keywords)
        return *gradients, *[None] * (len(needs) - 3)

    def compute(target: Any, *tensors: Any) -> Any:
        keywords = options | dict(zip(names, tensors[3:], strict=True))
        with torch_module().no_grad():
            qkv = [x.detach() for x in tensors[:3]]
            out, lse = forward(*qkv, **keywords, return_lse=True, out=target)
        # The captured tensors are saved too, so that torch notices if one is changed.
        saved = *tensors[:3], out.detach(), lse.detach(), *tensors[3:], *captured
        if not returns_lse:
            return recording.with_backward(lambda: out, pull_back, saved, "inputs")
        first, second = recording.with_backward(lambda: (out, lse), pull_back, saved, "inputs")
        lses.append(second)
        return first

    return recording.run("attention", compute, call.inputs, results[0], captured), *lses


def _refuse_unless_supported(captured_needs: recording.Needs, captures: Sequence[Captures]) -> None:
    missing = combined_error_class(LaunchError, NotImplementedError)
    if recording.is_differentiated_again():
        raise missing("tn.ops.attention has no second derivative, and no forward-mode one")
    if any(captured_needs):
        raise missing(
            "tn.ops.attention has no gradient for a tensor that score has captured; detach it"
        )
    if any(capture.have_changed() for capture in captures):
        raise combined_error_class(LaunchError, RuntimeError)(
            "tn.ops.attention: a value that mask or score reads has changed since the forward pass"
        )
