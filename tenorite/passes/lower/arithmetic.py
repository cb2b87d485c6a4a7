"""Lowers arithmetic, comparisons and conversions with Python's semantics, and never to poison."""

from functools import partial

from xdsl.dialects.builtin import IntegerType, f32, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tenorite.dialects import llvm, mir
from tenorite.ir.value_ops import constant_value
from tenorite.passes.lower import small_floats
from tenorite.passes.lower.context import (
    Lowering,
    is_held_in_registers,
    llvm_type,
    lowered_parts,
    lowered_type,
    lowers,
)
from tenorite.passes.lower.llvm_builder import NSW, NUW, LlvmBuilder
from tenorite.passes.lower.maths import at_least_f32, libdevice
from tenorite.passes.lower.target import OLDEST_SM, target_sm
from tenorite.types.core import BF16, BOOL, F8E5M2, F16, F32, F64, I64, U64, Scalar

_INTEGER_OPS: dict[type[Operation], type[Operation]] = {
    mir.AddOp: llvm.AddOp,
    mir.SubOp: llvm.SubOp,
    mir.MulOp: llvm.MulOp,
    mir.AndOp: llvm.AndOp,
    mir.OrOp: llvm.OrOp,
    mir.XorOp: llvm.XorOp,
}
_FLOAT_OPS: dict[type[Operation], type[Operation]] = {
    mir.AddOp: llvm.FAddOp,
    mir.SubOp: llvm.FSubOp,
    mir.MulOp: llvm.FMulOp,
    mir.DivOp: llvm.FDivOp,
}


@lowers(mir.ConstantOp)
def _constant(state: Lowering, op: mir.ConstantOp) -> SSAValue:
    ty = mir.element_of(op.result)
    value = ty.dtype.type(op.number).tobytes()[0] if ty.is_storage_only else op.number
    return state.out.constant(value, llvm_type(ty))


@lowers(mir.UndefOp)
def _undefined(state: Lowering, op: mir.UndefOp) -> None:
    # A guard may test an integer before the check that it was assigned, and must not see `undef`.
    out, types = state.out, lowered_parts(op.result.type)
    parts = [
        out.constant(0, ty) if isinstance(ty, IntegerType) else out.undefined(ty) for ty in types
    ]
    state.bind(op.result, parts)


@lowers(*_INTEGER_OPS, *_FLOAT_OPS)
def _binary(state: Lowering, op: mir.BinaryOp) -> SSAValue:
    a, b = state[op.lhs], state[op.rhs]
    if mir.element_of(op.result).is_float:
        return state.out.binary(_FLOAT_OPS[type(op)], a, b, state.float_flags)
    flags = _no_wrap_flag(op) if mir.NO_WRAP in op.attributes else None
    return state.out.binary(_INTEGER_OPS[type(op)], a, b, flags)


def _no_wrap_flag(op: mir.BinaryOp) -> Attribute:
    return NSW if mir.element_of(op.result).kind == "i" else NUW


@lowers(mir.AdvanceOp)
def _advance(state: Lowering, op: mir.AdvanceOp) -> SSAValue:
    a, b, flag = state[op.lhs], state[op.rhs], _no_wrap_flag(op)
    if mir.NO_WRAP in op.attributes or constant_value(op.rhs) in (1, -1):
        return state.out.binary(llvm.AddOp, a, b, flag)
    return state.out.intrinsic("sadd.sat" if flag is NSW else "uadd.sat", a, b)


@lowers(mir.FloorDivOp, mir.ModOp)
def _divide(state: Lowering, op: mir.BinaryOp) -> SSAValue:
    out, a, b = state.out, state[op.lhs], state[op.rhs]
    ty, is_quotient = mir.element_of(op.result), isinstance(op, mir.FloorDivOp)
    if ty.is_float:
        return at_least_f32(out, partial(_float_divide, state, is_quotient), a, b)
    if ty.kind == "u":
        return out.binary(llvm.UDivOp if is_quotient else llvm.URemOp, a, b)
    constant = int(constant_value(op.rhs) or 0)
    if constant > 0 and constant & (constant - 1) == 0:
        if is_quotient:
            return out.binary(llvm.AShrOp, a, constant.bit_length() - 1)
        return out.binary(llvm.AndOp, a, constant - 1)
    # The minimum integer divided by -1 is undefined in LLVM, but must wrap here.
    negate = out.icmp("eq", b, -1)
    divisor = out.select(negate, 1, b)
    remainder = out.binary(llvm.SRemOp, a, divisor)
    signs_differ = out.icmp("slt", out.binary(llvm.XorOp, remainder, b), 0)
    rounded_up = out.both(out.icmp("ne", remainder, 0), signs_differ)
    if not is_quotient:
        return out.binary(llvm.AddOp, remainder, out.select(rounded_up, b, 0))
    truncated = out.binary(llvm.SDivOp, a, divisor)
    floored = out.binary(llvm.SubOp, truncated, out.resize(rounded_up, a.type))
    return out.select(negate, out.binary(llvm.SubOp, 0, a), floored)


