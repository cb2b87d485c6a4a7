"""Asynchronous copies (`cp.async` and TMA), and the mbarriers that track their completion."""

from functools import partial

from tenorite.dialects.nvvm.spec import Variant, define, numbers

_PENDING = {"pending": numbers(range(8))}
_RANKS = {"rank": numbers(range(2, 6))}
_SCOPES = {"scope": ["cta", "cluster"]}


_ampere = partial(define, effects="memory", min_sm=80, min_ptx=70)
_hopper = partial(define, effects="memory", min_sm=90, min_ptx=80)


def _copy_variant(size: str) -> Variant:
    # Only a copy of 16 bytes can bypass the L1 cache.
    text = f"cp.async.{'cg' if size == '16' else 'ca'}.shared.global [$0], [$1], {size}, $2;"
    return Variant(text, ("shared", "global", "u32"))


CopyOp = _ampere(
    "cp.async",
    "Starts a copy to shared memory. It reads as many bytes as the last operand, and zero-fills.",
    modifiers={"size": numbers((4, 8, 16))},
    build_variant=_copy_variant,
)
CopyOrClearOp = _ampere(
    "cp.async.if",
    "Starts a cheaper copy of 16 bytes, which writes zeros if the last operand is false.",
    operands=("shared", "global", "pred"),
    ptx="cp.async.cg.shared.global.L2::256B [$0], [$1], 16, !$2;",
    min_ptx=75,
)
CopyCommitOp = _ampere(
    "cp.async.commit_group",
    "Commits the copies that the thread has started, as one group.",
    ptx="cp.async.commit_group;",
)
CopyWaitOp = _ampere(
    "cp.async.wait_group",
    "Waits until at most `pending` of the thread's groups of copies are incomplete.",
    modifiers=_PENDING,
    ptx="cp.async.wait_group {pending};",
)
PrefetchOp = define(
    "prefetch",
    "Starts to bring an address's line into the L2 cache.",
    operands=("global",),
    ptx="prefetch.global.L2 [$0];",
)

_INIT = "mbarrier.init.shared.b64 [$0], $1;"
InitBarrierOp = _ampere(
    "mbarrier.init",
    "Initialises an mbarrier with the number of arrivals that each phase expects.",
    operands=("shared", "u32"),
    ptx=f"{_INIT} fence.proxy.async.shared::cta;",
    before_sm_90=_INIT,
    min_ptx_from_sm_90=80,
)
UnfencedInitOp = _ampere(
    "mbarrier.init.unfenced",
    "Is `mbarrier.init`, but TMA may use the mbarrier only after a `fence.proxy.async`.",
    operands=("shared", "u32"),
    ptx=_INIT,
)
ArriveOp = _ampere(
    "mbarrier.arrive",
    "Arrives at an mbarrier.",
    operands=("shared",),
    ptx="{{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [$0]; }}",
)
TryWaitOp = _ampere(
    "mbarrier.try_wait",
    "Tests whether the latest phase of a given parity is complete. It may wait a while first.",
    operands=("shared", "u32"),
    result="pred",
    ptx="mbarrier.try_wait.parity.shared.b64 $0, [$1], $2;",
    before_sm_90="mbarrier.test_wait.parity.shared.b64 $0, [$1], $2;",
    min_ptx=71,
    min_ptx_from_sm_90=78,
)
ClusterTryWaitOp = _hopper(
    "mbarrier.try_wait.cluster",
    "Is `mbarrier.try_wait`, and also acquires what the cluster's other blocks have written.",
    operands=("shared", "u32"),
    result="pred",
    ptx="mbarrier.try_wait.parity.acquire.cluster.shared.b64 $0, [$1], $2;",
)
ExpectOp = _hopper(
    "mbarrier.arrive.expect_tx",
    "Arrives at an mbarrier, and adds to the number of bytes that the phase waits for.",
    operands=("shared", "u32"),
    ptx="mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;",
    convergent=True,  # LLVM would otherwise unroll a producer's loop, which only waits
)
RemoteArriveOp = _hopper(
    "mbarrier.arrive.cluster",
    "Arrives at the same mbarrier in the cluster's block of a given rank.",
    operands=("shared", "u32"),
    modifiers=_SCOPES,
    ptx="{{ .reg .b32 far; mapa.shared::cluster.u32 far, $0, $1; "
    "mbarrier.arrive.release.{scope}.shared::cluster.b64 _, [far]; }}",
    trap_on_failure=True,
)
ProxyFenceOp = _hopper(
    "fence.proxy.async",
    "Makes the thread's writes to shared memory visible to TMA and the tensor cores.",
    ptx="fence.proxy.async.shared::cta;",
)
GlobalProxyFenceOp = _hopper(
    "fence.proxy.async.global",
    "Orders the thread's writes to global memory before those of later TMA stores.",
    ptx="fence.proxy.async.global;",
)


