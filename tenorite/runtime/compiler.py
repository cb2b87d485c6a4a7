"""The runtime's one door to the compiler, which is slow to import and so loads late."""

import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple

from tenorite import abi
from tenorite.cache import store, toolchain
from tenorite.codegen import backends
from tenorite.codegen.targets import Target
from tenorite.errors import CompileError
from tenorite.frontend.observations import Observations
from tenorite.lang.options import Options
from tenorite.lang.types import Specialisation
from tenorite.runtime.entries import Compiled, Entries

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from tenorite.pipeline import Unit

Request = tuple[FunctionType, Specialisation, Options]


_pauses: list[bool] = []
_pausing = threading.Lock()


@contextmanager
def collector_paused() -> Iterator[None]:
    """IR is many small objects that all stay alive. Collections would walk them again and again."""
    with _pausing:
        _pauses.append(gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _pausing:
            if _pauses.pop() and not _pauses:
                gc.enable()


def load() -> None:
    backends.LLVMLITE.start()  # it loads LLVM while we load xDSL
    with collector_paused():
        import_module("tenorite.frontend.program")
        import_module("tenorite.pipeline")


def _mark(function: FunctionType) -> str:
    code = function.__code__
    place = code.co_filename, code.co_firstlineno, code.co_code, code.co_names
    return f"{store.digest(toolchain.compiler(), *place)}.seen"


def was_cached(function: FunctionType) -> bool:
    """A guess, for when the target and the arguments are not yet known."""
    return store.read(_mark(function)) is not None


def to_mir(requests: Iterable[Request], simulated: bool = False) -> tuple["ModuleOp", Observations]:
    backends.LLVMLITE.start()
    from tenorite.frontend.program import Program

    program = Program(simulated=simulated)
    for request in requests:
        try:
            program.add_kernel(*request)
        except CompileError as error:
            # It has its own place and chain of calls; the compiler's frames would bury them.
            raise error.with_traceback(None) from error.__cause__
    return program.module(), program.observed


class Assembler(NamedTuple):
    """Makes what a driver loads."""

    name: str
    run: Callable[[str, abi.Interface], bytes]


def compile_kernel(
    request: Request,
    target: Target,
    backend: backends.Backend | None = None,
    assembler: Assembler | None = None,
) -> Compiled:
    """From the disk cache, if it is there."""
    backend = backend or backends.backend()
    entries = Entries(*request, target.name, backend.identity, assembler and assembler.name)
    if found := entries.find():
        return found
    interface: abi.Interface | None = None

    def begin_entry(unit: "Unit") -> None:
        nonlocal interface
        interface = replace(unit.interfaces()[0], exceptions=observed.exceptions)
        entries.begin(interface, observed, unit.uses_libdevice)
        if assembler and not was_cached(request[0]):
            store.write(_mark(request[0]), b"")
        # Once the IR is garbage one collection frees it, while LLVM works.
        del unit.module
        pause.close()

    with ExitStack() as pause:
        pause.enter_context(collector_paused())
        module, observed = to_mir([request])
        from tenorite import pipeline

        unit = pipeline.Unit(module, target, backend, meanwhile=begin_entry)
        del module
        ptx = pipeline.finish(unit).dump()
    assert interface is not None
    compiled = Compiled(
        ptx, interface, observed, assembler.run(ptx, interface) if assembler else b""
    )
    entries.finish(compiled)
    return compiled
