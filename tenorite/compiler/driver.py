"""Compiles a request to PTX, through the disk cache. It knows no device and no `Kernel`.

The frontend and the pipeline load xDSL, which is slow. A cache hit does not need them, so they are
imported inside the functions that do.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from tenorite import abi, config, forks, registry
from tenorite.cache import store, toolchain
from tenorite.cache.kernels import Compiled, KernelCache
from tenorite.capture import unpatched
from tenorite.capture.guards import Guards
from tenorite.codegen.nvptx import backends
from tenorite.codegen.nvptx.targets import Target
from tenorite.compiler import dumps
from tenorite.compiler.gc_pause import gc_paused
from tenorite.types.core import Specialisation
from tenorite.types.options import Options, TablePolicy

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from tenorite.pipeline import Unit


class CompileRequest(NamedTuple):
    """A kernel to compile, with the types of its arguments."""

    function: Any  # a `FunctionType`, which mypy would take for a method
    signature: Specialisation
    options: Options

    def with_environment(self) -> "CompileRequest":
        """Apply the environment variables that override the kernel's options."""
        options = replace(self.options, lineinfo=True) if wants_lineinfo() else self.options
        return self._replace(options=options)


_import_lock = forks.block_forks_on(forks.lock())


def load() -> None:
    """Import the compiler, and start the LLVM worker process."""
    backends.LLVMLITE.start()  # it loads LLVM while we load xDSL
    _import_stages()


@cache
def _import_stages() -> None:
    with _import_lock, gc_paused(), unpatched.patches_undone():
        import_module("tenorite.frontend.module_builder")
        import_module("tenorite.pipeline")


def _marker_name(function: FunctionType) -> str:
    """Name the empty cache file that says that some variant of a function has been cached."""
    code = function.__code__
    place = code.co_filename, code.co_firstlineno, code.co_code, code.co_names
    return f"{store.digest(toolchain.compiler(), *place)}.seen"


def was_cached(function: FunctionType) -> bool:
    """Guess whether a launch will hit the cache, before its target and arguments are known."""
    return store.read(_marker_name(function)) is not None


def to_mir(
    requests: Iterable[CompileRequest], simulated: bool = False, policy: TablePolicy | None = None
) -> tuple["ModuleOp", Guards]:
    """Run the frontend, and return one module with all the kernels."""
    load()
    from tenorite.frontend.module_builder import ModuleBuilder

    builder = ModuleBuilder(simulated=simulated, policy=policy)
    for request in requests:
        builder.add_kernel(*request)
    module = builder.module()
    if builder.guards.uses_extensions:
        from tenorite.passes.user.verification import verify_after

        verify_after("an intrinsic", module)
    return module, builder.guards


class Assembler(NamedTuple):
    """Turns PTX into the image that a driver loads. Its name is part of the cache key."""

    name: str
    run: Callable[[Compiled], bytes]


def wants_lineinfo() -> bool:
    return config.LINEINFO.is_on()


def flags_for(arch: str | None, backend: backends.Backend) -> list[str]:
    """Return the command-line flags that select this architecture and back end."""
    llc = ["--llc", backend.path] if isinstance(backend, backends.Llc) else []
    return ["--arch", arch, *llc] if arch else llc


def compile_kernel(
    request: CompileRequest,
    target: Target,
    backend: backends.Backend | None = None,
    assembler: Assembler | None = None,
    policy: TablePolicy | None = None,
) -> Compiled:
    """Compile a kernel, or find it in the disk cache. With no policy, every table is embedded."""
    backend = backend or backends.backend()
    tools = target.name, backend.identity, assembler and assembler.name
    disk_cache = KernelCache(*request, policy, *tools)
    if not (dumps.are_wanted() or registry.changes_kernels()) and (cached := disk_cache.find()):
        return cached
    compiled = _compile(request, target, backend, disk_cache, bool(assembler), policy)
    if assembler:
        compiled = compiled._replace(binary=_assemble(compiled, assembler))
    disk_cache.finish(compiled)
    return compiled


def is_extended(guards: Guards) -> bool:
    """Return whether users' compiler code took part, in which case only IR can be a cache key."""
    return guards.uses_extensions or registry.changes_kernels()


def _compile(
    request: CompileRequest,
    target: Target,
    backend: backends.Backend,
    disk_cache: KernelCache,
    is_for_gpu: bool,
    policy: TablePolicy | None,
) -> Compiled:
    interface: abi.Interface | None = None

    def begin_entry(unit: "Unit") -> None:
        """Start the cache entry. The pipeline calls this while it waits for LLVM."""
        nonlocal interface
        interface = replace(unit.interfaces()[0], exceptions=guards.exceptions)
        if not is_extended(guards):
            disk_cache.begin(interface, guards, unit.uses_libdevice)
            if is_for_gpu and not was_cached(request.function):
                store.write(_marker_name(request.function), b"")
        # The IR is no longer needed, and one collection can free it while LLVM runs.
        del unit.module
        pause.close()

    backends.LLVMLITE.warm_up(target)
    with ExitStack() as pause:
        pause.enter_context(gc_paused())
        module, guards = to_mir([request], False, policy)
        from tenorite import pipeline

        unit = pipeline.Unit(module, target, backend, while_llvm_runs=begin_entry, guards=guards)
        del module
        dump = dumps.Dump(request.function.__name__) if dumps.are_wanted() else None
        for stage in pipeline.run(unit):
            if dump:
                dump.write(stage.file, unit.dump())
            elif stage.name == "llvm-ir":
                unit.text = (
                    _cached_ptx(unit) if is_extended(guards) else pipeline.compile_to_ptx(unit)
                )
                break
        if interface is None:
            begin_entry(unit)
    assert interface is not None
    return Compiled(unit.dump(), interface, guards)


def _cached_ptx(unit: "Unit") -> str:
    """Run the back end, through a cache that is keyed by the LLVM IR."""
    from tenorite.pipeline import compile_to_ptx

    libdevice = unit.uses_libdevice and toolchain.libdevice()
    tools = toolchain.compiler(), unit.backend.identity, libdevice
    key = tools, unit.target, unit.ptx_version, unit.dump()
    return store.get_or_create("ptx", key, lambda: compile_to_ptx(unit).encode()).decode()


def _assemble(compiled: Compiled, assembler: Assembler) -> bytes:
    if is_extended(compiled.guards) and not compiled.guards.externals:
        return store.get_or_create(
            "cubin", (assembler.name, compiled.ptx), lambda: assembler.run(compiled)
        )
    return assembler.run(compiled)
