"""What the choice of a kernel depends on, and what comes of it. All of it can be remembered."""

from typing import NamedTuple

from tenorite.abi.strides import StridedLayout
from tenorite.jit.launch import Launch
from tenorite.runtime import tensor_maps
from tenorite.runtime.interface import ArrayArg, Device

_ALIGNMENT = 16


class Limits(NamedTuple):
    capability: int
    multiprocessors: int
    max_shared_bytes: int

    @classmethod
    def of(cls, device: Device) -> "Limits":
        return cls(device.capability, device.multiprocessors, device.max_shared_bytes)


class Placement(NamedTuple):
    """How an array lies in memory."""

    layout: StridedLayout
    skew: int
    """The bytes from a multiple of 16 to its start."""

    @classmethod
    def of(cls, array: ArrayArg) -> "Placement":
        return cls(array.layout, array.pointer % _ALIGNMENT)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    def suits_tma(self, transposed: bool = False) -> bool:
        return not tensor_maps.why_unsupported(self.skew, self.layout, transposed, stores=False)

    @property
    def takes_tma_stores(self) -> bool:
        """Of 16-bit numbers."""
        why = tensor_maps.why_unsupported(self.skew, self.layout, False, stores=True)
        return self.layout.element.size == 2 and not why

    @property
    def is_transposed(self) -> bool:
        """Whether its matrices are best read down their columns."""
        *_, down, across = self.layout.strides
        return not self.suits_tma() and (self.suits_tma(True) or 0 < abs(down) < abs(across))

    @property
    def is_aligned(self) -> bool:
        """Whether it is dense the way it is best read, in lines that start and end on 16 bytes."""
        strides, size = [*self.layout.byte_strides], self.layout.element.size
        axis = -2 if self.is_transposed else -1
        # A kernel may take any stride for an axis of one element.
        is_dense = strides.pop(axis) == size and 1 not in self.shape[-2:]
        ends = self.skew, self.shape[axis] * size, *strides
        return is_dense and not any(each % _ALIGNMENT for each in ends)


class Plan(NamedTuple):
    launch: Launch
    constants: tuple[object, ...]
    """The kernel's last arguments."""
