"""The process that runs LLVM, so that an abort there does not end the user's.

It reads one JSON request a line from stdin, and answers each with one line on stdout.
"""

import json
import os
import sys
from functools import cache

import llvmlite.binding as llvm

from tenorite.codegen import libdevice
from tenorite.codegen.targets import LLVM_FLAGS, TRIPLE
from tenorite.errors import TenoriteError


@cache
def _machine(arch: str, ptx: int) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=arch, features=f"+ptx{ptx}", opt=3)


def optimise(text: str, arch: str, ptx: int) -> str:
    machine = _machine(arch, ptx)
    with llvm.parse_assembly(text) as module:
        module.name = "tenorite"
        module.data_layout = str(machine.target_data)
        module.verify()
        libdevice.link(module)
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        # Running one pass manager twice aborts, so each module gets its own.
        with llvm.create_pass_builder(machine, tuning) as builder:
            with builder.getModulePassManager() as manager:
                manager.run(module, builder)
        return str(module)


def assemble(text: str, arch: str, ptx: int) -> str:
    with llvm.parse_assembly(text) as module:
        return str(_machine(arch, ptx).emit_assembly(module))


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
        try:
            reply = ["text", {"optimise": optimise, "assemble": assemble}[action](*arguments)]
        except TenoriteError as error:
            reply = [type(error).__name__, str(error)]
        except RuntimeError as error:
            reply = ["CompileError", f"LLVM rejected the module: {error}"]
        print(json.dumps(reply), file=replies, flush=True)
