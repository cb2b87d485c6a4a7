"""The `nvvm` dialect: the GPU's own operations. Each is one `OpSpec`."""

from xdsl.ir import Dialect

from tenorite.dialects.nvvm import atomics, clusters, copies, matrices, threads
from tenorite.dialects.nvvm.atomics import *
from tenorite.dialects.nvvm.clusters import *
from tenorite.dialects.nvvm.copies import *
from tenorite.dialects.nvvm.matrices import *
from tenorite.dialects.nvvm.spec import NvvmOp as NvvmOp
from tenorite.dialects.nvvm.threads import *
from tenorite.ir.function_ops import ops_of
from tenorite.ir.xdsl_patches import patch_xdsl

NVVM = Dialect("nvvm", ops_of(threads, atomics, clusters, copies, matrices))
OPS = [op for op in NVVM.operations if issubclass(op, NvvmOp)]
patch_xdsl(NVVM)
