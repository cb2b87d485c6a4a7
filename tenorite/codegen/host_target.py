"""The machine that the simulator's code is compiled for, and how that code is linked there."""

import sys
from typing import NamedTuple

import llvmlite.binding as llvm


class Host(NamedTuple):
    triple: str
    cpu: str
    features: str
    has_jitlink: bool
    """Whether LLVM's newer linker is there. Without it, RuntimeDyld links the code."""


def this_host() -> Host:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask on every system; the CPU's name implies the usual ones
        features = llvm.FeatureMap()
    # x86's instructions for bf16 flush subnormal numbers to zero.
    features.update({name: False for name in ("avx512bf16", "avxneconvert") if name in features})
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    return Host(triple, cpu, features.flatten(), has_jitlink=sys.platform != "win32")


def target_machine(host: Host, level: int) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(host.triple)
    if host.has_jitlink:
        return target.create_target_machine(host.cpu, host.features, level, "pic", "small")
    # RuntimeDyld may put sections far apart. On Windows this code model also makes llvmlite emit
    # ELF, which RuntimeDyld can place anywhere.
    return target.create_target_machine(host.cpu, host.features, level, "static", "jitdefault")
