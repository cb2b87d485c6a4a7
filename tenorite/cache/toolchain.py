"""Tells one state of the compiler and its tools from another, and loads none of them."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec

import numpy as np

import tenorite
from tenorite.cache.store import digest


def stamp(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return (path,)
    return path, status.st_size, status.st_mtime_ns


def _sources(folder: str) -> Iterator[tuple[object, ...]]:
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        if entry.name.endswith((".py", ".ll")):
            yield stamp(entry.path)
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


def _installed(package: str) -> tuple[object, ...]:
    """Another version is another installation, whose files are new."""
    spec = find_spec(package)
    return stamp(spec.origin) if spec and spec.origin else ()


@cache
def compiler() -> str:
    """Our own files count too: a checkout changes while its version does not."""
    try:
        own: object = [*_sources(os.path.dirname(tenorite.__file__))]
    except OSError:  # it is in an archive
        own = stamp(os.path.dirname(os.path.dirname(tenorite.__file__)))
    versions = tenorite.__version__, sys.version, np.__version__
    return digest(*versions, *map(_installed, ("llvmlite", "xdsl", "ml_dtypes")), own)


@cache
def libdevice() -> tuple[object, ...]:
    try:
        from cuda.pathfinder import find_bitcode_lib

        return stamp(find_bitcode_lib("device"))
    except (ImportError, RuntimeError):
        return ()
