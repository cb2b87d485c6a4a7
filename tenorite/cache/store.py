"""The cache's files: named byte strings with checksums, which many processes may share.

The total size is bounded, and the least recently used files are evicted first.
"""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tenorite import config
from tenorite.errors import DriverError

_DEFAULT_MEGABYTES = 1024
_BLOCK_BYTES = 4096
_ENTRY_NAME = re.compile(r"[0-9a-f]{40}\.[a-z]+(\.[0-9a-f]{16})?")
"""Only files with such a name are ever removed. The last part marks one that is being written."""
_ABANDONED_SECONDS = 3600
"""The age at which a partly written file is taken to have lost its writer."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:40]


def root() -> Path:
    if folder := config.CACHE_DIR.get():
        return Path(folder)
    import platformdirs  # here, as it is slow to import

    return platformdirs.user_cache_path("tenorite", appauthor=False)


def max_size() -> int:
    """Return the cache's maximum size in bytes. 0 turns the cache off."""
    text = config.CACHE_MB.get() or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise DriverError(f"TENORITE_CACHE_MB must be a number of megabytes, not {text!r}")
    return int(text) << 20


def _folder() -> Path:
    return root() / "compiled"


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def read(name: str) -> bytes | None:
    """Return an entry, or None if it is absent, damaged, or was written under another name."""
    if not max_size():
        return None
    try:
        contents = (path := _folder() / name).read_bytes()
    except (OSError, ValueError):
        return None
    if contents[:32] != _checksum(name, data := contents[32:]):
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by modification time
    return data


def write(name: str, data: bytes) -> None:
    contents, max_bytes = _checksum(name, data) + data, max_size()
    blocks = -(-len(contents) // _BLOCK_BYTES)
    if blocks * _BLOCK_BYTES > max_bytes // 2 or not write_atomically(_folder() / name, contents):
        return
    # The tally file grows by a byte for each block written. Its length estimates the cache's size,
    # so the folder seldom has to be listed.
    with suppress(OSError), open(_folder() / "tally", "ab", buffering=0) as tally:
        tally.write(bytes(blocks))
        if tally.tell() * _BLOCK_BYTES > max_bytes:
            tally.truncate(_evict(max_bytes * 3 // 4) // _BLOCK_BYTES)


def get_or_create(kind: str, key: object, create: Callable[[], bytes]) -> bytes:
    """Return the entry for a key, or create and store it. It must depend on nothing but the key."""
    if (data := read(name := f"{digest(key)}.{kind}")) is None:
        write(name, data := create())
    return data


def write_atomically(path: Path, data: bytes) -> bool:
    """Write a file atomically, and return whether that succeeded."""
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(data)
        partial.replace(path)
    except (OSError, ValueError):
        with suppress(OSError, ValueError):
            partial.unlink()
        return False
    return True


def files(folder: Path | None = None) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the path and status of each entry in a folder, by default that of compiled code."""
    with suppress(OSError, ValueError), os.scandir(folder or _folder()) as entries:
        for entry in entries:
            with suppress(OSError):  # another process has removed it
                if _ENTRY_NAME.fullmatch(entry.name) and entry.is_file():
                    yield Path(entry.path), entry.stat()


def size_on_disk(status: os.stat_result) -> int:
    return -(-status.st_size // _BLOCK_BYTES) * _BLOCK_BYTES


def _evict(max_bytes: int) -> int:
    """Keep the most recently used entries that fit, remove the rest, and return the size left."""
    total, is_full = 0, False
    for path, status in sorted(files(), key=lambda file: -file[1].st_mtime):
        is_partial = path.name.count(".") > 1
        is_full = is_full or total + size_on_disk(status) > max_bytes
        if time.time() - status.st_mtime > _ABANDONED_SECONDS if is_partial else is_full:
            path.unlink(missing_ok=True)
        else:
            total += size_on_disk(status)
    return total


def clear(folder: Path | None = None) -> None:
    """Remove every entry. Unlike the rest of this module, this raises `OSError` on failure."""
    for path, _ in list(files(folder)):
        path.unlink(missing_ok=True)
    if folder is None and (_folder() / "tally").exists():
        (_folder() / "tally").unlink(missing_ok=True)
