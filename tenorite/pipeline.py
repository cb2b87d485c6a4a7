"""The stages of compilation, in order. The JIT, the CLI and the tests all run this list."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenorite import abi
from tenorite.codegen import backends, workarounds
from tenorite.codegen.export import export
from tenorite.codegen.requirements import ptx_version
from tenorite.codegen.targets import TRIPLE, Target
from tenorite.dialects import header, llvm
from tenorite.dialects.locations import error_at
from tenorite.dialects.structure import functions
from tenorite.dialects.syntax import to_text
from tenorite.errors import CompileError
from tenorite.passes.checks import HoistChecks, MergeChecks, RemoveChecks
from tenorite.passes.inline import Inline
from tenorite.passes.lower import Lower
from tenorite.passes.lower.interface import interface_of
from tenorite.passes.mem2reg import Mem2Reg
from tenorite.passes.narrow import Narrow
from tenorite.passes.poll import InsertPolls
from tenorite.passes.products import KeepFactors
from tenorite.passes.simplify import Simplify
from tenorite.passes.verify import verify


@dataclass
class Unit:
    """A module on its way to PTX."""

    module: ModuleOp
    target: Target
    backend: backends.Backend = field(default_factory=backends.backend)
    verify: bool = False
    """Verify the module after each stage. It is too slow for the JIT."""
    text: str | None = None
    """The latest stage's output, once that is no longer a module."""
    ptx_version: int = 0
    meanwhile: Callable[["Unit"], None] | None = None
    """It runs once the module is lowered, while LLVM optimises."""

    def dump(self, locations: bool = True) -> str:
        return to_text(self.module, locations) if self.text is None else self.text

    @property
    def uses_libdevice(self) -> bool:
        """Once it is lowered: that is where functions with no body come from."""
        return any(
            isinstance(op, llvm.FuncOp) and not op.body.first_block for op in self.module.ops
        )

    def interfaces(self) -> list[abi.Interface]:
        return [
            interface_of(each) for each in functions(self.module, llvm.FuncOp) if each.is_kernel
        ]


@dataclass(frozen=True)
class Stage:
    name: str
    suffix: str
    passes: Sequence[ModulePass] = ()
    translate: Callable[[Unit], str] | None = None
    """For a stage that holds text and not a module."""


def _export(unit: Unit) -> str:
    unit.ptx_version = ptx_version(unit.module, unit.target)
    return export(unit.module, TRIPLE, unit.target.sm)


def _optimise(unit: Unit) -> str:
    chore = unit.meanwhile and partial(unit.meanwhile, unit)
    optimised = backends.LLVMLITE.optimise(unit.dump(), unit.target, unit.ptx_version, chore)
    return workarounds.mask_guarded_shifts(optimised)


def _assemble(unit: Unit) -> str:
    ptx = unit.backend.assemble(unit.dump(), unit.target, unit.ptx_version)
    ptx = workarounds.mask_narrow_stores(workarounds.widen_negations(ptx))
    return workarounds.join_bit_tests(ptx)


_OPTIMISATIONS = (
    *(Inline(), Simplify(), RemoveChecks(), HoistChecks(), MergeChecks()),
    *(InsertPolls(), KeepFactors(), Narrow()),
)  # fmt: skip
STAGES = (
    Stage("mir", ".mlir"),
    Stage("mem2reg", ".mlir", [Mem2Reg()]),
    Stage("opt", ".mlir", _OPTIMISATIONS),
    Stage("llvm", ".mlir", [Lower()]),
    Stage("llvm-ir", ".ll", translate=_export),
    Stage("llvm-opt", ".ll", translate=_optimise),
    Stage("ptx", ".ptx", translate=_assemble),
)
PASSES = {each.name: type(each) for stage in STAGES for each in stage.passes}


def stages_from(module: ModuleOp) -> Sequence[Stage]:
    """The stage that a module says it is at, and those after it."""
    names = [stage.name for stage in STAGES if stage.translate is None]
    if (name := header.read(module, header.STAGE) or names[0]) not in names:
        raise error_at(
            module, f"unknown stage '{name}'", f"a module is at one of {', '.join(names)}"
        )
    return STAGES[names.index(name) :]


def run(unit: Unit) -> Iterator[Stage]:
    """Take a unit through the pipeline, pausing at the stage it is at and after each later one."""
    for done, stage in enumerate(stages_from(unit.module)):
        if stage.translate:
            unit.text = stage.translate(unit)
        else:
            for each in stage.passes if done else ():
                each.apply(Context(), unit.module)
            header.stamp(unit.module, stage.name, unit.target.name)
            if unit.verify:
                _verify(unit.module, stage)
        yield stage


def lower(module: ModuleOp) -> ModuleOp:
    """Take a fresh module through the stages that need no target, in place."""
    for stage in STAGES:
        for each in stage.passes:
            each.apply(Context(), module)
    return module


def _verify(module: ModuleOp, stage: Stage) -> None:
    try:
        verify(module)
    except CompileError as error:
        error.hint = f"the {stage.name} stage made invalid IR; this is a bug in Tenorite"
        raise


def finish(unit: Unit) -> Unit:
    for _ in run(unit):
        pass
    return unit
