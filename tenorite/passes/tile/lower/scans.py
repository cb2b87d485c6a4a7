"""Lowers a scan, one group of the axis's bits at a time: those of registers, lanes or warps.

The totals of each group are scanned along the higher bits, which gives its elements their prefix.
Operands keep their order, as the region need not commute.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from tenorite.dialects import tile
from tenorite.passes.tile.exchanges import ScanGroup, scan_groups
from tenorite.passes.tile.lower import registers
from tenorite.passes.tile.lower.code import Word
from tenorite.passes.tile.lower.context import Lowering, lowers
from tenorite.passes.tile.lower.registers import Registers

Parts = Sequence[Registers]
"""The registers of each of the op's tiles."""


@lowers(tile.ScanOp)
def _scan(state: Lowering, op: tile.ScanOp) -> Parts:
    tiles = [registers.stored(state.code, state[value]) for value in op.tiles]
    groups = scan_groups(op)
    return _Scan(state, op).prefixes(tiles, groups, is_inclusive=True) if groups else tiles


class _Scan:
    def __init__(self, state: Lowering, op: tile.ScanOp) -> None:
        self._state, self._code, self._op = state, state.code, op
        self._threads = tile.layout_of(op.result).threads

    def prefixes(self, values: Parts, groups: Sequence[ScanGroup], is_inclusive: bool) -> Parts:
        """Return new registers with the prefixes along the bits of some groups."""
        if not groups:
            return self._identities(values)
        group, *higher = groups
        if group.kind == "registers":
            return self._along_registers(values, group, higher, is_inclusive)
        across = self._across_lanes if group.kind == "lanes" else self._across_warps
        own, totals = across(values, group, is_inclusive)
        if higher:
            before = self.prefixes(totals, higher, is_inclusive=False)
            for n in self._code.repeat(own[0].count):
                self._put(own, n, self._combine(_get(before, n), _get(own, n)))
        return own

    def _along_registers(
        self, values: Parts, group: ScanGroup, higher: Sequence[ScanGroup], is_inclusive: bool
    ) -> Parts:
        code, bits = self._code, values[0].bits
        kept = tuple(bit for bit in bits if bit not in group.bits)
        ordered = [registers.reordered(code, part, kept + group.bits) for part in values]
        carries = self._identities([replace(part, bits=kept) for part in values])
        results = [registers.allocate(code, kept + group.bits, part.element) for part in values]

        def advance(number: Word) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
            place = code.linear(number, tile.all_bits((carries[0].count,)), is_exact=False)
            before = _get(carries, place)
            self._put(carries, place, after := self._combine(before, _get(ordered, number)))
            return before, after

        if higher:
            for number in code.repeat(results[0].count):
                advance(number)
            carries = self.prefixes(carries, higher, is_inclusive=False)
        for number in code.repeat(results[0].count):
            self._put(results, number, advance(number)[is_inclusive])
        return self._copy([registers.reordered(code, part, bits) for part in results])

    def _across_lanes(
        self, values: Parts, group: ScanGroup, is_inclusive: bool
    ) -> tuple[Parts, Parts]:
        """Return the prefixes within a group of lanes, and its totals, by a butterfly."""
        code, totals = self._code, self._copy(values)
        own = self._copy(values) if is_inclusive else self._identities(values)
        for lane in (1 << self._threads.index(bit) for bit in group.bits):
            (is_second,) = code.thread_is(lane, lane)
            for n in code.repeat(own[0].count):
                prefix, total = _get(own, n), _get(totals, n)
                other = [code.shuffle("xor", value, lane) for value in total]
                self._put(own, n, self._select(is_second, self._combine(other, prefix), prefix))
                both = self._combine(other, total), self._combine(total, other)
                self._put(totals, n, self._select(is_second, *both))
        return own, totals

    def _across_warps(
        self, values: Parts, group: ScanGroup, is_inclusive: bool
    ) -> tuple[Parts, Parts]:
        """Return the same for a group of warps, each of which reads the values of them all."""
        code, offsets, count = self._code, group.offsets, values[0].count
        size, start = 1 << len(offsets), self._op.scratch + group.scratch
        arrays = []
        for part in values:
            arrays.append(self._state.shared(start, part.element, size))
            start += group.bytes_for(part.element)
        steps, writers = (
            [offsets.get(b, 0) for b in bits] for bits in (values[0].bits, self._threads)
        )
        with code.when(*code.thread_is(sum(1 << n for n, b in enumerate(writers) if not b))):
            address = code.addresses(writers, steps)
            for n in code.repeat(count):
                for array, value in zip(arrays, _get(values, n), strict=True):
                    code.write(array, [address(n)], value)
        code.barrier()
        places = [1 << group.bits.index(b) if b in group.bits else 0 for b in self._threads]
        readers = [0 if place else image for place, image in zip(places, writers, strict=True)]
        address = code.addresses(readers, [*steps, *(offsets[bit] for bit in group.bits)])
        warps = [*[0] * len(steps), *tile.all_bits((1 << len(group.bits),))]
        place = code.word(code.linear(code.thread, places))
        own, totals = self._identities(values), self._identities(values)
        for step in code.repeat(count << len(group.bits)):
            n = code.linear(step, tile.all_bits((count,)), is_exact=False)
            loaded = [code.read(array, [address(step)]) for array in arrays]
            self._put(totals, n, total := self._combine(_get(totals, n), loaded))
            counts = code.compare(
                "le" if is_inclusive else "lt", code.word(code.linear(step, warps)), place
            )
            self._put(own, n, self._select(counts, total, _get(own, n)))
        return own, totals

    def _identities(self, like: Parts) -> Parts:
        def splat(part: Registers, number: SSAValue) -> Registers:
            return Registers(part.bits, part.element, lambda _: number)

        return self._copy([*map(splat, like, self._op.fillers)])

    def _copy(self, parts: Parts) -> Parts:
        code = self._code
        return [registers.copy(code, registers.allocate(code, p.bits, p.element), p) for p in parts]

    def _put(self, parts: Parts, number: Word, values: Sequence[SSAValue]) -> None:
        for part, value in zip(parts, values, strict=True):
            registers.put(self._code, part, number, value)

    def _combine(self, early: Sequence[SSAValue], late: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return self._code.inline(self._op.body, [*early, *late])

    def _select(
        self, condition: SSAValue, first: Sequence[SSAValue], second: Sequence[SSAValue]
    ) -> list[SSAValue]:
        return [self._code.select(condition, *pair) for pair in zip(first, second, strict=True)]


def _get(parts: Parts, number: Word) -> list[SSAValue]:
    return [part.get(number) for part in parts]
