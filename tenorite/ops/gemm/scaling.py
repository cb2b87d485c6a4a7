"""The scales of an 8-bit product: their checks, their views, and the code that applies them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import tenorite as tn
from tenorite.errors import LaunchError
from tenorite.ops import host
from tenorite.ops.axes import broadcast_shapes
from tenorite.ops.gemm.tiling import batch_matrix
from tenorite.ops.plans import Passed, View
from tenorite.ops.type_aliases import Shape
from tenorite.types.core import scalar_of


class Scales(NamedTuple):
    """The factors of each sum. In a planner, each is a `View` or a `Passed`."""

    numbers: tuple[Any, ...] = ()
    scalars: tuple[Any, ...] = ()
    """Arrays of rank 0."""
    rows: Any = None
    """A factor for each row, broadcast to the result's shape."""
    columns: Any = None

    @property
    def matrices(self) -> list[View]:
        return [x for x in (self.rows, self.columns) if x is not None]

    def with_matrices(self, views: Sequence[View]) -> "Scales":
        """Return the scales with other views of those that have the result's shape."""
        rows = None if self.rows is None else views[0]
        return self._replace(rows=rows, columns=None if self.columns is None else views[-1])


def check(a: host.Operand, **scales: object) -> tuple[dict[str, host.Operand], dict[str, Any]]:
    """Return, by name, the scales that are arrays and those that are numbers."""
    arrays, numbers = {}, {}
    for name, value in scales.items():
        if value is None:
            continue
        if a.element.size != 1:
            raise LaunchError(f"matmul: {name} is for 8-bit operands, but a is of {a.element}")
        if scalar_of(value):
            host.check_finite("matmul", name, value)
            numbers[name] = value
        else:
            arrays[name] = host.check_array("matmul", name, value, host.FLOATS)
    return arrays, numbers


def _check_shape(name: str, shape: Shape, result: Shape) -> None:
    """Check an array of scales against the shape of the result's matrices, with their batch."""
    *batch, rows, columns = result
    full, line = ((*batch, rows, 1), rows) if name == "a_scale" else ((*batch, 1, columns), columns)
    fits = shape[0] == line if len(shape) == 1 else broadcast_shapes(shape, full) == full
    if not (math.prod(shape) == 1 or fits):
        raise LaunchError(
            f"matmul: {name} has shape {shape}, but must have one element, "
            f"have shape ({line},), or broadcast to {full}"
        )


def describe(
    names: Sequence[str], numbers: Sequence[str], views: Sequence[View], c: View
) -> Scales:
    """Return the scales of a product, given the names of its arrays and of its numbers."""
    scalars, matrices = [], {}
    for name, view in zip(names, views, strict=True):
        _check_shape(name, view.shape, c.shape)
        if view.size == 1:
            scalars.append(view.with_axes((), ()))
        else:
            is_column = name == "a_scale" and len(view.shape) == 1
            matrices[name] = (view.with_new_axis(-1) if is_column else view).broadcast(c.shape)
    return Scales((*map(Passed, numbers),), (*scalars,), *map(matrices.get, ("a_scale", "b_scale")))


def scaled(total: Any, scales: Any, batch: Shape, rows: slice, columns: slice) -> Any:
    """Multiply a tile of sums by its `Scales`, if it has any, in `f32`."""
    if scales is None:
        return total
    factor = tn.f32(1)
    for number in scales.numbers:
        factor *= tn.f32(number)
    for scalar in scales.scalars:
        factor *= tn.f32(scalar[()])
    total = total.astype(tn.f32)
    if scales.rows is None:
        total = total * factor
    else:
        total = total * (factor * batch_matrix(scales.rows, batch)[rows, 0, None].astype(tn.f32))
    if scales.columns is not None:
        total = total * batch_matrix(scales.columns, batch)[0, columns].astype(tn.f32)
    return total
