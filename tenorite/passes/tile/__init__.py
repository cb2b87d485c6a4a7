"""The passes that take a tile kernel down to plain `mir`. See docs/tile_compiler.md.

Each has a module here, which is imported on use, as most compiles have no tile kernel.

    prepare      tile-inline     one function, and the errors of what a block cannot do
    shapes/      tile-shapes     sizes that are known at compile time, and checks of extents
    warps        tile-warps      the size of a block
    products     tile-products   the instruction of each product, and buffers for its operands
    layouts      tile-layouts    which thread holds which element; `inference` chooses
                                 and `fission` first splits the reads from maps that broadcast
    pipelining/  tile-pipeline   the copies of later trips, by TMA or cp.async
    memory       tile-memory     a place in shared memory for each buffer and exchange
    barriers     tile-barriers   barriers and proxy fences
    lower/       tile-lower      thread code

`tile-pipeline` also has `bands` order the blocks of a product, and `tile-memory` has `occupancy`
cap a thread's registers.
"""

from importlib import import_module
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenorite.dialects import mir


class _TilePass(ModulePass):
    """These have no options. Each `@dataclass` would only add to the time of any first compile."""

    MODULE: ClassVar[str]
    """The module whose `run` does the work for one kernel."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.tile_kernels(op):
            import_module(f"{__name__}.{self.MODULE}").run(ctx, kernel)


class TileInline(_TilePass):
    """Inline a tile kernel's helpers, and refuse the thread code that is outside `tn.threads()`."""

    name = "tile-inline"
    MODULE = "prepare"


class TileShapes(_TilePass):
    """Bound each tile's sizes, check the extents that must match, and record what is assumed."""

    name = "tile-shapes"
    MODULE = "shapes.rewrite"


class TileWarps(_TilePass):
    """Choose the number of warps in a block from the largest tiles, unless the kernel gives it."""

    name = "tile-warps"
    MODULE = "warps"


class TileProducts(_TilePass):
    """Choose wgmma, `mma.sync` or plain arithmetic for each product, and buffer its operands."""

    name = "tile-products"
    MODULE = "products"


class TileLayouts(_TilePass):
    """Give each tile a layout, and convert it where an op needs another."""

    name = "tile-layouts"
    MODULE = "layouts"


class TilePipeline(_TilePass):
    """Have each trip of a loop start the copies of a later one, by TMA or by `cp.async`."""

    name = "tile-pipeline"
    MODULE = "pipelining.loop"


class TileMemory(_TilePass):
    """Place buffers and scratch space in shared memory, reusing the bytes that are free."""

    name = "tile-memory"
    MODULE = "memory"


class TileBarriers(_TilePass):
    """Insert a barrier, and if need be a proxy fence, between accesses that conflict."""

    name = "tile-barriers"
    MODULE = "barriers"


class TileLower(_TilePass):
    """Replace the ops of the `tile` dialect with the `mir` that each thread runs."""

    name = "tile-lower"
    MODULE = "lower.function"
