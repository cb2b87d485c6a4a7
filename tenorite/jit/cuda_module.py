"""`tn.CudaModule`."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

from tenorite import forks
from tenorite.abi import manifest as manifests
from tenorite.capture import source as sources
from tenorite.compiler.cuda_cpp import linking, shims
from tenorite.compiler.cuda_cpp.source import CudaSource, Function
from tenorite.errors import CompileError, LaunchError
from tenorite.ir.symbols import SymbolNames, is_safe
from tenorite.jit.kernel import Kernel
from tenorite.runtime.cuda.device import Gpu
from tenorite.runtime.cuda.loaded_module import LoadedKernel, LoadedModule
from tenorite.runtime.interface import Device, Executable
from tenorite.types.core import Specialisation
from tenorite.types.device_function import DeviceFunction
from tenorite.types.enclosing import remember_scope
from tenorite.types.options import Options

F = TypeVar("F", bound=Callable[..., object])
File = str | os.PathLike[str]


class CudaModule:
    """CUDA C++, PTX or a cubin, from a file or from `source`.

    options: NVRTC's, such as "-DN=4" and "-Iinclude".
    manifest: the file that `tenorite compile --manifest` wrote, for code that Tenorite compiled.
    """

    def __init__(
        self,
        path: File | None = None,
        /,
        *,
        source: str | None = None,
        options: Sequence[str] = (),
        manifest: File | None = None,
    ) -> None:
        if (path is None) == (source is None) or not isinstance(source, str | None):
            raise CompileError("CudaModule takes a file's path, or source= with its text")
        if not isinstance(options, list | tuple) or not all(isinstance(x, str) for x in options):
            raise CompileError(f"options must be a list of strings, not {options!r}")
        if path is None:
            file, data = "source.cu", str(source).encode(errors="replace")
        else:
            data, file = _read(path), os.path.abspath(path)
        (code := CudaSource(file, data, tuple(options))).check()
        if manifest is not None and code.kind == "c++":
            raise CompileError(f"a manifest describes PTX or a cubin, but {file} is C++")
        entries = None if manifest is None else manifests.read(_read(manifest), str(manifest), data)
        self.__setstate__((code, entries))

    def __getstate__(self) -> object:
        return self._code, self._entries

    def __setstate__(self, state: tuple[CudaSource, dict[str, manifests.Entry] | None]) -> None:
        self._code, self._entries = state
        self._kernels: dict[str, _Kernel] = {}
        self._loaded: dict[tuple[Gpu, str], tuple[LoadedModule, Function]] = {}
        self._lock = forks.lock()

    def __repr__(self) -> str:
        return f"<CUDA module {self._code.file}>"

    def kernel(self, name: str, /) -> Kernel:
        """A `__global__` function, which is launched as a Python kernel is."""
        if self._entries is not None and isinstance(name, str) and name not in self._entries:
            name = SymbolNames().fresh(name)
        shims.checked_name(name)
        if self._code.kind != "c++":
            self._code.function(name)
        if self._entries is not None and name not in self._entries:
            hint = f"it has {', '.join(self._entries) or 'none'}"
            raise CompileError(f"the manifest has no kernel named {name!r}", hint)
        return self._kernels.get(name) or self._kernels.setdefault(name, _Kernel(self, name))

    def device_function(self, name: str, /, *, const: Collection[str] = ()) -> Callable[[F], F]:
        """Decorate a Python declaration of a `__device__` function, so that kernels can call it.

        const: the array parameters that it only reads.
        """
        if callable(name):
            raise CompileError('write @module.device_function("name"), with its name in C++')
        shims.checked_name(name)
        code, read_only = self._code, [const] if isinstance(const, str) else const
        if code.kind == "cubin":
            raise CompileError(f"{code.file} is a cubin", "a device function is in C++ or in PTX")
        if code.kind == "ptx" and not is_safe(name):
            raise CompileError(f"{name!r} is not a symbol", 'declare the function extern "C"')

        def declare(body: F) -> F:
            if not isinstance(body, FunctionType):
                raise CompileError(f"device_function() decorates a def, not {body!r}")
            sources.remember(body)
            remember_scope(body)
            made = DeviceFunction(body, code, name, read_only)
            if code.kind == "ptx":
                linking.check_prototype(code.text, code.file, made)
            return cast(F, made)

        return declare

    def _on(self, gpu: Gpu, name: str) -> tuple[LoadedModule, Function]:
        with self._lock:
            if (gpu, name) not in self._loaded:
                self._load(gpu, name)
            return self._loaded[gpu, name]

    def _load(self, gpu: Gpu, name: str) -> None:
        known = [module for (at, _), (module, _) in self._loaded.items() if at is gpu]
        # One compile, and one copy of the variables, for all that have been asked for.
        names = [name] if known else sorted(self._kernels)
        try:
            image = self._code.image(gpu.arch, names)
        except CompileError:
            if names == [name]:
                raise
            sound = [each for each in names if each == name or self._compiles(gpu, each)]
            image = self._code.image(gpu.arch, sound)
        symbol = image.kernels[name].symbol.encode()
        having = (each for each in known if b".text.%s\0" % symbol in each.image.data)
        module = next(iter(known) if self._code.kind != "c++" else having, None)
        if module is None and known and image.uses_variables:
            raise LaunchError(
                f"{name} would not share the variables of {self._code.file} with the kernels that "
                "have run; call .kernel() for each template before the first launch"
            )
        module = module or LoadedModule(gpu, image, self._code.file)
        self._loaded |= {(gpu, each): (module, found) for each, found in image.kernels.items()}

    def _compiles(self, gpu: Gpu, name: str) -> bool:
        with suppress(CompileError):
            return bool(self._code.image(gpu.arch, [name]))
        return False


def _read(path: Any) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise CompileError(f"a file is named by a string or a Path, not {type(path).__name__}")
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        hint = "to give the code itself, write source=..." * ("(" in str(path))
        why = getattr(error, "strerror", error)
        raise CompileError(f"cannot read {str(path)[:200]}: {why}", hint) from None


class _Kernel(Kernel):
    _is_python = False

    def __init__(self, module: CudaModule, name: str) -> None:
        def declaration(*args: object) -> None:
            """A kernel that was loaded from CUDA C++, PTX or a cubin."""

        declaration.__name__ = declaration.__qualname__ = name
        self._module, self._entry = module, (module._entries or {}).get(name)
        options = Options(block=self._entry.block if self._entry else None)
        super().__init__(cast(FunctionType, declaration), options)

    def __reduce__(self) -> tuple[object, ...]:
        return self._module.kernel, (self.__name__,)

    def _build(self, device: Device, given: Specialisation) -> Executable:
        if not isinstance(device, Gpu):
            raise LaunchError(f"{self.__name__} is CUDA code, which needs a GPU, not the simulator")
        device.context.check()
        module, function = self._module._on(device, self.__name__)
        return LoadedKernel(module, self.__name__, function, given, self._entry)
