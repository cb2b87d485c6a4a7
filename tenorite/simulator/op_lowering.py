"""What each op that cannot run on the host becomes there. Every nvvm row has a form."""

from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import Operation, SSAValue

from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import named_block
from tenorite.passes.lower.kernel_metadata import ALLOCATION
from tenorite.simulator import tensor_op_lowering
from tenorite.simulator.coroutine import Form, Rewriter, elements
from tenorite.simulator.engine import atomics, barriers, blocks, convergence, loops, memory, warps

_REGISTERS = {
    "tid": blocks.THREAD_INDEX,
    "ntid": blocks.BLOCK_SHAPE,
    "ctaid": blocks.BLOCK_INDEX,
    "nctaid": blocks.GRID_SHAPE,
    "laneid": blocks.LANE,
}
_WARP_MODES = {
    "idx": warps.INDEX,
    "up": warps.UP,
    "down": warps.DOWN,
    "bfly": warps.BUTTERFLY,
    "any": warps.ANY,
    "all": warps.ALL,
}
_WARP_OPS = {nvvm.BallotOp: warps.BALLOT, nvvm.MatchOp: warps.MATCH, nvvm.WarpSyncOp: warps.SYNC}
_UPDATES = {
    "add.u": atomics.ADD,
    "add.f": atomics.FLOAT_ADD,
    "min.s": atomics.MIN,
    "max.s": atomics.MAX,
    "min.u": atomics.UMIN,
    "max.u": atomics.UMAX,
    "and.b": atomics.AND,
    "or.b": atomics.OR,
    "xor.b": atomics.XOR,
    "exch.b": atomics.EXCHANGE,
}
_ATOMICS = {
    nvvm.LoadOp: atomics.LOAD,
    nvvm.StoreOp: atomics.STORE,
    nvvm.CompareAndSwapOp: atomics.CAS,
}
_ORDERS = {
    "relaxed": 0,
    "acquire": atomics.ACQUIRES,
    "release": atomics.RELEASES,
    "acq_rel": atomics.ACQUIRES | atomics.RELEASES,
}


def _is_private(address: SSAValue) -> bool:
    """Memory that lowering made for itself, and that no array is in."""
    op = address.owner
    if isinstance(op, llvm.GetElementPtrOp) and ALLOCATION not in op.attributes:
        op = op.base.owner
    return isinstance(op, llvm.AllocaOp)


def _load(host: Rewriter, op: llvm.LoadOp) -> SSAValue | None:
    if _is_private(op.address):
        host.keep(op)
        return None
    of, site = llvm.element_type(op.result.type), host.site(op)
    size = llvm.size_of(of)
    width = llvm.width_of(op.result.type)
    places = _places(host, op.address, size, width or 1)
    parts = [host.unword(host.engine(memory.load, each, size, site), of) for each in places]
    return host.out.vector(parts) if width else parts[0]


def _store(host: Rewriter, op: llvm.StoreOp) -> None:
    if _is_private(op.address):
        if not isinstance(op.address.owner, llvm.AllocaOp):
            host.engine(loops.note_progress)
        return host.keep(op)
    parts, site = elements(host.out, host[op.value]), host.site(op)
    size = llvm.size_of(parts[0].type)
    for place, part in zip(_places(host, op.address, size, len(parts)), parts, strict=True):
        host.engine(memory.store, place, size, site, part)


def _places(host: Rewriter, address: SSAValue, size: int, count: int) -> list[SSAValue]:
    first = host.word(host[address])
    return [first, *(host.out.binary(llvm.AddOp, first, lane * size) for lane in range(1, count))]


def _libm(host: Rewriter, op: llvm.CallOp) -> SSAValue:
    """libdevice cannot run here. The host's functions of the same names stand in."""
    out, operands = host.out, [host[each] for each in op.operands]
    name = op.symbol.removeprefix("__nv_").removeprefix("fast_")
    if name in ("rsqrt", "rsqrtf"):
        return out.binary(llvm.FDivOp, 1, out.intrinsic("sqrt", *operands))
    if name in ("hypotf", "ldexpf"):  # Windows has these only in its headers
        wide = (out.value(llvm.FPExtOp, f64, x) if x.type == f32 else x for x in operands)
        return out.value(llvm.FPTruncOp, f32, host.call(name.removesuffix("f"), f64, *wide))
    result: SSAValue = host.call(name, op.results[0].type, *operands)
    return result


def _exp2(host: Rewriter, op: nvvm.NvvmOp) -> SSAValue:
    power = host.call("exp2f", op.results[0].type, host[op.operands[0]])
    return host.out.select(host.out.fcmp("olt", power, 2.0**-126), 0, power)


