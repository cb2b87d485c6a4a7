"""A cost model of a tiled product, which chooses its tiles, stages and splits.

Times are in nanoseconds. The constants come from timings of many tilings on an H200 and an H100.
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
    edge: float = 0
    """If warps read the operands themselves, what a tile's row or column costs, in products."""
    spare_registers: int = 48
    """The registers that a thread needs besides the accumulator."""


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
    a_straddles: bool = False
    """Whether the rows of `a` start inside cache lines, so that a copy reads more of those."""
    b_straddles: bool = False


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
    6300,
    (
        *((64, width, 4) for width in _WIDTHS),
        *((128, width, 4 if width <= 128 else 8) for width in _WIDTHS),
        *((256, width, 8) for width in range(64, 129, 8)),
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

_LAUNCH, _LATENCY, _STEP, _TILE = 1100, 950, 130, 400
"""The time to start a kernel, to copy from memory, and at least for a trip and for a tile."""
_MEMORY_RATE, _L2_RATE, _FEED_RATE, _STORE_RATE = 4400, 10000, 150, 70
"""Bytes a nanosecond: from memory, from L2, into one multiprocessor, and out of one."""
_PARTIALS_RATE, _MISALIGNED_RATE = 2500, 20
"""The rate at which splits are summed, and that at which a multiprocessor loads single elements."""
_STRADDLING, _OVERHANGING, _TRANSPOSING = 1.25, 3.5, 2.0
"""The factors for rows that straddle cache lines or overhang an edge, and for transposed stores."""
_CROWDING, _LONG_LOOP = 1.04, 10
"""The factor for blocks that share a multiprocessor, if a tile takes at least so many trips."""
_REREADING = 0.03
"""How much of a byte's time from memory is lost each time that a block loads it from L2."""
_EXTRA_COLUMNS = 12
"""A product takes as long as if it were so much wider, as it also reads its left operand."""
_MAX_STAGES, _ROW_BYTES, _RESERVED_BYTES, _STAGING_BYTES = 8, 128, 1024, 2048
_REGISTERS = 65536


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
        most = _REGISTERS // (accumulator + 32 * warps * problem.unit.spare_registers)
        for residents in range(1, min(most, 2) + 1):
            room = problem.shared_bytes // residents - _RESERVED_BYTES - warps * _STAGING_BYTES
            tile_k = _depth(problem, room // rows)
            stages = min(room // (rows * tile_k * problem.unit.item_size), _MAX_STAGES)
            for splits in _split_counts(problem, tiles, tile_k, residents) if stages > 2 else ():
                yield Tiling(tile_m, tile_n, tile_k, warps, stages, splits, is_swapped, residents)
        if problem.misaligned_bytes and max(tile_m, tile_n) <= 64:
            tile_k, residents = _depth(problem, 0), min(most, 8)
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
    splits = problem.batch * tiling.splits
    tiles = cdiv(problem.m, tiling.tile_m) * cdiv(problem.n, tiling.tile_n) * splits
    slots = problem.multiprocessors * tiling.residents
    waves, rest = divmod(tiles, slots)
    time = waves and waves * _time_of_wave(problem, tiling, slots, tiles)
    time += rest and _time_of_wave(problem, tiling, rest, tiles)
    is_long = problem.k >= _LONG_LOOP * tiling.tile_k * tiling.splits
    if tiling.residents > 1 and is_long and not problem.unit.edge:
        time *= _CROWDING
    time += _LAUNCH + _LATENCY
    if tiling.splits > 1:
        time += _LAUNCH + problem.m * problem.n * splits * _sum_size(problem) / _PARTIALS_RATE
    if tiling.repacks and problem.misaligned_bytes:
        larger = problem.batch * max(problem.m, problem.n) * problem.k * problem.unit.item_size
        copies = 1 + (problem.misaligned_bytes > larger)
        time += copies * (_LAUNCH + _LATENCY) + 2.5 * problem.misaligned_bytes / _MEMORY_RATE
    return time


def _time_of_wave(problem: Problem, tiling: Tiling, blocks: int, tiles: int) -> float:
    """Return the time in which so many blocks compute a tile each, out of all the tiles."""
    unit, batch, m, n, k, result_size, *_ = problem
    tile_m, tile_n, tile_k, _, stages, splits, is_swapped, _, repacks = tiling
    together = cdiv(blocks, problem.multiprocessors)
    height, width = (tile_n, tile_m) if is_swapped else (tile_m, tile_n)
    products = float(height * (width + _EXTRA_COLUMNS))
    if unit.edge:  # with fewer than eight warps, nothing hides those reads
        busy = min(tiling.warps * together / 8, 1) ** 0.4
        products = (height * width + unit.edge * (height + width)) / busy
    a_rows, b_rows = (
        size * (_STRADDLING if straddles else 1)
        for size, straddles in ((tile_m, problem.a_straddles), (tile_n, problem.b_straddles))
    )
    # TMA is slow to fill rows with zeros, and a single wave waits for its slowest block.
    overhang = sum(
        -length % size * max(blocks / tiles, 1 / cdiv(length, size))
        for length, size in ((m, tile_m), (n, tile_n))
        if unit.max_sm is None and repacks
    )
    row_bytes = tile_k * unit.item_size
    loaded = (a_rows + b_rows + (_OVERHANGING - 1) * overhang) * row_bytes
    # Neighbouring blocks ask for one of their tiles together, which L2 then sends once.
    from_l2 = (a_rows + b_rows - (b_rows if m > tile_m else a_rows) / 2) * row_bytes
    trip = _smooth_max(
        together * 2 * products * tile_k / unit.flops_per_ns,
        together * loaded / (_FEED_RATE if repacks else _MISALIGNED_RATE),
        blocks * from_l2 / _L2_RATE,
        max(_LATENCY / max(stages - 1, 1), _STEP),
    )
    stored = tile_m * tile_n * (_sum_size(problem) if splits > 1 else result_size)
    ending = _TILE + stored / _STORE_RATE * (_TRANSPOSING if is_swapped else 1)
    # While one block stores its tile, another on its multiprocessor goes on multiplying.
    trips = cdiv(cdiv(k, tile_k), splits)
    computing = trips * trip + ending / together
    traffic = batch * ((m + n) * k * unit.item_size + m * n * result_size)
    moving = blocks * (traffic / tiles + _REREADING * trips * loaded) / _MEMORY_RATE
    return _smooth_max(computing, together * ending, moving)


def _sum_size(problem: Problem) -> int:
    return max(problem.unit.item_size, 4)


def _smooth_max(*times: float) -> float:
    """Return the time of activities that overlap, but not perfectly where they are nearly equal."""
    return float(sum(time**8 for time in times) ** (1 / 8))
