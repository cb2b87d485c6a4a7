"""The process that runs LLVM, so that an abort in LLVM does not end the user's process.

`worker_pool.py` starts it. Each line on stdin is a JSON request: an action's name, then its
arguments. Every request except `warm_up` is answered by one line on stdout.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from tenorite.codegen import host_target
from tenorite.codegen.nvptx import libdevice, peepholes
from tenorite.codegen.nvptx.targets import (
    GVN_OF_LOADS,
    LIBDEVICE_PREFIX,
    LLVM_FLAGS,
    QUADRATIC_PASSES,
    TRIPLE,
    has_huge_function,
    is_debug_ir,
    must_unroll,
)
from tenorite.errors import TenoriteError


@cache
def _machine(arch: str, ptx: int, level: int = 3) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=arch, features=f"+ptx{ptx}", opt=level)


_host_machine = cache(host_target.target_machine)


def _parse(text: str, machine: llvm.TargetMachine, context: llvm.ContextRef) -> llvm.ModuleRef:
    """Parse a module. Its constants and metadata stay in the context until that is closed."""
    if must_unroll(text):
        text = peepholes.mark_back_edges(text)
    module = llvm.parse_assembly(text, context)
    module.name = "tenorite"
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    try:
        module.verify()
    except RuntimeError:
        module.close()  # closing it after its context would crash
        raise
    return module


@contextmanager
def _disposing(manager: llvm.ModulePassManager) -> Iterator[llvm.ModulePassManager]:
    """Free a pass manager on exit.

    llvmlite's `close` inherits an empty `_dispose`, and leaks it.
    """
    try:
        yield manager
    finally:
        NewPassManager._dispose(manager)
        manager.detach()


def _run_passes(
    module: llvm.ModuleRef,
    machine: llvm.TargetMachine,
    level: int,
    for_gpu: bool,
    debug: bool = False,
) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = for_gpu
    # Running one pass manager twice aborts, so each module gets its own.
    with llvm.create_pass_builder(machine, tuning) as builder:
        with _disposing(builder.getModulePassManager()) as manager:
            if debug:  # the rest would remove the variables' memory
                manager.add_global_dead_code_eliminate_pass()
            elif level == 0:  # these take linear time, and ptxas makes up for most of the rest
                manager.add_sccp_pass()
                manager.add_sroa_pass()
                manager.add_simplify_cfg_pass()
                manager.add_aggressive_dce_pass()
                manager.add_global_dead_code_eliminate_pass()
            manager.run(module, builder)


def optimise(text: str, arch: str, ptx: int) -> str:
    """Link libdevice into a module and run LLVM's optimiser.

    `ptx` is the PTX version, times ten.
    """
    machine = _machine(arch, ptx)
    if LIBDEVICE_PREFIX in text:
        text = libdevice.define_short_functions(text)
    with llvm.create_context() as context, _parse(text, machine, context) as module:
        if LIBDEVICE_PREFIX in text:
            libdevice.link(module, context)
        debug = is_debug_ir(text)
        level = 0 if debug or (has_huge_function(text) and not must_unroll(text)) else 3
        _run_passes(module, machine, level, for_gpu=True, debug=debug)
        return peepholes.mask_guarded_shifts(str(module))


def for_host(host: list[Any], first: str, *rest: str) -> str:
    """Link and compile modules for the `Host` with these fields. Return an object file, in hex."""
    _skip_quadratic_passes(False)
    level = 0 if has_huge_function(first) else 2
    machine = _host_machine(host_target.Host(*host), level)
    with llvm.create_context() as context, _parse(first, machine, context) as module:
        for text in rest:
            module.link_in(_parse(text, machine, context))
        _run_passes(module, machine, level, for_gpu=False)
        return bytes(machine.emit_object(module)).hex()


@lru_cache(maxsize=1)  # LLVM's option parser is slow, so it is called only on a change
def _skip_quadratic_passes(skip: bool) -> None:
    for name in QUADRATIC_PASSES:
        llvm.set_option("", f"--disable-{name}={int(skip)}")


def assemble(text: str, arch: str, ptx: int) -> str:
    _skip_quadratic_passes(is_huge := has_huge_function(text))
    debug = is_debug_ir(text)
    machine = _machine(arch, ptx, 0 if debug else 2 if is_huge else 3)
    # Only the comments of verbose output say through which calls a line was inlined.
    machine.set_asm_verbosity("inlinedAt:" in text and not debug)

    def emit(ir: str) -> str:
        with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
            return str(machine.emit_assembly(module))

    llvm.set_option("", f"{GVN_OF_LOADS}=0")
    try:
        return peepholes.emit_with_peepholes(text, emit)
    finally:
        llvm.set_option("", f"{GVN_OF_LOADS}=1")


def compile(text: str, arch: str, ptx: int) -> str:
    return assemble(optimise(text, arch, ptx), arch, ptx)


_WARM_UP_KERNEL = """
define ptx_kernel void @sample(ptr addrspace(1) %array, i64 %size) {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %index = zext i32 %thread to i64
  %inside = icmp slt i64 %index, %size
  br i1 %inside, label %then, label %end
then:
  %at = getelementptr inbounds float, ptr addrspace(1) %array, i64 %index
  %old = load float, ptr addrspace(1) %at
  %new = fadd contract float %old, 1.0
  store float %new, ptr addrspace(1) %at
  br label %end
end:
  ret void
}
"""


_ACTIONS: dict[str, Callable[..., str]] = {
    action.__name__: action for action in (optimise, assemble, compile, for_host)
}


def serve() -> None:
    # Whatever LLVM prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for flag in LLVM_FLAGS:
        llvm.set_option("", flag)
    for line in sys.stdin:
        action, *arguments = json.loads(line)
        if action == "warm_up":
            compile(_WARM_UP_KERNEL, *arguments)
            continue
        try:
            reply = ["text", _ACTIONS[action](*arguments)]
        except TenoriteError as error:
            reply = [type(error).__name__, str(error)]
        except RuntimeError as error:
            reply = ["CompilerCrash", f"LLVM rejected the module: {error}"]
        replies.write(f"{json.dumps(reply)}\n")
        replies.flush()
