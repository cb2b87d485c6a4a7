"""What matmul and attention choose a kernel from, and the plan that results.

All of these are hashable, so that the choice can be cached.
"""

from typing import NamedTuple

from tenorite.abi.strides import StridedLayout
from tenorite.jit.launch import Launch
from tenorite.runtime import tensor_maps

ALIGNMENT = 16
"""The alignment in bytes that TMA and the widest `cp.async` need."""


class DeviceLimits(NamedTuple):
    capability: int
    multiprocessors: int
    max_shared_bytes: int


class Placement(NamedTuple):
    """How an array lies in memory."""

    layout: StridedLayout
    misalignment: int
    """The address of the first element, modulo `ALIGNMENT`."""

    def suits_tma(self, transposed: bool = False, stores: bool = False) -> bool:
        return not tensor_maps.why_unsupported(self.misalignment, self.layout, transposed, stores)

    @property
    def suits_tma_epilogue(self) -> bool:
        """Whether `store_by_tma` can write this array. `stmatrix` takes only 16-bit elements."""
        return self.layout.element.size == 2 and self.suits_tma(stores=True)

    @property
    def is_transposed(self) -> bool:
        """Whether the matrices are best read as column-major."""
        *_, down, across = self.layout.strides
        return not self.suits_tma() and (self.suits_tma(True) or 0 < abs(down) < abs(across))

    @property
    def is_aligned(self) -> bool:
        """Whether each row, or column if transposed, is contiguous and aligned at both ends."""
        shape, strides = self.layout.shape, [*self.layout.byte_strides]
        axis, size = -2 if self.is_transposed else -1, self.layout.element.size
        # A kernel may be given any stride for an axis of one element.
        is_dense = strides.pop(axis) == size and 1 not in shape[-2:]
        offsets = self.misalignment, shape[axis] * size, *strides
        return is_dense and not any(offset % ALIGNMENT for offset in offsets)


class Plan(NamedTuple):
    launch: Launch
    constants: tuple[object, ...]
    """The compile-time arguments, which end the kernel's parameter list."""
