"""The contents of a CUDA C++, PTX or cubin file."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from tenorite.cache import store
from tenorite.compiler.cuda_cpp import shims
from tenorite.compiler.cuda_cpp.parameters import ParameterSlot, slots_in_ptx
from tenorite.compiler.driver import wants_lineinfo
from tenorite.errors import CompileError
from tenorite.toolkit import nvrtc
from tenorite.types.device_function import DeviceFunction

_ELF_HEADER = struct.Struct("<4s28xQQ6xHHHH")
"""The magic number, the offsets of ELF's two tables, and the entry size and count of each."""


class KernelSymbol(NamedTuple):
    symbol: str
    slots: list[ParameterSlot] | None
    """The kernel's parameters. None for a cubin, where only the driver can tell."""


class Image(NamedTuple):
    """The bytes that a driver loads, and the kernels in them."""

    data: bytes
    kernels: dict[str, KernelSymbol]
    """The kernels, by the names that the user asked for."""
    uses_variables: bool = False


@dataclass(frozen=True)
class CudaSource:
    file: str
    data: bytes
    options: tuple[str, ...]

    @cached_property
    def kind(self) -> Literal["c++", "ptx", "cubin"]:
        suffix = self.file.lower().rpartition(".")[2]
        if self.data.startswith(b"\x7fELF") or suffix == "cubin":
            return "cubin"
        has_header = re.search(rb"^\s*\.version\s+\d+\.\d+\s+\.target", self.data, re.M)
        return "ptx" if suffix == "ptx" or has_header else "c++"

    @cached_property
    def digest(self) -> str:
        return store.digest(self.file, self.data, self.options)

    @cached_property
    def text(self) -> str:
        return self.data.rstrip(b"\0").decode("utf-8-sig", errors="surrogateescape")

    def check(self) -> None:
        """Raise if the contents or the options do not suit the kind of file."""
        if self.options and self.kind != "c++":
            raise CompileError(f"options are for C++, but {self.file} is {self.kind}")
        if self.kind != "cubin":
            if b"\0" in self.data.rstrip(b"\0"):
                raise CompileError(f"{self.file} is not CUDA C++, PTX or a cubin")
            return
        # The driver is not told a cubin's length, so it would read past the end of a truncated one.
        magic, segments, sections, *sizes = _ELF_HEADER.unpack_from(
            self.data.ljust(_ELF_HEADER.size)
        )
        ends = segments + sizes[0] * sizes[1], sections + sizes[2] * sizes[3]
        if magic != b"\x7fELF" or max(ends) > len(self.data):
            raise CompileError(f"{self.file} is not a whole cubin")

    def find_kernel(self, name: str) -> KernelSymbol:
        """Find a kernel in PTX or a cubin, by its symbol or by its unmangled name."""
        slots = slots_in_ptx(self.text) if self.kind == "ptx" else {}
        sections = re.findall(rb"\0\.text\.([\w$]+)(?=\0)", self.data)
        symbols = [*dict.fromkeys([*slots, *(section.decode() for section in sections)])]
        mangled = filter(re.compile(rf"_ZL?{len(name)}{re.escape(name)}").match, symbols)
        if len(matches := [name] if name in symbols else [*mangled]) != 1:
            raise CompileError(
                f"{self.file} has {'more than one' if matches else 'no'} kernel named {name!r}",
                f"it has {', '.join(matches or symbols) or 'none'}",
            )
        return KernelSymbol(matches[0], slots.get(matches[0]))

    def _flags(self, arch: str) -> list[str]:
        return [f"-arch={arch}", *["-lineinfo"] * wants_lineinfo(), *self.options]

    def image(self, arch: str, names: Sequence[str]) -> Image:
        """Return an image that has these kernels. C++ is compiled for it."""
        if self.kind != "c++":
            return Image(self.data + b"\0", {name: self.find_kernel(name) for name in names})
        probes = {name: shims.probe_expression(name) for name in names}
        expressions = [*names, *probes.values()]
        output = nvrtc.compile(
            shims.with_probe(self.text), self.file, self._flags(arch), expressions
        )
        kernels = {
            name: KernelSymbol(output.symbols[name], shims.slots_in_probe(output.symbols[probe]))
            for name, probe in probes.items()
        }
        return Image(output.cubin, kernels, output.uses_variables)

    def ptx_defining(self, arch: str, functions: Sequence[DeviceFunction]) -> str:
        """Return PTX in which each of these functions is defined under its `symbol`."""
        if self.kind == "c++":
            source = shims.with_wrappers(self.text, functions)
            return nvrtc.compile(source, self.file, [*self._flags(arch), "-rdc=true"]).ptx
        symbols = {function.name: function.symbol for function in functions}
        return re.sub(r"[\w$%.]+", lambda word: symbols.get(word[0], word[0]), self.text)
