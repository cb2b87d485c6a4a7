"""Lowers the ops for tensor cores, asynchronous copies, mbarriers and clusters to engine calls."""

import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Operation, SSAValue

from tenorite.dialects import llvm, nvvm
from tenorite.ir.builder import python_value
from tenorite.simulator.coroutine import POINTER, OpLowering, Rewriter
from tenorite.simulator.engine import (
    async_agents,
    async_copies,
    counting_barriers,
    memory,
    state,
    tensor_cores,
    warpgroups,
    warps,
)

_ELEMENT_TYPES = "tf32", "f16", "bf16", "s8", "u8", "e4m3", "e5m2"
_OPERAND_LAYOUTS = "k_major", "mn_major", "registers"
"""Both are in the order of the constants in `engine/tensor_cores.py`."""
_CHANNELS = {
    **dict.fromkeys((nvvm.CopyCommitOp, nvvm.CopyWaitOp), state.CP_ASYNC),
    **dict.fromkeys((nvvm.WgmmaCommitOp, nvvm.WgmmaWaitOp), state.WGMMA),
    **dict.fromkeys((nvvm.StoreCommitOp, nvvm.StoreReadWaitOp), state.TMA_STORE_READ),
    nvvm.StoreWaitOp: state.TMA_STORE_WRITE,
}
_REGISTERS_PER_BLOCK = 1 << 16


def _post_operands(rw: Rewriter, op: Operation, words: Sequence[SSAValue] = ()) -> int:
    """Share words with the other lanes, wait for all 32 of them, and return the op's site."""
    rw.call_and_suspend(tensor_cores.post_operands, site := rw.add_site(op), *words)
    return site


def _scratch_addresses(rw: Rewriter, count: int) -> list[SSAValue]:
    """Return the addresses of the first `count` 32-bit slots in the thread's scratch area."""
    first = rw.call_engine(async_agents.scratch, ty=POINTER)
    return [rw.out.gep(first, rw.to_word(index), i32) for index in range(count)]


def _store_to_scratch(rw: Rewriter, values: Sequence[SSAValue]) -> None:
    for value, address in zip(values, _scratch_addresses(rw, len(values)), strict=True):
        rw.out.store(value, address)


def _lower_load_matrix(rw: Rewriter, op: nvvm.NvvmOp) -> list[SSAValue]:
    site, transposed = _post_operands(rw, op, rw.operands(op)), op.modifiers["order"] == "trans"
    return [
        rw.call_engine(tensor_cores.load_matrix, result.index, transposed, site, ty=i32)
        for result in op.results
    ]


