"""The backward pass of a traced call, on real tensors. It is the eager one, so they agree."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tenorite.errors import LaunchError, combined_error_class
from tenorite.jit import dispatch
from tenorite.jit.derivatives import recording
from tenorite.jit.tracing import aliases, torch_private
from tenorite.jit.tracing.callees import KernelCallee, OperatorCallee, Pullback
from tenorite.jit.tracing.calls import Call
from tenorite.memo import Memo
from tenorite.runtime import devices
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.runtime.torch_private import torch_module


class Request(NamedTuple):
    """The arguments of one backward pass."""

    call: Call
    tensors: Sequence[Any]
    """The inputs, with the values from before the call."""
    symbols: Sequence[int]
    seeds: Sequence[Any]
    """The gradient of each result and written input that can have one."""
    wanted: Sequence[int]
    """The positions of the inputs whose gradients are wanted."""
    results: Sequence[Any]
    """The results, if the operator's rule asks for them."""
    is_stale: bool
    """Whether the graph has overwritten one of the tensors since."""


def is_differentiable(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def input_gradients(request: Request) -> list[Any]:
    """Return a new contiguous gradient for each wanted input."""
    call, torch = request.call, torch_module()
    if request.is_stale:
        raise combined_error_class(LaunchError, RuntimeError)(
            f"the compiled function modifies in place an input or a buffer that {call.callee} has "
            "read, so its gradient would be stale; modify it after the backward pass"
        )
    if not call.is_unchanged(request.tensors):
        raise combined_error_class(LaunchError, RuntimeError)(
            f"a global that {call.callee} reads has changed since the forward pass, so its "
            "gradient would be stale; pass the value as an argument"
        )
    direct = _by_rule if isinstance(call.callee, OperatorCallee) else _by_derivative
    gradients = direct(request) or _by_repeating(request)
    taken = {x.untyped_storage().data_ptr() for x in (*request.tensors, *request.seeds)}
    for index, (n, gradient) in enumerate(zip(request.wanted, gradients, strict=True)):
        like = request.tensors[n]
        gradient = like.new_zeros(like.shape) if gradient is None else gradient.detach()
        gradient = gradient.to(like.device, like.dtype).resolve_conj()
        # An operator's results must share no memory, and inductor takes them to be aligned.
        is_shared = gradient.untyped_storage().data_ptr() in taken or gradient.storage_offset()
        if is_shared or not gradient.is_contiguous():
            gradient = gradient.clone(memory_format=torch.contiguous_format)
        taken.add(gradient.untyped_storage().data_ptr())
        gradients[index] = gradient
    return gradients


def _by_derivative(request: Request) -> list[Any] | None:
    """Launch a kernel's derivative, unless its arguments overlap or its grid is empty."""
    call, tensors = request.call, [tensor.detach() for tensor in request.tensors]
    if call.wiring.groups:
        return None
    layouts = ((x.shape, x.stride(), x.dtype, x.device, x.data_ptr() % 16) for x in tensors)
    key = call, call.site.analysis, devices.requested(), *request.symbols, *layouts
    with call.capturing(tensors), torch_module().no_grad():
        if (bound := _bound.get(key) or _bind(key, call, tensors, request.symbols)) is None:
            return None
        values = [tensors[value] if type(value) is int else value for value in bound.values]
        written = filter(is_differentiable, tensors[call.wiring.read_count :])
        seeds, wanted = (
            zip(written, request.seeds, strict=True),
            [tensors[n] for n in request.wanted],
        )
        return bound.recorder.gradients(bound.config, values, bound.numbers, seeds, wanted)


class _Bound(NamedTuple):
    """A launch as its derivative takes it. A number in `values` is the position of an input."""

    recorder: recording.Recorder
    config: LaunchConfig
    values: Sequence[Any]
    numbers: Sequence[object]


_bound: Memo[object, _Bound] = Memo(1024)


def _bind(key: object, call: Call, tensors: Sequence[Any], symbols: Sequence[int]) -> _Bound | None:
    """Check and flatten a launch, and keep that if inputs with the same key would give the same."""
    assert isinstance(call.callee, KernelCallee)
    setup, args, kwargs = call.invocation(tensors, symbols)
    launch = call.launch(setup, symbols)
    if call.callee.is_tuned:
        if (best := call.callee.kernel.best_call(launch, args, kwargs)) is None:
            return None
        (launch, kwargs), args = best, ()
    if (prepared := dispatch.prepare(launch, args, kwargs)) is None:
        return None
    recorder, arrays = recording.recorder_for(launch.kernel, prepared)
    positions = {id(tensor): n for n, tensor in enumerate(tensors)}
    values = [positions.get(id(array), array) for array in arrays]
    bound = _Bound(recorder, launch.config, values, prepared.arguments.numbers)
    has_carriers = any(example.form != "tensor" for example in call.site.template.examples)
    # A tuned kernel's sizes may be functions of globals.
    is_repeatable = not (has_carriers or call.callee.is_tuned) and {*map(type, values)} == {int}
    return _bound.store(key, bound) if is_repeatable else bound


def _by_rule(request: Request) -> list[Any] | None:
    """Call an operator's own backward function, if it has one for this call."""
    call, tensors = request.call, request.tensors
    if not isinstance(call.callee, OperatorCallee) or call.summary.written or call.summary.captured:
        return None
    _, args, kwargs = call.invocation(tensors, request.symbols)
    wanted = [tensors[n] for n in request.wanted]
    result, *saved = request.results or [None]
    pullback = Pullback(request.seeds[0], result, wanted, saved)
    is_plain = sum(pullback.needs(*{id(x): x for x in (*args, *kwargs.values())}.values()))
    if not (rule := call.callee.rule.backward) or is_plain != len(wanted):
        return None
    with torch_module().no_grad():
        if (parts := rule(pullback, *args, **kwargs)) is None:
            return None
        totals: dict[int, Any] = {}
        for tensor, part in parts:
            if part is not None:
                totals[id(tensor)] = totals[id(tensor)] + part if id(tensor) in totals else part
    return [totals.get(id(tensor)) for tensor in wanted]


def _by_repeating(request: Request) -> list[Any]:
    """Make the call again on copies, while autograd records it, and differentiate that."""
    call, tensors, wanted = request.call, request.tensors, request.wanted
    torch, first = torch_module(), call.wiring.read_count
    with torch_private.with_autograd(), torch.enable_grad():
        leaves = {n: _as_leaf(x, n in wanted) for n, x in enumerate(tensors)}
        copies = {n: leaf.clone() if n >= first else leaf for n, leaf in leaves.items()}
        groups = [*call.placed_groups(tensors, request.symbols)]
        for group, places in groups:
            leaf = _group_leaf(request, group, places)
            buffer = leaf.clone()
            for n, place in zip(group, places, strict=True):
                is_constant = n < first and n not in wanted
                leaves[n], copies[n] = leaf, place.view(buffer.detach() if is_constant else buffer)
        inputs = [*copies.values()]
        with call.capturing(inputs):
            outputs = filter(
                is_differentiable, [*call.run(inputs, request.symbols), *inputs[first:]]
            )
            pairs = [
                pair for pair in zip(outputs, request.seeds, strict=True) if pair[0].requires_grad
            ]
            if not pairs:
                return [None] * len(wanted)
            ends, seeds = zip(*pairs, strict=False)
            found = torch.autograd.grad(ends, [leaves[n] for n in wanted], seeds, allow_unused=True)
    gradients = dict(zip(wanted, found, strict=True))
    for group, places in groups:
        _share_out(
            gradients, {n: place for n, place in zip(group, places, strict=False) if n in wanted}
        )
    return [*gradients.values()]


def _as_leaf(tensor: Any, is_wanted: bool) -> Any:
    return (tensor.clone() if tensor.is_inference() else tensor.detach()).requires_grad_(is_wanted)


def _group_leaf(request: Request, group: Sequence[int], places: Sequence[aliases.Place]) -> Any:
    members = [request.tensors[n] for n in group]
    dtypes = {tensor.dtype for tensor in members if is_differentiable(tensor)}
    if len({tensor.dtype for tensor in members}) > 1 and dtypes:
        raise combined_error_class(LaunchError, NotImplementedError)(
            f"{request.call.callee} has no gradient, because it writes memory that it is also "
            "given as another dtype; pass a copy, or use tn.bitcast in a tn.custom_gradient"
        )
    buffer = aliases.filled_buffer(
        members, places, dtypes.pop() if dtypes else torch_module().uint8
    )
    return buffer.requires_grad_(any(n in request.wanted for n in group))


def _share_out(gradients: dict[int, Any], places: dict[int, aliases.Place]) -> None:
    """Turn the gradient of a group's buffer into its members', so that each element counts once."""
    if not places or (whole := gradients[min(places)]) is None:
        return
    torch = torch_module()
    numbers = torch.arange(len(whole), device=whole.device)
    indices = {n: p._replace(dtype=numbers.dtype).view(numbers) for n, p in places.items()}
    uses = torch.cat([index.flatten() for index in indices.values()])
    owners = torch.arange(len(uses), device=whole.device)
    is_first = (
        owners == torch.full_like(numbers, len(uses)).scatter_reduce(0, uses, owners, "amin")[uses]
    )
    parts = torch.where(is_first, whole[uses], 0).split([x.numel() for x in indices.values()])
    gradients |= {n: part.view(indices[n].shape) for n, part in zip(indices, parts, strict=True)}
