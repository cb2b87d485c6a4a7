"""Knows whether a file's text is the one that Python compiled a function from.

Bytecode alone cannot tell, because it lacks the annotations of local variables. A file that has not
changed since the process started needs no record. For any other, a hash of the text is recorded
when it is imported.
"""

import functools
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType, FrameType, FunctionType
from weakref import finalize

_hashes: dict[int, int] = {}
"""The hash of the text that each code object was compiled from, by the code's id."""
_hashes_at_start: dict[str, int] = {}
"""The hash of each file that was read while it was still unchanged since the process started."""


def _estimate_process_start() -> float:
    """Return a time at which the process had started, but had hardly begun to import."""
    with suppress(OSError, ValueError, IndexError, AttributeError), open("/proc/self/stat") as file:
        if ticks := int(file.read().rpartition(")")[2].split()[19]):
            since_boot = (ticks + 1) / os.sysconf("SC_CLK_TCK")
            return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot
    return time.time() - time.thread_time()


_PROCESS_START = _estimate_process_start()


def _has_changed(file: str) -> bool | None:
    """Return whether a file has changed since the process started; None if there is no file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    # Copying a file can keep its modification time, but not the time of its last change.
    return (status.st_ctime if os.name == "posix" else status.st_mtime) > _PROCESS_START


def _hash(text: str) -> int:
    return hash(text.rstrip("\n"))


def record(code: CodeType, text: str) -> None:
    """Record that some code, and all the code inside it, was compiled from this text."""
    digest, pending = _hash(text), [code]
    while pending:
        if id(inner := pending.pop()) not in _hashes:
            finalize(inner, _hashes.pop, id(inner), None).atexit = False
        _hashes[id(inner)] = digest
        pending += (constant for constant in inner.co_consts if isinstance(constant, CodeType))


def note_definition(function: FunctionType, text: str) -> None:
    """Record a file's current text as the original, if the function's module is still being run.

    This covers `exec`, `runpy` and other loaders. It excludes the main script, which may have been
    running for hours.
    """
    code, scope = function.__code__, function.__globals__
    is_script = scope.get("__name__") == "__main__" and scope.get("__loader__") is not None
    if is_original(function, text) or id(code) in _hashes or is_script:
        return
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_globals is scope and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    if frame and frame.f_code.co_filename == code.co_filename:
        record(frame.f_code, text)


def is_original(function: FunctionType, text: str) -> bool | None:
    """Return whether a function was compiled from this text of its file.

    The result is None for code that the program itself compiled from a file that is newer than
    the process, as nothing tells when it did so.
    """
    code = function.__code__
    if id(code) in _hashes:
        return _hashes[id(code)] == _hash(text)
    file = code.co_filename
    if (has_changed := _has_changed(file)) is False:
        _hashes_at_start.setdefault(file, _hash(text))
    # A notebook cell is not a file, but each version of it has its own name, so it is original.
    if _hashes_at_start.get(file, None if has_changed else _hash(text)) == _hash(text):
        return True
    return None if function.__globals__.get("__loader__") is None else False


def _wrap_get_code(get_code: Callable[..., CodeType | None]) -> Callable[..., CodeType | None]:
    @functools.wraps(get_code)
    def get_and_record_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        code = get_code(loader, fullname)
        if code and _has_changed(file := code.co_filename):
            with suppress(OSError, SyntaxError, UnicodeError), open(file, "rb") as stream:
                record(code, decode_source(stream.read()))
        return code

    return get_and_record_code


# Python has no hook that sees every module which is loaded from a file: a finder misses
# `spec_from_file_location`, and an audit hook would slow each launch.
SourceFileLoader.get_code = _wrap_get_code(SourceFileLoader.get_code)  # type: ignore[method-assign]
