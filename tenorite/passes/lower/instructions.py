"""Shorthand for emitting llvm and nvvm ops into one function."""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects.builtin import IntegerType, LocationAttr, i1, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.dialects import llvm, nvvm
from tenorite.dialects.nvvm.spec import type_named
from tenorite.ir.builder import UNIT, Builder, named_block
from tenorite.ir.value_ops import number

Operand = SSAValue | float
"""A number stands for a constant of the other operand's type."""

NSW = llvm.Overflow(("nsw",))
NUW = llvm.Overflow(("nuw",))
NO_WRAP = llvm.Overflow(("nsw", "nuw"))
fast_math = cache(llvm.FastMath)


class Instructions(Builder):
    def __init__(self, entry: Block, location: LocationAttr) -> None:
        super().__init__(entry, location)
        self.blocks = [entry]
        self._prologue: list[Operation] = []
        self._constants: dict[tuple[int, int], SSAValue] = {}

    def finish(self) -> list[Block]:
        first = self.blocks[0].first_op
        assert first is not None
        used = [op for op in self._prologue if all(each.uses for each in op.results)]
        self.blocks[0].insert_ops_before(used, first)
        return self.blocks

    def enter(self, block: Block) -> None:
        self.block = block
        self.blocks.append(block)

    def at_entry(self, op: Operation) -> None:
        self._prologue.append(op)

    def _hoisted(self, op: Operation) -> SSAValue:
        self.at_entry(op)
        return op.results[0]

    def constant(self, value: float, of: Attribute) -> SSAValue:
        attr = number(value, of)
        # By identity, since hashing an attribute is slow; the op keeps it alive.
        if (key := (id(attr), id(of))) not in self._constants:
            self._constants[key] = self._hoisted(self.make(llvm.ConstantOp, (), [of], value=attr))
        return self._constants[key]

    def undefined(self, of: Attribute) -> SSAValue:
        return self._hoisted(self.make(llvm.UndefOp, (), [of]))

    def zero(self, of: Attribute) -> SSAValue:
        return self._hoisted(self.make(llvm.ZeroOp, (), [of]))

    def alloca(self, content: Attribute, alignment: int) -> SSAValue:
        generic = [llvm.pointer(llvm.GENERIC)]
        op = self.make(llvm.AllocaOp, (), generic, content=content, alignment=alignment)
        return self._hoisted(op)

    def _pair(self, a: Operand, b: Operand) -> tuple[SSAValue, SSAValue]:
        if not isinstance(a, SSAValue):
            assert isinstance(b, SSAValue)
            return self.constant(a, b.type), b
        return a, b if isinstance(b, SSAValue) else self.constant(b, a.type)

    def binary(
        self, kind: type[Operation], a: Operand, b: Operand, flags: Attribute | None = None
    ) -> SSAValue:
        lhs, rhs = self._pair(a, b)
        name = "fastmathFlags" if isinstance(flags, llvm.FastMath) else "flags"
        return self.value(kind, lhs.type, lhs, rhs, **{name: flags})

    def icmp(self, predicate: str, a: Operand, b: Operand) -> SSAValue:
        return self.value(llvm.ICmpOp, i1, *self._pair(a, b), predicate=predicate)

    def fcmp(self, predicate: str, a: Operand, b: Operand) -> SSAValue:
        return self.value(llvm.FCmpOp, i1, *self._pair(a, b), predicate=predicate)

    def both(self, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.binary(llvm.AndOp, a, b)

    def select(self, condition: SSAValue, a: Operand, b: Operand) -> SSAValue:
        if_true, if_false = self._pair(a, b)
        return self.value(llvm.SelectOp, if_true.type, condition, if_true, if_false)

    def resize(self, value: SSAValue, to: Attribute, signed: bool = False) -> SSAValue:
        """Truncate or extend an integer."""
        have, want = llvm.bits_of(value.type), llvm.bits_of(to)
        if have == want:
            return value
        if isinstance(op := value.owner, llvm.SExtOp | llvm.ZExtOp) and op.operands[0].type == to:
            return op.operands[0]
        if want < have and isinstance(op, llvm.ConstantOp) and isinstance(to, IntegerType):
            return self.constant(op.number, to)
        return self.value(
            llvm.TruncOp if want < have else llvm.SExtOp if signed else llvm.ZExtOp, to, value
        )

    def bits(self, value: SSAValue) -> SSAValue:
        """A number as the integer that has its bits."""
        return self.bitcast(value, llvm.integer(llvm.bits_of(value.type)))

    def bitcast(self, value: SSAValue, to: Attribute) -> SSAValue:
        return value if value.type == to else self.value(llvm.BitcastOp, to, value)

    def intrinsic(self, name: str, *operands: SSAValue) -> SSAValue:
        """Call an intrinsic that is overloaded on its first operand's type, and gives that type."""
        of = operands[0].type
        full = f"llvm.{name}.{llvm.overload(of)}"
        return self.value(llvm.CallIntrinsicOp, of, *operands, intrinsic=full)

    def gpu(self, kind: type[nvvm.NvvmOp], *operands: SSAValue, **modifiers: str) -> SSAValue:
        """Emit an nvvm op that has a result."""
        (result,) = kind.spec.variant(modifiers).results
        return self.value(kind, type_named(result), *operands, **modifiers)

    def register(self, name: str) -> SSAValue:
        return self.gpu(nvvm.ReadRegisterOp, register=name)

    def offset(self, base: SSAValue, by: SSAValue, element: Attribute) -> SSAValue:
        return self.value(llvm.GetElementPtrOp, base.type, base, by, element=element, inbounds=UNIT)

    def load(self, address: SSAValue, of: Attribute, alignment: int | None = None) -> SSAValue:
        return self.value(llvm.LoadOp, of, address, alignment=alignment or llvm.size_of(of))

    def store(self, value: SSAValue, address: SSAValue, alignment: int | None = None) -> None:
        self.emit(llvm.StoreOp, (value, address), alignment=alignment or llvm.size_of(value.type))

    def extract(self, vector: SSAValue, position: int) -> SSAValue:
        of = llvm.element_type(vector.type)
        return self.value(llvm.ExtractElementOp, of, vector, self.constant(position, i32))

    def vector(self, elements: Sequence[SSAValue]) -> SSAValue:
        of = llvm.vector(elements[0].type, len(elements))
        whole = self.undefined(of)
        for position, element in enumerate(elements):
            whole = self.value(
                llvm.InsertElementOp, of, whole, element, self.constant(position, i32)
            )
        return whole

    def jump(self, target: Block, *arguments: SSAValue) -> llvm.BrOp:
        return self.emit(llvm.BrOp, arguments, successors=[target])

    def fork(
        self, condition: SSAValue, if_true: Block, if_false: Block, likely: bool = False
    ) -> None:
        op = llvm.CondBrOp.on(condition, [if_true, if_false], self.location)
        if likely:
            op.attributes[llvm.LIKELY] = UNIT
        self.block.add_op(op)

    def proceed_if(self, condition: SSAValue, otherwise: Block, name: str) -> None:
        """Go on in a new block when the condition holds, as it nearly always does."""
        block = named_block(name)
        self.fork(condition, block, otherwise, likely=True)
        self.enter(block)
