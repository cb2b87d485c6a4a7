"""The upstream form of each op of our `nvvm` dialect.

An op becomes MLIR's own where that means the same, and `mlir-translate` can translate it. The rest
stay the inline PTX that `export.py` writes.
"""

from xdsl.ir import Operation

from tenorite.codegen.cache_hints import HintedAccessOp
from tenorite.codegen.upstream.body import Body, Rule, result_type, signature, type_list
from tenorite.dialects import nvvm
from tenorite.dialects.nvvm import NvvmOp
from tenorite.ir.value_ops import constant_value

_CLUSTER_POINTER = "!llvm.ptr<7>"
_PROXY_FENCE = (
    "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}"
)


def _inline_ptx(out: Body, op: NvvmOp) -> None:
    variant, effects = op.variant(out.sm), op.spec.effects
    if op.spec.convergent:
        out.mark_convergent()
    out.inline_asm(op, variant.text, effects != "none", effects == "memory", variant.tied)


def _as(template: str) -> Rule:
    """Make the rule for an op that becomes one upstream op.

    In the template, `{0}` and so on are the operands, `{operands}` is all of them, `{types}` is
    their types, and a modifier's name stands for its value.
    """

    def rule(out: Body, op: NvvmOp) -> None:
        lists = {"operands": out.names(op.operands), "types": type_list(op.operands)}
        out.define(op, template.format(*map(out.name, op.operands), **lists, **op.modifiers))

    return rule


def _barrier(out: Body, op: NvvmOp) -> None:
    if len(op.operands) == 1 and constant_value(op.operands[0]) == 0:
        out.write("nvvm.barrier0")
        return
    # The op's own syntax takes a location that follows it for an attribute.
    sizes = f"operandSegmentSizes = array<i32: 1, {len(op.operands) - 1}, 0>"
    out.write(f'"nvvm.barrier"({out.names(op.operands)}) <{{{sizes}}}> : {signature(op)}')


def _unaligned_barrier(out: Body, op: NvvmOp) -> None:
    intrinsic = '"llvm.nvvm.barrier.cta.sync.all"'
    out.write(f"llvm.call_intrinsic {intrinsic}({out.names(op.operands)}) : {signature(op)}")


def _named_barrier(out: Body, op: NvvmOp) -> None:
    if op.modifiers["action"] == "sync":
        _barrier(out, op)
    else:  # `nvvm.barrier.arrive` has no translation
        intrinsic = '"llvm.nvvm.barrier.cta.arrive.aligned.count"'
        out.write(f"llvm.call_intrinsic {intrinsic}({out.names(op.operands)}) : {signature(op)}")


def _match(out: Body, op: NvvmOp) -> None:
    ty = type_list(op.operands[1:])
    out.define(op, f"nvvm.match.sync any {out.names(op.operands)} : {ty} -> i32")


def _redux(out: Body, op: NvvmOp) -> None:
    mask, value = map(out.name, op.operands)
    mode, _, ty = op.modifiers["update"].partition(".")
    out.define(op, f"nvvm.redux.sync {'u' * (ty == 'u32')}{mode} {value}, {mask} : i32 -> i32")


def _cluster_barrier(out: Body, op: NvvmOp) -> None:
    out.write("nvvm.cluster.arrive")
    out.write("nvvm.cluster.wait")


def _fence(out: Body, op: NvvmOp) -> None:
    out.write(f"nvvm.memory.barrier #nvvm.mem_scope<{op.modifiers['scope']}>")


def _copy(out: Body, op: NvvmOp) -> None:
    target, source, bytes_read = map(out.name, op.operands)
    size = op.modifiers["size"]
    fields = f"{target}, {source}, {size}, cache = {'cg' if size == '16' else 'ca'}, {bytes_read}"
    out.write(f"nvvm.cp.async.shared.global {fields} : {type_list(op.operands)}")


def _init_barrier(out: Body, op: NvvmOp) -> None:
    out.write(f"nvvm.mbarrier.init {out.typed(op.operands)}")
    if out.sm >= 90 and isinstance(op, nvvm.InitBarrierOp):
        out.write(_PROXY_FENCE)


def _arrive(out: Body, op: NvvmOp) -> None:
    out.temporary(f"nvvm.mbarrier.arrive {out.typed(op.operands)} -> i64")


def _expect(out: Body, op: NvvmOp) -> None:
    out.temporary(f"nvvm.mbarrier.arrive.expect_tx {out.typed(op.operands)} -> i64")


def _try_wait(out: Body, op: NvvmOp) -> None:
    name = "try_wait" if out.sm >= 90 else "test.wait"
    out.define(op, f"nvvm.mbarrier.{name} {out.typed(op.operands)} -> i1")


def _remote_arrive(out: Body, op: NvvmOp) -> None:
    far = out.temporary(f"nvvm.mapa {out.names(op.operands)} : !llvm.ptr<3> -> {_CLUSTER_POINTER}")
    scope = f"{{scope = #nvvm.mem_scope<{op.modifiers['scope']}>}}"
    out.write(f"nvvm.mbarrier.arrive {far} {scope} : {_CLUSTER_POINTER}")


