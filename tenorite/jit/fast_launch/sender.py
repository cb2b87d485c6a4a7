"""Sends packed parameters, and the addresses of torch's tensors, to the driver in one call.

The machine code of native.ll does that by following a plan, which is packed here. It reads tensors
through DLPack's C exchange table.
"""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import cycle, zip_longest
from typing import Any, NamedTuple

from tenorite.abi.strides import StridedLayout
from tenorite.jit.fast_launch import native, torch_private
from tenorite.runtime.cuda.device import Gpu
from tenorite.runtime.cuda.kernel import HEADER, GpuKernel
from tenorite.runtime.interop import torch_tensors
from tenorite.runtime.launch_config import LaunchConfig

HOT = 64
"""After this many calls in Python, machine code is worth its setting up."""
MAX_TENSORS = 64

_ADDRESS = struct.Struct("=Q")
_ORDERS = {"contiguous": 0, "unit": 1, "strided": 2}


class Slot(NamedTuple):
    """Where a tensor goes in the parameters, and what it must be like: `%Slot` in native.ll."""

    offset: int
    rank: int = -1
    item_size: int = 0
    layout_code: int = 0
    alignment: int = 0
    overlaps: int = 0
    class_id: int = 0
    dispatch_keys: int = 0
    dtype: int = 0
    requires_grad: int = 0
    device: int = 0
    bumps_version: bool = False


def slots_like(
    offsets: Sequence[int], tensors: Sequence[Any], written: Sequence[bool] = ()
) -> list[Slot] | None:
    """Return slots that take only tensors that a launch treats as it does these, if any can.

    A launch must have accepted these, and none may be empty. It adds one to the version of each
    tensor that is `written`.
    """
    if not ((viewer := _tensor_viewer()) and (internals := torch_private.internals())):
        return None
    describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(viewer)
    view, slots, spans = (ctypes.c_uint64 * 6)(), [], list[tuple[int, int]]()
    for offset, tensor, writes in zip_longest(offsets, tensors, written):
        try:
            describe(tensor, view)
        except (BufferError, RuntimeError):  # DLPack lacks its dtype
            return None
        layout = torch_tensors.layout_of(tensor.dtype, tensor.shape, tensor.stride())
        low, high = (address := tensor.data_ptr()), address + layout.high
        overlaps = sum((low < end and start < high) << n for n, (start, end) in enumerate(spans))
        placement = len(layout.shape), layout.element.size, _layout_code(layout), low % 16, overlaps
        bumps = bool(writes) and not tensor.is_inference()  # which its dispatch keys decide
        slots.append(Slot(offset, *placement, *internals.identity(tensor), view[1], bumps))
        spans.append((low, high))
    return slots


def _layout_code(layout: StridedLayout) -> int:
    return _ORDERS[layout.type.layout] | layout.is_small << 2 | layout.is_broadcast << 3


def hot_calls() -> Callable[[], bool]:
    """Return a function that is true at every `HOT`th call."""
    return cycle([False] * (HOT - 1) + [True]).__next__


