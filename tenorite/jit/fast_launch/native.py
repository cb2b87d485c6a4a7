"""Builds, caches and loads the machine code of native.ll, which is the same for every kernel.

LLVM's worker process compiles it once for an installation, in the background. Loading it from the
disk cache needs neither LLVM nor a linker. Wherever it cannot be had, launches stay in Python.
"""

import ctypes
import mmap
import platform
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from tenorite.cache import store
from tenorite.errors import TenoriteError

_SOURCES = "native.ll", "tensors.ll", "streams.ll"
"""The files of one LLVM module."""
_HOST = "x86_64-unknown-linux-gnu", "x86-64", "", True
_BYTES_HEADER = 32
"""Where native.ll expects the contents of a bytes object."""
_METH_FASTCALL = 0x80
_PYTHON_FUNCTIONS = (
    "PyBytes_Type", "PyBytes_FromStringAndSize", "PyErr_Clear", "PyEval_RestoreThread",
    "PyEval_SaveThread", "PyLong_AsVoidPtr", "PyLong_FromLong",
)  # fmt: skip
_SECTION = struct.Struct("<I20xQQ24x")
"""An ELF section's header: the offset of its name, and the offset and size of its contents."""


class Code(NamedTuple):
    """The entry points. Each takes the bytes of a plan, and returns a builtin that follows it."""

    send: Callable[[bytes], Callable[..., int]]
    extents: Callable[[bytes], Callable[[Any], bytes]]
    capture_status: Callable[[bytes], Callable[[int], int]]
    order: Callable[[bytes], Callable[[int, int, int], int]]


class Loader:
    """Gives the machine code once it is ready, and never makes a launch wait for it."""

    def __init__(self) -> None:
        self._code: Code | None = None
        self._once = threading.Lock()
        self._builder: threading.Thread | None = None

    def poll(self) -> Code | None:
        """Return the code if it is ready. The first call loads it, or starts to build it."""
        if self._once.acquire(blocking=False) and is_supported():
            source = "".join((files(__package__) / part).read_text("utf-8") for part in _SOURCES)
            if image := store.read(name := f"{store.digest(source, _HOST)}.launcher"):
                self._code = _load(image)
            elif threading.main_thread().is_alive():  # no thread can start while Python exits
                builder = threading.Thread(target=self._build, args=(source, name))
                with suppress(RuntimeError):  # the process is at its limit of threads
                    builder.start()
                    self._builder = builder
        return self._code

    def wait(self) -> Code | None:
        """Return the code, or None if this host cannot have it."""
        if not self.poll() and self._builder:
            self._builder.join()
        return self._code

    def _build(self, source: str, name: str) -> None:
        from tenorite.codegen.nvptx.backends import LLVMLITE  # a cache hit does not need it

        try:
            image = LLVMLITE.for_host(_HOST, [source])
        except TenoriteError:  # a program whose kernels are all cached can run with no LLVM
            return
        store.write(name, image)
        self._code = _load(image)


LOADER = Loader()


def is_supported() -> bool:
    is_cpython = sys.implementation.name == "cpython" and bytes.__basicsize__ == _BYTES_HEADER + 1
    return is_cpython and (sys.platform, platform.machine()) == ("linux", "x86_64")


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def python_functions() -> bytes:
    """Return the addresses of the interpreter's symbols, as a plan holds them."""
    addresses = [address_of(ctypes.pythonapi[name]) for name in _PYTHON_FUNCTIONS]
    return struct.pack(f"={len(addresses)}Q", *addresses)


def _sections(image: bytes) -> dict[bytes, bytes]:
    """Return the contents of each section of an ELF object file, by its name."""
    table, count, names_index = struct.unpack_from("<40xQ12xHH", image)
    headers = [*_SECTION.iter_unpack(image[table : table + count * _SECTION.size])]
    names = headers[names_index][1]
    return {
        image[names + name : image.index(0, names + name)]: image[start : start + size]
        for name, start, size in headers
    }


def _load(image: bytes) -> Code | None:
    sections = _sections(image)
    if any(name.startswith(b".rela.text") for name in sections):  # this code needs a linker
        return None
    try:
        return Code(*(_entry_point(sections[f".text.{name}".encode()]) for name in Code._fields))
    except OSError:  # the system forbids executable memory
        return None


def _entry_point(code: bytes) -> Callable[[bytes], Any]:
    """Map a function with its `PyMethodDef`. They are never unmapped, as builtins point to them."""
    libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_size_t
    libc.mmap.restype = ctypes.c_ssize_t
    size, flags = 64 + len(code), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    start = libc.mmap(None, word(size), mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, word(0))
    if start == -1:
        raise OSError(ctypes.get_errno(), "mmap failed")
    definition = struct.pack("=QQi4xQ32s", start + 32, start + 64, _METH_FASTCALL, 0, b"launcher")
    ctypes.memmove(start, definition + code, size)
    if libc.mprotect(word(start), word(size), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "mprotect failed")
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, word, ctypes.py_object, word)
    new_builtin = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda plan: new_builtin(start, plan, 0)
