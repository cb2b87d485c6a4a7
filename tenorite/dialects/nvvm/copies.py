"""Asynchronous copies, and the barriers in shared memory that they report to."""

from tenorite.dialects.nvvm.spec import OpSpec, Variant, define, numbers

_PENDING = {"pending": numbers(range(8))}
_RANKS = {"rank": numbers(range(2, 6))}
_SCOPES = {"scope": ["cta", "cluster"]}


def _ampere(name: str, summary: str, *operands: str, min_ptx: int = 70, **rest: object) -> OpSpec:
    return OpSpec(name, summary, operands, effects="memory", min_sm=80, min_ptx=min_ptx, **rest)  # type: ignore[arg-type]


def _hopper(name: str, summary: str, *operands: str, **rest: object) -> OpSpec:
    return OpSpec(name, summary, operands, effects="memory", min_sm=90, min_ptx=80, **rest)  # type: ignore[arg-type]


def _copy(size: str) -> Variant:
    # Only the widest can go past the L1 cache.
    text = f"cp.async.{'cg' if size == '16' else 'ca'}.shared.global [$0], [$1], {size}, $2;"
    return Variant(text, ("shared", "global", "u32"))


CopyOp = define(
    _ampere(
        "cp.async",
        "Starts a copy to shared memory. Past the number of bytes in its last operand, of zeros.",
        modifiers={"size": numbers((4, 8, 16))},
        build_variant=_copy,
    )
)
CopyOrClearOp = define(
    _ampere(
        "cp.async.if",
        "Starts a copy of 16 bytes; or, if its last operand is false, of zeros. It is cheaper.",
        *("shared", "global", "pred"),
        ptx="cp.async.cg.shared.global.L2::256B [$0], [$1], 16, !$2;",
        min_ptx=75,
    )
)
CopyCommitOp = define(
    _ampere(
        "cp.async.commit_group",
        "Makes a group of the copies that the thread has started.",
        ptx="cp.async.commit_group;",
    )
)
CopyWaitOp = define(
    _ampere(
        "cp.async.wait_group",
        "Waits for all but the thread's latest groups of copies.",
        modifiers=_PENDING,
        ptx="cp.async.wait_group {pending};",
    )
)
PrefetchOp = define(
    OpSpec(
        "prefetch",
        "Starts to bring an address's line into the L2 cache.",
        ("global",),
        ptx="prefetch.global.L2 [$0];",
    )
)

_INIT = "mbarrier.init.shared.b64 [$0], $1;"
InitBarrierOp = define(
    _ampere(
        "mbarrier.init",
        "Makes a barrier that expects so many arrivals in each phase.",
        *("shared", "u32"),
        ptx=f"{_INIT} fence.proxy.async.shared::cta;",
        before_sm_90=_INIT,
        min_ptx_from_sm_90=80,
    )
)
ArriveOp = define(
    _ampere(
        "mbarrier.arrive",
        "Counts one arrival.",
        "shared",
        ptx="{{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [$0]; }}",
    )
)
TryWaitOp = define(
    _ampere(
        "mbarrier.try_wait",
        "Tells whether the latest phase of that parity is complete. It may wait a while first.",
        *("shared", "u32"),
        result="pred",
        ptx="mbarrier.try_wait.parity.shared.b64 $0, [$1], $2;",
        before_sm_90="mbarrier.test_wait.parity.shared.b64 $0, [$1], $2;",
        min_ptx=71,
        min_ptx_from_sm_90=78,
    )
)
ClusterTryWaitOp = define(
    _hopper(
        "mbarrier.try_wait.cluster",
        "The same, and it acquires what the cluster's other blocks have written.",
        *("shared", "u32"),
        result="pred",
        ptx="mbarrier.try_wait.parity.acquire.cluster.shared.b64 $0, [$1], $2;",
    )
)
ExpectOp = define(
    _hopper(
        "mbarrier.arrive.expect_tx",
        "Counts one arrival, and makes the phase wait for so many more bytes.",
        *("shared", "u32"),
        ptx="mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;",
    )
)
RemoteArriveOp = define(
    _hopper(
        "mbarrier.arrive.cluster",
        "Counts one arrival at the same barrier in the cluster's block of that rank.",
        *("shared", "u32"),
        modifiers=_SCOPES,
        ptx="{{ .reg .b32 far; mapa.shared::cluster.u32 far, $0, $1; "
        "mbarrier.arrive.release.{scope}.shared::cluster.b64 _, [far]; }}",
        trap_on_failure=True,
    )
)
ProxyFenceOp = define(
    _hopper(
        "fence.proxy.async",
        "Lets the copy engine and the tensor cores see the thread's writes to shared memory.",
        ptx="fence.proxy.async.shared::cta;",
    )
)


def _box(tensor: int, rank: str) -> str:
    places = ", ".join(f"${tensor + 1 + axis}" for axis in range(int(rank)))
    return f"[${tensor}, {{{places}}}]"


def _load(rank: str, to: str) -> Variant:
    name = f"cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes"
    operands = "shared", "shared", "generic", *("s32",) * int(rank)
    if to == "own":
        return Variant(f"{name} [$0], {_box(2, rank)}, [$1];", operands)
    text = f"{name}.multicast::cluster [$0], {_box(2, rank)}, [$1], ${len(operands)};"
    return Variant(text, (*operands, "b16"))


def _store(rank: str) -> Variant:
    text = f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group {_box(1, rank)}, [$0];"
    return Variant(text, ("shared", "generic", *("s32",) * int(rank)))


TensorLoadOp = define(
    _hopper(
        "cp.async.bulk.tensor.load",
        "Starts a copy of a box. Takes the target, a barrier, a tensor map, the box's corner from "
        "its last axis on, and for a multicast a mask of blocks.",
        modifiers={**_RANKS, "to": ["own", "multicast"]},
        build_variant=_load,
        trap_on_failure=True,
    )
)
TensorStoreOp = define(
    _hopper(
        "cp.async.bulk.tensor.store",
        "Starts a copy to a box. Takes the source, a tensor map and the box's corner.",
        modifiers=_RANKS,
        build_variant=_store,
        writes=1,
        trap_on_failure=True,
    )
)
StoreCommitOp = define(
    _hopper(
        "cp.async.bulk.commit_group",
        "Makes a group of the copies to boxes that the thread has started.",
        ptx="cp.async.bulk.commit_group;",
    )
)
StoreWaitOp = define(
    _hopper(
        "cp.async.bulk.wait_group",
        "Waits until all but the thread's latest groups are written.",
        modifiers=_PENDING,
        ptx="cp.async.bulk.wait_group {pending};",
    )
)
StoreReadWaitOp = define(
    _hopper(
        "cp.async.bulk.wait_group.read",
        "Waits until all but the thread's latest groups have read their sources.",
        modifiers=_PENDING,
        ptx="cp.async.bulk.wait_group.read {pending};",
    )
)
