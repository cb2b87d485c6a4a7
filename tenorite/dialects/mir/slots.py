"""Local variables, before mem2reg; and the stacks that stand in for recursion."""

from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParamAttrConstraint,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from tenorite.dialects.mir.types import INDEX, SlotType, StackType, decode
from tenorite.ir.constraints import require
from tenorite.ir.traits import Slot, SlotRead, SlotWrite
from tenorite.ir.value_ops import Position


@irdl_op_definition
class UndefOp(IRDLOperation):
    """What a variable holds on a path that has not assigned it."""

    name = "mir.undef"

    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        decode(self.result.type)


class _Variable(Slot):
    def content(self, op: Operation) -> Attribute:
        assert isinstance(op, AllocaOp)
        return op.slot.type.content

    def undefined(self, op: Operation) -> Operation:
        return UndefOp.create(result_types=[self.content(op)], location=op.location)


@irdl_op_definition
class AllocaOp(IRDLOperation):
    name = "mir.alloca"

    slot = result_def(SlotType)

    traits = traits_def(_Variable())
    assembly_format = "attr-dict `:` type($slot)"

    def verify_(self) -> None:
        decode(self.slot.type.content)


_CONTENT = VarConstraint("T", AnyAttr())
_SLOT = ParamAttrConstraint(SlotType, (_CONTENT,))


@irdl_op_definition
class LoadOp(IRDLOperation):
    name = "mir.load"

    slot = operand_def(_SLOT)
    result = result_def(_CONTENT)

    traits = traits_def(SlotRead(address=0))
    assembly_format = "$slot attr-dict `:` type($result)"


@irdl_op_definition
class StoreOp(IRDLOperation):
    name = "mir.store"

    value = operand_def(_CONTENT)
    slot = operand_def(_SLOT)

    traits = traits_def(SlotWrite(address=1, value=0))
    assembly_format = "$value `,` $slot attr-dict `:` type($value)"


@irdl_op_definition
class StackOp(IRDLOperation):
    name = "mir.stack"

    depth = prop_def(Position)
    stack = result_def(StackType)

    assembly_format = "$depth attr-dict `:` type($stack)"

    def verify_(self) -> None:
        decode(self.stack.type.content)
        require(self.depth.value.data > 0, "the depth must be positive")


_STACK = ParamAttrConstraint(StackType, (_CONTENT,))


@irdl_op_definition
class SaveOp(IRDLOperation):
    name = "mir.save"

    value = operand_def(_CONTENT)
    stack = operand_def(_STACK)
    depth = operand_def(INDEX)

    assembly_format = "$value `,` $stack `[` $depth `]` attr-dict `:` type($value)"


@irdl_op_definition
class RestoreOp(IRDLOperation):
    name = "mir.restore"

    stack = operand_def(_STACK)
    depth = operand_def(INDEX)
    result = result_def(_CONTENT)

    assembly_format = "$stack `[` $depth `]` attr-dict `:` type($result)"
