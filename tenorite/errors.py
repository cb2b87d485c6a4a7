"""The errors that Tenorite raises on purpose, and the source locations that they show."""

import linecache
import os
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

_LIBRARY_FOLDERS = tuple(
    os.path.join(os.path.dirname(__file__), *path.split("/"))
    for path in (
        "frontend/library/",
        "lang/tensor/",
        "lang/random/",
        "lang/derivatives.py",
        "lang/portable.py",
        "lang/tiles.py",
        "lang/windows.py",
        "compat/",
    )
)


class TenoriteError(Exception):
    """The base class of Tenorite's errors."""


@dataclass(frozen=True)
class Location:
    """A span of one source line. Lines and columns start at 1, and columns count characters."""

    file: str
    line: int
    column: int = 1
    width: int = 1
    text: str | None = None
    """The line as it was compiled. If this is None, the line is read from the file."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    @property
    def is_in_library(self) -> bool:
        """Whether the line is in Tenorite's own kernel code, which implements built-ins."""
        return self.file.startswith(_LIBRARY_FOLDERS)

    def excerpt(self) -> list[str]:
        """Return the source line and a row of carets, or nothing if the line is not available."""
        text = self.text
        if text is None:
            text = "" if "\0" in self.file else linecache.getline(self.file, self.line)
        text = text.rstrip()
        if not text:
            return []
        indent = len(text) - len(text.lstrip())
        start = self.column - 1
        carets = "^" * max(1, _display_width(text[start : start + self.width]))
        line = text[indent:].replace("\t", " ")
        return [f"    {line}", f"    {' ' * _display_width(text[indent:start])}{carets}"]


def _display_width(text: str) -> int:
    """Return how many terminal columns the text takes."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _format_calls(calls: Iterable[Location]) -> list[str]:
    return [line for call in calls for line in (f"  called from {call}", *call.excerpt())]


class CompileError(TenoriteError):
    """The compiler rejects its input. The error says where, and what to write instead."""

    python_error: type[Exception] | None = None
    """What CPython would raise for the same operation, where the compiler needs to know."""
    needed_attribute: tuple[type, str] | None = None
    """The class and name of an attribute that the kernel reads, but the launch has not passed."""
    is_too_large = False
    """Whether a tile kernel needs more registers or shared memory than a block has."""

    def __init__(self, message: str, hint: str = "", location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.location = location
        self.calls: list[Location] = []
        """The calls that led to `location`, innermost first."""

    def add_locations(self, *locations: Location) -> Self:
        """Add locations, innermost first, and return the error.

        The first one outside Tenorite's library becomes `location`, unless the error already has
        such a location. The later ones are added to `calls`.
        """
        for location in locations:
            if self.location is None or self.location.is_in_library:
                self.location = location
            elif not location.is_in_library and location not in self.calls[-1:]:
                self.calls.append(location)
        return self

    def __str__(self) -> str:
        lines = [self.message]
        if self.location:
            lines = [f"{self.location}: {self.message}", *self.location.excerpt()]
        lines += _format_calls(self.calls)
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class ShapeError(CompileError, ValueError):
    """The shapes of some tiles cannot match, whatever the arguments. NumPy raises `ValueError`."""


class CompilerCrash(CompileError):
    """The compiler failed because of a bug in itself, and not in its input."""

    reproducer: str | None = None
    """The path of the file that reproduces the crash, if one was written."""


class LaunchError(TenoriteError):
    """The arguments or the launch configuration do not suit the kernel or the device."""

    unreadable_tensor: Any = None
    """The argument at fault, if it is a torch tensor that has no memory or is being traced."""


class DriverCode(str):
    """The driver's name for a failure. It also equals the failure's number, as numba's codes do."""

    value: int

    @classmethod
    def numbered(cls, name: str, value: int) -> Self:
        code = cls(name)
        code.value = value
        return code

    @property
    def name(self) -> str:
        return str(self)

    def __int__(self) -> int:
        return self.value

    def __eq__(self, other: object) -> bool:
        return other in (self.name, self.value)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class DriverError(TenoriteError):
    """A CUDA call failed, or a part of the toolchain is missing."""

    code: str | None = None
    """The driver's name for the failure, such as "CUDA_ERROR_INVALID_VALUE", if a call failed."""

    @property
    def msg(self) -> str:
        """The message with the code, under the name that numba's `CudaAPIError` has for it."""
        return str(self) if (self.code or "") in str(self) else f"{self.code}: {self}"


