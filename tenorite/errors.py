"""Every error that Tenorite raises on purpose."""

import linecache
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self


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

    def excerpt(self) -> list[str]:
        """The source line and a caret under it, or nothing if the line cannot be had."""
        text = linecache.getline(self.file, self.line) if self.text is None else self.text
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
            if self.location is None:
                self.location = place
            else:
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


class LaunchError(TenoriteError):
    """The arguments or the launch shape do not suit the kernel or the device."""


class DriverError(TenoriteError):
    """A CUDA call failed, or a part of the toolchain is missing."""


class KernelError(TenoriteError):
    """A check failed in a running kernel.

    The error is also an instance of the class that Python would raise, such as `IndexError`.
    """

    def __init__(
        self,
        message: str,
        kernel: str,
        places: tuple[Location, ...],
        block: tuple[int, ...],
        thread: tuple[int, ...],
    ) -> None:
        super().__init__(message)
        self.message = message
        self.kernel = kernel
        self.location, *self.calls = places
        self.block = block
        self.thread = thread

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.location}: {self.message}",
                *self.location.excerpt(),
                *_chain(self.calls),
                f"  in kernel {self.kernel}, block {self.block}, thread {self.thread}",
            ]
        )

    def __reduce__(self) -> tuple[Callable[..., "KernelError"], tuple[Any, ...]]:
        # The combined classes have no importable name.
        fields = self.message, self.kernel, (self.location, *self.calls), self.block, self.thread
        return kernel_error, (getattr(self, "_kind", type(self)), *fields)


@cache
def _combined(kind: type[Exception]) -> type[KernelError]:
    if issubclass(kind, KernelError):
        return kind
    return type("KernelError", (KernelError, kind), {"_kind": kind, "__module__": __name__})


def kernel_error(kind: type[Exception], *fields: Any) -> KernelError:
    """A `KernelError` that is also an instance of `kind`."""
    return _combined(kind)(*fields)  # type: ignore[arg-type]
