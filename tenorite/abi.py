"""The contract between a compiled kernel and whatever launches it. See docs/abi.md."""

import builtins
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tenorite.errors import KernelError, LaunchError, Location, Party, kernel_error

VERSION = 1

MAX_VALUES = 8
"""How many numbers a failed check can report."""

RECORD = struct.Struct(f"=QII3I3I{MAX_VALUES}Q")
"""The error record: the claim word's address, check number, padding, block, thread, values."""
CHECK_OFFSET, BLOCK_OFFSET, THREAD_OFFSET, VALUES_OFFSET = 8, 16, 28, 40

MAX_STATIC_SHARED = 48 * 1024
"""A kernel that declares more than this gets all of it as dynamic shared memory."""


MAX_PARAMETER_BYTES = 4096
MAX_LOCAL = 512 * 1024
"""The bytes of one thread's stack, which holds its local arrays."""


def parameter_offsets(sizes: Iterable[int]) -> list[int]:
    """Where each parameter starts, then where the last ends. Each is aligned to its size."""
    offsets = [0]
    for size in sizes:
        offsets[-1] += -offsets[-1] % size
        offsets.append(offsets[-1] + size)
    return offsets


def check_stack(kernel: str, size: int) -> None:
    if size > MAX_LOCAL:
        raise LaunchError(
            f"{kernel} needs {size} bytes of stack a thread, but the limit is {MAX_LOCAL}; "
            "make its local arrays smaller, or pass a scratch array"
        )


def exception_named(name: str) -> type[Exception] | None:
    """The built-in exception class that a check may name."""
    kind = getattr(builtins, name, None)
    plain = isinstance(kind, type) and issubclass(kind, Exception)
    # These cannot be built from a message alone.
    return kind if plain and not name.startswith("Unicode") and name != "ExceptionGroup" else None


@dataclass(frozen=True)
class Check:
    """One place where a kernel can fail."""

    error: str
    message: str
    """Has a `{}` for each value."""
    kinds: str
    """A letter for each value: `i`, `u` or `b` for an integer, `f` for a double."""
    places: tuple[Location, ...]
    """The check's line, then the calls that lead to it."""

    def failure(
        self, kernel: str, block: Sequence[int], thread: Sequence[int], words: Sequence[int]
    ) -> KernelError:
        values = [
            struct.unpack(
                "d" if kind == "f" else "q" if kind == "i" else "Q", struct.pack("Q", word)
            )
            for kind, word in zip(self.kinds, words, strict=False)
        ]
        message = self.message.format(*(value for (value,) in values))
        kind = exception_named(self.error) or RuntimeError
        text = f"{self.error}: {message}" if message else self.error
        return kernel_error(kind, text, kernel, Party(self.places, tuple(block), tuple(thread)))


@dataclass(frozen=True)
class Interface:
    """What a launcher needs to know about a compiled kernel, besides its argument types."""

    symbol: str
    written: tuple[bool, ...]
    """For each array parameter, whether the kernel may write it."""
    checks: tuple[Check, ...]
    """If there are any, the last parameter points to an error record."""
    static_shared: int
    dynamic_shared: int
    """Bytes that the launch must supply for the kernel's own shared arrays."""

    def failure(self, kernel: str, record: bytes) -> KernelError:
        """The error that a filled record describes."""
        _, check, _, *rest = RECORD.unpack(record)
        return self.checks[int(check)].failure(kernel, rest[:3], rest[3:6], rest[6:])
