"""A builder for the llvm and nvvm ops of one function, like LLVM's IRBuilder."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerType, LocationAttr, i1, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.dialects import llvm, nvvm
from tenorite.dialects.nvvm.spec import type_named
from tenorite.ir.builder import UNIT, Builder, named_block
from tenorite.ir.value_ops import number_attr

Operand = SSAValue | float
"""A number stands for a constant of the other operand's type."""

NSW = llvm.Overflow(("nsw",))
NUW = llvm.Overflow(("nuw",))
NO_WRAP = llvm.Overflow(("nsw", "nuw"))


class LlvmBuilder(Builder):
    """Constants and allocas go to the entry block, and all else to the end of `block`."""

    def __init__(self, entry: Block, location: LocationAttr) -> None:
        super().__init__(entry, location)
        self.blocks = [entry]
        self._prologue: list[Operation] = []
        self._constants: dict[tuple[int, int], SSAValue] = {}

    def finish(self) -> list[Block]:
        """Put the entry ops that are used in place, and return the function's blocks."""
        first = self.blocks[0].first_op
        assert first is not None
        used = [op for op in self._prologue if all(result.first_use for result in op.results)]
        self.blocks[0].insert_ops_before(used, first)
        return self.blocks

    def start_block(self, block: Block) -> None:
        """Append a block to the function, and emit into it from now on."""
        self.block = block
        self.blocks.append(block)

    def at_entry(self, op: Operation) -> None:
        self._prologue.append(op)

    def _entry_value(self, op: Operation) -> SSAValue:
        self.at_entry(op)
        return op.results[0]

    def constant(self, value: float, ty: Attribute) -> SSAValue:
        attr = number_attr(value, ty)
        # The key is by identity, since hashing an attribute is slow. The op keeps both alive.
        if (key := (id(attr), id(ty))) not in self._constants:
            self._constants[key] = self._entry_value(
                self.make(llvm.ConstantOp, (), [ty], value=attr)
            )
        return self._constants[key]

    def undefined(self, ty: Attribute) -> SSAValue:
        return self._entry_value(self.make(llvm.UndefOp, (), [ty]))

    def zero(self, ty: Attribute) -> SSAValue:
        return self._entry_value(self.make(llvm.ZeroOp, (), [ty]))

    def alloca(self, content: Attribute, alignment: int) -> SSAValue:
        generic = [llvm.pointer(llvm.GENERIC)]
        op = self.make(llvm.AllocaOp, (), generic, content=content, alignment=alignment)
        return self._entry_value(op)

    def _as_values(self, a: Operand, b: Operand) -> tuple[SSAValue, SSAValue]:
        if not isinstance(a, SSAValue):
            assert isinstance(b, SSAValue)
            return self.constant(a, b.type), b
        return a, b if isinstance(b, SSAValue) else self.constant(b, a.type)

    def binary(
        self, op_type: type[Operation], a: Operand, b: Operand, flags: Attribute | None = None
    ) -> SSAValue:
        lhs, rhs = self._as_values(a, b)
        name = "fastmathFlags" if isinstance(flags, llvm.FastMath) else "flags"
        return self.value(op_type, lhs.type, lhs, rhs, **{name: flags})

    def icmp(self, predicate: str, a: Operand, b: Operand) -> SSAValue:
        return self.value(llvm.ICmpOp, i1, *self._as_values(a, b), predicate=predicate)

    def fcmp(self, predicate: str, a: Operand, b: Operand) -> SSAValue:
        return self.value(llvm.FCmpOp, i1, *self._as_values(a, b), predicate=predicate)

    def both(self, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.binary(llvm.AndOp, a, b)

    def select(self, condition: SSAValue, a: Operand, b: Operand) -> SSAValue:
        if_true, if_false = self._as_values(a, b)
        return self.value(llvm.SelectOp, if_true.type, condition, if_true, if_false)

    def resize(self, value: SSAValue, ty: Attribute, signed: bool = False) -> SSAValue:
        """Truncate or extend an integer."""
        old_bits, new_bits = llvm.bits_of(value.type), llvm.bits_of(ty)
        if old_bits == new_bits:
            return value
        if isinstance(op := value.owner, llvm.SExtOp | llvm.ZExtOp) and op.operands[0].type == ty:
            return op.operands[0]
        if new_bits < old_bits and isinstance(op, llvm.ConstantOp) and isinstance(ty, IntegerType):
            return self.constant(op.number, ty)
        return self.value(
            llvm.TruncOp if new_bits < old_bits else llvm.SExtOp if signed else llvm.ZExtOp,
            ty,
            value,
        )

    def as_integer(self, value: SSAValue) -> SSAValue:
        """Bitcast a number to the integer type of its width."""
        return self.bitcast(value, llvm.integer(llvm.bits_of(value.type)))

    def bitcast(self, value: SSAValue, ty: Attribute) -> SSAValue:
        return value if value.type == ty else self.value(llvm.BitcastOp, ty, value)

    def intrinsic(self, name: str, *operands: SSAValue) -> SSAValue:
        """Call an intrinsic that is overloaded on its first operand's type, and returns it."""
        ty = operands[0].type
        mangled = f"llvm.{name}.{llvm.overload_suffix(ty)}"
        return self.value(llvm.CallIntrinsicOp, ty, *operands, intrinsic=mangled)

    def gpu(self, op_type: type[nvvm.NvvmOp], *operands: SSAValue, **modifiers: str) -> SSAValue:
        """Emit an nvvm op that has a result."""
        (result,) = op_type.spec.variant(modifiers).results
        return self.value(op_type, type_named(result), *operands, **modifiers)

    def gep(self, base: SSAValue, index: SSAValue, element: Attribute) -> SSAValue:
        """Emit an inbounds `getelementptr`."""
        return self.value(
            llvm.GetElementPtrOp, base.type, base, index, element=element, inbounds=UNIT
        )

    def load(self, address: SSAValue, ty: Attribute, alignment: int | None = None) -> SSAValue:
        return self.value(llvm.LoadOp, ty, address, alignment=alignment or llvm.size_of(ty))

    def store(self, value: SSAValue, address: SSAValue, alignment: int | None = None) -> None:
        self.emit(llvm.StoreOp, (value, address), alignment=alignment or llvm.size_of(value.type))

    def extract(self, vector: SSAValue, position: int) -> SSAValue:
        ty = llvm.element_type(vector.type)
        return self.value(llvm.ExtractElementOp, ty, vector, self.constant(position, i32))

    def vector(self, elements: Sequence[SSAValue]) -> SSAValue:
        ty = llvm.vector(elements[0].type, len(elements))
        vector = self.undefined(ty)
        for position, element in enumerate(elements):
            index = self.constant(position, i32)
            vector = self.value(llvm.InsertElementOp, ty, vector, element, index)
        return vector

    def branch(self, target: Block, *arguments: SSAValue) -> llvm.BrOp:
        return self.emit(llvm.BrOp, arguments, successors=[target])

    def cond_branch(
        self, condition: SSAValue, if_true: Block, if_false: Block, likely: bool = False
    ) -> None:
        op = llvm.CondBrOp.branch_on(condition, [if_true, if_false], self.location)
        if likely:
            op.attributes[llvm.LIKELY] = UNIT
        self.block.add_op(op)

    def proceed_if(self, condition: SSAValue, otherwise: Block, name: str) -> None:
        """Continue in a new block when the condition holds, as it nearly always does."""
        block = named_block(name)
        self.cond_branch(condition, block, otherwise, likely=True)
        self.start_block(block)
