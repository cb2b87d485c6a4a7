"""The stages of compilation, in order. The JIT, the CLI and the tests all run this list."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenorite import abi, registry
from tenorite.abi import manifest
from tenorite.analysis.verify import verify
from tenorite.capture.guards import Guards
from tenorite.codegen.export import export
from tenorite.codegen.nvptx import backends
from tenorite.codegen.nvptx.requirements import ptx_version
from tenorite.codegen.nvptx.targets import LIBDEVICE_PREFIX, TRIPLE, Target
from tenorite.codegen.nvptx.wgmma_liveness import KeepWgmmaOperandsLive
from tenorite.dialects import llvm, mir
from tenorite.dialects.text import to_text
from tenorite.errors import CompileError, CompilerCrash
from tenorite.ir import header
from tenorite.ir.builder import UNIT, attribute
from tenorite.ir.function_ops import functions
from tenorite.ir.locations import error_at
from tenorite.passes.checks import CheckOverflow, HoistChecks, MergeChecks, RemoveChecks
from tenorite.passes.inline import Inline
from tenorite.passes.insert_polls import InsertPolls
from tenorite.passes.lower import Lower
from tenorite.passes.lower.kernel_metadata import interface_of
from tenorite.passes.mem2reg import Mem2Reg
from tenorite.passes.narrow import Narrow
from tenorite.passes.simplify import Simplify
from tenorite.passes.user import runner
from tenorite.passes.user.rewrite import Compilation, LowerDialects
from tenorite.types.core import ArrayType, Scalar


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
    while_llvm_runs: Callable[["Unit"], None] | None = None
    """It runs once the module is lowered, while LLVM optimises."""
    guards: Guards = field(default_factory=Guards)
    """The frontend's, to which users' rules may add."""
    after_pass: Callable[[ModulePass, ModuleOp], None] | None = None

    def copy(self) -> "Unit":
        return Unit(self.module.clone(), self.target, self.backend, guards=self.guards)

    def dump(self, locations: bool = True) -> str:
        return to_text(self.module, locations) if self.text is None else self.text

    @property
    def uses_libdevice(self) -> bool:
        """Once it is lowered."""
        declared = (op for op in self.module.ops if isinstance(op, llvm.FuncOp))
        return any(op.symbol.startswith(LIBDEVICE_PREFIX) for op in declared)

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

    @property
    def file(self) -> str:
        return f"{STAGES.index(self)}-{self.name}{self.suffix}"


def _export(unit: Unit) -> str:
    unit.ptx_version = ptx_version(unit.module, unit.target)
    return export(unit.module, TRIPLE, unit.target.sm)


def _chore(unit: Unit) -> backends.OverlappedWork:
    return unit.while_llvm_runs and partial(unit.while_llvm_runs, unit)


def _optimise(unit: Unit) -> str:
    return backends.LLVMLITE.optimise(unit.dump(), unit.target, unit.ptx_version, _chore(unit))


def _assemble(unit: Unit) -> str:
    return unit.backend.assemble(unit.dump(), unit.target, unit.ptx_version)


def ptx_of(unit: Unit) -> str:
    """From the llvm-ir stage, with no pause at the next: that saves a trip to LLVM's process."""
    if unit.backend is backends.LLVMLITE:
        return backends.LLVMLITE.compile(unit.dump(), unit.target, unit.ptx_version, _chore(unit))
    return unit.backend.assemble(_optimise(unit), unit.target, unit.ptx_version)


_OPTIMISATIONS = (
    *(Inline(), LowerDialects(), CheckOverflow(), Simplify()),
    *(RemoveChecks(), HoistChecks(), MergeChecks(), InsertPolls()),
    *(KeepWgmmaOperandsLive(), Narrow()),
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
OWN_PASSES = [each for stage in STAGES for each in stage.passes]


def passes() -> dict[str, ModulePass]:
    """Ours and users', by name."""
    return {each.name: each for each in (*OWN_PASSES, *(one._item for one in registry.passes()))}


def scheduled(stage: Stage) -> Iterator[ModulePass]:
    """A stage's passes, with users' at their points."""
    added = registry.passes()
    for own in stage.passes:
        yield from (each._item for each in added if each._point == ("before", own.name))
        yield own
        yield from (each._item for each in added if each._point == ("after", own.name))


def apply(pass_: ModulePass, ctx: Compilation, module: ModuleOp) -> None:
    if any(pass_ is each for each in OWN_PASSES):
        pass_.apply(ctx, module)
    else:
        runner.apply(pass_, ctx, module)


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
    ctx = Compilation(unit.guards)
    for done, stage in enumerate(stages_from(unit.module)):
        if stage.translate:
            unit.text = stage.translate(unit)
        else:
            for each in scheduled(stage) if done else ():
                apply(each, ctx, unit.module)
                if unit.after_pass:
                    unit.after_pass(each, unit.module)
            header.stamp(unit.module, stage.name, unit.target.name)
            if unit.verify:
                verify_own(unit.module, f"the {stage.name} stage")
        yield stage


def lower(module: ModuleOp, ctx: Compilation | None = None) -> ModuleOp:
    """Take a fresh module through the stages that need no target, in place.

    With no `ctx` it is not a user's kernel, and users' passes leave it alone.
    """
    for stage in STAGES:
        for each in scheduled(stage) if ctx else stage.passes:
            apply(each, ctx or Compilation(), module)
    return module


def timed(make_unit: Callable[[], Unit]) -> dict[str, float]:
    """Each stage's seconds, with no verifier, as for a launch. The tools should be loaded."""
    seconds, start = {}, time.perf_counter()
    unit = make_unit()
    unit.verify = False
    for stage in run(unit):
        seconds[stage.name] = (now := time.perf_counter()) - start
        start = now
    return seconds


def add_line_tables(module: ModuleOp) -> None:
    for op in module.ops:
        if isinstance(op, mir.FuncOp) and op.is_kernel:
            op.attributes["lineinfo"] = attribute(True)
        elif isinstance(op, llvm.FuncOp) and op.body.first_block:
            op.attributes[llvm.LINE_TABLE] = UNIT


def manifest_entries(unit: Unit) -> Callable[[], list[manifest.Entry]]:
    """Call this before a run, as lowering forgets the arguments; and its result afterwards."""
    if any(isinstance(op, llvm.FuncOp) for op in unit.module.ops):
        raise CompileError("the llvm stage is too late for a manifest", "name an earlier one")
    stated = {
        each.symbol: (tuple(_arguments(each)), each.options.block, each.has_small_grid)
        for each in mir.kernels(unit.module)
    }
    return lambda: [manifest.Entry(each, *stated[each.symbol]) for each in unit.interfaces()]


def _arguments(kernel: mir.FuncOp) -> Iterator[manifest.Argument]:
    for at, (value, facts) in enumerate(zip(kernel.entry.args, kernel.facts, strict=True)):
        of = mir.decode(value.type)
        assert isinstance(of, Scalar | ArrayType)
        yield manifest.Argument(value.name_hint or str(at), of, facts)


def verify_own(module: ModuleOp, maker: str) -> None:
    try:
        verify(module)
    except CompileError as error:
        crash = CompilerCrash(f"{maker} made invalid IR: {error.message}")
        raise crash.at(*filter(None, [error.location, *error.calls])) from None


def finish(unit: Unit) -> Unit:
    for _ in run(unit):
        pass
    return unit
