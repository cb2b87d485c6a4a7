"""Python's arithmetic, in instructions that are never poison."""

from functools import partial

from xdsl.dialects.builtin import IntegerType, f32, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tenorite.dialects import llvm, mir
from tenorite.ir.value_ops import constant_value
from tenorite.passes.lower import small_floats
from tenorite.passes.lower.context import Lowering, Rules, flat_types, lowered, type_of
from tenorite.passes.lower.instructions import NSW, NUW, Instructions
from tenorite.passes.lower.maths import at_least_f32, libdevice
from tenorite.types.core import BF16, BOOL, F32, F64, I64, U64, Scalar

lowers = Rules()

_INTEGER: dict[type[Operation], type[Operation]] = {
    mir.AddOp: llvm.AddOp,
    mir.SubOp: llvm.SubOp,
    mir.MulOp: llvm.MulOp,
    mir.AndOp: llvm.AndOp,
    mir.OrOp: llvm.OrOp,
    mir.XorOp: llvm.XorOp,
}
_FLOAT: dict[type[Operation], type[Operation]] = {
    mir.AddOp: llvm.FAddOp,
    mir.SubOp: llvm.FSubOp,
    mir.MulOp: llvm.FMulOp,
    mir.DivOp: llvm.FDivOp,
}


@lowers(mir.ConstantOp)
def _constant(state: Lowering, op: mir.ConstantOp) -> SSAValue:
    of = mir.element_of(op.result)
    value = of.dtype.type(op.number).tobytes()[0] if of.is_storage else op.number
    return state.out.constant(value, lowered(of))


@lowers(mir.UndefOp)
def _undefined(state: Lowering, op: mir.UndefOp) -> None:
    # A guard may test an integer before the check that it was assigned, and must not see `undef`.
    out, types = state.out, flat_types(op.result)
    parts = [
        out.constant(0, of) if isinstance(of, IntegerType) else out.undefined(of) for of in types
    ]
    state.bind(op.result, parts)


@lowers(*_INTEGER, *_FLOAT)
def _binary(state: Lowering, op: mir.BinaryOp) -> SSAValue:
    a, b = state[op.lhs], state[op.rhs]
    if mir.element_of(op.result).is_float:
        return state.out.binary(_FLOAT[type(op)], a, b, state.float_flags)
    return state.out.binary(_INTEGER[type(op)], a, b, _wrapping(op))


def _wrapping(op: mir.BinaryOp) -> Attribute | None:
    if mir.NO_WRAP not in op.attributes:
        return None
    return NSW if mir.element_of(op.result).kind == "i" else NUW


@lowers(mir.AdvanceOp)
def _advance(state: Lowering, op: mir.AdvanceOp) -> SSAValue:
    a, b, sign = state[op.lhs], state[op.rhs], "s" if mir.element_of(op.result).kind == "i" else "u"
    if mir.NO_WRAP in op.attributes or constant_value(op.rhs) in (1, -1):
        return state.out.binary(llvm.AddOp, a, b, NSW if sign == "s" else NUW)
    return state.out.intrinsic(f"{sign}add.sat", a, b)


@lowers(mir.FloorDivOp, mir.ModOp)
def _divide(state: Lowering, op: mir.BinaryOp) -> SSAValue:
    out, a, b = state.out, state[op.lhs], state[op.rhs]
    of, quotient = mir.element_of(op.result), isinstance(op, mir.FloorDivOp)
    if of.is_float:
        return at_least_f32(out, partial(_float_divide, state, quotient), a, b)
    if of.kind == "u":
        return out.binary(llvm.UDivOp if quotient else llvm.URemOp, a, b)
    known = int(constant_value(op.rhs) or 0)
    if known > 0 and known & (known - 1) == 0:
        if quotient:
            return out.binary(llvm.AShrOp, a, known.bit_length() - 1)
        return out.binary(llvm.AndOp, a, known - 1)
    # The least integer over -1 is undefined in LLVM, and must wrap.
    negate = out.icmp("eq", b, -1)
    divisor = out.select(negate, 1, b)
    rest = out.binary(llvm.SRemOp, a, divisor)
    signs_differ = out.icmp("slt", out.binary(llvm.XorOp, rest, b), 0)
    rounded_up = out.both(out.icmp("ne", rest, 0), signs_differ)
    if not quotient:
        return out.binary(llvm.AddOp, rest, out.select(rounded_up, b, 0))
    truncated = out.binary(llvm.SDivOp, a, divisor)
    floored = out.binary(llvm.SubOp, truncated, out.resize(rounded_up, a.type))
    return out.select(negate, out.binary(llvm.SubOp, 0, a), floored)