def _float_divide(state: Lowering, is_quotient: bool, a: SSAValue, b: SSAValue) -> SSAValue:
    """Compute `//` or `%` from the exact remainder, as Python does. `floor(a / b)` can be wrong."""
    out, zero = state.out, state.out.constant(0, a.type)
    remainder = libdevice(state, "fmod", a, b)  # LLVM's `frem` is not exact on NVPTX
    signs_differ = out.binary(llvm.XorOp, out.fcmp("olt", remainder, 0), out.fcmp("olt", b, 0))
    inexact = out.fcmp("une", remainder, 0)
    adjust = out.both(inexact, signs_differ)
    if not is_quotient:
        adjusted = out.select(adjust, out.binary(llvm.FAddOp, remainder, b), remainder)
        return out.select(inexact, adjusted, out.intrinsic("copysign", zero, b))
    ratio = out.binary(llvm.FDivOp, a, b)
    estimate = out.binary(llvm.FDivOp, out.binary(llvm.FSubOp, a, remainder), b)
    estimate = out.select(adjust, out.binary(llvm.FSubOp, estimate, 1), estimate)
    floor = out.intrinsic("floor", estimate)
    rounds_up = out.fcmp("ogt", out.binary(llvm.FSubOp, estimate, floor), 0.5)
    quotient = out.select(rounds_up, out.binary(llvm.FAddOp, floor, 1), floor)
    is_nonzero = out.fcmp("une", estimate, 0)
    quotient = out.select(is_nonzero, quotient, out.intrinsic("copysign", zero, ratio))
    return out.select(out.fcmp("oeq", b, 0), ratio, quotient)


@lowers(mir.ShlOp, mir.ShrOp)
def _shift(state: Lowering, op: mir.ShiftOp) -> SSAValue:
    out, value, ty = state.out, state[op.value], mir.element_of(op.value)
    in_range = out.icmp("ult", state[op.count], ty.bits)
    count = out.resize(state[op.count], value.type)
    if isinstance(op, mir.ShrOp) and ty.kind == "i":
        return out.binary(llvm.AShrOp, value, out.select(in_range, count, ty.bits - 1))
    shifted = out.binary(llvm.ShlOp if isinstance(op, mir.ShlOp) else llvm.LShrOp, value, count)
    return out.select(in_range, shifted, 0)


@lowers(mir.NegOp)
def _negate(state: Lowering, op: mir.NegOp) -> SSAValue:
    value = state[op.value]
    if mir.element_of(op.value).is_float:
        return state.out.value(llvm.FNegOp, value.type, value)
    return state.out.binary(llvm.SubOp, 0, value)


@lowers(mir.NotOp)
def _invert(state: Lowering, op: mir.NotOp) -> SSAValue:
    return state.out.binary(llvm.XorOp, state[op.value], -1)


_SWAPPED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


@lowers(mir.CmpOp)
def _compare(state: Lowering, op: mir.CmpOp) -> SSAValue:
    out, a, b, predicate = state.out, state[op.lhs], state[op.rhs], op.predicate.data
    left, right = mir.element_of(op.lhs), mir.element_of(op.rhs)
    if left is right:
        return _comparison(out, predicate, a, b, left)
    # Two of i64, u64 and f64 are compared exactly. Put them in that order.
    if right is I64 or left is F64:
        a, b, left, right, predicate = b, a, right, left, _SWAPPED[predicate]
    if_less = predicate in ("ne", "lt", "le")
    if right is U64:
        negative = out.icmp("slt", a, 0)
        return out.select(negative, if_less, _comparison(out, predicate, a, b, U64))
    # Rounding keeps order, so only a tie needs the integer's low bits. The largest integers round
    # to a float that is above them all.
    rounded, past_end = convert(out, a, left, F64), float(left.limits[1] + 1)
    tie = _comparison(out, predicate, a, convert(out, b, F64, left), left)
    tie = out.select(out.fcmp("oeq", b, past_end), if_less, tie)
    return out.select(
        out.fcmp("oeq", rounded, b), tie, _comparison(out, predicate, rounded, b, F64)
    )


