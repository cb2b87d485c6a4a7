"""The `nvvm` dialect: the GPU's own operations. Each is one `Row`."""

from xdsl.ir import Dialect

from tenorite.dialects.nvvm import atomics, clusters, copies, matrices, threads
from tenorite.dialects.nvvm.atomics import *
from tenorite.dialects.nvvm.clusters import *
from tenorite.dialects.nvvm.copies import *
from tenorite.dialects.nvvm.matrices import *
from tenorite.dialects.nvvm.row import NvvmOp as NvvmOp
from tenorite.dialects.nvvm.threads import *
from tenorite.dialects.speed import hasten
from tenorite.dialects.structure import ops_of

NVVM = Dialect("nvvm", ops_of(threads, atomics, clusters, copies, matrices))
OPS = [op for op in NVVM.operations if issubclass(op, NvvmOp)]
hasten(NVVM)
