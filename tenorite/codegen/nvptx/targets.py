"""The GPU architectures that Tenorite compiles for, and LLVM's settings for them."""

from dataclasses import dataclass

from tenorite.errors import CompileError, DriverError

BACKEND_NAME = "nvptx"
TRIPLE = "nvptx64-nvidia-cuda"
LIBDEVICE_PREFIX = "__nv_"
_LOG2 = "call float @llvm.nvvm.lg2.approx.f"
SHORT_FUNCTIONS = {
    "__nv_fast_log2f": [f"%result = {_LOG2}(float %x)"],
    "__nv_fast_logf": [
        f"%log = {_LOG2}(float %x)",
        "%result = fmul float %log, 0x3FE62E4300000000",
    ],
    "__nv_fast_expf": [
        "%power = fmul float %x, 0x3FF7154760000000",
        "%result = call float @llvm.nvvm.ex2.approx.f(float %power)",
    ],
}
"""The bodies of the functions that need no libdevice: one instruction, and a change of base."""
LLVM_FLAGS = (
    "--nvptx-short-ptr",
    # Without these, libdevice takes approximate roots and quotients.
    "--nvvm-reflect-add=__CUDA_PREC_SQRT=1",
    "--nvvm-reflect-add=__CUDA_PREC_DIV=1",
)
QUADRATIC_PASSES = "lsr", "cgp"
"""The back end's optional passes that take quadratic time, as named after `--disable-`."""
GVN_OF_LOADS = "--enable-gvn-memdep"
"""The back end runs GVN twice more. Its search for loads that the optimiser has already removed is
up to half of the back end's time, so this flag turns it off there."""
_MAX_BRANCHES = 750


def has_huge_function(ir: str) -> bool:
    """Whether a function has so many branches that LLVM must skip its quadratic passes."""
    return any(body.count("\n  br i1 ") > _MAX_BRANCHES for body in ir.split("\ndefine "))


def must_unroll(ir: str) -> bool:
    """Whether a loop must be unrolled, for the local arrays that it indexes to be registers."""
    return ir.rfind('!"llvm.loop.unroll.full"') >= 0


def is_debug_ir(ir: str) -> bool:
    """Whether LLVM IR is a debug build, whose stores and order of instructions must be kept."""
    unit = ir.find(" = distinct !DICompileUnit(")
    return unit >= 0 and "emissionKind: FullDebug" in ir[unit : ir.find("\n", unit)]


@dataclass(frozen=True)
class Target:
    name: str
    min_ptx: int
    """The oldest PTX version that has this target, times ten. Older PTX loads on older drivers."""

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
    """Return the newest target that a GPU of this compute capability can run."""
    if sm == 90:  # wgmma needs this one
        return TARGETS["sm_90a"]
    supported = [arch for arch in TARGETS.values() if arch.sm <= sm and not arch.name.endswith("a")]
    if not supported:
        raise DriverError(f"this GPU is sm_{sm}, but Tenorite needs sm_75 or newer")
    return supported[-1]
