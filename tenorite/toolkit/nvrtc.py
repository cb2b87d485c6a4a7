"""Compiles CUDA C++ to a cubin, through the disk cache."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tenorite.cache import store, toolchain
from tenorite.errors import CompileError, DriverError
from tenorite.toolkit import libraries

_INCLUDE = re.compile(rb'(?:#\s*include(?:_next)?|__has_include\s*\()\s*(?:[<"]([^>"\n]*)|\w)')
_VARIABLE = re.compile(rb"^(?:\.\w+ )*\.(?:global|const) [^=;\n]*?([\w$]+)(?:\[\d*\])? ?[=;]", re.M)
_PATH_OPTION = re.compile(r"(?:-I|--include-path)[= ]?(.*)", re.S)
_FILE_OPTION = re.compile(r"(?:-include|--pre-include)[= ]?(.*)", re.S)


class Object(NamedTuple):
    cubin: bytes
    symbols: dict[str, str]
    """The mangled name of each expression that was asked for."""
    uses_variables: bool
    """Whether any function refers to a `__device__` or `__constant__` variable."""


class _Unpredictable(Exception):
    """A macro names a file to include."""


def compile(source: str, file: str, options: Sequence[str], names: Sequence[str] = ()) -> Object:
    """`file` names the source in messages. Its folder is searched for headers."""
    own = [found[1] for each in options if (found := _PATH_OPTION.fullmatch(each))]
    system = [*filter(None, map(libraries.headers, ("cccl", "cudart")))]
    flags = [*options, *(f"-I{each}" for each in system)]

    def make() -> bytes:
        made = _compile(source, file, flags, names)
        return json.dumps(made[1:]).encode() + b"\n" + made.cubin

    first = (found[1] for each in options if (found := _FILE_OPTION.fullmatch(each)))
    text = "".join(f'#include "{each}"\n' for each in first) + source
    try:
        included = [*_included(_encoded(text), os.path.dirname(file), [*own, "."], set())]
    except _Unpredictable:
        data = make()
    else:
        tools = [*map(toolchain.stamp, (libraries.load("nvrtc").path, *system))]
        data = store.kept("cuda", (source, file, flags, [*names], included, tools), make)
    about, _, cubin = data.partition(b"\n")
    return Object(cubin, *json.loads(about))


def _included(text: bytes, here: str, folders: Sequence[str], seen: set[str]) -> Iterator[object]:
    """Each of the user's files that it may read, with a digest. NVRTC does not tell."""
    for found in _INCLUDE.finditer(text):
        if found[1] is None:
            raise _Unpredictable
        for folder in (here, *folders):
            path = os.path.realpath(os.path.join(folder, os.fsdecode(found[1])))
            if path not in seen and os.path.isfile(path) and os.access(path, os.R_OK):
                seen.add(path)
                with open(path, "rb") as stream:
                    contents = stream.read()
                yield path, hashlib.sha256(contents).hexdigest()
                named = os.path.dirname(os.path.join(folder, os.fsdecode(found[1])))
                yield from _included(contents, named, folders, seen)


def _uses_variables(ptx: bytes) -> bool:
    """Every `constexpr` is declared as one, so a declaration alone says nothing."""
    words = Counter(re.findall(rb"[\w$]+", ptx))
    declared = _VARIABLE.findall(ptx)
    return any(words[each] > 1 for each in declared if not each.startswith((b"$str", b"__")))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _call(name: str, *arguments: object) -> Any:
    status, *results = getattr(libraries.load("nvrtc").bindings, name)(*arguments)
    if status:
        raise DriverError(f"{name} failed with {status.name}")
    return results[0] if results else None


def _fetched(what: str, program: object) -> bytes:
    _call(f"nvrtcGet{what}", program, room := bytearray(_call(f"nvrtcGet{what}Size", program)))
    return bytes(room)


def _compile(source: str, file: str, flags: Sequence[str], names: Sequence[str]) -> Object:
    nvrtc = libraries.load("nvrtc").bindings
    program = _call("nvrtcCreateProgram", _encoded(source), _encoded(file), 0, [], [])
    try:
        for each in names:
            _call("nvrtcAddNameExpression", program, each.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [*map(_encoded, flags)])
        if status:
            log = _fetched("ProgramLog", program).rstrip(b"\0").decode(errors="replace").strip()
            lacks = "open source file" in log and not all(
                map(libraries.headers, ("cccl", "cudart"))
            )
            hint = f"for CUDA's and CUB's headers: {libraries.REMEDY}" * lacks
            raise CompileError(f"NVRTC cannot compile {file}:\n{log or status.name}", hint)
        lowered = (_call("nvrtcGetLoweredName", program, each.encode()).decode() for each in names)
        symbols = dict(zip(names, lowered, strict=True))
        return Object(
            _fetched("CUBIN", program), symbols, _uses_variables(_fetched("PTX", program))
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)
