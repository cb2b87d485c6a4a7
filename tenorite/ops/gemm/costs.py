"""A cost model of a tiled product, which chooses its tiles, stages and splits.

Times are in nanoseconds. The constants were fitted on an H200, by `benchmarks/gemm_tilings.py`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tenorite import cdiv
from tenorite.ops.axes import next_power_of_2


class Unit(NamedTuple):
    """The instructions that multiply, as the cost model sees them."""

    item_size: int
    flops_per_ns: float
    """The rate of one multiprocessor."""
    tiles: tuple[tuple[int, int, int], ...]
    """The height, the width and the warps of each accumulator to try, in increasing widths."""
    max_sm: int | None = None
    """The option of that name for the kernel."""


class Problem(NamedTuple):
    """A batch of products of `m` by `k` and `k` by `n` matrices, and the GPU that computes it."""

    unit: Unit
    batch: int
    m: int
    n: int
    k: int
    result_size: int
    """The bytes in an element of the result."""
    misaligned_bytes: int
    """The size of the operands whose rows do not start on 16 bytes."""
    multiprocessors: int
    shared_bytes: int


class Tiling(NamedTuple):
    """How to launch a product."""

    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int
    splits: int = 1
    is_swapped: bool = False
    residents: int = 1
    """How many blocks to launch for each multiprocessor, at most."""
    repacks: bool = True
    """Whether a misaligned operand is first copied to aligned rows."""


_WIDTHS = 8, 16, 32, *range(48, 257, 16)
WGMMA = Unit(
    2,
    6000,
    (
        *((64, width, 4) for width in _WIDTHS),
        *((128, width, 4 if width <= 64 else 8) for width in _WIDTHS),
        *((256, width, 8) for width in _WIDTHS if 64 <= width <= 128),
    ),
)
MMA = Unit(
    2,
    3800,
    (
        *((64, width, 4) for width in (8, 16, 32, 64)),
        *((128, width, 4) for width in (32, 64, 128)),
        (128, 256, 8),
    ),
    max_sm=80,
)

_LAUNCH, _LATENCY, _STEP = 2000, 900, 120
"""The fixed time of a kernel, that of a copy from memory, and the least for a trip of the loop."""
_MEMORY_RATE, _L2_RATE, _FEED_RATE, _STORE_RATE = 4300, 8500, 75, 40
"""Bytes a nanosecond: from memory, from L2, into one multiprocessor, and out of one."""
_MISALIGNED_RATE = 20
"""The rate at which a multiprocessor loads single elements."""
_MAX_STAGES, _ROW_BYTES, _RESERVED_BYTES, _STAGING_BYTES = 8, 128, 1024, 2048
_REGISTERS, _SPARE_REGISTERS = 65536, 48


def choose_tiling(*fields: object) -> Tiling:
    """Return the tiling that should be fastest, given the fields of a `Problem`."""
    problem = Problem(*fields)  # type: ignore[arg-type]
    return min(candidates(problem), key=lambda tiling: estimate(problem, tiling))


def candidates(problem: Problem) -> Iterator[Tiling]:
    """Yield the tilings that fit the GPU, but for those that plainly lose to another."""
    for tile_m, tile_n, warps, is_swapped in _tile_shapes(problem):
        tiles = problem.batch * cdiv(problem.m, tile_m) * cdiv(problem.n, tile_n)
        rows = next_power_of_2(tile_m) + next_power_of_2(tile_n)
        accumulator = next_power_of_2(tile_m * tile_n) * max(problem.unit.item_size // 4, 1)
        most = _REGISTERS // (accumulator + 32 * warps * _SPARE_REGISTERS)
        for residents in range(1, min(most, 2) + 1):
            room = problem.shared_bytes // residents - _RESERVED_BYTES - warps * _STAGING_BYTES
            tile_k = _depth(problem, room // rows)
            stages = min(room // (rows * tile_k * problem.unit.item_size), _MAX_STAGES)
            for splits in _split_counts(problem, tiles, tile_k, residents) if stages > 2 else ():
                yield Tiling(tile_m, tile_n, tile_k, warps, stages, splits, is_swapped, residents)
        if problem.misaligned_bytes and max(tile_m, tile_n) <= 64:
            tile_k, residents = _depth(problem, 0), min(most, 4)
            for splits in _split_counts(problem, tiles, tile_k, residents):
                yield Tiling(tile_m, tile_n, tile_k, warps, 1, splits, is_swapped, residents, False)


def _tile_shapes(problem: Problem) -> Iterator[tuple[int, int, int, bool]]:
    """Of the widths that need the same number of tiles, only the least is worth trying."""
    for is_swapped, across in (False, problem.n), (True, problem.m):
        seen = set()
        for height, width, warps in problem.unit.tiles:
            if (key := (height, warps, cdiv(across, width))) not in seen:
                seen.add(key)
                yield (width, height, warps, True) if is_swapped else (height, width, warps, False)


def _depth(problem: Problem, room: int) -> int:
    """Return the span of the inner axis, given the bytes that each row of all the stages has."""
    row_bytes = _ROW_BYTES * (2 if room >= 10 * _ROW_BYTES else 1)
    needed = max(next_power_of_2(problem.k) * problem.unit.item_size, 32)
    return min(row_bytes, needed) // problem.unit.item_size


def _split_counts(problem: Problem, tiles: int, tile_k: int, residents: int) -> list[int]:
    """Return 1, and the numbers of splits that nearly fill one, two or three waves of blocks."""
    steps, slots = max(cdiv(problem.k, tile_k), 1), residents * problem.multiprocessors
    counts = (min(waves * slots // tiles, steps // 4) for waves in (1, 2, 3))
    return sorted({1, *(cdiv(steps, cdiv(steps, count)) for count in counts if count > 1)})


def estimate(problem: Problem, tiling: Tiling) -> float:
    """Return the time of a product, with that of its sum of splits and its repacking."""
    unit, batch, m, n, k, result_size, misaligned_bytes, multiprocessors, _ = problem
    tile_m, tile_n, tile_k, _, stages, splits, is_swapped, residents, repacks = tiling
    units = batch * cdiv(m, tile_m) * cdiv(n, tile_n) * splits
    steps, load = cdiv(cdiv(k, tile_k), splits), cdiv(units, multiprocessors)
    together = min(load, residents)
    height, width = (tile_n, tile_m) if is_swapped else (tile_m, tile_n)
    stage_bytes = (tile_m + tile_n) * tile_k * unit.item_size
    stored_size = max(unit.item_size, 4) if splits > 1 else result_size
    step = max(
        2 * height * max(width, 32 + width / 2) * tile_k / unit.flops_per_ns,
        stage_bytes / (_FEED_RATE if repacks else _MISALIGNED_RATE),
        max(_LATENCY / max(stages - 1, 1), _STEP) / together,
    )
    ends = _LATENCY + tile_m * tile_n * stored_size / _STORE_RATE
    traffic = batch * ((m + n) * k * unit.item_size + m * n * splits * stored_size)
    bounds = (
        load * (steps * step + ends / together),
        traffic / _MEMORY_RATE + ends,
        units * steps * stage_bytes / _L2_RATE + ends,
    )
    time = _LAUNCH + sum(bound**8 for bound in bounds) ** (1 / 8)
    if splits > 1:
        time += _LAUNCH + batch * m * n * (splits * stored_size + result_size) / _MEMORY_RATE
    if repacks and misaligned_bytes:
        time += _LAUNCH + 3 * misaligned_bytes / _MEMORY_RATE
    return float(time)
