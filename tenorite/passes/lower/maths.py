"""Math functions: an exact instruction where there is one, else libdevice."""

from xdsl.dialects.builtin import f32, i1, i32
from xdsl.ir import SSAValue

from tenorite.dialects import llvm, mir
from tenorite.passes.lower.state import Lowering, Rules

lowers = Rules()

# Only these are safe as intrinsics. `llvm.sin` and the like abort the back end, `llvm.exp2` is
# approximate, and so is libdevice's `sqrtf` by default.
_EXACT = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")},
    "fmin": "minnum",
    "fmax": "maxnum",
}
_APPROXIMATED = ("exp", "log", "log2", "log10", "sin", "cos", "tan")
"""What libdevice has a `fast_` form of, for f32. Its `fast_powf` is left out: it fails below 0."""


def libdevice(state: Lowering, name: str, *operands: SSAValue) -> SSAValue:
    of = operands[0].type
    return state.call(f"__nv_{name}{'f' if of == f32 else ''}", of, *operands)


@lowers(mir.MathOp)
def _math(state: Lowering, op: mir.MathOp) -> SSAValue:
    out, operands = state.out, state.flatten(op.operands)
    name = op.function.data.removeprefix("fast_")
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
    fast = state.fastmath or name != op.function.data
    approximate = fast and name in _APPROXIMATED and operands[0].type == f32
    return libdevice(state, f"fast_{name}" if approximate else name, *operands)


@lowers(mir.LdexpOp)
def _ldexp(state: Lowering, op: mir.LdexpOp) -> SSAValue:
    # libdevice takes 32 bits; this range is already past any overflow or underflow.
    out, exponent = state.out, state[op.exponent]
    for name, limit in (("smin", 4096), ("smax", -4096)):
        exponent = out.intrinsic(name, exponent, out.constant(limit, exponent.type))
    return libdevice(state, "ldexp", state[op.value], out.resize(exponent, i32))