def _comparison(out: LlvmBuilder, predicate: str, a: SSAValue, b: SSAValue, ty: Scalar) -> SSAValue:
    if ty.is_float:
        # Compare with 0.0, never -0.0, or LLVM confuses the two zeros of a clamp.
        a, b = (out.constant(0.0, a.type) if constant_value(x) == 0 else x for x in (a, b))
        return out.fcmp("une" if predicate == "ne" else f"o{predicate}", a, b)
    sign = "" if predicate in ("eq", "ne") else "s" if ty.kind == "i" else "u"
    return out.icmp(sign + predicate, a, b)


@lowers(mir.FitsOp)
def _fits(state: Lowering, op: mir.FitsOp) -> SSAValue:
    out, a, b, operation = state.out, state[op.lhs], state[op.rhs], op.operation.data
    signed = mir.element_of(op.lhs).kind == "i"
    if operation == "mul":
        wide = llvm.integer(128)
        product = out.binary(llvm.MulOp, out.resize(a, wide, signed), out.resize(b, wide, signed))
        return out.icmp("eq", product, out.resize(out.resize(product, a.type), wide, signed))
    if operation == "shl":
        count = out.resize(b, a.type, mir.element_of(op.rhs).kind == "i")
        clamped = out.binary(llvm.AndOp, count, 63)
        shifted = out.binary(llvm.ShlOp, a, clamped)
        restored = out.binary(llvm.AShrOp if signed else llvm.LShrOp, shifted, clamped)
        is_negative = mir.element_of(op.rhs).kind == "i" and out.icmp("slt", count, 0)
        is_zero = out.icmp("eq", a, 0)
        fits_any_count = out.binary(llvm.OrOp, is_zero, is_negative) if is_negative else is_zero
        return out.select(out.icmp("ult", count, 64), out.icmp("eq", restored, a), fits_any_count)
    result = out.binary(llvm.AddOp if operation == "add" else llvm.SubOp, a, b)
    if not signed:
        return out.icmp("uge", result, a) if operation == "add" else out.icmp("uge", a, b)
    # A sum overflows if its sign differs from both operands'. For a difference, `a = result + b`.
    total, first = (result, a) if operation == "add" else (a, result)
    signs = out.binary(llvm.XorOp, total, first), out.binary(llvm.XorOp, total, b)
    return out.icmp("sge", out.both(*signs), 0)


@lowers(mir.SelectOp)
def _select(state: Lowering, op: mir.SelectOp) -> None:
    pairs = zip(state.flatten([op.if_true]), state.flatten([op.if_false]), strict=True)
    state.bind(op.result, [state.out.select(state[op.condition], *pair) for pair in pairs])


@lowers(mir.ConvertOp)
def _convert(state: Lowering, op: mir.ConvertOp) -> SSAValue:
    source, target = mir.element_of(op.value), mir.element_of(op.result)
    if source.is_storage_only or target.is_storage_only:
        return _convert_small(state.out, state[op.value], source, target, target_sm(op))
    return convert(state.out, state[op.value], source, target)


@lowers(mir.SaturateOp)
def _saturate(state: Lowering, op: mir.SaturateOp) -> SSAValue:
    out, value = state.out, state[op.value]
    source, target = mir.element_of(op.value), mir.element_of(op.result)
    if target.is_storage_only:
        return _convert_small(out, value, source, target, target_sm(op), saturates=True)
    if source.is_storage_only:
        value, source = _convert_small(out, value, source, F16, target_sm(op)), F16
    lanes = [_saturate_number(out, x, source, target) for x in small_floats.lanes_of(out, value)]
    return out.vector(lanes) if llvm.width_of(value.type) else lanes[0]


def _saturate_number(out: LlvmBuilder, value: SSAValue, source: Scalar, target: Scalar) -> SSAValue:
    if target.is_float:
        # The code below that of an infinity is the largest finite number of the same sign.
        result = convert(out, value, source, target)
        bits = out.as_integer(result)
        infinity = out.as_integer(out.constant(float("inf"), result.type))
        magnitude = out.binary(llvm.AndOp, bits, (1 << target.bits - 1) - 1)
        is_infinite = out.resize(out.icmp("eq", magnitude, infinity), bits.type)
        return out.bitcast(out.binary(llvm.SubOp, bits, is_infinite), result.type)
    if source.is_integer:
        (low, high), sign = target.limits, "s" if source.kind == "i" else "u"
        if low > source.limits[0]:
            value = out.intrinsic("smax", value, out.constant(low, value.type))
        if high < source.limits[1]:
            value = out.intrinsic(f"{sign}min", value, out.constant(high, value.type))
    return convert(out, value, source, target)