def _float_divide(state: Lowering, quotient: bool, a: SSAValue, b: SSAValue) -> SSAValue:
    """Both come from the exact remainder, as in Python: `floor(a / b)` can be one too high."""
    out, zero = state.out, state.out.constant(0, a.type)
    rest = libdevice(state, "fmod", a, b)  # LLVM's `frem` is not exact on NVPTX
    signs_differ = out.binary(llvm.XorOp, out.fcmp("olt", rest, 0), out.fcmp("olt", b, 0))
    inexact = out.fcmp("une", rest, 0)
    adjust = out.both(inexact, signs_differ)
    if not quotient:
        moved = out.select(adjust, out.binary(llvm.FAddOp, rest, b), rest)
        return out.select(inexact, moved, out.intrinsic("copysign", zero, b))
    ratio = out.binary(llvm.FDivOp, a, b)
    near = out.binary(llvm.FDivOp, out.binary(llvm.FSubOp, a, rest), b)
    near = out.select(adjust, out.binary(llvm.FSubOp, near, 1), near)
    below = out.intrinsic("floor", near)
    missed = out.fcmp("ogt", out.binary(llvm.FSubOp, near, below), 0.5)
    whole = out.select(missed, out.binary(llvm.FAddOp, below, 1), below)
    whole = out.select(out.fcmp("une", near, 0), whole, out.intrinsic("copysign", zero, ratio))
    return out.select(out.fcmp("oeq", b, 0), ratio, whole)


@lowers(mir.ShlOp, mir.ShrOp)
def _shift(state: Lowering, op: mir.ShiftOp) -> SSAValue:
    out, value, of = state.out, state[op.value], mir.element_of(op.value)
    in_range = out.icmp("ult", state[op.count], of.bits)
    count = out.resize(state[op.count], value.type)
    if isinstance(op, mir.ShrOp) and of.kind == "i":
        return out.binary(llvm.AShrOp, value, out.select(in_range, count, of.bits - 1))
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


_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


@lowers(mir.CmpOp)
def _compare(state: Lowering, op: mir.CmpOp) -> SSAValue:
    out, a, b, predicate = state.out, state[op.lhs], state[op.rhs], op.predicate.data
    left, right = mir.element_of(op.lhs), mir.element_of(op.rhs)
    if left is right:
        return compare(out, predicate, a, b, left)
    if right is I64 or left is F64:
        a, b, left, right, predicate = b, a, right, left, _MIRRORED[predicate]
    if right is U64:
        negative = out.icmp("slt", a, 0)
        return out.select(
            negative, predicate in ("ne", "lt", "le"), compare(out, predicate, a, b, U64)
        )
    # Rounding keeps order, so only a tie needs the integer's low bits. The largest integers round
    # to a float that is above them all.
    rounded, past_end = convert(out, a, left, F64), float(left.limits[1] + 1)
    tie = compare(out, predicate, a, convert(out, b, F64, left), left)
    tie = out.select(out.fcmp("oeq", b, past_end), predicate in ("ne", "lt", "le"), tie)
    return out.select(out.fcmp("oeq", rounded, b), tie, compare(out, predicate, rounded, b, F64))


def compare(out: Instructions, predicate: str, a: SSAValue, b: SSAValue, of: Scalar) -> SSAValue:
    if of.is_float:
        # Beside a comparison with -0.0, LLVM takes a clamp's two zeros for one.
        a, b = (out.constant(0.0, a.type) if constant_value(each) == 0 else each for each in (a, b))
        return out.fcmp("une" if predicate == "ne" else f"o{predicate}", a, b)
    sign = "" if predicate in ("eq", "ne") else "s" if of.kind == "i" else "u"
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
        beyond = out.binary(llvm.OrOp, is_zero, is_negative) if is_negative else is_zero
        return out.select(out.icmp("ult", count, 64), out.icmp("eq", restored, a), beyond)
    result = out.binary(llvm.AddOp if operation == "add" else llvm.SubOp, a, b)
    if not signed:
        return out.icmp("uge", result, a) if operation == "add" else out.icmp("uge", a, b)
    # A sum overflows if its sign differs from both operands'. Likewise `a`, in `result + b`.
    total, first = (result, a) if operation == "add" else (a, result)
    signs = out.binary(llvm.XorOp, total, first), out.binary(llvm.XorOp, total, b)
    return out.icmp("sge", out.both(*signs), 0)


