"""An extension: a dialect with one op, its lowering, an intrinsic that emits it, and a pass.

Importing this file registers them.
"""

from dataclasses import dataclass

from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.passes import ModulePass
from xdsl.traits import Pure

import tenorite as tn
from tenorite import extend


@irdl_op_definition
class RotateOp(IRDLOperation):
    """Rotates a `u32` to the left, by a count that is taken modulo 32."""

    name = "bits.rotl"

    value = operand_def()
    count = operand_def()
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"


@extend.intrinsic
def rotate_left(out, value, count):
    operands = [out.convert(value, tn.u32), out.convert(count, tn.u32)]
    return out.emit(RotateOp, operands, [tn.u32])


def by_shifts(value, count):
    return value << (count & 31) | value >> (32 - (count & 31))


def by_funnel_shift(value, count):
    return tn.asm("shf.l.wrap.b32 %0, %1, %1, %2;", tn.u32, value, count, fallback=by_shifts)


def lower_rotation(out, op):
    return out.call(by_funnel_shift, op.value, op.count)


def fold_rotation(out, op):
    """Two rotations by constants are one, and a whole turn is none."""
    value, count, inner = op.value, extend.constant_of(op.count), op.value.owner
    if count is None:
        return None
    if isinstance(inner, RotateOp) and (first := extend.constant_of(inner.count)) is not None:
        value, count = inner.value, count + first
    if count % 32 == 0:
        return value
    return out.emit(RotateOp, [value, out.convert(count % 32, tn.u32)], [tn.u32])


@dataclass(frozen=True)
class FoldRotations(ModulePass):
    name = "fold-rotations"

    def apply(self, ctx, module):
        extend.rewrite(ctx, module, {RotateOp: fold_rotation})


extend.add_dialect(Dialect("bits", [RotateOp]), {RotateOp: lower_rotation})
extend.add_pass(FoldRotations(), before="lower-dialects")
