"""Lowers atomics and fences to PTX's memory model."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import Attribute, SSAValue

from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import named_block
from tenorite.passes.lower.arrays import element_address
from tenorite.passes.lower.context import Lowering, llvm_type, lowers
from tenorite.passes.lower.llvm_builder import LlvmBuilder
from tenorite.types.core import Scalar

_SCOPES = {"block": "cta", "device": "gpu", "system": "sys"}
_ORDER_AFTER_FENCE = {"load": "acquire", "store": "relaxed"}
"""The order of a `seq_cst` access, after its fence. An update takes `acq_rel`."""
_MIN_ADDEND = 2.0**-101
"""In global memory, PTX's atomic add of `f32` flushes subnormal operands and sums to zero. An
addend this large makes no subnormal sum, and a subnormal operand is too small to change it."""


@lowers(mir.FenceOp)
def _fence(state: Lowering, op: mir.FenceOp) -> None:
    state.out.emit(nvvm.FenceOp, scope=_SCOPES[op.scope.data])


@lowers(mir.AtomicOp)
def _atomic(state: Lowering, op: mir.AtomicOp) -> SSAValue | None:
    out, action, element = state.out, op.action.data, mir.array_of(op.array).element
    assert isinstance(element, Scalar)
    pointer, values = element_address(state, op.array, op.indices, op), state.flatten(op.values)
    order, scope = op.order.data, _SCOPES[op.scope.data]
    if order == "seq_cst":
        # PTX has no such order: it is a sequentially consistent fence, then the access.
        out.emit(nvvm.FenceOp, scope=scope)
        order = _ORDER_AFTER_FENCE.get(action, "acq_rel")
    word, ty = f"b{element.bits}", llvm_type(element)
    modifiers = {"order": order, "scope": scope}

    if action == "load":
        return out.bitcast(out.gpu(nvvm.LoadOp, pointer, type=word, **modifiers), ty)
    if action == "store":
        out.emit(
            nvvm.StoreOp, (pointer, out.as_integer(values[0])), order=order, scope=scope, type=word
        )
        return None
    if action == "compare_exchange":
        words = map(out.as_integer, values)
        old = out.gpu(nvvm.CompareAndSwapOp, pointer, *words, type=word, **modifiers)
        return out.bitcast(old, ty)
    (value,) = values
    cas_loop = partial(_cas_loop, out, pointer, ty, modifiers)
    if action in ("min", "max") and element.is_float:
        predicate = "olt" if action == "min" else "ogt"
        return cas_loop(lambda old: out.select(out.fcmp(predicate, value, old), value, old))
    if action == "sub":
        negated = out.value(llvm.FNegOp, ty, value) if element.is_float else None
        action, value = "add", negated or out.binary(llvm.SubOp, 0, value)
    if action == "add":
        update = f"add.{'f' if element.is_float else 'u'}{element.bits}"
    elif action in ("min", "max"):
        update = f"{action}.{'s' if element.kind == 'i' else 'u'}{element.bits}"
    else:
        update, value = (
            f"{'exch' if action == 'exchange' else action}.{word}",
            out.as_integer(value),
        )

    def emit_native() -> SSAValue:
        if op in state.reductions:
            out.emit(nvvm.RedOp, (pointer, value), order=order, scope=scope, update=update)
            return out.constant(0, ty)  # nothing that has an effect uses it
        return out.bitcast(out.gpu(nvvm.AtomOp, pointer, value, update=update, **modifiers), ty)

    may_flush = state.fastmath or mir.MAY_FLUSH in op.attributes
    if update != "add.f32" or mir.array_of(op.array).space == "shared" or may_flush:
        return emit_native()
    tiny, added = named_block("tiny"), named_block("added", [ty])
    out.proceed_if(out.fcmp("uge", out.intrinsic("fabs", value), _MIN_ADDEND), tiny, "usual")
    out.branch(added, emit_native())
    out.start_block(tiny)
    total = cas_loop(lambda old: out.binary(llvm.FAddOp, old, value))
    out.branch(added, total)
    out.start_block(added)
    return added.args[0]


def _cas_loop(
    out: LlvmBuilder,
    pointer: SSAValue,
    ty: Attribute,
    modifiers: dict[str, str],
    update: Callable[[SSAValue], SSAValue],
) -> SSAValue:
    """Emit an update that PTX lacks, as a compare-and-swap loop. Return the old value."""
    word = f"b{llvm.bits_of(ty)}"
    first = out.gpu(nvvm.LoadOp, pointer, order="relaxed", scope=modifiers["scope"], type=word)
    attempt = named_block("attempt", [first.type])
    swap, done = named_block("swap"), named_block("swapped")
    out.branch(attempt, first)
    out.start_block(attempt)
    (expected,) = attempt.args
    old = out.bitcast(expected, ty)
    new = out.as_integer(update(old))
    # A relaxed update that changes nothing is only a read; an ordered one must still write.
    if modifiers["order"] == "relaxed":
        out.cond_branch(out.icmp("ne", new, expected), swap, done)
    else:
        out.branch(swap)
    out.start_block(swap)
    actual = out.gpu(nvvm.CompareAndSwapOp, pointer, expected, new, type=word, **modifiers)
    unchanged = out.icmp("eq", actual, expected)
    out.block.add_op(
        llvm.CondBrOp.branch_on(unchanged, [done, attempt], out.location, if_false=[actual])
    )
    out.start_block(done)
    return old
