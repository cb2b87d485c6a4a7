"""Gives source text from a string a unique file name, so that errors can quote its lines."""

import hashlib
import linecache
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary, finalize

SHARED_NAME = "<string>"
"""The file name of all code from `exec`. Its entry in `linecache` may be another string's."""


@dataclass(frozen=True)
class StringFile:
    """An entry of `linecache`, which stays for as long as this object lives."""

    name: str


_registered: WeakValueDictionary[str, StringFile] = WeakValueDictionary()
_dead_names: list[str] = []
"""The entries to remove. A finaliser must not do it, as it may run inside `linecache`'s loops."""


def register(file: str, lines: list[str]) -> StringFile | None:
    """Put lines that were compiled under the name `file` in `linecache`, unless that file has them.

    Many strings are compiled under one name, so the entry's name ends with a digest of the text.
    """
    _remove_dead_entries()
    text = "".join(lines)
    if file != SHARED_NAME and "\0" not in file and file not in _registered:
        linecache.checkcache(file)
        if "".join(linecache.getlines(file)).removesuffix("\n") == text.removesuffix("\n"):
            return None
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    if not file.endswith(f" {digest}>"):  # the name of an unpickled kernel has it already
        file = f"<{file.strip('<>')} {digest}>"
    if (entry := _registered.get(file)) is None:
        entry = _registered[file] = StringFile(file)
        finalize(entry, _dead_names.append, file).atexit = False
    # With no time stamp, `linecache.checkcache` leaves it alone.
    linecache.cache[file] = len(text), None, lines, file
    return entry


def _remove_dead_entries() -> None:
    with suppress(IndexError):  # the list is empty, even if another thread took the last name
        while True:
            if (name := _dead_names.pop()) not in _registered:
                linecache.cache.pop(name, None)
