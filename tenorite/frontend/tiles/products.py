"""Matrix products of tiles."""

import numpy as np

from tenorite.dialects import tile
from tenorite.errors import CompileError, ShapeError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import ONE, ZERO
from tenorite.frontend.core.values import Value
from tenorite.frontend.semantics.comparisons import compare
from tenorite.frontend.semantics.operators import binary
from tenorite.frontend.tiles import values
from tenorite.frontend.tiles.table import on_tiles
from tenorite.frontend.tiles.values import kind_for, rank_of, shape_of
from tenorite.types.core import BOOL, F16, I8, I32, Scalar, Static


def _operand_type(e: Emitter, a: Scalar, b: Scalar) -> Scalar:
    """Return the one type that two operands are converted to."""
    if a is not b and a.bits == b.bits == 8 and a.is_float == b.is_float:
        return F16 if a.is_float else I32
    return I8 if (common := e.rules.promote(a, b)) is BOOL else common


@on_tiles(np.matmul)
def matmul(e: Emitter, a: Value, b: Value, /) -> Value:
    a, b = values.operand(e, a), values.operand(e, b)
    left, right = kind_for(a), kind_for(b)
    if not (left.rank and right.rank):
        raise ShapeError("@ needs two operands that have an axis", "multiply by a number with *")
    if (rank := max(left.rank, right.rank, 2)) > 3:
        raise CompileError(f"@ takes tiles of rank 1 to 3, not {rank}", "merge axes with reshape")
    if right.rank == 1:
        b = values.reshaped(e, b, [*shape_of(e, b), ONE])
    element = _operand_type(e, left.element, right.element)
    if left.is_complex or right.is_complex:
        element = e.rules.complex_part([left.element, right.element])
    elements = element, element
    if left.element is not right.element and tile.can_multiply(left.element, right.element):
        elements = left.element, right.element
    first, second = (
        values.planes_of(e, values.converted(e, values.with_rank(e, x, rank), ty, kind.is_complex))
        for x, kind, ty in zip((a, b), (left, right), elements, strict=True)
    )
    types = [tile.unbounded_type(rank, tile.product_type(elements[0]))]
    terms = [values.emit(e, tile.MatmulOp, [x, y], types).result for x in first for y in second]
    if len(terms) == 4:
        rr, ri, ir, ii = (values.from_planes([term]) for term in terms)
        terms = [
            *values.planes_of(e, binary(e, "-", rr, ii)),
            *values.planes_of(e, binary(e, "+", ri, ir)),
        ]
    result: Value = values.from_planes(terms)
    if left.element is right.element is BOOL:
        result = compare(e, "!=", result, ZERO)
    if 1 not in (left.rank, right.rank):
        return result
    *batch, rows, columns = shape_of(e, result)
    return values.reshaped(
        e, result, [*batch, *[rows] * (left.rank > 1), *[columns] * (right.rank > 1)]
    )


@on_tiles(np.dot)
def _dot(e: Emitter, a: Value, b: Value) -> Value:
    ranks = [rank_of(values.operand(e, x)) for x in (a, b)]
    if ranks[0] > 1 and ranks[1] > 2:
        raise CompileError("dot() of these ranks pairs every matrix with every other", "use @")
    return binary(e, "@" if all(ranks) else "*", a, b)


@on_tiles(np.outer)
def _outer(e: Emitter, a: Value, b: Value) -> Value:
    every = Static(-1)
    return binary(e, "*", values.reshaped(e, a, [every, ONE]), values.reshaped(e, b, [ONE, every]))
