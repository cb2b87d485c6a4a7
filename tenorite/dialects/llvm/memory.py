"""LLVM's instructions on memory."""

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr, i8
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tenorite.dialects.llvm.arithmetic import UndefOp
from tenorite.dialects.llvm.types import (
    GLOBAL,
    ArrayType,
    PointerType,
    is_integer,
    pointer,
    size_of,
    spelling,
)
from tenorite.ir.constraints import hex_bytes, one_of, require, same_types
from tenorite.ir.function_ops import Global, SymbolUser
from tenorite.ir.traits import Slot, SlotRead, SlotWrite
from tenorite.ir.value_ops import Position, T


def _check_alignment(alignment: Position) -> None:
    size = alignment.value.data
    require(size > 0 and size & (size - 1) == 0, f"alignment {size} is not a power of two")


@irdl_op_definition
class GlobalOp(Global):
    """Uninitialised memory; or constant memory, if it has a value, which is its bytes in hex.

    An external one of size zero is the dynamic shared memory.
    """

    name = "llvm.mlir.global"

    linkage = prop_def(StringAttr)
    content = prop_def(TypeAttribute)
    addr_space = prop_def(Position)
    value = opt_prop_def(StringAttr)
    alignment = prop_def(Position)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$linkage $sym_name `(` `)` attr-dict `:` $content"

    def verify_(self) -> None:
        one_of("linkage", self.linkage, ("internal", "external"))
        spelling(self.content)
        size = size_of(self.content)
        if self.value is not None:
            own = (self.linkage.data, self.addr_space.value.data) == ("internal", GLOBAL)
            require(own and self.content == ArrayType((size, i8)), "only global bytes have a value")
            hex_bytes(self.value, size)
        _check_alignment(self.alignment)


@irdl_op_definition
class AddressOfOp(IRDLOperation, SymbolUser):
    name = "llvm.mlir.addressof"

    global_name = prop_def(SymbolRefAttr)
    result = result_def(PointerType)

    traits = traits_def(Pure())
    assembly_format = "$global_name attr-dict `:` type($result)"

    @property
    def symbol(self) -> str:
        return self.global_name.root_reference.data

    def verify_symbol(self, target: Operation) -> None:
        if not isinstance(target, GlobalOp):
            raise VerifyException(f"{self.global_name} is not a global")
        same_types("result", self.result_types, [pointer(target.addr_space.value.data)])


class _Stack(Slot):
    def content(self, op: Operation) -> Attribute:
        return op.properties["content"]

    def undefined(self, op: Operation) -> Operation:
        return UndefOp.create(result_types=[self.content(op)], location=op.location)


@irdl_op_definition
class AllocaOp(IRDLOperation):
    name = "llvm.alloca"

    content = prop_def(TypeAttribute)
    alignment = prop_def(Position)
    result = result_def(PointerType)

    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(_Stack())
    assembly_format = "$content attr-dict `:` type($result)"

    def verify_(self) -> None:
        spelling(self.content)
        _check_alignment(self.alignment)


@irdl_op_definition
class LoadOp(IRDLOperation):
    name = "llvm.load"

    address = operand_def(PointerType)
    result = result_def()
    alignment = prop_def(Position)

    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(SlotRead(address=0))
    assembly_format = "$address attr-dict `:` type($address) `->` type($result)"

    def verify_(self) -> None:
        _check_alignment(self.alignment)


@irdl_op_definition
class StoreOp(IRDLOperation):
    name = "llvm.store"

    value = operand_def()
    address = operand_def(PointerType)
    alignment = prop_def(Position)

    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(SlotWrite(address=1, value=0))
    assembly_format = "$value `,` $address attr-dict `:` type($value) `,` type($address)"

    def verify_(self) -> None:
        _check_alignment(self.alignment)


@irdl_op_definition
class GetElementPtrOp(IRDLOperation):
    """The address `offset` elements past `base`."""

    name = "llvm.getelementptr"

    inbounds = opt_prop_def(UnitAttr)
    base = operand_def(T)
    offset = operand_def()
    element = prop_def(TypeAttribute)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = """
        (`inbounds` $inbounds^)? $base `[` $offset `]` attr-dict
        `:` `(` type($base) `,` type($offset) `)` `->` type($result) `,` $element
    """

    def verify_(self) -> None:
        require(isinstance(self.base.type, PointerType), f"{self.base.type} is not a pointer")
        require(is_integer(self.offset.type), "the offset must be an integer")
        spelling(self.element)
