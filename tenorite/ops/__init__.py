"""`tn.ops`: standard operators, whose kernels are written in the public kernel language.

Each operator checks its arguments, and has `host` run the schedule that its planner writes: see
`plans`. `replay` repeats such a call without any of that. If torch needs the gradient, `recording`
pairs the call with the operator's backward function.
"""

from tenorite.ops import traced  # noqa: F401
from tenorite.ops.convolution import conv2d
from tenorite.ops.elementwise import map
from tenorite.ops.flash import attention
from tenorite.ops.gemm import matmul
from tenorite.ops.gemm.grouped import grouped_matmul
from tenorite.ops.losses import cross_entropy
from tenorite.ops.normalise import layer_norm, rms_norm, softmax
from tenorite.ops.reducing import reduce, sum
from tenorite.ops.reducing.statistics import argmax, argmin, max, mean, min
from tenorite.ops.scanning import cumsum, scan
from tenorite.ops.sorting import sort
from tenorite.ops.sorting.top import topk

__all__ = [
    "argmax",
    "argmin",
    "attention",
    "conv2d",
    "cross_entropy",
    "cumsum",
    "grouped_matmul",
    "layer_norm",
    "map",
    "matmul",
    "max",
    "mean",
    "min",
    "reduce",
    "rms_norm",
    "scan",
    "softmax",
    "sort",
    "sum",
    "topk",
]
