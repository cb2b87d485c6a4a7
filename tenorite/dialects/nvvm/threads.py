"""Special registers, barriers, warp operations, a thread's end and the special function unit."""

from tenorite import abi
from tenorite.dialects.nvvm.spec import OpSpec, Variant, define

_REGISTERS = [f"{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]

ReadRegisterOp = define(
    OpSpec(
        "read.ptx.sreg",
        "Reads a special register.",
        result="u32",
        modifiers={"register": [*_REGISTERS, "laneid"]},
        intrinsic="llvm.nvvm.read.ptx.sreg.{register}",
        effects="none",
    )
)
DynamicSharedSizeOp = define(
    OpSpec(
        "dynamic_smem_size",
        "Gives the bytes of dynamic shared memory that the launch has.",
        result="u32",
        ptx="mov.u32 $0, %dynamic_smem_size;",
        effects="none",
    )
)
BarrierOp = define(
    OpSpec(
        "barrier",
        "Waits at a numbered barrier for the block's threads that have not exited.",
        operands=("u32",),
        intrinsic="llvm.nvvm.barrier.cta.sync.aligned.all",
        convergent=True,
        effects="memory",
    )
)
NamedBarrierOp = define(
    OpSpec(
        "bar",
        "Arrives at a numbered barrier for so many threads; `sync` also waits there.",
        operands=("u32", "u32"),
        modifiers={"action": ["sync", "arrive"]},
        ptx="bar.{action} $0, $1;",
        convergent=True,
        effects="memory",
        trap_on_failure=True,
    )
)
WarpSyncOp = define(
    OpSpec(
        "bar.warp.sync",
        "Waits for the lanes of a mask, and orders their memory accesses.",
        operands=("b32",),
        intrinsic="llvm.nvvm.bar.warp.sync",
        convergent=True,
        effects="memory",
    )
)
ShuffleOp = define(
    OpSpec(
        "shfl.sync",
        "Reads another lane's value. Takes the mask, the value, a lane or offset, and a clamp.",
        operands=("b32", "b32", "b32", "b32"),
        result="b32",
        modifiers={"mode": ["idx", "up", "down", "bfly"]},
        intrinsic="llvm.nvvm.shfl.sync.{mode}.i32",
        convergent=True,
    )
)
VoteOp = define(
    OpSpec(
        "vote.sync",
        "Reduces a predicate over the lanes of a mask.",
        operands=("b32", "pred"),
        result="pred",
        modifiers={"mode": ["any", "all"]},
        intrinsic="llvm.nvvm.vote.{mode}.sync",
        convergent=True,
    )
)
BallotOp = define(
    OpSpec(
        "vote.ballot.sync",
        "Gives a bit for each lane of a mask whose predicate is true.",
        operands=("b32", "pred"),
        result="b32",
        intrinsic="llvm.nvvm.vote.ballot.sync",
        convergent=True,
    )
)
MatchOp = define(
    OpSpec(
        "match.any.sync",
        "Gives a bit for each lane of a mask that has this lane's value.",
        operands=("b32", "{type}"),
        result="b32",
        modifiers={"type": ["b32", "b64"]},
        ptx="match.any.sync.{type} $0, $2, $1;",
        convergent=True,
    )
)
ActiveMaskOp = define(
    OpSpec(
        "activemask",
        "Gives a bit for each lane that runs this instruction together with the caller.",
        result="b32",
        ptx="activemask.b32 $0;",
        convergent=True,
    )
)
ExitOp = define(OpSpec("exit", "Ends the thread.", intrinsic="llvm.nvvm.exit", effects="memory"))
_PLACES = (("ctaid", abi.BLOCK_OFFSET), ("tid", abi.THREAD_OFFSET))
_GIVE_WAY = {
    "exit": "setp.ne.u64 p, held, 0; @p exit;",
    # The thread that has taken this record will trap, once it has filled it.
    "trap": "setp.eq.u64 p, held, $0; @p exit; setp.ne.u64 p, held, 0; @p trap;",
}
_CLAIM = (
    "{{ .reg .pred p; .reg .b64 claim, held; .reg .b32 word;",
    "setp.eq.u64 p, $0, 0; @p trap;",
    "ld.global.b64 claim, [$0];",
    # Reading first spares the bus an atomic from each of a million failing threads.
    "ld.relaxed.gpu.global.b64 held, [claim]; {give_way}",
    "atom.relaxed.gpu.global.cas.b64 held, [claim], 0, $0; {give_way}",
    f"st.global.b32 [$0+{abi.CHECK_OFFSET}], $1;",
    *(
        f"mov.u32 word, %{name}.{axis}; st.global.b32 [$0+{start + 4 * at}], word;"
        for name, start in _PLACES
        for at, axis in enumerate("xyz")
    ),
    "}}",
)


def _claim(ending: str) -> Variant:
    return Variant(" ".join(_CLAIM).format(give_way=_GIVE_WAY[ending]), ("global", "b32"))


# As one op, since it is in nearly every kernel and LLVM can do nothing for it.
ClaimOp = define(
    OpSpec(
        "claim_record",
        "Takes the error record for a check's number, and notes the thread; or ends the thread.",
        modifiers={"ending": [*_GIVE_WAY]},
        build_variant=_claim,
        effects="memory",
    )
)
TrapOp = define(
    OpSpec("trap", "Aborts the launch, and the context with it.", ptx="trap;", effects="memory")
)
Exp2Op = define(
    OpSpec(
        "ex2.approx",
        "Approximates a power of two, and flushes subnormal numbers to zero.",
        ("f32",),
        "f32",
        ptx="ex2.approx.ftz.f32 $0, $1;",
        effects="none",
    )
)
