"""Standard operators. Their kernels are written in the public language."""

from tenorite.ops.flash import attention
from tenorite.ops.gemm import matmul

__all__ = ["attention", "matmul"]
