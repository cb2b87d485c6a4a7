"""The layouts in which the tensor cores, and the plain product, hold accumulators and operands."""

from typing import NamedTuple

from tenorite.dialects import tile
from tenorite.dialects.tile import Bits, Layout, axis_bits, log2
from tenorite.types.core import Scalar

_FMA_DEPTH = 4
"""How much of the inner axis one step of the plain product covers."""


def instruction_depth(element: Scalar) -> int:
    """Return how much of the inner axis one `mma.sync` or wgmma instruction covers."""
    return 32 // min(element.size, 4)


class Product(NamedTuple):
    """The shapes of one `tile.dot`."""

    unit: str
    a: tile.Tile
    b: tile.Tile
    result: tile.Tile
    k_major: tuple[bool, bool] = False, False
    """For each operand, whether it is a buffer that is dense along the inner axis."""

    @classmethod
    def of(cls, op: tile.DotOp) -> "Product":
        result = tile.tile_of(op.result)

        def is_k_major(index: int) -> bool:
            value, inner_axis = op.operands[index], result.rank - 1 - index
            if tile.is_tile(value):
                return False
            return (tile.buffer_of(value).dense_axis == inner_axis) != (index in op.transposed)

        return cls(op.unit, op.factor(0), op.factor(1), result, (is_k_major(0), is_k_major(1)))

    def bits(self, of_tile: tile.Tile, axis: int) -> Bits:
        """Return the bits of one of the last two axes, which are -2 and -1."""
        return axis_bits(of_tile.shape, of_tile.rank + axis)

    @property
    def batch(self) -> Bits:
        return axis_bits(self.result.shape, 0) if self.result.rank == 3 else ()

    def accumulator(self, warps: int, keeps_rows: bool) -> Layout:
        """With `keeps_rows`, warps share out the rows first, so that a result can be an operand."""
        m, n = [*self.bits(self.result, -2)], [*self.bits(self.result, -1)]
        if self.unit == "fma":
            return _plain_accumulator([*m, *self.batch], n, log2(warps), self.k_major)
        lanes, first = (n[1], n[2], *m[:3]), (n[0], m[3])
        rows, columns, spread = [*m[4:], *self.batch], n[3:], list[int]()
        while len(spread) < log2(warps):
            if self.unit == "wgmma":
                # A warpgroup's columns start on a panel of the buffer, unless they are its rows.
                can_halve = len(columns) > (1 if self.k_major[1] else 3)
                spread.append(rows.pop(0) if rows else columns.pop() if can_halve else 0)
            elif rows and (keeps_rows or len(rows) + 1 >= len(columns)):
                spread.append(rows.pop())
            else:
                spread.append(columns.pop() if columns else 0)
        return Layout((*first, *columns, *rows), lanes, tuple(spread))

    def suits(self, layout: Layout) -> bool:
        """Return whether the unit can hold its accumulator in a layout."""
        if self.unit == "fma":
            return True
        is_deep = self.a.shape[-1] >= instruction_depth(self.a.element)
        is_large = self.result.shape[-2] >= (64 if self.unit == "wgmma" else 16) and is_deep
        if not (is_large and self.result.shape[-1] >= 8):
            return False
        expected = self.accumulator(1 << len(layout.warps), keeps_rows=True)
        is_alike = (layout.registers[:2], layout.lanes) == (expected.registers[:2], expected.lanes)
        return layout == expected if self.unit == "wgmma" else is_alike

    def in_operand(self, is_left: bool, bit: int) -> int:
        """Return the bit of an operand's index for one of the result's, or 0 if it has none."""
        operand, skipped = (self.a, self.a.rank - 1) if is_left else (self.b, self.a.rank - 2)
        for axis in range(operand.rank):
            if axis != skipped and bit in (bits := axis_bits(self.result.shape, axis)):
                return axis_bits(operand.shape, axis)[bits.index(bit)]
        return 0

    def fragment(self, is_left: bool, accumulator: Layout) -> tuple[Layout, Bits]:
        """Return an operand's layout for one step along the inner axis, and the steps' bits."""
        k = self.bits(self.a, -1) if is_left else self.bits(self.b, -2)
        own = accumulator.mapped(lambda bit: self.in_operand(is_left, bit))
        if self.unit == "fma":
            inner = min(log2(_FMA_DEPTH), len(k))
            return own._replace(registers=(*k[:inner], *own.registers)), k[inner:]
        word = log2(instruction_depth(self.a.element) // 8)
        if self.a.element.size == 8:
            # The operands may take the inner axis in any one order. These avoid bank conflicts.
            first = 2 if any(self.k_major) and len(k) > 3 else 1
            k = *k[first : first + 2], *k[:first], *k[first + 2 :]
        # Of the accumulator's first two registers, A has the rows' and B has neither.
        registers = *k[:word], *own.registers[:is_left], k[word + 2], *own.registers[1:]
        outer = self.bits(self.a, -2) if is_left else self.bits(self.b, -1)
        return Layout(registers, (*k[word : word + 2], *outer[:3]), own.warps), k[word + 3 :]

    def left(self, accumulator: Layout) -> Layout:
        """Return the layout of a whole left operand in registers."""
        layout, steps = self.fragment(True, accumulator)
        return layout.with_registers(steps)


def computed_columns(op: tile.DotOp) -> int:
    """Return how many columns a product computes. wgmma stops near a bound such as 96 or 192."""
    result, layout = tile.tile_of(op.result), tile.layout_of(op.result)
    is_spread = {*layout.warps} & {*axis_bits(result.shape, result.rank - 1)}
    if op.unit != "wgmma" or not op.columns or is_spread:
        return result.shape[-1]
    step = 16 if result.element.is_integer else 8
    return min(op.columns + -op.columns % step, result.shape[-1])


def computed_depth(op: tile.DotOp) -> int:
    """Return how much of the inner axis a product covers. Tensor cores stop near its bound."""
    a = op.factor(0)
    if op.unit == "fma" or a.element.size == 8 or not op.depth:  # `f64` takes it in another order
        return a.shape[-1]
    return min(op.depth + -op.depth % instruction_depth(a.element), a.shape[-1])


def read_shape(op: tile.DotOp, index: int) -> tile.Shape:
    """Return how much of each axis of an operand's buffer a product reads."""
    *batch, rows, _ = op.factor(0).shape
    depth = computed_depth(op)
    shape = (*batch, depth, computed_columns(op)) if index else (*batch, rows, depth)
    return shape[::-1] if index in op.transposed else shape


def _plain_accumulator(
    rows: list[int], columns: list[int], warp_bits: int, k_major: tuple[bool, bool]
) -> Layout:
    """Give each thread as square a set of elements as may be, so that it loads the least.

    Neighbouring lanes share a row or a column, which halves the cost of a wide load. Such a load
    gives a thread four neighbours of an operand, unless that is dense along the inner axis. Then
    the lanes take neighbours instead, as only those lie in different banks.
    """
    axes, left = (rows, columns), [len(rows), len(columns)]

    def share_out(preferred: int) -> int | None:
        """Count one bit of an axis as taken, and return that axis."""
        axis = next((axis for axis in (preferred, 1 - preferred) if left[axis]), None)
        if axis is not None:
            left[axis] -= 1
        return axis

    spare = max(sum(left) - tile.LANE_BITS - warp_bits, 0)
    runs = [share_out(1 - n % 2) for n in range(min(spare, 4))]
    lanes = [share_out(1 - n % 2) for n in range(tile.LANE_BITS)]
    warps = [share_out(int(left[0] < left[1])) for _ in range(warp_bits)]
    registers = [axes[axis].pop(0) for axis in runs if axis is not None and not k_major[axis]]
    threads = [0 if axis is None else axes[axis].pop(0) for axis in (*lanes, *warps)]
    return Layout(
        (*registers, *columns, *rows), (*threads[: tile.LANE_BITS],), (*threads[tile.LANE_BITS :],)
    )
