"""`tn.ops.sort`."""

from functools import lru_cache
from typing import Any

import numpy as np

from tenorite.errors import LaunchError
from tenorite.jit.launch import Launch
from tenorite.ops import host
from tenorite.ops.axes import clear
from tenorite.ops.host import Given
from tenorite.ops.sorting.kernels import DIGITS, THREADS, count_digits, distribute
from tenorite.runtime.entry_point import entry_point
from tenorite.types.core import F32, F64, I32, I64, U32, U64

_KEYS = I32, U32, F32, I64, U64, F64
_BYTES_EACH, _MOST_EACH = 112, 44
"""What a thread holds: bytes of keys or of values, and items of both."""
_COUNTED_EACH = 1 << 16
"""Keys for each block that counts."""


@entry_point
def sort(keys: Any, values: Any = None, *, descending: bool = False) -> Any:
    """A sorted copy of a 1-D array of 32- or 64-bit numbers. It is stable, and NaN comes last.

    values: an array of the same length to reorder alike. The result is then a pair.
    """
    inputs = [host.read("sort", "keys", keys, _KEYS)]
    if values is not None:
        inputs.append(host.read("sort", "values", values))
    shapes = [each.shape for each in inputs]
    if len(shapes[0]) != 1:
        raise LaunchError(f"sort: keys has shape {shapes[0]}, but must have one axis")
    if shapes[-1] != shapes[0]:
        raise LaunchError(f"sort: keys has shape {shapes[0]}, but values has {shapes[-1]}")
    descending = host.flag("sort", "descending", descending)
    targets = [each.another(each.shape) for each in inputs]
    with host.Staged("sort", inputs, targets) as (sources, written):
        if shapes[0][0]:
            _sort(sources, [each.value for each in written], descending)
    return targets[0].value if values is None else tuple(each.value for each in targets)


def _sort(inputs: list[Given], outs: list[Any], descending: bool) -> None:
    keys, (size,) = inputs[0], inputs[0].shape
    passes, widest = keys.element.size, max(each.element.size for each in inputs)
    count = min(_BYTES_EACH // widest, _MOST_EACH // len(inputs))
    tiles = -(-size // (THREADS * count))
    # A status holds a position below two bits of state.
    word = np.dtype(np.uint32 if size < 2**30 - THREADS * count else np.uint64)
    clear(counts := keys.new((passes * DIGITS,), word))
    status = keys.new((2, tiles, DIGITS), word)
    count_digits[-(-size // _COUNTED_EACH), 512](keys.value, counts, status, descending)
    launch = _distribute(tiles, THREADS * count * widest)
    source, spares = tuple(each.value for each in inputs), [each.new(each.shape) for each in inputs]
    for place in range(passes):
        target = tuple(outs if place % 2 else spares)
        launch(source, target, counts, status, place, descending, count)
        source = target


@lru_cache(maxsize=256)
def _distribute(tiles: int, shared: int) -> Launch:
    return distribute.configure(tiles, THREADS, shared=shared)
