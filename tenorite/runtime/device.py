"""What the runtime asks of something that runs kernels."""

from collections.abc import Collection
from dataclasses import dataclass
from types import FunctionType
from typing import NamedTuple, Protocol

from tenorite import abi
from tenorite.errors import LaunchError
from tenorite.frontend.observations import Observations
from tenorite.lang.options import Dim3, Options
from tenorite.lang.types import Specialisation


class Shape(NamedTuple):
    grid: Dim3
    block: Dim3
    shared: int = 0
    """Bytes of dynamic shared memory."""


@dataclass(eq=False)
class Memory:
    """A device allocation, aligned to 256 bytes. It is freed with this object."""

    pointer: int


class Executable(Protocol):
    interface: abi.Interface
    observed: Observations

    def launch(self, shape: Shape, parameters: bytes, stream: int, peers: Collection[int]) -> None:
        """Queue on `stream`, ordered with the work on the `peers` streams before and after."""


class Device(Protocol):
    name: str

    def allocate(self, size: int) -> Memory: ...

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
