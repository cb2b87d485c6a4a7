"""The options of `@tn.kernel`, and the validation of grid, block and cluster dimensions."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeAlias

from tenorite.errors import LaunchError

Dim3: TypeAlias = tuple[int, int, int]

MAX_THREADS = 1024
MAX_BLOCK: Dim3 = (1024, 1024, 64)
MAX_GRID: Dim3 = (2**31 - 1, 65535, 65535)
MAX_CLUSTER = 8
REGISTERS = range(24, 256)
WARPS = 1, 2, 4, 8, 16, 32
STAGES = range(1, 17)


@dataclass(frozen=True)
class Options:
    """The compile options of a kernel. See docs/launching.md."""

    checks: bool = True
    fastmath: bool = False
    fma: bool = True
    lineinfo: bool = False
    block: Dim3 | None = None
    max_registers: int | None = None
    debug: bool = False
    early_launch: bool = False

    def __post_init__(self) -> None:
        for name in ("checks", "fastmath", "fma", "lineinfo", "debug", "early_launch"):
            if not isinstance(getattr(self, name), bool):
                raise LaunchError(f"{name} must be True or False, not {getattr(self, name)!r}")
        count = self.max_registers
        if count is not None and not (isinstance(count, int) and count in REGISTERS):
            raise LaunchError(
                f"max_registers must be from {REGISTERS[0]} to {REGISTERS[-1]}, not {count!r}"
            )

    @property
    def has_line_table(self) -> bool:
        return self.lineinfo or self.debug

    def language_hooks(self) -> Any:
        """Return the `LanguageHooks` that change the frontend's rules for this kernel, if any."""
        return None

    @property
    def follows_tables(self) -> bool:
        """Whether launches see changes to tables. Under language hooks, a kernel keeps a copy."""
        return type(self).language_hooks is Options.language_hooks


@dataclass(frozen=True)
class TileOptions(Options):
    """The compile options of a tile kernel. See docs/tiles.md."""

    warps: int | None = None
    stages: int | None = None
    tf32: bool = False
    max_sm: int | None = None
    producer: bool = True
    cluster: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "tf32", "producer":
            if not isinstance(getattr(self, name), bool):
                raise LaunchError(f"{name} must be True or False, not {getattr(self, name)!r}")
        for name, allowed, wanted in (
            ("warps", WARPS, f"a power of two up to {WARPS[-1]}"),
            ("stages", STAGES, f"from {STAGES[0]} to {STAGES[-1]}"),
            ("cluster", (1, 2), "1 or 2"),
            ("max_sm", range(50, 1000), "an architecture's number, such as 80"),
        ):
            value = getattr(self, name)
            if value is not None and not (type(value) is int and value in allowed):
                raise LaunchError(f"{name} must be {wanted}, not {value!r}")
        blocks = [(32 * warps, 1, 1) for warps in WARPS if self.warps in (None, warps)]
        if self.block not in (None, *blocks):
            raise LaunchError(
                f"a tile kernel cannot have block={self.block}; its block has 32 threads along x "
                "for each of its warps, so give only warps="
            )


TILE_ONLY_OPTIONS = tuple(field.name for field in fields(TileOptions)[len(fields(Options)) :])
"""The names of the options that a thread kernel does not have."""


class TablePolicy(NamedTuple):
    """Says which of a kernel's tables are passed as hidden arguments, besides the large ones.

    A table is a NumPy array that a kernel reads from the host. The others are embedded in the code.
    """

    changing: Sequence[int]
    """The indices of the tables that have been seen to change, numbered in order of first use."""
    parameter_bytes: int
    """The bytes that the kernel's own parameters leave free for hidden ones."""


def dim3(name: str, value: Any, minimum: int) -> Dim3:
    """Validate one to three integers, none below `minimum`, and pad them with ones."""
    try:
        sizes = [*map(operator.index, value if isinstance(value, tuple | list) else (value,))]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        raise LaunchError(f"{name} must be an integer or a tuple of up to three, not {value!r}")
    if min(sizes) < minimum:
        raise LaunchError(f"{name} is {value!r}, but each size must be at least {minimum}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def block_shape(value: object) -> Dim3:
    if type(value) is int and 0 < value <= MAX_THREADS:
        return value, 1, 1
    block = dim3("block", value, minimum=1)
    if (threads := math.prod(block)) > MAX_THREADS:
        raise LaunchError(
            f"block {block} has {threads} threads, but the limit is {MAX_THREADS}; "
            "use a smaller block and a larger grid"
        )
    _check_axes("block", block, MAX_BLOCK, "put the long side along x")
    return block


def grid_shape(value: object) -> Dim3:
    if type(value) is int and 0 <= value <= MAX_GRID[0]:
        return value, 1, 1
    grid = dim3("grid", value, minimum=0)
    _check_axes("grid", grid, MAX_GRID, "put the long side along x, or let each thread loop")
    return grid


def cluster_shape(value: object, grid: Dim3) -> Dim3:
    cluster = dim3("cluster", value, minimum=1)
    if (blocks := math.prod(cluster)) > MAX_CLUSTER:
        raise LaunchError(f"cluster {cluster} has {blocks} blocks, but the limit is {MAX_CLUSTER}")
    if any(size % part for size, part in zip(grid, cluster, strict=True)):
        raise LaunchError(f"cluster {cluster} must divide the grid, which is {grid}")
    return cluster


def _check_axes(name: str, sizes: Dim3, limits: Dim3, remedy: str) -> None:
    if sizes[0] <= limits[0] and sizes[1] <= limits[1] and sizes[2] <= limits[2]:
        return
    for axis, size, limit in zip("xyz", sizes, limits, strict=True):
        if size > limit:
            raise LaunchError(f"{name} has {size} along {axis}, but the limit is {limit}; {remedy}")
