"""Recognises a CUDA tensor like one seen before, in a quarter of the time that reading it takes."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from tenorite.runtime.foreign.libraries import is_plain, torch_geometry
from tenorite.runtime.geometry import token
from tenorite.runtime.untraced import untraced

_MOST_SIZES, _MOST_OF_A_SIZE = 4096, 8

Test = Callable[[Any], bool]
Description = tuple[Test, object, bytes, int, int]
"""A test of whether it fits a tensor; a kind; a geometry's `packed` and `high`; a GPU."""

_known: dict[int, tuple[Description, ...]] = {}
"""By the tensors' `nbytes`."""


def describe(tensor: Any) -> Description:
    """It raises for anything that the full path must see."""
    for each in _known.get(tensor.nbytes, ()):
        if each[0](tensor):
            return each
    return _read(tensor)


@untraced
def _read(tensor: Any) -> Description:
    if not (is_plain(tensor) and tensor.is_cuda) or tensor.is_neg() or tensor.is_conj():
        raise ValueError
    laid, ordinal = torch_geometry(tensor.dtype, tensor.shape, tensor.stride()), tensor.get_device()
    kind = token(laid.kind, ordinal, tensor.__class__)
    test = _guard(tensor) if guards_work() else _never
    found = test, kind, laid.packed, laid.high, ordinal
    if test is not _never:
        if len(_known) >= _MOST_SIZES:
            _known.clear()
        _known[tensor.nbytes] = found, *_known.get(tensor.nbytes, ())[: _MOST_OF_A_SIZE - 1]
    return found


def _never(tensor: object) -> bool:
    return False


NOTHING: Description = _never, None, b"", 0, 0


def _guard(tensor: Any) -> Test:
    """torch.compile's own test, in C, of class, dtype, device, sizes, strides and lazy views."""
    guards = sys.modules["torch"]._C._dynamo.guards.TensorGuards
    sizes, strides = [*tensor.shape], [*tensor.stride()]
    test: Test = guards(tensor, dynamic_dims_sizes=[sizes], dynamic_dims_strides=[strides]).check
    return test


@cache
def guards_work() -> bool:
    """They are private to torch, so each version has to show that they do."""
    torch = sys.modules["torch"]
    try:
        like = torch.empty((2, 2), dtype=torch.complex64, device="cpu")
        test, others = _guard(like), [like.T, like[:1], like[0], like.conj(), like._neg_view()]
        others += like.view(torch.int64), like.to("meta")
        return test(torch.empty_like(like)) and not any(map(test, others))
    except Exception:
        return False
