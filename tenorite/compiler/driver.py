"""The runtime's one door to the compiler, which is slow to import and so loads late."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple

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

CompileRequest = tuple[FunctionType, Specialisation, Options]


_importing = forks.awaited(forks.lock())


def load() -> None:
    backends.LLVMLITE.start()  # it loads LLVM while we load xDSL
    _import_stages()


@cache
def _import_stages() -> None:
    with _importing, gc_paused(), unpatched.restored():
        import_module("tenorite.frontend.module_builder")
        import_module("tenorite.pipeline")


def _mark(function: FunctionType) -> str:
    code = function.__code__
    place = code.co_filename, code.co_firstlineno, code.co_code, code.co_names
    return f"{store.digest(toolchain.compiler(), *place)}.seen"


def was_cached(function: FunctionType) -> bool:
    """A guess, for when the target and the arguments are not yet known."""
    return store.read(_mark(function)) is not None


def to_mir(
    requests: Iterable[CompileRequest], simulated: bool = False, policy: TablePolicy | None = None
) -> tuple["ModuleOp", Guards]:
    load()
    from tenorite.frontend.module_builder import ModuleBuilder

    program = ModuleBuilder(simulated=simulated, policy=policy)
    for request in requests:
        program.add_kernel(*request)
    module = program.module()
    if program.guards.is_extended:
        from tenorite.passes.user.blame import verify_after

        verify_after("an intrinsic", module)
    return module, program.guards


class Assembler(NamedTuple):
    """Makes what a driver loads."""

    name: str
    run: Callable[[Compiled], bytes]


def wants_lineinfo() -> bool:
    return config.LINEINFO.is_on()


def with_environment(options: Options) -> Options:
    return replace(options, lineinfo=True) if wants_lineinfo() else options


def flags_for(arch: str | None, backend: backends.Backend) -> list[str]:
    """Those that choose the same on the command line."""
    llc = ["--llc", backend.path] if isinstance(backend, backends.Llc) else []
    return ["--arch", arch, *llc] if arch else llc


def compile_kernel(
    request: CompileRequest,
    target: Target,
    backend: backends.Backend | None = None,
    assembler: Assembler | None = None,
    policy: TablePolicy | None = None,
) -> Compiled:
    """From the disk cache, if it is there. With no policy, every table is embedded."""
    backend = backend or backends.backend()
    entries = KernelCache(
        *request, policy, target.name, backend.identity, assembler and assembler.name
    )
    if not (dumps.are_wanted() or registry.changes_kernels()) and (found := entries.find()):
        return found
    compiled = _compile(request, target, backend, entries, bool(assembler), policy)
    if assembler:
        compiled = compiled._replace(binary=_assembled(compiled, assembler))
    entries.finish(compiled)
    return compiled


def is_extended(guards: Guards) -> bool:
    """Users' compiler code may depend on anything, so only its output can be a cache's key."""
    return guards.is_extended or registry.changes_kernels()


def _compile(
    request: CompileRequest,
    target: Target,
    backend: backends.Backend,
    entries: KernelCache,
    is_for_gpu: bool,
    policy: TablePolicy | None,
) -> Compiled:
    interface: abi.Interface | None = None

    def begin_entry(unit: "Unit") -> None:
        nonlocal interface
        interface = replace(unit.interfaces()[0], exceptions=guards.exceptions)
        if not is_extended(guards):
            entries.begin(interface, guards, unit.uses_libdevice)
            if is_for_gpu and not was_cached(request[0]):
                store.write(_mark(request[0]), b"")
        # Once the IR is garbage one collection frees it, while LLVM works.
        del unit.module
        pause.close()

    backends.LLVMLITE.warm_up(target)
    with ExitStack() as pause:
        pause.enter_context(gc_paused())
        module, guards = to_mir([request], False, policy)
        from tenorite import pipeline

        unit = pipeline.Unit(module, target, backend, while_llvm_runs=begin_entry, guards=guards)
        del module
        dump = dumps.Dump(request[0].__name__) if dumps.are_wanted() else None
        for stage in pipeline.run(unit):
            if dump:
                dump.write(stage.file, unit.dump())
            elif stage.name == "llvm-ir":
                unit.text = _ptx_kept(unit) if is_extended(guards) else pipeline.ptx_of(unit)
                break
        if interface is None:
            begin_entry(unit)
    assert interface is not None
    return Compiled(unit.dump(), interface, guards)


def _ptx_kept(unit: "Unit") -> str:
    from tenorite.pipeline import ptx_of

    libdevice = unit.uses_libdevice and toolchain.libdevice()
    tools = toolchain.compiler(), unit.backend.identity, libdevice
    key = tools, unit.target, unit.ptx_version, unit.dump()
    return store.get_or_create("ptx", key, lambda: ptx_of(unit).encode()).decode()


def _assembled(compiled: Compiled, assembler: Assembler) -> bytes:
    if is_extended(compiled.guards) and not compiled.guards.externals:
        return store.get_or_create(
            "cubin", (assembler.name, compiled.ptx), lambda: assembler.run(compiled)
        )
    return assembler.run(compiled)
