"""The ABI between a compiled kernel and whatever launches it. See docs/abi.md."""

import builtins
import hashlib
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tenorite.abi.assumptions import Assumption
from tenorite.abi.messages import Message
from tenorite.errors import KernelError, LaunchError, Location, ThreadSite, kernel_error
from tenorite.types.options import Dim3

VERSION = 1
TILE_VERSION = 2
"""The version for tile kernels, whose host must also meet assumptions and order a map's axes."""

MAX_VALUES = 8
"""The maximum number of values that a failed check can report."""

RECORD = struct.Struct(f"=QII3I3I{MAX_VALUES}Q")
"""The error record that a failed check fills in.

It holds the claim word's address, the check's number, padding, the block and thread indices, and
the reported values.
"""
CHECK_OFFSET, BLOCK_OFFSET, THREAD_OFFSET, VALUES_OFFSET = 8, 16, 28, 40

LOG_WORDS = 1 << 21
"""The size of the print log. Its first word counts the later words that threads have reserved."""

MAX_STATIC_SHARED = 48 * 1024
"""A kernel that declares more than this gets all of it as dynamic shared memory."""


MAX_PARAMETER_BYTES = 4096
MAX_LOCAL_BYTES = 512 * 1024
"""The maximum size in bytes of one thread's stack, which holds its local arrays."""
TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT = 128, 64
MAX_MAPPED_RANK = 5


def parameter_offsets(sizes: Iterable[int]) -> list[int]:
    """Return the offset of each parameter, then the end of the last.

    Each is aligned to its size.
    """
    offsets = [0]
    for size in sizes:
        offsets[-1] += -offsets[-1] % min(size, TENSOR_MAP_ALIGNMENT)
        offsets.append(offsets[-1] + size)
    return offsets


def check_stack(kernel: str, size: int) -> None:
    if size > MAX_LOCAL_BYTES:
        raise LaunchError(
            f"{kernel} needs {size} bytes of stack a thread, but the limit is {MAX_LOCAL_BYTES}; "
            "make its local arrays smaller, or pass a scratch array"
        )


def print_tag(message: Message) -> int:
    """Return the word that starts a print's entry in the log. It is never zero."""
    digest = hashlib.sha256(f"{message.kinds}:{message.template}".encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1 | 1


def builtin_exception_for(name: str) -> type[Exception] | None:
    """Return the built-in exception class that a `Check.error` names, directly or as a base."""
    name = name.rpartition("(")[2].removesuffix(")")
    if name.startswith(("Unicode", "ExceptionGroup")):  # these need more than a message
        return None
    cls = getattr(builtins, name, None)
    return cls if isinstance(cls, type) and issubclass(cls, Exception) else None


@dataclass(frozen=True)
class Check:
    """A run-time check: one place where a kernel can fail."""

    error: str
    """The name of a built-in exception, or `module.Class(BuiltinBase)` for a user's class."""
    message: Message
    places: tuple[Location, ...]
    """The check's line, followed by the calls that lead to it."""


@dataclass(frozen=True)
class TensorMap:
    """A hidden parameter that describes an array to the Tensor Memory Accelerator (TMA)."""

    array: int
    """The index of the array among the kernel's array parameters."""
    rows: int
    columns: int
    """The width of the box that is copied. The bytes in a row are also the swizzle width."""
    transposed: bool
    """Whether the array's last two axes are swapped."""
    stores: bool
    """Whether the kernel writes the array through this map."""
    axes: tuple[int, ...] = ()
    """The array's dense axis and its row axis, if those are not its last two.

    They are the map's two innermost dimensions. The other axes follow, from the last to the first.
    """
    windows: tuple[int, ...] = ()
    """For im2col mode, in which a box's rows are windows: a `Slide` down, and then one across."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", tuple(self.axes))  # JSON gives a list
        object.__setattr__(self, "windows", tuple(self.windows))

    @property
    def inner_axes(self) -> tuple[int, ...]:
        """The array's dense axis and its row axis. Either may count from the end."""
        return self.axes or inner_axes(self.transposed)


def are_inner_axes(axes: object) -> bool:
    """Return whether a value from a file can be the `axes` of a tensor map."""
    match axes:
        case (int(dense), int(row)):
            return dense != row and {dense, row} <= {*range(MAX_MAPPED_RANK)}
    return False


def inner_axes(transposed: bool) -> tuple[int, int]:
    """Return the dense axis and the row axis of a matrix, or of a stack of matrices."""
    return (-2, -1) if transposed else (-1, -2)


@dataclass(frozen=True)
class Buffer:
    """An array that a pass has asked for. It follows the kernel's own arguments and its tables."""

    name: str
    element: str
    shape: tuple[int | None, ...]
    info: str
    """What the pass has to say about it, as JSON."""

    @property
    def is_scratch(self) -> bool:
        """Whether each launch gets one of its own, which is uninitialised, and of any length.

        Its `info` says how many elements it wants `per_element` of the largest argument.
        """
        return self.shape == (None,)


Cover = tuple[tuple[int, int] | None, ...]
"""For each axis of an array that a kernel stores to: None if it stores to all of the axis.

Otherwise it is a grid axis and a number n. The stores then reach an index of n times the number of
blocks along that grid axis, in a tile kernel, or n times the number of threads.
"""


@dataclass(frozen=True)
class Interface:
    """What a launcher needs to know about a compiled kernel, besides its argument types."""

    symbol: str
    written: tuple[bool, ...]
    """For each array parameter, whether the kernel may write it."""
    checks: tuple[Check, ...]
    """The run-time checks. If there are any, the last parameter points to an error record."""
    prints: tuple[Message, ...]
    """The messages of `print` calls. If there are any, a parameter points to the print log."""
    cooperative: bool
    """Whether the kernel has a grid barrier. If so, a parameter points to the barrier's counter."""
    static_shared: int
    dynamic_shared: int
    """The bytes of dynamic shared memory that a launch must supply for `tn.shared` arrays."""
    tensor_maps: tuple[TensorMap, ...]
    uses_wgmma: bool
    buffers: tuple[Buffer, ...] = ()
    exceptions: Mapping[str, type[Exception]] = field(default_factory=dict)
    """The user's exception classes that the checks name."""
    block: Dim3 | None = None
    """The block that the compiler chose for a tile kernel. It is None for a thread kernel."""
    assumptions: tuple[Assumption, ...] = ()
    """What a tile kernel's code relies on about the sizes and strides of its arrays."""
    covers: tuple[tuple[int, Cover], ...] = ()
    """The fresh shadows that a backward kernel stores to before any read, and how far it stores.

    Each pair starts with the index of the shadow among the kernel's array parameters.
    """
    untouched: tuple[int, ...] = ()
    """The indices of the array parameters whose elements a derivative kernel never accesses."""
    cluster: int = 1
    """The blocks along x that a tile kernel must launch as one cluster."""
    early_launch: bool = False
    """Whether the kernel waits for the one before it in the stream, and so may start early."""

    def failure(self, kernel: str, record: bytes) -> KernelError:
        """Return the error that a filled-in error record describes."""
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
        """Return the error for a failed check, given the thread and the values that it reported."""
        check = self.checks[number]
        kind = (
            self.exceptions.get(check.error) or builtin_exception_for(check.error) or RuntimeError
        )
        message = check.message.format_words(words)
        text = f"{kind.__name__}: {message}" if message else kind.__name__
        return kernel_error(
            kind, text, kernel, ThreadSite(check.places, tuple(block), tuple(thread))
        )
