"""Describes the global memory of a launch to the simulator.

A region is one allocation. A simulated pointer is a region number and an offset, so the engine can
check every access, and a report can name the array and the index that a pointer refers to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tenorite.simulator.engine.state import OFFSET_BITS


class NamedArray(NamedTuple):
    """An array within a region, with the name that reports give it."""

    name: str
    offset: int
    """The offset in bytes of its first element in the region."""
    item_size: int
    grain: int
    """The size in bytes of its smallest access."""
    shape: Sequence[int]
    strides: Sequence[int]
    """The strides count elements."""

    def index_at(self, offset: int) -> tuple[int, ...] | None:
        """Return an index of the element at a byte offset in the region, if the array has one."""
        # Count from the corner with the lowest address, so that all strides are positive.
        lowest = sum(
            min(0, (size - 1) * stride)
            for size, stride in zip(self.shape, self.strides, strict=True)
        )
        rest = (offset - self.offset) // self.item_size - lowest
        index = [0] * len(self.shape)
        for axis in sorted(range(len(index)), key=lambda axis: -abs(self.strides[axis])):
            size, stride = self.shape[axis], self.strides[axis]
            steps = max(0, min(rest // abs(stride), size - 1)) if stride else 0
            rest -= steps * abs(stride)
            index[axis] = steps if stride >= 0 else size - 1 - steps
        return tuple(index) if rest == 0 and 0 not in self.shape else None


@dataclass
class GlobalRegion:
    """An allocation in global memory, and the array arguments that lie in it."""

    data: int
    size: int
    init_flags: int
    """The address of one flag byte for each byte, set once that is written; or 0 if all are."""
    is_written: bool = False
    """Whether the kernel may write it. If not, it needs no race detection."""
    arrays: list[NamedArray] = field(default_factory=list)


def pointer_to(region: int, offset: int) -> int:
    """Return the simulated pointer into the region at an index. No such pointer is null."""
    return (region + 1 << OFFSET_BITS) + offset