def _convert_small(
    out: LlvmBuilder,
    value: SSAValue,
    source: Scalar,
    target: Scalar,
    sm: int,
    saturates: bool = False,
) -> SSAValue:
    """Convert a number or a vector from an 8-bit float, to one, or both."""
    width, originals = llvm.width_of(value.type), small_floats.lanes_of(out, value)
    lanes = originals
    if source.is_storage_only:
        lanes, source = small_floats.decode(out, value, _format(source), sm), F16
    if target is BF16:  # it holds every 8-bit float, so there is nothing to round
        words = (out.as_integer(convert(out, lane, F16, F32)) for lane in lanes)
        tops = (out.resize(out.binary(llvm.LShrOp, word, 16), i16) for word in words)
        lanes = [out.bitcast(top, llvm_type(BF16)) for top in tops]
    elif not target.is_storage_only:
        lanes = [convert(out, lane, source, target) for lane in lanes]
    else:
        # An integer that f32 cannot hold is out of range, however it is rounded.
        floats = [
            small_floats.narrow_to_odd(out, x) if source is F64 else convert(out, x, source, F32)
            for x in lanes
        ]
        signs = originals if source.is_float else floats
        pairs = small_floats.encode(out, floats, signs, _format(target), saturates, sm)
        return small_floats.split_pairs(out, pairs, width)
    return out.vector(lanes) if width else lanes[0]


def _format(ty: Scalar) -> small_floats.Format:
    return small_floats.E5M2 if ty is F8E5M2 else small_floats.E4M3


def convert(out: LlvmBuilder, value: SSAValue, source: Scalar, target: Scalar) -> SSAValue:
    if source is target:
        return value
    if source.is_storage_only or target.is_storage_only:
        return _convert_small(out, value, source, target, OLDEST_SM)
    if width := llvm.width_of(value.type):
        lanes = (out.extract(value, lane) for lane in range(width))
        return out.vector([convert(out, lane, source, target) for lane in lanes])
    if target is BF16 and source.is_integer and source.bits > 16:
        wide = F32 if source.bits == 32 else F64
        exact = convert(out, _round_to_odd(out, value, source, wide), source, wide)
        return convert(out, exact, wide, BF16)
    if source is BF16:
        # Given an `fpext`, LLVM assumes that bf16 fits f16, and narrows mixed arithmetic to f16.
        high = out.binary(llvm.ShlOp, out.resize(out.as_integer(value), i32), 16)
        return convert(out, out.bitcast(high, f32), F32, target)
    has_half = any(ty.is_float and ty.bits == 16 for ty in (source, target))
    if has_half and not {source, target} & {F32, F64}:
        return convert(out, convert(out, value, source, F32), F32, target)
    ty = llvm_type(target)
    if target is BOOL:
        return _comparison(out, "ne", value, out.constant(0, value.type), source)
    if source.is_float and target.is_float:
        return out.value(llvm.FPExtOp if target.bits > source.bits else llvm.FPTruncOp, ty, value)
    if target.is_float:
        return out.value(llvm.SIToFPOp if source.kind == "i" else llvm.UIToFPOp, ty, value)
    if source.is_float:
        sign = "s" if target.kind == "i" else "u"
        name = f"llvm.fpto{sign}i.sat.{llvm.overload_suffix(ty)}.{llvm.overload_suffix(value.type)}"
        return out.value(llvm.CallIntrinsicOp, ty, value, intrinsic=name)
    return out.resize(value, ty, signed=source.kind == "i")


def _round_to_odd(out: LlvmBuilder, value: SSAValue, ty: Scalar, exact_in: Scalar) -> SSAValue:
    """Fold the low bits of a large integer into a sticky bit, to avoid double rounding."""
    precision = 24 if exact_in is F32 else 53
    low = (1 << ty.bits - precision) - 1
    lost = out.binary(llvm.AddOp, out.binary(llvm.AndOp, value, low), low)
    sticky = out.binary(llvm.AndOp, out.binary(llvm.OrOp, value, lost), ~low)
    size = out.binary(llvm.AddOp, value, 1 << precision - 1) if ty.kind == "i" else value
    return out.select(out.icmp("ult", size, 1 << precision), value, sticky)


@lowers(mir.BitcastOp)
def _bitcast(state: Lowering, op: mir.BitcastOp) -> SSAValue:
    return state.out.bitcast(state[op.value], lowered_type(op.result))


@lowers(mir.VectorOp)
def _vector(state: Lowering, op: mir.VectorOp) -> SSAValue | None:
    elements, user = state.flatten(op.operands), op.result.get_user_of_unique_use()
    if isinstance(user, mir.WriteOp) and is_held_in_registers(user.array):
        state.scattered[op.result] = elements
        return None
    return state.out.vector(elements)


@lowers(mir.ExtractOp)
def _extract(state: Lowering, op: mir.ExtractOp) -> SSAValue:
    if elements := state.scattered.get(op.vector):
        return elements[op.position.value.data]
    return state.out.extract(state[op.vector], op.position.value.data)
