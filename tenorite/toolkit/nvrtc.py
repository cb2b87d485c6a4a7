"""Compiles CUDA C++ to a cubin with NVRTC, through the disk cache."""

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
_INCLUDE_OPTION = re.compile(r"\s*(-I|--include-path|-include|--pre-include)\s*=?\s*(.*?)\s*", re.S)
_VARIABLE = re.compile(r"^(?:\.\w+ )*\.(?:global|const) [^=;\n]*?([\w$]+)(?:\[\d*\])? ?[=;]", re.M)


class Object(NamedTuple):
    """The output of one NVRTC compile."""

    cubin: bytes
    ptx: str
    symbols: dict[str, str]
    """The mangled name for each name expression that was asked for."""

    @property
    def uses_variables(self) -> bool:
        """Whether the code uses a global or constant variable.

        A declaration alone does not count, because every `constexpr` gets one.
        """
        words, declared = Counter(re.findall(r"[\w$]+", self.ptx)), _VARIABLE.findall(self.ptx)
        return any(words[name] > 1 for name in declared if not name.startswith(("$str", "__")))


class _UnknownIncludes(Exception):
    """The files that a source includes cannot be determined, as when a macro names one."""


def _system_headers() -> list[str | None]:
    return [*map(libraries.headers, ("cccl", "cudart"))]


def compile(source: str, file: str, options: Sequence[str], names: Sequence[str] = ()) -> Object:
    """Compile a source, and find the mangled names of the name expressions in `names`.

    `file` names the source in messages, and its folder is searched for headers.
    """
    system = [*filter(None, _system_headers())]
    flags = [*options, *(f"-I{path}" for path in system)]

    def build() -> bytes:
        output = _compile(source, file, flags, names)
        return json.dumps([output.ptx, output.symbols]).encode() + b"\n" + output.cubin

    try:
        folders, pre_includes = _parse_include_options(options)
        text = "".join(f'#include "{path}"\n' for path in pre_includes) + source
        included = [*_hash_includes(_encode(text), os.path.dirname(file), [*folders, "."], set())]
    except _UnknownIncludes:
        data = build()
    else:
        tools = [*map(toolchain.stamp, (libraries.load("nvrtc").path, *system))]
        data = store.get_or_create("cuda", (source, file, flags, [*names], included, tools), build)
    header, _, cubin = data.partition(b"\n")
    return Object(cubin, *json.loads(header))


def _parse_include_options(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the include folders that the options name, and the files that they pre-include."""
    folders, files, remaining = list[str](), list[str](), iter(options)
    for option in remaining:
        if match := _INCLUDE_OPTION.fullmatch(option):
            path = match[2] or next(remaining, "").strip()
            if set(path) & set("\"',"):
                raise _UnknownIncludes
            (folders if match[1] in ("-I", "--include-path") else files).append(path)
    return folders, files


def _hash_includes(
    text: bytes, home: str, folders: Sequence[str], seen: set[str]
) -> Iterator[object]:
    """Yield the path and digest of each user header that a source may include, transitively.

    The cache key needs these, and NVRTC does not report which files it reads.
    """
    text = re.sub(rb"\\\r?\n", b"", text)
    # Search both with and without comments, because what looks like one may be inside a string.
    for match in _INCLUDE.finditer(text + b"\n" + re.sub(rb"(?s)/\*.*?\*/", b" ", text)):
        if match[1] is None:
            raise _UnknownIncludes
        for folder in (home, *folders):
            candidate = os.path.join(folder, os.fsdecode(match[1]))
            path = os.path.realpath(candidate)
            if path not in seen and os.path.isfile(path) and os.access(path, os.R_OK):
                seen.add(path)
                with open(path, "rb") as stream:
                    contents = stream.read()
                yield path, hashlib.sha256(contents).hexdigest()
                yield from _hash_includes(contents, os.path.dirname(candidate), folders, seen)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _call(name: str, *arguments: object) -> Any:
    status, *results = getattr(libraries.load("nvrtc").bindings, name)(*arguments)
    if status:
        raise DriverError(f"{name} failed with {status.name}")
    return results[0] if results else None


def _get_output(kind: str, program: object) -> bytes:
    _call(f"nvrtcGet{kind}", program, buffer := bytearray(_call(f"nvrtcGet{kind}Size", program)))
    return bytes(buffer)


def _compile(source: str, file: str, flags: Sequence[str], names: Sequence[str]) -> Object:
    nvrtc = libraries.load("nvrtc").bindings
    program = _call("nvrtcCreateProgram", _encode(source), _encode(file), 0, [], [])
    try:
        for name in names:
            _call("nvrtcAddNameExpression", program, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [*map(_encode, flags)])
        if status:
            log = _get_output("ProgramLog", program).rstrip(b"\0").decode(errors="replace").strip()
            lacks_headers = "open source file" in log and not all(_system_headers())
            hint = f"for CUDA's and CUB's headers: {libraries.INSTALL_COMMAND}" * lacks_headers
            raise CompileError(f"NVRTC cannot compile {file}:\n{log or status.name}", hint)
        lowered = (_call("nvrtcGetLoweredName", program, name.encode()).decode() for name in names)
        if not (cubin := _get_output("CUBIN", program)):
            raise CompileError(f"NVRTC made no machine code of {file}", "drop -dlto, and any -arch")
        ptx = _get_output("PTX", program).rstrip(b"\0").decode(errors="replace")
        return Object(cubin, ptx, dict(zip(names, lowered, strict=True)))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
