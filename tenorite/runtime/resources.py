"""What a compiled kernel takes of a multiprocessor."""

import math
from typing import NamedTuple


class Resources(NamedTuple):
    """On the simulator the figures are an H100's, and those that need ptxas are None without it."""

    registers: int | None
    """For each thread."""
    shared: int
    """Bytes for each block, static and dynamic."""
    local: int | None
    """Bytes of stack for each thread, spills included."""
    spills: int | None
    """Bytes that the code stores to the stack because registers ran short."""
    blocks: int
    """How many fit on a multiprocessor at once. 0 if the launch is impossible."""
    occupancy: float
    """The share of a multiprocessor's warps that those fill."""


def warps_in(block: tuple[int, ...]) -> int:
    return -(-math.prod(block) // 32)


def blocks_on_h100(block: tuple[int, ...], shared: int, registers: int | None) -> int:
    warps = warps_in(block)
    # Registers go to a warp in 256s, from one of four files; the system takes 1 KB of each block.
    by_registers = 16384 // (-(-(registers or 1) // 8) * 256) * 4 // warps
    by_shared = 228 * 1024 // (-(-shared // 128) * 128 + 1024)
    return min(32, 64 // warps, by_registers, by_shared)
