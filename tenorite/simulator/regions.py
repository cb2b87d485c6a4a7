"""The memory of a launch, as the host describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tenorite.simulator.engine.state import OFFSET_BITS


class NamedArray(NamedTuple):
    """An array within a region."""

    name: str
    offset: int
    """In bytes."""
    item_size: int
    grain: int
    """The bytes of its smallest access."""
    shape: Sequence[int]
    strides: Sequence[int]
    """In elements."""

    def index_at(self, offset: int) -> tuple[int, ...] | None:
        """An index of the element that holds a byte of the region, if it has one."""
        # Count from the corner with the lowest address, so that every step goes up.
        lowest = sum(
            min(0, (size - 1) * step) for size, step in zip(self.shape, self.strides, strict=True)
        )
        rest = (offset - self.offset) // self.item_size - lowest
        index = [0] * len(self.shape)
        for axis in sorted(range(len(index)), key=lambda axis: -abs(self.strides[axis])):
            size, step = self.shape[axis], self.strides[axis]
            steps = max(0, min(rest // abs(step), size - 1)) if step else 0
            rest -= steps * abs(step)
            index[axis] = steps if step >= 0 else size - 1 - steps
        return tuple(index) if rest == 0 and 0 not in self.shape else None


@dataclass
class GlobalRegion:
    """One allocation, and the arguments that lie in it."""

    data: int
    size: int
    written: int
    """The address of a byte for each byte, set once it is written; 0 if all has been."""
    changes: bool = False
    """Whether the kernel may write it."""
    arrays: list[NamedArray] = field(default_factory=list)


def pointer_to(region: int, offset: int) -> int:
    """What a kernel holds in place of an address. Regions count from 1, so none is null."""
    return (region + 1 << OFFSET_BITS) + offset


def split_pointer(pointer: int) -> tuple[int, int]:
    region, offset = divmod(pointer, 1 << OFFSET_BITS)
    return region - 1, offset