@lowers(mir.SelectOp)
def _select(state: Lowering, op: mir.SelectOp) -> None:
    pairs = zip(state.flatten([op.if_true]), state.flatten([op.if_false]), strict=True)
    state.bind(op.result, [state.out.select(state[op.condition], *pair) for pair in pairs])


@lowers(mir.ConvertOp)
def _convert(state: Lowering, op: mir.ConvertOp) -> SSAValue:
    return convert(state.out, state[op.value], mir.element_of(op.value), mir.element_of(op.result))


def convert(out: Instructions, value: SSAValue, source: Scalar, target: Scalar) -> SSAValue:
    if source is target:
        return value
    if width := llvm.width_of(value.type):
        lanes = (out.extract(value, lane) for lane in range(width))
        return out.vector([convert(out, each, source, target) for each in lanes])
    if source.is_storage:
        return convert(out, small_floats.decode(out, value, source), F32, target)
    if target.is_storage:
        wide = F64 if source.bits == 64 else F32
        return small_floats.encode(out, convert(out, value, source, wide), wide, target)
    if target is BF16 and source.is_integer and source.bits > 16:
        wide = F32 if source.bits == 32 else F64
        exact = convert(out, _rounded_to_odd(out, value, source, wide), source, wide)
        return convert(out, exact, wide, BF16)
    if source is BF16:
        # Given an `fpext`, LLVM takes bf16 to fit f16, and narrows arithmetic on the two to that.
        high = out.binary(llvm.ShlOp, out.resize(out.bits(value), i32), 16)
        return convert(out, out.bitcast(high, f32), F32, target)
    halves = [each for each in (source, target) if each.is_float and each.bits == 16]
    if halves and not {source, target} & {F32, F64}:
        return convert(out, convert(out, value, source, F32), F32, target)
    to = lowered(target)
    if target is BOOL:
        return compare(out, "ne", value, out.constant(0, value.type), source)
    if source.is_float and target.is_float:
        return out.value(llvm.FPExtOp if target.bits > source.bits else llvm.FPTruncOp, to, value)
    if target.is_float:
        return out.value(llvm.SIToFPOp if source.kind == "i" else llvm.UIToFPOp, to, value)
    if source.is_float:
        sign = "s" if target.kind == "i" else "u"
        name = f"llvm.fpto{sign}i.sat.{llvm.overload(to)}.{llvm.overload(value.type)}"
        return out.value(llvm.CallIntrinsicOp, to, value, intrinsic=name)
    return out.resize(value, to, signed=source.kind == "i")


def _rounded_to_odd(out: Instructions, value: SSAValue, of: Scalar, exact_in: Scalar) -> SSAValue:
    """A large integer's low bits, as one that says if any was set. Then it is rounded only once."""
    precision = 24 if exact_in is F32 else 53
    low = (1 << of.bits - precision) - 1
    lost = out.binary(llvm.AddOp, out.binary(llvm.AndOp, value, low), low)
    sticky = out.binary(llvm.AndOp, out.binary(llvm.OrOp, value, lost), ~low)
    size = out.binary(llvm.AddOp, value, 1 << precision - 1) if of.kind == "i" else value
    return out.select(out.icmp("ult", size, 1 << precision), value, sticky)


@lowers(mir.BitcastOp)
def _bitcast(state: Lowering, op: mir.BitcastOp) -> SSAValue:
    return state.out.bitcast(state[op.value], type_of(op.result))


@lowers(mir.VectorOp)
def _vector(state: Lowering, op: mir.VectorOp) -> SSAValue:
    return state.out.vector(state.flatten(op.operands))


@lowers(mir.ExtractOp)
def _extract(state: Lowering, op: mir.ExtractOp) -> SSAValue:
    return state.out.extract(state[op.vector], op.position.value.data)
