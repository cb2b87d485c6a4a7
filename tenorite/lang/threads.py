"""Where a thread is in the launch, and how threads meet."""

from typing import Literal, TypeAlias, get_args

from tenorite.lang.intrinsic import intrinsic, outside_kernel

Scope: TypeAlias = Literal["block", "device", "system"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


class Coordinates:
    """Three `int`s that describe the running thread or its launch."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"tn.{self.name}"

    def __reduce__(self) -> str:
        return self.name

    @property
    def x(self) -> int:
        outside_kernel(self.name)

    y = z = x


thread_idx = Coordinates("thread_idx")
"""The thread's place in its block."""
block_idx = Coordinates("block_idx")
"""The block's place in the grid."""
block_dim = Coordinates("block_dim")
"""Threads in a block."""
grid_dim = Coordinates("grid_dim")
"""Blocks in the grid."""
global_idx = Coordinates("global_idx")
"""The thread's place in the grid: `block_idx * block_dim + thread_idx`."""
global_dim = Coordinates("global_dim")
"""Threads in the grid: `grid_dim * block_dim`."""


@intrinsic
def barrier() -> None:
    """Wait for the block's other threads. Those that have returned count as arrived."""


@intrinsic
def fence(scope: Scope = "device") -> None:
    """Order the thread's earlier accesses before its later ones, for the threads in `scope`."""


@intrinsic
def grid_barrier() -> None:
    """Wait for every thread of the grid. All must call it, and the launch must be cooperative."""
