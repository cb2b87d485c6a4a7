# RUN: tenorite compile %s | filecheck %s
import tenorite as tn

Words = tn.Array[tn.u32]


# LLVM's own atomicrmw would lose each order and scope.
# CHECK-LABEL: .entry atomics(
# CHECK: atom.relaxed.gpu.global.add.u32
# CHECK: atom.acq_rel.cta.global.max.u32
# CHECK: atom.acquire.sys.global.cas.b32
# CHECK: fence.sc.gpu
# CHECK: atom.acq_rel.gpu.global.exch.b32
# CHECK: ld.acquire.gpu.global.b32
# CHECK: st.release.sys.global.b32
# CHECK: fence.sc.cta
# CHECK: red.relaxed.gpu.shared.or.b32
@tn.kernel(checks=False)
def atomics(a: Words):
    tn.atomic.add(a, 0, 1)
    tn.atomic.max(a, 0, 1, order="acq_rel", scope="block")
    tn.atomic.compare_exchange(a, 0, 1, 2, order="acquire", scope="system")
    tn.atomic.exchange(a, 0, 1, order="seq_cst")
    tn.atomic.store(a, 1, tn.atomic.load(a, 0, order="acquire"), order="release", scope="system")
    tn.fence("block")
    tn.atomic.or_(tn.shared(1, tn.u32), 0, 1)


# Unless it is convergent, jump threading copies the barrier into both arms.
# CHECK-LABEL: .entry one_barrier(
# CHECK: bar.sync
# CHECK-NOT: bar.sync
@tn.kernel(checks=False)
def one_barrier(a: Words):
    first = tn.thread_idx.x < 16
    if first:
        a[0] = 1
    tn.barrier()
    if first:
        a[1] = a[2]


# CHECK-LABEL: .entry one_match(
# CHECK: match.any.sync.b32
# CHECK-NOT: match.any.sync
@tn.kernel(checks=False)
def one_match(a: Words, key: tn.u32):
    first = tn.thread_idx.x < 16
    if first:
        a[0] = 1
    peers = tn.warp.match(key)
    if first:
        a[1] = peers


# CHECK-LABEL: .entry contract(
# CHECK-DAG: .reqntid 16, 8, 1
# CHECK-DAG: .maxnreg 40
@tn.kernel(block=(16, 8), max_registers=40)
def contract():
    pass


# LLVM must keep the check, though nothing else here has a side effect.
# CHECK-LABEL: .entry only_a_check(
# CHECK-NOT: .reqntid
# CHECK-DAG: exit;
# CHECK-DAG: trap;
@tn.kernel
def only_a_check(n: int):
    assert n > 0
