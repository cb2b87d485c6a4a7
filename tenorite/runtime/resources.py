"""The resources of a multiprocessor that a compiled kernel uses."""

import math
from typing import NamedTuple


class Resources(NamedTuple):
    """What a launch uses of a multiprocessor.

    On the simulator the figures are an H100's, and those that need ptxas are None without it.
    """

    registers: int | None
    """Registers for each thread."""
    shared: int
    """Bytes for each block, static and dynamic."""
    local: int | None
    """Bytes of stack for each thread, spills included."""
    spills: int | None
    """Bytes that the code stores to the stack because registers ran short."""
    blocks: int
    """How many blocks fit on a multiprocessor at once; 0 if the launch is impossible."""
    occupancy: float
    """The fraction of a multiprocessor's warps that those blocks fill."""


def warps_in(block: tuple[int, ...]) -> int:
    return -(-math.prod(block) // 32)


def blocks_on_h100(block: tuple[int, ...], shared: int, registers: int | None) -> int:
    warps = warps_in(block)
    # A warp gets registers in units of 256, from one of four register files. The system takes 1 KB
    # of shared memory for each block.
    by_registers = 16384 // (-(-(registers or 1) // 8) * 256) * 4 // warps
    by_shared = 228 * 1024 // (-(-shared // 128) * 128 + 1024)
    return min(32, 64 // warps, by_registers, by_shared)