class Sender:
    """Launches one variant of a kernel with one configuration, on any grid. It checks nothing.

    `send(packed_grid, stream, parameters + suffix, *tensors)` writes each tensor's address at its
    offset in the parameters, and launches. If it returns a true value then it has not launched,
    and the caller must repeat the call with `send_in_context`.
    """

    def __init__(
        self, kernel: GpuKernel, config: LaunchConfig, tensor_offsets: Sequence[int] = ()
    ) -> None:
        self._kernel, self._launch = kernel, kernel.driver_launch(config)
        self._offsets = [struct.calcsize(HEADER) + offset for offset in tensor_offsets]
        self._slots = [*map(Slot, tensor_offsets)]
        template = self._launch.template + bytes(-len(self._launch.template) % 8)
        self._size, self.suffix = len(template), template[kernel.packer.size :]
        self._fill = struct.Struct(f"{HEADER}{self._size}s").pack_into
        self._is_hot = hot_calls()
        self._must_fill_maps = bool(kernel.interface.tensor_maps)
        self.send: Callable[..., int] = self._send_from_python

    def delegate_maps(self) -> Callable[[bytes], bytes]:
        """Return a function that adds the tensor maps to parameters. The caller must apply it."""
        self._must_fill_maps, fill, start = False, self._launch.fill_maps, struct.calcsize(HEADER)

        @lru_cache(maxsize=256)
        def with_maps(parameters: bytes) -> bytes:
            fill(buffer := bytearray(start) + parameters)
            return bytes(buffer[start:])

        return with_maps

    def _send_from_python(self, *call: Any) -> int:
        if self._is_hot() and (in_machine_code := self.native(self._slots)):
            self.send = in_machine_code
        self.send_in_context(*call)
        return 0

    def send_in_context(self, grid: bytes, stream: int, parameters: bytes, *tensors: Any) -> None:
        """Launch from Python, with our context made current if need be. Raise if that fails."""
        launch = self._launch
        try:
            buffer, arguments = taken = launch.spare.pop()
        except IndexError:
            buffer, arguments = taken = launch.new_buffer()
        self._fill(buffer, 0, grid, launch.block, stream, launch.tail, parameters)
        for offset, tensor in zip(self._offsets, tensors, strict=True):
            _ADDRESS.pack_into(buffer, offset, tensor.data_ptr())
        launch.fill_maps(buffer)
        if launch.try_launch(*arguments):
            launch.launch_in_context(arguments)
        launch.spare.append(taken)

    def native(self, slots: Sequence[Slot]) -> Callable[..., int] | None:
        """Return `send` in machine code, for tensors that fit these slots, if that can be had."""
        if self._must_fill_maps or len(slots) > MAX_TENSORS:
            return None
        if not (code := native.LOADER.poll()) or (slots and not extents_reader(code)):
            return None
        launch, context = self._launch, self._kernel.gpu.context
        _order_natively(self._kernel.gpu, code)
        driver = map(
            native.address_of, (context.cuda.direct("cuLaunchKernelEx"), context.get_current)
        )
        required = 0 if self._kernel.gpu.is_only_gpu else context.address
        failure = ctypes.addressof(self._kernel.gpu.failures.claim)
        internals = any(slot.rank >= 0 for slot in slots) and torch_private.internals()
        plan = (
            _plan_head(_tensor_viewer() if slots else 0),
            struct.pack("=4Q", *driver, required, launch.function),
            struct.pack(HEADER, b"", launch.block, 0, launch.tail),
            struct.pack("=4Q", self._size, len(launch.offsets), len(slots), failure),
            struct.pack("=9Q", *(internals or [0] * 9)),
            *(struct.pack("=5q7Q", *slot) for slot in slots),
            struct.pack(f"={len(launch.offsets)}Q", *launch.offsets),
        )
        return code.send(b"".join(plan))


def _order_natively(gpu: Gpu, code: native.Code) -> None:
    """Give a GPU the entry points of streams.ll, which queues.py then tries first."""
    context, direct = gpu.context, gpu.context.cuda.direct

    def plan(first: str, second: str) -> bytes:
        functions = direct(first), context.get_current, direct(second)
        call, get_current, other_call = map(native.address_of, functions)
        return _plan_head(0) + struct.pack("=4Q", call, get_current, context.address, other_call)

    gpu.try_capture_status = code.capture_status(plan("cuStreamIsCapturing", "cuStreamIsCapturing"))
    gpu.try_order = code.order(plan("cuEventRecord", "cuStreamWaitEvent"))


def _plan_head(viewer: int) -> bytes:
    return _ADDRESS.pack(viewer) + native.python_functions()


class _ExchangeTable(ctypes.Structure):
    """The start of a `DLPackExchangeAPI`, up to `dltensor_from_py_object_no_sync`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("previous", ctypes.c_void_p),
        ("owning_functions", ctypes.c_void_p * 3),
        ("view", ctypes.c_void_p),
    )


@cache
def _tensor_viewer() -> int:
    """Return the address of torch's C function that describes a tensor, or 0 if it has none."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    open_capsule = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    try:
        capsule = sys.modules["torch"].Tensor.__dlpack_c_exchange_api__
        table = _ExchangeTable.from_address(open_capsule(capsule, b"dlpack_exchange_api"))
    except (AttributeError, ValueError):
        return 0
    # Before version 1.2, a dense tensor may have no strides.
    return (table.view or 0) if table.major == 1 and table.minor >= 2 else 0


@cache
def extents_reader(code: native.Code) -> Callable[[Any], bytes] | None:
    """Return a function that gives a tensor's packed sizes and strides, if torch has the table."""
    return code.extents(_plan_head(viewer)) if (viewer := _tensor_viewer()) else None
