"""A cost model of a convolution, which chooses its tiles, its splits and how to pack its groups.

Times are in nanoseconds. The constants follow measurements on an H100 and an H200.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tenorite import cdiv
from tenorite.ops.axes import next_power_of_2


class Problem(NamedTuple):
    """An implicit product for each group, and the GPU that computes it."""

    parts: int
    """The number of matrices that the result's pixels make: 1, or else one for each image."""
    pixels: int
    """The pixels in each part."""
    groups: int
    filters: int
    """The filters in each group."""
    taps: int
    depth: int
    """The channels in each group."""
    item_size: int
    capability: int
    multiprocessors: int
    shared_bytes: int


class Tiling(NamedTuple):
    """How to launch an implicit product."""

    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int
    residents: int = 1
    """How many blocks to launch for each multiprocessor, at most."""
    splits: int = 1
    merged: int = 1
    """How many groups become one, with block-diagonal filters."""
    is_staged: bool = False
    """Whether the result goes through one matrix of all the pixels, and is then copied."""
    depth: int = 0
    """If it is not 0, each group is first widened with zeros to so many channels."""


class Strips(NamedTuple):
    """How to launch a depthwise convolution."""

    strip: int
    tile_m: int
    tile_n: int


_LAUNCH, _LATENCY, _STEP = 1500, 900, 120
"""The fixed time of a kernel, that of a copy from memory, and the least for a trip of the loop."""
_MEMORY_RATE, _L2_RATE, _FEED_RATE, _STORE_RATE = 3000, 11000, 85, 40
"""Bytes a nanosecond: from memory, from L2, into one multiprocessor, and out of one."""
_WGMMA_RATE, _MMA_RATE, _FMA_RATE = 6400, 3000, 300
"""A multiprocessor's floating-point operations a nanosecond."""
_MAX_STAGES, _ROW_BYTES, _RESERVED_BYTES, _MAX_MERGED_DEPTH = 6, 128, 2048, 128
_SPARE_REGISTERS, _STAGING_BYTES = 32, 2048
_MAX_UNROLLED_PRODUCTS = 36


def choose_tiling(*fields: int) -> Tiling:
    """Return the tiling that should be fastest, given the fields of a `Problem`."""
    problem = Problem(*fields)
    return min(candidates(problem), key=lambda tiling: estimate(problem, tiling))


def registers_each(residents: int, warps: int) -> int:
    """Return the most registers that a thread can have, for so many blocks with a producer each."""
    return 512 // cdiv(residents * (warps + 1), 4) & -8


def _rate(problem: Problem) -> int:
    if problem.item_size == 4 or problem.capability < 80:
        return _FMA_RATE
    return _WGMMA_RATE if problem.capability == 90 else _MMA_RATE


def _as_launched(problem: Problem, depth: int, merged: int, is_flat: bool) -> Problem:
    parts, pixels, groups, filters = problem[:4]
    return problem._replace(
        parts=1 if is_flat else parts,
        pixels=pixels * parts if is_flat else pixels,
        groups=groups // merged,
        filters=filters * merged,
        depth=(depth or problem.depth) * merged,
    )


def _count_tiles(problem: Problem, tile_m: int, tile_n: int) -> int:
    matrix = cdiv(problem.pixels, tile_m) * cdiv(problem.filters, tile_n)
    return problem.parts * problem.groups * matrix


def _tile_shapes(problem: Problem) -> Iterator[tuple[int, int, int]]:
    """Yield heights, widths and warps. A width is the least that needs its number of tiles."""
    rate = _rate(problem)
    sizes = (64, 32), (64, 64), (64, 128), (128, 64), (128, 128)
    for height, most in (*sizes, (128, 256), (256, 64), (256, 128)) if rate > _FMA_RATE else sizes:
        width = cdiv(problem.filters, cdiv(problem.filters, most))
        width = cdiv(width, 16) * 16 if rate == _WGMMA_RATE else max(next_power_of_2(width), 16)
        is_large = height * next_power_of_2(width) > 8192
        yield height, width, 8 if is_large else 4


def candidates(problem: Problem) -> Iterator[Tiling]:
    """Yield the tilings that fit the GPU."""
    for depth, merged in _packings(problem):
        flat = _as_launched(problem, depth, merged, True)
        for tile_m, tile_n, warps in dict.fromkeys(_tile_shapes(flat)):
            for plain in _pipelines(flat, tile_m, tile_n, warps):
                if problem.groups > 1 and flat.depth % plain.tile_k:
                    continue
                tiling = plain._replace(merged=merged, depth=depth)
                if merged == 1 or tiling.splits == 1:
                    yield tiling
                if problem.parts > 1 and tiling.splits == 1:
                    yield tiling._replace(is_staged=True)


