"""`tn.ops.grouped_matmul`: checks its arguments, chooses its tiles, and gives its gradients."""

from functools import partial
from typing import Any, NamedTuple

from tenorite import cdiv
from tenorite.errors import LaunchError
from tenorite.ops import host, plans, recording
from tenorite.ops.gemm import autocast
from tenorite.ops.gemm.grouped_kernels import multiply_groups, sum_groups, walk_groups
from tenorite.ops.gemm.tiling import count_tiles
from tenorite.ops.plans import Schedule
from tenorite.ops.type_aliases import Shape
from tenorite.types.core import I32, I64

_NAME = "grouped_matmul"
_LINE_BYTES = 128
_PRODUCTS_PER_VISIT = 2_000_000
"""A multiprocessor does so many multiplies in ten times the time that it takes to visit a group."""


class Tiles(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    is_persistent: bool


@recording.operator
def grouped_matmul(a: Any, b: Any, ends: Any, *, out: Any = None) -> Any:
    """Return the rows of `a`, each multiplied by the matrix of its group, in one launch.

    a: floats of shape `(rows, inner)`.
    b: a matrix for each group, of shape `(groups, inner, columns)`.
    ends: for each group, the row before which it ends. Rows after the last group give zeros.
    out: where to write the result. It may be of another float dtype.
    """
    a = host.check_array(_NAME, "a", a, host.FLOATS)
    b = host.check_array(_NAME, "b", b, host.FLOATS)
    ends = host.check_array(_NAME, "ends", ends, (I32, I64))
    if a.element is not b.element:
        a, b = autocast(a), autocast(b)
        host.check_same_dtype(_NAME, a, b)
    shape, inputs = _result_shape(a.shape, b.shape, ends.shape), [a, b, ends]
    result = host.prepare_output(_NAME, out, shape, inputs, host.FLOATS, a.element.dtype)
    if recording.is_needed((a, b, result)) and recording.can_carry_gradient(result):
        return recording.run(_NAME, _record, inputs, result)
    host.run(_NAME, _plan, inputs, [result])
    return result.value


def _result_shape(a: Shape, b: Shape, ends: Shape) -> Shape:
    for name, shape, rank in ("a", a, 2), ("b", b, 3), ("ends", ends, 1):
        if len(shape) != rank:
            axes = "one axis" if rank == 1 else f"{rank} axes"
            raise LaunchError(f"{_NAME}: {name} has shape {shape}, but must have {axes}")
    if a[1] != b[1]:
        raise LaunchError(
            f"{_NAME}: a has shape {a} and b has {b}; "
            f"their inner sizes, {a[1]} and {b[1]}, must be equal"
        )
    if ends[0] != b[0]:
        raise LaunchError(f"{_NAME}: ends has {ends[0]} elements, but b has {b[0]} groups")
    return a[0], b[2]


def _record(target: Any, a: Any, b: Any, ends: Any) -> Any:
    forward = partial(grouped_matmul, a, b, ends, out=target)
    return recording.with_backward(forward, grouped_backward, (a, b, ends), "inputs")


def grouped_backward(gradient: Any, needs: recording.Needs, a: Any, b: Any, ends: Any) -> Any:
    """Return the gradients of the tensors `a`, `b` and `ends`. That of `b` has its layout."""
    gradient, a_gradient, b_gradient = _as_operand(gradient, a), None, None
    if needs[0]:
        a_gradient = grouped_matmul(gradient, b.mT, ends)
    if needs[1] and b.stride(1) < b.stride(2):
        b_gradient = _sum_by_groups(gradient, a, ends).mT
    elif needs[1]:
        b_gradient = _sum_by_groups(a, gradient, ends)
    return a_gradient, b_gradient, None


def _as_operand(gradient: Any, like: Any) -> Any:
    """The gradient of a sum has strides of 0, which neither TMA nor `cp.async` could read."""
    gradient = gradient.to(like.dtype)
    return gradient.contiguous() if 0 in gradient.stride() else gradient


def _sum_by_groups(x: Any, y: Any, ends: Any) -> Any:
    """Return `x[rows].T @ y[rows]` for the rows of each group, as a function of both tensors."""

    def forward() -> Any:
        inputs = [*map(host.as_operand, ("a", "b", "ends"), (x, y, ends))]
        result = inputs[0].new_result((len(ends), x.shape[1], y.shape[1]))
        host.run(_NAME, _plan_sums, inputs, [result])
        return result.value

    return recording.with_backward(forward, _sums_backward, (x, y, ends), "inputs")


def _sums_backward(gradient: Any, needs: recording.Needs, x: Any, y: Any, ends: Any) -> Any:
    gradient = _as_operand(gradient, x)
    return (
        grouped_matmul(y, gradient.mT, ends) if needs[0] else None,
        grouped_matmul(x, gradient, ends) if needs[1] else None,
        None,
    )


def _choose_tiles(
    groups: int, rows: int, columns: int, inner: int, size: int, multiprocessors: int
) -> Tiles:
    """Choose tiles for the mean group, as the host does not know the groups' sizes."""
    used = max(min(groups, rows), 1)
    mean = rows / used
    # A group that spills into a second tile reads its matrix again, so leave some room.
    height = next((height for height in (16, 32, 64) if 1.3 * mean <= height), 128)
    row_tiles = used * max(mean / height + 0.5, 1)
    widths = (256, 128) if size == 2 and height == 128 else (128,)
    width = next((n for n in widths if row_tiles * cdiv(columns, n) >= 2 * multiprocessors), 64)
    while width >= 2 * max(columns, 16):
        width //= 2
    depth = _LINE_BYTES // size * (2 if height == 16 else 1)
    warps = 8 if height * width * size >= 1 << 16 else 4
    is_long = rows * columns * inner >= _PRODUCTS_PER_VISIT * groups * multiprocessors
    return Tiles(height, width, depth, warps, is_persistent=width == 256 and is_long)


def _plan(schedule: Schedule) -> None:
    (a, b, ends), device = schedule.inputs, schedule.device
    (c,), groups = schedule.results(_result_shape(a.shape, b.shape, ends.shape)), b.shape[0]
    sizes = groups, *c.shape, a.shape[1], a.element.size, device.multiprocessors
    tiles, (rows, columns) = plans.decide(_choose_tiles, *sizes), c.shape
    kernel, blocks = walk_groups, device.multiprocessors
    if not tiles.is_persistent:
        # Each group, and the rows after the last, may leave all but one row of a tile unused.
        row_tiles = min((rows + (groups + 1) * (tiles.rows - 1)) // tiles.rows, rows)
        kernel, blocks = multiply_groups, row_tiles * cdiv(columns, tiles.columns)
    args = a, b, ends, c, tiles.rows, tiles.columns, tiles.depth
    schedule.launch_tiles(kernel, (blocks,), *args, warps=tiles.warps, max_sm=device.capability)


def _plan_sums(schedule: Schedule) -> None:
    a, b, ends = schedule.inputs
    (c,), size = schedule.results((*ends.shape, a.shape[1], b.shape[1])), a.element.size
    tile = (64, 64) if size == 8 or min(c.shape[1:]) <= 64 else (128, 128)
    grid, args = (count_tiles(c.shape, *tile),), (a, b, ends, c, *tile, _LINE_BYTES // size)
    schedule.launch_tiles(sum_groups, grid, *args, max_sm=schedule.device.capability)
