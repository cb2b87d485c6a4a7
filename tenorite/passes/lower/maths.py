"""Math functions: an exact instruction where there is one, else libdevice."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import f32, i1, i32
from xdsl.ir import SSAValue

from tenorite.dialects import llvm, mir, nvvm
from tenorite.passes.lower.context import Lowering, Rules
from tenorite.passes.lower.instructions import Instructions

lowers = Rules()

# Only these are safe as intrinsics. `llvm.sin` and the like abort the back end, `llvm.exp2` is
# approximate, and so is libdevice's `sqrtf` by default.
_EXACT = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")},
    "fmin": "minnum",
    "fmax": "maxnum",
}
_AT_ANY_WIDTH = ("fma", "fmin", "fmax", "abs", "clz", "popcount")
_APPROXIMATED = ("exp", "log", "log2", "log10", "sin", "cos", "tan")
"""What libdevice has a `fast_` form of, for f32. Its `fast_powf` is left out: it fails below 0."""


def libdevice(state: Lowering, name: str, *operands: SSAValue) -> SSAValue:
    of = operands[0].type
    return state.call(f"__nv_{name}{'f' if of == f32 else ''}", of, *operands)


def at_least_f32(
    out: Instructions, function: Callable[..., SSAValue], *operands: SSAValue
) -> SSAValue:
    """Compute on 16-bit floats in f32, and round the result."""
    if llvm.bits_of(of := operands[0].type) > 16:
        return function(*operands)
    wide = function(*(out.value(llvm.FPExtOp, f32, each) for each in operands))
    return out.value(llvm.FPTruncOp, of, wide)


@lowers(mir.MathOp)
def _math(state: Lowering, op: mir.MathOp) -> SSAValue:
    compute, operands = partial(_compute, state, op), state.flatten(op.operands)
    if op.function.data in _AT_ANY_WIDTH:
        return compute(*operands)
    return at_least_f32(state.out, compute, *operands)


def _compute(state: Lowering, op: mir.MathOp, *operands: SSAValue) -> SSAValue:
    out, name = state.out, op.function.data.removeprefix("fast_")
    if name == "sqrt" and state.fastmath and operands[0].type == f32:
        flags = state.float_flags
        return out.value(
            llvm.CallIntrinsicOp, f32, *operands, intrinsic="llvm.sqrt.f32", fastmathFlags=flags
        )
    if name in _EXACT:
        return out.intrinsic(_EXACT[name], *operands)
    if name == "abs" and mir.element_of(op.result).is_float:
        return out.intrinsic("fabs", *operands)
    if name in ("abs", "clz"):
        # The flag would make the least integer, or zero, poison.
        return out.intrinsic("ctlz" if name == "clz" else name, *operands, out.constant(0, i1))
    if name == "popcount":
        return out.intrinsic("ctpop", *operands)
    if op.function.data == "fast_exp2" and operands[0].type == f32:
        return out.gpu(nvvm.Exp2Op, *operands)
    fast = state.fastmath or name != op.function.data
    approximate = fast and name in _APPROXIMATED and operands[0].type == f32
    return libdevice(state, f"fast_{name}" if approximate else name, *operands)


@lowers(mir.LdexpOp)
def _ldexp(state: Lowering, op: mir.LdexpOp) -> SSAValue:
    # libdevice takes 32 bits; this range is already past any overflow or underflow.
    out, exponent = state.out, state[op.exponent]
    for name, limit in (("smin", 4096), ("smax", -4096)):
        exponent = out.intrinsic(name, exponent, out.constant(limit, exponent.type))
    power = out.resize(exponent, i32)
    return at_least_f32(out, lambda x: libdevice(state, "ldexp", x, power), state[op.value])
