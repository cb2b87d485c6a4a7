"""The runtime's one door to the compiler, which is slow to import and so loads late."""

from collections.abc import Iterable
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple

from tenorite import abi
from tenorite.codegen import backends
from tenorite.codegen.targets import Target
from tenorite.errors import CompileError
from tenorite.frontend.observations import Observations
from tenorite.lang.options import Options
from tenorite.lang.types import Specialisation

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

Request = tuple[FunctionType, Specialisation, Options]


class Compiled(NamedTuple):
    ptx: str
    interface: abi.Interface
    observed: Observations


def to_mir(requests: Iterable[Request], simulated: bool = False) -> tuple["ModuleOp", Observations]:
    backends.LLVMLITE.start()  # it loads LLVM while we load xDSL
    from tenorite.frontend.program import Program

    program = Program(simulated=simulated)
    for request in requests:
        try:
            program.add_kernel(*request)
        except CompileError as error:
            # It has its own place and chain of calls; the compiler's frames would bury them.
            raise error.with_traceback(None) from error.__cause__
    return program.module(), program.observed


def compile_kernel(
    function: FunctionType, given: Specialisation, options: Options, target: Target
) -> Compiled:
    module, observed = to_mir([(function, given, options)])
    from tenorite import pipeline

    unit = pipeline.finish(pipeline.Unit(module, target))
    interface = replace(unit.interfaces()[0], exceptions=observed.exceptions)
    return Compiled(unit.dump(), interface, observed)
