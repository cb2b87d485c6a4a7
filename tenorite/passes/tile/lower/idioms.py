"""Recognises the arithmetic that costs less on a whole tile than on each element alone."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.passes import edit
from tenorite.passes.mir_builder import MirBuilder
from tenorite.passes.tile.builder import inserting_before, is_speculatable
from tenorite.types.core import BF16, F32

_LOG2_E = math.log2(math.e)


class Uniform(NamedTuple):
    """A number in a map's region that is the same for every element."""

    value: SSAValue
    ops: list[Operation]
    """The ops of the region that compute it."""

    def emit(self, out: MirBuilder) -> SSAValue:
        values: dict[SSAValue, SSAValue] = {}
        out.block.add_ops([op.clone(values) for op in self.ops])
        return values.get(self.value, self.value)


Operand = SSAValue | Uniform
"""A tile, or a number."""


def operands_of(value: SSAValue, op_type: type[Operation]) -> tuple[Operand, ...]:
    """Return the operands of the one op on `f32` that computes a tile, or else `()`."""
    outer = value.owner
    if not (isinstance(outer, tile.MapOp) and len(outer.results) == 1 and not outer.once):
        return ()
    if tile.tile_of(value).element is not F32 or not is_speculatable(outer.body):
        return ()
    assert outer.entry.last_op is not None
    inner = outer.entry.last_op.operands[0].owner
    if not isinstance(inner, op_type) or inner.parent is not outer.entry:
        return ()
    operands = [_operand(outer, operand) for operand in inner.operands]
    return () if None in operands else tuple(filter(None, operands))


def _operand(outer: tile.MapOp, value: SSAValue) -> Operand | None:
    def inputs(part: SSAValue) -> Iterable[SSAValue]:
        op = part.owner
        return op.operands if isinstance(op, Operation) and op.parent is outer.entry else ()

    if isinstance(value, BlockArgument) and value.block is outer.entry:
        return outer.tiles[value.index]
    owners = {part.owner for part in reachable([value], inputs)}
    return (
        None
        if outer.entry in owners
        else Uniform(value, [*filter(owners.__contains__, outer.entry.ops)])
    )


def scaled(value: SSAValue) -> tuple[SSAValue, Uniform] | None:
    """Return the tile and the number that a tile is the product of."""
    match operands_of(value, mir.MulOp):
        case (SSAValue() as source, Uniform() as factor) | (
            Uniform() as factor,
            SSAValue() as source,
        ):
            return source, factor
    return None


def widened_load(op: tile.MapOp) -> SSAValue | None:
    """Return the tile of `bf16`, loaded in runs, that a map does no more than convert to `f32`."""
    match op.results and operands_of(op.result, mir.ConvertOp):
        case (SSAValue(owner=tile.LoadOp() as load) as source,) if load.width > 1:
            bits = tile.axis_bits(tile.tile_of(source).shape, load.dense)
            if tile.tile_of(source).element is BF16 and tile.layout_of(source).run(bits) > 1:
                return source
    return None


def repeated(operand: Operand) -> SSAValue | Uniform | None:
    """Return the number, or the smaller tile, that an operand repeats within each thread."""
    if isinstance(operand, Uniform):
        return operand
    if not isinstance(op := operand.owner, tile.ResizeOp):
        return None
    source, layout = tile.layout_of(op.source), tile.layout_of(operand)
    is_local = layout.mapped(op.index_map().image).threads == source.threads
    return op.source if is_local and 4 * source.register_count <= layout.register_count else None


def use_fast_exponentials(op: tile.MapOp) -> None:
    """Use the exponential that flushes subnormal results to zero, which is one instruction."""
    match op.results and operands_of(op.result, mir.MathOp):
        case (SSAValue() as power,) if isinstance(inner := op.entry.first_op, mir.MathOp):
            if inner.function.data in ("exp", "exp2") and _fuse_shift(op, power, inner):
                return
    for inner in [*op.walk()]:
        if isinstance(inner, mir.MathOp) and inner.function.data in ("exp", "exp2"):
            if mir.element_of(inner.result) is F32:
                with inserting_before(inner) as out:
                    power = _in_base_two(out, inner, inner.operands[0])
                    result = out.value(mir.MathOp, power.type, power, function="fast_exp2")
                edit.replace(inner, result)


def _in_base_two(out: MirBuilder, exponential: mir.MathOp, power: SSAValue) -> SSAValue:
    return out.binary(mir.MulOp, power, _LOG2_E) if exponential.function.data == "exp" else power


def _fuse_shift(op: tile.MapOp, power: SSAValue, exponential: mir.MathOp) -> bool:
    """Compute the power of `exp(x * scale - shift)` by one multiply-add, if the shift repeats."""
    match operands_of(power, mir.SubOp):
        case (SSAValue() as minuend, shift) if (
            repeated(shift) and exponential.next_op is op.entry.last_op
        ):
            source, factor = scaled(minuend) or (minuend, None)
        case _:
            return False
    # Fusing rounds the shift, which must cancel exactly in a row that a mask has set to -1e9.
    if factor is None and exponential.function.data == "exp":
        return False
    ty = mir.encode(F32)

    def body(out: MirBuilder, x: SSAValue, *rest: SSAValue) -> list[SSAValue]:
        slope = _in_base_two(out, exponential, factor.emit(out) if factor else out.constant(1, ty))
        offset = _in_base_two(
            out, exponential, shift.emit(out) if isinstance(shift, Uniform) else rest[0]
        )
        power = out.value(
            mir.MathOp, ty, x, slope, out.value(mir.NegOp, ty, offset), function="fma"
        )
        return [out.value(mir.MathOp, ty, power, function="fast_exp2")]

    tiles = [source] if isinstance(shift, Uniform) else [source, shift]
    with inserting_before(op) as out:
        region, _ = out.region([ty] * len(tiles), body)
        result = out.tile_op(tile.MapOp, tiles, op.result_types, region).result
        result.name_hint = op.result.name_hint
    edit.replace(op, result)
    return True
