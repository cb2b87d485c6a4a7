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

_ELF = struct.Struct("<4s28xQQ6xHHHH")
"""Its magic number; then where its two tables are, and the size and count of each's entries."""


class Function(NamedTuple):
    symbol: str
    slots: list[ParameterSlot] | None
    """None if only the driver can tell."""


class Image(NamedTuple):
    """What a driver loads."""

    data: bytes
    kernels: dict[str, Function]
    """By the names that were asked for."""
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
        is_ptx = suffix == "ptx" or re.search(
            rb"^\s*\.version\s+\d+\.\d+\s+\.target", self.data, re.M
        )
        return "ptx" if is_ptx else "c++"

    @cached_property
    def digest(self) -> str:
        return store.digest(self.file, self.data, self.options)

    @cached_property
    def text(self) -> str:
        return self.data.rstrip(b"\0").decode("utf-8-sig", errors="surrogateescape")

    def check(self) -> None:
        if self.options and self.kind != "c++":
            raise CompileError(f"options are for C++, but {self.file} is {self.kind}")
        if self.kind != "cubin":
            if b"\0" in self.data.rstrip(b"\0"):
                raise CompileError(f"{self.file} is not CUDA C++, PTX or a cubin")
            return
        # The driver is not told its length, and would read past the end.
        magic, a, b, *sizes = _ELF.unpack_from(self.data.ljust(_ELF.size))
        ends = a + sizes[0] * sizes[1], b + sizes[2] * sizes[3]
        if magic != b"\x7fELF" or max(ends) > len(self.data):
            raise CompileError(f"{self.file} is not a whole cubin")

    def function(self, name: str) -> Function:
        """A kernel in PTX or a cubin, by its symbol or the name that that is mangled from."""
        slots = slots_in_ptx(self.text) if self.kind == "ptx" else {}
        sections = re.findall(rb"\0\.text\.([\w$]+)(?=\0)", self.data)
        symbols = [*dict.fromkeys([*slots, *(each.decode() for each in sections)])]
        mangled = [each for each in symbols if re.match(rf"_ZL?{len(name)}{re.escape(name)}", each)]
        if len(found := [name] if name in symbols else mangled) != 1:
            raise CompileError(
                f"{self.file} has {'more than one' if found else 'no'} kernel named {name!r}",
                f"it has {', '.join(found or symbols) or 'none'}",
            )
        return Function(found[0], slots.get(found[0]))

    def _flags(self, arch: str) -> list[str]:
        return [f"-arch={arch}", *["-lineinfo"] * wants_lineinfo(), *self.options]

    def image(self, arch: str, names: Sequence[str]) -> Image:
        if self.kind != "c++":
            return Image(self.data + b"\0", {name: self.function(name) for name in names})
        asked = [*names, *map(shims.probe_of, names)]
        made = nvrtc.compile(shims.with_probe(self.text), self.file, self._flags(arch), asked)
        kernels = {
            name: Function(made.symbols[name], shims.slots_in(made.symbols[shims.probe_of(name)]))
            for name in names
        }
        return Image(made.cubin, kernels, made.uses_variables)

    def defining(self, arch: str, functions: Sequence[DeviceFunction]) -> str:
        """PTX in which each has its `symbol`."""
        if self.kind == "c++":
            source = shims.with_wrappers(self.text, functions)
            return nvrtc.compile(source, self.file, [*self._flags(arch), "-rdc=true"]).ptx
        symbols = {each.name: each.symbol for each in functions}
        return re.sub(r"[\w$%.]+", lambda word: symbols.get(word[0], word[0]), self.text)
