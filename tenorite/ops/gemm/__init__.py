"""`tn.ops.matmul`: checks its arguments, and picks one of three kernels."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from tenorite.errors import CompileError, LaunchError
from tenorite.ops import functions, host
from tenorite.ops.gemm import pipelined, register_tiled, warp_specialised
from tenorite.ops.gemm.tiling import count_tiles
from tenorite.ops.host import FLOATS
from tenorite.ops.plans import Limits, Placement, Plan
from tenorite.runtime.entry_point import entry_point
from tenorite.types.core import F32

Epilogue = Callable[[Any, int, int], Any] | None


@entry_point
def matmul(a: Any, b: Any, *, out: Any = None, epilogue: Epilogue = None) -> Any:
    """`a @ b`, as NumPy defines it, for `f32`, `f16` or `bf16`. Sums are kept in `f32`.

    out: where to write the result. It may be of any of the three dtypes.
    epilogue: a function `(value, row, column)` that gives each element from its `f32` sum.
    """
    x, y = host.read("matmul", "a", a, FLOATS), host.read("matmul", "b", b, FLOATS)
    host.same_dtype("matmul", x, y)
    function = None if epilogue is None else functions.checked("matmul", "epilogue", epilogue)
    target = host.result("matmul", out, _shape_of(x.shape, y.shape), (x, y), FLOATS)
    # An epilogue that reads `out` must see it as it was, whichever element it reads.
    captured = () if out is None or function is None else functions.arrays_in(function)
    with host.Staged("matmul", [x, y], [target], False, captured, [function]) as ((x, y), (z,)):
        if len(y.shape) == 1:
            y, z = y.indexed(np.s_[:, None]), z.indexed(np.s_[..., None])
        if len(x.shape) == 1:
            x, z = x.indexed(np.s_[None]), z.indexed(np.s_[..., None, :])
        try:
            host.launch(_choose, (x, y, z), function)
        except CompileError:
            if function is not None:
                _check_epilogue(function)
            raise
    return target.value


def _check_epilogue(function: object) -> None:
    """Tried by itself, its fault is not shown as the kernel's."""
    name = "epilogue(value, row, column)"
    if isinstance(functions.dtype_of_result("matmul", name, function, F32.dtype, int, int), tuple):
        raise LaunchError(f"matmul: {name} must give a number, not a tuple") from None


@lru_cache(maxsize=1024)
def _shape_of(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    shapes = f"matmul: a has shape {a} and b has {b}"
    if not (a and b):
        raise LaunchError(f"{shapes}, but each needs an axis")
    if a[-1] != (inner := b[-2] if b[1:] else b[0]):
        raise LaunchError(f"{shapes}; their inner sizes, {a[-1]} and {inner}, must be equal")
    try:
        batch = a[:-2] if a[:-2] == b[:-2] else np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise LaunchError(f"{shapes}; their leading axes do not broadcast") from None
    return *batch, *a[-2:-1], *b[1:][-1:]


@lru_cache(maxsize=1024)
def _choose(limits: Limits, a: Placement, b: Placement, c: Placement) -> Plan:
    if a.layout.element is F32 or limits.capability < 80:
        return by_registers(limits, a, b, c)
    if limits.capability == 90 and all(each.suits_tma(each.is_transposed) for each in (a, b)):
        return by_wgmma(limits, a, b, c)
    return by_mma(limits, a, b, c)


def by_registers(limits: Limits, a: Placement, b: Placement, c: Placement) -> Plan:
    blocks = count_tiles(c.shape, register_tiled.TILE, register_tiled.TILE)
    launch = register_tiled.gemm[blocks, register_tiled.THREADS]
    return Plan(launch, (a.is_transposed, b.is_transposed))


def by_mma(limits: Limits, a: Placement, b: Placement, c: Placement) -> Plan:
    rows, columns = pipelined.ROWS, pipelined.COLUMNS
    launch = pipelined.gemm[count_tiles(c.shape, rows, columns), pipelined.THREADS]
    depth, stages = next(
        (depth, stages)
        for depth, stages in ((64, 3), (32, 4))
        if 2 * (rows + columns) * depth * stages <= limits.max_shared_bytes
    )
    aligned = a.is_aligned and b.is_aligned
    return Plan(launch, (a.is_transposed, b.is_transposed, aligned, depth, stages))


def by_wgmma(limits: Limits, a: Placement, b: Placement, c: Placement) -> Plan:
    def tiles(columns: int, cluster: int) -> int:
        return int(count_tiles(c.shape, cluster * warp_specialised.ROWS, columns))

    def cost(choice: tuple[int, int]) -> float:
        columns, cluster = choice
        rounds = -(-tiles(columns, cluster) // max(limits.multiprocessors // cluster, 1))
        # For each element, a narrow tile reads more, as does a block that shares nothing.
        return rounds * (columns + 32) * (1.05 if cluster == 1 else 1)

    columns, cluster = min((256, 2), (128, 2), (256, 1), (128, 1), (64, 1), key=cost)
    blocks = cluster * min(tiles(columns, cluster), max(limits.multiprocessors // cluster, 1))
    launch = warp_specialised.gemm.configure(blocks, warp_specialised.THREADS, cluster=cluster)
    return Plan(launch, (a.is_transposed, b.is_transposed, columns, cluster, c.takes_tma_stores))
