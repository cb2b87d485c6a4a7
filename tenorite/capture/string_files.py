"""Gives the text of a string a file name of its own, so that errors can quote its lines."""

import hashlib
import linecache
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary, finalize

SHARED_NAME = "<string>"
"""The file name of all code from `exec`, so what `linecache` has under it may be any other's."""


@dataclass(frozen=True)
class StringFile:
    """An entry of `linecache`, which stays for as long as this object lives."""

    name: str


_registered: WeakValueDictionary[str, StringFile] = WeakValueDictionary()
_unused: list[str] = []
"""The entries to remove. A finaliser must not do it, as it may run inside `linecache`'s loops."""


def register(file: str, lines: list[str]) -> StringFile | None:
    """Put lines that were compiled under a file name in `linecache`, unless that file has them.

    Many strings are compiled under one name, so the new name ends with a digest of the text.
    """
    _remove_unused()
    if file != SHARED_NAME and "\0" not in file and file not in _registered:
        linecache.checkcache(file)
        if _stripped(linecache.getlines(file)) == _stripped(lines):
            return None
    text = "".join(lines)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    if not file.endswith(f" {digest}>"):  # as it does in a kernel from another process
        file = f"<{file.strip('<>')} {digest}>"
    if (entry := _registered.get(file)) is None:
        entry = _registered[file] = StringFile(file)
        finalize(entry, _unused.append, file).atexit = False
    # With no time stamp, `linecache.checkcache` leaves it alone.
    linecache.cache[file] = len(text), None, lines, file
    return entry


def _remove_unused() -> None:
    with suppress(IndexError):  # which ends the loop, whichever thread has taken the last name
        while True:
            if (name := _unused.pop()) not in _registered:
                linecache.cache.pop(name, None)


def _stripped(lines: list[str]) -> list[str]:
    return [line.rstrip("\n") for line in lines]
