"""`tn.ops.scan` and `tn.ops.cumsum`."""

import operator
from typing import Any

import numpy as np

from tenorite import cdiv
from tenorite.ops import accumulators, elementwise, functions, host
from tenorite.ops.axes import MAX_ACCESS_BYTES, clear, merge_axes
from tenorite.ops.host import Operand
from tenorite.ops.scanning.kernel import LOADS, THREADS, scan_tiles
from tenorite.ops.type_aliases import BinaryOp
from tenorite.runtime.entry_point import entry_point


@entry_point
def scan(op: BinaryOp, x: Any, initial: Any, *, exclusive: bool = False, out: Any = None) -> Any:
    """Return each prefix of the elements, combined in order after `initial` by an associative `op`.

    An array with several axes is flattened first.

    exclusive: leave out the element itself, so that the first result is `initial`.
    """
    x, op = host.check_array("scan", "x", x), functions.prepare("scan", "op", op)
    op, initial, dtype = accumulators.infer("scan", op, x.element.dtype, initial)
    exclusive = host.check_flag("scan", "exclusive", exclusive)
    result = host.prepare_output("scan", out, (x.layout.size,), [x], dtype=dtype)
    return _run_scan(op, x, initial, exclusive, result)


@entry_point
def cumsum(x: Any, *, out: Any = None) -> Any:
    """Return the running sums of the flattened array, in NumPy's dtype for them.

    Floats of under 32 bits accumulate in `f32`.
    """
    x = host.check_array("cumsum", "x", x)
    zero, dtype = accumulators.infer_for_sum(x.element.dtype)
    result = host.prepare_output("cumsum", out, (x.layout.size,), [x], dtype=dtype)
    if result.element.dtype.kind in "fc":
        zero = np.result_type(zero, result.element.dtype).type(0)
    # For floats, the identity of addition is -0.0.
    return _run_scan(operator.add, x, zero if zero.dtype.kind in "iu" else -zero, False, result)


def _run_scan(op: BinaryOp, x: Operand, initial: Any, exclusive: bool, result: Operand) -> Any:
    with host.Staged("scan", [x], [result], [op], in_place=True) as ((source,), (target,)):
        if size := source.layout.size:
            width = MAX_ACCESS_BYTES // max(initial.itemsize, source.element.size, 4)
            tiles, words = cdiv(size, THREADS * LOADS * width), cdiv(initial.itemsize, 4)
            clear(status := source.new_array((tiles * words,), np.dtype(np.uint64)))
            arrays = _flatten(source), target.value, status
            scan_tiles[tiles, THREADS](op, initial, *arrays, exclusive, width)
    return result.value


def _flatten(x: Operand) -> Any:
    """Return a 1-D view of the array, or of a copy if its strides allow none."""
    if len(x.shape) == 1:
        return x.value
    (layout,) = merge_axes([x.layout], range(len(x.shape)))
    if len(layout.shape) == 1:
        return x.view(layout)
    return elementwise.map(_identity, x.value).reshape(-1)


def _identity(value: Any) -> Any:
    return value
