"""The `mir` dialect: a flat CFG whose types and ops keep Python's meaning."""

from xdsl.ir import Dialect

from tenorite.dialects.mir import (
    arithmetic,
    arrays,
    assembly,
    control,
    hardware,
    slots,
    threads,
    views,
)
from tenorite.dialects.mir.arithmetic import *
from tenorite.dialects.mir.arrays import *
from tenorite.dialects.mir.assembly import *
from tenorite.dialects.mir.control import *
from tenorite.dialects.mir.hardware import *
from tenorite.dialects.mir.slots import *
from tenorite.dialects.mir.threads import *
from tenorite.dialects.mir.types import *
from tenorite.dialects.mir.views import *
from tenorite.ir.function_ops import ops_of
from tenorite.ir.xdsl_patches import patch_xdsl

MIR = Dialect(
    "mir",
    ops_of(arithmetic, arrays, assembly, control, hardware, slots, threads, views),
    [Array, RecordType, SlotType, StackType],
)
patch_xdsl(MIR)
