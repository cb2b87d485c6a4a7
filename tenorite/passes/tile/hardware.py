"""What the target offers a tile kernel."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from tenorite.dialects import mir
from tenorite.ir import header
from tenorite.ir.locations import error_at
from tenorite.types.options import TileOptions

MAX_TILE_BYTES = 256 * 1024
"""The size of a multiprocessor's register file."""

_BYTES_PER_BLOCK = 1024
"""The shared memory that the system keeps for each resident block."""
_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227}


class Hardware(NamedTuple):
    sm: int
    """The newest architecture whose instructions the kernel may use."""
    has_wgmma: bool
    shared_bytes: int
    """The most shared memory that a block can have."""

    @classmethod
    def of(cls, kernel: mir.FuncOp) -> "Hardware":
        module = kernel.parent_op()
        assert isinstance(module, ModuleOp)
        target = header.read(module, header.TARGET) or "sm_80"
        real = int("".join(filter(str.isdigit, target)) or 80)
        sm = min(real, options_of(kernel).max_sm or real)
        return cls(sm, target == "sm_90a" and sm == 90, _SHARED_KIB.get(real, 99) * 1024)

    def bytes_for(self, blocks: int) -> int:
        """Return the shared memory that each of so many blocks on one multiprocessor can have."""
        return (self.shared_bytes + _BYTES_PER_BLOCK) // blocks - _BYTES_PER_BLOCK

    def blocks_with(self, nbytes: int) -> int:
        """Return how many blocks with so much shared memory fit one multiprocessor."""
        return max((self.shared_bytes + _BYTES_PER_BLOCK) // (nbytes + _BYTES_PER_BLOCK), 1)

    @property
    def has_tma(self) -> bool:
        return self.sm >= 90

    @property
    def has_cp_async(self) -> bool:
        return self.sm >= 80


def options_of(kernel: mir.FuncOp) -> TileOptions:
    options = kernel.options
    assert isinstance(options, TileOptions)
    return options


def warps_of(kernel: mir.FuncOp) -> int:
    """Return the number of warps in a block, once `tile-warps` has chosen it."""
    block = kernel.options.block
    if block is None:
        raise error_at(kernel, "this kernel's number of warps is not known", "run tile-warps first")
    return block[0] // 32
