"""The private parts of torch that a launcher's machine code uses, for what DLPack does not say.

torch's own guard of three tensors costs as much as the rest of a shortcut. So the machine code
compares two fields of a tensor's `TensorImpl`, adds to its version, and calls three of libc10's
functions. Nothing here is assumed: the fields are found, and the functions are tried, on tensors
whose answers are known. If any of that fails, there is no shortcut.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tenorite.jit.fast_launch.native import address_of
from tenorite.runtime.torch_private import torch_module

_MAX_OFFSET = 256
_MAX_COUNTER_OFFSET = 128
"""The search for a pointer stays inside a `TensorImpl`, as what it finds is followed."""
_IMPL_OFFSET = 16
"""Where tensors.ll expects a tensor object's pointer to its `TensorImpl`."""
_SCALAR_TYPES = {"uint8": 0, "int64": 4, "float32": 6, "complex64": 9}
"""Some values of `c10::ScalarType`, which saved programs hold, and so do not change."""
_REQUIRES_GRAD = "_ZNK3c1010TensorImpl13requires_gradEv"
_IS_KEY_INCLUDED = "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"
_COUNT_MODES = "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv"


class Internals(NamedTuple):
    """Offsets, addresses and dispatch keys, in the order of `%Torch` in native.ll."""

    keys_offset: int
    dtype_offset: int
    requires_grad: int
    is_key_included: int
    tracer_key: int
    """The key that a thread includes under `torch.jit.trace`."""
    pre_dispatch_key: int
    """The one that it includes under `torch.export`. Other tracers are dispatch modes."""
    count_modes: int
    counter_offset: int
    version_offset: int

    def identity(self, tensor: Any) -> tuple[int, int, int, int]:
        """Return a tensor's class, dispatch keys, dtype and `requires_grad`, as numbers."""
        dtype = ctypes.c_uint16.from_address(tensor._cdata + self.dtype_offset).value
        return id(type(tensor)), _keys_of(tensor), dtype, tensor.requires_grad


@cache
def internals() -> Internals | None:
    """Return None unless all works in this torch. No mode or tracer may be active."""
    try:
        with torch_module().inference_mode(False):
            return _find_internals()
    except (AttributeError, TypeError, RuntimeError, OSError, LookupError):
        return None


def _find_internals() -> Internals | None:
    torch = torch_module()
    typed = [torch.empty(2, dtype=getattr(torch, name), device="cpu") for name in _SCALAR_TYPES]
    like = typed[-1]
    others = like.conj(), like._neg_view(), like.to("meta"), like.clone().requires_grad_()
    tensors = [*typed, *others]
    if any(ctypes.c_uint64.from_address(id(t) + _IMPL_OFFSET).value != t._cdata for t in tensors):
        return None
    impls = [tensor._cdata for tensor in tensors]
    keys_offset = _offset_of(ctypes.c_uint64, impls, [*map(_keys_of, tensors)])
    dtype_offset = _offset_of(ctypes.c_uint16, impls[: len(typed)], [*_SCALAR_TYPES.values()])
    library = ctypes.PyDLL(torch._C.__file__)  # a search goes on to the libraries that it needs
    requires_grad, is_included = library[_REQUIRES_GRAD], library[_IS_KEY_INCLUDED]
    requires_grad.restype = is_included.restype = ctypes.c_bool
    if any(requires_grad(ctypes.c_void_p(t._cdata)) != t.requires_grad for t in tensors):
        return None
    keys = [torch._C._parse_dispatch_key(name) for name in ("Tracer", "PreDispatch")]
    for key in keys:
        with torch._C._IncludeDispatchKeyGuard(key):
            is_seen = is_included(int(key))
        if not is_seen or is_included(int(key)):
            return None
    count_modes = library[_COUNT_MODES]
    count_modes.restype = ctypes.c_int64
    # Entering a mode would also set flags that other threads see.
    push, pop = torch._C._push_on_torch_dispatch_stack, torch._C._pop_torch_dispatch_stack
    push(torch.utils._python_dispatch.TorchDispatchMode())
    count = count_modes()
    pop(None)
    if (count, count_modes()) != (1, 0):
        return None
    tests = address_of(requires_grad), address_of(is_included), *map(int, keys)
    return Internals(keys_offset, dtype_offset, *tests, address_of(count_modes), *_find_version())  # type: ignore[call-arg]


def _find_version() -> tuple[int, int]:
    """Return the offset of a tensor's pointer to its version counter, and of the version there."""
    torch, word = torch_module(), ctypes.c_uint64.from_address
    with torch.inference_mode():
        unversioned = torch.empty(2, device="cpu")
    base = torch.empty(2, device="cpu")
    # Both aliases have the base's storage, but only the first has its counter.
    tensors = base, base.detach(), (alias := base.data), unversioned
    for tensor in [base] * 5 + [alias] * 11:
        tensor.zero_()
    for offset in range(0, _MAX_COUNTER_OFFSET, 8):
        own, shared, other, absent = (word(tensor._cdata + offset).value for tensor in tensors)
        if own == shared != other and own and other and not absent:
            return offset, _offset_of(ctypes.c_uint32, [own, other], [5, 11])
    raise LookupError


def _keys_of(tensor: Any) -> int:
    return int(torch_module()._C._dispatch_keys(tensor).raw_repr())


def _offset_of(field: Any, addresses: Sequence[int], values: Sequence[int]) -> int:
    """Return the offset of the field that has these values in the objects at these addresses."""
    for offset in range(0, _MAX_OFFSET, ctypes.sizeof(field)):
        if [field.from_address(address + offset).value for address in addresses] == values:
            return offset
    raise LookupError
