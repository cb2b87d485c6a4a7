"""Imports and exports arrays by DLPack, in both its versioned and its unversioned capsules."""

import ctypes
import weakref
from typing import Any, NamedTuple

import numpy as np

from tenorite.abi.strides import element_for, strided_layout
from tenorite.errors import LaunchError, combined_error_class
from tenorite.runtime import devices
from tenorite.runtime.cuda.context import explicit_handle
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.interop import checks, host_arrays
from tenorite.types.core import (
    BF16,
    F8E4M3FN,
    F8E5M2,
    SIZED,
    SUPPORTED_TYPE_NAMES,
    Element,
    row_major_strides,
)

VERSION = 1, 1
"""The first version that has the 8-bit floats."""

CPU, CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2

_KINDS = {"i": 0, "u": 1, "f": 2, "b": 6}
_SPECIAL: dict[Element, int] = {BF16: 4, F8E4M3FN: 10, F8E5M2: 12}
_CODES: dict[Element, tuple[int, int, int]] = {
    **{
        scalar: (_SPECIAL.get(scalar) or _KINDS[scalar.kind], 8 * scalar.size, 1)
        for scalar in SIZED
    },
    **{element_for(np.dtype(f"c{size}"), ""): (5, 8 * size, 1) for size in (8, 16)},
}
"""The DLPack type of each element: its code, its bits and its lanes."""
_ELEMENTS = {code: element for element, code in _CODES.items()}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Unversioned(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("manager", ctypes.c_void_p), ("deleter", ctypes.c_void_p))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _capsule_function(name: str, result: Any) -> Any:
    # Our own prototypes: those of `ctypes.pythonapi` are shared with every other library.
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_valid = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_contents = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _capsule_function("PyCapsule_SetName", ctypes.c_int)
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
"""It is called with the GIL held, as a capsule's destructor would call it."""


def _immortal_string(text: bytes) -> ctypes.c_char_p:
    """Copy text to memory that is never freed. A capsule keeps only the address of its name."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
    address = allocate(("PyMem_RawMalloc", ctypes.pythonapi))(len(text) + 1)
    return ctypes.c_char_p(ctypes.memmove(address, text, len(text) + 1))


_USED, _USED_VERSIONED = (
    _immortal_string(b"used_dltensor"),
    _immortal_string(b"used_dltensor_versioned"),
)


class _Opened(NamedTuple):
    tensor: _Tensor
    header: _Versioned | None


def _open(capsule: object) -> _Opened | None:
    if _is_valid(capsule, b"dltensor_versioned"):
        header = _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
        return _Opened(header.tensor, header)
    if _is_valid(capsule, b"dltensor"):
        return _Opened(_Tensor.from_address(_contents(capsule, b"dltensor")), None)
    return None


class _TensorOwner:
    """Owns the tensor that a capsule held, and calls the producer's deleter when it is dropped."""

    def __init__(self, capsule: object, opened: _Opened, stream: int) -> None:
        self.opened, self.stream = opened, stream
        """The stream is the one that the producer has made wait for its work."""
        managed = opened.header or _Unversioned.from_address(ctypes.addressof(opened.tensor))
        _rename(capsule, _USED_VERSIONED if opened.header else _USED)
        if managed.deleter:
            delete = _Deleter(managed.deleter)
            weakref.finalize(self, delete, ctypes.addressof(managed)).atexit = False


def _consume(parameter: str, value: Any) -> _TensorOwner:
    """Ask a producer for a capsule, and take ownership of the tensor in it."""
    try:
        kind, ordinal = value.__dlpack_device__()
        if kind not in (CPU, CUDA, _PINNED, _MANAGED):
            raise BufferError(f"its device is of kind {kind}, which is not the CPU or a CUDA GPU")
        # A wait of the default stream for a captured one would end the capture.
        captured = devices.captured_queue(ordinal) if kind == CUDA else None
        stream = captured.handle if captured else 0
        where = {"stream": explicit_handle(stream)} if kind in (CUDA, _MANAGED) else {}
        try:
            capsule = value.__dlpack__(max_version=VERSION, **where)
        except TypeError:
            capsule = value.__dlpack__(**where)
    except Exception as error:  # the producer's methods may raise anything
        raise LaunchError(f"parameter '{parameter}' cannot be shared by DLPack: {error}") from error
    if (opened := _open(capsule)) is None:
        raise LaunchError(
            f"parameter '{parameter}' gave {capsule!r}, which is no unused DLPack capsule"
        )
    return _TensorOwner(capsule, opened, stream)