def _lower_store_matrix(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    pointer, *words = rw.operands(op)
    site, transposed = _post_operands(rw, op, [pointer]), op.modifiers["order"] == "trans"
    for matrix, word in enumerate(words):
        rw.call_engine(tensor_cores.store_matrix, matrix, transposed, word, site)


def _factor_types(op: nvvm.NvvmOp) -> list[int]:
    return [*map(_ELEMENT_TYPES.index, nvvm.factor_types(op.modifiers["type"]))]


def _lower_mma(rw: Rewriter, op: nvvm.NvvmOp) -> list[SSAValue]:
    operands, types = rw.operands(op), _factor_types(op)
    _post_operands(rw, op, operands[:6])
    return [
        rw.call_engine(tensor_cores.mma, *types, index, accumulator, ty=accumulator.type)
        for index, accumulator in enumerate(operands[6:])
    ]


def _lower_double_mma(rw: Rewriter, op: nvvm.NvvmOp) -> list[SSAValue]:
    operands = rw.operands(op)
    _post_operands(rw, op, operands[:6])
    return [
        rw.call_engine(tensor_cores.double_mma, index, accumulator, ty=accumulator.type)
        for index, accumulator in enumerate(operands[6:])
    ]


def _lower_wgmma(rw: Rewriter, op: nvvm.NvvmOp) -> list[SSAValue]:
    # The tied operands are the accumulators. There are none if the op overwrites them.
    modifiers, tied, operands = op.modifiers, op.variant().tied, rw.operands(op)
    *a, b = operands[tied:]
    site = _post_operands(rw, op, a) if modifiers["a"] == "registers" else rw.add_site(op)
    _store_to_scratch(rw, operands[:tied])
    types, n = _factor_types(op), int(modifiers["n"])
    a_layout, b_layout = (_OPERAND_LAYOUTS.index(modifiers.get(name, "k_major")) for name in "ab")
    rw.call_engine(tensor_cores.wgmma, *types, n, tied, a[0], a_layout, b, b_layout, site)
    return [*map(rw.out.load, _scratch_addresses(rw, len(op.results)), op.result_types)]


def _lower_commit(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    if isinstance(op, nvvm.WgmmaCommitOp):
        _post_operands(rw, op)
    rw.call_engine(async_agents.commit_group, _CHANNELS[type(op)])


def _lower_wait(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    rw.call_engine(async_agents.wait_group, _CHANNELS[type(op)], int(op.modifiers["pending"]))


def _lower_set_registers(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    """A thread starts with the kernel's register limit, or else its share of the register file."""
    names, attributes = (llvm.REQUIRED_BLOCK, llvm.MAX_REGISTERS), rw.kernel.attributes
    limits: Any = {name: python_value(attributes[name]) for name in names if name in attributes}
    threads = math.prod(limits[llvm.REQUIRED_BLOCK]) + 127 & -128
    initial = limits.get(llvm.MAX_REGISTERS, min(_REGISTERS_PER_BLOCK // threads, 256)) & -8
    count, is_increase = int(op.modifiers["count"]), op.modifiers["change"] == "inc"
    rw.call_engine(warpgroups.set_max_registers, initial, count, is_increase, rw.add_site(op))


def _lower_cp_async(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    target, source, source_size = rw.operands(op)
    size = int(op.modifiers.get("size", 16))
    if isinstance(op, nvvm.CopyOrClearOp):  # Its last operand is a predicate instead.
        source_size = rw.out.select(source_size, rw.to_word(size), 0)
    rw.call_engine(async_copies.cp_async, target, source, size, source_size, rw.add_site(op))


def _lower_tma_load(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    tile, mbarrier, tensor, *rest = rw.operands(op)
    rank = int(op.modifiers["rank"])
    corner, multicast_mask = rest[:rank], rest[rank:]
    _store_to_scratch(rw, corner)
    routine = async_copies.tma_multicast if multicast_mask else async_copies.tma_load
    rw.call_engine(routine, tile, mbarrier, tensor, *multicast_mask, rw.add_site(op))


def _lower_window_load(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    tile, mbarrier, tensor, *corner, across, down = rw.operands(op)
    offsets = (rw.out.value(llvm.ZExtOp, i32, offset) for offset in (across, down))
    _store_to_scratch(rw, [*corner, *offsets])
    rw.call_engine(async_copies.tma_load, tile, mbarrier, tensor, rw.add_site(op))


def _lower_tma_store(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    tile, tensor, *corner = rw.operands(op)
    _store_to_scratch(rw, corner)
    adds = isinstance(op, nvvm.TensorAddOp)
    rw.call_engine(async_copies.tma_store, tile, tensor, adds, rw.add_site(op))


def _lower_init_mbarrier(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    rw.call_engine(counting_barriers.init_mbarrier, *rw.operands(op), rw.add_site(op))


def _lower_arrive(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    pointer, *rest = rw.operands(op)
    if isinstance(op, nvvm.RemoteArriveOp):
        pointer = rw.call_engine(memory.peer_pointer, pointer, rest.pop())
    rw.call_engine(counting_barriers.arrive_on_mbarrier, pointer, rw.add_site(op), *rest)


def _lower_try_wait(rw: Rewriter, op: nvvm.NvvmOp) -> Any:
    pointer, parity = rw.operands(op)
    rw.call_and_suspend(counting_barriers.begin_try_wait, pointer, parity, rw.add_site(op))
    return rw.call_engine(counting_barriers.end_try_wait, parity, ty=i1)


def _lower_named_barrier(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    site, waits = rw.add_site(op), op.modifiers["action"] == "sync"
    rw.call_and_suspend(warps.begin_warp_op, warps.SYNC, site, warps.FULL_MASK)
    rw.call_and_suspend(counting_barriers.named_barrier, *rw.operands(op), waits, site)


def _lower_cluster_barrier(rw: Rewriter, op: nvvm.NvvmOp) -> None:
    rw.call_and_suspend(counting_barriers.cluster_barrier, rw.add_site(op))


def as_engine_call(routine: Any) -> OpLowering:
    """Return the lowering for an op whose one result a routine computes from its operands."""
    return lambda rw, op: rw.call_engine(routine, *rw.operands(op), ty=op.results[0].type)


LOWERINGS: dict[type[Operation], OpLowering] = {
    nvvm.LoadMatrixOp: _lower_load_matrix,
    nvvm.StoreMatrixOp: _lower_store_matrix,
    nvvm.ToTf32Op: as_engine_call(tensor_cores.to_tf32),
    **dict.fromkeys((nvvm.MmaOp, nvvm.SmallFloatMmaOp), _lower_mma),
    nvvm.DoubleMmaOp: _lower_double_mma,
    nvvm.DescriptorOp: as_engine_call(tensor_cores.make_descriptor),
    **dict.fromkeys(nvvm.WGMMA_OPS, _lower_wgmma),
    **dict.fromkeys((nvvm.WgmmaFenceOp, nvvm.KeepOp, nvvm.PrefetchOp), lambda rw, op: None),
    nvvm.PinOp: Rewriter.operands,
    nvvm.SetRegistersOp: _lower_set_registers,
    **{op_type: _lower_wait if op_type.spec.modifiers else _lower_commit for op_type in _CHANNELS},
    **dict.fromkeys((nvvm.CopyOp, nvvm.CopyOrClearOp), _lower_cp_async),
    nvvm.ProxyFenceOp: lambda rw, op: rw.call_engine(async_agents.fence_proxy),
    nvvm.TensorLoadOp: _lower_tma_load,
    nvvm.WindowLoadOp: _lower_window_load,
    nvvm.GlobalProxyFenceOp: lambda rw, op: None,
    **dict.fromkeys((nvvm.TensorStoreOp, nvvm.TensorAddOp), _lower_tma_store),
    **dict.fromkeys((nvvm.InitBarrierOp, nvvm.UnfencedInitOp), _lower_init_mbarrier),
    **dict.fromkeys((nvvm.ArriveOp, nvvm.ExpectOp, nvvm.RemoteArriveOp), _lower_arrive),
    **dict.fromkeys((nvvm.TryWaitOp, nvvm.ClusterTryWaitOp), _lower_try_wait),
    nvvm.NamedBarrierOp: _lower_named_barrier,
    nvvm.ClusterBarrierOp: _lower_cluster_barrier,
    nvvm.PrefetchMapOp: lambda rw, op: None,
    # Launches run one after another.
    nvvm.AwaitGridOp: lambda rw, op: rw.out.constant(1, i1),
    nvvm.PeerOp: as_engine_call(memory.peer_pointer),
}