def _tensor_load(out: Body, op: NvvmOp) -> None:
    own, barrier, tensor_map, *box = map(out.name, op.operands)
    mask = f" multicast_mask = {box.pop()}" if op.modifiers["to"] == "multicast" else ""
    target = out.temporary(f"llvm.addrspacecast {own} : !llvm.ptr<3> to {_CLUSTER_POINTER}")
    out.write(
        f"nvvm.cp.async.bulk.tensor.shared.cluster.global {target}, {tensor_map}, {barrier}, "
        f"box[{', '.join(box)}]{mask} : {_CLUSTER_POINTER}, !llvm.ptr"
    )


def _tensor_store(out: Body, op: NvvmOp) -> None:
    source, tensor_map, *box = map(out.name, op.operands)
    out.write(
        f"nvvm.cp.async.bulk.tensor.global.shared.cta {tensor_map}, {source}, "
        f"box[{', '.join(box)}] : !llvm.ptr, !llvm.ptr<3>"
    )


def _tensor_add(out: Body, op: NvvmOp) -> None:
    source, tensor_map, *box = map(out.name, op.operands)
    out.write(
        f"nvvm.cp.async.bulk.tensor.reduce {tensor_map}, {source}, box[{', '.join(box)}] "
        "{redKind = #nvvm.tma_redux_kind<add>} : !llvm.ptr, !llvm.ptr<3>"
    )


def _matrix_fields(op: NvvmOp) -> str:
    layout = "col" if op.modifiers["order"] == "trans" else "row"
    return (
        f"layout = #nvvm.mma_layout<{layout}>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, "
        "eltType = #nvvm.ld_st_matrix_elt_type<b16>"
    )


def _load_matrix(out: Body, op: NvvmOp) -> None:
    fields = f"{{num = {len(op.results)} : i32, {_matrix_fields(op)}}}"
    out.define(op, f"nvvm.ldmatrix {out.names(op.operands)} {fields} : {signature(op)}")


def _store_matrix(out: Body, op: NvvmOp) -> None:
    fields = f"{{{_matrix_fields(op)}}}"
    out.write(f"nvvm.stmatrix {out.names(op.operands)} {fields} : {type_list(op.operands)}")


def _mma(out: Body, op: NvvmOp) -> None:
    ty, b_type = nvvm.factor_types(op.modifiers["type"])
    names, factor = [*map(out.name, op.operands)], "i32"
    if ty == "f16":  # only these are vectors to MLIR
        factor = "vector<2xf16>"
        names[:6] = (out.temporary(f"llvm.bitcast {name} : i32 to {factor}") for name in names[:6])
    a, b, c = (", ".join(group) for group in (names[:4], names[4:6], names[6:]))
    fields = [
        "layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>",
        f"multiplicandAPtxType = #nvvm.mma_type<{ty}>",
        f"multiplicandBPtxType = #nvvm.mma_type<{b_type}>",
        f"shape = #nvvm.shape<m = 16, n = 8, k = {nvvm.K_EXTENTS[ty]}>",
        *["intOverflowBehavior = #nvvm.mma_int_overflow<wrapped>"] * (ty in ("s8", "u8")),
    ]
    types = f"({factor}, {factor}, {type_list(op.results[:1])}) -> {result_type(op)}"
    # LLVM takes this intrinsic to be pure and not convergent, though the whole warp must run it.
    out.mark_convergent()
    out.define(op, f"nvvm.mma.sync A[{a}] B[{b}] C[{c}] {{{', '.join(fields)}}} : {types}")
    out.pin(op.results[0])


def _set_registers(out: Body, op: NvvmOp) -> None:
    change = "increase" if op.modifiers["change"] == "inc" else "decrease"
    out.write(f"nvvm.setmaxregister {change} {op.modifiers['count']}")


