"""Atomics and fences, in PTX's memory model."""

from collections.abc import Callable

from xdsl.ir import Attribute, SSAValue

from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import named_block
from tenorite.passes.lower.arrays import address
from tenorite.passes.lower.context import Lowering, Rules, lowered
from tenorite.passes.lower.instructions import Instructions
from tenorite.types.core import Scalar

lowers = Rules()

_SCOPES = {"block": "cta", "device": "gpu", "system": "sys"}
_AFTER_FENCE = {"load": "acquire", "store": "relaxed"}
_LEAST_ADDEND = 2.0**-101
"""In global memory, PTX's atomic add of `f32` flushes subnormal operands and sums to zero. An
addend this large makes no subnormal sum, and a subnormal operand is too small to change it."""


@lowers(mir.FenceOp)
def _fence(state: Lowering, op: mir.FenceOp) -> None:
    state.out.emit(nvvm.FenceOp, scope=_SCOPES[op.scope.data])


@lowers(mir.AtomicOp)
def _atomic(state: Lowering, op: mir.AtomicOp) -> SSAValue | None:
    out, action, element = state.out, op.action.data, mir.array_of(op.array).element
    assert isinstance(element, Scalar)
    place, values = address(state, op.array, op.indices, op), state.flatten(op.values)
    order, scope = op.order.data, _SCOPES[op.scope.data]
    if order == "seq_cst":
        # PTX has no such order: it is a sequentially consistent fence, then the access.
        out.emit(nvvm.FenceOp, scope=scope)
        order = _AFTER_FENCE.get(action, "acq_rel")
    word, of = f"b{element.bits}", lowered(element)
    how = {"order": order, "scope": scope}

    if action == "load":
        return out.bitcast(out.gpu(nvvm.LoadOp, place, type=word, **how), of)
    if action == "store":
        out.emit(nvvm.StoreOp, (place, out.bits(values[0])), order=order, scope=scope, type=word)
        return None
    if action == "compare_exchange":
        words = map(out.bits, values)
        return out.bitcast(out.gpu(nvvm.CompareAndSwapOp, place, *words, type=word, **how), of)
    (value,) = values
    if action in ("min", "max") and element.is_float:
        beats = "olt" if action == "min" else "ogt"
        return _by_swapping(
            out, place, of, lambda old: out.select(out.fcmp(beats, value, old), value, old), how
        )
    if action == "sub":
        negated = out.value(llvm.FNegOp, of, value) if element.is_float else None
        action, value = "add", negated or out.binary(llvm.SubOp, 0, value)
    if action == "add":
        update = f"add.{'f' if element.is_float else 'u'}{element.bits}"
    elif action in ("min", "max"):
        update = f"{action}.{'s' if element.kind == 'i' else 'u'}{element.bits}"
    else:
        update, value = f"{'exch' if action == 'exchange' else action}.{word}", out.bits(value)

    def in_hardware() -> SSAValue:
        if op in state.reductions:
            out.emit(nvvm.RedOp, (place, value), order=order, scope=scope, update=update)
            return out.constant(0, of)  # for computations whose results are unused
        return out.bitcast(out.gpu(nvvm.AtomOp, place, value, update=update, **how), of)

    may_flush = state.fastmath or mir.MAY_FLUSH in op.attributes
    if update != "add.f32" or mir.array_of(op.array).space == "shared" or may_flush:
        return in_hardware()
    tiny, added = named_block("tiny"), named_block("added", [of])
    out.proceed_if(out.fcmp("uge", out.intrinsic("fabs", value), _LEAST_ADDEND), tiny, "usual")
    out.jump(added, in_hardware())
    out.enter(tiny)
    total = _by_swapping(out, place, of, lambda old: out.binary(llvm.FAddOp, old, value), how)
    out.jump(added, total)
    out.enter(added)
    return added.args[0]


def _by_swapping(
    out: Instructions,
    place: SSAValue,
    of: Attribute,
    update: Callable[[SSAValue], SSAValue],
    how: dict[str, str],
) -> SSAValue:
    """An update that PTX lacks: swap until no other thread has come between."""
    word = f"b{llvm.bits_of(of)}"
    first = out.gpu(nvvm.LoadOp, place, order="relaxed", scope=how["scope"], type=word)
    attempt, swap, done = (
        named_block("attempt", [first.type]),
        named_block("swap"),
        named_block("swapped"),
    )
    out.jump(attempt, first)
    out.enter(attempt)
    (seen,) = attempt.args
    old = out.bitcast(seen, of)
    new = out.bits(update(old))
    # A relaxed update that changes nothing is only a read; an ordered one must still write.
    if how["order"] == "relaxed":
        out.fork(out.icmp("ne", new, seen), swap, done)
    else:
        out.jump(swap)
    out.enter(swap)
    held = out.gpu(nvvm.CompareAndSwapOp, place, seen, new, type=word, **how)
    unchanged = out.icmp("eq", held, seen)
    out.block.add_op(llvm.CondBrOp.on(unchanged, [done, attempt], out.location, if_false=[held]))
    out.enter(done)
    return old