def read(parameter: str, value: Any) -> ArrayArg:
    subject = f"parameter '{parameter}'"
    owner = _consume(parameter, value)
    tensor, header = owner.opened
    if header and header.major != VERSION[0]:
        raise LaunchError(f"{subject} has version {header.major} of DLPack, not {VERSION[0]}")
    if (element := _ELEMENTS.get(code := (tensor.code, tensor.bits, tensor.lanes))) is None:
        raise LaunchError(
            f"{subject} has the DLPack type {code} (code, bits, lanes), but the choices are "
            f"{SUPPORTED_TYPE_NAMES}"
        )
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim > 0 else ()
    if min((tensor.ndim, *shape)) < 0 or tensor.device_type not in (CPU, CUDA, _PINNED, _MANAGED):
        raise LaunchError(f"{subject} has a faulty capsule: {shape} on device {tensor.device_type}")
    strides = tensor.strides[: tensor.ndim] if tensor.strides else row_major_strides(shape)
    layout = strided_layout(element, shape, tuple(strides))
    pointer = (tensor.data or 0) + tensor.byte_offset
    # What is written to a copy would never reach the array.
    writable = not (header and header.flags & (_READ_ONLY | _COPIED))
    if tensor.device_type in (CPU, _PINNED):
        checks.check_pointer(parameter, pointer and layout.element.alignment, layout)
        return host_arrays.read(parameter, layout.array_at(pointer, owner, writable=writable))
    checks.check_pointer(parameter, pointer, layout)
    if tensor.device_type == _MANAGED and layout.size:  # its device id is always 0
        device = checks.gpu_holding(parameter, pointer)
    else:
        device = checks.gpu_for(parameter, tensor.device_id)

    array = ArrayArg(parameter, layout, pointer, device, writable, owner=owner, stream=owner.stream)
    array.get_stream, array.held = lambda: _consume(parameter, value).stream, True
    return array


def check_request(array: ArrayArg, version: Any, device: Any) -> tuple[bool, tuple[int, int]]:
    """Return whether a consumer takes a versioned capsule, and the device that it asks for."""
    if (element := array.layout.element) not in _CODES:
        raise combined_error_class(LaunchError, BufferError)(
            f"DLPack has no type for {element.dtype}"
        )
    try:
        (major, _), (kind, number) = (0, 0) if version is None else version, device
        return major >= 1, (int(kind), int(number))
    except (TypeError, ValueError):
        raise combined_error_class(LaunchError, TypeError)(
            "max_version and dl_device are pairs of integers"
        ) from None


def export(array: ArrayArg, where: tuple[int, int], versioned: bool, copied: bool) -> object:
    """Make a capsule. NumPy makes it, of an array that it never reads, to supply a deleter in C.

    A deleter in Python could be called with an exception pending, or after the interpreter has
    gone.
    """
    layout, element = array.layout, array.layout.element
    stand_in = np.dtype(f"u{element.size}") if element in _SPECIAL else element.dtype
    capsule = layout.array_at(array.pointer, array.memory or array.owner, stand_in).__dlpack__(
        max_version=VERSION if versioned else None
    )
    tensor, header = _open(capsule)  # type: ignore[misc]
    tensor.device_type, tensor.device_id = where
    tensor.code = _CODES[element][0]
    if not layout.size:
        tensor.data = None
    if header:
        header.minor = max(header.minor, VERSION[1])
        header.flags |= _COPIED * copied
    return capsule
