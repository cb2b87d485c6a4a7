"""The `tile` dialect: what a whole thread block does to small arrays. See docs/tile_compiler.md."""

from xdsl.ir import Dialect

from tenorite.dialects.tile import adjoint_ops, array_ops, base, memory_ops, role_ops, value_ops
from tenorite.dialects.tile.adjoint_ops import *
from tenorite.dialects.tile.array_ops import *
from tenorite.dialects.tile.base import *
from tenorite.dialects.tile.layouts import *
from tenorite.dialects.tile.memory_ops import *
from tenorite.dialects.tile.role_ops import *
from tenorite.dialects.tile.types import *
from tenorite.dialects.tile.value_ops import *
from tenorite.ir.function_ops import op_classes

TILE = Dialect(
    "tile",
    op_classes(adjoint_ops, array_ops, base, memory_ops, role_ops, value_ops),
    [BufferType, RingType, TileType],
)
