"""Clusters: blocks that run together, and can reach one another's shared memory."""

from tenorite.dialects.nvvm.spec import OpSpec, define

ClusterRegisterOp = define(
    OpSpec(
        "read.cluster",
        "Reads the block's rank in its cluster, or the number of blocks there.",
        result="u32",
        modifiers={"register": ["ctarank", "nctarank"]},
        intrinsic="llvm.nvvm.read.ptx.sreg.cluster.{register}",
        effects="none",
        min_sm=90,
        min_ptx=78,
    )
)
ClusterBarrierOp = define(
    OpSpec(
        "barrier.cluster",
        "Waits for the cluster's threads that have not exited.",
        ptx="barrier.cluster.arrive; barrier.cluster.wait;",
        convergent=True,
        effects="memory",
        min_sm=90,
        min_ptx=78,
    )
)
PeerOp = define(
    OpSpec(
        "mapa",
        "Gives the same place in the shared memory of the cluster's block of that rank.",
        ("shared", "u32"),
        "generic",
        ptx="{{ .reg .b64 near; cvt.u64.u32 near, $1; cvta.shared.u64 near, near; "
        "mapa.u64 $0, near, $2; }}",
        trap_on_failure=True,
        min_sm=90,
        min_ptx=78,
    )
)
