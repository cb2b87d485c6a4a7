"""The NVPTX back end, which goes through LLVM IR to PTX."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import ModuleOp

from tenorite.codegen.backend import LLVM_STAGE, Backend, Stage, Unit
from tenorite.codegen.cache_hints import expand_cache_hints
from tenorite.codegen.export import export
from tenorite.codegen.nvptx import backends
from tenorite.codegen.nvptx.conventions import NvptxConventions
from tenorite.codegen.nvptx.ir_header import Header
from tenorite.codegen.nvptx.requirements import ptx_version
from tenorite.codegen.nvptx.targets import BACKEND_NAME, LIBDEVICE_PREFIX, SHORT_FUNCTIONS
from tenorite.codegen.worker_pool import OverlappedWork
from tenorite.dialects import llvm

PTX_VERSION = "ptx_version"
"""The key in `Unit.state` of the PTX version that the module needs, times ten."""


@dataclass(frozen=True)
class NvptxBackend(Backend):
    emitter: backends.PtxEmitter = field(default=backends.LLVMLITE)

    name = BACKEND_NAME

    def stages(self) -> Sequence[Stage]:
        return (
            LLVM_STAGE,
            Stage("llvm-ir", ".ll", translate=_export),
            Stage("llvm-opt", ".ll", translate=_optimise),
            Stage("ptx", ".ptx", translate=self._assemble),
        )

    def _assemble(self, unit: Unit) -> str:
        return self.emitter.assemble(unit.dump(), unit.target, unit.state[PTX_VERSION])

    def compile_to_ptx(self, unit: Unit) -> str:
        """Go from the llvm-ir stage straight to PTX, which saves a round trip to LLVM's process."""
        version = unit.state[PTX_VERSION]
        if self.emitter is backends.LLVMLITE:
            work = _overlapped_work(unit)
            return backends.LLVMLITE.compile(unit.dump(), unit.target, version, work)
        return self.emitter.assemble(_optimise(unit), unit.target, version)


def uses_libdevice(module: ModuleOp) -> bool:
    """Return whether a lowered module calls a function of NVIDIA's math library."""
    declared = {op.symbol for op in module.ops if isinstance(op, llvm.FuncOp)}
    return any(name.startswith(LIBDEVICE_PREFIX) for name in declared - SHORT_FUNCTIONS.keys())


def _export(unit: Unit) -> str:
    module = expand_cache_hints(unit.module, unit.target.sm)
    unit.state[PTX_VERSION] = ptx_version(module, unit.target)
    return _with_header(export(module, NvptxConventions(unit.target.sm)), "llvm-ir", unit)


def _with_header(text: str, stage: str, unit: Unit) -> str:
    return f"{Header(stage, unit.target.name, unit.state[PTX_VERSION])}\n{text}"


def _overlapped_work(unit: Unit) -> OverlappedWork:
    return unit.while_waiting and partial(unit.while_waiting, unit)


def _optimise(unit: Unit) -> str:
    version = unit.state[PTX_VERSION]
    text = backends.LLVMLITE.optimise(unit.dump(), unit.target, version, _overlapped_work(unit))
    return _with_header(text, "llvm-opt", unit)