def _intrinsic(host: Rewriter, op: llvm.CallIntrinsicOp) -> SSAValue | None:
    # As on the GPU, these put -0.0 below 0.0.
    name = op.intrinsic.data.replace("minnum", "minimumnum").replace("maxnum", "maximumnum")
    operands = [host[each] for each in op.operands]
    call = host.out.emit(llvm.CallIntrinsicOp, operands, op.result_types, intrinsic=name)
    return call.result


def _register(host: Rewriter, op: nvvm.NvvmOp) -> SSAValue:
    name, _, axis = op.modifiers["register"].partition(".")
    return host.unword(host.engine(blocks.coordinate, _REGISTERS[name], "xyz".index(axis)), i32)


def _barrier(host: Rewriter, op: nvvm.NvvmOp) -> None:
    host.engine(barriers.barrier, host.site(op))
    host.pause()


def _warp(host: Rewriter, op: nvvm.NvvmOp) -> SSAValue | None:
    operation = _WARP_OPS[type(op)] if type(op) in _WARP_OPS else _WARP_MODES[op.modifiers["mode"]]
    mask, *rest = (host[each] for each in op.operands)
    named = mir.DEFAULT_MASK not in op.attributes
    host.engine(warps.offer, operation, host.site(op), mask, named, *rest, *[0] * (3 - len(rest)))
    host.pause()
    return host.unword(host.engine(warps.result), op.results[0].type) if op.results else None


def _active_mask(host: Rewriter, op: nvvm.NvvmOp) -> SSAValue:
    out, words = host.out, [*host.position(op), convergence.END]
    position = out.alloca(llvm.ArrayType((len(words), i64)), 8)
    for index, word in enumerate(words):
        out.store(host.word(word), out.offset(position, out.constant(index, i64), i64))
    host.engine(convergence.ask_for_mask, position)
    waiting, converged = named_block("waiting"), named_block("converged")
    out.jump(waiting)
    out.enter(waiting)
    host.pause()
    mask = host.engine(convergence.active_mask)
    out.fork(out.icmp("eq", mask, 0), waiting, converged)
    out.enter(converged)
    return host.unword(mask, i32)


def _scope(op: nvvm.NvvmOp) -> int:
    return atomics.DEVICE_WIDE * (op.modifiers["scope"] != "cta")


def _is_used(value: SSAValue) -> bool:
    return any(
        not isinstance(use.operation, llvm.BitcastOp) or _is_used(use.operation.result)
        for use in value.uses
    )


def _atomic(host: Rewriter, op: nvvm.NvvmOp) -> SSAValue | None:
    pointer, *values = (host[each] for each in op.operands)
    update = op.modifiers.get("update")
    action = _UPDATES[update[:-2]] if update else _ATOMICS[type(op)]
    flags = (
        _ORDERS[op.modifiers["order"]]
        | _scope(op)
        | atomics.OBSERVES * any(map(_is_used, op.results))
    )
    size = llvm.size_of((op.results or values)[0].type)
    # The new value comes first, then what a compare-and-swap expects.
    operands: list[SSAValue | int] = [*reversed(values), *[0] * (2 - len(values))]
    old = host.engine(atomics.atomic, pointer, size, host.site(op), action, flags, *operands)
    host.pause()
    return host.unword(old, op.results[0].type) if op.results else None


def _nothing(host: Rewriter, op: Operation) -> None:
    """For the ends of the code that reports on a GPU. A failed check never gets that far here."""


FORMS: dict[type[Operation], Form] = {
    llvm.LoadOp: _load,
    llvm.StoreOp: _store,
    llvm.CallOp: _libm,
    llvm.CallIntrinsicOp: _intrinsic,
    llvm.AddressOfOp: lambda host, op: host.out.zero(op.result.type),
    llvm.ReturnOp: lambda host, op: host.stop(),
    llvm.UnreachableOp: lambda host, op: host.stop(),
    nvvm.ReadRegisterOp: _register,
    nvvm.DynamicSharedSizeOp: lambda host, op: host.unword(
        host.engine(blocks.dynamic_shared_size), i32
    ),
    nvvm.BarrierOp: _barrier,
    nvvm.ActiveMaskOp: _active_mask,
    nvvm.Exp2Op: _exp2,
    nvvm.FenceOp: lambda host, op: host.engine(atomics.fence, _scope(op)),
    **dict.fromkeys((nvvm.ShuffleOp, nvvm.VoteOp, *_WARP_OPS), _warp),
    **dict.fromkeys((nvvm.AtomOp, nvvm.RedOp, *_ATOMICS), _atomic),
    **dict.fromkeys((nvvm.ClaimOp, nvvm.ExitOp, nvvm.TrapOp), _nothing),
    **tensor_op_lowering.FORMS,
}
