"""Files of bytes, by name. Any number of processes may share them."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tenorite import config
from tenorite.errors import DriverError

DEFAULT_MEGABYTES = 1024
_BLOCK = 4096
_OURS = re.compile(r"[0-9a-f]{40}\.[a-z]+(\.[0-9a-f]{16})?")
"""Nothing else in the folder is ever removed. The ending marks a file that is being written."""
_ABANDONED = 3600
"""Seconds after which a file that is being written never will be."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:40]


def root() -> Path:
    if chosen := config.CACHE_DIR.get():
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("tenorite", appauthor=False)


def limit() -> int:
    """In bytes. 0 switches the cache off."""
    text = config.CACHE_MB.get() or str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise DriverError(f"TENORITE_CACHE_MB must be a number of megabytes, not {text!r}")
    return int(text) << 20


def _folder() -> Path:
    return root() / "compiled"


def _seal(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def read(name: str) -> bytes | None:
    """None if it is absent, damaged, or another name's."""
    if not limit():
        return None
    try:
        whole = (path := _folder() / name).read_bytes()
    except (OSError, ValueError):
        return None
    if whole[:32] != _seal(name, data := whole[32:]):
        return None
    with suppress(OSError):
        os.utime(path)  # the least recently used go first
    return data


def write(name: str, data: bytes) -> None:
    blocks = -(-(len(data) + 32) // _BLOCK)
    if blocks * _BLOCK > limit() // 2 or not replace(_folder() / name, _seal(name, data) + data):
        return
    # A byte for each block that has been written, so that the folder is seldom listed.
    with suppress(OSError), open(_folder() / "tally", "ab", buffering=0) as tally:
        tally.write(bytes(blocks))
        if tally.tell() * _BLOCK > limit():
            tally.truncate(_trim(limit() * 3 // 4) // _BLOCK)


def get_or_create(kind: str, key: object, make: Callable[[], bytes]) -> bytes:
    """For bytes that depend on nothing but a key."""
    if (data := read(name := f"{digest(key)}.{kind}")) is None:
        write(name, data := make())
    return data


def replace(path: Path, data: bytes) -> bool:
    """Write a file so that a reader sees all of it or none. The result says whether it could."""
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
    with suppress(OSError, ValueError), os.scandir(folder or _folder()) as entries:
        for entry in entries:
            with suppress(OSError):  # another process has removed it
                if _OURS.fullmatch(entry.name) and entry.is_file():
                    yield Path(entry.path), entry.stat()


def size_on_disk(status: os.stat_result) -> int:
    return -(-status.st_size // _BLOCK) * _BLOCK


def _trim(room: int) -> int:
    """Keep the latest that fit, and give their size."""
    kept, is_full = 0, False
    for path, status in sorted(files(), key=lambda each: -each[1].st_mtime):
        is_partial = path.name.count(".") > 1
        is_full = is_full or kept + size_on_disk(status) > room
        if time.time() - status.st_mtime > _ABANDONED if is_partial else is_full:
            path.unlink(missing_ok=True)
        else:
            kept += size_on_disk(status)
    return kept


def clear(folder: Path | None = None) -> None:
    """Unlike the rest, this raises `OSError`."""
    for path, _ in list(files(folder)):
        path.unlink(missing_ok=True)
    if folder is None and (_folder() / "tally").exists():
        (_folder() / "tally").unlink(missing_ok=True)
