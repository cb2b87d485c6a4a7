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

_INCLUDE = re.compile(
    rb'(?:(?:#|%:)\s*include(?:_next)?|__has_include\s*\()\s*(?:[<"]([^>"\n]*)|\w)'
)
_OPTION = re.compile(r"\s*(-I|--include-path|-include|--pre-include)\s*=?\s*(.*?)\s*", re.S)
_VARIABLE = re.compile(r"^(?:\.\w+ )*\.(?:global|const) [^=;\n]*?([\w$]+)(?:\[\d*\])? ?[=;]", re.M)


class Object(NamedTuple):
    cubin: bytes
    ptx: str
    symbols: dict[str, str]
    """The mangled name of each expression that was asked for."""

    @property
    def uses_variables(self) -> bool:
        """Every `constexpr` is declared as one, so a declaration alone says nothing."""
        words, declared = Counter(re.findall(r"[\w$]+", self.ptx)), _VARIABLE.findall(self.ptx)
        return any(words[each] > 1 for each in declared if not each.startswith(("$str", "__")))


class _Unpredictable(Exception):
    """Which files it reads cannot be told, as when a macro names one."""


def compile(source: str, file: str, options: Sequence[str], names: Sequence[str] = ()) -> Object:
    """`file` names the source in messages. Its folder is searched for headers."""
    system = [*filter(None, map(libraries.headers, ("cccl", "cudart")))]
    flags = [*options, *(f"-I{each}" for each in system)]

    def make() -> bytes:
        made = _compile(source, file, flags, names)
        return json.dumps(made[1:]).encode() + b"\n" + made.cubin

    try:
        folders, first = _paths_in(options)
        text = "".join(f'#include "{each}"\n' for each in first) + source
        included = [*_included(_encoded(text), os.path.dirname(file), [*folders, "."], set())]
    except _Unpredictable:
        data = make()
    else:
        tools = [*map(toolchain.stamp, (libraries.load("nvrtc").path, *system))]
        data = store.get_or_create("cuda", (source, file, flags, [*names], included, tools), make)
    about, _, cubin = data.partition(b"\n")
    return Object(cubin, *json.loads(about))


def _paths_in(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """The folders to search, and the files to include first."""
    folders, files, remaining = list[str](), list[str](), iter(options)
    for each in remaining:
        if found := _OPTION.fullmatch(each):
            path = found[2] or next(remaining, "").strip()
            if set(path) & set("\"',"):
                raise _Unpredictable
            (folders if found[1] in ("-I", "--include-path") else files).append(path)
    return folders, files


def _included(text: bytes, here: str, folders: Sequence[str], seen: set[str]) -> Iterator[object]:
    """Each of the user's files that it may read, with a digest. NVRTC does not tell."""
    text = re.sub(rb"\\\r?\n", b"", text)
    # With comments too, as what looks like one may be in a string.
    for found in _INCLUDE.finditer(text + b"\n" + re.sub(rb"(?s)/\*.*?\*/", b" ", text)):
        if found[1] is None:
            raise _Unpredictable
        for folder in (here, *folders):
            named = os.path.join(folder, os.fsdecode(found[1]))
            path = os.path.realpath(named)
            if path not in seen and os.path.isfile(path) and os.access(path, os.R_OK):
                seen.add(path)
                with open(path, "rb") as stream:
                    contents = stream.read()
                yield path, hashlib.sha256(contents).hexdigest()
                yield from _included(contents, os.path.dirname(named), folders, seen)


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
        if not (cubin := _fetched("CUBIN", program)):
            raise CompileError(f"NVRTC made no machine code of {file}", "drop -dlto, and any -arch")
        ptx = _fetched("PTX", program).rstrip(b"\0").decode(errors="replace")
        return Object(cubin, ptx, dict(zip(names, lowered, strict=True)))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