RULES: dict[type[Operation], Rule] = {
    nvvm.ReadRegisterOp: _as("nvvm.read.ptx.sreg.{register} : i32"),
    nvvm.ClusterRegisterOp: _as("nvvm.read.ptx.sreg.cluster.{register} : i32"),
    nvvm.DynamicSharedSizeOp: _as("nvvm.read.ptx.sreg.dynamic.smem.size : i32"),
    nvvm.BarrierOp: _barrier,
    nvvm.UnalignedBarrierOp: _unaligned_barrier,
    nvvm.NamedBarrierOp: _named_barrier,
    nvvm.ClusterBarrierOp: _cluster_barrier,
    nvvm.WarpSyncOp: _as("nvvm.bar.warp.sync {0} : i32"),
    nvvm.ShuffleOp: _as("nvvm.shfl.sync {mode} {operands} : i32 -> i32"),
    nvvm.VoteOp: _as("nvvm.vote.sync {mode} {operands} -> i1"),
    nvvm.BallotOp: _as("nvvm.vote.sync ballot {operands} -> i32"),
    nvvm.MatchOp: _match,
    nvvm.ReduxOp: _redux,
    nvvm.ActiveMaskOp: _as('llvm.call_intrinsic "llvm.nvvm.activemask"() : () -> i32'),
    nvvm.PermuteOp: _as('llvm.call_intrinsic "llvm.nvvm.prmt"({operands}) : ({types}) -> i32'),
    nvvm.ExitOp: _as("nvvm.exit"),
    nvvm.FenceOp: _fence,
    nvvm.CopyOp: _copy,
    nvvm.CopyCommitOp: _as("nvvm.cp.async.commit.group"),
    nvvm.CopyWaitOp: _as("nvvm.cp.async.wait.group {pending}"),
    nvvm.InitBarrierOp: _init_barrier,
    nvvm.UnfencedInitOp: _init_barrier,
    nvvm.ArriveOp: _arrive,
    nvvm.ExpectOp: _expect,
    nvvm.TryWaitOp: _try_wait,
    nvvm.ClusterTryWaitOp: _as(
        "nvvm.mbarrier.try_wait {operands} {{scope = #nvvm.mem_scope<cluster>}} : {types} -> i1"
    ),
    nvvm.RemoteArriveOp: _remote_arrive,
    nvvm.ProxyFenceOp: lambda out, op: out.write(_PROXY_FENCE),
    nvvm.TensorLoadOp: _tensor_load,
    nvvm.WindowLoadOp: _inline_ptx,
    nvvm.TensorStoreOp: _tensor_store,
    nvvm.TensorAddOp: _tensor_add,
    nvvm.GlobalProxyFenceOp: _as("nvvm.fence.proxy {{kind = #nvvm.proxy_kind<async.global>}}"),
    nvvm.StoreCommitOp: _as("nvvm.cp.async.bulk.commit.group"),
    nvvm.StoreWaitOp: _as("nvvm.cp.async.bulk.wait_group {pending}"),
    nvvm.StoreReadWaitOp: _as("nvvm.cp.async.bulk.wait_group {pending} {{read}}"),
    nvvm.LoadMatrixOp: _load_matrix,
    nvvm.StoreMatrixOp: _store_matrix,
    nvvm.ToTf32Op: _as("nvvm.convert.float.to.tf32 {0} {{rnd = #nvvm.fp_rnd_mode<rna>}}"),
    nvvm.MmaOp: _mma,
    nvvm.WgmmaFenceOp: _as("nvvm.wgmma.fence.aligned"),
    nvvm.WgmmaCommitOp: _as("nvvm.wgmma.commit.group.sync.aligned"),
    nvvm.WgmmaWaitOp: _as("nvvm.wgmma.wait.group.sync.aligned {pending}"),
    nvvm.SetRegistersOp: _set_registers,
    # NVPTX drops the ordering and the scope of `llvm.atomicrmw`, so atomics stay as they are.
    **dict.fromkeys((*nvvm.ATOMIC_LOADS, *nvvm.ATOMIC_STORES, *nvvm.ATOMIC_UPDATES), _inline_ptx),
    # LLVM takes `nvvm.mapa` not to capture its pointer, yet the result may be read and written.
    nvvm.PeerOp: _inline_ptx,
    # `nvvm.wgmma.mma_async` has no translation. A pass of MLIR's turns it into inline PTX.
    **dict.fromkeys(nvvm.WGMMA_OPS, _inline_ptx),
    # LLVM has the intrinsic of `nvvm.prefetch` only for later targets and versions than PTX has.
    nvvm.PrefetchOp: _inline_ptx,
    nvvm.PrefetchMapOp: _inline_ptx,
    # `nvvm.read.ptx.sreg.clock64` lets memory accesses move across it.
    nvvm.ClockOp: _inline_ptx,
    # LLVM's intrinsics for these take a later PTX version than sm_90 needs.
    nvvm.ToSmallFloatsOp: _inline_ptx,
    nvvm.FromSmallFloatsOp: _inline_ptx,
    # MLIR has no op for these.
    nvvm.TanhOp: _inline_ptx,
    nvvm.AwaitGridOp: _inline_ptx,
    nvvm.TimedOp: _inline_ptx,
    nvvm.OpaqueOp: _inline_ptx,
    nvvm.SmallFloatMmaOp: _inline_ptx,
    nvvm.DoubleMmaOp: _inline_ptx,
    nvvm.ClaimOp: _inline_ptx,
    nvvm.TrapOp: _inline_ptx,
    nvvm.Exp2Op: _inline_ptx,
    nvvm.CopyOrClearOp: _inline_ptx,
    nvvm.DescriptorOp: _inline_ptx,
    nvvm.PinOp: _inline_ptx,
    nvvm.KeepOp: _inline_ptx,
    HintedAccessOp: _inline_ptx,
}
