"""Emits loops, branches and the arithmetic of linear layouts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import TypeAlias

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.dialects import mir, tile
from tenorite.ir.builder import UNIT, named_block
from tenorite.ir.nodes import BasicBlock
from tenorite.ir.operation import clone_flat
from tenorite.passes import edit
from tenorite.passes.mir_builder import MirBuilder, make_constant
from tenorite.types.core import BOOL, U32, ArrayType, Scalar, Space, VectorType

WORD = mir.encode(U32)
Word: TypeAlias = SSAValue | int
"""An index of 32 bits, which stays a Python number while it is a constant."""
_CONSUMERS = 1
"""The named barrier at which the consumers meet."""


class Code(MirBuilder):
    def __init__(self, kernel: mir.FuncOp, consumers: int = 0) -> None:
        """In a block that also has a producer, `consumers` counts the other threads."""
        super().__init__(kernel.entry, kernel.location)
        self._kernel, self.consumers = kernel, consumers
        self.prologue = MirBuilder(BasicBlock(), kernel.location)
        """Builds the constants and the allocations, which go at the start of the kernel."""
        self._constants: dict[tuple[float, int], tuple[SSAValue, Attribute]] = {}
        self._distinct: dict[tuple[float, Attribute], SSAValue] = {}
        self.contents: dict[SSAValue, Sequence[SSAValue]] = {}
        """The elements of the local arrays that were filled from separate values."""
        thread = self.prologue.value(mir.CoordinateOp, mir.INDEX, which="thread_idx.x")
        self.thread_index, self.thread = thread, self.prologue.convert(thread, WORD)
        self.any_thread = self.thread
        """The index among all the block's threads, a producer's included."""
        if consumers:  # LLVM cannot see through the shuffle on which the roles part
            self.thread = self.prologue.binary(mir.AndOp, self.thread, consumers - 1)
        self.thread.name_hint = "thread"

    def constant(self, value: float, ty: Attribute = mir.INDEX) -> SSAValue:
        # Hashing a type is slow. The table keeps it alive, so no other object can take its `id`.
        if (key := (value, id(ty))) not in self._constants:
            if (value, ty) not in self._distinct:  # parsing makes equal types that are not the same
                self.prologue.block.add_op(op := make_constant(value, ty, self.prologue.location))
                self._distinct[value, ty] = op.result
            self._constants[key] = self._distinct[value, ty], ty
        return self._constants[key][0]

    def word(self, value: Word) -> SSAValue:
        return self.constant(value, WORD) if isinstance(value, int) else value

    def index(self, value: Word) -> SSAValue:
        return self.constant(value) if isinstance(value, int) else self.convert(value, mir.INDEX)

    def _fold(self, op_type: type[Operation], a: Word, b: Word, result: int) -> Word:
        if isinstance(a, int):
            a, b = b, a
        if isinstance(a, int):
            return result
        return self.binary(op_type, a, b) if b != 0 else a

    def add(self, a: Word, b: Word) -> Word:
        return self._fold(
            mir.AddOp, a, b, a + b if isinstance(a, int) and isinstance(b, int) else 0
        )

    def xor(self, a: Word, b: Word) -> Word:
        return self._fold(
            mir.XorOp, a, b, a ^ b if isinstance(a, int) and isinstance(b, int) else 0
        )

    def linear(self, number: Word, images: Sequence[int], is_exact: bool = True) -> Word:
        """XOR the images of a number's set bits. If `is_exact`, it has no bits beyond those."""
        if isinstance(number, int):
            return tile.combine(images, number)
        masks = defaultdict[int, int](int)
        for position, image in enumerate(images):
            for target in (n for n in range(image.bit_length()) if image >> n & 1):
                masks[target - position] |= 1 << position
        result: Word = 0
        for shift, mask in masks.items():
            is_whole = is_exact and mask == (1 << len(images)) - 1
            part = number if is_whole else self.binary(mir.AndOp, number, mask)
            if shift:
                part = self.binary(
                    mir.MulOp if shift > 0 else mir.FloorDivOp, part, 1 << abs(shift)
                )
            result = self.xor(result, part)
        return result

    def addresses(
        self, threads: Sequence[int], steps: Sequence[int], start: Word = 0
    ) -> Callable[[Word], SSAValue]:
        """Return a function from a step's number to an offset, given the images of their bits.

        Where no thread's bit meets a step's, XOR is addition, which an instruction's address takes.
        `start` is XORed in too, and may have any bits.
        """
        base = self.xor(self.linear(self.thread, threads), start)
        used = reduce(or_, threads, start if isinstance(start, int) else -1)

        def offset(step: Word) -> SSAValue:
            mixed = self.xor(base, self.linear(step, [image & used for image in steps]))
            added = self.linear(step, [image & ~used for image in steps])
            if added == 0 or mixed == 0:
                return self.index(added if mixed == 0 else mixed)
            return self.binary(mir.AddOp, self.index(mixed), self.index(added))

        return offset

    def start_block(self, block: Block) -> None:
        self._kernel.body.insert_block_after(block, self.block)
        self.block = block

    def repeat(self, count: int, is_unrolled: bool = True) -> Iterator[Word]:
        """Yield the counter of a loop once. What is emitted meanwhile is the loop's body."""
        if count == 1:
            yield 0
            return
        body, done = named_block("each", [WORD]), named_block("done")
        self.branch(body, self.word(0))
        self.start_block(body)
        yield body.args[0]
        following = self.binary(mir.AddOp, body.args[0], 1)
        goes_on = self.compare("lt", following, count)
        branch = mir.CondBrOp.branch_on(goes_on, [body, done], self.location, [following])
        if is_unrolled:
            branch.attributes[mir.UNROLL] = UNIT
        self.block.add_op(branch)
        self.start_block(done)

    @contextmanager
    def when(self, *conditions: SSAValue) -> Iterator[None]:
        """Run what is emitted inside only if all the conditions hold."""
        if not conditions:
            yield
            return
        blocks = named_block("then"), named_block("endif")
        self.block.add_op(
            mir.CondBrOp.branch_on(self.conjunction(conditions), blocks, self.location)
        )
        self.start_block(blocks[0])
        yield
        self.branch(blocks[1])
        self.start_block(blocks[1])

    def choose(
        self,
        condition: SSAValue,
        types: Sequence[Attribute],
        *arms: Callable[[], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """Return what the first of two functions emits if a condition holds, else the second."""
        blocks, done = (named_block("then"), named_block("else")), named_block("endif", types)
        self.block.add_op(mir.CondBrOp.branch_on(condition, blocks, self.location))
        for block, emit in zip(blocks, arms, strict=True):
            self.start_block(block)
            self.branch(done, *emit())
        self.start_block(done)
        return done.args

    def either(self, *conditions: SSAValue) -> Iterator[bool]:
        """Yield True for the code that runs if some likely conditions hold, then False."""
        blocks, done = (named_block("then"), named_block("else")), named_block("endif")
        branch = mir.CondBrOp.branch_on(self.conjunction(conditions), blocks, self.location)
        branch.attributes[mir.LIKELY] = UNIT
        self.block.add_op(branch)
        for block, holds in zip(blocks, (True, False), strict=True):
            self.start_block(block)
            yield holds
            self.branch(done)
        self.start_block(done)

    @contextmanager
    def until(self, test: Callable[[], SSAValue]) -> Iterator[None]:
        """Repeat what is emitted inside until a condition, which is tested first, holds."""
        head, body, done = named_block("until"), named_block("body"), named_block("done")
        self.branch(head)
        self.start_block(head)
        self.block.add_op(mir.CondBrOp.branch_on(test(), [done, body], self.location))
        self.start_block(body)
        yield
        self.branch(head)
        self.start_block(done)

    def thread_is(self, bits: int, expected: int = 0) -> list[SSAValue]:
        """Return the condition, if any, that some bits of the thread's index have a value."""
        return (
            [self.compare("eq", self.binary(mir.AndOp, self.thread, bits), expected)]
            if bits
            else []
        )

    def inline(self, region: Region, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """Emit a copy of a region, and return what it yields."""
        assert region.first_block is not None
        entry, *others = blocks_in_reverse_postorder(region.first_block)
        values: dict[SSAValue, SSAValue] = dict(zip(entry.args, arguments, strict=True))
        last = entry.last_op
        if not others and isinstance(last, tile.YieldOp):
            self.block.add_ops(_clone(op, values, {}) for op in entry.ops if op is not last)
            return [values.get(operand, operand) for operand in last.operands]
        copies = {block: named_block(block.name_hint, block.arg_types) for block in others}
        holder = region.parent
        assert holder is not None
        done = named_block("done", tile.element_types(holder.results))
        for block, copy in copies.items():
            edit.map_arguments(block, copy, values)
        for block in (entry, *others):
            if block is not entry:
                self.start_block(copies[block])
            for op in block.ops:
                if isinstance(op, tile.YieldOp):
                    self.branch(done, *(values.get(operand, operand) for operand in op.operands))
                else:
                    self.block.add_op(_clone(op, values, copies))
        self.start_block(done)
        return done.args

    def allocate(
        self,
        element: Scalar,
        count: int,
        label: str,
        space: Space = "local",
        alignment: int | None = None,
    ) -> SSAValue:
        ty = mir.encode(ArrayType(element, (count,), "contiguous", space))
        array = self.prologue.value(mir.AllocOp, ty, label=label, alignment=alignment)
        array.name_hint = label.replace(" ", "_")
        return array

    def read(self, array: SSAValue, indices: Sequence[SSAValue], width: int = 1) -> SSAValue:
        """Read an element, or a vector that is known to be dense and aligned."""
        element = mir.array_of(array).element
        assert isinstance(element, Scalar)
        op = self.emit(mir.ReadOp, (array, *indices), [vector_type(element, width)])
        return _marked(op, array, width).results[0]

    def read_if(
        self,
        conditions: Sequence[SSAValue],
        array: SSAValue,
        indices: Sequence[SSAValue],
        width: int,
    ) -> SSAValue:
        """Like `read`, but give any value unless all the conditions hold."""
        if not conditions:
            return self.read(array, indices, width)
        element = mir.array_of(array).element
        assert isinstance(element, Scalar)
        # With a constant here, LLVM would move each conversion of the run into the branch.
        ty, size = vector_type(element, width), width * element.size
        unit, count = (U32, size // 4) if size >= 4 and element is not BOOL else (element, width)
        slot, first = self.allocate(unit, count, "run"), [self.constant(0)]
        filler, held = self.convert(self.thread, mir.encode(unit)), vector_type(unit, count)
        self.write(
            slot, first, self.value(mir.VectorOp, held, *[filler] * count) if count > 1 else filler
        )
        with self.when(*conditions):
            self.write(slot, first, self.bitcast(self.read(array, indices, width), held))
        return self.bitcast(self.read(slot, first, count), ty)

    def bitcast(self, value: SSAValue, ty: Attribute) -> SSAValue:
        return value if value.type == ty else self.value(mir.BitcastOp, ty, value)

    def atomic_add(self, array: SSAValue, indices: Sequence[SSAValue], value: SSAValue) -> None:
        """Add a number, or a vector that is known to be aligned."""
        op = self.atomic("add", array, indices, value)
        if mir.width_of(value):
            op.attributes[mir.ALIGNED] = UNIT

    def write(self, array: SSAValue, indices: Sequence[SSAValue], value: SSAValue) -> None:
        _marked(self.emit(mir.WriteOp, (value, array, *indices)), array, mir.width_of(value) or 1)

    def offset_view(self, array: SSAValue, axis: int, start: SSAValue) -> SSAValue:
        """Return a view that starts further along an axis. Its size there is not to be used."""
        count, step = self.value(mir.DimOp, mir.INDEX, array, axis=axis), self.constant(1)
        ty = mir.encode(mir.sliced_type(mir.array_of(array), axis, count, step))
        return self.value(mir.SliceOp, ty, array, start, count, step, axis=axis)

    def instruction(
        self, name: str, *operands: SSAValue, **modifiers: object
    ) -> Sequence[SSAValue]:
        spec = mir.INSTRUCTIONS[name].spec
        words = {key: str(modifiers[key]) for key in spec.modifiers}
        types = [mir.encode(mir.REGISTER_TYPES[ty]) for ty in spec.variant(words).results]
        return self.emit(
            mir.InstructionOp, operands, types, which=name, words=(*words.values(),)
        ).results

    def barrier(self, fence: bool = False) -> None:
        if fence:
            self.instruction("fence.proxy.async")
        if self.consumers:
            self.instruction("bar", *map(self.word, (_CONSUMERS, self.consumers)), action="sync")
        else:
            self.emit(mir.BarrierOp)

    def sync_warp(self) -> None:
        self.emit(mir.WarpSyncOp, [self.word(2**32 - 1)])

    def shuffle(self, mode: str, value: SSAValue, lane: Word) -> SSAValue:
        operands = self.word(2**32 - 1), value, self.index(lane)
        op = self.emit(mir.ShuffleOp, operands, [value.type], mode=mode)
        op.attributes[mir.DEFAULT_MASK] = UNIT
        return op.result


def vector_type(element: Scalar, width: int) -> Attribute:
    """Return the type of some elements. One alone is a number."""
    return mir.encode(VectorType(element, width) if width > 1 else element)


def _clone(
    op: Operation, values: dict[SSAValue, SSAValue], blocks: dict[Block, Block]
) -> Operation:
    return op.clone(values, blocks) if op.regions else clone_flat(op, values, blocks)


def _marked(op: Operation, array: SSAValue, width: int) -> Operation:
    if width > 1 and mir.array_of(array).space != "local":
        op.attributes[mir.ALIGNED] = UNIT
    return op
