"""The `llvm` dialect: as much of LLVM IR as we emit, with MLIR's op names."""

from xdsl.ir import Dialect

from tenorite.dialects.llvm import arithmetic, control, memory
from tenorite.dialects.llvm.arithmetic import *
from tenorite.dialects.llvm.control import *
from tenorite.dialects.llvm.memory import *
from tenorite.dialects.llvm.types import *
from tenorite.ir.function_ops import ops_of
from tenorite.ir.xdsl_patches import patch_xdsl

LLVM = Dialect(
    "llvm",
    ops_of(arithmetic, control, memory),
    [PointerType, ArrayType, TokenType, Overflow, FastMath],
)
patch_xdsl(LLVM)
