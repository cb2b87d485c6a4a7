"""What the runtime asks of something that runs kernels."""

import math
import struct
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from tenorite import abi
from tenorite.abi.packing import ParamPacker
from tenorite.abi.strides import StridedLayout
from tenorite.capture.guards import Guards
from tenorite.errors import LaunchError
from tenorite.runtime.launch_config import LaunchConfig
from tenorite.runtime.resources import Resources
from tenorite.types.core import ArrayHints, Specialisation
from tenorite.types.options import Options, TablePolicy

Run = Callable[[int], None]
"""Puts something on the stream that has this handle. It can be called any number of times."""
Pack = Callable[[ParamPacker, Sequence[int]], bytes]
"""Lays a call's arguments out, given its arrays' pointers."""


class Memory:
    """An allocation of ours, aligned to 256 bytes. It is freed with this object."""

    is_borrowed = False
    """Then it is another library's, is not aligned, and may overlap any other."""

    def __init__(self, pointer: int, size: int) -> None:
        self.pointer, self.size = pointer, size


class Queue:
    """A stream, as a device sees it."""

    def __init__(self, device: "Device", handle: int = 0) -> None:
        self.device, self.handle = device, handle
        self.is_exposed = self.is_closed = False
        """Whether another library may have its handle; and whether it must not be used again."""

    def is_capturing(self) -> bool:
        return False


@dataclass(slots=True, eq=False)
class ArrayArg:
    """An array of any kind, as one launch or copy sees it."""

    parameter: str
    layout: StridedLayout
    pointer: int
    """For a host array that is staged, an offset into its memory until that is allocated."""
    device: "Device | None" = None
    writable: bool = True
    host: NDArray[Any] | None = None
    memory: Memory | None = None
    """The allocation that it is in, if that is ours."""
    owner: object = None
    """What keeps another library's array alive."""
    stream: int | None = None
    """Where that library queues its work."""
    ask_stream: Callable[[], int | None] | None = None
    """Finds that anew."""
    held: bool = False
    """Its owner may reuse the memory at once, so we must keep it until our work is done."""
    distinct: bool = True
    tensor: Any = None
    """The torch tensor that it describes, if it is one."""

    def extent(self) -> tuple[int, int]:
        """The bytes that it spans."""
        low, high = self.layout.low, self.layout.high
        return (self.pointer + low, self.pointer + high) if high else (0, 0)

    @property
    def why_unwritable(self) -> str | None:
        if self.layout.is_broadcast:
            return "a broadcast view"
        if not self.writable:
            return "read-only"
        # A host array's geometry is that of its packed copy.
        if (host := self.host) is not None and 0 in host.strides and host.size:
            if any(n > 1 and not step for n, step in zip(host.shape, host.strides, strict=True)):
                return "a broadcast view"
        return None

    def hints(self, disjoint: bool) -> ArrayHints:
        return ArrayHints(self.pointer % 16 == 0, self.layout.is_small, self.distinct, disjoint)


Access = tuple[ArrayArg, bool]
"""An array, and whether it is written."""


@dataclass(slots=True, eq=False)
class Work:
    """A launch, a copy or a graph."""

    run: Run
    accesses: Sequence[Access]
    kept: object = None
    """What else must last as long as it may run."""
    streams: Collection[int] | None = None
    """Those of the arrays' owners, if the operands' own are out of date."""
    notes: dict[object, Any] = field(default_factory=dict)
    """What the device has worked out, for the next time."""


class DeviceEvent(Protocol):
    """A point in a queue."""

    def is_done(self) -> bool: ...

    def wait(self) -> None: ...

    def precede(self, queue: Queue) -> None:
        """Make later work on a queue wait for it."""

    def milliseconds_to(self, later: Any) -> float: ...


class Executable(Protocol):
    interface: abi.Interface
    guards: Guards
    packer: ParamPacker
    """Of the kernel's own parameters, and then of its hidden arguments."""
    table_copies: dict[int, Any]
    """The latest copy on the device of each hidden argument, by its position among them."""

    def work(
        self, shape: LaunchConfig, arrays: Sequence[ArrayArg], pack: Pack, queue: Queue
    ) -> Work:
        """A launch."""

    def check(self, shape: LaunchConfig) -> None:
        """Raise if it cannot be launched so."""

    def resources(self, shape: LaunchConfig) -> Resources: ...


class MemoryUsage(NamedTuple):
    """Bytes of one device's memory."""

    used: int
    """By device arrays."""
    reserved: int
    """By Tenorite's pool, whether in use or not."""


class Device(Protocol):
    name: str
    model: str
    ordinal: int
    capability: int
    """Times ten."""
    multiprocessors: int
    max_shared_bytes: int
    """Bytes for one block."""
    default: Queue

    def build(
        self,
        function: FunctionType,
        given: Specialisation,
        options: Options,
        policy: TablePolicy | None,
    ) -> Executable: ...

    def allocate(self, size: int, queue: Queue, blank: bool = False) -> Memory:
        """`blank` says that the host will not fill it, so that reading it first is an error."""

    def pin(self, size: int) -> Memory:
        """Host memory that can be copied without waiting."""

    def usage(self) -> MemoryUsage: ...

    def release(self) -> None:
        """Give back what the pool holds and no array uses."""

    def fill_op(self, target: ArrayArg) -> Run: ...

    def copy_op(self, target: ArrayArg, source: ArrayArg) -> Run | None:
        """None if it takes a kernel. The two have one shape and do not overlap."""

    def graph(self, runs: Sequence[Run]) -> Run: ...

    def submit(self, work: Work, queue: Queue) -> None:
        """Queue work, after what it depends on. Raises the error of a kernel that has failed."""

    def share(self, array: ArrayArg, queue: Queue | None) -> None:
        """Let another library use our array, on this queue if it names one."""

    def new_queue(self, after: Queue | None = None) -> Queue:
        """`after` is a closed one, whose work it follows."""

    def queue_at(self, handle: int) -> Queue:
        """Another library's stream."""

    def close(self, queue: Queue) -> None: ...

    def captured_queue(self) -> Queue | None:
        """Return the current stream of torch or CuPy, if that library is capturing it."""

    def mark(self, queue: Queue) -> DeviceEvent: ...

    def is_idle(self, queue: Queue) -> bool: ...

    def finish(self, queue: Queue) -> None:
        """Wait for a queue, then `report`."""

    def synchronize(self) -> None:
        """Wait for all work, then `report`."""

    def report(self) -> None:
        """Show what kernels have printed, and raise the error of one that has failed."""


def check_shared(kernel: str, interface: abi.Interface, shape: LaunchConfig, limit: int) -> None:
    total = interface.static_shared + interface.dynamic_shared + shape.shared
    if total > limit:
        raise LaunchError(
            f"{kernel} asks for {total} bytes of shared memory a block, but this device's limit "
            f"is {limit}; use smaller tiles, or keep part of the data in a global array"
        )


def check_resident(kernel: str, shape: LaunchConfig, limit: int) -> None:
    if (count := math.prod(shape.grid)) > limit:
        raise LaunchError(
            f"a cooperative launch of {kernel} has {count} blocks, but only {limit} of this size "
            "fit on the device at once; use fewer blocks, and let each thread loop"
        )


def with_pointers(parameters: bytes, pointers: Sequence[int]) -> bytes:
    """Append those that follow a kernel's own parameters."""
    if not pointers:
        return parameters
    return parameters + struct.pack(f"={-len(parameters) % 8}x{len(pointers)}Q", *pointers)
