"""Conversions to and from the 8-bit floats, in integer arithmetic.

The hardware's conversions need sm_89, and saturate where ml_dtypes gives NaN or infinity.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import f16, f32, i8, i16
from xdsl.ir import SSAValue

from tenorite.dialects import llvm
from tenorite.passes.lower.llvm_builder import LlvmBuilder
from tenorite.types.core import F8E5M2, Scalar, ml_dtypes


class _Format(NamedTuple):
    fraction_bits: int
    bias: int


def _format(ty: Scalar) -> _Format:
    info = ml_dtypes().finfo(ty.dtype)
    return _Format(int(info.nmant), 1 - int(info.minexp))


def decode(out: LlvmBuilder, byte: SSAValue, ty: Scalar) -> SSAValue:
    """Convert to f32, by way of the f16 that has the same sign, fraction and exponent field."""
    high = out.binary(llvm.ShlOp, out.resize(byte, i16), 8)
    if ty is F8E5M2:
        return out.value(llvm.FPExtOp, f32, out.bitcast(high, f16))
    half = out.binary(llvm.AndOp, out.binary(llvm.AShrOp, high, 1), 0xBFFF)
    is_nan = out.icmp("eq", out.binary(llvm.AndOp, byte, 0x7F), 0x7F)
    half = out.select(is_nan, out.binary(llvm.OrOp, half, 0x7E00), half)
    return out.binary(llvm.FMulOp, out.value(llvm.FPExtOp, f32, out.bitcast(half, f16)), 256)


def encode(out: LlvmBuilder, value: SSAValue, source: Scalar, target: Scalar) -> SSAValue:
    """Round an f32 or an f64 to the nearest, with ties to even."""
    wide, narrow = _format(source), _format(target)
    magnitude = out.intrinsic("fabs", value)
    bits, dropped = out.as_integer(magnitude), wide.fraction_bits - narrow.fraction_bits
    odd = out.binary(llvm.AndOp, out.binary(llvm.LShrOp, bits, dropped), 1)
    rounded = out.binary(llvm.AddOp, out.binary(llvm.AddOp, bits, odd), (1 << dropped - 1) - 1)
    bias_difference = wide.bias - narrow.bias << narrow.fraction_bits
    normal = out.binary(llvm.SubOp, out.binary(llvm.LShrOp, rounded, dropped), bias_difference)
    # Adding a number whose last place is the smallest subnormal makes the hardware round.
    anchor = out.constant(2.0 ** (1 - narrow.bias + dropped), value.type)
    anchored = out.as_integer(out.binary(llvm.FAddOp, magnitude, anchor))
    subnormal = out.binary(llvm.SubOp, anchored, out.as_integer(anchor))
    code = out.select(out.fcmp("olt", magnitude, 2.0 ** (1 - narrow.bias)), subnormal, normal)
    overflow, nan = (0x7C, 0x7E) if target is F8E5M2 else (0x7F, 0x7F)
    code = out.resize(out.intrinsic("umin", code, out.constant(overflow, code.type)), i8)
    code = out.select(out.fcmp("uno", value, value), nan, code)
    sign = out.resize(out.binary(llvm.LShrOp, out.as_integer(value), source.bits - 8), i8)
    return out.binary(llvm.OrOp, code, out.binary(llvm.AndOp, sign, 0x80))
