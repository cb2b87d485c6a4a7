"""The shape of a launch."""

import struct
from typing import NamedTuple

from tenorite.types.options import Dim3

GRID = struct.Struct("=3I")
"""As the driver takes it."""


class LaunchConfig(NamedTuple):
    grid: Dim3
    block: Dim3
    shared: int = 0
    """Bytes of dynamic shared memory."""
    cooperative: bool = False
    cluster: Dim3 | None = None

    @property
    def is_small(self) -> bool:
        """Along y and z there can never be 2^31 threads."""
        return self.grid[0] * self.block[0] < 2**31
