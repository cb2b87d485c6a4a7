"""The GPU architectures that we compile for."""

from dataclasses import dataclass

from tenorite.errors import CompileError, DriverError

TRIPLE = "nvptx64-nvidia-cuda"
LIBDEVICE_PREFIX = "__nv_"
LLVM_FLAGS = (
    "--nvptx-short-ptr",
    # Without these, libdevice takes approximate roots and quotients.
    "--nvvm-reflect-add=__CUDA_PREC_SQRT=1",
    "--nvvm-reflect-add=__CUDA_PREC_DIV=1",
)
QUADRATIC_PASSES = "lsr", "cgp"
"""Optional passes of the back end, by the names that follow `--disable-`."""
_MOST_BRANCHES = 750


def is_huge(ir: str) -> bool:
    """Then LLVM must do without the passes whose time grows with the square of the size."""
    return any(each.count("\n  br i1 ") > _MOST_BRANCHES for each in ir.split("\ndefine "))


@dataclass(frozen=True)
class Target:
    name: str
    min_ptx: int
    """The oldest PTX that can name it, times ten. Older PTX loads on older drivers."""

    @property
    def sm(self) -> int:
        return int(self.name.removeprefix("sm_").removesuffix("a"))


TARGETS = {
    name: Target(name, min_ptx)
    for name, min_ptx in {
        "sm_75": 63,
        "sm_80": 70,
        "sm_86": 71,
        "sm_87": 74,
        "sm_89": 78,
        "sm_90": 78,
        "sm_90a": 80,
        "sm_100": 86,
        "sm_100a": 86,
        "sm_103": 88,
        "sm_110": 90,
        "sm_120": 87,
    }.items()
}
DEFAULT_ARCH = "sm_80"


def target_named(arch: object) -> Target:
    if not isinstance(arch, str) or arch not in TARGETS:
        raise CompileError(f"unknown arch {arch!r}", f"use one of {', '.join(TARGETS)}")
    return TARGETS[arch]


def target_for(sm: int) -> Target:
    """The newest target that a GPU of this compute capability runs."""
    if sm == 90:  # wgmma needs this one
        return TARGETS["sm_90a"]
    fitting = [each for each in TARGETS.values() if each.sm <= sm and not each.name.endswith("a")]
    if not fitting:
        raise DriverError(f"this GPU is sm_{sm}, but Tenorite needs sm_75 or newer")
    return fitting[-1]
