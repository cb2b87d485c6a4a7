"""Chooses the tiles of attention for many queries, by estimates of its time in microseconds."""

import math
from itertools import product
from typing import NamedTuple

from tenorite import cdiv
from tenorite.ops.flash.warp_specialised import IN_ORDER, IN_PAIRS, LONGEST_FIRST, REGISTERS, Shapes

CACHED_BYTES = 32 << 20
"""How much of `k` and `v` the L2 cache can be relied on to keep."""
_MEMORY_BYTES = 3e6
"""The bytes that global memory delivers in a microsecond."""
_STEP, _TILE = 0.28, 0.4
"""The time that each step takes whatever its size, and that a tile takes to store."""
_SOFTMAX = {1: 0.0058, 2: 0.0068, 3: 0.0072}
"""By the number of consumers, the time that each key of a step adds outside the products."""
_PRODUCT, _MISALIGNED_LOAD = 1.87e-5, 1e-4
"""For each element of a key and its value, one consumer's time to multiply it, and TMA's to load
it if the rows do not start on 32 bytes."""
_SPARE_REGISTERS = 32
_UNUSUAL = 1.04
"""The penalty for other tiles than the usual ones, as they are likely to need another compile."""


class Sizes(NamedTuple):
    matrices: int
    """The number of heads of `q` in the whole batch."""
    key_matrices: int
    queries: int
    keys: int
    dim: int
    v_dim: int
    shift: int | None
    """How far past its own position a query sees, if the attention is causal."""


def fit_shapes(consumers: int, tile_k: int, dim: int, v_dim: int, shared: int) -> Shapes | None:
    """Return the deepest buffers that fit shared memory, if the tiles fit the registers."""
    dim, v_dim = 16 * cdiv(dim, 16), 16 * cdiv(v_dim, 16)
    if v_dim // 2 + 3 * tile_k // 4 + _SPARE_REGISTERS > REGISTERS[max(consumers, 2)][1]:
        return None
    widths = [width for width in range(v_dim, 0, -16) if v_dim % width == 0]
    buffers = (3, 2, v_dim), (2, 2, v_dim), *((2, 1, width) for width in widths)
    overlaps = dim + v_dim > 256 or (consumers == 1 and v_dim > 96)
    choices = (Shapes(consumers, tile_k, dim, v_dim, *sizes, overlaps) for sizes in buffers)
    return next((shapes for shapes in choices if shapes.shared_bytes <= shared), None)


def estimate(sizes: Sizes, shapes: Shapes, order: int, multiprocessors: int) -> float:
    """Return the time of the busiest block of `warp_specialised`."""
    tile_q, tile_k, width = 64 * shapes.consumers, shapes.tile_k, shapes.dim + shapes.v_dim
    per_key = math.hypot(_PRODUCT * shapes.consumers * width, _SOFTMAX[shapes.consumers])
    step = _STEP + tile_k * per_key
    if sizes.dim % 16 or sizes.v_dim % 16:
        step = max(step, tile_k * width * _MISALIGNED_LOAD)
    tiles = cdiv(sizes.queries, tile_q)
    count = sizes.matrices * tiles
    key_bytes = 2 * sizes.key_matrices * sizes.keys * width
    if order == LONGEST_FIRST and key_bytes > CACHED_BYTES:
        # Only the blocks that are on the same head at once share their loads.
        streams = min(sizes.key_matrices, multiprocessors)
        step = max(step, 2 * tile_k * width * streams / _MEMORY_BYTES)

    def tile_time(tile: int) -> float:
        seen = sizes.keys if sizes.shift is None else (tile + 1) * tile_q + sizes.shift
        return cdiv(min(seen, sizes.keys), tile_k) * step + _TILE

    longest, turns = tile_time(tiles - 1), cdiv(count, multiprocessors)
    if order == IN_ORDER:
        return turns * longest + step
    if order == IN_PAIRS:
        return cdiv(turns, 2) * (longest + tile_time(0)) + step

    def block_time(block: int) -> float:
        stride = cdiv(turns, 8) | 1  # an odd one samples both directions
        places = (block, multiprocessors - 1 - block)
        indices = [turn * multiprocessors + places[turn % 2] for turn in range(0, turns, stride)]
        times = (tile_time(tiles - 1 - n // sizes.matrices) for n in indices if n < count)
        return sum(times) * turns / len(indices)

    return max(block_time(0), block_time(multiprocessors - 1)) + step


def choose_shapes(multiprocessors: int, shared: int, *numbers: int) -> tuple[Shapes, int]:
    """Return the fastest shapes and order of tiles for `warp_specialised`, given some `Sizes`."""
    sizes = Sizes(*numbers)
    pairs = product((2, 3, 1), (128, 96, 64))
    usual, *_ = fitting = [
        shapes for pair in pairs if (shapes := fit_shapes(*pair, sizes.dim, sizes.v_dim, shared))
    ]

    def cost(choice: tuple[Shapes, int]) -> float:
        return estimate(sizes, *choice, multiprocessors) * (1 if choice[0] is usual else _UNUSUAL)

    orders = [IN_ORDER] if sizes.shift is None else [LONGEST_FIRST, IN_PAIRS]
    return min(product(fitting, orders), key=cost)


class Tiling(NamedTuple):
    """How to launch `tiled`."""

    tile_q: int
    tile_k: int
    stages: int | None
    resident: int
    """How many persistent blocks each multiprocessor gets. With 0, each block takes one tile."""


def choose_tiling(
    capability: int,
    multiprocessors: int,
    shared: int,
    tma_rows: int,
    has_score: bool,
    *numbers: int,
) -> Tiling:
    """Return the largest tiles that fit, and that leave no multiprocessor idle.

    TMA can load a tile of keys whose size divides `tma_rows`. Other loads take many more registers.
    """
    sizes, room = Sizes(*numbers), (shared - 4096) // 2
    dim, v_dim = (max(1 << (size - 1).bit_length(), 16) for size in (sizes.dim, sizes.v_dim))
    if has_score and capability == 90 and dim + v_dim <= 256:
        return Tiling(64, 64, 2, 0)  # the products of one block then overlap the scores of another
    is_few = sizes.queries <= 64 or 2 * sizes.matrices * cdiv(sizes.queries, 128) <= multiprocessors
    # The queries lie beside a stage of keys and values, and an `f32` result takes their place.
    tile_q = 64 if is_few or max(128 * dim + 64 * (dim + v_dim), 256 * v_dim) > room else 128
    is_wide = capability == 90 and sizes.keys > 64 and v_dim <= 128 and tma_rows % 128 == 0
    tile_k = 128 if is_wide else 64
    while tile_k > 16 and tile_q * dim + 2 * tile_k * (dim + v_dim) > room:
        tile_k //= 2
    if capability != 90 or tma_rows % tile_k:
        return Tiling(tile_q, tile_k, 2, 0)
    return Tiling(tile_q, tile_k, None, int(tile_q == 128 and dim + v_dim <= 256))