def _packings(problem: Problem) -> Iterator[tuple[int, int]]:
    """Yield the `depth` and `merged` of each way to make groups that fill the tensor cores."""
    own = problem.depth
    if problem.groups == 1:
        yield 0, 1
        return
    for depth in sorted({own, min(next_power_of_2(own), cdiv(own, 8) * 8), cdiv(own, 16) * 16}):
        most = max(_MAX_MERGED_DEPTH // max(depth, problem.filters // 2), 1)
        counts = (n for n in range(1, most + 1) if problem.groups % n == 0)
        yield from ((depth * (depth != own), count) for count in counts)


def _pipelines(problem: Problem, tile_m: int, tile_n: int, warps: int) -> Iterator[Tiling]:
    size, columns = problem.item_size, next_power_of_2(tile_n)
    whole = min(max(next_power_of_2(problem.depth) * size, 32), _ROW_BYTES) // size
    needed = tile_m * columns // (32 * warps) + _SPARE_REGISTERS * size // 2
    tiles = _count_tiles(problem, tile_m, tile_n)
    for tile_k in (whole >> n for n in range(3) if whole * size >> n >= 32):
        steps = cdiv(problem.depth, tile_k) * problem.taps
        for residents in (n for n in range(1, 5) if n == 1 or registers_each(n, warps) >= needed):
            room = problem.shared_bytes // residents - _RESERVED_BYTES - warps * _STAGING_BYTES
            stages = min(room // ((tile_m + columns) * tile_k * size), _MAX_STAGES)
            slots = residents * problem.multiprocessors
            counts = (min(waves * slots // tiles, steps // 4) for waves in (1, 2, 3))
            splits = {1, *(cdiv(steps, cdiv(steps, count)) for count in counts if count > 1)}
            for count in sorted(splits) if stages > 2 else ():
                yield Tiling(tile_m, tile_n, tile_k, warps, stages, residents, count)


def estimate(problem: Problem, tiling: Tiling) -> float:
    """Return the time of a convolution, with those of the copies that depend on the tiling."""
    tile_m, tile_n, tile_k, _, stages, residents, splits, merged, is_staged, depth = tiling
    own, size = _as_launched(problem, depth, merged, is_staged or splits > 1), problem.item_size
    units = _count_tiles(own, tile_m, tile_n) * splits
    steps = cdiv(cdiv(own.depth, tile_k) * own.taps, splits)
    load = cdiv(units, problem.multiprocessors)
    together, stored_size = min(load, residents), 4 if splits > 1 else size
    stage_bytes = (tile_m + tile_n) * max(tile_k * size, 96)
    step = max(
        2 * tile_m * max(tile_n, 56 + tile_n / 2) * tile_k / _rate(problem),
        stage_bytes / _FEED_RATE,
        max(_LATENCY / (stages - 2), _STEP) / together,
    )
    ends = _LATENCY + tile_m * tile_n * stored_size / _STORE_RATE
    pixels = own.parts * own.pixels * own.groups
    results = pixels * own.filters
    traffic = (pixels + own.groups * own.filters * own.taps) * own.depth * size
    bounds = (
        _LATENCY + cdiv(load, together) * together * (steps * step + (ends - _LATENCY) / together),
        (traffic + results * splits * stored_size) / _MEMORY_RATE + ends,
        units * steps * stage_bytes / _L2_RATE + ends,
    )
    time = _LAUNCH * (1 + (problem.groups > 1)) + sum(bound**8 for bound in bounds) ** (1 / 8)
    if splits > 1 or is_staged:
        time += _LAUNCH + results * (splits * stored_size + size) / _MEMORY_RATE
    if depth:
        time += 2 * _LAUNCH + 4 * pixels * own.depth * size / _MEMORY_RATE
    return float(time)


def choose_strips(
    columns: int, channels: int, width: int, can_share: bool, item_size: int
) -> Strips:
    """Choose for a result of so many columns and channels, and a window of some width."""
    most = min(_MAX_UNROLLED_PRODUCTS // width, 7) if can_share else 1
    strip = max(n for n in range(1, max(most, 1) + 1) if columns % n == 0)
    chunk = 16 // item_size
    # Narrow tiles waste fewer threads on a ragged edge, but make shorter accesses.
    tile_n = min((chunk << n for n in range(4)), key=lambda n: cdiv(channels, n) * (n + chunk))
    return Strips(strip, 128 * chunk // tile_n, tile_n)


def choose_correlation(
    pixels: int, matrices: int, filters: int, depth: int, item_size: int, multiprocessors: int
) -> tuple[int, ...]:
    """Return the tile, the warps and the splits for the filters' gradient, a batch of matrices."""
    tile_m, tile_n = (
        min(max(next_power_of_2(n), least), 128) for n, least in ((filters, 64), (depth, 16))
    )
    tile_k, tiles = _ROW_BYTES // item_size, matrices * cdiv(filters, tile_m) * cdiv(depth, tile_n)
    splits = min(2 * multiprocessors // tiles, pixels // (4 * tile_k))
    return tile_m, tile_n, tile_k, 8 if tile_m * tile_n > 8192 else 4, max(splits, 1)
