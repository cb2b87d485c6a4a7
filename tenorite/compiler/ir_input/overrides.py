"""Changes the options of kernels that are IR already, where no earlier stage has used them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from tenorite.dialects import llvm, mir
from tenorite.errors import CompileError
from tenorite.ir import header
from tenorite.ir.builder import UNIT, attribute
from tenorite.pipeline import COMMON_STAGES, stages_from, with_optional_stages
from tenorite.types.options import TILE_ONLY_OPTIONS

_MIR_STAGES = tuple(stage.name for stage in with_optional_stages(COMMON_STAGES))


def _up_to(stage: str) -> tuple[str, ...]:
    return _MIR_STAGES[: _MIR_STAGES.index(stage) + 1]


_OPEN_STAGES = {
    "block": _up_to("tile"),
    "warps": _up_to("tile"),
    "stages": _up_to("tile-layout"),
    "producer": _up_to("tile-layout"),
    "cluster": _up_to("tile-layout"),
    "tf32": _up_to("differentiate"),
    "max_sm": _up_to("differentiate"),
    "fastmath": _MIR_STAGES,
    "fma": _MIR_STAGES,
    "early_launch": _MIR_STAGES,
    "lineinfo": _MIR_STAGES,
    "max_registers": _MIR_STAGES,
}
"""The stages at which each option can still change. Any other option needs the Python source."""


def override_options(module: ModuleOp, overrides: Mapping[str, Any]) -> None:
    stage = header.read(module, header.STAGE) or "mir"
    if stage in _MIR_STAGES[1:-1] and header.read(module, header.NEXT_PASS):
        stage = stages_from(module)[1].name  # some of its passes have run
    kernels = mir.kernels(module)
    if kernels and not any(kernel.is_tile_kernel for kernel in kernels):
        for name in filter(overrides.__contains__, TILE_ONLY_OPTIONS):
            raise CompileError(f"{name} is an option of tile kernels, but the input has none")
    for function in kernels:
        options = function.options
        changes = {name: value for name, value in overrides.items() if hasattr(options, name)}
        for name, value in changes.items():
            old = getattr(options, name)
            is_new_promise = name == "block" and old is None
            if value != old and not is_new_promise and stage not in _OPEN_STAGES.get(name, ()):
                raise too_late(name, stage)
        function.set_options(replace(options, **changes))
    for op in module.ops:
        if isinstance(op, llvm.FuncOp) and op.body.first_block:
            _override_lowered(op, overrides)


def _override_lowered(function: llvm.FuncOp, overrides: Mapping[str, Any]) -> None:
    for name, value in overrides.items():
        key = {"lineinfo": llvm.LINE_TABLE, "max_registers": llvm.MAX_REGISTERS}.get(name)
        if key is None:
            raise too_late(name, "llvm")
        if not value:
            function.attributes.pop(key, None)
        elif value is True or function.is_kernel:
            function.attributes[key] = UNIT if value is True else attribute(value)


def too_late(option: str, stage: str) -> CompileError:
    earlier = " or the IR of an earlier stage" * (option in _OPEN_STAGES)
    return CompileError(
        f"the {stage} stage is too late to change the option {option}",
        f"compile from the Python file{earlier}",
    )
