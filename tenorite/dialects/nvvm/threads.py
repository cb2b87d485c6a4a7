"""Special registers, barriers, warp operations, clocks, thread exit and special functions."""

from tenorite import abi
from tenorite.dialects.nvvm.spec import Variant, define

_REGISTERS = [f"{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]

ReadRegisterOp = define(
    "read.ptx.sreg",
    "Reads a special register.",
    result="u32",
    modifiers={"register": [*_REGISTERS, "laneid"]},
    intrinsic="llvm.nvvm.read.ptx.sreg.{register}",
    effects="none",
)
DynamicSharedSizeOp = define(
    "dynamic_smem_size",
    "Gives the bytes of dynamic shared memory that the launch has.",
    result="u32",
    ptx="mov.u32 $0, %dynamic_smem_size;",
    effects="none",
)
BarrierOp = define(
    "barrier",
    "Waits at a numbered barrier for the block's threads that have not exited.",
    operands=("u32",),
    intrinsic="llvm.nvvm.barrier.cta.sync.aligned.all",
    convergent=True,
    effects="memory",
)
UnalignedBarrierOp = define(
    "barrier.unaligned",
    "Waits as `nvvm.barrier` does, but the threads may wait at different ops of this kind.",
    operands=("u32",),
    intrinsic="llvm.nvvm.barrier.cta.sync.all",
    convergent=True,
    effects="memory",
)
NamedBarrierOp = define(
    "bar",
    "Arrives at a numbered barrier for a given number of threads; `sync` also waits there.",
    operands=("u32", "u32"),
    modifiers={"action": ["sync", "arrive"]},
    ptx="bar.{action} $0, $1;",
    convergent=True,
    effects="memory",
    trap_on_failure=True,
)
PrefetchMapOp = define(
    "prefetch.tensormap",
    "Starts to bring a tensor map into TMA's cache, in a thread whose `tid.x` is 0.",
    operands=("generic",),
    ptx="{{ .reg .pred is_first; .reg .b32 thread; mov.u32 thread, %tid.x; "
    "setp.eq.u32 is_first, thread, 0; @is_first prefetch.tensormap [$0]; }}",
    min_sm=90,
    min_ptx=80,
)
AwaitGridOp = define(
    "griddepcontrol.wait",
    "Waits for the earlier kernel in the stream, and for its writes. It gives an opaque true.",
    result="pred",
    ptx="{{ .reg .b64 grid; griddepcontrol.wait; mov.u64 grid, %gridid; "
    "setp.ne.u64 $0, grid, -1; }}",
    effects="memory",
    min_sm=90,
    min_ptx=78,
)
WarpSyncOp = define(
    "bar.warp.sync",
    "Waits for the lanes of a mask, and orders their memory accesses.",
    operands=("b32",),
    intrinsic="llvm.nvvm.bar.warp.sync",
    convergent=True,
    effects="memory",
)
ShuffleOp = define(
    "shfl.sync",
    "Reads another lane's value. Takes the mask, the value, a lane or offset, and a clamp.",
    operands=("b32", "b32", "b32", "b32"),
    result="b32",
    modifiers={"mode": ["idx", "up", "down", "bfly"]},
    intrinsic="llvm.nvvm.shfl.sync.{mode}.i32",
    convergent=True,
)
VoteOp = define(
    "vote.sync",
    "Reduces a predicate over the lanes of a mask.",
    operands=("b32", "pred"),
    result="pred",
    modifiers={"mode": ["any", "all"]},
    intrinsic="llvm.nvvm.vote.{mode}.sync",
    convergent=True,
)
BallotOp = define(
    "vote.ballot.sync",
    "Gives a bit for each lane of a mask whose predicate is true.",
    operands=("b32", "pred"),
    result="b32",
    intrinsic="llvm.nvvm.vote.ballot.sync",
    convergent=True,
)
MatchOp = define(
    "match.any.sync",
    "Gives a bit for each lane of a mask that has this lane's value.",
    operands=("b32", "{type}"),
    result="b32",
    modifiers={"type": ["b32", "b64"]},
    ptx="match.any.sync.{type} $0, $2, $1;",
    convergent=True,
)
ReduxOp = define(
    "redux.sync",
    "Reduces an integer over the lanes of a mask. Takes the mask and the value.",
    operands=("b32", "b32"),
    result="b32",
    modifiers={
        "update": "add.s32 min.s32 max.s32 min.u32 max.u32 and.b32 or.b32 xor.b32".split(),
    },
    ptx="redux.sync.{update} $0, $2, $1;",
    convergent=True,
    min_sm=80,
    min_ptx=70,
)
ActiveMaskOp = define(
    "activemask",
    "Gives a bit for each lane that runs this instruction together with the caller.",
    result="b32",
    ptx="activemask.b32 $0;",
    convergent=True,
)
ExitOp = define("exit", "Ends the thread.", intrinsic="llvm.nvvm.exit", effects="memory")
_INDEX_FIELDS = (("ctaid", abi.BLOCK_OFFSET), ("tid", abi.THREAD_OFFSET))
# What a thread does when it finds that an error record has been claimed already.
_IF_CLAIMED = {
    "exit": "setp.ne.u64 p, held, 0; @p exit;",
    # If the claim is for this same record, its owner will trap once it has filled it in.
    "trap": "setp.eq.u64 p, held, $0; @p exit; setp.ne.u64 p, held, 0; @p trap;",
}
_CLAIM = (
    "{{ .reg .pred p; .reg .b64 claim, held; .reg .b32 word;",
    "setp.eq.u64 p, $0, 0; @p trap;",
    "ld.global.b64 claim, [$0];",
    # Reading first spares the bus an atomic from each of a million failing threads.
    "ld.relaxed.gpu.global.b64 held, [claim]; {if_claimed}",
    "atom.relaxed.gpu.global.cas.b64 held, [claim], 0, $0; {if_claimed}",
    f"st.global.b32 [$0+{abi.CHECK_OFFSET}], $1;",
    *(
        f"mov.u32 word, %{name}.{axis}; st.global.b32 [$0+{start + 4 * index}], word;"
        for name, start in _INDEX_FIELDS
        for index, axis in enumerate("xyz")
    ),
    "}}",
)


def _claim_variant(ending: str) -> Variant:
    return Variant(" ".join(_CLAIM).format(if_claimed=_IF_CLAIMED[ending]), ("global", "b32"))


# This is a single op because nearly every kernel has it, and LLVM could not optimise it.
ClaimOp = define(
    "claim_record",
    "Claims the error record, and writes the check and thread to it; or ends the thread.",
    modifiers={"ending": [*_IF_CLAIMED]},
    build_variant=_claim_variant,
    effects="memory",
)
TrapOp = define(
    "trap",
    "Aborts the launch, which leaves the CUDA context unusable.",
    ptx="trap;",
    effects="memory",
)
Exp2Op = define(
    "ex2.approx",
    "Approximates a power of two, and flushes subnormal numbers to zero.",
    operands=("f32",),
    result="f32",
    ptx="ex2.approx.ftz.f32 $0, $1;",
    effects="none",
)
TanhOp = define(
    "tanh.approx",
    "Approximates the hyperbolic tangent, with a relative error of at most 2^-11.",
    operands=("f32",),
    result="f32",
    ptx="tanh.approx.f32 $0, $1;",
    effects="none",
    min_ptx=70,
)
ClockOp = define(
    "clock",
    "Reads the multiprocessor's count of cycles, or the device's count of nanoseconds.",
    result="u64",
    modifiers={"counter": ["clock64", "globaltimer"]},
    ptx="mov.u64 $0, %{counter};",
    effects="memory",
)
TimedOp = define(
    "timed",
    "Uses a value and does nothing, so that LLVM computes it first: before a read of a clock, say.",
    operands=("{type}",),
    modifiers={"type": ["b32", "b64"]},
    ptx="// timed $0",
)
OpaqueOp = define(
    "opaque",
    "Copies a value in a way that LLVM cannot see through, so that it shares no work on the copy.",
    operands=("{type}",),
    result="{type}",
    modifiers={"type": ["b32", "b64"]},
    ptx="mov.{type} $0, $1;",
    effects="none",
)
