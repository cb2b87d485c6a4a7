"""How many of an integer's low bits are known to be zero. Wrapping round does not change those."""

from xdsl.ir import SSAValue

from tenorite.dialects import mir

_ALL = 64
_DEEPEST = 10


def known_trailing_zeros(value: SSAValue, depth: int = _DEEPEST) -> int:
    op = value.owner
    if not depth or mir.element_of(value).kind not in "iu":
        return 0
    if isinstance(op, mir.ConstantOp):
        number = int(op.number)
        return (number & -number).bit_length() - 1 if number else _ALL
    if isinstance(op, mir.ConvertOp | mir.NegOp):
        return known_trailing_zeros(op.operands[0], depth - 1)
    if isinstance(op, mir.ShlOp) and isinstance(count := op.count.owner, mir.ConstantOp):
        return known_trailing_zeros(op.value, depth - 1) + max(int(count.number), 0)
    if isinstance(op, mir.MulOp):
        return sum(known_trailing_zeros(each, depth - 1) for each in op.operands)
    if isinstance(op, mir.AddOp | mir.SubOp | mir.OrOp):
        return min(known_trailing_zeros(each, depth - 1) for each in op.operands)
    return 0
