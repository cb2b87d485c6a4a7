"""Every error that Tenorite raises on purpose."""

import linecache
import os
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

_LIBRARY = tuple(
    os.path.join(os.path.dirname(__file__), *folder, "")
    for folder in (("frontend", "library"), ("lang", "tensor"), ("compat",))
)


class TenoriteError(Exception):
    """The base of Tenorite's errors."""


@dataclass(frozen=True)
class Location:
    """A place in a file. Lines and columns count characters, from 1."""

    file: str
    line: int
    column: int = 1
    width: int = 1
    text: str | None = None
    """The line as it was compiled; when absent, it is read from the file."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    @property
    def is_in_library(self) -> bool:
        """Whether it is in the Python that the compiler supplies for built-in operations."""
        return self.file.startswith(_LIBRARY)

    def excerpt(self) -> list[str]:
        """The source line and a caret under it, or nothing if the line cannot be had."""
        text = self.text
        if text is None:
            text = "" if "\0" in self.file else linecache.getline(self.file, self.line)
        text = text.rstrip()
        if not text:
            return []
        indent = len(text) - len(text.lstrip())
        start = self.column - 1
        carets = "^" * max(1, _cells(text[start : start + self.width]))
        shown = text[indent:].replace("\t", " ")
        return [f"    {shown}", f"    {' ' * _cells(text[indent:start])}{carets}"]


def _cells(text: str) -> int:
    """How wide a terminal draws the text."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _chain(calls: Iterable[Location]) -> list[str]:
    return [line for call in calls for line in (f"  called from {call}", *call.excerpt())]


class CompileError(TenoriteError):
    """The compiler cannot take its input. Says where, and what to write instead."""

    python_error: type[Exception] | None = None
    """What CPython would raise for the same operation, where the compiler needs to know."""

    def __init__(self, message: str, hint: str = "", location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.location = location
        self.calls: list[Location] = []
        """The calls that led to `location`, innermost first."""

    def at(self, *places: Location) -> Self:
        """Add places, innermost first: the error's own if it has none yet, then its callers."""
        for place in places:
            if self.location is None or self.location.is_in_library:
                self.location = place
            elif not place.is_in_library and place not in self.calls[-1:]:
                self.calls.append(place)
        return self

    def __str__(self) -> str:
        lines = [self.message]
        if self.location:
            lines = [f"{self.location}: {self.message}", *self.location.excerpt()]
        lines += _chain(self.calls)
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class CompilerCrash(CompileError):
    """The fault is the compiler's, not its input's."""

    reproducer: str | None = None
    """The file that has been written for it."""


class LaunchError(TenoriteError):
    """The arguments or the launch shape do not suit the kernel or the device."""


class DriverError(TenoriteError):
    """A CUDA call failed, or a part of the toolchain is missing."""

    code: str | None = None
    """The driver's name for the failure, such as "CUDA_ERROR_INVALID_VALUE", if a call failed."""


class NoGpuError(DriverError):
    """There is no driver or no such GPU, as opposed to a broken one."""


class OutOfMemoryError(DriverError, MemoryError):
    """A device has too little memory left. It stays usable."""


@cache
def also(ours: type[TenoriteError], builtin: type[Exception]) -> type[TenoriteError]:
    """One of our errors that code written for NumPy, or for a protocol, can catch too."""

    def reduce(error: Exception) -> tuple[object, ...]:
        return _remade, (ours, builtin, *error.args)

    return type(ours.__name__, (ours, builtin), {"__module__": __name__, "__reduce__": reduce})


def _remade(ours: Any, builtin: Any, *args: object) -> Exception:
    return also(ours, builtin)(*args)


class Party(NamedTuple):
    """A thread, and where it was."""

    places: tuple[Location, ...]
    """Its line, then the calls that lead there."""
    block: tuple[int, ...]
    thread: tuple[int, ...]
    role: str = ""

    @property
    def location(self) -> Location:
        return self.places[0]

    def describe(self, message: str, kernel: str) -> list[str]:
        return [
            f"{self.location}: {message}",
            *self.location.excerpt(),
            *_chain(self.places[1:]),
            f"  in kernel {kernel}, block {self.block}, thread {self.thread}",
        ]


class KernelError(TenoriteError):
    """A check failed in a running kernel.

    The error is also an instance of the class that Python would raise, such as `IndexError`.
    """

    def __init__(
        self, message: str, kernel: str, culprit: Party, other: Party | None = None, hint: str = ""
    ) -> None:
        Exception.__init__(self, message)  # not that of the class that it is combined with
        self.message, self.kernel, self.hint = message, kernel, hint
        self.location, *self.calls = culprit.places
        self.block, self.thread = culprit.block, culprit.thread
        self._culprit = culprit
        self.other = other
        """The second thread, if there is one, with its own `location`, `block` and `thread`."""

    def __str__(self) -> str:
        lines = self._culprit.describe(self.message, self.kernel)
        if self.other:
            lines += self.other.describe(self.other.role, self.kernel)
        return "\n".join([*lines, f"  hint: {self.hint}"] if self.hint else lines)

    def __reduce__(self) -> tuple[Callable[..., "KernelError"], tuple[Any, ...]]:
        # The combined classes have no importable name.
        fields = self.message, self.kernel, self._culprit, self.other, self.hint
        return kernel_error, (getattr(self, "_kind", type(self)), *fields)


class RaceError(KernelError):
    """The simulator found two accesses to one element, one a write, that nothing orders."""


class BarrierError(KernelError):
    """The simulator found threads that wait for one another in vain."""


class UninitializedError(KernelError):
    """The simulator found a read of memory that nothing has written."""


@cache
def _combined(kind: type[Exception]) -> type[KernelError]:
    if issubclass(kind, KernelError):
        return kind
    return type("KernelError", (KernelError, kind), {"_kind": kind, "__module__": __name__})


def kernel_error(kind: type[Exception], *fields: Any) -> KernelError:
    """A `KernelError` that is also an instance of `kind`."""
    return _combined(kind)(*fields)  # type: ignore[arg-type]
