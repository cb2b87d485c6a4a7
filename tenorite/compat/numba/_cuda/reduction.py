"""`cuda.reduce`, which launches a block reduction until one value is left."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.compat.numba._cuda import memory
from tenorite.compat.numba.functions import DeviceFunction
from tenorite.compat.numba.kernels import Dispatcher, NumbaOptions
from tenorite.errors import LaunchError, combined_error_class
from tenorite.types.annotations import ConstPattern

_THREADS, _MAX_BLOCKS = 256, 1024


def _reduce_blocks(functor: Any, values: Any, totals: Any, init: Any) -> None:
    """Write one total for each block. The launch must not have more threads than values."""

    def combine(a: Any, b: Any) -> Any:
        return values.dtype.type(functor(a, b))

    partial = values[tn.global_idx.x]
    for index in range(tn.global_idx.x + tn.global_dim.x, len(values), tn.global_dim.x):
        partial = combine(partial, values[index])
    total = tn.block.reduce(partial, combine)
    if tn.thread_idx.x == 0:
        totals[tn.block_idx.x] = total if init is None else combine(total, init)


class Reduce:
    """Reduces a 1-D array by a binary function, which must be associative and commutative."""

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        self._functor = DeviceFunction(functor, ())
        self._kernel = Dispatcher(_reduce_blocks, NumbaOptions(checks=False))
        self._kernel.parameters.patterns["functor"] = ConstPattern(None)

    def __call__(
        self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: Any = 0
    ) -> Any:
        if arr.ndim != 1:
            raise combined_error_class(LaunchError, TypeError)(
                f"reduce takes a 1-D array, not one of {arr.ndim}-D"
            )
        values = memory.to_device(arr[:size], stream)
        first = values.dtype.type(init)
        if not len(values):
            if res is not None:
                res[:1] = np.array([first])
            return first
        while True:
            threads = min(len(values), _THREADS)
            blocks = min(len(values) // threads, _MAX_BLOCKS) if len(values) > _MAX_BLOCKS else 1
            totals = memory.device_array(blocks, values.dtype, stream=stream)
            launch = self._kernel[blocks, threads, stream]
            launch(self._functor.freeze(), values, totals, first if blocks == 1 else None)
            if (values := totals).size == 1:
                return totals[0] if res is None else res[:1].copy_to_device(totals, stream)


reduce = Reduce
