"""`tn.ops.scan` and `tn.ops.cumsum`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenorite.ops import accumulators, elementwise, functions, host
from tenorite.ops.axes import WIDEST, clear, merged
from tenorite.ops.host import Given
from tenorite.ops.scanning.kernel import LOADS, THREADS, scan_tiles
from tenorite.runtime.entry_point import entry_point


@entry_point
def scan(
    op: Callable[[Any, Any], Any], x: Any, initial: Any, *, exclusive: bool = False, out: Any = None
) -> Any:
    """For each element, `initial` and all up to it, combined in order by an associative `op`.

    An array with several axes is flattened first.

    exclusive: leave the element itself out, so that the first result is `initial`.
    """
    source, function = host.read("scan", "x", x), functions.checked("scan", "op", op)
    function, start, dtype = accumulators.settled("scan", function, source.element.dtype, initial)
    exclusive = host.flag("scan", "exclusive", exclusive)
    target = host.result("scan", out, (source.layout.size,), [source], dtype=dtype)
    return _scanned(function, source, start, exclusive, target)


@entry_point
def cumsum(x: Any, *, out: Any = None) -> Any:
    """Running sums of the flattened array, in NumPy's dtype for them.

    Floats of under 32 bits are added in `f32`.
    """
    source = host.read("cumsum", "x", x)
    zero, dtype = accumulators.for_sums(source.element.dtype)
    target = host.result("cumsum", out, (source.layout.size,), [source], dtype=dtype)
    if target.element.dtype.kind in "fc":
        zero = np.result_type(zero, target.element.dtype).type(0)
    # Minus zero is the one that changes no float.
    return _scanned(operator.add, source, zero if zero.dtype.kind in "iu" else -zero, False, target)


def _scanned(op: object, x: Given, initial: Any, exclusive: bool, target: Given) -> Any:
    staged = host.Staged("scan", [x], [target], True, functions.arrays_in(op), [op])
    with staged as ((source,), (written,)):
        if size := source.layout.size:
            width = WIDEST // max(initial.itemsize, source.element.size, 4)
            tiles, words = -(-size // (THREADS * LOADS * width)), -(-initial.itemsize // 4)
            clear(status := source.new((tiles * words,), np.dtype(np.uint64)))
            arrays = _flat(source), written.value, status
            scan_tiles[tiles, THREADS](op, initial, *arrays, exclusive, width)
    return target.value


def _flat(x: Given) -> Any:
    if len(x.shape) == 1:
        return x.value
    (line,) = merged([x.layout], range(len(x.shape)))
    if len(line.shape) == 1:
        return x.view(line)
    return _flat(host.given("x", elementwise.map(_same, x.value)))


def _same(value: Any) -> Any:
    return value
