"""`tenorite doctor`. Each part is imported only when it is checked, as any may be broken."""

import os
import platform
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from typing import NamedTuple

import tenorite
from tenorite import config, registry
from tenorite.cli.reporting import has_colour, styled
from tenorite.errors import DriverError, NoGpuError, TenoriteError

_REINSTALL = "pip install --force-reinstall"


class _Mismatch(Exception):
    """A part is there, but does not suit the driver."""


class _Part(NamedTuple):
    name: str
    describe: Callable[[], str]
    """It raises if the part is missing. An error of ours has the remedy in it."""
    purpose: str = ""
    """What needs it, if not everything does."""
    remedy: str = f"{_REINSTALL} tenorite"


def _package(name: str) -> str:
    import_module(name)
    paths = [entry for entry in sys.path if isinstance(entry, str)]
    return next(iter(metadata.distributions(name=name, path=paths))).version


def _llvm() -> str:
    binding = import_module("llvmlite.binding")
    binding.initialize_all_targets()
    binding.Target.from_triple("nvptx64-nvidia-cuda")
    return f"{'.'.join(map(str, binding.llvm_version_info))}, in llvmlite {_package('llvmlite')}"


def _llc() -> str:
    from tenorite.codegen.nvptx import backends

    chosen = config.LLC.get()
    names = (f"llc-{each}" for each in range(40, backends.MIN_LLC - 1, -1))
    found = backends.Llc(chosen or next(filter(shutil.which, names), "llc"))
    return f"LLVM {found.major}, {found.path}{'' if chosen else '; not in use'}"


def _libdevice() -> str:
    from tenorite.toolkit.remedies import how_to_get

    try:
        return str(import_module("cuda.pathfinder").find_bitcode_lib("device"))
    except (ImportError, RuntimeError):
        raise DriverError(f"it was not found; {how_to_get('pip install nvidia-nvvm')}") from None


def _program(name: str) -> str:
    from tenorite.toolkit import programs

    version = programs.version(path := programs.require(name))
    if name == "ptxas":
        _check_driver_for(version)
    return f"{version}, {path}"


def _library(name: str) -> str:
    from tenorite.toolkit import libraries

    bindings, path = libraries.load(name)
    major, minor = bindings.nvrtcVersion()[1:] if name == "nvrtc" else bindings.version()
    _check_driver_for(version := f"{major}.{minor}")
    return f"{version}, {path}"


def _headers() -> str:
    from tenorite.toolkit import libraries

    if not libraries.headers("cudart") or not (folder := libraries.headers("cccl")):
        raise DriverError(f"they were not found; to get them: {libraries.REMEDY}")
    return folder


def _driver() -> str:
    from tenorite.runtime.cuda import driver, versions

    try:
        return f"for CUDA {versions.version_text(driver.load().version)}"
    except DriverError as error:
        if isinstance(error, NoGpuError):
            raise
        raise _Mismatch(str(error)) from None


def _check_driver_for(toolkit_version: str) -> None:
    """Raise if this machine's driver cannot load the machine code that a tool makes."""
    from tenorite.runtime.cuda import driver, versions

    if (major := toolkit_version.partition(".")[0]).isdigit():
        try:
            versions.require_for_toolkit(driver.installed_version(), int(major), "machine code")
        except NoGpuError:
            return
        except DriverError as error:
            raise _Mismatch(f"{toolkit_version}: {error}") from None


def _gpus() -> str:
    from tenorite.codegen.nvptx.targets import target_for
    from tenorite.runtime.cuda import driver

    try:
        cuda = driver.load()
    except DriverError:
        raise DriverError("none can be seen without the driver; see above") from None
    rows = []
    for ordinal in range(cuda.cuDeviceGetCount()):
        try:
            use = f"compiled for as {target_for(cuda.capability(ordinal)).name}"
        except DriverError as error:
            use = str(error)
        size = cuda.cuDeviceTotalMem(cuda.cuDeviceGet(ordinal)) >> 30
        rows.append(f"gpu:{ordinal} {cuda.model(ordinal)}, {size} GiB, {use}")
    if not rows:
        raise DriverError("the driver reports none; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    return "\n".join(rows)


def _cache() -> str:
    from tenorite.cache import store

    folder = store.root()
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if store.limit() and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise DriverError(f"{folder} cannot be written; set TENORITE_CACHE_DIR")
    return str(folder) if store.limit() else "switched off"


def _parts() -> list[_Part]:
    def program(name: str, purpose: str) -> _Part:
        return _Part(name, partial(_program, name), purpose)

    return [
        _Part("Tenorite", lambda: f"{tenorite.__version__}, {os.path.dirname(tenorite.__file__)}"),
        _Part("Python", lambda: f"{platform.python_version()}, {sys.executable}"),
        _Part("NumPy", partial(_package, "numpy"), remedy=f"{_REINSTALL} numpy"),
        _Part("xDSL", partial(_package, "xdsl")),
        _Part("LLVM", _llvm),
        _Part("llc", _llc, "" if config.LLC.get() else "--llc"),
        _Part("libdevice", _libdevice, "math functions on a GPU"),
        _Part("driver", _driver, "running on a GPU"),
        _Part("GPUs", _gpus, "speed; without one, kernels run on the simulator"),
        program("ptxas", "cubins, and register counts with no GPU"),
        program("nvdisasm", "SASS in the stage view"),
        program("compute-sanitizer", "tenorite sanitize on a GPU"),
        program("cuda-gdb", "tenorite debug"),
        _Part("NVRTC", partial(_library, "nvrtc"), "CUDA C++"),
        _Part("nvJitLink", partial(_library, "nvJitLink"), "calling __device__ functions"),
        _Part("CUB's headers", _headers, "C++ that includes CUDA's or CUB's headers"),
        _Part("cache", _cache, "keeping compiled kernels"),
        _Part("extensions", lambda: ", ".join(map(repr, registry.added())) or "none"),
    ]


def run(options: Namespace) -> int:
    """It fails only if something is missing that every compile needs."""
    colour, status = has_colour(sys.stdout, options.color), 0
    for part in _parts():
        try:
            verdict, style, lines = "ok", "32", part.describe().splitlines()
        except _Mismatch as error:
            verdict, style, lines = "mismatch", "1;31", [str(error), f"needed for: {part.purpose}"]
        except Exception as error:
            verdict, style = ("missing", "33") if part.purpose else ("broken", "1;31")
            lines = str(error).splitlines()
            if not isinstance(error, TenoriteError):
                lines = [f"{type(error).__name__}: {''.join(lines[:1])}", f"remedy: {part.remedy}"]
            lines += [f"needed for: {part.purpose}"] * bool(part.purpose)
            status |= not part.purpose
        details = f"\n{' ' * 28}".join(lines)
        print(f"{styled(f'{verdict:<9}', style, colour)}{part.name:<19}{details}")
    return status
