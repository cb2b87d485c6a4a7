"""Lowers a sort to a bitonic network, in the form whose comparisons all have one direction.

A thread sorts its own elements, and then sorted runs of 1, 2, 4 and more threads are merged. Those
merges are a loop at run time, so the code does not grow with the length of the axis.
"""

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.passes.tile.lower import registers
from tenorite.passes.tile.lower.code import Word
from tenorite.passes.tile.lower.context import Lowering, lowers
from tenorite.passes.tile.lower.registers import Registers
from tenorite.types.core import U32


@lowers(tile.SortOp)
def _sort(state: Lowering, op: tile.SortOp) -> Sequence[Registers]:
    network = _Network(state, op)
    network.sort_registers()
    network.merge_threads()
    return network.tiles


def _is_total_order(op: tile.SortOp) -> bool:
    """Return whether elements that tie are the same, as when one integer is compared."""
    first, *rest = op.entry.ops
    return (
        isinstance(first, mir.CmpOp)
        and not tile.tile_of(op.tiles[0]).element.is_float
        and {*first.operands} == {*op.entry.args}
        and rest[0].operands[:] == first.results
    )


class _Network:
    def __init__(self, state: Lowering, op: tile.SortOp) -> None:
        self._state, self._code, self._op = state, state.code, op
        layout, shape = tile.layout_of(op.results[0]), tile.tile_of(op.results[0]).shape
        along = tile.axis_bits(shape, op.axis)
        self._registers = [1 << n for n, bit in enumerate(layout.registers) if bit in along]
        """The bits of a register's number that count along the axis, lowest first."""
        self._threads = [1 << n for n, bit in enumerate(layout.threads) if bit in along]
        """The same for a thread's index."""
        self._count, self.tiles = layout.register_count, list[Registers]()
        for value in op.tiles:
            # The order before a sort does not matter, so the registers are only renamed.
            source = registers.renamed(
                self._code, state[value], layout.registers, tile.all_bits((self._count,))
            )
            self.tiles.append(self._copy(source))

    def sort_registers(self) -> None:
        for level in range(len(self._registers)):
            self._order_pairs(self._registers[level], sum(self._registers[: level + 1]))
            self._merge_registers(level)

    def merge_threads(self) -> None:
        if not self._threads:
            return
        code = self._code
        for level in code.repeat(len(self._threads), is_unrolled=False):
            top = code.binary(mir.ShlOp, code.word(1), code.word(level))
            self._reverse_registers(self._is_second(top))
            for bit in self._halving(top):
                # The first step of a merge pairs each thread with its mirror image.
                mirror = code.binary(mir.OrOp, top, code.binary(mir.SubOp, top, 1))
                distance = code.select(code.compare("eq", bit, top), mirror, bit)
                self._keep(self._partners(distance), self._is_second(bit))
            self._merge_registers(len(self._registers))

    def _halving(self, top: SSAValue) -> Iterator[SSAValue]:
        """Yield the counter of a loop over `top`, its half, and so on down to 1."""
        code = self._code
        slot, first = code.allocate(U32, 1, "distance"), [code.constant(0)]
        code.write(slot, first, top)
        with code.until(lambda: code.compare("eq", code.read(slot, first), 0)):
            yield (bit := code.read(slot, first))
            code.write(slot, first, code.binary(mir.FloorDivOp, bit, 2))

    def _is_second(self, bit: SSAValue) -> SSAValue:
        code = self._code
        mask = code.word(code.linear(bit, self._threads))
        return code.compare("ne", code.binary(mir.AndOp, code.thread, mask), 0)

    def _copy(self, source: Registers) -> Registers:
        target = registers.allocate(self._code, source.bits, source.element, "sorted")
        return registers.copy(self._code, target, source)

    def _get(self, number: Word) -> list[SSAValue]:
        return [part.get(number) for part in self.tiles]

    def _choose(
        self, number: Word, swaps: SSAValue, other: Sequence[SSAValue], own: Sequence[SSAValue]
    ) -> None:
        for part, *pair in zip(self.tiles, other, own, strict=True):
            registers.put(self._code, part, number, self._code.select(swaps, *pair))

    def _precedes(self, a: Sequence[SSAValue], b: Sequence[SSAValue]) -> SSAValue:
        return self._code.inline(self._op.body, [*a, *b])[0]

    def _order_pairs(self, bit: int, distance: int, swaps: SSAValue | None = None) -> None:
        """Order each register that lacks a bit and the one at a distance, or swap as told."""
        code, others = self._code, [b for b in tile.all_bits((self._count,)) if b != bit]
        for pair in code.repeat(self._count // 2):
            low = code.linear(pair, others)
            high = code.xor(low, distance)
            early, late = self._get(low), self._get(high)
            condition = self._precedes(late, early) if swaps is None else swaps
            self._choose(low, condition, late, early)
            self._choose(high, condition, early, late)

    def _merge_registers(self, levels: int) -> None:
        """Sort the bitonic runs that span the lowest bits of the axis."""
        for bit in reversed(self._registers[:levels]):
            self._order_pairs(bit, bit)

    def _reverse_registers(self, condition: SSAValue) -> None:
        """Put a thread's elements opposite their mirror images.

        They need not be put back, as a bitonic run is still one when it is reversed.
        """
        if self._registers:
            self._order_pairs(self._registers[-1], sum(self._registers), condition)

    def _partners(self, distance: SSAValue) -> list[Registers]:
        """Return the elements of the thread whose place along the axis differs by an XOR."""
        code = self._code
        mask = code.word(code.linear(distance, self._threads))
        results = [registers.allocate(code, t.bits, t.element, "partners") for t in self.tiles]
        has_warps = self._threads[-1] >= 32
        for is_near in code.either(code.compare("lt", mask, 32)) if has_warps else [True]:
            for source, result in zip(self.tiles, results, strict=True):
                if not is_near:
                    self._through_shared_memory(source, result, mask)
                    continue
                for n in code.repeat(self._count):
                    registers.put(code, result, n, code.shuffle("xor", source.get(n), mask))
        return results

    def _through_shared_memory(self, source: Registers, result: Registers, mask: SSAValue) -> None:
        code, threads = self._code, 32 * self._state.warps
        scratch = self._state.shared(self._op.scratch, source.element, self._count * threads)
        steps = [threads * bit for bit in tile.all_bits((self._count,))]

        def address(thread: Word, number: Word) -> list[SSAValue]:
            offset = code.index(code.linear(number, steps))
            return [code.binary(mir.AddOp, code.index(thread), offset)]

        code.barrier()
        for number in code.repeat(self._count):
            code.write(scratch, address(code.thread, number), source.get(number))
        code.barrier()
        partner = code.xor(code.thread, mask)
        for number in code.repeat(self._count):
            registers.put(code, result, number, code.read(scratch, address(partner, number)))

    def _keep(self, partners: Sequence[Registers], is_second: SSAValue) -> None:
        """Keep the earlier of each element and its partner, or in a second thread the later."""
        code = self._code
        for number in code.repeat(self._count):
            own, other = self._get(number), [part.get(number) for part in partners]
            is_before = self._precedes(other, own)
            if _is_total_order(self._op):
                swaps = code.binary(mir.XorOp, is_before, is_second)
            else:  # both threads must settle a tie alike
                swaps = code.select(is_second, self._precedes(own, other), is_before)
            self._choose(number, swaps, other, own)
