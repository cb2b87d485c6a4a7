"""The contract between a compiled kernel and whatever launches it. See docs/abi.md."""

import builtins
import hashlib
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tenorite.abi.messages import Message
from tenorite.errors import KernelError, LaunchError, Location, Party, kernel_error

VERSION = 1

MAX_VALUES = 8
"""How many numbers a failed check can report."""

RECORD = struct.Struct(f"=QII3I3I{MAX_VALUES}Q")
"""The error record: the claim word's address, check number, padding, block, thread, values."""
CHECK_OFFSET, BLOCK_OFFSET, THREAD_OFFSET, VALUES_OFFSET = 8, 16, 28, 40

LOG_WORDS = 1 << 21
"""The log's size. Its first word counts the words that threads have taken after that one."""

MAX_STATIC_SHARED = 48 * 1024
"""A kernel that declares more than this gets all of it as dynamic shared memory."""


MAX_PARAMETER_BYTES = 4096
MAX_LOCAL = 512 * 1024
"""The bytes of one thread's stack, which holds its local arrays."""
TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT = 128, 64


def parameter_offsets(sizes: Iterable[int]) -> list[int]:
    """Where each parameter starts, then where the last ends. Each is aligned to its size."""
    offsets = [0]
    for size in sizes:
        offsets[-1] += -offsets[-1] % min(size, TENSOR_MAP_ALIGNMENT)
        offsets.append(offsets[-1] + size)
    return offsets


def check_stack(kernel: str, size: int) -> None:
    if size > MAX_LOCAL:
        raise LaunchError(
            f"{kernel} needs {size} bytes of stack a thread, but the limit is {MAX_LOCAL}; "
            "make its local arrays smaller, or pass a scratch array"
        )


def tag_of(message: Message) -> int:
    """The word that starts a print's entry in the log. It is never zero."""
    digest = hashlib.sha256(f"{message.kinds}:{message.template}".encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1 | 1


def exception_named(name: str) -> type[Exception] | None:
    """The built-in exception class that a check names, itself or as the base of another."""
    name = name.rpartition("(")[2].removesuffix(")")
    kind = getattr(builtins, name, None)
    plain = isinstance(kind, type) and issubclass(kind, Exception)
    # These cannot be built from a message alone.
    return kind if plain and not name.startswith("Unicode") and name != "ExceptionGroup" else None


@dataclass(frozen=True)
class Check:
    """One place where a kernel can fail."""

    error: str
    """A built-in exception, or `module.Class(BuiltinBase)`."""
    message: Message
    places: tuple[Location, ...]
    """The check's line, then the calls that lead to it."""


@dataclass(frozen=True)
class TensorMap:
    """A parameter that describes an array to the copy engine."""

    array: int
    """Its place among the arrays."""
    rows: int
    columns: int
    """Of the box. A row's bytes are also the width of the swizzle."""
    transposed: bool
    """The array's last two axes change places."""
    stores: bool


@dataclass(frozen=True)
class Interface:
    """What a launcher needs to know about a compiled kernel, besides its argument types."""

    symbol: str
    written: tuple[bool, ...]
    """For each array parameter, whether the kernel may write it."""
    checks: tuple[Check, ...]
    """If there are any, the last parameter points to an error record."""
    prints: tuple[Message, ...]
    """If there are any, a parameter points to the log."""
    cooperative: bool
    """It has a grid barrier, and a parameter points to the barrier's counter."""
    static_shared: int
    dynamic_shared: int
    """Bytes that the launch must supply for the kernel's own shared arrays."""
    tensor_maps: tuple[TensorMap, ...]
    uses_wgmma: bool
    exceptions: Mapping[str, type[Exception]] = field(default_factory=dict)
    """The user's own classes that its checks name."""

    def failure(self, kernel: str, record: bytes) -> KernelError:
        """The error that a filled record describes."""
        _, check, _, *rest = RECORD.unpack(record)
        return self.failed_check(kernel, check, rest[:3], rest[3:6], rest[6:])

    def failed_check(
        self,
        kernel: str,
        number: int,
        block: Sequence[int],
        thread: Sequence[int],
        words: Sequence[int],
    ) -> KernelError:
        check = self.checks[number]
        kind = self.exceptions.get(check.error) or exception_named(check.error) or RuntimeError
        message = check.message.filled(words)
        text = f"{kind.__name__}: {message}" if message else kind.__name__
        return kernel_error(kind, text, kernel, Party(check.places, tuple(block), tuple(thread)))
