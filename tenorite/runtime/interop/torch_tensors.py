"""Recognises a CUDA tensor like one seen before, in a quarter of the time that reading it takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tenorite.abi.strides import StridedLayout, token
from tenorite.runtime import torch_private
from tenorite.runtime.entry_point import entry_point
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.interop import libraries, torch_autograd

_MOST_SIZES, _MOST_OF_A_SIZE = 4096, 8

Test = Callable[..., bool]


class Description(NamedTuple):
    fits: Test
    """Whether a tensor is like this one."""
    kind: object
    """The same object for tensors that a launch treats alike."""
    layout: StridedLayout
    ordinal: int


_known: dict[int, tuple[Description, ...]] = {}
"""By the tensors' `nbytes`."""
_groups: dict[tuple[Test, ...], tuple[object, ...]] = {}
"""The results of `describe_all`, by the tensors' own tests."""


def operand(parameter: str, tensor: Any) -> ArrayArg:
    """Read a tensor as `libraries.from_torch` does, but skip what a known description says."""
    try:
        known = _recognised(tensor)
    except RuntimeError:  # it has no size in bytes, and the full reading says why
        known = None
    if known and not torch_autograd.needs_checks():
        return libraries.from_cuda_tensor(parameter, tensor, known.layout, known.ordinal)
    found = libraries.from_torch(parameter, tensor)
    if found.device and not known and not torch_autograd.is_intercepted():
        _read(tensor)
    return found


def describe_all(*tensors: Any) -> tuple[object, ...]:
    """Return one test for all of a launch's tensors, and then four values for each of them.

    Those are its kind, its geometry's `packed` and `high`, and its GPU's number. It raises for
    a tensor that is given twice, and for anything that the full path must see.
    """
    if len({*map(id, tensors)}) < len(tensors):
        raise ValueError
    known = [_recognised(tensor) or _read(tensor) for tensor in tensors]
    return _groups.get(tuple([each.fits for each in known])) or _group(tensors, known)


def _recognised(tensor: Any) -> Description | None:
    for known in _known.get(tensor.nbytes, ()):
        if known.fits(tensor):
            return known
    return None


@entry_point
def _group(tensors: Sequence[Any], known: Sequence[Description]) -> tuple[object, ...]:
    values = [
        value
        for _, kind, layout, ordinal in known
        for value in (kind, layout.packed, layout.high, ordinal)
    ]
    if (tests := tuple(each.fits for each in known)).count(never):
        return never, *values
    if len(_groups) >= _MOST_SIZES:
        _groups.clear()
    return _groups.setdefault(tests, (torch_private.tensor_guard(*tensors), *values))


@entry_point
def _read(tensor: Any) -> Description:
    is_plain = libraries.is_plain(tensor) and tensor.is_cuda
    # A guard that was made under a tracer would pass under it.
    if not is_plain or tensor.is_neg() or tensor.is_conj() or torch_autograd.is_intercepted():
        raise ValueError
    laid = libraries.torch_layout(tensor.dtype, tensor.shape, tensor.stride())
    ordinal = tensor.get_device()
    kind = token(laid.kind, ordinal, tensor.__class__, tensor.requires_grad)
    fits = torch_private.tensor_guard(tensor) if torch_private.tensor_guards_work() else never
    found = Description(fits, kind, laid, ordinal)
    if found.fits is not never:
        if len(_known) >= _MOST_SIZES:
            _known.clear()
        _known[tensor.nbytes] = found, *_known.get(tensor.nbytes, ())[: _MOST_OF_A_SIZE - 1]
    return found


def never(*tensors: object) -> bool:
    return False
