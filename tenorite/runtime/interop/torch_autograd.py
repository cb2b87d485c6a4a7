"""Tells torch what kernels do to its tensors, as it cannot see into them.

A written tensor's version is bumped, so that a backward pass that saved it raises. If a gradient
would have to flow through the kernel, the tensor also gets a node whose backward raises.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

from tenorite.errors import LaunchError, combined_error_class
from tenorite.runtime import torch_private
from tenorite.runtime.interface import Access
from tenorite.runtime.torch_private import torch_module


class TensorUse(NamedTuple):
    """The tensors that a launch, a copy, an operator or a graph uses."""

    name: str
    written: Sequence[Any]
    sources: Sequence[Any]
    """The tensors that the written ones may depend on. It is empty if gradients are off."""

    def declare(self) -> None:
        """Call this before the tensors are written. It raises if torch forbids the write."""
        sources = [tensor for tensor in self.sources if tensor.requires_grad]
        if sources and torch_module().is_grad_enabled():
            targets = [t for t in self.written if t.is_floating_point() or t.is_complex()]
            for target in targets:
                _refuse_leaf(self.name, target)
            for target in targets:
                _attach_node(self.name, target, sources)
        torch_private.functions().bump_versions(self.written)


def tensor_use(name: str, accesses: Sequence[Access]) -> TensorUse | None:
    """Describe the tensors among some arrays, if one of them is written."""
    written = [array.tensor for array, writes in accesses if writes and array.tensor is not None]
    if not written:
        return None
    tensors = [array.tensor for array, _ in accesses if array.tensor is not None]
    return TensorUse(name, written, tensors if torch_module().is_grad_enabled() else ())


def merge_uses(name: str, uses: Sequence[TensorUse]) -> list[TensorUse]:
    """Join uses into one for those made with gradients on, and one for the rest."""
    groups = [use for use in uses if use.sources], [use for use in uses if not use.sources]
    return [
        TensorUse(
            name,
            _deduplicate(tensor for use in group for tensor in use.written),
            _deduplicate(tensor for use in group for tensor in use.sources),
        )
        for group in groups
        if group
    ]


def _deduplicate(tensors: Iterable[Any]) -> list[Any]:
    return [*{id(tensor): tensor for tensor in tensors}.values()]


# The backward node


def _refuse_leaf(name: str, target: Any) -> None:
    base = torch_private.base_of(target)
    if target.requires_grad and base.requires_grad and base.is_leaf:
        raise combined_error_class(LaunchError, RuntimeError)(
            f"{name} writes a leaf tensor that requires a gradient, or a view of one, which torch "
            "forbids; do it under torch.no_grad()"
        )


def _attach_node(name: str, target: Any, sources: Sequence[Any]) -> None:
    try:
        # torch lets a function change a view in place only if that is its first input and output.
        _node_class().apply(target, name, *(source for source in sources if source is not target))
    except RuntimeError as error:
        raise combined_error_class(LaunchError, RuntimeError)(
            f"{name} cannot write a tensor: {error}"
        ) from None


@cache
def _node_class() -> Any:
    class TenoriteKernel(torch_module().autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, target: Any, name: str, *sources: Any) -> Any:
            ctx.kernel_name = name
            ctx.mark_dirty(target)
            return target

        @staticmethod
        def backward(ctx: Any, gradient: Any) -> NoReturn:
            raise combined_error_class(LaunchError, NotImplementedError)(
                f"{ctx.kernel_name} has no gradient; give it one with a torch.autograd.Function, "
                "or detach its inputs"
            )

    return TenoriteKernel


# Tracers and forward-mode gradients


def check_visible(parameter: str, tensor: Any) -> None:
    """Raise if torch is following this tensor in a way that would miss a kernel's work."""
    torch, private = torch_module(), torch_private.functions()
    if (private.has_dispatch_mode() or private.has_function_mode()) and _has_proxy_mode():
        _refuse_tracer(parameter, "make_fx or torch.export")
    # A traced graph calls an autograd.Function again, so a launch inside one is safe. Only there
    # are forward gradients off outside inference mode.
    if torch.jit.is_tracing():
        if private.is_forward_grad_enabled() or torch.is_inference_mode_enabled():
            _refuse_tracer(parameter, "torch.jit.trace")
    unpack_dual = torch.autograd.forward_ad.unpack_dual
    if torch_private.may_have_tangents() and unpack_dual(tensor).tangent is not None:
        raise combined_error_class(LaunchError, NotImplementedError)(
            f"parameter '{parameter}' has a forward-mode tangent, which a kernel would drop; "
            "give the kernel a jvp with a torch.autograd.Function, or pass the primal"
        )


def _refuse_tracer(parameter: str, tracer: str) -> NoReturn:
    raise combined_error_class(LaunchError, RuntimeError)(
        f"parameter '{parameter}' is being traced by {tracer}, whose graph would lack the kernel; "
        "wrap the call in torch.library.custom_op"
    )


def _has_proxy_mode() -> bool:
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(proxies and proxies.get_proxy_mode())


def is_intercepted() -> bool:
    """Return whether a mode or a tracer may be active, so that each tensor must be checked."""
    has_mode = torch_private.functions().has_dispatch_mode()
    return bool(has_mode or torch_module().jit.is_tracing() or _has_proxy_mode())


def needs_checks() -> bool:
    """Return whether `check_visible` could raise for a tensor that passes an earlier guard."""
    return bool(torch_private.functions().has_dispatch_mode() or torch_private.may_have_tangents())


def fast_path_tests(name: Callable[[object], str], requires_grad: bool) -> list[str]:
    """Write a launcher's tests, of which one is true if a version bump is not enough.

    These are the tests of `needs_checks`. Other tracers change the thread's dispatch keys, which
    the tensors' own guard compares.
    """
    return [
        f"{name(torch_private.functions().has_dispatch_mode)}()",
        torch_private.tangent_test(name),
        *[f"{name(torch_module().is_grad_enabled)}()"] * requires_grad,
    ]
