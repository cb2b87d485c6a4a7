"""Copies a computation out of a loop, for the first trip or for a later one."""

from collections.abc import Callable, Container, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import defining_block
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.effects import has_no_effects
from tenorite.ir.regions import captured_values
from tenorite.passes.tile.builder import TileBuilder, is_speculatable
from tenorite.passes.tile.hardware import warps_of

_MAX_OPS = 200


class Slice:
    """The ops of a loop that some values depend on, which can run when that trip would not."""

    def __init__(self, ops: Sequence[Operation], arguments: set[SSAValue]) -> None:
        self._ops = ops
        self.arguments = arguments
        """The block arguments of the loop that it depends on."""

    @classmethod
    def of(
        cls,
        values: Sequence[SSAValue],
        loop: Sequence[Block],
        is_invariant: Callable[[SSAValue], bool] = lambda array: False,
    ) -> "Slice | None":
        """`loop` has its blocks in reverse postorder. Return None if an op cannot be copied.

        Once tiles have layouts, the ops may also read numbers from an array that `is_invariant`.
        """
        body = set(loop)

        def can_copy(op: Operation) -> bool:
            if isinstance(op, mir.ReadOp) and op.result.type == mir.encode(
                mir.element_of(op.result)
            ):
                return defining_block(op.array) not in body and is_invariant(op.array)
            return _can_run_early(op, body)

        def inputs(value: SSAValue) -> list[SSAValue]:
            if isinstance(op := value.owner, Block) or op.parent not in body:
                return []
            return [*op.operands, *(v for region in op.regions for v in captured_values(region))]

        inside = [value for value in reachable(values, inputs) if defining_block(value) in body]
        owners = {value.owner for value in inside}
        ops = [op for block in loop for op in block.ops if op in owners]
        if len(ops) > _MAX_OPS or not all(map(can_copy, ops)):
            return None
        return cls(ops, {value for value in inside if isinstance(value.owner, Block)})

    def emit(
        self, out: TileBuilder, arguments: Mapping[SSAValue, SSAValue] | None = None
    ) -> dict[SSAValue, SSAValue]:
        """Emit the copy, given the block arguments' values, and return each value's counterpart."""
        values = dict(arguments or {})
        for op in self._ops:
            if isinstance(op, mir.ReadOp):
                values[op.result] = _read_early(out, op, [values.get(i, i) for i in op.indices])
                continue
            copy = op.clone(values)
            if not isinstance(op, tile.TileOp):  # the trip itself still makes the check
                copy.attributes.pop(mir.CHECKED, None)
            if isinstance(copy, mir.FloorDivOp | mir.ModOp) and mir.element_of(copy.rhs).is_integer:
                one = out.constant(1, copy.rhs.type)
                copy.operands[1] = out.select(out.compare("eq", copy.rhs, 0), one, copy.rhs)
            if isinstance(copy, tile.LoadOp):
                guard(out, copy)
            out.block.add_op(copy)
        return values


def _can_run_early(op: Operation, body: Container[Block]) -> bool:
    if isinstance(op, tile.LoadOp):
        return op.invariant and defining_block(op.array) not in body
    if isinstance(op, tile.MapOp):
        return is_speculatable(op.body)
    return has_no_effects(op) and not op.regions and op.dialect_name() in ("mir", "tile")


def _read_early(out: TileBuilder, op: mir.ReadOp, indices: Sequence[SSAValue]) -> SSAValue:
    """Read a number as a tile of one element, which is empty if an index is out of range."""
    kernel = op.parent_op()
    assert isinstance(kernel, mir.FuncOp)
    everywhere = tile.Layout((), (0,) * tile.LANE_BITS, (0,) * tile.log2(warps_of(kernel)))
    ty = tile.tile_type((1,), mir.element_of(op.result), everywhere)
    operands = [op.array, *indices, out.constant(1)]
    load = tile.LoadOp.make(operands, [ty], op.location, axes=(-1,), invariant=True)
    guard(out, load)
    out.block.add_op(load)
    return out.tile_op(tile.ItemOp, [load.result], [op.result.type]).result


def guard(out: TileBuilder, op: tile.Access, *conditions: SSAValue) -> None:
    """Make an access empty unless the conditions hold, and its integer indices are in range.

    It may then run before the checks of those indices.
    """
    tests = [*conditions]
    for axis, index in enumerate(op.origin):
        if axis not in op.axes and not op.windows:
            size = out.value(mir.DimOp, mir.INDEX, op.array, axis=axis)
            tests.append(out.value(mir.InBoundsOp, mir.BOOL, index, size))
    if tests:
        position = len(op.operands) - len(op.axes)
        empty = out.constant(0)
        op.operands[position] = out.select(out.conjunction(tests), op.operands[position], empty)
