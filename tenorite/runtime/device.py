"""What the runtime asks of something that runs kernels."""

import math
import struct
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tenorite import abi
from tenorite.errors import LaunchError
from tenorite.frontend.observations import Observations
from tenorite.lang.options import Dim3, Options
from tenorite.lang.types import Specialisation

if TYPE_CHECKING:
    from tenorite.runtime.operands import Operand


class Shape(NamedTuple):
    grid: Dim3
    block: Dim3
    shared: int = 0
    """Bytes of dynamic shared memory."""
    cooperative: bool = False


@dataclass(eq=False)
class Memory:
    """A device allocation, aligned to 256 bytes. It is freed with this object."""

    pointer: int


class Call(NamedTuple):
    """The arguments of a launch, all on the device."""

    arrays: Sequence["Operand"]
    pack: Callable[[], bytes]
    """Lays all the arguments out as the ABI has them."""


class Executable(Protocol):
    interface: abi.Interface
    observed: Observations

    def launch(self, shape: Shape, call: Call, stream: int, peers: Collection[int]) -> None:
        """Queue on `stream`, ordered with the work on the `peers` streams before and after."""


class Device(Protocol):
    name: str

    def allocate(self, size: int, blank: bool = False) -> Memory:
        """`blank` says that the host will not fill it, so that reading it first is an error."""

    def clear(self, pointer: int, size: int) -> None: ...

    def upload(self, pointer: int, host: int, size: int) -> None: ...

    def download(self, host: int, pointer: int, size: int) -> None: ...

    def synchronize(self) -> None:
        """Wait for all work, and raise the error of a kernel that has failed."""

    def build(
        self, function: FunctionType, given: Specialisation, options: Options
    ) -> Executable: ...


def check_shared(kernel: str, interface: abi.Interface, shape: Shape, limit: int) -> None:
    total = interface.static_shared + interface.dynamic_shared + shape.shared
    if total > limit:
        raise LaunchError(
            f"{kernel} asks for {total} bytes of shared memory a block, but this device's limit "
            f"is {limit}; use smaller tiles, or keep part of the data in a global array"
        )


def check_resident(kernel: str, shape: Shape, limit: int) -> None:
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
