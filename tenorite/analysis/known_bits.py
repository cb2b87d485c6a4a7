"""Counts the low bits of an integer that are known to be zero, which shows an index's alignment.

It is a small part of LLVM's known-bits analysis. Wrapping on overflow does not change these bits.
"""

from xdsl.ir import SSAValue

from tenorite.dialects import mir

_MAX_DEPTH = 10


def known_trailing_zeros(value: SSAValue, depth: int = _MAX_DEPTH) -> int:
    op = value.owner
    if not depth or mir.element_of(value).kind not in "iu":
        return 0
    if isinstance(op, mir.ConstantOp):
        number = int(op.number)
        return (number & -number).bit_length() - 1 if number else 64
    if isinstance(op, mir.ConvertOp | mir.NegOp):
        return known_trailing_zeros(op.value, depth - 1)
    if isinstance(op, mir.ShlOp) and isinstance(count := op.count.owner, mir.ConstantOp):
        return known_trailing_zeros(op.value, depth - 1) + max(int(count.number), 0)
    if isinstance(op, mir.MulOp | mir.AddOp | mir.SubOp | mir.OrOp):
        lhs, rhs = (known_trailing_zeros(operand, depth - 1) for operand in op.operands)
        return lhs + rhs if isinstance(op, mir.MulOp) else min(lhs, rhs)
    return 0