class NoGpuError(DriverError):
    """There is no driver, or no such GPU. A broken one raises a plain `DriverError`."""


class OutOfMemoryError(DriverError, MemoryError):
    """A device has too little memory left. It stays usable."""

    code = DriverCode.numbered("CUDA_ERROR_OUT_OF_MEMORY", 2)


@cache
def combined_error_class(
    error_class: type[TenoriteError], builtin: type[Exception]
) -> type[TenoriteError]:
    """Return a subclass of a Tenorite error that is also a built-in exception.

    Code that was written for NumPy, or for a Python protocol, can then catch it.
    """

    def reduce(error: Exception) -> tuple[object, ...]:
        return _unpickle_error, (error_class, builtin, *error.args), vars(error)

    namespace = {"__module__": __name__, "__reduce__": reduce}
    return type(error_class.__name__, (error_class, builtin), namespace)


def _unpickle_error(error_class: Any, builtin: Any, *args: object) -> Exception:
    return combined_error_class(error_class, builtin)(*args)


class ThreadSite(NamedTuple):
    """A thread that is involved in a kernel error, and the source line that it had reached."""

    locations: tuple[Location, ...]
    """The thread's line, followed by the calls that led there."""
    block: tuple[int, ...]
    thread: tuple[int, ...]
    role: str = ""
    """The message to show for the second thread of an error, such as the other side of a race."""

    @property
    def location(self) -> Location:
        return self.locations[0]

    def describe(self, message: str, kernel: str) -> list[str]:
        return [
            f"{self.location}: {message}",
            *self.location.excerpt(),
            *_format_calls(self.locations[1:]),
            f"  in kernel {kernel}, block {self.block}, thread {self.thread}",
        ]


class KernelError(TenoriteError):
    """A check failed in a running kernel.

    The error is also an instance of the class that Python would raise, such as `IndexError`.
    """

    def __init__(
        self,
        message: str,
        kernel: str,
        culprit: ThreadSite,
        other: ThreadSite | None = None,
        hint: str = "",
    ) -> None:
        Exception.__init__(self, message)  # skips the `__init__` of the built-in base
        self.message, self.kernel, self.hint = message, kernel, hint
        self.location, *self.calls = culprit.locations
        self.block, self.thread = culprit.block, culprit.thread
        self._site = culprit
        self.other = other
        """The second thread, if there is one, with its own `location`, `block` and `thread`."""

    def __str__(self) -> str:
        lines = self._site.describe(self.message, self.kernel)
        if self.other:
            lines += self.other.describe(self.other.role, self.kernel)
        return "\n".join([*lines, f"  hint: {self.hint}"] if self.hint else lines)

    def __reduce__(self) -> tuple[Callable[..., "KernelError"], tuple[Any, ...]]:
        # Pickle cannot find the classes that `kernel_error` creates by their names.
        fields = self.message, self.kernel, self._site, self.other, self.hint
        return kernel_error, (getattr(self, "_kind", type(self)), *fields)


class RaceError(KernelError):
    """The simulator found a data race: two unordered accesses to one element, one a write."""


class BarrierError(KernelError):
    """The simulator found a deadlock: threads that wait for one another and can never go on."""


class UninitializedError(KernelError):
    """The simulator found a read of memory that nothing has written."""


@cache
def _kernel_error_class(kind: type[Exception]) -> type[KernelError]:
    if issubclass(kind, KernelError):
        return kind
    return type("KernelError", (KernelError, kind), {"_kind": kind, "__module__": __name__})


def kernel_error(kind: type[Exception], *fields: Any) -> KernelError:
    """Create a `KernelError` that is also an instance of `kind`."""
    return _kernel_error_class(kind)(*fields)  # type: ignore[arg-type]
