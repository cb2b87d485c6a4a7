"""Short names for the types in the operators' signatures.

The kernels are generic over dtypes, so these leave the dtype open. A number whose type follows an
array's dtype is annotated `Any`, because any other annotation would convert it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.lang.arrays import AnyArray

Array = AnyArray[Any]
Array1 = tn.Array[Any]
Arrays = tuple[Array, ...]
Vector = tn.Vector[Any]
Fragment = tn.mma.Fragment
Function = Callable[..., Any]
BinaryOp = Callable[[Any, Any], Any]
Epilogue = Callable[[Any, int, int], Any] | None
DType = np.dtype[Any]
Shape = tuple[int, ...]
