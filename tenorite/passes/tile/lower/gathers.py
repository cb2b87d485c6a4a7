"""Lowers a guarded map. Each read is predicated alone, as a load's is, so the reads overlap."""

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.passes.tile.lower import registers
from tenorite.passes.tile.lower.context import Lowering
from tenorite.passes.tile.lower.registers import Registers


def map_guarded(state: Lowering, op: tile.MapOp) -> list[Registers]:
    code, sources = state.code, [state[value] for value in op.tiles]
    shape, layout = tile.tile_of(op.result).shape, tile.layout_of(op.result)
    elements = (tile.tile_of(result).element for result in op.results)
    results = [registers.allocate(code, layout.registers, element) for element in elements]
    mask = state.masks(shape, dict(enumerate(op.extents)), layout.threads, layout.registers)
    *body, last = op.entry.ops
    for number in code.repeat(layout.register_count):
        arguments = (source.get(number) for source in sources)
        values = dict[SSAValue, SSAValue](zip(op.entry.args, arguments, strict=True))
        for inner in body:
            if isinstance(inner, mir.ReadOp):
                indices = [values.get(index, index) for index in inner.indices]
                values[inner.result] = _read(state, inner.array, indices, mask(number))
            else:
                code.block.add_op(inner.clone(values))
        for result, value in zip(results, last.operands, strict=True):
            registers.put(code, result, number, values.get(value, value))
    return results


def _read(
    state: Lowering, array: SSAValue, indices: list[SSAValue], conditions: list[SSAValue]
) -> SSAValue:
    """Read an element if the conditions hold and it is inside the array, or else give any value."""
    code = state.code
    for axis, index in enumerate(indices):
        size = code.value(mir.DimOp, mir.INDEX, array, axis=axis)
        conditions.append(code.value(mir.InBoundsOp, mir.BOOL, index, size))
    return code.read_if(conditions, array, indices, 1)
