"""Thread block clusters, whose blocks run together and can access one another's shared memory."""

from tenorite.dialects.nvvm.spec import define

ClusterRegisterOp = define(
    "read.cluster",
    "Reads the block's rank in its cluster, or the number of blocks in the cluster.",
    result="u32",
    modifiers={"register": ["ctarank", "nctarank"]},
    intrinsic="llvm.nvvm.read.ptx.sreg.cluster.{register}",
    effects="none",
    min_sm=90,
    min_ptx=78,
)
ClusterBarrierOp = define(
    "barrier.cluster",
    "Waits for the cluster's threads that have not exited.",
    ptx="barrier.cluster.arrive; barrier.cluster.wait;",
    convergent=True,
    effects="memory",
    min_sm=90,
    min_ptx=78,
)
PeerOp = define(
    "mapa",
    "Maps a shared address to the same address in the cluster's block of a given rank.",
    operands=("shared", "u32"),
    result="generic",
    ptx="{{ .reg .b64 near; cvt.u64.u32 near, $1; cvta.shared.u64 near, near; "
    "mapa.u64 $0, near, $2; }}",
    trap_on_failure=True,
    min_sm=90,
    min_ptx=78,
)
