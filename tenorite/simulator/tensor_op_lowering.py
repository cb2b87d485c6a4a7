"""What the ops of tensor cores, asynchronous copies and clusters become on the host."""

import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Operation, SSAValue

from tenorite.dialects import llvm, nvvm
from tenorite.ir.builder import plain
from tenorite.simulator.coroutine import Form, Rewriter
from tenorite.simulator.engine import (
    async_agents,
    async_copies,
    blocks,
    counting_barriers,
    matrices,
    memory,
    state,
    warps,
)

_TYPES = dict(zip(("tf32", "f16", "bf16", "s8", "u8", "e4m3", "e5m2"), matrices.TYPES, strict=True))
_MAJORS = {
    "k_major": matrices.K_MAJOR,
    "mn_major": matrices.MN_MAJOR,
    "registers": matrices.REGISTERS,
}
_CHANNELS = {
    **dict.fromkeys((nvvm.CopyCommitOp, nvvm.CopyWaitOp), state.COPY),
    **dict.fromkeys((nvvm.WgmmaCommitOp, nvvm.WgmmaWaitOp), state.PRODUCT),
    **dict.fromkeys((nvvm.StoreCommitOp, nvvm.StoreReadWaitOp), state.STORE_SOURCE),
    nvvm.StoreWaitOp: state.STORE_TARGET,
}
_REGISTER_FILE = 1 << 16


def _operands(host: Rewriter, op: Operation) -> list[SSAValue]:
    return [host[each] for each in op.operands]


def _meet(host: Rewriter, op: Operation, words: Sequence[SSAValue] = ()) -> int:
    """Wait for the warp's 32 lanes. The result is the op's site."""
    host.engine(matrices.meet, site := host.site(op), *words, *[0] * (6 - len(words)))
    host.pause()
    return site


def _in_scratch(host: Rewriter, count: int) -> list[SSAValue]:
    """The places of so many 32-bit values."""
    first = host.unword(host.engine(async_agents.scratch), llvm.pointer(llvm.GENERIC))
    return [host.out.offset(first, host.word(at), i32) for at in range(count)]


def _stow(host: Rewriter, values: Sequence[SSAValue]) -> None:
    for value, place in zip(values, _in_scratch(host, len(values)), strict=True):
        host.out.store(value, place)


def _load_matrix(host: Rewriter, op: nvvm.NvvmOp) -> list[SSAValue]:
    site, turned = _meet(host, op, _operands(host, op)), op.modifiers["order"] == "trans"
    words = (host.engine(matrices.load_matrix, each.index, turned, site) for each in op.results)
    return [host.unword(each, i32) for each in words]


def _store_matrix(host: Rewriter, op: nvvm.NvvmOp) -> None:
    pointer, *words = _operands(host, op)
    site = _meet(host, op, [pointer])
    for at, word in enumerate(words):
        host.engine(matrices.store_matrix, at, op.modifiers["order"] == "trans", word, site)


def _mma(host: Rewriter, op: nvvm.NvvmOp) -> list[SSAValue]:
    operands, of = _operands(host, op), _TYPES[op.modifiers["type"]]
    _meet(host, op, operands[:6])
    return [
        host.unword(host.engine(matrices.multiply_add, of, at, each), each.type)
        for at, each in enumerate(operands[6:])
    ]


def _wgmma(host: Rewriter, op: nvvm.NvvmOp) -> list[SSAValue]:
    words, tied, operands = op.modifiers, op.form().tied, _operands(host, op)
    *a, b = operands[tied:]
    site = _meet(host, op, a) if words["a"] == "registers" else host.site(op)
    _stow(host, operands[:tied])
    factors = a[0], _MAJORS[words["a"]], b, _MAJORS[words.get("b", "k_major")]
    host.engine(
        matrices.multiply_async, _TYPES[words["type"]], int(words["n"]), tied, *factors, site
    )
    places = _in_scratch(host, len(op.results))
    return [host.out.load(*pair) for pair in zip(places, op.result_types, strict=True)]


def _commit(host: Rewriter, op: nvvm.NvvmOp) -> None:
    if isinstance(op, nvvm.WgmmaCommitOp):
        _meet(host, op)
    host.engine(async_agents.commit_group, _CHANNELS[type(op)])


def _wait(host: Rewriter, op: nvvm.NvvmOp) -> None:
    host.engine(async_agents.wait_group, _CHANNELS[type(op)], int(op.modifiers["pending"]))


