"""What a compiled kernel takes of a multiprocessor."""

import math
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tenorite.errors import DriverError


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


class Report(NamedTuple):
    """What the assembler says of a kernel."""

    registers: int | None = None
    local: int | None = None
    spills: int | None = None


def read_report(log: str) -> Report:
    def numbers(pattern: str) -> list[int]:
        return [int(each) for each in re.findall(pattern, log, re.I)]

    stack = numbers(r"(\d+) bytes (?:stack frame|cumulative stack size)")
    spills = numbers(r"(\d+) bytes spill stores")
    return Report(
        max(numbers(r"used (\d+) registers"), default=None),
        max(stack, default=None),
        sum(spills) if spills else None,
    )


def ptxas_report(ptx: str, arch: str) -> Report:
    try:
        from cuda.pathfinder import find_nvidia_binary_utility as find
    except ImportError:
        find = shutil.which
    if not (ptxas := find("ptxas") or shutil.which("ptxas")):
        return Report()
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "kernel.ptx")).write_text(ptx, encoding="utf-8")
        command = [ptxas, "-v", f"-arch={arch}", "-o", Path(folder, "kernel.cubin"), source]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise DriverError(f"{ptxas} failed: {done.stderr.strip()}")
    return read_report(done.stdout + done.stderr)


def warps_in(block: tuple[int, ...]) -> int:
    return -(-math.prod(block) // 32)


def blocks_on_h100(block: tuple[int, ...], shared: int, registers: int | None) -> int:
    warps = warps_in(block)
    # Registers go to a warp in 256s, from one of four files; the system takes 1 KB of each block.
    by_registers = 16384 // (-(-(registers or 1) // 8) * 256) * 4 // warps
    by_shared = 228 * 1024 // (-(-shared // 128) * 128 + 1024)
    return min(32, 64 // warps, by_registers, by_shared)
