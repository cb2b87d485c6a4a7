"""Describes the host CPU that the simulator's code is compiled for, and how that code is linked."""

import sys
from typing import NamedTuple

import llvmlite.binding as llvm


class Host(NamedTuple):
    triple: str
    cpu: str
    features: str
    has_jitlink: bool
    """Whether LLVM's JITLink supports this system. Without it, RuntimeDyld links the code."""


def this_host() -> Host:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # some systems cannot say, but the CPU's name implies the usual ones
        features = llvm.FeatureMap()
    # x86's instructions for bf16 flush subnormal numbers to zero.
    features.update({name: False for name in ("avx512bf16", "avxneconvert") if name in features})
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    return Host(triple, cpu, features.flatten(), has_jitlink=sys.platform != "win32")


def target_machine(host: Host, level: int) -> llvm.TargetMachine:
    # RuntimeDyld may put sections far apart, so it needs the JIT's code model. On Windows that also
    # makes llvmlite emit ELF, which RuntimeDyld can place anywhere.
    models = ("pic", "small") if host.has_jitlink else ("static", "jitdefault")
    target = llvm.Target.from_triple(host.triple)
    return target.create_target_machine(host.cpu, host.features, level, *models)