def _move_registers(host: Rewriter, op: nvvm.NvvmOp) -> None:
    stated: Any = {name: plain(each) for name, each in host.limits.items()}
    share = min(_REGISTER_FILE // (-(-math.prod(stated[llvm.REQUIRED_BLOCK]) // 128) * 128), 256)
    first = stated.get(llvm.MAX_REGISTERS, share) & -8
    count, grows = int(op.modifiers["count"]), op.modifiers["change"] == "inc"
    host.engine(matrices.move_registers, first, count, grows, host.site(op))


def _copy(host: Rewriter, op: nvvm.NvvmOp) -> None:
    target, source, filled = _operands(host, op)
    size = int(op.modifiers.get("size", 16))
    if isinstance(op, nvvm.CopyOrClearOp):
        filled = host.out.select(filled, host.word(size), 0)
    host.engine(async_copies.copy_async, target, source, size, filled, host.site(op))


def _load_box(host: Rewriter, op: nvvm.NvvmOp) -> None:
    operands, end = _operands(host, op), 3 + int(op.modifiers["rank"])
    _stow(host, operands[3:end])
    routine = async_copies.multicast_box if operands[end:] else async_copies.load_box
    host.engine(routine, *operands[:3], *operands[end:], host.site(op))


def _store_box(host: Rewriter, op: nvvm.NvvmOp) -> None:
    tile, tensor, *corner = _operands(host, op)
    _stow(host, corner)
    host.engine(async_copies.store_box, tile, tensor, host.site(op))


def _arrive(host: Rewriter, op: nvvm.NvvmOp) -> None:
    pointer, *rest = _operands(host, op)
    if isinstance(op, nvvm.RemoteArriveOp):
        pointer = host.engine(memory.peer_pointer, pointer, rest.pop())
    host.engine(counting_barriers.arrive, pointer, rest[0] if rest else 0, host.site(op))


def _try_wait(host: Rewriter, op: nvvm.NvvmOp) -> SSAValue:
    pointer, parity = _operands(host, op)
    host.engine(counting_barriers.await_phase, pointer, parity, host.site(op))
    host.pause()
    return host.unword(host.engine(counting_barriers.phase_is_over, parity), i1)


def _named_barrier(host: Rewriter, op: nvvm.NvvmOp) -> None:
    host.engine(warps.offer, warps.SYNC, site := host.site(op), 2**32 - 1, False, 0, 0, 0)
    host.pause()
    host.engine(
        counting_barriers.named_barrier,
        *_operands(host, op),
        op.modifiers["action"] == "sync",
        site,
    )
    host.pause()


def _cluster_barrier(host: Rewriter, op: nvvm.NvvmOp) -> None:
    host.engine(counting_barriers.cluster_barrier, host.site(op))
    host.pause()


def _cluster_register(host: Rewriter, op: nvvm.NvvmOp) -> SSAValue:
    which = blocks.CLUSTER_RANK if op.modifiers["register"] == "ctarank" else blocks.CLUSTER_SIZE
    return host.unword(host.engine(blocks.coordinate, which, 0), i32)


def _function(routine: Any) -> Form:
    """For an op whose result a routine gives from its operands."""
    return lambda host, op: host.unword(
        host.engine(routine, *_operands(host, op)), op.results[0].type
    )


FORMS: dict[type[Operation], Form] = {
    nvvm.LoadMatrixOp: _load_matrix,
    nvvm.StoreMatrixOp: _store_matrix,
    nvvm.ToTf32Op: _function(matrices.to_tf32),
    **dict.fromkeys((nvvm.MmaOp, nvvm.SmallFloatMmaOp), _mma),
    nvvm.DescriptorOp: _function(matrices.describe),
    **dict.fromkeys((nvvm.WgmmaOp, nvvm.SmallFloatWgmmaOp), _wgmma),
    **dict.fromkeys((nvvm.WgmmaFenceOp, nvvm.KeepOp, nvvm.PrefetchOp), lambda host, op: None),
    nvvm.PinOp: _operands,
    nvvm.SetRegistersOp: _move_registers,
    **{kind: _wait if kind.spec.modifiers else _commit for kind in _CHANNELS},
    **dict.fromkeys((nvvm.CopyOp, nvvm.CopyOrClearOp), _copy),
    nvvm.ProxyFenceOp: lambda host, op: host.engine(async_agents.fence_proxy),
    nvvm.TensorLoadOp: _load_box,
    nvvm.TensorStoreOp: _store_box,
    nvvm.InitBarrierOp: lambda host, op: host.engine(
        counting_barriers.init_gate, *_operands(host, op), host.site(op)
    ),
    **dict.fromkeys((nvvm.ArriveOp, nvvm.ExpectOp, nvvm.RemoteArriveOp), _arrive),
    **dict.fromkeys((nvvm.TryWaitOp, nvvm.ClusterTryWaitOp), _try_wait),
    nvvm.NamedBarrierOp: _named_barrier,
    nvvm.ClusterBarrierOp: _cluster_barrier,
    nvvm.ClusterRegisterOp: _cluster_register,
    nvvm.PeerOp: _function(memory.peer_pointer),
}
