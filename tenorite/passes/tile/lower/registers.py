"""A thread's part of a tile: an array in registers, or a rule for computing each element."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue

from tenorite.dialects import mir, tile
from tenorite.dialects.tile import Bits
from tenorite.lang.vector import MAX_WIDTH
from tenorite.passes import edit
from tenorite.passes.tile.lower.code import Code, Word, vector_type
from tenorite.types.core import Scalar


@dataclass(frozen=True)
class Registers:
    bits: Bits
    """The bit of an element's index that each bit of a register's number stands for."""
    element: Scalar
    get: Callable[[Word], SSAValue]
    """Emits the element in a register, at the place where code is being emitted."""
    array: SSAValue | None = None
    """The local array, if `get` only reads that at the register's number."""
    is_costly: bool = False
    """Whether `get` does arithmetic that should not be repeated."""

    @property
    def count(self) -> int:
        return 1 << len(self.bits)


def numbers_of(bits: Sequence[int], among: Sequence[int]) -> list[int]:
    """Return, for each of some bits of an index, its bit in a register's number, or else 0."""
    return [1 << among.index(bit) if bit in among else 0 for bit in bits]


def allocate(code: Code, bits: Bits, element: Scalar, name: str | None = None) -> Registers:
    array = code.allocate(element, 1 << len(bits), name or "tile")
    return Registers(bits, element, lambda number: code.read(array, [code.index(number)]), array)


def put(code: Code, target: Registers, number: Word, value: SSAValue) -> None:
    """Write an element, or a vector of them, from a register's number on."""
    assert target.array is not None
    code.write(target.array, [code.index(number)], value)


def copy(code: Code, target: Registers, source: Registers) -> Registers:
    source = reordered(code, source, target.bits)
    for number in code.repeat(target.count):
        put(code, target, number, source.get(number))
    return target


def stored(code: Code, source: Registers, name: str | None = None) -> Registers:
    """Return the registers as an array, which may be the one that they already are."""
    return (
        source
        if source.array
        else copy(code, allocate(code, source.bits, source.element, name), source)
    )


def fill(code: Code, target: Registers, values: Sequence[SSAValue]) -> Registers:
    """Write a value for each register. Nothing else may write the target."""
    assert target.array is not None
    width = _vector_width(target)
    for first in range(0, len(values), width):
        part, ty = values[first : first + width], vector_type(target.element, width)
        put(code, target, first, code.value(mir.VectorOp, ty, *part) if width > 1 else part[0])
    code.contents[target.array] = values
    return target


def elements(code: Code, source: Registers) -> Sequence[SSAValue]:
    """Return a value for each register, as wgmma needs."""
    if source.array in code.contents:
        return code.contents[source.array]
    source = stored(code, source) if source.is_costly else source
    if source.array is None or (width := _vector_width(source)) == 1:
        return [*map(source.get, range(source.count))]
    starts, ty = range(0, source.count, width), mir.encode(source.element)
    vectors = (code.read(source.array, [code.index(first)], width) for first in starts)
    return [
        code.value(mir.ExtractOp, ty, part, position=n) for part in vectors for n in range(width)
    ]


def _vector_width(registers: Registers) -> int:
    """Return how many registers one access covers, which spares the passes an access for each."""
    return min(registers.count, MAX_WIDTH)


def erase_unread(code: Code) -> None:
    """Erase the filled arrays whose elements have only been used as values."""
    for array in code.contents:
        users = [use.operation for use in array.uses]
        if all(isinstance(op, mir.WriteOp) for op in users):
            for op in (*users, array.owner):
                assert isinstance(op, Operation)
                edit.erase(op)


def renamed(
    code: Code, source: Registers, bits: Bits, images: Sequence[int], flip: int = 0
) -> Registers:
    """Return registers whose number is a linear function of the source's, XORed with `flip`."""
    if not flip and [*images] == [1 << n for n in range(len(source.bits))]:
        return replace(source, bits=bits)

    def get(number: Word) -> SSAValue:
        return source.get(code.xor(code.linear(number, images), flip))

    return Registers(bits, source.element, get, is_costly=source.is_costly)


def reordered(code: Code, source: Registers, bits: Bits) -> Registers:
    return renamed(code, source, bits, numbers_of(bits, source.bits))


@dataclass(frozen=True)
class Runs:
    """Cuts a thread's registers into the runs of elements that one access covers."""

    run: Bits
    others: Bits
    """The bits of an element's index that the bits of a run's number stand for."""

    @classmethod
    def of(cls, registers: Bits, run: Sequence[int]) -> "Runs":
        return cls(tuple(run), tuple(bit for bit in registers if bit not in run))

    @classmethod
    def along(cls, layout: tile.Layout, axis: Bits, width: int) -> "Runs":
        """Return the longest runs of up to `width` neighbours along an axis that has these bits."""
        return cls.of(layout.registers, axis[: tile.log2(min(layout.run(axis), width))])

    @property
    def width(self) -> int:
        return 1 << len(self.run)

    @property
    def count(self) -> int:
        return 1 << len(self.others)

    def _first(self, code: Code, number: Word) -> Word:
        return code.linear(number, [self.width << n for n in range(len(self.others))])

    def reader(self, code: Code, source: Registers) -> Callable[[Word], SSAValue]:
        """Return a function that emits a run, as a vector if it has several elements."""
        source = reordered(code, source, self.run + self.others)
        if self.width == 1:
            return source.get
        array = stored(code, source).array
        assert array is not None
        return lambda number: code.read(array, [code.index(self._first(code, number))], self.width)

    def put(self, code: Code, target: Registers, number: Word, run: SSAValue) -> None:
        """Write a run to registers that are in the order of the runs."""
        put(code, target, self._first(code, number), run)

    def collect(
        self,
        code: Code,
        element: Scalar,
        get_run: Callable[[Word], SSAValue],
        name: str | None = None,
    ) -> Registers:
        """Return the registers whose runs a function emits."""
        result = allocate(code, self.run + self.others, element, name)
        for number in code.repeat(self.count):
            self.put(code, result, number, get_run(number))
        return result