def _box_operand(map_index: int, rank: str) -> str:
    """Return the PTX for a tensor map operand and the coordinates that follow it."""
    coordinates = ", ".join(f"${map_index + 1 + axis}" for axis in range(int(rank)))
    return f"[${map_index}, {{{coordinates}}}]"


def _load_variant(rank: str, to: str) -> Variant:
    name = f"cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes"
    operands = "shared", "shared", "generic", *("s32",) * int(rank)
    if to == "own":
        return Variant(f"{name} [$0], {_box_operand(2, rank)}, [$1];", operands)
    text = f"{name}.multicast::cluster [$0], {_box_operand(2, rank)}, [$1], ${len(operands)};"
    return Variant(text, (*operands, "b16"))


def _im2col_variant() -> Variant:
    name = "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
    operands = "shared", "shared", "generic", *("s32",) * 4, "b16", "b16"
    return Variant(f"{name} [$0], {_box_operand(2, '4')}, [$1], {{$7, $8}};", operands)


def _store_variant(rank: str, adds: bool = False) -> Variant:
    action, update = ("cp.reduce", ".add") if adds else ("cp", "")
    name = f"{action}.async.bulk.tensor.{rank}d.global.shared::cta{update}.bulk_group"
    return Variant(
        f"{name} {_box_operand(1, rank)}, [$0];", ("shared", "generic", *("s32",) * int(rank))
    )


TensorLoadOp = _hopper(
    "cp.async.bulk.tensor.load",
    "Starts a TMA load of a box. Takes the destination, an mbarrier, a tensor map, the box's "
    "coordinates with the last axis first, and for a multicast a mask of blocks.",
    modifiers={**_RANKS, "to": ["own", "multicast"]},
    build_variant=_load_variant,
    trap_on_failure=True,
)
WindowLoadOp = _hopper(
    "cp.async.bulk.tensor.im2col",
    "Starts a TMA load of one element of each of some windows. Takes the destination, an mbarrier, "
    "a tensor map, the first window's channel, column, row and image, and the element's column and "
    "row in a window.",
    build_variant=_im2col_variant,
    trap_on_failure=True,
)
TensorStoreOp = _hopper(
    "cp.async.bulk.tensor.store",
    "Starts a TMA store of a box. Takes the source, a tensor map and the box's coordinates.",
    modifiers=_RANKS,
    build_variant=_store_variant,
    writes=1,
    trap_on_failure=True,
)
TensorAddOp = _hopper(
    "cp.async.bulk.tensor.add",
    "Is `cp.async.bulk.tensor.store`, but adds each element, which is an `f32`, atomically.",
    modifiers=_RANKS,
    build_variant=partial(_store_variant, adds=True),
    writes=1,
    trap_on_failure=True,
)
StoreCommitOp = _hopper(
    "cp.async.bulk.commit_group",
    "Commits the TMA stores that the thread has started, as one group.",
    ptx="cp.async.bulk.commit_group;",
)
StoreWaitOp = _hopper(
    "cp.async.bulk.wait_group",
    "Waits until at most `pending` of the thread's groups of TMA stores are incomplete.",
    modifiers=_PENDING,
    ptx="cp.async.bulk.wait_group {pending};",
)
StoreReadWaitOp = _hopper(
    "cp.async.bulk.wait_group.read",
    "Waits until at most `pending` of the thread's groups have yet to read their sources.",
    modifiers=_PENDING,
    ptx="cp.async.bulk.wait_group.read {pending};",
)
